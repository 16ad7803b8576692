//! Java's regular expressions.

mod classes;
mod tokens;
mod translate;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Captures, Regex, RegexBuilder};

use crate::cursor::Cursor;
use crate::limits::{MAX_PATTERN_MEMORY, MAX_RESULT};
use translate::Translation;

/// The longest pattern, in bytes.
const MAX_PATTERN: usize = 64 << 10;
/// Steps back in one search, which only look-around, back references and the like take.
const BACKTRACK_LIMIT: usize = 20_000_000;

/// Why a regular expression cannot be compiled or applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RegexError {
    #[error("{problem} at character {position} of the regular expression")]
    Syntax { problem: &'static str, position: usize },
    #[error("the regular expression is not supported: {0}")]
    Unsupported(String),
    #[error("the regular expression backtracks too much on this text")]
    TooMuchBacktracking,
    #[error("the replacement {0}; write \\$ for a dollar sign and \\\\ for a backslash")]
    Replacement(&'static str),
    #[error("the result would be larger than {0} bytes")]
    TooLarge(usize),
}

/// A regular expression in Java's dialect. Clones share it.
///
/// ```
/// # fn main() -> Result<(), stoplog_expression::RegexError> {
/// let regex = stoplog_expression::JavaRegex::new(r"(\w+)\Q.csv\E")?;
/// assert!(regex.matches("orders.csv")? && !regex.matches("orders.csv.tmp")?);
/// assert_eq!(regex.replace_all("a.csv b.csv", "$1.json")?, "a.json b.json");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct JavaRegex(Arc<Compiled>);

struct Compiled {
    source: Box<str>,
    translation: Translation,
    /// By whether the match is whole, then by whether anchors are exact; built on first use.
    engines: [[OnceLock<Result<Regex, RegexError>>; 2]; 2],
}

/// One match and its groups.
#[derive(Debug)]
pub struct JavaMatch<'r, 't> {
    regex: &'r JavaRegex,
    captures: Captures<'t, str>,
}

impl JavaRegex {
    /// Compiles a pattern.
    pub fn new(pattern: &str) -> Result<Self, RegexError> {
        if pattern.len() > MAX_PATTERN {
            let problem = format!("it is longer than {} KB", MAX_PATTERN >> 10);
            return Err(RegexError::Unsupported(problem));
        }
        let translation = translate::translate(pattern)?;
        if translation.size > MAX_PATTERN_MEMORY {
            return Err(RegexError::Unsupported("it repeats too much to be compiled".into()));
        }
        let compiled = Compiled { source: pattern.into(), translation, engines: <_>::default() };
        let regex = Self(Arc::new(compiled));
        regex.build(true, false)?;
        Ok(regex)
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    /// The number of capturing groups.
    pub fn group_count(&self) -> usize {
        self.0.translation.groups.len()
    }

    /// The name of each capturing group, from the first; empty where it has none.
    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.0.translation.groups.iter().map(|name| &**name)
    }

    pub(crate) fn estimated_size(&self) -> usize {
        (16 << 10) + self.0.translation.size
    }

    /// Whether the whole text matches.
    #[inline]
    pub fn matches(&self, text: &str) -> Result<bool, RegexError> {
        self.engine(true, text)?.is_match(text).map_err(gave_up)
    }

    /// Whether any part of the text matches.
    pub fn is_found(&self, text: &str) -> Result<bool, RegexError> {
        self.engine(false, text)?.is_match(text).map_err(gave_up)
    }

    /// The first match in the text.
    pub fn find<'t>(&self, text: &'t str) -> Result<Option<JavaMatch<'_, 't>>, RegexError> {
        self.find_all(text).next().transpose()
    }

    /// Every match in the text. As in Java, an empty match may directly follow another match.
    pub fn find_all<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<JavaMatch<'_, 't>, RegexError>> {
        self.scan(text, move |engine, from| {
            let found = engine.captures_from_pos(text, from).map_err(gave_up)?;
            Ok(found.map(|captures| JavaMatch { regex: self, captures }).map(|it| (it.range(), it)))
        })
    }

    /// Replaces every match. The result may be up to [`MAX_RESULT`] long.
    pub fn replace_all<'t>(&self, text: &'t str, with: &str) -> Result<Cow<'t, str>, RegexError> {
        self.replace(text, with, usize::MAX, MAX_RESULT)
    }

    /// Replaces the first `most` matches as [`JavaMatch::expand`] describes, making a result of at
    /// most `max_size` bytes.
    pub fn replace<'t>(
        &self,
        text: &'t str,
        with: &str,
        most: usize,
        max_size: usize,
    ) -> Result<Cow<'t, str>, RegexError> {
        let mut result = String::new();
        let mut copied = None;
        let mut copy_up_to = |found: Range<usize>, result: &mut String| {
            if copied.is_none() {
                result.reserve(max_size.min(text.len() + with.len()));
            }
            append(result, &text[copied.replace(found.end).unwrap_or(0)..found.start], max_size)
        };
        if with.contains(['$', '\\']) {
            for found in self.find_all(text).take(most) {
                let found = found?;
                copy_up_to(found.range(), &mut result)?;
                found.expand(with, &mut result, max_size)?;
            }
        } else {
            for found in self.ranges(text).take(most) {
                copy_up_to(found?, &mut result)?;
                append(&mut result, with, max_size)?;
            }
        }
        let Some(copied) = copied else { return Ok(text.into()) };
        append(&mut result, &text[copied..], max_size)?;
        Ok(result.into())
    }

    /// The pieces between matches, as `String.split` gives them: without empty ones at the end.
    pub fn split_ranges(
        &self,
        text: &str,
    ) -> impl Iterator<Item = Result<Range<usize>, RegexError>> {
        let end = std::iter::once(Ok(text.len()..text.len()));
        let mut delimiters = self.ranges(text).filter(|found| *found != Ok(0..0)).chain(end);
        let (mut start, mut held_back, mut next) = (0, 0, text.is_empty().then_some(0..0));
        std::iter::from_fn(move || {
            while next.is_none() {
                match delimiters.next()? {
                    Ok(found) if found.start == start => {
                        (held_back, start) = (held_back + 1, found.end)
                    }
                    Ok(found) => (next, start) = (Some(start..found.start), found.end),
                    Err(error) => return Some(Err(error)),
                }
            }
            if held_back == 0 {
                return next.take().map(Ok);
            }
            held_back -= 1;
            Some(Ok(0..0))
        })
    }

    /// Where every match is. This is quicker than [`find_all`](Self::find_all).
    pub fn ranges(&self, text: &str) -> impl Iterator<Item = Result<Range<usize>, RegexError>> {
        self.scan(text, move |engine, from| {
            let found = engine.find_from_pos(text, from).map_err(gave_up)?;
            Ok(found.map(|found| (found.range(), found.range())))
        })
    }

    fn scan<T>(
        &self,
        text: &str,
        search: impl Fn(&Regex, usize) -> Result<Option<(Range<usize>, T)>, RegexError>,
    ) -> impl Iterator<Item = Result<T, RegexError>> {
        let engine = self.engine(false, text);
        let continues = self.0.translation.has_continuation;
        let mut previous = Some(None::<Range<usize>>);
        let next = move |previous: Option<Range<usize>>| {
            let engine = engine.clone()?;
            let from = previous.as_ref().map_or(0, |previous| previous.end);
            if previous != Some(from..from) {
                return search(engine, from);
            }
            // `\G` is where a search starts, so `(?<=\G...)` must be tried before stepping on.
            let here = if continues { search(engine, from)? } else { None };
            match (here.filter(|found| found.0.start > from), text[from..].chars().next()) {
                (None, Some(skipped)) => search(engine, from + skipped.len_utf8()),
                (found, _) => Ok(found),
            }
        };
        std::iter::from_fn(move || {
            let found = next(previous.take()?).transpose()?;
            Some(found.map(|(range, item)| {
                previous = Some(Some(range));
                item
            }))
        })
    }

    #[inline]
    fn engine(&self, whole: bool, text: &str) -> Result<&Regex, RegexError> {
        self.build(whole, self.0.translation.needs_exact_anchors(text))
    }

    #[inline]
    fn build(&self, whole: bool, exact: bool) -> Result<&Regex, RegexError> {
        let engine = self.0.engines[usize::from(whole)][usize::from(exact)].get_or_init(|| {
            let body = &self.0.translation.patterns[usize::from(exact)];
            let pattern = if whole { format!(r"\A(?:{body})\z") } else { body.clone() };
            let built = RegexBuilder::new(&pattern)
                .backtrack_limit(BACKTRACK_LIMIT)
                .delegate_size_limit(MAX_PATTERN_MEMORY / 2)
                .build();
            built.map_err(|error| match error {
                // Its position is in the translation, and would mislead.
                fancy_regex::Error::ParseError(_, cause) => {
                    RegexError::Unsupported(cause.to_string())
                }
                other => RegexError::Unsupported(other.to_string()),
            })
        });
        engine.as_ref().map_err(Clone::clone)
    }
}

