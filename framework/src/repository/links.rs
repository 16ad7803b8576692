//! How the journal and the other stores, which do not know each other, are joined.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use stoplog_content::ContentStore;
use stoplog_provenance::Host;
use stoplog_repository_wal::{Companion, CompanionError, Follower, Position, Wal, WalError};
use stoplog_storage::{Disk, StorageError};
use stoplog_swap::{Batch, Ledger, LedgerError, Loss, Receipt, SwapError};

use super::entry::{Entry, Kind};
use super::{Queued, Stores, Tally, Transaction, read_locator, read_requirement};
use crate::{NodeError, Settings, guard};

pub(super) struct Links {
    pub(super) content: ContentStore,
    /// Weak, because the stores hold these links.
    pub(super) stores: OnceLock<Weak<Stores>>,
}

impl Links {
    fn stores(&self) -> Result<Arc<Stores>, WalError> {
        self.stores.get().and_then(Weak::upgrade).ok_or(WalError::Closed)
    }
}

impl Companion<Entry> for Links {
    fn sync(&self) -> Result<(), CompanionError> {
        Ok(self.content.sync()?)
    }

    fn has_unsynced(&self) -> bool {
        self.content.has_unsynced()
    }

    fn is_present(&self, requirement: &[u8]) -> Result<bool, CompanionError> {
        Ok(self.content.verify(read_requirement(requirement)?)?)
    }

    fn fetch(&self, locator: &[u8]) -> Result<Option<Entry>, CompanionError> {
        let stores = self.stores()?;
        match stores.swap.read_item(read_locator(locator)?) {
            Ok(Queued(flowfile)) => Ok(Some(Entry::FlowFile(flowfile))),
            Err(SwapError::Storage(cause @ StorageError::Damaged { .. })) => {
                tracing::error!("a FlowFile that had been swapped in is lost: {cause}");
                let mut transaction = Transaction::default();
                transaction.add(Tally::Lost, 1);
                stores.spill(&mut transaction)?;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn awaits_release(&self, cursor: u64) {
        if let Ok(stores) = self.stores() {
            stores.provenance.settle(cursor);
        }
    }

    fn checkpointed(&self, position: Position) {
        if let Ok(stores) = self.stores() {
            stores.janitor.checkpointed(position);
        }
    }
}

impl Ledger<Queued> for Links {
    fn swapped_out(
        &self,
        queue: u64,
        batch: &Batch,
        items: &mut dyn Iterator<Item = (&Queued, Receipt)>,
    ) -> Result<(), LedgerError> {
        let (stores, mut transaction) = (self.stores()?, Transaction::default());
        let entry = Entry::Batch(Arc::new((queue as u32, batch.clone())));
        transaction.commit.put(Kind::Batch.key(batch.id().number()), entry);
        items.for_each(|(Queued(flowfile), receipt)| transaction.vacate(flowfile, receipt));
        // A commit that failed may yet be whole on disk, so even then the batch outlives it.
        Ok(stores.spill(&mut transaction).inspect_err(|_| stores.retire(batch))?)
    }

    fn lost(&self, _queue: u64, loss: &Loss) {
        tracing::error!(
            "{} swapped FlowFiles are lost: {}. What could be read of their bytes is in the swap \
             directory's quarantine, and the FlowFiles' content is kept",
            loss.items,
            loss.cause
        );
        let mut transaction = Transaction::default();
        transaction.unswapped.push((loss.batch, loss.indices.clone(), loss.payload));
        transaction.add(Tally::Lost, loss.items as i64);
        if let Err(error) =
            self.stores().map_err(Into::into).and_then(|s| s.spill(&mut transaction))
        {
            tracing::warn!("the loss will be found again after a restart: {error}");
        }
    }
}

/// The node as the provenance store sees it.
pub(super) struct ProvenanceHost {
    wal: Wal<Entry>,
    follower: OnceLock<Follower<Entry>>,
    disk: Disk,
    directory: PathBuf,
    /// What it must leave free.
    keep_free: u64,
    /// The content store, if its archive is on the same volume.
    neighbour: Option<ContentStore>,
}

impl ProvenanceHost {
    pub(super) fn new(
        settings: &Settings,
        wal: &Wal<Entry>,
        content: &ContentStore,
    ) -> Result<Self, NodeError> {
        let (disk, directory) = (settings.disk.clone(), settings.provenance_path());
        let own = settings.space_for(&directory)?;
        let is_neighbour = own.volume == disk.space(&settings.content_path())?.volume;
        let (keep_free, neighbour) =
            (guard::kept_for_flows(settings, own.total), is_neighbour.then(|| content.clone()));
        Ok(Self {
            wal: wal.clone(),
            follower: OnceLock::new(),
            disk,
            directory,
            keep_free,
            neighbour,
        })
    }

    pub(super) fn follow(&self, follower: Follower<Entry>) {
        let _ = self.follower.set(follower);
    }
}

impl Host for ProvenanceHost {
    fn sync(&self) -> bool {
        self.wal.sync_to(self.wal.position()).is_ok()
    }

    fn release(&self, cursor: u64) {
        self.follower.get().into_iter().for_each(|follower| follower.release_before(cursor));
    }

    fn room(&self) -> u64 {
        let archived = self.neighbour.as_ref().map_or(0, ContentStore::archived_bytes);
        let free = self.disk.space(&self.directory).map_or(u64::MAX, |space| space.available);
        free.saturating_add(archived).saturating_sub(self.keep_free)
    }
}
