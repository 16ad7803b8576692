//! A JSON document that borrows its text.
//!
//! serde_json checks the syntax, but its own tree would sort members, copy every string and round
//! long integers.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::JsonError;
use crate::cursor::Cursor;
use crate::escapes::{unescape_json, write_json_escape};
use crate::java;

const MAX_DEPTH: usize = 256;

/// A JSON value. It displays as compact JSON.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Json<'a> {
    Null,
    Boolean(bool),
    Whole(i64),
    /// A number as it was written: a whole one beyond 64 bits, or any other that was
    /// [not to be rounded](Self::parse_exact).
    Huge(Cow<'a, str>),
    Decimal(f64),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    /// Members in their order.
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// How many values [`parse`](Self::parse) accepts in one document.
    pub const MAX_VALUES: usize = 1 << 20;

    /// Reads a document. Of two members with one name, the later value holds.
    pub fn parse(text: &'a str) -> Result<Self, JsonError> {
        Self::parse_up_to(text, Self::MAX_VALUES)
    }

    /// Like [`parse`](Self::parse), with another limit. A value takes 32 to 56 bytes.
    pub fn parse_up_to(text: &'a str, mut max_values: usize) -> Result<Self, JsonError> {
        check(text)?;
        read::<false>(&mut Cursor::new(text), 0, &mut max_values)
    }

    /// Like [`parse`](Self::parse), but every number displays as it was written.
    pub fn parse_exact(text: &'a str) -> Result<Self, JsonError> {
        check(text)?;
        read::<true>(&mut Cursor::new(text), 0, &mut { Self::MAX_VALUES })
    }

    /// The double for a number with a fraction or an exponent that is kept as it was written.
    pub(super) fn rounded(&self) -> Option<Self> {
        let Self::Huge(text) = self else { return None };
        text.contains(['.', 'e', 'E']).then(|| self.decimal().map(Self::Decimal)).flatten()
    }

    /// A member of an object.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|member| member.0 == name).map(|member| &member.1)
    }

    /// The items of an array or the values of an object.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let members = if let Self::Object(members) = self { &members[..] } else { &[] };
        self.items().unwrap_or_default().iter().chain(members.iter().map(|member| &member.1))
    }

    /// The value as NiFi puts it in an attribute: text without quotes, null as empty, an array of
    /// one as its item, and anything else as JSON.
    pub fn to_attribute(&self) -> Cow<'a, str> {
        match self {
            Self::Null => "".into(),
            Self::Text(text) => text.clone(),
            Self::Array(items) if items.len() == 1 => items[0].to_attribute(),
            other => other.text().into(),
        }
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(super) fn count(&self) -> Option<usize> {
        if let Self::Object(members) = self {
            Some(members.len())
        } else {
            self.items().map(<[_]>::len)
        }
    }

    /// A number as a double.
    pub fn decimal(&self) -> Option<f64> {
        match self {
            Self::Whole(whole) => Some(*whole as f64),
            Self::Huge(digits) => digits.parse().ok(),
            Self::Decimal(decimal) => Some(*decimal),
            _ => None,
        }
    }

    /// Roughly the bytes of a copy, or of the text.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) | Self::Huge(text) => text.len(),
                Self::Object(members) => members.iter().map(|it| it.0.len() + it.1.size()).sum(),
                other => other.children().map(Self::size).sum(),
            }
    }

    /// A copy that borrows nothing.
    pub fn detached(&self) -> Json<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        match self {
            Self::Null => Json::Null,
            Self::Boolean(truth) => Json::Boolean(*truth),
            Self::Whole(whole) => Json::Whole(*whole),
            Self::Huge(digits) => Json::Huge(own(digits)),
            Self::Decimal(decimal) => Json::Decimal(*decimal),
            Self::Text(text) => Json::Text(own(text)),
            Self::Array(items) => Json::Array(items.iter().map(Self::detached).collect()),
            Self::Object(members) => {
                Json::Object(members.iter().map(|it| (own(&it.0), it.1.detached())).collect())
            }
        }
    }

    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        self.write(&mut text);
        text
    }

    /// Appends compact JSON.
    pub fn write(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(truth) => out.push_str(if *truth { "true" } else { "false" }),
            Self::Whole(whole) => out.push_str(itoa::Buffer::new().format(*whole)),
            Self::Huge(digits) => out.push_str(digits),
            Self::Decimal(decimal) => {
                let quote = if decimal.is_finite() { "" } else { "\"" };
                out.push_str(quote);
                java::write_double(*decimal, out);
                out.push_str(quote);
            }
            Self::Text(text) => write_string(text, out),
            Self::Array(items) => write_list(['[', ']'], items, out, Self::write),
            Self::Object(members) => write_list(['{', '}'], members, out, |(name, value), out| {
                write_string(name, out);
                out.push(':');
                value.write(out);
            }),
        }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