fn gave_up(_: fancy_regex::Error) -> RegexError {
    RegexError::TooMuchBacktracking
}

fn append(out: &mut String, text: &str, max_size: usize) -> Result<(), RegexError> {
    if out.len() + text.len() > max_size {
        return Err(RegexError::TooLarge(max_size));
    }
    out.push_str(text);
    Ok(())
}

impl<'t> JavaMatch<'_, 't> {
    /// Where the match is, in bytes.
    pub fn range(&self) -> Range<usize> {
        self.captures.get(0).map_or(0..0, |whole| whole.range())
    }

    /// What a group matched, if it took part. Group 0 is the whole match.
    pub fn group(&self, number: usize) -> Option<&'t str> {
        self.captures.get(number).map(|group| group.as_str())
    }

    /// Appends `replacement` to `out`, which may grow to `max_size` bytes. `$1` and `${name}` stand
    /// for groups, and a backslash makes the next character literal.
    pub fn expand(
        &self,
        replacement: &str,
        out: &mut String,
        max_size: usize,
    ) -> Result<(), RegexError> {
        let mut cursor = Cursor::new(replacement);
        loop {
            append(out, cursor.take_while(|next| !matches!(next, '$' | '\\')), max_size)?;
            let addition = match cursor.next() {
                None => return Ok(()),
                Some('$') => self.group(self.group_number(&mut cursor)?).unwrap_or_default(),
                Some(_) => {
                    let next =
                        cursor.peek().ok_or(RegexError::Replacement("ends in a backslash"))?;
                    cursor.take(next.len_utf8())
                }
            };
            append(out, addition, max_size)?;
        }
    }

    fn group_number(&self, cursor: &mut Cursor<'_>) -> Result<usize, RegexError> {
        let translation = &self.regex.0.translation;
        let number = if cursor.eat("{") {
            cursor.take_until("}").and_then(|name| translation.group_named(name))
        } else {
            translation.take_group_number(cursor).filter(|&it| it <= translation.groups.len())
        };
        number.ok_or(RegexError::Replacement("has a $ that names no group"))
    }
}

impl FromStr for JavaRegex {
    type Err = RegexError;

    fn from_str(pattern: &str) -> Result<Self, RegexError> {
        Self::new(pattern)
    }
}

impl fmt::Debug for JavaRegex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JavaRegex").field(&self.as_str()).finish()
    }
}
