use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use stoplog_api::PropertyKind::{self, Integer, Text};
use stoplog_api::{
    Configuration, DataSize, FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, now,
};
use stoplog_kit::property::{choice, given, with_default};
use stoplog_kit::{Context, FAILURE, Route, SUCCESS, Transform, bad_input, relationships};

const CRITERIA: &str = "Rate Control Criteria";
const BY_DATA: &str = "data rate";
const BY_COUNT: &str = "flowfile count";
const BY_ATTRIBUTE: &str = "attribute value";
const BY_EITHER: &str = "data rate or flowfile count";
const MAX_RATE: &str = "Maximum Rate";
const MAX_DATA: &str = "Maximum Data Rate";
const MAX_COUNT: &str = "Maximum FlowFile Rate";
const STRATEGY: &str = "Rate Exceeded Strategy";
const DIVERT: &str = "Route to 'rate exceeded'";
const ATTRIBUTE: &str = "Rate Controlled Attribute";
const DURATION: &str = "Time Duration";
const GROUPING: &str = "Grouping Attribute";
const EXCEEDED: &str = "rate exceeded";
const MOST_GROUPS: usize = 50_000;
/// What passes within this part of the duration is remembered as one.
const STEPS: Millis = 32;

const PROPERTIES: &[Property] = &[
    choice(CRITERIA, &[BY_DATA, BY_COUNT, BY_ATTRIBUTE, BY_EITHER], "What is counted."),
    Property::new(
        MAX_RATE,
        Text,
        "The most in one duration: a size for `data rate`, and otherwise a number.",
    )
    .checked_with(check_rate),
    Property::new(
        MAX_DATA,
        PropertyKind::DataSize,
        "The most content, for `data rate or flowfile count`.",
    )
    .checked_with(|all, name| all.require_when(name, CRITERIA, BY_EITHER)),
    Property::new(
        MAX_COUNT,
        Integer(1, i64::MAX),
        "The most FlowFiles, for `data rate or flowfile count`.",
    )
    .checked_with(|all, name| all.require_when(name, CRITERIA, BY_EITHER)),
    choice(
        STRATEGY,
        &["Hold FlowFile", DIVERT],
        "What becomes of a FlowFile that would exceed the rate.",
    ),
    Property::new(
        ATTRIBUTE,
        Text,
        "The attribute whose numbers are added up, for `attribute value`.",
    )
    .checked_with(|all, name| all.require_when(name, CRITERIA, BY_ATTRIBUTE)),
    with_default(DURATION, PropertyKind::TimePeriod, "1 min", "The length of the sliding window."),
    Property::new(
        GROUPING,
        Text,
        "Each value of this attribute has a rate of its own. With 50,000 values in the window, \
         any other counts as exceeding its rate.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let descriptor = ControlRate::describe(
        "org.apache.nifi.processors.standard.ControlRate",
        "Lets no more through than the maximum in any window of the duration. A FlowFile that is \
         over the maximum by itself passes alone, and blocks for as many durations as it is worth. \
         The window starts empty with the processor.\n\n\
         Held FlowFiles keep their order. With groups they are hidden in their queue until their \
         turn, so that one group does not delay another.",
        PROPERTIES,
        |set| {
            let all = [
                (SUCCESS, "FlowFiles within the rate."),
                (
                    FAILURE,
                    "FlowFiles whose controlled attribute is not a whole number of 0 or more.",
                ),
                (EXCEEDED, "FlowFiles over the rate."),
            ];
            relationships(&all[..if given(set, STRATEGY) == Some(DIVERT) { 3 } else { 2 }])
        },
    );
    ProcessorDescriptor { serial: true, ..descriptor }
}

fn check_rate(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    let Some(criteria) = all.value(CRITERIA).filter(|it| *it != BY_EITHER) else { return Ok(()) };
    all.require_when(name, CRITERIA, criteria)?;
    let (rate, wanted) = match all.value(name) {
        None => return Ok(()),
        Some(text) if criteria == BY_DATA => {
            (text.parse().ok().map(DataSize::bytes), "a size above 0, such as 1 MB")
        }
        Some(text) => (text.parse().ok(), "a whole number above 0"),
    };
    rate.filter(|rate| *rate > 0)
        .map(drop)
        .ok_or_else(|| format!("for '{criteria}' it must be {wanted}"))
}

/// Bytes or the attribute's value, and FlowFiles.
type Amounts = [u128; 2];

#[derive(Default)]
struct Window {
    /// What has passed, and until when it counts.
    passed: VecDeque<(Millis, Amounts)>,
    sum: Amounts,
    /// When the last of the group's hidden FlowFiles is due, with the fraction of a millisecond.
    backlog_until: f64,
    /// When one that was due and found no room is due again. All that were due before then are
    /// hidden until that same time, so that they return in their order.
    gate: Millis,
}

impl Window {
    fn forget(&mut self, now: Millis) {
        while let Some((_, amounts)) = self.passed.pop_front_if(|(until, _)| *until <= now) {
            self.sum = [0, 1].map(|it| self.sum[it] - amounts[it]);
        }
    }

    fn has_room(&self, cost: Amounts, most: Amounts) -> bool {
        self.passed.is_empty() || (0..2).all(|it| self.sum[it] + cost[it] <= most[it])
    }

