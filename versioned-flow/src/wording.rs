//! The pieces that messages are made of.

use std::cell::Cell;
use std::fmt::{self, Write};

use stoplog_api::flow::Component;

/// A user's text inside a message: in quotes, on one line, and cut if it is long.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARACTERS: usize = 100;
        let mut characters = self.0.chars();
        f.write_char('\'')?;
        for character in characters.by_ref().take(SHOWN_CHARACTERS) {
            match character {
                '\'' | '"' | '\\' => f.write_char(character)?,
                _ => write!(f, "{}", character.escape_debug())?,
            }
        }
        f.write_str(if characters.next().is_some() { "…'" } else { "'" })
    }
}

/// A component as a message names it, such as `processor 'Store'`.
pub(crate) fn describe(component: &Component) -> String {
    match component.name() {
        "" => format!("the {}", component.kind()),
        name => format!("{} {}", component.kind(), Quoted(name)),
    }
}

/// The help for a misspelling.
pub(crate) fn did_you_mean(name: &str) -> String {
    format!("{DID_YOU_MEAN} {}?", Quoted(name))
}

/// Whether a help is that for a misspelling.
pub(crate) fn is_about_spelling(help: &str) -> bool {
    help.starts_with(DID_YOU_MEAN) || help.ends_with("a misspelling of it?")
}

const DID_YOU_MEAN: &str = "did you mean";

/// Finds what a misspelt name was meant to be.
#[derive(Clone)]
pub(crate) struct Speller {
    /// Pairs of characters that may still be compared, so that a large flow with a mistake in
    /// every name does not take quadratic time.
    budget: Cell<usize>,
}

impl Default for Speller {
    fn default() -> Self {
        Self { budget: Cell::new(50_000_000) }
    }
}

impl Speller {
    /// The known name nearest to `typed`, if any is near. Of equally near ones, the first.
    pub(crate) fn nearest<S: AsRef<str>>(
        &self,
        typed: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Option<S> {
        const OVERHEAD: usize = 8;
        let affordable = |name: &S| {
            let cost = (typed.len() + OVERHEAD).saturating_mul(name.as_ref().len() + OVERHEAD);
            self.budget.set(self.budget.get().saturating_sub(cost));
            self.budget.get() > 0
        };
        let typed = fold(typed);
        (known.into_iter().take_while(affordable))
            .filter_map(|name| Some((distance(&typed, &fold(name.as_ref()))?, name)))
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, name)| name)
    }

    /// The nearest name as a question, or else all the names if they are few.
    pub(crate) fn help<'a>(
        &self,
        typed: &str,
        known: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
    ) -> Option<String> {
        const LISTED: usize = 12;
        let known = known.into_iter();
        self.nearest(typed, known.clone()).map(did_you_mean).or_else(|| {
            let names = Vec::from_iter(known.take(LISTED + 1).map(|name| Quoted(name).to_string()));
            (1..=LISTED).contains(&names.len()).then(|| format!("use {}", names.join(", ")))
        })
    }
}

/// Drops what people vary without meaning to: case and the separators between words.
fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// How far apart two folded names are, if they are near.
fn distance(typed: &str, known: &str) -> Option<usize> {
    let edits = strsim::osa_distance(typed, known);
    let abbreviates = typed.len() >= 4 && known.contains(typed);
    (edits <= typed.chars().count().div_ceil(4) || abbreviates).then_some(edits)
}
