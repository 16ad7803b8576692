//! Gathering damage in bounded memory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use stoplog_api::FlowFile;
use stoplog_storage::StorageError;

use super::weights::start_of;
use super::{Cost, Example, Finding, Report, Verdict};

const MOST_FINDINGS: usize = 1000;
const MOST_EXAMPLES: usize = 10;

/// The FlowFiles that some damage takes.
#[derive(Default)]
pub(super) struct Victims {
    count: u64,
    queues: BTreeSet<u32>,
    examples: Vec<Example>,
}

impl Victims {
    pub(super) fn unnamed(count: u64, queue: Option<u32>) -> Self {
        Self { count, queues: queue.into_iter().collect(), examples: Vec::new() }
    }

    pub(super) fn add(&mut self, flowfile: &FlowFile, offset: Option<u64>) {
        self.count += 1;
        self.queues.insert(crate::connection::Address::home(flowfile.placement.queue));
        if self.examples.len() < MOST_EXAMPLES {
            let text = |name| start_of(flowfile.attribute(name).unwrap_or_default()).to_owned();
            let (uuid, filename) = (text(FlowFile::UUID), text(FlowFile::FILENAME));
            self.examples.push(Example { uuid, filename, offset });
        }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    listed: BTreeMap<(PathBuf, Cost, String), (u64, Victims)>,
    unlisted: u64,
    lost: u64,
    costs: BTreeSet<Cost>,
    /// Every file that is damaged.
    pub(super) files: BTreeSet<PathBuf>,
}

impl Findings {
    pub(super) fn add(&mut self, cause: &StorageError, cost: Cost, victims: Victims) {
        let StorageError::Damaged { path, offset, reason } = cause else { return };
        self.lost += victims.count;
        self.costs.insert(cost);
        self.files.insert(path.clone());
        let key = (path.clone(), cost, reason.clone());
        // Damage to the log is rare, comes last and matters most.
        if self.listed.len() >= MOST_FINDINGS
            && cost <= Cost::Swapped
            && !self.listed.contains_key(&key)
        {
            self.unlisted += 1;
            return;
        }
        let (first, all) = self.listed.entry(key).or_insert((*offset, Victims::default()));
        *first = (*first).min(*offset);
        all.count += victims.count;
        all.queues.extend(victims.queues);
        let room = MOST_EXAMPLES - all.examples.len();
        all.examples.extend(victims.examples.into_iter().take(room));
    }

    pub(super) fn any(&self, is_meant: impl Fn(Cost) -> bool) -> bool {
        self.costs.iter().any(|cost| is_meant(*cost))
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = u32> {
        self.listed.values().flat_map(|(_, victims)| victims.queues.iter().copied())
    }

    pub(super) fn write_into(self, report: &mut Report) {
        report.verdict = match self.costs.last() {
            None => Verdict::Clean,
            Some(Cost::Flow | Cost::Everything) => Verdict::NeedsBackup,
            Some(_) => Verdict::Repairable,
        };
        (report.lost, report.unlisted_damage) = (self.lost, self.unlisted);
        report.loses_uncounted = self.any(|cost| cost > Cost::Swapped);
        for ((file, cost, reason), (offset, Victims { count, queues, examples })) in self.listed {
            let (file, queues) = (file.display().to_string(), queues.into_iter().collect());
            report.damage.push(Finding {
                file,
                offset,
                reason,
                cost,
                flowfiles: count,
                queues,
                examples,
            });
        }
        report.damage.sort_by_key(|finding| std::cmp::Reverse(finding.cost));
    }
}
