//! Which files have been listed. It is kept as state in small pages, so that a commit writes
//! little more than what it adds.

use std::collections::BTreeSet;

use stoplog_api::{Millis, ProcessError, ProcessSession, StateScope};

const HEAD: &str = "listing";
const PAGE: usize = 256;

/// A file's modification time, and a digest of its path, size and exact time.
pub(super) type Entry = (Millis, u64);

pub(super) struct Ledger {
    /// A digest of the properties that choose files.
    settings: u64,
    /// Files that were modified before this count as listed.
    floor: Millis,
    entries: BTreeSet<Entry>,
    full_pages: u64,
    last_page: Vec<Entry>,
}

fn page_name(number: u64) -> String {
    format!("listed/{number}")
}

fn encode(pairs: &[Entry]) -> Vec<u8> {
    pairs.iter().flat_map(|pair| [pair.0, pair.1]).flat_map(u64::to_le_bytes).collect()
}

fn read(session: &mut dyn ProcessSession, name: &str) -> Result<Vec<Entry>, ProcessError> {
    let bytes = session.state(StateScope::Own, name)?.unwrap_or_default();
    let pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter();
    Ok(pairs.map(|[a, b]| (u64::from_le_bytes(*a), u64::from_le_bytes(*b))).collect())
}

impl Ledger {
    /// Under new `settings` older files may be wanted, so the floor starts again at `first_floor`.
    pub(super) fn load(
        session: &mut dyn ProcessSession,
        settings: u64,
        first_floor: Millis,
    ) -> Result<Self, ProcessError> {
        let (floor, full_pages) = match read(session, HEAD)?[..] {
            [(stored, floor), (pages, _)] => {
                (if stored == settings { floor } else { first_floor }, pages)
            }
            _ => (first_floor, 0),
        };
        let (mut entries, mut last_page) = (BTreeSet::new(), Vec::new());
        for number in 0..=full_pages {
            last_page = read(session, &page_name(number))?;
            entries.extend(&last_page);
        }
        Ok(Self { settings, floor, entries, full_pages, last_page })
    }

    pub(super) fn knows(&self, entry: Entry) -> bool {
        entry.0 < self.floor || self.entries.contains(&entry)
    }

    pub(super) fn add(
        &mut self,
        session: &mut dyn ProcessSession,
        entry: Entry,
    ) -> Result<(), ProcessError> {
        self.entries.insert(entry);
        self.last_page.push(entry);
        if self.last_page.len() == PAGE {
            session.set_state(
                StateScope::Own,
                &page_name(self.full_pages),
                Some(&encode(&self.last_page)),
            )?;
            self.full_pages += 1;
            self.last_page.clear();
        }
        Ok(())
    }

    pub(super) fn save(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        session.set_state(
            StateScope::Own,
            &page_name(self.full_pages),
            Some(&encode(&self.last_page)),
        )?;
        let head = [(self.settings, self.floor), (self.full_pages, 0)];
        session.set_state(StateScope::Own, HEAD, Some(&encode(&head)))
    }

    /// Over `capacity`, forgets the older half by raising the floor, but not above `settled`: the
    /// time before which no file is still to be listed.
    pub(super) fn trim(
        &mut self,
        session: &mut dyn ProcessSession,
        capacity: usize,
        settled: Millis,
    ) -> Result<(), ProcessError> {
        if self.entries.len() <= capacity {
            return Ok(());
        }
        let floor =
            self.entries.iter().nth_back(capacity / 2).map_or(0, |entry| entry.0).min(settled);
        // Rewriting all pages is worth it only for a good part of them.
        if self.entries.range(..(floor, 0)).count() < self.entries.len() / 4 {
            return Ok(());
        }
        for number in 0..=self.full_pages {
            session.set_state(StateScope::Own, &page_name(number), None)?;
        }
        let kept = std::mem::take(&mut self.entries).split_off(&(floor, 0));
        (self.floor, self.full_pages, self.last_page) = (floor.max(self.floor), 0, Vec::new());
        kept.into_iter().try_for_each(|entry| self.add(session, entry))?;
        self.save(session)
    }
}
