//! Where things are in a file.

use crate::diagnostics::Span;

/// A place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Location {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
}

/// Where one component is, with its fields and the properties and relationships in them.
pub(crate) struct Places {
    whole: Span,
    /// Sorted by field and item.
    parts: Vec<Part>,
}

pub(crate) type Part = (&'static str, Option<Box<str>>, Span);

impl Places {
    /// Of parts with the same field and item, the last counts.
    pub(crate) fn new(whole: Span, mut parts: Vec<Part>) -> Self {
        parts.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        Self { whole, parts }
    }

    pub(crate) fn find(&self, field: &str, item: Option<&str>) -> Span {
        let get = |field, item| {
            let end = self.parts.partition_point(|it| (it.0, it.1.as_deref()) <= (field, item));
            self.parts[..end].last().filter(|it| (it.0, it.1.as_deref()) == (field, item))
        };
        get(field, item).or_else(|| get("name", None)).map_or(self.whole, |part| part.2)
    }
}

/// Turns offsets into locations in constant time, also in a file that is one long line.
pub(crate) struct Lines {
    /// The location of every `STRIDE`th byte.
    marks: Vec<Location>,
}

const STRIDE: usize = 1024;

impl Lines {
    pub(crate) fn new(text: &str) -> Self {
        let mut marks = vec![Location { line: 1, column: 1 }];
        for chunk in text.as_bytes().chunks(STRIDE) {
            marks.push(advance(marks[marks.len() - 1], chunk));
        }
        Self { marks }
    }

    pub(crate) fn locate(&self, text: &str, offset: usize) -> Location {
        let offset = offset.min(text.len());
        advance(self.marks[offset / STRIDE], &text.as_bytes()[offset - offset % STRIDE..offset])
    }
}

fn advance(from: Location, bytes: &[u8]) -> Location {
    bytes.iter().fold(from, |Location { line, column }, byte| match byte {
        b'\n' => Location { line: line + 1, column: 1 },
        // These continue a character.
        0x80..0xc0 => Location { line, column },
        _ => Location { line, column: column + 1 },
    })
}
