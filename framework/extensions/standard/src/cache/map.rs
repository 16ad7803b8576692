//! A bounded map in keyed state.
//!
//! State cannot be listed, so the entries form a doubly linked list in the order of eviction.
//! Links are apart from values, so that a neighbour's value is never rewritten.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stoplog_api::{LogLevel, ProcessError, ProcessSession, ServiceHandle, StateScope};
use stoplog_kit::{Context, bad_input};

const SUMMARY: &str = "summary";
const LONGEST_PLAIN_KEY: usize = 64;
const ENTRY_OVERHEAD: u64 = 500;
const MOST_USES: u8 = 3;
/// One new entry moves at most this many used ones to the back.
const MOST_SPARED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Eviction {
    Oldest,
    LeastRecent,
    LeastFrequent,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) entries: u64,
    pub(super) value: u64,
    pub(super) eviction: Eviction,
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    first: Option<String>,
    last: Option<String>,
    entries: u64,
    bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Link {
    before: Option<String>,
    after: Option<String>,
    uses: u8,
    bytes: u64,
}

pub(super) struct Map {
    context: Context,
    server: ServiceHandle,
    limits: Limits,
    most_bytes: u64,
    has_warned: AtomicBool,
}

/// A digest is longer than any plain key, so the two cannot meet.
fn shortened(key: &str) -> Cow<'_, str> {
    if key.len() <= LONGEST_PLAIN_KEY {
        return key.into();
    }
    format!("#{}", hex::encode(Sha256::digest(key))).into()
}

impl Map {
    pub(super) fn new(context: &Context, limits: Limits, server: ServiceHandle) -> Self {
        let (most_bytes, has_warned) = (context.memory_budget() / 8, AtomicBool::new(false));
        Self { context: context.clone(), server, limits, most_bytes, has_warned }
    }

