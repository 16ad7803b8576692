use std::path::PathBuf;
use std::sync::Arc;

use stoplog_storage::Disk;

use crate::{Item, Ledger, SwapError, SwapStore};

/// How to open a store.
pub struct Options<T> {
    pub(crate) directory: PathBuf,
    pub(crate) disk: Disk,
    pub(crate) memory_budget: usize,
    pub(crate) batch_bytes: usize,
    pub(crate) ledger: Option<Arc<dyn Ledger<T>>>,
}

impl<T: Item> Options<T> {
    /// The defaults, for swap files in `directory`, which is created if need be.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            disk: Disk::real(),
            memory_budget: 256 << 20,
            batch_bytes: 1 << 20,
            ledger: None,
        }
    }

    /// The file system. Default: the real one.
    pub fn disk(self, disk: Disk) -> Self {
        Self { disk, ..self }
    }

    /// The estimated heap, in bytes, that all queues together keep to. Default: 256 MiB.
    pub fn memory_budget(self, memory_budget: usize) -> Self {
        Self { memory_budget, ..self }
    }

    /// The estimated heap, in bytes, at which a queue's overflow is written out, unless it reaches
    /// 10,000 items first. Default: 1 MiB. At most 1 GiB.
    pub fn batch_bytes(self, batch_bytes: usize) -> Self {
        Self { batch_bytes: batch_bytes.clamp(1, 1 << 30), ..self }
    }

    /// The journal that makes the queues durable. Default: none.
    pub fn ledger(self, ledger: Arc<dyn Ledger<T>>) -> Self {
        Self { ledger: Some(ledger), ..self }
    }

    /// Locks the directory and starts the store's threads.
    pub fn open(self) -> Result<SwapStore<T>, SwapError> {
        SwapStore::open(self)
    }
}
