//! Sources that make an empty FlowFile for each new or changed item, oldest first.

mod ledger;

use std::collections::BinaryHeap;
use std::time::{Duration, UNIX_EPOCH};

use stoplog_api::PropertyKind::{TimePeriod, Unsupported};
use stoplog_api::{
    LogLevel, Millis, ProcessError, ProcessSession, PropertyDescriptor as Property, now,
};

pub use self::ledger::Entry;
use self::ledger::Ledger;
use crate::Context;
use crate::files::format_time;
use crate::property::{choice, with_default, without_effect};

/// Of the node's budget, for each item that is remembered and for each that waits to be listed.
const BUDGET_SHARES: [u64; 2] = [1024, 4096];
/// An item's time may be this far behind the clock when it appears.
const SETTLING: Millis = 60_000;

/// Why a property about where a listing is kept has no effect.
pub const IN_STATE: &str = "Has no effect, as what was listed is always the processor's own state.";
/// Whether anything is remembered.
pub const STRATEGY: Property = choice(
    "Listing Strategy",
    &["timestamps", "entities", "none"],
    "`none` lists every file each time. The other two both work as described above.",
)
.formerly(&["listing-strategy"]);
/// NiFi's way to list many items in one FlowFile.
pub const RECORD_WRITER: Property = Property::new(
    "Record Writer",
    Unsupported("each file gets a FlowFile of its own"),
    "Writes a listing as records.",
)
.formerly(&["record-writer"]);
/// NiFi's guard against items with the same time.
pub const PRECISION: Property = without_effect(
    "Target System Timestamp Precision",
    "Has no effect, as files are told apart by name.",
)
.formerly(&["target-system-timestamp-precision"]);
/// Where NiFi keeps what it has listed.
pub const CACHE: Property = without_effect("Entity Tracking State Cache", IN_STATE)
    .formerly(&["et-state-cache", "Distributed Cache Service"]);
/// See [`INITIAL`].
pub const WINDOW: Property = with_default(
    "Entity Tracking Time Window",
    TimePeriod,
    "3 hours",
    "How far back the first listing goes, with the target `window`.",
)
.expressions()
.formerly(&["et-time-window"]);
/// Whether the first listing has only the items of the [`WINDOW`].
pub const INITIAL: Property = choice(
    "Entity Tracking Initial Listing Target",
    &["all", "window"],
    "Which files the first listing of `entities` has.",
)
.formerly(&["et-initial-listing-target"]);

/// In the order of listing: an item's time, the item, and its digest.
type Candidate<T> = (Millis, T, u64);

/// A place whose items are listed.
pub trait Lister {
    /// What is kept of an item between the search and its FlowFile.
    type Item: Ord + Clone;

    /// [Meets](Search::meet) every item that is there, and offers the new ones that are wanted.
    fn search(&mut self, search: &mut Search<'_, Self::Item>) -> Result<(), ProcessError>;

    /// Makes the item's FlowFile and returns what is to be remembered of it, unless it has gone.
    /// One that has changed since the search may be judged afresh with `is_new`.
    fn emit(
        &mut self,
        session: &mut dyn ProcessSession,
        found: (Entry, Self::Item),
        is_new: &dyn Fn(Entry) -> bool,
    ) -> Result<Option<Entry>, ProcessError>;
}

/// Keeps the oldest items that are still to be listed.
pub struct Search<'a, T> {
    ledger: Option<&'a Ledger>,
    after: Option<Candidate<T>>,
    oldest: BinaryHeap<Candidate<T>>,
    most: usize,
    /// The listed items that it has met, if those that are gone are to be forgotten.
    still_there: Option<Vec<Entry>>,
    /// The time before which no item is still to be listed.
    settled: Millis,
}

impl<T: Ord> Search<'_, T> {
    /// Notes that the item is there, and says whether it has not been listed as it is now.
    pub fn meet(&mut self, entry: Entry) -> bool {
        let Some(ledger) = self.ledger else { return true };
        if let Some(still_there) = &mut self.still_there
            && ledger.has(entry)
        {
            still_there.push(entry);
        }
        !ledger.knows(entry)
    }

    /// Has a new item listed, now or after a later search.
    pub fn offer(&mut self, entry: Entry, item: T) {
        let candidate = (entry.0, item, entry.1);
        if Some(&candidate) > self.after.as_ref() {
            self.expect(entry.0);
            self.oldest.push(candidate);
            if self.oldest.len() > self.most {
                self.oldest.pop();
            }
        }
    }

    /// Notes that an item of this time will be offered by a later search.
    pub fn expect(&mut self, time: Millis) {
        self.settled = self.settled.min(time);
    }

    /// Forgets what has been met and offered.
    pub fn begin_again(&mut self) {
        self.oldest.clear();
        self.still_there.iter_mut().for_each(Vec::clear);
    }
}

