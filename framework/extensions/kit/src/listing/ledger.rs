//! Which files have been listed. It is kept as state in small pages, so that a commit writes
//! little more than what it adds.

use std::collections::BTreeSet;

use stoplog_api::{Millis, ProcessError, ProcessSession, StateScope};

const HEAD: &str = "listing";
const PAGE: usize = 256;

/// An item's modification time, and a digest of its name and version.
pub type Entry = (Millis, u64);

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
        entry.0 < self.floor || self.has(entry)
    }

    pub(super) fn has(&self, entry: Entry) -> bool {
        self.entries.contains(&entry)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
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

    /// Forgets all but the files that are `still_there`. If those are too many for `capacity`, it
    /// forgets their older half too by raising the floor, which it returns, but not above
    /// `settled`: the time before which no file is still to be listed.
    pub(super) fn trim(
        &mut self,
        session: &mut dyn ProcessSession,
        mut still_there: Vec<Entry>,
        capacity: usize,
        settled: Millis,
    ) -> Result<Option<Millis>, ProcessError> {
        // Rewriting all pages is worth it only for a good part of them.
        let worthwhile = self.entries.len() - self.entries.len() / 4;
        still_there.sort_unstable();
        let middle = still_there.iter().nth_back(capacity / 2);
        let floor = middle.filter(|_| still_there.len() > worthwhile).map(|it| it.0.min(settled));
        still_there.retain(|entry| Some(entry.0) >= floor);
        if still_there.len() > worthwhile {
            return Ok(None);
        }
        for number in 0..=self.full_pages {
            session.set_state(StateScope::Own, &page_name(number), None)?;
        }
        self.floor = self.floor.max(floor.unwrap_or(0));
        (self.entries, self.full_pages, self.last_page) = Default::default();
        still_there.into_iter().try_for_each(|entry| self.add(session, entry))?;
        self.save(session).map(|()| floor)
    }
}
