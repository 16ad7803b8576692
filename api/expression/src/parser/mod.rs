//! Reads a property value: the text around expressions, its escapes and its parameters.

mod expression;

use std::cell::Cell;

use crate::cursor::Cursor;
use crate::error::{CompileCause, CompileError, Fault};
use crate::limits::{MAX_LENGTH, MAX_PATTERN_MEMORY};
use crate::parameters::{self, Parameters, Piece};
use crate::tree::Node;

type Parsed<T> = Result<T, Fault>;

/// What is shared by everything that is parsed for one property value.
pub(crate) struct Compilation<'p> {
    parameters: Option<&'p dyn Parameters>,
    length: Cell<usize>,
    pub(crate) pattern_size: Cell<usize>,
}

impl<'p> Compilation<'p> {
    pub(crate) fn new(parameters: Option<&'p dyn Parameters>) -> Self {
        Self { parameters, length: Cell::new(0), pattern_size: Cell::new(0) }
    }

    fn count_text(&self, text: &str, offset: usize) -> Parsed<()> {
        self.length.update(|length| length + text.len());
        if self.length.get() > MAX_LENGTH { Err(CompileCause::TooLong.at(offset)) } else { Ok(()) }
    }

    fn count_pattern(&self, size: usize, offset: usize) -> Parsed<()> {
        self.pattern_size.update(|sum| sum + size);
        let is_over = self.pattern_size.get() > MAX_PATTERN_MEMORY;
        if is_over { Err(CompileCause::PatternsTooLarge.at(offset)) } else { Ok(()) }
    }
}

/// Compiles `text`, which is already `depth` levels deep.
pub(crate) fn parse(
    text: &str,
    compilation: &Compilation<'_>,
    depth: usize,
) -> Result<Node, CompileError> {
    let parts = Parser::new(text, compilation, depth).whole(Place::Property);
    parts.map(Node::concatenation).map_err(|fault| fault.locate(text))
}

/// Where text stands, which decides what is special in it beside `${…}`.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// `#{…}` is a reference.
    Property,
    /// Nothing else is special.
    Parameter,
    /// Backslashes escape.
    Quotes,
}

struct Parser<'t, 'c> {
    cursor: Cursor<'t>,
    compilation: &'c Compilation<'c>,
    depth: usize,
    /// Where the last `}` is. A `${` after it is plain text.
    last_brace: usize,
    /// Where the last line break is. A `#` after it starts no comment.
    last_line_break: usize,
}

impl<'t, 'c> Parser<'t, 'c> {
    fn new(text: &'t str, compilation: &'c Compilation<'c>, depth: usize) -> Self {
        let [last_brace, last_line_break] = ['}', '\n'].map(|mark| text.rfind(mark).unwrap_or(0));
        Self { cursor: Cursor::new(text), compilation, depth, last_brace, last_line_break }
    }

    fn whole(mut self, place: Place) -> Parsed<Vec<Node>> {
        self.compilation.count_text(self.cursor.rest(), 0)?;
        self.parts(place)
    }

    fn parts(&mut self, place: Place) -> Parsed<Vec<Node>> {
        let mut parts = Vec::new();
        loop {
            let (start, rest) = (self.cursor.offset, self.cursor.rest());
            let Some(opening) = rest.find("${").filter(|at| start + at < self.last_brace) else {
                let read = if start > 0 { Self::beside_expression } else { Self::plain };
                read(self, rest, start, place, &mut parts)?;
                return Ok(parts);
            };
            let before = rest[..opening].trim_end_matches('$');
            let dollars = opening + 1 - before.len();
            // Each pair of dollars is one literal dollar; an odd one out opens an expression.
            self.beside_expression(before, start, place, &mut parts)?;
            parts.push(Node::text("$".repeat(dollars / 2)));
            self.cursor.take(opening + 1 - dollars % 2);
            if dollars % 2 == 1 {
                parts.push(self.expression()?);
            }
        }
    }