/// Lists each item once, remembering it in the commit of its FlowFile.
pub struct Tracker<L: Lister> {
    context: Context,
    lister: L,
    settings: u64,
    least_age: Millis,
    window: Option<Millis>,
    tracks: bool,
    /// A copy of the state, which is read again after a failure.
    ledger: Option<Ledger>,
    /// What the last search found and is still to be listed. The first is last.
    pending: Vec<Candidate<L::Item>>,
    /// Without tracking, where the last search had to stop.
    cursor: Option<Candidate<L::Item>>,
    /// Whether the run needs another search once those are listed.
    may_have_more: bool,
}

/// The most items that one search keeps.
pub fn search_size(context: &Context) -> usize {
    (context.memory_budget() / BUDGET_SHARES[1]).max(1) as usize
}

impl<L: Lister> Tracker<L> {
    /// The processor declares [`STRATEGY`], [`WINDOW`] and [`INITIAL`]. `place` and the properties
    /// `choosers` decide which items there are, and none is offered before it is `least_age` old.
    pub fn new(
        context: Context,
        lister: L,
        (place, choosers): (&[u8], &[&str]),
        least_age: Millis,
    ) -> Result<Self, ProcessError> {
        let mut settings = place.to_vec();
        for name in choosers {
            settings.push(0);
            settings.extend(context.optional::<String>(name)?.unwrap_or_default().bytes());
        }
        let is_windowed =
            context.is(STRATEGY.name, "entities") && context.is(INITIAL.name, "window");
        Ok(Self {
            lister,
            settings: crate::fingerprint(&[&settings]),
            least_age,
            window: context.millis(WINDOW.name)?.filter(|_| is_windowed),
            tracks: !context.is(STRATEGY.name, "none"),
            ledger: None,
            pending: Vec::new(),
            cursor: None,
            may_have_more: false,
            context,
        })
    }

    /// Finds the oldest items that are to be listed, and keeps the ledger within its share.
    fn search(
        &mut self,
        session: &mut dyn ProcessSession,
        ledger: &mut Ledger,
    ) -> Result<(), ProcessError> {
        let capacity = (self.context.memory_budget() / BUDGET_SHARES[0]).max(1) as usize;
        let mut search = Search {
            ledger: self.tracks.then_some(ledger),
            after: self.cursor.take(),
            oldest: BinaryHeap::new(),
            most: search_size(&self.context),
            still_there: (self.tracks && ledger.len() > capacity).then(Vec::new),
            settled: now().saturating_sub(self.least_age).saturating_sub(SETTLING),
        };
        self.lister.search(&mut search)?;
        let Search { oldest, most, still_there, settled, .. } = search;
        self.cursor = oldest.peek().filter(|_| !self.tracks).cloned();
        self.may_have_more = oldest.len() == most || self.cursor.is_some();
        self.pending = oldest.into_sorted_vec();
        self.pending.reverse();
        if let Some(still_there) = still_there
            && let Some(floor) = ledger.trim(session, still_there, capacity, settled)?
        {
            let time = UNIX_EPOCH + Duration::from_millis(floor);
            let time = format_time(time, &jiff::tz::TimeZone::system()).unwrap_or_default();
            let warning = format_args!(
                "too many listed files are still there to be remembered, so from now on any that was modified before {time} is passed over"
            );
            self.context.log(LogLevel::Warn, &warning);
        }
        Ok(())
    }

    /// Lists what the last search has left, or else searches first.
    pub fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => {
                (self.pending, self.cursor) = Default::default();
                let floor = self.window.map_or(0, |window| now().saturating_sub(window));
                Ledger::load(session, self.settings, floor)?
            }
        };
        if self.pending.is_empty() {
            self.search(session, &mut ledger)?;
            if self.pending.is_empty() {
                self.context.yield_now();
            }
        }
        let mut has_listed = false;
        while let Some((time, item, digest)) = self.pending.pop() {
            let is_new = |entry| !(self.tracks && ledger.knows(entry));
            let listed = self.lister.emit(session, ((time, digest), item), &is_new)?;
            if let Some(entry) = listed.filter(|_| self.tracks) {
                ledger.add(session, entry)?;
                has_listed = true;
            }
            if session.is_full() {
                if has_listed {
                    ledger.save(session)?;
                }
                session.commit()?;
                if self.context.back_pressure().is_some() {
                    break;
                }
            }
        }
        if has_listed {
            ledger.save(session)?;
        }
        session.commit()?;
        self.ledger = Some(ledger);
        if self.may_have_more || !self.pending.is_empty() {
            self.context.carry_on();
        }
        Ok(())
    }
}
