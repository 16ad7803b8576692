//! The table of functions. Each family lists its own, with their types and their code.

mod dates;
mod encoding;
mod json;
mod logic;
mod math;
mod search;
mod standalone;
mod text;

use std::borrow::Cow;
use std::fmt;

use crate::JavaRegex;
use crate::arguments::{Arguments, Prepare, Preparer, erased};
use crate::error::Outcome;
use crate::multiple::SELECTORS;
use crate::value::Value;

type Run = for<'a, 's> fn(Value<'a>, Arguments<'a, 's>) -> Outcome<Value<'a>>;

pub(crate) struct Function {
    pub(crate) name: &'static str,
    /// `None` for a function that takes no subject.
    pub(crate) subject: Option<Kind>,
    pub(crate) signature: Signature,
    pub(crate) result: Kind,
    pub(crate) run: Run,
}

/// Declares a function in the order of a call: subject, name, arguments, result.
const fn function(
    subject: Kind,
    name: &'static str,
    arguments: &'static [Kind],
    result: Kind,
    run: Run,
) -> Function {
    Function { name, subject: Some(subject), signature: Signature::of(arguments), result, run }
}

impl Function {
    /// Lets the last `count` arguments be left out.
    const fn optional(mut self, count: usize) -> Self {
        self.signature.fewest -= count;
        self
    }

    const fn repeating(mut self) -> Self {
        self.signature = self.signature.repeating();
        self
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    [
        logic::ALL,
        text::ALL,
        search::ALL,
        math::ALL,
        dates::ALL,
        encoding::ALL,
        json::ALL,
        standalone::ALL,
    ]
    .into_iter()
    .flatten()
}

/// Every name that can be called.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    let selectors = SELECTORS.iter().map(|selector| selector.name);
    all().map(|function| function.name).chain(selectors).chain(["join", "count"])
}

/// The function that a misspelt name most likely means.
pub(crate) fn closest(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&name, &known.to_lowercase());
    let best = names().map(|known| (likeness(known), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness > 0.85).map(|(_, known)| known)
}

/// The type of a subject, an argument or a result.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Any,
    Text,
    Boolean,
    Number,
    Date,
    /// Text that is compiled, at once if it is constant.
    Pattern(Preparer),
}

pub(crate) const REGEX: Kind = Kind::Pattern(erased::<JavaRegex>);

impl Prepare for JavaRegex {
    fn estimated_size(&self) -> usize {
        self.estimated_size()
    }

    fn prepare(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| error.to_string())
    }
}

impl Kind {
    pub(crate) fn accepts(self, given: Self) -> bool {
        match self {
            Self::Any | Self::Text | Self::Pattern(_) => true,
            Self::Boolean => matches!(given, Self::Boolean | Self::Text),
            Self::Number | Self::Date => given != Self::Boolean,
        }
    }

    pub(crate) fn preparer(self) -> Option<Preparer> {
        if let Self::Pattern(preparer) = self { Some(preparer) } else { None }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any | Self::Text | Self::Pattern(_) => "text",
            Self::Boolean => "true or false",
            Self::Number => "a number",
            Self::Date => "a date",
        })
    }
}

/// The arguments that a function takes.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    kinds: &'static [Kind],
    fewest: usize,
    most: usize,
}

impl Signature {
    pub(crate) const fn of(kinds: &'static [Kind]) -> Self {
        Self { kinds, fewest: kinds.len(), most: kinds.len() }
    }

    /// Lets the last argument be given any number of times.
    pub(crate) const fn repeating(self) -> Self {
        Self { most: usize::MAX, ..self }
    }

    pub(crate) fn allows(self, count: usize) -> bool {
        (self.fewest..=self.most).contains(&count)
    }

    pub(crate) fn kind(self, index: usize) -> Kind {
        let kind = self.kinds.get(index).or(self.kinds.last());
        kind.copied().filter(|_| index < self.most).unwrap_or(Kind::Any)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.fewest, self.most) {
            (0, 0) => write!(f, "no arguments"),
            (1, 1) => write!(f, "1 argument"),
            (fewest, usize::MAX) => write!(f, "{fewest} or more arguments"),
            (fewest, most) if fewest == most => write!(f, "{most} arguments"),
            (fewest, most) => write!(f, "{fewest} to {most} arguments"),
        }
    }
}

/// Works on the subject as text. Null stays null.
#[inline]
fn on_text<'a, T: Into<Value<'a>>>(
    subject: Value<'a>,
    work: impl FnOnce(Cow<'a, str>) -> Outcome<T>,
) -> Outcome<Value<'a>> {
    on_text_or(subject, Value::Null, work)
}

/// Works on the subject as text. Null gives `for_null`.
#[inline]
fn on_text_or<'a, T: Into<Value<'a>>>(
    subject: Value<'a>,
    for_null: impl Into<Value<'a>>,
    work: impl FnOnce(Cow<'a, str>) -> Outcome<T>,
) -> Outcome<Value<'a>> {
    match subject.into_text() {
        Some(text) => work(text).map(Into::into),
        None => Ok(for_null.into()),
    }
}

/// Applies an edit that may return part of its input, copying only what it must.
#[inline]
fn edit<'a>(
    text: Cow<'a, str>,
    edit: impl for<'t> FnOnce(&'t str) -> Outcome<Cow<'t, str>>,
) -> Outcome<Cow<'a, str>> {
    let owned = match text {
        Cow::Borrowed(text) => return edit(text),
        Cow::Owned(owned) => owned,
    };
    Ok(match edit(&owned)? {
        Cow::Borrowed(same) if std::ptr::eq(same, owned.as_str()) => owned.into(),
        changed => changed.into_owned().into(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_function() {
        let manual = include_str!("../../../../docs/expression-language.md");
        let is_listed = |name: &&str| manual.contains(&format!("`{name}("));
        assert_eq!(super::names().filter(|name| !is_listed(name)).collect::<Vec<_>>(), [""; 0]);
    }
}
