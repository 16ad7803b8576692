//! The last five minutes of each component, and how they looked in the past.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use stoplog_api::Millis;

use super::activity::{Activity, Frame, Meter};

const WINDOW: Duration = Duration::from_mins(5);
/// The window moves on in steps of at least this.
const STEP: Duration = Duration::from_secs(14);
/// The most heap that the history takes. The more components are busy, the shorter it gets.
const HISTORY_BUDGET: usize = 8 << 20;

/// A component's five-minute figures at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// When it was taken.
    pub time: Millis,
    /// The figures.
    pub recent: Activity,
}

/// The totals that have changed, at each step of the last five minutes.
#[derive(Default)]
pub(super) struct Window(VecDeque<(Instant, Frame)>);

impl Window {
    pub(super) fn advance(&mut self, now: Instant, meters: &HashMap<u32, Arc<Meter>>) {
        while let Some((_, old)) = self.0.pop_front_if(|(time, _)| now - *time >= WINDOW) {
            let rows = old.rows().filter_map(|(number, old)| Some((meters.get(&number)?, old)));
            rows.for_each(|(meter, totals)| meter.forget(totals));
        }
        if self.0.back().is_none_or(|(time, _)| now - *time >= STEP) {
            let changed = meters.iter().filter_map(|(at, it)| Some((*at, it.changed_total()?)));
            self.0.push_back((now, Frame::pack(0, changed)));
        }
    }
}

#[derive(Default)]
pub(super) struct History {
    pub(super) frames: VecDeque<Arc<Frame>>,
    heap: usize,
}

impl History {
    pub(super) fn add(&mut self, frame: Frame, most_frames: usize) {
        self.heap += frame.heap_size();
        self.frames.push_back(Arc::new(frame));
        while (self.frames.len() > most_frames || self.heap > HISTORY_BUDGET)
            && let Some(oldest) = self.frames.pop_front()
        {
            self.heap -= oldest.heap_size();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Figure;

    #[test]
    fn what_is_older_than_five_minutes_is_not_recent() {
        let (meter, began) = (Arc::<Meter>::default(), Instant::now());
        let (meters, mut window) = (HashMap::from_iter([(7, meter.clone())]), Window::default());
        for step in 0..100 {
            if step < 40 {
                meter.add_pair(Figure::In, (1, 1000));
            }
            window.advance(began + Duration::from_secs(15 * step), &meters);
            let expected = (0..40).filter(|at| *at <= step && step < at + 20).count() as u64;
            assert_eq!(meter.recent().pair(Figure::In), (expected, expected * 1000), "{step}");
        }
        assert_eq!((meter.total()[Figure::In], window.0.len()), (40, 20));
    }

    #[test]
    fn ten_thousand_busy_components_shorten_the_history() {
        let (mut busy, mut history) = (Activity::default(), History::default());
        for figure in [Figure::In, Figure::Out, Figure::Tasks] {
            busy.add(figure, (1 << 20, 1 << 40));
        }
        for time in 0..40 {
            history.add(Frame::pack(time, (0..10_000).map(|number| (number, busy))), 1440);
        }
        assert!(history.heap <= HISTORY_BUDGET && (20..40).contains(&history.frames.len()));
        let newest = history.frames.back().unwrap();
        assert_eq!((newest.time, newest.rows().last()), (39, Some((9999, busy))));
        history.add(Frame::pack(40, std::iter::empty()), 2);
        assert_eq!(history.frames.len(), 2);
    }
}
