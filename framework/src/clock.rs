//! The wall clock, in which FlowFiles keep their dates.

use std::time::{Duration, Instant};

use stoplog_api::Millis;
pub(crate) use stoplog_api::now;

/// Waits are cut to this, so that no arithmetic on them overflows and a changed clock is noticed.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// When to look again at something that is due at `time`.
pub(crate) fn instant_of(time: Millis) -> Instant {
    Instant::now() + Duration::from_millis(time.saturating_sub(now())).min(LONGEST_WAIT)
}

/// The moment `delay` from now, or one that will never come.
pub(crate) fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(Duration::from_hours(24 * 365 * 100))
}
