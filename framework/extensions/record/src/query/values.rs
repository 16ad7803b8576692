//! Values on their way into SQLite and back.

use compact_str::format_compact;
use jiff::{SignedDuration, civil};
use rusqlite::types::{ToSqlOutput, Value as Sql, ValueRef};

use crate::{DataType, Formats, Value, json};

/// Orders text by the numbers that it spells, however long they are.
pub(super) const EXACT: &str = "exact_number";

/// What follows a column's name in its declaration. The field's position is part of the type,
/// which SQLite reports for each result column that is a plain copy.
pub(super) fn declaration(position: usize, data_type: &DataType) -> String {
    match data_type.non_null() {
        DataType::Boolean | DataType::Int | DataType::Long => format!("F{position} INTEGER"),
        DataType::Float | DataType::Double => format!("F{position} REAL"),
        DataType::Decimal { .. } => format!("F{position} TEXT COLLATE {EXACT}"),
        DataType::Bytes | DataType::Fixed(_) | DataType::Choice(_) => format!("F{position} BLOB"),
        _ => format!("F{position} TEXT"),
    }
}

/// The field of which a result column with this type is a copy.
pub(super) fn declared_field(declared: &str) -> Option<usize> {
    declared.strip_prefix('F')?.split(' ').next()?.parse().ok()
}

fn iso(time: SignedDuration, format: &str) -> Result<Sql, String> {
    let time = civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(time);
    Ok(Sql::Text(time.map_err(|cause| cause.to_string())?.strftime(format).to_string()))
}

#[inline]
pub(super) fn to_sql<'a>(
    value: &'a Value,
    data_type: &DataType,
) -> Result<ToSqlOutput<'a>, String> {
    let is_decimal = |it: &DataType| matches!(it, DataType::Decimal { .. });
    let text = || Ok::<_, String>(Sql::Text(Formats::NONE.text(value)?.into()));
    Ok(ToSqlOutput::Owned(match (data_type.non_null(), value) {
        (_, Value::Missing | Value::Null) => Sql::Null,
        (_, Value::String(text)) => return Ok(text.as_str().into()),
        (DataType::Decimal { .. }, _) => text()?,
        (DataType::Float | DataType::Double, Value::Integer(whole)) => Sql::Real(*whole as f64),
        (_, Value::Integer(whole)) => Sql::Integer(*whole),
        (held, Value::Number(_) | Value::Float(_) | Value::Double(_))
            if !held.members().iter().any(is_decimal) =>
        {
            // SQLite would make null of a NaN.
            value.as_f64().filter(|it| !it.is_nan()).map_or_else(text, |it| Ok(Sql::Real(it)))?
        }
        // Among other kinds of value, these could not be told from numbers and strings.
        (DataType::Choice(_), _) => {
            Sql::Blob(json::to_text(value, Formats::NONE)?.as_bytes().into())
        }
        (_, Value::Boolean(truth)) => Sql::Integer((*truth).into()),
        (_, Value::Bytes(bytes)) => return Ok(bytes.as_slice().into()),
        (_, Value::Date(time)) => iso(*time, "%Y-%m-%d")?,
        (_, Value::Time(time)) => iso(*time, "%H:%M:%S%.f")?,
        (_, Value::Timestamp(time)) => iso(*time, "%Y-%m-%d %H:%M:%S%.f")?,
        _ => text()?,
    }))
}

/// A result as one of `data_type` if it came from a field of that type, and otherwise as it is.
#[inline]
pub(super) fn from_sql(value: ValueRef<'_>, data_type: &DataType) -> Result<Value, String> {
    let utf8 = |bytes| std::str::from_utf8(bytes).map_err(|_| "a result is not UTF-8".to_owned());
    Ok(match (data_type.non_null(), value) {
        (_, ValueRef::Null) => Value::Null,
        (DataType::Boolean, ValueRef::Integer(bit @ 0..=1)) => Value::Boolean(bit == 1),
        (_, ValueRef::Integer(whole)) => Value::Integer(whole),
        (_, ValueRef::Real(number)) => Value::Double(number),
        (DataType::String | DataType::Choice(_) | DataType::Null, ValueRef::Text(text)) => {
            Value::String(utf8(text)?.into())
        }
        (other, ValueRef::Text(text)) => {
            let text = utf8(text)?;
            let parsed = match other {
                DataType::Timestamp(_) => Formats::NONE.parse(&format_compact!("{text}Z"), other),
                _ => Formats::NONE.parse(text, other),
            };
            parsed.unwrap_or_else(|_| Value::String(text.into()))
        }
        (DataType::Choice(_), ValueRef::Blob(text)) => {
            Formats::NONE.convert(json::from_text(utf8(text)?)?, data_type)?
        }
        (_, ValueRef::Blob(bytes)) => Value::Bytes(bytes.into()),
    })
}
