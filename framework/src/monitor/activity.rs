//! What components have done: counted once for each commit, and packed for keeping.

use std::ops::{AddAssign, Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stoplog_api::Millis;
use stoplog_api::codec::{Decoder, Encode};
use stoplog_api::flow::ComponentKind;

/// One of the figures in an [`Activity`]. Bytes are those of content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Figure {
    /// FlowFiles that a processor took, or that entered a connection or a group.
    In,
    BytesIn,
    /// FlowFiles that a processor queued, or that left a connection or a group.
    Out,
    BytesOut,
    /// Content that was opened for reading.
    BytesRead,
    BytesWritten,
    /// FlowFiles whose content came from outside.
    Received,
    BytesReceived,
    /// FlowFiles that were sent outside.
    Sent,
    BytesSent,
    /// FlowFiles that were dropped or auto-terminated.
    Removed,
    BytesRemoved,
    /// A processor's turns, each of which ends in at most one commit.
    Tasks,
    TaskNanos,
    /// FlowFiles that left any of a group's connections.
    Transferred,
    BytesTransferred,
    /// What a connection or a group holds at that moment, whatever the span of time.
    Queued,
    BytesQueued,
}

const FIGURES: usize = Figure::BytesQueued as usize + 1;

/// What a component did in some span of time, by [`Figure`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Activity([u64; FIGURES]);

impl Index<Figure> for Activity {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

impl IndexMut<Figure> for Activity {
    fn index_mut(&mut self, figure: Figure) -> &mut u64 {
        &mut self.0[figure as usize]
    }
}

impl AddAssign for Activity {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
    }
}

impl Activity {
    /// A count of FlowFiles, such as [`Figure::In`], with the bytes that go with it.
    pub fn pair(&self, count: Figure) -> (u64, u64) {
        (self[count], self.0.get(count as usize + 1).copied().unwrap_or(0))
    }

    #[inline]
    pub(crate) fn add(&mut self, count: Figure, (flowfiles, bytes): (u64, u64)) {
        self[count] += flowfiles;
        self.0[count as usize + 1] += bytes;
    }

    /// What it adds to a group: data enters and leaves one only by the group's `own` ports.
    pub(crate) fn for_group(mut self, kind: ComponentKind, own: bool) -> Self {
        let (entered, left) = (self.pair(Figure::In), self.pair(Figure::Out));
        self.0[..=Figure::BytesOut as usize].fill(0);
        match kind {
            ComponentKind::InputPort if own => self.add(Figure::In, entered),
            ComponentKind::OutputPort if own => self.add(Figure::Out, left),
            ComponentKind::Connection => self.add(Figure::Transferred, left),
            _ => {}
        }
        self
    }
}

/// One component's counters, since the node was opened.
#[derive(Default)]
pub(crate) struct Meter {
    totals: [AtomicU64; FIGURES],
    /// What they were five minutes ago.
    earlier: [AtomicU64; FIGURES],
    /// Their sum when they were last packed.
    packed: AtomicU64,
}

impl Meter {
    pub(crate) fn add(&self, activity: &Activity) {
        let changes = self.totals.iter().zip(activity.0).filter(|(_, more)| *more > 0);
        changes.for_each(|(total, more)| _ = total.fetch_add(more, Relaxed));
    }

    /// Adds to a figure and to the one that goes with it.
    pub(crate) fn add_pair(&self, count: Figure, pair: (u64, u64)) {
        let mut activity = Activity::default();
        activity.add(count, pair);
        self.add(&activity);
    }

    pub(crate) fn total(&self) -> Activity {
        Activity(self.totals.each_ref().map(|total| total.load(Relaxed)))
    }

    pub(crate) fn recent(&self) -> Activity {
        let Self { totals, earlier, .. } = self;
        Activity(std::array::from_fn(|at| {
            totals[at].load(Relaxed).saturating_sub(earlier[at].load(Relaxed))
        }))
    }

    /// The totals, if they have changed since this was last asked.
    pub(super) fn changed_total(&self) -> Option<Activity> {
        let total = self.total();
        let sum = total.0.into_iter().fold(0, u64::wrapping_add);
        (self.packed.swap(sum, Relaxed) != sum).then_some(total)
    }

    /// Leaves all up to these totals out of what is recent.
    pub(super) fn forget(&self, totals: Activity) {
        self.earlier.iter().zip(totals.0).for_each(|(earlier, old)| earlier.store(old, Relaxed));
    }
}

/// The figures of many components at one moment, by their numbers. Zeros take no space.
pub(super) struct Frame {
    pub(super) time: Millis,
    rows: Box<[u8]>,
}

impl Frame {
    pub(super) fn pack(time: Millis, all: impl Iterator<Item = (u32, Activity)>) -> Self {
        let mut rows = Vec::new();
        for (number, Activity(figures)) in all.filter(|row| row.1 != Activity::default()) {
            let present = figures.iter().rev().fold(0, |bits, it| bits << 1 | u64::from(*it > 0));
            let values = figures.into_iter().filter(|figure| *figure > 0);
            [number.into(), present].into_iter().chain(values).for_each(|it| rows.put_varint(it));
        }
        Self { time, rows: rows.into() }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = (u32, Activity)> {
        let mut input = Decoder::new(&self.rows);
        std::iter::from_fn(move || {
            let (number, present) = (input.varint().ok()?, input.varint().ok()?);
            let mut activity = Activity::default();
            for at in (0..FIGURES).filter(|at| present >> at & 1 == 1) {
                activity.0[at] = input.varint().ok()?;
            }
            Some((number as u32, activity))
        })
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of::<Self>() + self.rows.len()
    }
}