    /// Next to an expression, NiFi also halves each `$$` that comes before the first `{`.
    fn beside_expression(
        &self,
        text: &str,
        start: usize,
        place: Place,
        parts: &mut Vec<Node>,
    ) -> Parsed<()> {
        let unbraced =
            text.split('{').next().filter(|_| place != Place::Quotes).unwrap_or_default();
        let (halved, rest) = text.split_at(unbraced.rfind('$').map_or(0, |last| last + 1));
        parts.push(Node::text(halved.replace("$$", "$")));
        self.plain(rest, start + halved.len(), place, parts)
    }

    fn plain(&self, text: &str, start: usize, place: Place, parts: &mut Vec<Node>) -> Parsed<()> {
        let (Place::Property, Some(parameters)) = (place, self.compilation.parameters) else {
            parts.push(Node::text(if place == Place::Quotes {
                unescape(text)
            } else {
                text.into()
            }));
            return Ok(());
        };
        for (offset, piece) in parameters::pieces(text) {
            match piece {
                Piece::Text(text) => parts.push(Node::text(text)),
                Piece::Reference(name) => self.inline(parameters, name, start + offset, parts)?,
            }
        }
        Ok(())
    }

    /// Adds the parts of a parameter's value.
    fn inline(
        &self,
        parameters: &dyn Parameters,
        name: &str,
        offset: usize,
        parts: &mut Vec<Node>,
    ) -> Parsed<()> {
        let parameter = parameters::look_up(parameters, name, offset)?;
        let value = parameter.value.unwrap_or_default();
        let parsed = Parser::new(value, self.compilation, self.depth).whole(Place::Parameter);
        let parsed = parsed.map_err(|fault| match fault.cause {
            CompileCause::TooLong => fault.cause,
            _ if parameter.sensitive => CompileCause::InSensitiveParameter(name.into()),
            _ => CompileCause::InParameter { name: name.into(), error: fault.locate(value).into() },
        });
        parts.extend(parsed.map_err(|cause| cause.at(offset))?.into_iter().map(|part| {
            let can_fail = parameter.sensitive && part.constant_text().is_none();
            if can_fail { Node::Sensitive(Box::new(part)) } else { part }
        }));
        Ok(())
    }

    /// Reads a quoted string, which may hold expressions.
    fn quoted(&mut self) -> Parsed<Node> {
        let start = self.cursor.offset;
        let unclosed = || CompileCause::Expected("a closing quote for this string").at(start);
        let written = self.cursor.take_quoted().ok_or_else(unclosed)?;
        // Quotes are unescaped first, so that an inner expression can use them.
        let inside: String = without_quote_escapes(written).map(|(_, kept)| kept).collect();
        let parts = Parser::new(&inside, self.compilation, self.depth).parts(Place::Quotes);
        parts.map(Node::concatenation).map_err(|fault| {
            let before = inside[..fault.offset].chars().count();
            let offset = without_quote_escapes(written).nth(before).map(|(offset, _)| offset);
            fault.cause.at(start + 1 + offset.unwrap_or(written.len()))
        })
    }
}

/// The characters and their offsets, less each backslash that escapes a quote.
fn without_quote_escapes(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut escaped = false;
    text.char_indices().filter(move |&(offset, character)| {
        escaped = character == '\\' && !escaped;
        !(escaped && text[offset + 1..].starts_with(['\'', '"']))
    })
}

/// A backslash before anything else stays, so that `'\d'` reaches a regular expression.
fn unescape(text: &str) -> String {
    let (mut cursor, mut result) = (Cursor::new(text), String::with_capacity(text.len()));
    while let Some(before) = cursor.take_until("\\") {
        let escapes = [("n", '\n'), ("r", '\r'), ("t", '\t'), ("\\", '\\')];
        result.push_str(before);
        result.push(escapes.iter().find(|(code, _)| cursor.eat(code)).map_or('\\', |it| it.1));
    }
    result + cursor.rest()
}
