//! Choosing the moments at which the node crashes, and checking what it recovers.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use stoplog_storage::sim::{SimDisk, Survival};

use super::model::History;
use super::node::TestNode;
use super::recorder::Moment;
use super::{files, mix};

/// Shuffles moments so that each occasion has its turn before any has a second. Most operations
/// are writes to the journal, and most faults hide in the rare ones.
pub(super) fn spread(moments: &[Moment], seed: u64) -> Vec<&Moment> {
    let mut shuffled = Vec::from_iter(moments);
    shuffled.sort_by_cached_key(|moment| mix((seed, moment.identity)));
    let mut turns = HashMap::<_, u32>::new();
    let ranked = shuffled.into_iter().map(|moment| {
        let occasion = (&moment.occasion, moment.follows_fault);
        let turn = turns.entry(occasion).or_default();
        *turn += 1;
        ((*turn, mix((seed, occasion))), moment)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, moment)| moment).collect()
}

/// The moment from which the next life goes on. A kill does most harm just before a sync, which
/// the next life must then make up for; and the rarest sync is that of a new directory's name.
pub(super) fn ending<'a>(moments: &'a [Moment], seed: u64, rng: &mut Rng) -> &'a Moment {
    let spread = spread(moments, seed);
    let chosen = match rng.u8(..7) {
        0 | 1 => moments.last(),
        2 => {
            let made = |pair: &&[Moment]| pair[0].occasion.starts_with("before CreateDirectory");
            rng.choice(Vec::from_iter(moments.windows(2).filter(made))).map(|pair| &pair[1])
        }
        3 | 4 => spread.iter().copied().find(|moment| moment.occasion.starts_with("before Sync")),
        _ => None,
    };
    chosen.unwrap_or(spread[0])
}

impl Moment {
    pub(super) fn power_cut(&self, seed: u64) -> Survival {
        match mix((seed, self.identity, "survival")) {
            number if number.is_multiple_of(4) => Survival::Nothing,
            number => Survival::Random(number),
        }
    }

    pub(super) fn describe(&self, survival: Survival) -> String {
        let crash = if survival == Survival::Everything { "a kill" } else { "a power cut" };
        format!("{crash} in step {}, {}", self.step, self.occasion)
    }

    /// Checks what a crash leaves. Returns that, untouched, with the history that goes on from it.
    pub(super) fn crash(
        &self,
        node: &mut TestNode,
        survival: Survival,
    ) -> Result<(SimDisk, History)> {
        let left = self.disk.image(survival);
        let mut check = || {
            node.open(left.image(Survival::Everything)).context("the node does not start")?;
            let (state, queued) = node.observe()?;
            files::check(&left, &queued, &self.history)?;
            self.history.after_crash(state, survival != Survival::Everything)
        };
        let history = check().with_context(|| self.describe(survival))?;
        Ok((left, history))
    }
}
