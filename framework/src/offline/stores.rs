//! The swap files and the content of a stopped node, as its log sees them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use stoplog_api::ContentRange;
use stoplog_content::OfflinePacks;
use stoplog_repository_wal::{Companion, CompanionError};
use stoplog_storage::StorageError;
use stoplog_swap::OfflineBatches;

use crate::Settings;
use crate::repository::{Entry, Queued, read_locator, read_requirement};

pub(super) struct Stores {
    pub(super) swap: OfflineBatches,
    pub(super) content: OfflinePacks,
    /// Files with a damaged header, by number. A crash may leave such a file, with nothing in it
    /// that a record refers to.
    pub(super) swap_headers: BTreeMap<u64, StorageError>,
    pub(super) pack_headers: BTreeMap<u64, StorageError>,
    /// For each FlowFile that had been swapped in and could not be fetched again, why.
    pub(super) unfetched: Mutex<Vec<StorageError>>,
}

impl Stores {
    /// Reads every file's header, so that a newer format is refused before anything is judged.
    pub(super) fn open(settings: &Settings) -> Result<Self, StorageError> {
        let content = OfflinePacks::open(settings.disk.clone(), &settings.content_path())?;
        let swap =
            OfflineBatches::open(settings.disk.clone(), &settings.flowfile_path().join("swap"))?;
        settings.provenance_options().check_versions()?;
        let (mut swap_headers, mut pack_headers) = (BTreeMap::new(), BTreeMap::new());
        for &file in swap.files() {
            swap_headers.extend(swap.header_damage(file)?.map(|damage| (file, damage)));
        }
        for &pack in content.sizes().keys() {
            pack_headers.extend(content.header_damage(pack)?.map(|damage| (pack, damage)));
        }
        Ok(Self { swap, content, swap_headers, pack_headers, unfetched: Mutex::default() })
    }

    /// What is wrong with a range of content, if anything is.
    pub(super) fn content_damage(
        &self,
        range: ContentRange,
    ) -> Result<Option<StorageError>, StorageError> {
        match self.content.check(range) {
            Err(cause) if cause.is_damage() => Ok(Some(cause)),
            result => result.map(|()| None),
        }
    }
}

impl Companion<Entry> for Stores {
    fn is_present(&self, requirement: &[u8]) -> Result<bool, CompanionError> {
        let claim = read_requirement(requirement)?;
        Ok(self.content_damage(ContentRange { claim, start: 0, size: claim.length })?.is_none())
    }

    fn fetch(&self, locator: &[u8]) -> Result<Option<Entry>, CompanionError> {
        match self.swap.read_item(read_locator(locator)?) {
            Ok(Queued(flowfile)) => Ok(Some(Entry::FlowFile(flowfile))),
            Err(cause) if cause.is_damage() => {
                self.unfetched.lock().push(cause);
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}
