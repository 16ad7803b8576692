use parking_lot::Mutex;
use stoplog_api::PropertyKind::TimePeriod;
use stoplog_api::{
    FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, now,
};
use stoplog_kit::property::{COUNT_OR_ZERO, choice, template, with_default, without_effect};
use stoplog_kit::{
    Context, FAILURE, Route, SUCCESS, Transform, Value, bad_input, evaluate_as, is_input_fault,
    relationships,
};

use super::signal::{COUNTER, IDENTIFIER, Signal};
use super::{CACHE, Map, key};

const TARGET: &str = "Target Signal Count";
const RELEASABLE: &str = "Releasable FlowFile Count";
const EXPIRATION: &str = "Expiration Duration";
const COPY_MODE: &str = "Attribute Copy Mode";
const MODE: &str = "Wait Mode";
const PENALTY: &str = "Wait Penalty Duration";
const WAIT: &str = "wait";
const EXPIRED: &str = "expired";
const START: &str = "wait.start.timestamp";

const PROPERTIES: &[Property] = &[
    CACHE,
    IDENTIFIER,
    with_default(TARGET, COUNT_OR_ZERO, "1", "The count that releases. 0 needs no signal at all.")
        .expressions()
        .formerly(&["target-signal-count"]),
    template(COUNTER, "The counter that must reach it; unset, the sum of all.")
        .formerly(&["signal-counter-name"]),
    without_effect("Wait Buffer Count", "Has no effect, as the engine batches commits.")
        .formerly(&["wait-buffer-count"]),
    with_default(
        RELEASABLE,
        COUNT_OR_ZERO,
        "1",
        "How many FlowFiles use that count up. 0 lets all pass while the count stands.",
    )
    .expressions()
    .formerly(&["releasable-flowfile-count"]),
    with_default(EXPIRATION, TimePeriod, "10 min", "How long a FlowFile waits.")
        .formerly(&["expiration-duration"]),
    choice(
        COPY_MODE,
        &["keeporiginal", "replace"],
        "Whether the signal's attributes replace the FlowFile's own.",
    )
    .formerly(&["attribute-copy-mode"]),
    choice(
        MODE,
        &[WAIT, "keep"],
        "Whether a FlowFile that must wait goes to `wait`, or stays in its queue.",
    )
    .formerly(&["wait-mode"]),
    Property::new(
        PENALTY,
        TimePeriod,
        "The time between two looks for a FlowFile's signal. Unset, it is 0.1 s, and grows to 5 s \
         with the number that wait.",
    )
    .formerly(&["wait-penalty-duration"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let descriptor = Wait::describe(
        "org.apache.nifi.processors.standard.Wait",
        "Holds FlowFiles until Notify has counted their signal up. They get the signal's \
         attributes, `wait.counter.total` and `wait.counter.<name>`. `wait.start.timestamp` is set \
         while they wait.\n\n\
         A waiting FlowFile is hidden in its queue between looks, so it delays no other and takes \
         no memory of its own. `--until-idle` waits until it is released or expires.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "Released FlowFiles."),
                (
                    WAIT,
                    "FlowFiles that must wait. Connect it back to this processor, unless the mode is `keep`.",
                ),
                (EXPIRED, "FlowFiles that have waited too long."),
                (
                    FAILURE,
                    "FlowFiles with a blank identifier or a count that is no number, penalized.",
                ),
            ])
        },
    );
    ProcessorDescriptor { routes: true, ..descriptor }
}

/// All that wait are hidden until the same moment, so that they come back in their order.
#[derive(Default)]
struct Round {
    ends: Millis,
    waiting: u64,
}

struct Wait {
    map: Map,
    key: Value,
    target: Value,
    counter: Option<Value>,
    releasable: Value,
    expiration: Millis,
    replaces: bool,
    keeps: bool,
    pause: Option<Millis>,
    round: Mutex<Round>,
}

impl Wait {
    fn next_look(&self, now: Millis) -> Millis {
        let mut round = self.round.lock();
        if now >= round.ends {
            let pause = self.pause.unwrap_or((round.waiting / 5).clamp(100, 5000));
            *round = Round { ends: now.saturating_add(pause), waiting: 0 };
        }
        round.waiting += 1;
        round.ends
    }

    fn copy(
        &self,
        signal: &Signal,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<(), ProcessError> {
        let counts = signal.counts.iter().map(|(name, count)| (name.as_str(), *count));
        let counts = counts.chain([("total", signal.count(""))]);
        let counts: Vec<_> = counts
            .map(|(name, count)| (format!("wait.counter.{name}"), count.to_string()))
            .collect();
        let carried = signal
            .attributes
            .iter()
            .filter(|(name, _)| self.replaces || flowfile.attribute(name).is_none());
        let changes = carried.chain(counts.iter().map(|(name, count)| (name, count)));
        let changes = changes.filter(|(name, value)| flowfile.attribute(name) != Some(value));
        let changes: Vec<_> =
            changes.map(|(name, value)| (name.as_str(), Some(value.as_str()))).collect();
        session.change_attributes(flowfile, &changes)
    }

    /// `None` if it must go on waiting.
    fn outcome(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        now: Millis,
    ) -> Result<Option<&'static str>, ProcessError> {
        let start = flowfile.attribute(START).map_or(Ok(now), str::parse);
        let start: Millis = start.map_err(|_| bad_input(format!("'{START}' is not a number")))?;
        let key = key(IDENTIFIER.name, &self.key, flowfile)?.into_owned();
        let counter = self.counter.as_ref().map(|it| it.evaluate(Some(flowfile))).transpose()?;
        let counter = counter.unwrap_or_default().into_owned();
        let target = i64::from(evaluate_as::<u32>(TARGET, &self.target, flowfile)?);
        let worth = evaluate_as(RELEASABLE, &self.releasable, flowfile)?;
        let signal = Signal::load(&self.map, session, &key)?;
        if let Some(signal) = &signal {
            self.copy(signal, session, flowfile)?;
        }
        let mut signal = signal.unwrap_or_default();
        if target == 0 || worth == 0 && signal.count(&counter) >= target {
            Ok(Some(SUCCESS))
        } else if worth > 0 && signal.release(&counter, target, worth) {
            match signal.is_used_up() {
                true => self.map.remove(session, &key)?,
                false => signal.store(&self.map, session, &key)?,
            }
            Ok(Some(SUCCESS))
        } else {
            Ok((now.saturating_sub(start) > self.expiration).then_some(EXPIRED))
        }
    }
}

impl Transform for Wait {
    const PENALIZES: bool = true;

    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            map: super::open(context)?,
            key: context.required(IDENTIFIER.name)?,
            target: context.required(TARGET)?,
            counter: context.property(COUNTER),
            releasable: context.required(RELEASABLE)?,
            expiration: context.millis(EXPIRATION)?.unwrap_or_default(),
            replaces: context.is(COPY_MODE, "replace"),
            keeps: context.is(MODE, "keep"),
            pause: context.millis(PENALTY)?.filter(|pause| *pause > 0),
            round: Mutex::default(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let now = now();
        if let Some(outcome) = self.outcome(session, flowfile, now).transpose() {
            if flowfile.attribute(START).is_some()
                && outcome.as_ref().err().is_none_or(is_input_fault)
            {
                session.change_attributes(flowfile, &[(START, None)])?;
            }
            return outcome.map(Route::To);
        }
        if flowfile.attribute(START).is_none() {
            session.put_attribute(flowfile, START, &now.to_string())?;
        }
        session.hide_until(flowfile, self.next_look(now));
        Ok(if self.keeps { Route::Back } else { Route::To(WAIT) })
    }
}
