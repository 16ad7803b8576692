//! How the journal, the swap store and the content store, which do not know each other, are joined.

use std::sync::{Arc, OnceLock, Weak};

use stoplog_content::ContentStore;
use stoplog_repository_wal::{Companion, CompanionError, Position, WalError};
use stoplog_storage::StorageError;
use stoplog_swap::{Batch, Ledger, LedgerError, Loss, Receipt, SwapError};

use super::entry::{Entry, Kind};
use super::{Queued, Stores, Tally, Transaction, read_locator, read_requirement};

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
            "{} swapped FlowFiles are lost: {}. The damaged bytes are in the swap directory's \
             quarantine, and the FlowFiles' content is kept",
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
