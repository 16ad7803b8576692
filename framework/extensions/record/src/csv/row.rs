//! Splitting text into rows and fields.
//!
//! The `csv` crate is not used because it reports no fault in quoting: a quote that is never closed
//! swallows the rows after it, and `"x"y` becomes `xy`. It also drops the backslash of `"C:\temp"`,
//! knows no escapes outside quotes and no separator of several bytes, and has no limit on a row.

use std::borrow::Cow;
use std::sync::Arc;

use super::bytes::{ByteSet, CHUNK, is_padded};
use super::dialect::Dialect;
use crate::limits::MOST_FIELDS;
use crate::window::{Stop, Window};
use crate::{Place, RecordError};

pub(super) const NO_ESCAPES: &str =
    "if the file has no escapes, set 'Escape Character' to an empty string";

#[derive(Clone, Copy)]
struct Cell {
    start: usize,
    end: usize,
    is_quoted: bool,
    has_escapes: bool,
}

/// The separator, and what ends the plain part of a row.
type Marks = (ByteSet<1>, ByteSet<4>);

/// The rows of a file, without blank ones and comments.
pub(super) struct Rows {
    window: Window,
    dialect: Arc<Dialect>,
    /// If the separator is one byte.
    marks: Option<Marks>,
    cells: Vec<Cell>,
}

pub(super) struct Row<'a> {
    text: &'a str,
    cells: &'a [Cell],
    dialect: &'a Dialect,
}

