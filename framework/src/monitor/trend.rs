//! How fast a volume is filling.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const POINTS: u32 = 64;

/// A volume's free bytes over the last while.
#[derive(Default)]
pub(super) struct Trend(VecDeque<(Instant, u64)>);

impl Trend {
    /// Notes a measurement, and says when the volume will be full if it goes on as it has for the
    /// last `span`. The slower half of that counts, so one large file is no trend.
    pub(super) fn note(&mut self, now: Instant, free: u64, span: Duration) -> Option<Duration> {
        if self.0.back().is_none_or(|(time, _)| now - *time >= span / POINTS) {
            self.0.push_back((now, free));
        }
        while self.0.pop_front_if(|(time, _)| now - *time > span).is_some() {}
        let (first, middle) = (*self.0.front()?, self.0[self.0.len() / 2]);
        let rate = |from: (Instant, u64), to: (Instant, u64)| {
            let seconds = (to.0 - from.0).as_secs_f64();
            (seconds > 0.0).then(|| from.1.saturating_sub(to.1) as f64 / seconds)
        };
        let slower = rate(first, middle)?.min(rate(middle, (now, free))?);
        let left = Duration::try_from_secs_f64(free as f64 / slower).ok();
        left.filter(|_| now - first.0 >= span / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The forecast, in seconds, after measuring every 5 seconds for this long.
    fn forecast(seconds: u64, free: impl Fn(u64) -> u64) -> Option<u64> {
        let (mut trend, began, span) = (Trend::default(), Instant::now(), Duration::from_mins(10));
        let note = |at| trend.note(began + Duration::from_secs(at), free(at), span);
        let all: Vec<_> = (0..=seconds).step_by(5).map(note).collect();
        assert!(trend.0.len() <= POINTS as usize + 1);
        all.last()?.map(|left| left.as_secs())
    }

    #[test]
    fn only_steady_filling_is_a_trend() {
        assert_eq!(forecast(2000, |at| 5_000_000 - at * 1000), Some(3000));
        assert_eq!(forecast(60, |at| 5_000_000 - at * 1000), None);
        assert_eq!(forecast(2000, |at| if at < 1900 { 5_000_000 } else { 1000 }), None);
        assert_eq!(forecast(2000, |at| 5_000_000 - at.min(1600) * 1000), None);
        assert_eq!(forecast(2000, |at| at), None);
    }
}
