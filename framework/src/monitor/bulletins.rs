//! The bulletin board: what components and the node have lately had to say.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::flow::{BulletinLevel, Component};
use stoplog_api::{LogLevel, Millis};

use crate::clock;

pub(super) const LIFETIME: Duration = Duration::from_mins(5);
const MOST: usize = 1000;
const MOST_OF_A_COMPONENT: usize = 5;
const MOST_OF_THE_NODE: usize = 100;
const LONGEST_MESSAGE: usize = 2048;

/// One message on the board.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bulletin {
    /// Later ones have higher ids, also after a restart.
    pub id: u64,
    /// When it was posted.
    pub time: Millis,
    /// How much it matters.
    pub level: LogLevel,
    /// `Log Message`, `Alert` or `Node`.
    pub category: &'static str,
    /// The identifier of the component that it is about; empty if it is about the node.
    pub source: Arc<str>,
    /// What it says.
    pub message: Arc<str>,
}

impl Bulletin {
    /// The category of what components log, which may quote FlowFiles.
    pub const LOGGED: &str = "Log Message";
}

#[derive(Default)]
pub(crate) struct Board(Mutex<Pinned>);

#[derive(Default)]
struct Pinned {
    last_id: u64,
    all: BTreeMap<u64, Bulletin>,
    by_source: HashMap<Arc<str>, VecDeque<u64>>,
}

impl Pinned {
    fn remove_oldest_of(&mut self, source: &str) {
        let Some(ids) = self.by_source.get_mut(source) else { return };
        ids.pop_front().and_then(|id| self.all.remove(&id));
        if ids.is_empty() {
            self.by_source.remove(source);
        }
    }

    fn trim(&mut self, now: Millis) {
        while let Some((_, oldest)) = self.all.first_key_value()
            && (self.all.len() > MOST || now.abs_diff(oldest.time) > LIFETIME.as_millis() as Millis)
        {
            self.remove_oldest_of(&Arc::clone(&oldest.source));
        }
    }
}

impl Board {
    pub(crate) fn post(&self, category: &'static str, source: &str, level: LogLevel, text: &str) {
        let message = match text.len() > LONGEST_MESSAGE {
            true => format!("{}…", &text[..text.floor_char_boundary(LONGEST_MESSAGE)]).into(),
            false => text.into(),
        };
        let (source, time, mut pinned) = (Arc::<str>::from(source), clock::now(), self.0.lock());
        // A client that asks for what came after an id must not miss all that follows a restart.
        let id = (pinned.last_id + 1).max(time.saturating_mul(1000));
        pinned.last_id = id;
        let ids = pinned.by_source.entry(Arc::clone(&source)).or_default();
        ids.push_back(id);
        if ids.len() > if source.is_empty() { MOST_OF_THE_NODE } else { MOST_OF_A_COMPONENT } {
            pinned.remove_oldest_of(&source);
        }
        pinned.all.insert(id, Bulletin { id, time, level, category, source, message });
        pinned.trim(time);
    }

    /// The oldest first.
    pub(crate) fn list(&self) -> Vec<Bulletin> {
        let mut pinned = self.0.lock();
        pinned.trim(clock::now());
        pinned.all.values().cloned().collect()
    }
}

/// One component's way to the board.
#[derive(Clone, Default)]
pub(crate) struct Voice {
    board: Arc<Board>,
    source: String,
    least: Option<LogLevel>,
}

impl Voice {
    pub(crate) fn of(component: &Component, board: &Arc<Board>) -> Self {
        let level = match component {
            Component::Processor(processor) => processor.bulletin_level,
            Component::Service(service) => service.bulletin_level,
            _ => BulletinLevel::default(),
        };
        let least = match level {
            BulletinLevel::Trace => Some(LogLevel::Trace),
            BulletinLevel::Debug => Some(LogLevel::Debug),
            BulletinLevel::Info => Some(LogLevel::Info),
            BulletinLevel::Warn => Some(LogLevel::Warn),
            BulletinLevel::Error => Some(LogLevel::Error),
            BulletinLevel::Fatal | BulletinLevel::None => None,
        };
        Self { board: Arc::clone(board), source: component.identifier().to_owned(), least }
    }

    /// The message, which must hold no secret, is written out only if its level is wanted.
    pub(crate) fn say(&self, level: LogLevel, message: &dyn std::fmt::Display) {
        if self.least.is_some_and(|least| level >= least) {
            self.board.post(Bulletin::LOGGED, &self.source, level, &message.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_board_is_bounded_and_a_noisy_component_displaces_only_its_own() {
        let board = Board::default();
        board.post("", "quiet", LogLevel::Warn, &"€".repeat(100_000));
        (0..3000).for_each(|n| board.post("", "noisy", LogLevel::Warn, &n.to_string()));
        let all = board.list();
        assert_eq!((all.len(), &*all[0].source, &*all[1].message), (6, "quiet", "2995"));
        assert!(all[0].message.len() < LONGEST_MESSAGE + 4);
        (0..3000).for_each(|n| board.post("", &n.to_string(), LogLevel::Warn, ""));
        let mut pinned = board.0.lock();
        assert_eq!((pinned.all.len(), pinned.by_source.len()), (MOST, MOST));
        pinned.trim(clock::now() + 301_000);
        assert!(pinned.all.is_empty() && pinned.by_source.is_empty());
    }
}
