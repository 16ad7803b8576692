//! Compares two trees of fields, and keeps secrets out of the result.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{FieldChange, Shown};
use crate::outline::shortened;

// Noncharacters, which Unicode keeps for a program's own use.
const SECRET: char = '\u{fdd0}';
const REFERENCE: char = '\u{fdd1}';
/// What lies deeper is compared and shown as one value.
const DEEPEST_FIELD: usize = 5;

/// Marks a secret, so that it is compared and no value that holds it is shown.
pub(super) fn marked(secret: &str) -> String {
    format!("{SECRET}{secret}")
}

fn unmarked(value: &Value) -> Option<&str> {
    value.as_str().map(|text| text.strip_prefix(SECRET).unwrap_or(text))
}

/// A value that is compared by the identifier and shown by the name.
pub(super) fn reference(identifier: &str, name: &str) -> Value {
    format!("{REFERENCE}{identifier}{REFERENCE}{name}").into()
}

fn as_reference(value: &Value) -> Option<(&str, &str)> {
    value.as_str()?.strip_prefix(REFERENCE)?.split_once(REFERENCE)
}

/// `null` is a value that is not there.
pub(super) fn compare(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare_at(&mut Vec::new(), before, after, &mut changes);
    changes
}

fn compare_at<'a>(
    field: &mut Vec<&'a str>,
    before: &'a Value,
    after: &'a Value,
    changes: &mut Vec<FieldChange>,
) {
    let is_mapping = |value: &Value| value.is_object() || value.is_null();
    if is_mapping(before) && is_mapping(after) && field.len() < DEEPEST_FIELD {
        let keys =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        for key in BTreeSet::from_iter(keys) {
            field.push(key);
            compare_at(field, &before[key], &after[key], changes);
            field.pop();
        }
        return;
    }
    let is_same = match (as_reference(before), as_reference(after)) {
        (Some((before, _)), Some((after, _))) => before == after,
        _ => before == after || unmarked(before).is_some_and(|it| Some(it) == unmarked(after)),
    };
    if !is_same {
        let texts = [before, after].map(|value| (!value.is_null()).then(|| text(value)));
        let is_secret = texts.iter().flatten().any(|text| text.contains(SECRET));
        let shown = |text| if is_secret { Shown::Secret } else { Shown::Text(text) };
        let [before, after] = texts.map(|text| text.map(shown));
        changes.push(FieldChange {
            field: field.iter().map(|key| shortened(key)).collect(),
            before,
            after,
        });
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => {
            as_reference(value).map_or(text.as_str(), |(_, name)| name).to_owned()
        }
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(text)).join(", ")),
        _ => value.to_string(),
    }
}
