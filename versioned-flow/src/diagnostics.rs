//! Mistakes in a file, with their places.

use std::collections::HashSet;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use stoplog_api::ExtensionRegistry;

use crate::sensitive::Censor;
use crate::wording::Speller;

/// The most mistakes that are kept.
const MAX_KEPT: usize = 1000;
/// The most that `Display` shows.
const MAX_SHOWN: usize = 50;
/// A longer line is named but not shown.
const LONGEST_SHOWN_LINE: usize = 1000;

/// A range of bytes in a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub(crate) fn at(offset: usize) -> Self {
        Self { start: offset, end: offset }
    }
}

/// One mistake in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    /// Its line, counted from 1.
    pub line: usize,
    /// Its column in characters, counted from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    /// What might put it right.
    pub suggestion: Option<String>,
    /// As much of the line as may be shown, and the mistake's place in that.
    excerpt: Option<(String, Span)>,
}

/// Why a file cannot be used. `Display` shows each mistake under its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostics {
    file_name: String,
    list: Vec<Diagnostic>,
}

impl Diagnostics {
    /// The name of the file.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// The mistakes in the order of the file: at least one, and at most 1,000.
    pub fn list(&self) -> &[Diagnostic] {
        &self.list
    }

    fn render(&self, diagnostic: &Diagnostic) -> String {
        let Diagnostic { line, column, message, suggestion, excerpt } = diagnostic;
        let group = Group::with_title(Level::ERROR.primary_title(message));
        let group = match excerpt {
            Some((text, span)) => group.element(
                (Snippet::source(text).path(&self.file_name).line_start(*line))
                    .annotation(AnnotationKind::Primary.span(span.start..span.end)),
            ),
            None => group.element(Origin::path(&self.file_name).line(*line).char_column(*column)),
        };
        let help = suggestion.iter().map(|text| Level::HELP.message(text));
        Renderer::plain().render(&[group.elements(help)])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = Vec::from_iter(self.list.iter().take(MAX_SHOWN).map(|one| self.render(one)));
        f.write_str(&shown.join("\n\n"))?;
        match self.list.len() - shown.len() {
            0 => Ok(()),
            more if self.list.len() == MAX_KEPT => write!(f, "\n\nand at least {more} more"),
            more => write!(f, "\n\nand {more} more"),
        }
    }
}

impl std::error::Error for Diagnostics {}

/// Gathers the mistakes in one file.
#[derive(Default)]
pub(crate) struct Report {
    pub speller: Speller,
    found: Vec<(Span, String, Option<String>)>,
    places: HashSet<Span>,
    secrets: Censor,
}

impl Report {
    pub(crate) fn new(registry: &ExtensionRegistry) -> Self {
        Self { secrets: Censor::new(registry), ..Self::default() }
    }

    pub(crate) fn add(&mut self, span: Span, message: impl ToString, suggestion: Option<String>) {
        if !self.is_full() {
            self.places.insert(span);
            self.found.push((span, message.to_string(), suggestion));
        }
    }

    /// Keeps a value, and the rest of its line, out of every excerpt.
    pub(crate) fn conceal(&mut self, value: Span) {
        self.secrets.conceal(value.start);
    }

    /// The places of the mistakes so far.
    pub(crate) fn places(&self) -> &HashSet<Span> {
        &self.places
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.found.len() == MAX_KEPT
    }

    pub(crate) fn finish(mut self, file_name: &str, text: &str) -> Diagnostics {
        self.found.sort_by_key(|(span, ..)| span.start);
        // An alias repeats its anchor's mistakes.
        self.found.dedup();
        self.secrets.survey(text);
        let mut cursor = Cursor { offset: 0, line_start: 0, line: 1, column: 1 };
        let list = self.found.into_iter().map(|(span, message, suggestion)| {
            cursor.advance(text, span.start);
            let excerpt = cursor.excerpt(text, span.end, &self.secrets);
            Diagnostic { line: cursor.line, column: cursor.column, message, suggestion, excerpt }
        });
        Diagnostics { file_name: file_name.to_owned(), list: list.collect() }
    }
}

/// A place in a file that only moves forward, so that all mistakes are located in one pass.
struct Cursor {
    offset: usize,
    line_start: usize,
    line: usize,
    column: usize,
}

impl Cursor {
    fn advance(&mut self, text: &str, to: usize) {
        for character in text[self.offset..text.floor_char_boundary(to)].chars() {
            self.offset += character.len_utf8();
            self.column += 1;
            if character == '\n' {
                (self.line_start, self.line, self.column) = (self.offset, self.line + 1, 1);
            }
        }
    }

    fn excerpt(&self, text: &str, end: usize, secrets: &Censor) -> Option<(String, Span)> {
        let rest = &text[self.line_start..];
        let line = rest[..rest.floor_char_boundary(LONGEST_SHOWN_LINE)].lines().next()?;
        let shown = secrets.safe_part(text, line, self.line_start);
        let start = self.offset - self.line_start;
        let end = shown.floor_char_boundary(end.max(self.offset) - self.line_start);
        let ellipsis = if shown.len() < line.len() { "…" } else { "" };
        (start <= shown.len()).then(|| (format!("{shown}{ellipsis}"), Span { start, end }))
    }
}
