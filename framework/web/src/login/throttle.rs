//! Slows guessing down. It delays and never refuses, so that nobody can be locked out.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::Role;

/// What a wrong password costs, once the first few have been let off.
const PENALTY: Duration = Duration::from_secs(1);
const LET_OFF: u32 = 5;
/// Addresses share these, so that memory and the rate of guesses are bounded however many call.
const GATES: usize = 128;

pub(super) struct Throttle {
    /// For each, the time at which its penalties will have been served. Waiting is first come,
    /// first served.
    gates: Vec<tokio::sync::Mutex<Instant>>,
    spread: RandomState,
}

/// An attempt that counts as failed until it is forgiven, so that hanging up gains nothing.
pub(super) struct Attempt<'a>(tokio::sync::MutexGuard<'a, Instant>);

impl Throttle {
    pub(super) fn new() -> Self {
        let gates = (0..3 * GATES).map(|_| Instant::now().into()).collect();
        Self { gates, spread: RandomState::new() }
    }

    pub(super) async fn admit(&self, from: IpAddr, account: Option<Role>) -> Attempt<'_> {
        let network = match from {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits() >> 64,
        };
        let gate = self.spread.hash_one(network) as usize % GATES;
        let account = account.map_or(2, |role| role as usize);
        let mut served = self.gates[account * GATES + gate].lock().await;
        let now = Instant::now();
        let wait = served.saturating_duration_since(now).saturating_sub(PENALTY * LET_OFF);
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
        *served = now.max(*served) + PENALTY;
        Attempt(served)
    }
}

impl Attempt<'_> {
    pub(super) fn forgive(mut self) {
        *self.0 -= PENALTY;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_failures_of_the_same_account_make_a_caller_wait() {
        let (throttle, here) = (Throttle::new(), IpAddr::from([127, 0, 0, 1]));
        let admit =
            |role| tokio::task::unconstrained(throttle.admit(here, Some(role))).now_or_never();
        (0..1000).for_each(|_| admit(Role::ReadOnly).unwrap().forgive());
        let failures = std::iter::from_fn(|| admit(Role::ReadOnly).map(drop)).take(1000).count();
        assert!((LET_OFF as usize..100).contains(&failures), "{failures}");
        assert!(admit(Role::Operator).is_some());
        throttle.admit(here, Some(Role::ReadOnly)).await.forgive();
    }
}
