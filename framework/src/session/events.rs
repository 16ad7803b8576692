//! The provenance events of a commit: what the processor reported, and what the engine can see.

use stoplog_api::{FlowFile, Millis, Transit};
use stoplog_provenance::{EventType, Step};

use super::work::{Birth, Fate, Record, Report, Work};
use crate::repository::{Kept, Place, Transaction};

/// How one FlowFile has left the session.
pub(super) struct Outcome<'a> {
    pub(super) flowfile: FlowFile,
    pub(super) is_stored: bool,
    pub(super) fate: Fate,
    pub(super) relationship: &'a str,
}

pub(super) struct Chronicle<'a> {
    pub(super) place: &'a Place,
    pub(super) now: Millis,
    /// Whether the component has more than one relationship to choose from.
    pub(super) can_route: bool,
    /// A router notes its choice in an attribute, and is known by its ROUTE events.
    pub(super) is_router: bool,
    /// By place in the session's records.
    pub(super) outcomes: Vec<Outcome<'a>>,
    /// The copies for a relationship's further connections, each with its original's place.
    pub(super) copies: Vec<(usize, FlowFile)>,
}

type Version<'a> = (&'a FlowFile, Kept);

impl Outcome<'_> {
    fn version(&self) -> Version<'_> {
        (&self.flowfile, if self.is_stored { Kept::Now } else { Kept::Nowhere })
    }
}

fn as_taken(record: &Record) -> Option<Version<'_>> {
    record.input().map(|input| (&input.flowfile, Kept::Earlier(input.receipt.origin)))
}

impl Chronicle<'_> {
    pub(super) fn write(&self, work: &mut Work, transaction: &mut Transaction) {
        work.reports.sort_by_key(|report| report.record);
        let (records, mut reports, mut joins) = (&work.records, &work.reports[..], &work.joins[..]);
        let mut add = |kind,
                       before: Option<Version<'_>>,
                       (after, kept): Version<'_>,
                       relationship: &str,
                       detail: &str| {
            let step = Step { kind, before: before.map(|it| it.0), after, relationship, detail };
            transaction.event(
                (self.place, self.now),
                step,
                [before.map_or(Kept::Nowhere, |it| it.1), kept],
            );
        };
        let as_parent =
            |place: usize| as_taken(&records[place]).unwrap_or(self.outcomes[place].version());
        let happened = self.happened(work);

        for (place, (record, outcome)) in records.iter().zip(&self.outcomes).enumerate() {
            let own = reports.split_off(..reports.partition_point(|it| it.record <= place));
            let parents = joins.split_off(..joins.partition_point(|(child, _)| *child <= place));
            if !happened[place] {
                continue;
            }
            let (own, taken, left) = (own.unwrap_or_default(), as_taken(record), outcome.version());
            let relationship = outcome.relationship;
            for (_, parent) in parents.unwrap_or_default() {
                add(EventType::Join, Some(as_parent(*parent)), left, relationship, "");
            }
            if let Some(kind) = self.unreported(record, outcome, own) {
                let reason = outcome.flowfile.attribute(super::REASON_ATTRIBUTE);
                let detail =
                    reason.filter(|_| outcome.fate == Fate::DeadLetter).unwrap_or_default();
                add(kind, record.parent().map(as_parent).or(taken), left, relationship, detail);
            }
            for Report { transit, uri, .. } in own {
                add((*transit).into(), taken, left, relationship, uri);
            }
        }
        for (place, copy) in &self.copies {
            let original = &self.outcomes[*place];
            add(
                EventType::Clone,
                Some(original.version()),
                (copy, Kept::Now),
                original.relationship,
                "",
            );
        }
        // Last, after all else that happened to these FlowFiles and their children.
        for ((record, outcome), happened) in records.iter().zip(&self.outcomes).zip(happened) {
            if happened && !outcome.is_stored {
                let why = if outcome.fate == Fate::Remove { "removed" } else { "auto-terminated" };
                add(
                    EventType::Drop,
                    as_taken(record),
                    outcome.version(),
                    outcome.relationship,
                    why,
                );
            }
        }
    }

    /// For each record, whether it is part of history. A retry is not, nor is a FlowFile that was
    /// made and removed without a trace.
    fn happened(&self, work: &Work) -> Vec<bool> {
        let mut has_left_a_trace = vec![false; work.records.len()];
        work.reports.iter().for_each(|report| has_left_a_trace[report.record] = true);
        let mut joins = &work.joins[..];
        // Children come after their parents.
        for (place, (record, outcome)) in work.records.iter().zip(&self.outcomes).enumerate().rev()
        {
            let parents = joins.split_off(joins.partition_point(|(child, _)| *child < place)..);
            has_left_a_trace[place] |= match outcome.fate {
                Fate::Retry | Fate::Discard => false,
                Fate::Remove => record.input().is_some(),
                _ => true,
            };
            if has_left_a_trace[place] {
                let joined = parents.unwrap_or_default().iter().map(|(_, parent)| *parent);
                let made_here = |parent: &usize| work.records[*parent].input().is_none();
                joined
                    .chain(record.parent())
                    .filter(made_here)
                    .for_each(|it| has_left_a_trace[it] = true);
            }
        }
        has_left_a_trace
    }

    /// The event that the processor's reports do not already tell.
    #[inline]
    fn unreported(
        &self,
        record: &Record,
        outcome: &Outcome<'_>,
        reports: &[Report],
    ) -> Option<EventType> {
        let has_reported = |transit| reports.iter().any(|report| report.transit == transit);
        let (taken, left) = match &record.birth {
            Birth::Created => {
                return (!has_reported(Transit::Receive)).then_some(EventType::Create);
            }
            Birth::Forked(_) => return Some(EventType::Fork),
            Birth::Cloned(_) => return Some(EventType::Clone),
            Birth::Joined => return None,
            Birth::Taken(input) => (&input.flowfile, &outcome.flowfile),
        };
        if outcome.fate == Fate::DeadLetter {
            Some(EventType::Route)
        } else if taken.content != left.content && !has_reported(Transit::Fetch) {
            Some(EventType::ContentModified)
        } else if !reports.is_empty() {
            None
        } else if !taken.attributes.is_clone_of(&left.attributes) && !self.is_router {
            Some(EventType::AttributesModified)
        } else {
            let is_routed = self.can_route && outcome.is_stored && outcome.fate != Fate::Requeue;
            is_routed.then_some(EventType::Route)
        }
    }
}
