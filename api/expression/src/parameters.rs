//! `#{parameter}` references.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::cursor::Cursor;
use crate::error::{CompileCause, CompileError, Fault};
use crate::limits::MAX_LENGTH;

/// The parameters that a component's properties may refer to.
pub trait Parameters {
    /// The parameter of this name, if one is defined.
    fn get(&self, name: &str) -> Option<ParameterValue<'_>>;

    /// NiFi 1.x variables. `${name}` reads them after attributes and before the environment.
    fn variables(&self) -> Variables {
        Variables::new()
    }
}

/// The variables of a component's groups, the innermost first.
pub type Variables = Vec<Arc<BTreeMap<String, String>>>;

/// A defined parameter. Its `Debug` form hides a sensitive value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParameterValue<'a> {
    /// `None` if it is defined without a value, which reads as empty.
    pub value: Option<&'a str>,
    /// Whether the value must never be shown.
    pub sensitive: bool,
}

impl fmt::Debug for ParameterValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value: &dyn fmt::Debug = if self.sensitive { &"(sensitive)" } else { &self.value };
        f.debug_tuple("ParameterValue").field(value).finish()
    }
}

/// Names and values, none of them sensitive.
impl<const N: usize> Parameters for [(&str, &str); N] {
    fn get(&self, name: &str) -> Option<ParameterValue<'_>> {
        let (_, value) = self.iter().find(|pair| pair.0 == name)?;
        Some(ParameterValue { value: Some(value), sensitive: false })
    }
}

/// Fills in the parameters of a value that does not allow expressions. `##{a}` gives `#{a}`.
///
/// ```
/// let text = stoplog_expression::substitute_parameters("#{dir}/##{x}", &[("dir", "/in")]);
/// assert_eq!(text.as_deref(), Ok("/in/#{x}"));
/// ```
pub fn substitute_parameters<'t>(
    text: &'t str,
    parameters: &dyn Parameters,
) -> Result<Cow<'t, str>, CompileError> {
    if !text.contains("#{") {
        return Ok(text.into());
    }
    let mut result = String::with_capacity(text.len());
    for (offset, piece) in pieces(text) {
        let addition = match piece {
            Piece::Text(literal) => literal,
            Piece::Reference(name) => {
                let found = look_up(parameters, name, offset).map_err(|fault| fault.locate(text));
                found?.value.unwrap_or_default()
            }
        };
        if result.len() + addition.len() > MAX_LENGTH {
            return Err(CompileCause::TooLong.at(offset).locate(text));
        }
        result.push_str(addition);
    }
    Ok(result.into())
}

/// The names that [`substitute_parameters`] would look up, in order and with repeats. For a value
/// that allows expressions, see [`Template::parameter_references`](crate::Template::parameter_references).
pub fn parameter_references(text: &str) -> Vec<&str> {
    let name = |(_, piece)| if let Piece::Reference(name) = piece { Some(name) } else { None };
    pieces(text).filter_map(name).collect()
}

pub(crate) fn look_up<'p>(
    parameters: &'p dyn Parameters,
    name: &str,
    offset: usize,
) -> Result<ParameterValue<'p>, Fault> {
    parameters.get(name).ok_or_else(|| CompileCause::UndefinedParameter(name.into()).at(offset))
}

pub(crate) enum Piece<'t> {
    Text(&'t str),
    Reference(&'t str),
}

/// Splits text that holds no expression into literal text and references, with their offsets.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = (usize, Piece<'_>)> {
    let last_brace = text.rfind('}').unwrap_or(0);
    let mut cursor = Cursor::new(text);
    std::iter::from_fn(move || {
        let offset = cursor.offset;
        if cursor.peek()? != '#' {
            return Some((offset, Piece::Text(cursor.take_while(|next| next != '#'))));
        }
        let marks = cursor.take_while(|next| next == '#');
        let mut ahead = cursor;
        let opens = ahead.offset < last_brace && ahead.eat("{");
        let inside = if opens { ahead.take_while(|next| !matches!(next, '{' | '}')) } else { "" };
        let name = inside.strip_prefix('\'').and_then(|quoted| quoted.strip_suffix('\''));
        let name = name.unwrap_or(inside);
        let piece = if opens && marks.len() > 1 {
            // Each pair is one literal mark; an odd one out is read next, as a reference.
            cursor.offset -= marks.len() % 2;
            Piece::Text(&marks[..marks.len() / 2])
        } else if opens && ahead.eat("}") && !name.contains('\'') {
            cursor = ahead;
            Piece::Reference(name)
        } else {
            Piece::Text(marks)
        };
        Some((offset, piece))
    })
}
