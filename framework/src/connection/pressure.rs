//! How long a connection has held its source back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A connection that is full again this soon has not been relieved: behind a slow destination it
/// has room for a moment after each commit.
const RELIEF: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct PressureClock {
    is_full: AtomicBool,
    spell: Mutex<Option<Spell>>,
}

#[derive(Clone, Copy)]
struct Spell {
    began: Instant,
    /// When it last filled or got room.
    changed: Instant,
    /// The time that it has been full before that, in all spells.
    total: Duration,
}

impl PressureClock {
    /// Costs one load unless there is a change.
    #[inline]
    pub(super) fn note(&self, is_full: impl Fn() -> bool, now: impl Fn() -> Instant) {
        if is_full() != self.is_full.load(Relaxed) {
            let mut spell = self.spell.lock();
            let (is_full, now) = (is_full(), now());
            if self.is_full.swap(is_full, Relaxed) != is_full {
                let new = Spell { began: now, changed: now, total: Duration::ZERO };
                let spell = spell.get_or_insert(new);
                match now - std::mem::replace(&mut spell.changed, now) {
                    full_for if !is_full => spell.total += full_for,
                    free_for if free_for >= RELIEF => spell.began = now,
                    _ => {}
                }
            }
        }
    }

    /// How long the present spell has lasted, if there is one, and all the time that it was full.
    pub(super) fn read(&self, now: Instant) -> (Option<Duration>, Duration) {
        let spell = self.spell.lock();
        let Some(Spell { began, changed, total }) = *spell else { return Default::default() };
        match self.is_full.load(Relaxed) {
            true => (Some(now - began), total + (now - changed)),
            false => ((now - changed < RELIEF).then(|| changed - began), total),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_of_room_does_not_end_a_spell() {
        let (clock, began) = (PressureClock::default(), Instant::now());
        let at = |second| began + Duration::from_secs(second);
        let after = |second, is_full| {
            clock.note(|| is_full, || at(second));
            let (spell, total) = clock.read(at(second));
            (spell.map(|time| time.as_secs()), total.as_secs())
        };
        assert_eq!([after(0, false), after(10, true)], [(None, 0), (Some(0), 0)]);
        assert_eq!([after(70, false), after(72, true)], [(Some(60), 60), (Some(62), 60)]);
        assert_eq!([after(80, false), after(95, false)], [(Some(70), 68), (None, 68)]);
        assert_eq!([after(100, true), after(105, true)], [(Some(0), 68), (Some(5), 73)]);
    }
}