    /// Reads an entry without counting that as a use.
    pub(super) fn peek(
        &self,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<Option<Vec<u8>>, ProcessError> {
        session.state(StateScope::Shared(&self.server), &format!("value/{}", shortened(key)))
    }

    pub(super) fn get(
        &self,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<Option<Vec<u8>>, ProcessError> {
        let Some(value) = self.peek(session, key)? else { return Ok(None) };
        let (key, mut list) = (shortened(key), List { session, server: &self.server });
        match self.limits.eviction {
            Eviction::Oldest => {}
            Eviction::LeastFrequent => {
                list.edit(&key, |link| link.uses = MOST_USES.min(link.uses + 1))?
            }
            Eviction::LeastRecent => {
                let mut summary = list.load(SUMMARY)?;
                let link = list.unlink(&mut summary, &key)?;
                list.append(&mut summary, &key, link)?;
                list.store(SUMMARY, &summary)?;
            }
        }
        Ok(Some(value))
    }

    /// An entry that is replaced counts as new.
    pub(super) fn put(
        &self,
        session: &mut dyn ProcessSession,
        key: &str,
        value: &[u8],
    ) -> Result<(), ProcessError> {
        let (size, most) = (value.len() as u64, self.limits.value.min(self.most_bytes));
        if size > most {
            return Err(bad_input(format!(
                "the value has {size} bytes, and the cache takes at most {most}"
            )));
        }
        let is_known = self.peek(session, key)?.is_some();
        let (key, mut list) = (shortened(key), List { session, server: &self.server });
        let (mut summary, bytes, mut spared) =
            (list.load::<Summary>(SUMMARY)?, size + ENTRY_OVERHEAD, 0);
        if is_known {
            list.unlink(&mut summary, &key)?;
        }
        while let Some(first) = summary.first.clone()
            && (summary.entries >= self.limits.entries || summary.bytes + bytes > self.most_bytes)
        {
            if summary.entries < self.limits.entries && !self.has_warned.swap(true, Relaxed) {
                let count = summary.entries;
                let warning = format_args!(
                    "the cache evicts at {count} entries, as they take an eighth of stoplog.memory.budget"
                );
                self.context.log(LogLevel::Warn, &warning);
            }
            match list.unlink(&mut summary, &first)? {
                link if link.uses > 0 && spared < MOST_SPARED => {
                    spared += 1;
                    list.append(&mut summary, &first, Link { uses: link.uses - 1, ..link })?;
                }
                _ => list.forget(&first)?,
            }
        }
        list.append(&mut summary, &key, Link { bytes, ..Link::default() })?;
        list.store(SUMMARY, &summary)?;
        list.set(&format!("value/{key}"), Some(value))
    }

    pub(super) fn remove(
        &self,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<(), ProcessError> {
        if self.peek(session, key)?.is_none() {
            return Ok(());
        }
        let (key, mut list) = (shortened(key), List { session, server: &self.server });
        let mut summary = list.load(SUMMARY)?;
        list.unlink(&mut summary, &key)?;
        list.forget(&key)?;
        match summary.entries {
            0 => list.set(SUMMARY, None),
            _ => list.store(SUMMARY, &summary),
        }
    }
}

struct List<'a> {
    session: &'a mut dyn ProcessSession,
    server: &'a ServiceHandle,
}

impl List<'_> {
    fn set(&mut self, name: &str, value: Option<&[u8]>) -> Result<(), ProcessError> {
        self.session.set_state(StateScope::Shared(self.server), name, value)
    }

    fn find<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, ProcessError> {
        let stored = self.session.state(StateScope::Shared(self.server), name)?;
        stored
            .map(|bytes| serde_json::from_slice(&bytes).map_err(ProcessError::repository))
            .transpose()
    }

    fn load<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, ProcessError> {
        self.find(name).map(Option::unwrap_or_default)
    }

    fn store(&mut self, name: &str, value: &impl Serialize) -> Result<(), ProcessError> {
        self.set(name, Some(&serde_json::to_vec(value).map_err(ProcessError::repository)?))
    }

    /// A session reads each key when it first needs it, so another's commit can leave it with
    /// links that do not fit together. Its own commit would then fail, and it may as well stop.
    fn link(&mut self, name: &str) -> Result<Link, ProcessError> {
        self.find(name)?.ok_or_else(|| ProcessError::StateConflict(name.to_owned()))
    }

    fn edit(&mut self, key: &str, change: impl FnOnce(&mut Link)) -> Result<(), ProcessError> {
        let name = format!("link/{key}");
        let mut link = self.link(&name)?;
        change(&mut link);
        self.store(&name, &link)
    }

    fn unlink(&mut self, summary: &mut Summary, key: &str) -> Result<Link, ProcessError> {
        let link = self.link(&format!("link/{key}"))?;
        let is_end = |end: &Option<String>| end.as_deref() == Some(key);
        if is_end(&summary.first) != link.before.is_none()
            || is_end(&summary.last) != link.after.is_none()
        {
            return Err(ProcessError::StateConflict(SUMMARY.to_owned()));
        }
        match &link.before {
            Some(before) => self.edit(before, |it| it.after.clone_from(&link.after))?,
            None => summary.first.clone_from(&link.after),
        }
        match &link.after {
            Some(after) => self.edit(after, |it| it.before.clone_from(&link.before))?,
            None => summary.last.clone_from(&link.before),
        }
        summary.entries = summary.entries.saturating_sub(1);
        summary.bytes = summary.bytes.saturating_sub(link.bytes);
        Ok(link)
    }

    fn append(&mut self, summary: &mut Summary, key: &str, link: Link) -> Result<(), ProcessError> {
        let before = summary.last.replace(key.to_owned());
        match &before {
            Some(before) => self.edit(before, |it| it.after = Some(key.to_owned()))?,
            None => summary.first = Some(key.to_owned()),
        }
        summary.entries += 1;
        summary.bytes += link.bytes;
        self.store(&format!("link/{key}"), &Link { before, after: None, ..link })
    }

    fn forget(&mut self, key: &str) -> Result<(), ProcessError> {
        self.set(&format!("link/{key}"), None)?;
        self.set(&format!("value/{key}"), None)
    }
}