    fn add(&mut self, cost: Amounts, until: Millis, step: Millis) {
        self.sum = [0, 1].map(|it| self.sum[it] + cost[it]);
        match self.passed.back_mut().filter(|last| last.0 / step >= until / step) {
            Some(last) => *last = (last.0.max(until), [0, 1].map(|it| last.1[it] + cost[it])),
            None => self.passed.push_back((until, cost)),
        }
    }
}

#[derive(Default)]
struct Groups {
    /// By a hash of the value, which may be long.
    windows: HashMap<u64, Window>,
    next_sweep: Millis,
}

struct ControlRate {
    context: Context,
    most: Amounts,
    duration: Millis,
    attribute: Option<String>,
    grouping: Option<String>,
    diverts: bool,
    hasher: RandomState,
    groups: Mutex<Groups>,
}

impl ControlRate {
    /// Counts a FlowFile in, or says when to try it again. `due` is 0 unless it has been hidden.
    fn admit(&self, group: u64, cost: Amounts, due: Millis, now: Millis) -> Result<(), Millis> {
        let (Groups { windows, next_sweep }, step) =
            (&mut *self.groups.lock(), (self.duration / STEPS).max(1));
        if now >= *next_sweep {
            *next_sweep = now.saturating_add(self.duration);
            windows.retain(|_, it| {
                it.passed.back().is_some_and(|it| it.0 > now) || it.backlog_until > now as f64
            });
        }
        if windows.len() >= MOST_GROUPS && !windows.contains_key(&group) {
            return Err(*next_sweep);
        }
        let window = windows.entry(group).or_default();
        window.forget(now);
        let worth = |it: usize| cost[it] as f64 / self.most[it] as f64 * self.duration as f64;
        let worth = worth(0).max(worth(1));
        if (1..window.gate).contains(&due) {
            return Err(window.gate);
        }
        let is_behind_others = due == 0 && window.backlog_until > now as f64;
        if !is_behind_others && window.has_room(cost, self.most) {
            window.add(cost, now.saturating_add(self.duration.max(worth as Millis)), step);
            return Ok(());
        }
        let opens = window.passed.front().map_or(now, |first| first.0);
        if self.diverts || self.grouping.is_none() {
            return Err(opens);
        } else if due > 0 {
            (window.gate, window.backlog_until) = (opens, window.backlog_until.max(opens as f64));
            return Err(opens);
        }
        // Each is hidden until about its turn, so that a backlog is not rewritten in every window.
        let turn = window.backlog_until.max(opens as f64);
        window.backlog_until = turn + worth;
        Err(turn as Millis)
    }
}

impl Transform for ControlRate {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let size = |name| context.get(name).map(DataSize::bytes);
        let most = match context.get::<String>(CRITERIA)?.as_str() {
            BY_DATA => [size(MAX_RATE)?, u64::MAX],
            BY_COUNT => [u64::MAX, context.get(MAX_RATE)?],
            BY_ATTRIBUTE => [context.get(MAX_RATE)?, u64::MAX],
            _ => [size(MAX_DATA)?, context.get(MAX_COUNT)?],
        };
        if most.contains(&0) {
            return Err(ProcessError::property(MAX_DATA, "a rate of 0 would let nothing through"));
        }
        Ok(Self {
            context: context.clone(),
            most: most.map(u128::from),
            duration: context.millis(DURATION)?.unwrap_or_default().max(1),
            attribute: context
                .is(CRITERIA, BY_ATTRIBUTE)
                .then(|| context.get(ATTRIBUTE))
                .transpose()?,
            grouping: context.optional(GROUPING)?,
            diverts: context.is(STRATEGY, DIVERT),
            hasher: RandomState::default(),
            groups: Mutex::default(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let amount = match &self.attribute {
            None => flowfile.size(),
            Some(name) => (flowfile.attribute(name).and_then(|text| text.trim().parse().ok()))
                .ok_or_else(|| bad_input(format!("'{name}' is not a whole number of 0 or more")))?,
        };
        let group =
            self.hasher.hash_one(self.grouping.as_ref().and_then(|name| flowfile.attribute(name)));
        let (due, now) = (flowfile.placement.penalized_until, now());
        match self.admit(group, [amount.into(), 1], due, now) {
            Ok(()) => return Ok(Route::To(SUCCESS)),
            Err(_) if self.diverts => return Ok(Route::To(EXCEEDED)),
            Err(time) if self.grouping.is_some() => session.hide_until(flowfile, time),
            Err(time) => self.context.yield_for(Duration::from_millis(time.saturating_sub(now))),
        }
        Ok(Route::Back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_window_holds_more_than_the_maximum_and_little_time_is_wasted() {
        let (mut window, mut passed, mut random) =
            (Window::default(), Vec::new(), fastrand::Rng::with_seed(1));
        let mut cost = [7, 1];
        for now in 0..20_000 {
            window.forget(now);
            while window.has_room(cost, [1000, 1000]) {
                window.add(cost, now + 1000, 1000 / STEPS);
                passed.push((now, cost[0]));
                cost = [random.u128(1..50), 1];
            }
            assert!(window.passed.len() as u64 <= STEPS + 2);
        }
        let within = |from: u64, span| {
            passed
                .iter()
                .filter(|it| (from..from + span).contains(&it.0))
                .map(|it| it.1)
                .sum::<u128>()
        };
        assert!(passed.iter().all(|(from, _)| within(*from, 1000) <= 1000));
        assert!(within(0, 20_000) > 18_500);
    }
}
