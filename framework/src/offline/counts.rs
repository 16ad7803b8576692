//! The sums that the journal keeps about FlowFiles, counted again from the FlowFiles.

use std::collections::BTreeMap;
use std::sync::Arc;

use stoplog_api::codec::DecodeError;
use stoplog_api::{ContentClaim, FlowFile};
use stoplog_content::{PackUsage, UsageChanges};

use crate::repository::{Entry, Kind, Tally};

/// References to content by pack, and what each source is charged by key. Zeros are left out.
#[derive(Default, PartialEq)]
pub(super) struct Counts {
    pub(super) packs: BTreeMap<u64, Arc<PackUsage>>,
    charges: BTreeMap<u64, u64>,
}

impl Counts {
    /// Counts a FlowFile, unless its claim is one that no pack could hold.
    pub(super) fn add(&mut self, flowfile: &FlowFile) -> Result<(), DecodeError> {
        if let Some(content) = flowfile.content {
            let (mut changes, mut result) = (UsageChanges::default(), Ok(()));
            changes.add(content.claim);
            changes.for_each_pack(|pack, delta| {
                result = Arc::make_mut(self.packs.entry(pack).or_default()).apply(delta);
            });
            result?;
        }
        self.charge(Tally::Metadata(flowfile.source).key(), flowfile.placement.charge.into());
        self.charge(Tally::Content(flowfile.source).key(), flowfile.size());
        Ok(())
    }

    fn charge(&mut self, key: u64, bytes: u64) {
        if bytes > 0 {
            let sum = self.charges.entry(key).or_default();
            *sum = sum.wrapping_add(bytes);
        }
    }

    pub(super) fn refers_to(&self, claim: ContentClaim) -> bool {
        self.packs.get(&claim.pack).is_some_and(|usage| usage.references(claim.index) > 0)
    }

    /// Takes in a record if it is one of these sums, and says whether it is.
    pub(super) fn restore(&mut self, key: u64, entry: &Entry) -> bool {
        match entry {
            Entry::Pack(usage) if usage.is_empty() => {}
            Entry::Pack(usage) => _ = self.packs.insert(Kind::number_of(key), Arc::clone(usage)),
            Entry::Tally(sum) if Tally::is_charge(key) => self.charge(key, *sum),
            _ => return false,
        }
        true
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (u64, Entry)> {
        let packs = self
            .packs
            .iter()
            .map(|(pack, usage)| (Kind::Pack.key(*pack), Entry::Pack(Arc::clone(usage))));
        packs.chain(self.charges.iter().map(|(key, sum)| (*key, Entry::Tally(*sum))))
    }
}
