//! Fragments that wait for the others of their transaction.

use std::collections::BTreeMap;

use foldhash::HashMap;
use stoplog_api::{FlowFile, Millis, now};
use stoplog_kit::fragments::{COUNT, IDENTIFIER, INDEX};

/// The FlowFiles of one transaction in order, and why it cannot be run if it cannot.
pub(super) type Finished = (Vec<FlowFile>, Option<String>);

#[derive(Default)]
struct Set {
    count: usize,
    /// By index, and then by id.
    members: BTreeMap<(u64, u64), FlowFile>,
    latest: Millis,
}

impl Set {
    fn close(self, fault: Option<String>) -> Finished {
        (self.members.into_values().collect(), fault)
    }
}

#[derive(Default)]
pub(super) struct Waiting(HashMap<String, Set>);

pub(super) fn is_fragment(flowfile: &FlowFile) -> bool {
    flowfile.attribute(IDENTIFIER).is_some()
        && flowfile.attribute(COUNT).is_some_and(|it| it != "1")
}

impl Waiting {
    /// Adds a held fragment, which may finish its set.
    pub(super) fn add(&mut self, flowfile: FlowFile) -> Option<Finished> {
        let number = |name| flowfile.attribute(name)?.trim().parse::<u64>().ok();
        let (count, index) = (number(COUNT).filter(|it| *it > 0), number(INDEX));
        let identifier = flowfile.attribute(IDENTIFIER).unwrap_or_default().to_owned();
        let set = self.0.entry(identifier.clone()).or_default();
        let fault = match (count, index) {
            (None, _) => Some(format!("{COUNT} is not a number above zero")),
            (_, None) => Some(format!("{INDEX} is not a number")),
            (Some(count), _) if set.count != 0 && set.count != count as usize => {
                Some(format!("the fragments differ in {COUNT}"))
            }
            (_, Some(at)) if set.members.range((at, 0)..=(at, u64::MAX)).next().is_some() => {
                Some(format!("two fragments have the {INDEX} {at}"))
            }
            _ => None,
        };
        (set.count, set.latest) = (count.unwrap_or(0) as usize, now());
        set.members.insert((index.unwrap_or(0), flowfile.id), flowfile);
        let is_over = fault.is_some() || set.members.len() == set.count;
        is_over.then(|| self.0.remove(&identifier)).flatten().map(|set| set.close(fault))
    }

    /// When the set that has waited longest last got a fragment.
    pub(super) fn oldest(&self) -> Option<Millis> {
        self.0.values().map(|set| set.latest).min()
    }

    pub(super) fn give_up_oldest(&mut self, why: &str) -> Option<Finished> {
        let identifier = self.0.iter().min_by_key(|(_, set)| set.latest)?.0.clone();
        let set = self.0.remove(&identifier)?;
        let fault = format!("only {} of {} fragments had come {why}", set.members.len(), set.count);
        Some(set.close(Some(fault)))
    }
}
