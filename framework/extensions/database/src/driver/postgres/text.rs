//! Values in PostgreSQL's text format, which every type has and which loses nothing.

use std::fmt::Write;

use bytes::BytesMut;
use jiff::tz::TimeZone;
use stoplog_record::{Text, Value};
use tokio_postgres::types::{self, Format, IsNull, ToSql, Type, to_sql_checked};

use crate::table::Kind;
use crate::time;

/// A type with its modifier, such as a length. The modifiers count a header of 4 bytes.
pub(super) fn kind_of(of: &Type, modifier: i32) -> Kind {
    let (size, digits) =
        ((modifier >= 4).then(|| modifier - 4), u8::try_from(modifier).unwrap_or(6));
    match *of {
        Type::BOOL => Kind::Boolean,
        Type::INT2 | Type::INT4 => Kind::Int,
        Type::INT8 | Type::OID => Kind::Long,
        Type::FLOAT4 => Kind::Float,
        Type::FLOAT8 => Kind::Double,
        // The scale is the lowest 11 bits, with a sign.
        Type::NUMERIC => Kind::Decimal(size.map(|it| (it as u32 >> 16, (it << 21) >> 21))),
        Type::VARCHAR | Type::BPCHAR => Kind::Text(size.map(|it| it as usize)),
        Type::NAME => Kind::Text(Some(63)),
        Type::CHAR => Kind::Text(Some(1)),
        Type::BYTEA => Kind::Bytes,
        Type::DATE => Kind::Date,
        Type::TIME => Kind::Time(digits),
        Type::TIMESTAMP => Kind::Timestamp(digits),
        Type::TIMESTAMPTZ => Kind::Instant(digits),
        // These are not spelt like other arrays.
        Type::INT2_VECTOR | Type::OID_VECTOR | Type::BOX_ARRAY => Kind::Text(None),
        _ => match of.kind() {
            types::Kind::Array(item) => Kind::Array(Box::new(kind_of(item, modifier))),
            types::Kind::Domain(base) => kind_of(base, -1),
            _ => Kind::Text(None),
        },
    }
}

/// Appends a fitted value that is not null.
#[inline]
fn write(value: &Value, zone: &TimeZone, out: &mut String) {
    match value {
        Value::String(text) | Value::Number(text) => out.push_str(text),
        Value::Integer(whole) => out.push_str(itoa::Buffer::new().format(*whole)),
        Value::Boolean(truth) => out.push(if *truth { 't' } else { 'f' }),
        Value::Float(number) => _ = write!(out, "{number:e}"),
        Value::Double(number) => _ = write!(out, "{number:e}"),
        Value::Bytes(bytes) => out.extend(["\\x", &hex::encode(bytes)]),
        Value::Timestamp(since) => out.push_str(&time::instant_text(*since, zone)),
        Value::Array(items) => write_array(items.iter(), true, zone, out),
        Value::Missing | Value::Null => {}
        Value::Date(_) | Value::Time(_) | Value::Map(_) | Value::Record(_) => {
            unreachable!("fitting makes text of these")
        }
    }
}

/// Like [`write`], with a backslash and a stand-in for each character that has one.
#[inline]
fn write_escaped(
    value: &Value,
    zone: &TimeZone,
    out: &mut String,
    stand_in: impl Fn(u8) -> Option<char>,
) {
    let start = out.len();
    write(value, zone, out);
    if out.as_bytes()[start..].iter().fold(false, |any, byte| any | stand_in(*byte).is_some()) {
        for c in out.split_off(start).chars() {
            match u8::try_from(c).ok().and_then(&stand_in) {
                Some(other) => out.extend(['\\', other]),
                None => out.push(c),
            }
        }
    }
}

/// Unless it `nests`, an array among the items is one item, and not a further dimension.
fn write_array<'a>(
    items: impl Iterator<Item = &'a Value>,
    nests: bool,
    zone: &TimeZone,
    out: &mut String,
) {
    out.push('{');
    for (at, item) in items.enumerate() {
        out.push_str(if at > 0 { "," } else { "" });
        match item {
            Value::Null | Value::Missing => out.push_str("NULL"),
            Value::Array(_) if nests => write(item, zone, out),
            _ => {
                out.push('"');
                write_escaped(item, zone, out, |it| {
                    matches!(it, b'"' | b'\\').then_some(it.into())
                });
                out.push('"');
            }
        }
    }
    out.push('}');
}

pub(super) fn write_copy_row(row: &[Value], zone: &TimeZone, out: &mut String) {
    for value in row {
        match value {
            Value::Null | Value::Missing => out.push_str("\\N"),
            _ => write_escaped(value, zone, out, |byte| match byte {
                b'\\' => Some('\\'),
                b'\t' => Some('t'),
                b'\n' => Some('n'),
                b'\r' => Some('r'),
                _ => None,
            }),
        }
        out.push('\t');
    }
    out.pop();
    out.push('\n');
}

/// A bound value, which the server reads as whatever type it needs.
#[derive(Debug)]
pub(super) struct Parameter(Option<String>);

impl Parameter {
    pub(super) fn of(value: &Value, zone: &TimeZone) -> Self {
        let mut text = String::new();
        write(value, zone, &mut text);
        Self((!value.is_null()).then_some(text))
    }

    pub(super) fn array<'a>(items: impl Iterator<Item = &'a Value>, zone: &TimeZone) -> Self {
        let mut text = String::new();
        write_array(items, false, zone, &mut text);
        Self(Some(text))
    }
}

impl ToSql for Parameter {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Some(text) = &self.0 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub(super) fn read(text: Option<&str>, kind: &Kind) -> Result<Value, String> {
    let Some(text) = text else { return Ok(Value::Null) };
    match kind {
        Kind::Boolean => Ok(Value::Boolean(text == "t")),
        Kind::Bytes => {
            let bytes = text.strip_prefix("\\x").and_then(|it| hex::decode(it).ok());
            bytes.map(Value::Bytes).ok_or_else(|| "bytea_output must be hex".into())
        }
        Kind::Array(item) => read_array(text, item).map(Value::Array),
        _ => Ok(Value::String(text.into())),
    }
}

fn read_array(text: &str, kind: &Kind) -> Result<Vec<Value>, String> {
    let inner = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let inner = inner.filter(|it| !it.starts_with('{'));
    let odd = "an array must have one dimension that starts at 1; cast others to text";
    let (mut characters, mut items) = (inner.ok_or(odd)?.chars(), Vec::new());
    while !characters.as_str().is_empty() {
        let (mut item, mut is_in_quotes) = (Text::default(), false);
        let is_quoted = characters.as_str().starts_with('"');
        while let Some(c) = characters.next() {
            match c {
                '"' => is_in_quotes = !is_in_quotes,
                '\\' => item.extend(characters.next()),
                ',' if !is_in_quotes => break,
                _ => item.push(c),
            }
        }
        items.push(read(Some(&*item).filter(|it| is_quoted || *it != "NULL"), kind)?);
    }
    Ok(items)
}
