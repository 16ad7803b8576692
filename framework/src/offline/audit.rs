//! The pass over a data directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use stoplog_api::flow::Component;
use stoplog_api::{ContentClaim, ContentRange, FlowFile};
use stoplog_repository_wal::{self as wal, Damage, Fate};
use stoplog_storage::StorageError;
use stoplog_swap::{Batch, OfflineBatches};

use super::counts::Counts;
use super::findings::{Findings, Victims};
use super::repair::Plan;
use super::weights::Weights;
use super::{Cost, DataDirectory, OfflineError, QueueReport, Report, Role};
use crate::NodeError;
use crate::connection::Address;
use crate::controller::Flow;
use crate::repository::{Entry, Kind, Queued, Tally};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// The log, and the swap batches of one queue.
    Queue(u32),
    /// The log and all swap batches.
    Attributes,
    /// Those and the content.
    Content,
}

/// What the pass shows its caller as it goes.
pub(super) enum Seen<'a> {
    /// A FlowFile that is whole, swapped or not.
    Held(&'a FlowFile),
    /// A FlowFile that is lost, though its attributes can be read.
    Lost(&'a FlowFile),
    /// A record that a repaired log has, as it has it. The sums are in the [`Outcome`].
    Kept(u64, &'a Entry),
}

pub(super) type Watcher<'a> = dyn FnMut(Seen<'_>) -> Result<(), OfflineError> + 'a;

pub(super) struct Outcome {
    pub(super) report: Report,
    pub(super) counts: Counts,
    /// No id from this one on is known to have been used.
    pub(super) next_id: u64,
    pub(super) plan: Plan,
}

pub(super) struct Audit<'a, 'w> {
    data: &'a DataDirectory,
    depth: Depth,
    watcher: &'a mut Watcher<'w>,
    report: Report,
    findings: Findings,
    weights: Weights,
    flow: BTreeMap<u32, Arc<String>>,
    /// Each with the packs that it refers to.
    queues: BTreeMap<u32, (QueueReport, BTreeSet<u64>)>,
    swap_files: BTreeSet<u64>,
    stored: Counts,
    counted: Counts,
    /// Damaged items of which some FlowFile needs only a part that is whole.
    partly_whole: HashSet<ContentClaim>,
    abandoned: Victims,
    next_id: u64,
}

impl<'a, 'w> Audit<'a, 'w> {
    pub(super) fn run(
        data: &'a DataDirectory,
        depth: Depth,
        watcher: &'a mut Watcher<'w>,
    ) -> Result<Outcome, OfflineError> {
        let (report, findings, weights, flow, queues, swap_files) = Default::default();
        let (stored, counted, partly_whole, abandoned) = Default::default();
        let mut audit = Self {
            data,
            depth,
            watcher,
            report,
            findings,
            weights,
            flow,
            queues,
            swap_files,
            stored,
            counted,
            partly_whole,
            abandoned,
            next_id: 1,
        };
        data.stores.unfetched.lock().clear();
        match data.log.scan(|key, entry, fate| audit.record(key, entry, fate)) {
            Ok(damage) => audit.finish(damage),
            Err(OfflineError::Node(NodeError::Storage(cause))) if cause.is_damage() => {
                let (mut findings, mut report) = (Findings::default(), Report::default());
                findings.add(&cause, Cost::Everything, Victims::default());
                findings.write_into(&mut report);
                Ok(Outcome { report, counts: Counts::default(), next_id: 0, plan: Plan::default() })
            }
            Err(error) => Err(error),
        }
    }

    fn record(&mut self, key: u64, mut entry: Entry, fate: Fate) -> Result<(), OfflineError> {
        let is_kept = match (&mut entry, fate) {
            (Entry::FlowFile(flowfile), Fate::Abandoned) => {
                self.abandoned.add(flowfile, None);
                return (self.watcher)(Seen::Lost(flowfile));
            }
            (_, Fate::Abandoned) => false,
            (Entry::FlowFile(flowfile), _) => self.flowfile(flowfile, false)?,
            (Entry::Batch(queued), _) => {
                let (queue, batch) = Arc::make_mut(queued);
                self.batch(*queue, batch)?
            }
            (Entry::State(state), _) => {
                self.report.state_keys += 1;
                self.note_id(state.number);
                true
            }
            (Entry::Component(json), _) => {
                self.flow.insert(Kind::number_of(key) as u32, Arc::clone(json));
                true
            }
            (Entry::Tally(lost), _) if key == Tally::Lost.key() => {
                self.report.lost_earlier = *lost;
                false
            }
            (Entry::HighWater(next_id), _) => {
                self.next_id = self.next_id.max(*next_id);
                false
            }
            (other, _) => !self.stored.restore(key, other),
        };
        if is_kept { (self.watcher)(Seen::Kept(key, &entry)) } else { Ok(()) }
    }

    fn note_id(&mut self, id: u64) {
        self.next_id = self.next_id.max(id.saturating_add(1));
    }

    /// Removes what is lost from the batch, and says whether anything is left.
    fn batch(&mut self, queue: u32, batch: &mut Batch) -> Result<bool, OfflineError> {
        if batch.items() == 0
            || matches!(self.depth, Depth::Queue(wanted) if wanted != Address::home(queue))
        {
            return Ok(false);
        }
        let swap = &self.data.stores.swap;
        let losses = swap.sift(batch, |Queued(mut flowfile)| {
            flowfile.edit().placement.queue = queue;
            self.flowfile(&flowfile, true)
        })?;
        for loss in losses {
            self.findings.add(
                &loss.cause,
                Cost::Swapped,
                Victims::unnamed(loss.items, Some(Address::home(queue))),
            );
        }
        if batch.items() > 0 {
            self.swap_files.insert(OfflineBatches::file_of(batch));
        }
        Ok(batch.items() > 0)
    }

    /// Says whether the FlowFile is whole.
    fn flowfile(&mut self, flowfile: &FlowFile, is_swapped: bool) -> Result<bool, OfflineError> {
        self.note_id(flowfile.id.max(flowfile.placement.index));
        let pack = flowfile.content.map(|content| content.claim.pack);
        let damage = match flowfile.content {
            Some(range) if self.depth == Depth::Content => self.content_damage(range)?,
            _ => None,
        };
        let damage = damage.or_else(|| {
            let reason = self.counted.add(flowfile).err()?.to_string();
            Some(StorageError::Damaged {
                path: self.data.stores.content.path(pack?),
                offset: 0,
                reason,
            })
        });
        if let Some(cause @ StorageError::Damaged { offset, .. }) = &damage {
            let mut victims = Victims::default();
            victims.add(flowfile, Some(*offset));
            self.findings.add(cause, Cost::Content, victims);
            return (self.watcher)(Seen::Lost(flowfile)).map(|()| false);
        }
        let (queue, packs) =
            self.queues.entry(Address::home(flowfile.placement.queue)).or_default();
        queue.flowfiles += 1;
        queue.swapped += u64::from(is_swapped);
        queue.attribute_bytes += flowfile.attributes.size();
        queue.content_bytes = queue.content_bytes.saturating_add(flowfile.size());
        packs.extend(pack);
        self.weights.add(&flowfile.attributes);
        (self.watcher)(Seen::Held(flowfile)).map(|()| true)
    }

    /// An item is read once, however many clones and splits share it, unless it is damaged.
    fn content_damage(
        &mut self,
        range: ContentRange,
    ) -> Result<Option<StorageError>, StorageError> {
        let (stores, claim) = (&self.data.stores, range.claim);
        let whole = ContentRange { claim, start: 0, size: claim.length };
        let is_within = range.start.checked_add(range.size).is_some_and(|end| end <= claim.length);
        if is_within && !self.partly_whole.contains(&claim) {
            if self.counted.refers_to(claim) {
                return Ok(None);
            }
            let damage = stores.content_damage(whole)?;
            if damage.is_none() || range == whole {
                return Ok(damage);
            }
            self.partly_whole.insert(claim);
        }
        stores.content_damage(range)
    }

    fn finish(mut self, damage: Vec<Damage>) -> Result<Outcome, OfflineError> {
        let (data, stores) = (self.data, &self.data.stores);
        let flow = Flow::read(std::mem::take(&mut self.flow));
        let is_flow_whole = flow.as_ref().is_ok_and(|flow| self.is_whole(flow));
        for Damage { cause, cost } in damage {
            let (cost, victims) = match cost {
                wal::Cost::Nothing => (Cost::Nothing, Victims::default()),
                wal::Cost::Commits { later } => {
                    (Cost::Commits { later }, std::mem::take(&mut self.abandoned))
                }
                wal::Cost::Journal => (Cost::Journal, Victims::default()),
                wal::Cost::Records { bytes } if is_flow_whole => {
                    (Cost::Records { bytes }, Victims::default())
                }
                wal::Cost::Records { .. } => (Cost::Flow, Victims::default()),
            };
            self.findings.add(&cause, cost, victims);
        }
        for cause in stores.unfetched.lock().drain(..) {
            self.findings.add(&cause, Cost::Swapped, Victims::unnamed(1, None));
        }
        let mut plan = Plan::default();
        for (file, cause) in
            stores.swap_headers.iter().filter(|(file, _)| self.swap_files.contains(file))
        {
            self.findings.add(cause, Cost::Nothing, Victims::default());
            plan.swap_headers.push(*file);
        }
        for (pack, cause) in
            stores.pack_headers.iter().filter(|(pack, _)| self.counted.packs.contains_key(pack))
        {
            self.findings.add(cause, Cost::Nothing, Victims::default());
            plan.pack_headers.push(*pack);
        }
        if self.stored != self.counted && !self.findings.any(|cost| cost > Cost::Nothing) {
            let reason =
                "its counts of content and charges are not those of its FlowFiles".to_owned();
            let cause =
                StorageError::Damaged { path: data.settings.flowfile_path(), offset: 0, reason };
            self.findings.add(&cause, Cost::Miscount, Victims::default());
        }
        self.describe_queues(&flow.map_err(OfflineError::Node)?);

        let Self { mut report, findings, weights, counted, next_id, .. } = self;
        report.quarantine_bytes = plan.choose_files(data, &findings, &counted)?;
        report.journal_bytes = allocated(data, data.log.files()?)?;
        report.swap_bytes =
            allocated(data, stores.swap.files().iter().map(|file| stores.swap.path(*file)))?;
        report.content_bytes = stores.content.sizes().values().sum();
        report.attributes_are_approximate = weights.is_approximate;
        report.attributes = weights.into_heaviest();
        findings.write_into(&mut report);
        Ok(Outcome { report, counts: counted, next_id, plan })
    }

    /// Whether nothing refers to a part of the flow that is not there.
    fn is_whole(&self, flow: &Flow) -> bool {
        let holds_together = |component: &Component| {
            let ends = match component {
                Component::Connection(c) => vec![&*c.source.id, &*c.destination.id],
                _ => Vec::new(),
            };
            ends.into_iter().chain(component.group_identifier()).all(|id| flow.known(id).is_some())
        };
        flow.head.revision > 0
            && self.queues.keys().all(|queue| flow.parts.contains_key(queue))
            && flow.present().all(|part| holds_together(&part.component))
    }

    fn describe_queues(&mut self, flow: &Flow) {
        let is_connection = |component: &Component| matches!(component, Component::Connection(_));
        let connections = flow.present().filter(|part| is_connection(&part.component));
        for number in connections.map(|part| part.number).chain(self.findings.queues()) {
            self.queues.entry(number).or_default();
        }
        let sizes = self.data.stores.content.sizes();
        for (number, (mut queue, packs)) in std::mem::take(&mut self.queues) {
            (queue.number, queue.name) = (number, format!("queue {number}"));
            queue.pinned_bytes = packs.iter().filter_map(|pack| sizes.get(pack)).sum();
            if let Some(part) = flow.parts.get(&number) {
                (queue.identifier, queue.name) =
                    (part.component.identifier().to_owned(), flow.label(part));
                queue.role = match (is_connection(&part.component), &part.removed_as) {
                    (true, None) => Role::Connection,
                    (true, Some(_)) => Role::Orphans,
                    (false, _) => Role::DeadLetters,
                };
            }
            self.report.queues.push(queue);
        }
        self.report.flow_name = flow.name().to_owned();
    }
}

fn allocated(
    data: &DataDirectory,
    files: impl IntoIterator<Item = PathBuf>,
) -> Result<u64, StorageError> {
    files.into_iter().map(|file| Ok(data.settings.disk.metadata(&file)?.allocated)).sum()
}
