//! The conditions in `[?(…)]`.

use std::cmp::Ordering;

use super::select::Search;
use super::syntax::{Operand, Path};
use super::{Json, JsonError};
use crate::{JavaRegex, java};

#[derive(Clone)]
pub(super) enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
    Exists(Path),
    Compare(Operand, Operator, Operand),
    Matches(Operand, JavaRegex),
}

#[derive(Clone, Copy)]
pub(super) struct Operator {
    test: fn(&Json<'_>, &Json<'_>) -> bool,
    /// Whether the result is reversed. A missing value fails the test, so it passes these.
    negated: bool,
}

const fn is(test: fn(&Json<'_>, &Json<'_>) -> bool) -> Operator {
    Operator { test, negated: false }
}

const fn not(test: fn(&Json<'_>, &Json<'_>) -> bool) -> Operator {
    Operator { test, negated: true }
}

/// Each comes before any other that it starts with.
pub(super) const OPERATORS: [(&str, Operator); 17] = [
    ("===", is(identical)),
    ("!==", not(identical)),
    ("==", is(equal)),
    ("!=", not(equal)),
    ("<=", is(|a, b| order(a, b).is_some_and(Ordering::is_le))),
    (">=", is(|a, b| order(a, b).is_some_and(Ordering::is_ge))),
    ("<", is(|a, b| order(a, b).is_some_and(Ordering::is_lt))),
    (">", is(|a, b| order(a, b).is_some_and(Ordering::is_gt))),
    ("in", is(is_in)),
    ("nin", not(is_in)),
    ("subsetof", is(is_subset)),
    ("all", is(|a, b| is_subset(b, a))),
    ("anyof", is(|a, b| a.items().is_some_and(|items| items.iter().any(|it| is_in(it, b))))),
    ("noneof", is(|a, b| a.items().is_some_and(|items| !items.iter().any(|it| is_in(it, b))))),
    (
        "contains",
        is(|a, b| match (a, b) {
            (Json::Text(text), Json::Text(part)) => text.contains(&**part),
            _ => is_in(b, a),
        }),
    ),
    ("size", is(|a, b| length(a).is_some_and(|length| b.decimal() == Some(length as f64)))),
    ("empty", is(|a, b| length(a).is_some_and(|length| *b == Json::Boolean(length == 0)))),
];

impl Filter {
    pub(super) fn accepts<'a>(
        &self,
        search: &Search<'_, 'a>,
        current: &Json<'a>,
    ) -> Result<bool, JsonError> {
        search.charge(1)?;
        Ok(match self {
            Self::Any(filters) | Self::All(filters) => {
                let decisive = matches!(self, Self::Any(_));
                for filter in filters {
                    if filter.accepts(search, current)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            Self::Not(filter) => !filter.accepts(search, current)?,
            Self::Exists(path) => search.value(path, current)?.is_some(),
            Self::Compare(left, Operator { test, negated }, right) => {
                let both = search.operand(left, current)?.zip(search.operand(right, current)?);
                let Some((left, right)) = both else { return Ok(*negated) };
                search.charge(weight(&left).saturating_mul(weight(&right)).min(usize::MAX / 2))?;
                test(&left, &right) != *negated
            }
            Self::Matches(operand, regex) => {
                let Some(value) = search.operand(operand, current)? else { return Ok(false) };
                search.charge(weight(&value))?;
                for item in value.items().unwrap_or(std::slice::from_ref(&value)) {
                    let text = if item.count().is_some() { "".into() } else { item.to_attribute() };
                    if regex.matches(&text)? {
                        return Ok(true);
                    }
                }
                false
            }
        })
    }
}

fn weight(value: &Json<'_>) -> usize {
    value.size() / size_of::<Json<'_>>()
}

fn length(value: &Json<'_>) -> Option<usize> {
    if let Json::Text(text) = value {
        Some(java::length(text))
    } else {
        value.items().map(<[_]>::len)
    }
}

fn order(a: &Json<'_>, b: &Json<'_>) -> Option<Ordering> {
    match (a, b) {
        (Json::Whole(a), Json::Whole(b)) => Some(a.cmp(b)),
        (Json::Text(a), Json::Text(b)) => Some(a.encode_utf16().cmp(b.encode_utf16())),
        _ => a.decimal()?.partial_cmp(&b.decimal()?),
    }
}

/// Equal, and of one type. The order of an object's members does not matter.
fn identical(a: &Json<'_>, b: &Json<'_>) -> bool {
    match (a.rounded().as_ref().unwrap_or(a), b.rounded().as_ref().unwrap_or(b)) {
        (Json::Decimal(a), Json::Decimal(b)) => a == b,
        (Json::Whole(_) | Json::Huge(_), Json::Decimal(_))
        | (Json::Decimal(_), Json::Whole(_) | Json::Huge(_)) => a.decimal() == b.decimal(),
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| identical(a, b))
        }
        (Json::Object(members), Json::Object(others)) => {
            members.len() == others.len()
                && members.iter().all(|(name, a)| b.get(name).is_some_and(|b| identical(a, b)))
        }
        _ => a == b,
    }
}

/// Like [`identical`], but a number also equals its digits as text.
fn equal(a: &Json<'_>, b: &Json<'_>) -> bool {
    match (a.rounded().as_ref().unwrap_or(a), b) {
        (Json::Text(text), Json::Whole(_) | Json::Huge(_) | Json::Decimal(_)) => *text == b.text(),
        (Json::Whole(_) | Json::Decimal(_), Json::Text(text)) => {
            let number = text.parse().map(Json::Whole).or_else(|_| text.parse().map(Json::Decimal));
            number.is_ok_and(|number| identical(a, &number))
        }
        _ => identical(a, b),
    }
}

fn is_in(value: &Json<'_>, list: &Json<'_>) -> bool {
    list.items().is_some_and(|items| items.iter().any(|item| equal(value, item)))
}

fn is_subset(a: &Json<'_>, b: &Json<'_>) -> bool {
    b.items().and(a.items()).is_some_and(|items| items.iter().all(|item| is_in(item, b)))
}