fn write_list<T>(ends: [char; 2], list: &[T], out: &mut String, write: fn(&T, &mut String)) {
    out.push(ends[0]);
    for (index, entry) in list.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write(entry, out);
    }
    out.push(ends[1]);
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    let mut cursor = Cursor::new(text);
    loop {
        out.push_str(cursor.take_while(|next| !matches!(next, '"' | '\\' | ..' ')));
        let Some(special) = cursor.next() else { return out.push('"') };
        write_json_escape(special, out);
    }
}

/// Checks the syntax without building anything.
pub(crate) fn check(text: &str) -> Result<(), JsonError> {
    let checked = serde_json::from_str::<IgnoredAny>(text);
    checked.map(drop).map_err(|error| JsonError::Document(error.to_string()))
}

/// Reads one value. It also takes single quotes, which the literals in a path may have.
pub(super) fn read<'a, const EXACT: bool>(
    cursor: &mut Cursor<'a>,
    depth: usize,
    values_left: &mut usize,
) -> Result<Json<'a>, JsonError> {
    if depth > MAX_DEPTH {
        return Err(JsonError::Limit("the nesting of the JSON"));
    }
    *values_left =
        values_left.checked_sub(1).ok_or(JsonError::Limit("the number of JSON values"))?;
    let malformed = || JsonError::Document("a value is malformed".into());
    if cursor.eat_after_space("[") {
        let mut items = Vec::new();
        while has_next(cursor, "]", items.is_empty()).ok_or_else(malformed)? {
            items.push(read::<EXACT>(cursor, depth + 1, values_left)?);
        }
        items.shrink_to_fit();
        Ok(Json::Array(items))
    } else if cursor.eat("{") {
        let mut members = Vec::new();
        while has_next(cursor, "}", members.is_empty()).ok_or_else(malformed)? {
            let name = read_string(cursor).filter(|_| cursor.eat_after_space(":"));
            members.push((
                name.ok_or_else(malformed)?,
                read::<EXACT>(cursor, depth + 1, values_left)?,
            ));
        }
        Ok(Json::Object(without_repeats(members)))
    } else {
        read_string(cursor)
            .map(Json::Text)
            .or_else(|| read_word::<EXACT>(cursor))
            .ok_or_else(malformed)
    }
}

/// Steps to the next entry of a list, or over its end.
#[inline]
pub(super) fn has_next(cursor: &mut Cursor<'_>, end: &str, is_first: bool) -> Option<bool> {
    if cursor.eat_after_space(end) {
        Some(false)
    } else {
        (is_first || cursor.eat(",")).then_some(true)
    }
}

pub(super) fn read_string<'a>(cursor: &mut Cursor<'a>) -> Option<Cow<'a, str>> {
    cursor.skip_space();
    cursor.peek().filter(|next| matches!(next, '"' | '\''))?;
    let inside = cursor.take_quoted()?;
    Some(if inside.as_bytes().contains(&b'\\') { unescape_json(inside) } else { inside.into() })
}

pub(super) fn read_word<'a, const EXACT: bool>(cursor: &mut Cursor<'a>) -> Option<Json<'a>> {
    let word =
        cursor.take_while(|next| next.is_ascii_alphanumeric() || matches!(next, '+' | '-' | '.'));
    let digits = word.strip_prefix('-').unwrap_or(word);
    match word {
        "null" => Some(Json::Null),
        "true" | "false" => Some(Json::Boolean(word == "true")),
        _ if !digits.starts_with(|first: char| first.is_ascii_digit()) => None,
        "-0" if EXACT => Some(Json::Huge(word.into())),
        _ if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some(word.parse().map_or(Json::Huge(word.into()), Json::Whole))
        }
        _ if EXACT => Some(Json::Huge(word.into())),
        _ => word.parse().ok().map(Json::Decimal),
    }
}

type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

fn without_repeats(mut members: Members<'_>) -> Members<'_> {
    let repeats = |index: usize| members[..index].iter().any(|it| it.0 == members[index].0);
    if members.len() <= 24 && !(1..members.len()).any(repeats) {
        members.shrink_to_fit();
        return members;
    }
    let mut places = HashMap::default();
    let mut unique = Members::with_capacity(members.len());
    for member in members {
        let place = *places.entry(member.0.clone()).or_insert(unique.len());
        if place == unique.len() { unique.push(member) } else { unique[place] = member }
    }
    unique
}
