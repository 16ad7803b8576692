//! Tests, comparisons and choices.

use std::cmp::Ordering;

use super::Kind::{Any, Boolean, Number, Text};
use super::{Function, function, on_text_or};
use crate::arguments::Arguments;
use crate::error::Outcome;
use crate::value::Number::Whole;
use crate::value::Value;
use crate::{date, java};

pub(super) const ALL: &[Function] = &[
    function(Any, "isNull", &[], Boolean, |it, _| Ok(it.is_null().into())),
    function(Any, "notNull", &[], Boolean, |it, _| Ok((!it.is_null()).into())),
    function(Text, "isEmpty", &[], Boolean, |it, _| Ok(is_empty(&it).into())),
    function(Any, "equals", &[Any], Boolean, |it, args| Ok(equals(it, args.value(0)?).into())),
    function(Text, "equalsIgnoreCase", &[Text], Boolean, |it, args| {
        test_text(it, args, java::equals_ignoring_case)
    }),
    function(Number, "gt", &[Number], Boolean, |it, args| compare(&it, args, Ordering::is_gt)),
    function(Number, "ge", &[Number], Boolean, |it, args| compare(&it, args, Ordering::is_ge)),
    function(Number, "lt", &[Number], Boolean, |it, args| compare(&it, args, Ordering::is_lt)),
    function(Number, "le", &[Number], Boolean, |it, args| compare(&it, args, Ordering::is_le)),
    function(Boolean, "and", &[Boolean], Boolean, |it, args| short_circuit(&it, args, false)),
    function(Boolean, "or", &[Boolean], Boolean, |it, args| short_circuit(&it, args, true)),
    function(Boolean, "not", &[], Boolean, |it, _| Ok(it.boolean().map(|truth| !truth).into())),
    function(Boolean, "ifElse", &[Text, Text], Text, |it, args| {
        Ok(args.text(usize::from(it.boolean() != Some(true)))?.into())
    }),
    function(Text, "replaceNull", &[Text], Text, |it, args| {
        Ok(if it.is_null() { args.text(0)? } else { it.into_text() }.into())
    }),
    function(Text, "replaceEmpty", &[Text], Text, |it, args| {
        Ok(if is_empty(&it) { args.text(0)? } else { it.into_text() }.into())
    }),
];

fn is_empty(value: &Value<'_>) -> bool {
    if let Value::Text(text) = value { java::is_blank(text) } else { value.is_null() }
}

/// Values of different types are compared as text, and a date as its milliseconds. Null
/// equals nothing.
fn equals(a: Value<'_>, b: Value<'_>) -> bool {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => a == b,
        (Value::Number(Whole(a)), Value::Number(Whole(b))) => a == b,
        (Value::Text(text), Value::Number(Whole(whole)))
        | (Value::Number(Whole(whole)), Value::Text(text)) => {
            text == itoa::Buffer::new().format(whole)
        }
        (Value::Date(moment), other) | (other, Value::Date(moment)) => {
            equals(date::millis(moment).into(), other)
        }
        (a, b) => a.into_text().zip(b.into_text()).is_some_and(|(a, b)| a == b),
    }
}

/// Tests the subject against the first argument. Null on either side fails.
#[inline]
pub(super) fn test_text<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    test: impl FnOnce(&str, &str) -> bool,
) -> Outcome<Value<'a>> {
    on_text_or(subject, false, |text| Ok(args.text(0)?.is_some_and(|other| test(&text, &other))))
}

fn compare<'a>(
    subject: &Value<'a>,
    args: Arguments<'a, '_>,
    wanted: fn(Ordering) -> bool,
) -> Outcome<Value<'a>> {
    let Some(left) = subject.number()? else { return Ok(false.into()) };
    let order = args.value(0)?.number()?.and_then(|right| match (left, right) {
        (Whole(left), Whole(right)) => Some(left.cmp(&right)),
        _ => left.decimal().partial_cmp(&right.decimal()),
    });
    Ok(order.is_some_and(wanted).into())
}

fn short_circuit<'a>(
    subject: &Value<'a>,
    args: Arguments<'a, '_>,
    decisive: bool,
) -> Outcome<Value<'a>> {
    let is_decided = subject.boolean() == Some(decisive);
    Ok(if is_decided { Some(decisive) } else { args.value(0)?.boolean() }.into())
}
