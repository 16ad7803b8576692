//! What Notify leaves in the cache for Wait.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoplog_api::{ProcessError, ProcessSession, PropertyDescriptor as Property};
use stoplog_kit::bad_input;
use stoplog_kit::property::template;

use super::Map;

pub(super) const IDENTIFIER: Property =
    template("Release Signal Identifier", "The signal's key in the cache.")
        .required()
        .formerly(&["release-signal-id"]);
pub(super) const COUNTER: &str = "Signal Counter Name";
/// Takes from the total what was used up without naming a counter.
const CONSUMED: &str = "consumed";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Signal {
    pub(super) counts: BTreeMap<String, i64>,
    pub(super) attributes: BTreeMap<String, String>,
    /// How many FlowFiles may pass on counts that have already been used up.
    releasable_count: u64,
}

impl Signal {
    pub(super) fn load(
        map: &Map,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<Option<Self>, ProcessError> {
        let signal =
            map.peek(session, key)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        signal.map_err(|_| {
            bad_input("the cache has something other than a signal under this identifier")
        })
    }

    pub(super) fn store(
        &self,
        map: &Map,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<(), ProcessError> {
        map.put(session, key, &serde_json::to_vec(self).map_err(bad_input)?)
    }

    /// Without a name, the total.
    pub(super) fn count(&self, counter: &str) -> i64 {
        match counter {
            "" => self.counts.values().fold(0, |sum, count| sum.saturating_add(*count)),
            _ => self.counts.get(counter).copied().unwrap_or(0),
        }
    }

    /// Lets one FlowFile pass if it can, where each `target` of the count is worth `worth` of them.
    pub(super) fn release(&mut self, counter: &str, target: i64, worth: u64) -> bool {
        let rounds = self.count(counter).checked_div(target).unwrap_or(0);
        if self.releasable_count == 0 && rounds > 0 {
            self.releasable_count = rounds.unsigned_abs().saturating_mul(worth);
            let used =
                self.counts.entry(if counter.is_empty() { CONSUMED } else { counter }.to_owned());
            let used = used.or_default();
            *used = used.saturating_sub(rounds * target);
        }
        let passes = self.releasable_count > 0;
        self.releasable_count -= u64::from(passes);
        passes
    }

    pub(super) fn is_used_up(&self) -> bool {
        self.count("") == 0 && self.releasable_count == 0
    }
}
