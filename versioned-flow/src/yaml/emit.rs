//! Lays out YAML for people to review.
//!
//! serde_yaml's emitter gives every list item and coordinate a line, folds a script that holds a
//! tab into one line of escapes, and leaves `no` unquoted, which YAML 1.1 tools read as false.

use std::fmt::Write;

use serde_yaml::{Mapping, Value};

/// The longest list that is written between brackets.
const LONGEST_INLINE: usize = 80;
/// YAML allows no more than 1,024 characters in a key without a `?` before it.
const LONGEST_SIMPLE_KEY: usize = 1000;
const INLINE_MAPPINGS: [&str; 5] = ["position", "bends", "bundle", "source", "destination"];

pub(super) fn emit(document: &Mapping) -> String {
    let mut out = String::new();
    mapping(&mut out, document, 0);
    out
}

fn new_line(out: &mut String, indent: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}

/// Starts where the first key belongs, and ends with a line break.
fn mapping(out: &mut String, entries: &Mapping, indent: usize) {
    for (place, (key, value)) in entries.iter().enumerate() {
        out.extend(std::iter::repeat_n(' ', if place == 0 { 0 } else { indent }));
        let (start, key) = (out.len(), key.as_str().unwrap_or_default());
        one_line(out, key, false);
        if out.len() - start > LONGEST_SIMPLE_KEY {
            out.insert_str(start, "? ");
            new_line(out, indent);
        }
        out.push(':');
        match value {
            // A property would take `null` for its text.
            Value::Null => out.push('\n'),
            _ if try_short(out, value, INLINE_MAPPINGS.contains(&key), indent) => {}
            Value::Sequence(items) => {
                new_line(out, indent);
                sequence(out, items, indent);
            }
            Value::Mapping(entries) => {
                new_line(out, indent + 2);
                mapping(out, entries, indent + 2);
            }
            _ => {}
        }
    }
}

fn sequence(out: &mut String, items: &[Value], indent: usize) {
    for (place, item) in items.iter().enumerate() {
        out.extend(std::iter::repeat_n(' ', if place == 0 { 0 } else { indent }));
        out.push('-');
        if !try_short(out, item, false, indent) {
            out.push(' ');
            match item {
                Value::Sequence(items) => sequence(out, items, indent + 2),
                Value::Mapping(entries) => mapping(out, entries, indent + 2),
                _ => {}
            }
        }
    }
}

/// Writes a value after its key or dash, unless it is a collection that needs lines of its own.
fn try_short(out: &mut String, value: &Value, with_mappings: bool, indent: usize) -> bool {
    let start = out.len();
    out.push(' ');
    match value {
        Value::String(text) if text.trim().contains('\n') => several_lines(out, text, indent + 2),
        Value::String(text) => one_line(out, text, false),
        _ => {
            let limit = if with_mappings { usize::MAX } else { start + LONGEST_INLINE };
            if !inline(out, value, with_mappings, limit) {
                out.truncate(start);
                return false;
            }
        }
    }
    out.push('\n');
    true
}

fn inline(out: &mut String, value: &Value, with_mappings: bool, limit: usize) -> bool {
    let separate = |out: &mut String, place| out.push_str(if place == 0 { "" } else { ", " });
    match value {
        Value::Null | Value::Tagged(_) => out.push_str("null"),
        Value::Bool(value) => drop(write!(out, "{value}")),
        Value::Number(value) => drop(write!(out, "{value}")),
        Value::String(text) => one_line(out, text, true),
        Value::Sequence(items) => {
            out.push('[');
            for (place, item) in items.iter().enumerate() {
                separate(out, place);
                if !inline(out, item, with_mappings, limit) {
                    return false;
                }
            }
            out.push(']');
        }
        Value::Mapping(entries) => {
            out.push('{');
            for (place, (key, value)) in entries.iter().enumerate() {
                separate(out, place);
                if !with_mappings || !inline(out, key, false, out.len() + LONGEST_SIMPLE_KEY) {
                    return false;
                }
                out.push_str(": ");
                if !inline(out, value, with_mappings, limit) {
                    return false;
                }
            }
            out.push('}');
        }
    }
    out.len() <= limit
}

/// Whether a character can stand for itself, and be seen to.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn one_line(out: &mut String, text: &str, in_brackets: bool) {
    if !text.chars().all(is_printable) {
        escaped(out, text, None);
    } else if needs_quotes(text)
        || (in_brackets && text.contains([',', '[', ']', '{', '}', ':', '?']))
    {
        out.extend(["'", &text.replace('\'', "''"), "'"]);
    } else {
        out.push_str(text);
    }
}

fn needs_quotes(text: &str) -> bool {
    const WORDS: [&str; 14] = [
        "", "~", "null", "true", "false", "yes", "no", "on", "off", "<<", "=", ".inf", "+.inf",
        ".nan",
    ];
    text.starts_with(|first| " -?:,[]{}#&*!|>'\"%@`".contains(first))
        || text.starts_with("...")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
        || is_like_a_number_or_date(text)
}

/// By the rules of either version of YAML. A UUID and a version such as `2.6.0` are neither.
fn is_like_a_number_or_date(text: &str) -> bool {
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let is_date = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', b'0'..=b'9', ..]);
    let is_decimal = unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && unsigned.chars().all(|it| it.is_ascii_digit() || "_.:+-eE".contains(it))
        && unsigned.matches('-').count() <= 1
        && unsigned.matches('.').count() <= 1;
    let has_radix = ["0x", "0o", "0b"].iter().any(|radix| unsigned.starts_with(radix));
    is_date || is_decimal || (has_radix && !unsigned.contains('-'))
}

fn several_lines(out: &mut String, text: &str, indent: usize) {
    if !text.chars().all(|it| is_printable(it) || it == '\n' || it == '\t') {
        return escaped(out, text, Some(indent));
    }
    out.push_str(if text.starts_with([' ', '\t', '\n']) { "|2" } else { "|" });
    let (body, ending) = match text.strip_suffix('\n') {
        None => (text, "-"),
        Some(body) => (body, if body.ends_with('\n') { "+" } else { "" }),
    };
    out.push_str(ending);
    for line in body.split('\n') {
        new_line(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
    }
}

/// In double quotes. With an indent, each line of the text is on a line of its own.
fn escaped(out: &mut String, text: &str, indent: Option<usize>) {
    out.push('"');
    for (place, line) in text.split_inclusive('\n').enumerate() {
        if let Some(indent) = indent.filter(|_| place > 0) {
            out.push('\\');
            new_line(out, indent);
            out.push_str(if line.starts_with(' ') { "\\" } else { "" });
        }
        for character in line.chars() {
            match character {
                '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
                _ if is_printable(character) => out.push(character),
                _ => drop(write!(out, "\\u{:04x}", u32::from(character))),
            }
        }
    }
    out.push('"');
}