impl<'a> Row<'a> {
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline(always)]
    pub(super) fn text(&self, column: usize) -> Cow<'a, str> {
        let cell = self.cells[column];
        let raw = &self.text[cell.start..cell.end];
        let raw =
            if self.dialect.trims && is_padded(raw.as_bytes()) { raw.trim_ascii() } else { raw };
        if cell.has_escapes {
            self.dialect.unescape(raw, cell.is_quoted).into()
        } else {
            raw.into()
        }
    }

    /// A field's text, unless it stands for null.
    #[inline(always)]
    pub(super) fn value(&self, column: usize) -> Option<Cow<'a, str>> {
        let text = self.text(column);
        let is_null = |null: &crate::Text| !self.cells[column].is_quoted && *null == *text;
        (!text.is_empty() && !self.dialect.null.as_ref().is_some_and(is_null)).then_some(text)
    }

    pub(super) fn is_quoted(&self, column: usize) -> bool {
        self.cells[column].is_quoted
    }

    /// How many fields there are up to the last that is not empty.
    pub(super) fn filled(&self) -> usize {
        (0..self.len()).rfind(|column| !self.text(*column).is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn has_escaped_separator(&self) -> bool {
        let holds =
            |cell: &Cell| self.text[cell.start..cell.end].contains(&*self.dialect.separator);
        self.cells.iter().any(|cell| !cell.is_quoted && holds(cell))
    }

    #[inline]
    fn is_blank(&self) -> bool {
        let text = self.text.as_bytes();
        let is_empty = |cell: &Cell| text[cell.start..cell.end].iter().all(u8::is_ascii_whitespace);
        self.cells.iter().all(|cell| !cell.is_quoted && is_empty(cell))
    }
}

impl Rows {
    pub(super) fn new(window: Window, dialect: Arc<Dialect>) -> Self {
        let stops = [b'\n', b'\r', dialect.quote, dialect.escape.unwrap_or(dialect.quote)];
        let separator = dialect.separator.as_bytes().try_into().ok();
        let marks = separator.map(|it| (ByteSet::new(it), ByteSet::new(stops)));
        Self { window, dialect, marks, cells: Vec::with_capacity(32) }
    }

    pub(super) fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    /// Appends the next row, without its line end, if it is just `width` values and separators.
    /// Any other is left for [`next`](Self::next).
    #[inline]
    pub(super) fn take_verbatim(&mut self, width: usize, out: &mut Vec<u8>) -> bool {
        let (text, is_last) = self.window.rest();
        let splitter = Splitter { text: text.as_bytes(), is_last, dialect: &self.dialect };
        self.cells.clear();
        let Ok(end) = splitter.plain_cells(self.marks.as_ref(), &mut self.cells) else {
            return false;
        };
        let row = Row { text, cells: &self.cells, dialect: &self.dialect };
        let is_bare = |cell: &Cell| !is_padded(&splitter.text[cell.start..cell.end]);
        let is_fit = row.len() == width && row.cells.iter().all(is_bare) && !row.is_blank();
        let (true, Ok(length)) = (is_fit, splitter.line_end(end)) else { return false };
        out.extend_from_slice(&splitter.text[..end]);
        self.window.advance(0, length);
        true
    }

    pub(super) fn place(&self) -> Place {
        self.window.place()
    }

    /// Gives the next row to `take`, or `None` at the end.
    #[inline]
    pub(super) fn next<T>(
        &mut self,
        take: impl FnOnce(&Row<'_>) -> Result<T, String>,
    ) -> Result<Option<T>, RecordError> {
        loop {
            let (text, is_last) = self.window.rest();
            if text.is_empty() && is_last {
                return Ok(None);
            }
            let splitter = Splitter { text: text.as_bytes(), is_last, dialect: &self.dialect };
            match splitter.row(self.marks.as_ref(), &mut self.cells) {
                Ok(length) => {
                    let row = Row { text, cells: &self.cells, dialect: &self.dialect };
                    if row.is_blank() {
                        self.window.advance(0, length);
                        continue;
                    }
                    let taken = take(&row);
                    self.window.advance(0, length);
                    return taken.map(Some).map_err(|it| RecordError::Invalid(it).at(self.place()));
                }
                Err(stop) => self.window.resume(stop)?,
            }
        }
    }
}

struct Splitter<'a> {
    text: &'a [u8],
    is_last: bool,
    dialect: &'a Dialect,
}

impl Splitter<'_> {
    /// Finds the fields that precede any quote or escape. Returns where the row ends if those are
    /// all, and otherwise where the next one begins.
    #[inline(always)]
    fn plain_cells(&self, marks: Option<&Marks>, cells: &mut Vec<Cell>) -> Result<usize, usize> {
        let ((separator, stops), mut start) = (marks.ok_or(0_usize)?, 0);
        let cell = |start, end| Cell { start, end, is_quoted: false, has_escapes: false };
        for (index, chunk) in self.text.as_chunks().0.iter().enumerate() {
            if cells.len() + CHUNK >= MOST_FIELDS {
                break;
            }
            let place = |bits: u32| index * CHUNK + bits.trailing_zeros() as usize;
            let stops = stops.places(chunk);
            let mut separators = separator.places(chunk) & stops.wrapping_sub(1) & !stops;
            while separators != 0 {
                cells.push(cell(start, place(separators)));
                (start, separators) = (place(separators) + 1, separators & (separators - 1));
            }
            if stops != 0 {
                let end = place(stops);
                if !matches!(self.text[end], b'\n' | b'\r') {
                    break;
                }
                cells.push(cell(start, end));
                return Ok(end);
            }
        }
        Err(start)
    }

    /// Finds the fields of the first row, and returns its length.
    #[inline]
    fn row(&self, marks: Option<&Marks>, cells: &mut Vec<Cell>) -> Result<usize, Stop> {
        let (text, dialect) = (self.text, self.dialect);
        cells.clear();
        if dialect.comment.is_some() && text.first() == dialect.comment.as_ref() {
            return self.line_end(memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len()));
        }
        match self.plain_cells(marks, cells) {
            Ok(end) => self.line_end(end),
            Err(next) => self.other_cells(next, cells),
        }
    }

    fn other_cells(&self, mut at: usize, cells: &mut Vec<Cell>) -> Result<usize, Stop> {
        let (text, dialect) = (self.text, self.dialect);
        loop {
            let first = if dialect.trims { self.after_spaces(at) } else { at };
            let cell;
            (cell, at) = match text.get(first) == Some(&dialect.quote) {
                true => self.quoted(first)?,
                false => self.plain(at),
            };
            cells.push(cell);
            match text.get(at) {
                None | Some(b'\r' | b'\n') => return self.line_end(at),
                _ if cells.len() >= MOST_FIELDS => {
                    return Err(Stop::at(0, format!("the row has more than {MOST_FIELDS} fields")));
                }
                _ if self.is_separator(at) => at += dialect.separator.len(),
                _ if !self.is_last && text.len() - at < dialect.separator.len() => {
                    return Err(Stop::More);
                }
                _ => return Err(self.quote_fault(first, cell, "is followed by more text")),
            }
        }
    }

    #[inline]
    fn is_separator(&self, at: usize) -> bool {
        match self.dialect.separator.as_bytes() {
            [byte] => self.text[at] == *byte,
            separator => self.text[at..].starts_with(separator),
        }
    }

    #[inline]
    fn after_spaces(&self, mut at: usize) -> usize {
        while self.text.get(at) == Some(&b' ') && !self.is_separator(at) {
            at += 1;
        }
        at
    }

    #[inline]
    fn line_end(&self, at: usize) -> Result<usize, Stop> {
        match self.text[at..] {
            [] if !self.is_last => Err(Stop::More),
            [] => Ok(at),
            [b'\r', b'\n', ..] => Ok(at + 2),
            _ => Ok(at + 1),
        }
    }

    #[inline]
    fn plain(&self, start: usize) -> (Cell, usize) {
        let (text, dialect) = (self.text, self.dialect);
        let (mut end, mut has_escapes) = (start, false);
        loop {
            let is_special = |byte: &u8| dialect.is_special[usize::from(*byte)];
            end = text[end..].iter().position(is_special).map_or(text.len(), |found| end + found);
            match text.get(end) {
                None | Some(b'\r' | b'\n') => break,
                _ if self.is_separator(end) => break,
                Some(&byte) if Some(byte) == dialect.escape => {
                    has_escapes = true;
                    end += 1 + dialect.escaped(&text[end + 1..], false);
                }
                _ => end += 1,
            }
        }
        (Cell { start, end, is_quoted: false, has_escapes }, end)
    }

    fn quoted(&self, opening: usize) -> Result<(Cell, usize), Stop> {
        let (text, quote) = (self.text, self.dialect.quote);
        let escape = self.dialect.escape.unwrap_or(quote);
        let start = opening + 1;
        let mut cell = Cell { start, end: start, is_quoted: true, has_escapes: false };
        while let Some(found) = memchr::memchr2(quote, escape, &text[cell.end..]) {
            cell.end += found;
            let rest = &text[cell.end + 1..];
            if text[cell.end] == quote && rest.first() != Some(&quote) {
                return Ok((cell, self.after_spaces(cell.end + 1)));
            }
            cell.has_escapes = true;
            cell.end += 1 + self.dialect.escaped(rest, true);
        }
        cell.end = text.len();
        Err(if self.is_last {
            self.quote_fault(opening, cell, "is never closed")
        } else {
            Stop::More
        })
    }

    fn quote_fault(&self, opening: usize, cell: Cell, what: &str) -> Stop {
        let is_escaped_quote =
            |pair: &[u8]| Some(pair[0]) == self.dialect.escape && pair[1] == self.dialect.quote;
        let hint = match self.text[cell.start..cell.end].windows(2).any(is_escaped_quote) {
            true => NO_ESCAPES,
            false => "check its quotes and 'Value Separator'",
        };
        Stop::at(opening, format!("a field in quotes {what}; {hint}"))
    }
}
