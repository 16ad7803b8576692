//! The bytes of one file, as written and as synced.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

/// The unit of storage and of allocation.
pub(super) const PAGE: u64 = 4096;
const SECTOR: u64 = 512;

/// Shared, so that ballast and preallocated journals cost next to no memory.
static ZERO_PAGE: LazyLock<Arc<[u8]>> = LazyLock::new(|| Arc::new([0; PAGE as usize]));

/// Cuts a range at every multiple of `unit`.
fn pieces(range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min((start / unit + 1).saturating_mul(unit));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// A range of a file as indexes into a slice that begins at `origin`.
fn within(range: &Range<u64>, origin: u64) -> Range<usize> {
    (range.start - origin) as usize..(range.end - origin) as usize
}

#[derive(Debug, Clone)]
pub(super) enum Change {
    /// Never crosses the end of a page.
    Write(u64, Arc<[u8]>),
    Resize(u64),
    Punch(Range<u64>),
}

/// Sparse bytes, whose clones share their pages. All bytes past `len` are zero.
#[derive(Debug, Clone, Default)]
pub(super) struct Pages {
    len: u64,
    pages: Arc<BTreeMap<u64, Arc<[u8]>>>,
}

impl Pages {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn allocated(&self) -> u64 {
        self.pages.len() as u64 * PAGE
    }

    pub(super) fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let count = self.len.saturating_sub(offset).min(buffer.len() as u64);
        for piece in pieces(offset..offset + count, PAGE) {
            let (number, target) = (piece.start / PAGE, &mut buffer[within(&piece, offset)]);
            match self.pages.get(&number) {
                Some(page) => target.copy_from_slice(&page[within(&piece, number * PAGE)]),
                None => target.fill(0),
            }
        }
        count as usize
    }

    /// How much of a write fits if it may allocate no more than `available` bytes.
    pub(super) fn fitting(&self, offset: u64, len: usize, mut available: u64) -> usize {
        for piece in pieces(offset..offset + len as u64, PAGE) {
            if !self.pages.contains_key(&(piece.start / PAGE)) {
                let Some(rest) = available.checked_sub(PAGE) else {
                    return (piece.start - offset) as usize;
                };
                available = rest;
            }
        }
        len
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Write(offset, bytes) if bytes.len() as u64 == PAGE => {
                Arc::make_mut(&mut self.pages).insert(offset / PAGE, bytes.clone());
                self.len = self.len.max(offset + PAGE);
            }
            Change::Write(offset, bytes) => self.write(*offset, bytes),
            Change::Resize(len) => self.resize(*len),
            Change::Punch(range) => self.zero(range.clone()),
        }
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        let entry = Arc::make_mut(&mut self.pages).entry(offset / PAGE);
        let page = entry.or_insert_with(|| Arc::new([0; PAGE as usize]));
        Arc::make_mut(page)[(offset % PAGE) as usize..][..bytes.len()].copy_from_slice(bytes);
        self.len = self.len.max(offset + bytes.len() as u64);
    }

    fn resize(&mut self, len: u64) {
        if len < self.len {
            self.zero(len..u64::MAX);
        }
        self.len = len;
    }

    fn zero(&mut self, range: Range<u64>) {
        let touched = range.start / PAGE..range.end.div_ceil(PAGE);
        let emptied = Arc::make_mut(&mut self.pages).extract_if(touched, |number, page| {
            let origin = number * PAGE;
            let part = within(&(range.start.max(origin)..range.end.min(origin + PAGE)), origin);
            let whole = part.len() == page.len();
            if !whole {
                Arc::make_mut(page)[part].fill(0);
            }
            whole
        });
        emptied.for_each(drop);
    }
}

/// What readers see, what a power cut is sure to leave, and the changes between the two.
#[derive(Debug, Clone, Default)]
pub(super) struct Contents {
    written: Pages,
    synced: Pages,
    unsynced: Vec<Change>,
}

impl Contents {
    pub(super) fn written(&self) -> &Pages {
        &self.written
    }

    pub(super) fn change(&mut self, change: Change) {
        self.written.apply(&change);
        self.unsynced.push(change);
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        for piece in pieces(offset..offset + bytes.len() as u64, PAGE) {
            let bytes = &bytes[within(&piece, offset)];
            let bytes = if *bytes == **ZERO_PAGE { ZERO_PAGE.clone() } else { bytes.into() };
            self.change(Change::Write(piece.start, bytes));
        }
    }

    pub(super) fn sync(&mut self) {
        for change in std::mem::take(&mut self.unsynced) {
            self.synced.apply(&change);
        }
        self.synced.resize(self.written.len);
    }

    /// Marks the dirty pages clean without storing them.
    pub(super) fn fail_sync(&mut self) {
        self.unsynced.retain(|change| !matches!(change, Change::Write(..)));
    }

    /// What a power cut leaves: the synced bytes and, with `chance`, some of the changes.
    pub(super) fn after_cut(&self, chance: Option<&mut Rng>) -> Self {
        let mut left = self.synced.clone();
        if let Some(rng) = chance.filter(|_| !self.unsynced.is_empty()) {
            self.apply_some(&mut left, rng);
        }
        Self { written: left.clone(), synced: left, unsynced: Vec::new() }
    }

    fn apply_some(&self, left: &mut Pages, rng: &mut Rng) {
        // Fair coins alone would almost never leave a long run whole, or a single hole in one.
        let count = self.unsynced.len();
        let (whole, doubtful) = match rng.u8(..6) {
            0 => return,
            1 => (count, 0),
            2 => (rng.usize(..count), 1),
            3 => (rng.usize(..count), count),
            _ => (0, count),
        };
        let odds = [0.1, 0.5, 0.9, 0.99][rng.usize(..4)];
        self.unsynced[..whole].iter().for_each(|change| left.apply(change));
        let torn = doubtful == 1 || rng.bool();
        for change in self.unsynced[whole..].iter().take(doubtful) {
            if torn {
                apply_torn(left, change, odds, rng);
            } else if rng.f64() < odds {
                left.apply(change);
            }
        }
        // The length reaches the disk on its own, before the bytes or after them.
        match rng.u8(..6) {
            0 => left.resize(left.len.max(self.written.len)),
            1 if left.len > self.synced.len => left.resize(rng.u64(self.synced.len..=left.len)),
            _ => {}
        }
    }
}

/// Applies each sector of a change with the given odds, and a part of some of the others.
fn apply_torn(left: &mut Pages, change: &Change, odds: f64, rng: &mut Rng) {
    match change {
        Change::Write(offset, bytes) => {
            for sector in pieces(*offset..offset + bytes.len() as u64, SECTOR) {
                if let Some(kept) = surviving(sector, odds, rng) {
                    left.write(kept.start, &bytes[within(&kept, *offset)]);
                }
            }
        }
        Change::Punch(range) => {
            surviving(range.clone(), odds, rng).into_iter().for_each(|kept| left.zero(kept));
        }
        Change::Resize(len) if rng.f64() < odds => left.resize(*len),
        Change::Resize(_) => {}
    }
}

fn surviving(range: Range<u64>, odds: f64, rng: &mut Rng) -> Option<Range<u64>> {
    if rng.f64() < odds {
        return Some(range);
    }
    let tear = rng.u64(range.start..=range.end);
    match rng.u8(..4) {
        0 => Some(range.start..tear),
        1 => Some(tear..range.end),
        _ => None,
    }
    .filter(|kept| !kept.is_empty())
}
