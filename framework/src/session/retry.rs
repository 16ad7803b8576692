//! Relationships that are retried: the input goes back as it came, and all made of it is forgotten.

use std::time::Duration;

use foldhash::HashMap;
use stoplog_api::flow::BackoffMechanism;
use stoplog_api::{FlowFile, Millis};

use super::work::{Fate, Work};
use crate::run::{RetryPolicy, Run};

/// Changes the fates of the FlowFiles that are to be retried, and of their descendants.
pub(super) fn apply(run: &Run, policy: &RetryPolicy, work: &mut Work, now: Millis) {
    let attempts = |flowfile: &FlowFile| {
        flowfile.attribute(&policy.attribute).and_then(|count| count.parse::<u32>().ok())
    };
    let mut retried = HashMap::default();
    for decision in &work.decisions {
        if let Fate::Transfer(relationship) = decision.fate
            && policy.relationships.contains(&relationship)
            && let Some(root) = work.records[decision.record].root
            && let Some(input) = work.records[root].input()
            && let made = attempts(&input.flowfile).unwrap_or(0)
            && made < policy.count
        {
            retried.insert(root, made);
        }
    }
    for decision in &mut work.decisions {
        let record = &work.records[decision.record];
        let made = record.root.and_then(|root| retried.get(&root).copied());
        match (made, record.input()) {
            (Some(made), Some(input)) => {
                (decision.flowfile, decision.fate) = (input.flowfile.clone(), Fate::Retry);
                let flowfile = decision.flowfile.edit();
                let count = (made + 1).to_string();
                flowfile.attributes = flowfile.attributes.with(&policy.attribute, &count);
                flowfile.placement.penalized_until = back_off(run, policy, made, now);
            }
            (Some(_), None) => decision.fate = Fate::Discard,
            (None, _)
                if !matches!(decision.fate, Fate::Requeue | Fate::Retry)
                    && attempts(&decision.flowfile).is_some() =>
            {
                let flowfile = decision.flowfile.edit();
                flowfile.attributes =
                    flowfile.attributes.with_changes(&[(&policy.attribute, None)]);
            }
            (None, _) => {}
        }
    }
    let is_retried =
        |record: usize| work.records[record].root.is_some_and(|r| retried.contains_key(&r));
    work.reports.retain(|report| !is_retried(report.record));
}

/// Returns the time until which the FlowFile is hidden, or 0 if the processor yields instead.
fn back_off(run: &Run, policy: &RetryPolicy, attempts: u32, now: Millis) -> Millis {
    let delay = |base: Duration| {
        base.saturating_mul(1_u32.checked_shl(attempts).unwrap_or(u32::MAX)).min(policy.longest)
    };
    match policy.mechanism {
        BackoffMechanism::PenalizeFlowFile => {
            now.saturating_add(delay(run.config.penalty).as_millis() as Millis)
        }
        BackoffMechanism::YieldProcessor => {
            run.yield_for(delay(run.config.yield_duration));
            0
        }
    }
}
