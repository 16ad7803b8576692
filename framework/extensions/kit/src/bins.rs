//! Which FlowFiles belong together, and when they are enough.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;

use stoplog_api::{FlowFile, Millis};

/// How large bins may be, how old and how many.
#[derive(Debug, Clone)]
pub struct BinLimits {
    /// The entries of one bin.
    pub entries: RangeInclusive<u64>,
    /// The content of one bin.
    pub bytes: RangeInclusive<u64>,
    /// The time from a bin's first FlowFile until it is closed with whatever it has.
    pub age: Option<Millis>,
    /// The bins that are open at once.
    pub bins: usize,
}

/// What a FlowFile means for the bins.
#[derive(Debug, Clone, Default)]
pub struct Placing {
    /// Only FlowFiles of one group share a bin.
    pub group: String,
    /// How many entries it counts as.
    pub entries: u64,
    /// How many FlowFiles complete its bin, if it says so.
    pub expected: Option<u64>,
    /// The bins of its group that it closes.
    pub closing: Closing,
}

/// Whether a FlowFile closes the bins of its group before it is added, and after.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Closing {
    pub before: bool,
    pub after: bool,
}

/// Why a bin was closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reason {
    MaxBytes,
    MaxEntries,
    MinThresholds,
    Timeout,
    TooManyBins,
    /// The node's memory budget lets the processor hold no more.
    TooManyHeld,
    Signal,
}

impl Reason {
    /// NiFi's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxBytes => "MAX_BYTES_THRESHOLD_REACHED",
            Self::MaxEntries => "MAX_ENTRIES_THRESHOLD_REACHED",
            Self::MinThresholds => "MIN_THRESHOLDS_REACHED",
            Self::Timeout => "TIMEOUT",
            Self::TooManyBins | Self::TooManyHeld => "BIN_MANAGER_FULL",
            Self::Signal => "BIN_TERMINATION_SIGNAL",
        }
    }
}

/// FlowFiles that belong together.
#[derive(Debug, Default)]
pub struct Bin {
    /// In the order of their arrival.
    pub members: Vec<FlowFile>,
    /// The size of all their content.
    pub bytes: u64,
    /// When the first arrived.
    pub began: Millis,
    entries: u64,
    expected: Option<u64>,
    group: String,
}

pub(crate) struct Bins {
    limits: BinLimits,
    /// By a number that rises with each new bin.
    open: BTreeMap<u64, Bin>,
    by_group: HashMap<String, Vec<u64>>,
    /// The open bins that have reached the minimums.
    sufficient: BTreeSet<u64>,
    next_number: u64,
    pub(crate) closed: VecDeque<(Bin, Reason)>,
}

impl Bins {
    pub(crate) fn new(limits: BinLimits) -> Self {
        let (open, by_group, sufficient, closed) = Default::default();
        Self { limits, open, by_group, sufficient, next_number: 0, closed }
    }

    pub(crate) fn add(&mut self, flowfile: FlowFile, placing: Placing, now: Millis) {
        let (most_entries, most_bytes) = (*self.limits.entries.end(), *self.limits.bytes.end());
        if placing.closing.before {
            let numbers = self.by_group.get(&placing.group).cloned().unwrap_or_default();
            numbers.into_iter().for_each(|number| self.close(number, Reason::Signal));
        }
        let is_oversized = flowfile.size() > most_bytes || placing.entries > most_entries;
        let number = loop {
            let fits = |bin: &Bin| {
                bin.bytes + flowfile.size() <= most_bytes
                    && bin.entries + placing.entries <= most_entries
            };
            let takes_it = |number: &&u64| {
                self.open.get(number).is_some_and(fits)
                    || !is_oversized && self.sufficient.contains(number)
            };
            match self.by_group.get(&placing.group).into_iter().flatten().find(takes_it).copied() {
                Some(number) if self.open.get(&number).is_some_and(fits) => break number,
                // Closing it now, not when a smaller FlowFile has filled it, keeps the order.
                Some(number) => self.close(number, Reason::MaxBytes),
                None => break self.begin(placing.group, now),
            }
        };
        let Some(bin) = self.open.get_mut(&number) else { return };
        bin.bytes += flowfile.size();
        bin.entries += placing.entries;
        bin.expected = bin.expected.or(placing.expected);
        bin.members.push(flowfile);
        let is_complete = bin.expected.is_some_and(|count| bin.members.len() as u64 >= count);
        if placing.closing.after {
            self.close(number, Reason::Signal);
        } else if is_complete || bin.entries >= most_entries {
            self.close(number, Reason::MaxEntries);
        } else if bin.bytes >= most_bytes {
            self.close(number, Reason::MaxBytes);
        } else if self.limits.entries.contains(&bin.entries)
            && self.limits.bytes.contains(&bin.bytes)
        {
            self.sufficient.insert(number);
        }
        if self.open.len() > self.limits.bins {
            self.close_oldest(Reason::TooManyBins);
        }
    }

    fn begin(&mut self, group: String, began: Millis) -> u64 {
        self.next_number += 1;
        self.by_group.entry(group.clone()).or_default().push(self.next_number);
        self.open.insert(self.next_number, Bin { began, group, ..Bin::default() });
        self.next_number
    }

    fn close(&mut self, number: u64, reason: Reason) {
        let Some(bin) = self.open.remove(&number) else { return };
        self.sufficient.remove(&number);
        if let Some(mut others) = self.by_group.remove(&bin.group) {
            others.retain(|other| *other != number);
            if !others.is_empty() {
                self.by_group.insert(bin.group.clone(), others);
            }
        }
        self.closed.push_back((bin, reason));
    }

    pub(crate) fn close_oldest(&mut self, reason: Reason) {
        if let Some(&oldest) = self.open.keys().next() {
            self.close(oldest, reason);
        }
    }

    pub(crate) fn close_sufficient(&mut self) {
        while let Some(number) = self.sufficient.pop_first() {
            self.close(number, Reason::MinThresholds);
        }
    }

    pub(crate) fn close_expired(&mut self, now: Millis) {
        while self.next_expiry().is_some_and(|time| time <= now) {
            self.close_oldest(Reason::Timeout);
        }
    }

    pub(crate) fn next_expiry(&self) -> Option<Millis> {
        Some(self.open.values().next()?.began.saturating_add(self.limits.age?))
    }

    /// Whether a trigger has enough to merge.
    pub(crate) fn has_plenty(&self) -> bool {
        self.closed.len() >= self.limits.bins
    }
}
