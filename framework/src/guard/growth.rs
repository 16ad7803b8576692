//! What a processor has added to a flow that is over its share, and is still waiting downstream.
//!
//! Such a flow must not grow in front of a hung sink. But it cannot simply stop all work that makes
//! FlowFiles larger, as that may be its only way to drain. So the work goes on for as long as what
//! it adds is taken away, whatever else waits in the same connections.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// FlowFiles that were put into one connection, and the bytes by which they made the flow larger.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pile {
    pub(crate) count: u64,
    pub(crate) bytes: u64,
}

#[derive(Default)]
pub(crate) struct Growth {
    /// Nothing is counted while the flow is within its share.
    is_watched: AtomicBool,
    /// With the numbers of their connections.
    piles: Mutex<Vec<(u32, Pile)>>,
}

impl Growth {
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    pub(crate) fn watch(&self, is_watched: bool) {
        if self.is_watched() != is_watched {
            self.is_watched.store(is_watched, Relaxed);
            self.piles.lock().clear();
        }
    }

    pub(crate) fn add(&self, connection: u32, more: Pile) {
        let mut piles = self.piles.lock();
        match piles.iter_mut().find(|(known, _)| *known == connection) {
            Some((_, pile)) => {
                *pile = Pile { count: pile.count + more.count, bytes: pile.bytes + more.bytes };
            }
            None => piles.push((connection, more)),
        }
    }

    /// The bytes that are left of a connection's pile, now that it holds `queued` FlowFiles.
    pub(crate) fn left_in(&self, connection: u32, queued: u64) -> u64 {
        let mut piles = self.piles.lock();
        let Some((_, pile)) = piles.iter_mut().find(|(known, _)| *known == connection) else {
            return 0;
        };
        if queued < pile.count {
            let bytes = u128::from(pile.bytes) * u128::from(queued) / u128::from(pile.count);
            *pile = Pile { count: queued, bytes: bytes as u64 };
        }
        pile.bytes
    }
}
