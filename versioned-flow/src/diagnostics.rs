//! What there is to say about a file, with the places that it is about.

use std::collections::HashSet;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::Component;

use crate::index::type_of;
use crate::sensitive::Censor;
use crate::wording::Speller;

/// The most findings of each severity that are kept.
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

/// What a finding means for a flow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nothing starts.
    Error,
    /// A part does not run, but the rest does.
    Warning,
    /// It runs, though perhaps not as expected.
    Note,
}

/// The part of a flow that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Subject {
    /// The identifier of the component that it affects.
    pub component: Option<String>,
    /// That component's type, if it is a processor or a service.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// The field that is the cause.
    pub field: &'static str,
    /// The property, relationship or other field within that.
    pub item: Option<String>,
}

impl Subject {
    pub(crate) fn new(of: Option<&Component>, field: &'static str, item: Option<String>) -> Self {
        let component = of.map(|it| it.identifier().to_owned());
        Self { component, type_name: of.and_then(type_of).map(str::to_owned), field, item }
    }
}

/// One finding in a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// What it means for the flow.
    pub severity: Severity,
    /// Its line, counted from 1.
    pub line: usize,
    /// Its column in characters, counted from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    /// What might put it right.
    pub suggestion: Option<String>,
    /// What it is about, unless that is the text itself.
    #[serde(flatten)]
    pub subject: Option<Subject>,
    /// As much of the line as may be shown, and the mistake's place in that.
    #[serde(skip)]
    excerpt: Option<(String, Span)>,
}

/// The findings in a file. `Display` shows the errors, each under its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostics {
    file_name: String,
    list: Vec<Diagnostic>,
    counts: [usize; 3],
}

impl Diagnostics {
    /// The name of the file.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// The findings in the order of the file: at most 1,000 of each severity.
    pub fn list(&self) -> &[Diagnostic] {
        &self.list
    }

    /// How many there are of one severity, listed or not. Reading stops at the 1,000th error.
    pub fn count(&self, severity: Severity) -> usize {
        self.counts[severity as usize]
    }

    /// How many are counted but not listed.
    pub fn not_listed(&self) -> usize {
        self.counts.iter().sum::<usize>() - self.list.len()
    }

    /// Each listed finding, under its line.
    pub fn rendered(&self) -> impl Iterator<Item = String> {
        self.list.iter().map(|one| self.render(one))
    }

    fn render(&self, diagnostic: &Diagnostic) -> String {
        let Diagnostic { severity, line, column, message, suggestion, excerpt, .. } = diagnostic;
        let level = match severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let group = Group::with_title(level.primary_title(message));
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
        let errors = Vec::from_iter(self.list.iter().filter(|it| it.severity == Severity::Error));
        let shown = Vec::from_iter(errors.iter().take(MAX_SHOWN).map(|one| self.render(one)));
        f.write_str(&shown.join("\n\n"))?;
        match errors.len() - shown.len() {
            0 => Ok(()),
            more if errors.len() == MAX_KEPT => write!(f, "\n\nand at least {more} more"),
            more => write!(f, "\n\nand {more} more"),
        }
    }
}

impl std::error::Error for Diagnostics {}

/// Gathers the findings in one file.
#[derive(Default, Clone)]
pub(crate) struct Report {
    pub speller: Speller,
    found: Vec<(Span, Diagnostic)>,
    counts: [usize; 3],
    places: HashSet<Span>,
    secrets: Censor,
    shows_no_lines: bool,
}

impl Report {
    pub(crate) fn new(registry: &ExtensionRegistry) -> Self {
        Self { secrets: Censor::new(registry), ..Self::default() }
    }

    /// Adds an error.
    pub(crate) fn add(&mut self, span: Span, message: impl ToString, suggestion: Option<String>) {
        self.say(Severity::Error, span, message.to_string(), suggestion, None);
    }

    pub(crate) fn say(
        &mut self,
        severity: Severity,
        span: Span,
        message: String,
        suggestion: Option<String>,
        subject: Option<Subject>,
    ) {
        self.counts[severity as usize] += 1;
        if self.counts[severity as usize] <= MAX_KEPT {
            self.places.extend((severity == Severity::Error).then_some(span));
            let (line, column, excerpt) = (0, 0, None);
            let found =
                Diagnostic { severity, line, column, message, suggestion, subject, excerpt };
            self.found.push((span, found));
        }
    }

    /// Gives findings their places, but no excerpts.
    pub(crate) fn conceal_all(&mut self) {
        self.shows_no_lines = true;
    }

    /// Keeps a value, and the rest of its line, out of every excerpt.
    pub(crate) fn conceal(&mut self, value: Span) {
        self.secrets.conceal(value.start);
    }

    /// The places of the mistakes so far.
    pub(crate) fn places(&self) -> &HashSet<Span> {
        &self.places
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.counts[Severity::Error as usize] > 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.counts[Severity::Error as usize] >= MAX_KEPT
    }

    pub(crate) fn finish(mut self, file_name: &str, text: &str) -> Diagnostics {
        self.found.sort_by_key(|(span, _)| span.start);
        // An alias repeats its anchor's mistakes.
        self.found.dedup_by(|(span, it), (earlier_span, earlier)| {
            let is_repeat = span == earlier_span && it.message == earlier.message;
            self.counts[it.severity as usize] -= usize::from(is_repeat);
            is_repeat
        });
        let shows_lines = !self.shows_no_lines && !self.found.is_empty();
        if shows_lines {
            self.secrets.survey(text);
        }
        let mut cursor = Cursor { offset: 0, line_start: 0, line: 1, column: 1 };
        let list = self.found.into_iter().map(|(span, found)| {
            cursor.advance(text, span.start);
            let excerpt = shows_lines.then(|| cursor.excerpt(text, span.end, &self.secrets));
            Diagnostic {
                line: cursor.line,
                column: cursor.column,
                excerpt: excerpt.flatten(),
                ..found
            }
        });
        Diagnostics { file_name: file_name.to_owned(), list: list.collect(), counts: self.counts }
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
