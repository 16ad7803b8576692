//! The functions that NiFi's queries have and SQLite lacks, or has with another meaning.

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, Error};

use super::values::{EXACT, from_sql, to_sql};
use crate::error::Quoted;
use crate::model::number::Digits;
use crate::path::{Location, RecordPath, Scope};
use crate::{DataType, Formats, Text, TimeUnit, Value};

pub(super) const CAST: &str = "cast_as";
pub(super) const NUMBER: &str = "as_number";

type Body = fn(&Context<'_>) -> Result<Sql, String>;

/// Each gives null if an argument is null.
const FUNCTIONS: &[(&str, i32, Body)] = &[
    (CAST, 2, |it| cast(value(it, 0)?, &text(it, 1)?)),
    (NUMBER, 1, |it| number(value(it, 0)?)),
    ("upper", 1, |it| Ok(Sql::Text(text(it, 0)?.to_uppercase().into()))),
    ("lower", 1, |it| Ok(Sql::Text(text(it, 0)?.to_lowercase().into()))),
    ("char_length", 1, length),
    ("character_length", 1, length),
    ("floor", 1, |it| rounded(it, f64::floor)),
    ("ceil", 1, |it| rounded(it, f64::ceil)),
    ("ceiling", 1, |it| rounded(it, f64::ceil)),
    ("sqrt", 1, |it| Ok(Sql::Real(real(it, 0)?.sqrt()))),
    ("exp", 1, |it| Ok(Sql::Real(real(it, 0)?.exp()))),
    ("ln", 1, |it| Ok(Sql::Real(real(it, 0)?.ln()))),
    ("log10", 1, |it| Ok(Sql::Real(real(it, 0)?.log10()))),
    ("power", 2, |it| Ok(Sql::Real(real(it, 0)?.powf(real(it, 1)?)))),
    ("mod", 2, |it| match (it.get_raw(0), it.get_raw(1)) {
        (ValueRef::Integer(a), ValueRef::Integer(b)) => {
            Ok(Sql::Integer(a.checked_rem(b).ok_or("MOD by zero")?))
        }
        _ => Ok(Sql::Real(real(it, 0)? % real(it, 1)?)),
    }),
    ("rpath", 2, |it| natural(&at_path(it)?)),
    ("rpath_string", 2, |it| cast(at_path(it)?, "VARCHAR")),
    ("rpath_int", 2, |it| cast(at_path(it)?, "INT")),
    ("rpath_long", 2, |it| cast(at_path(it)?, "BIGINT")),
    ("rpath_float", 2, |it| cast(at_path(it)?, "FLOAT")),
    ("rpath_double", 2, |it| cast(at_path(it)?, "DOUBLE")),
];

pub(super) fn add_to(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for &(name, count, body) in FUNCTIONS {
        connection.create_scalar_function(name, count, flags, move |context| {
            if (0..context.len()).any(|at| context.get_raw(at) == ValueRef::Null) {
                return Ok(Sql::Null);
            }
            body(context).map_err(|cause| Error::UserFunctionError(cause.into()))
        })?;
    }
    connection.create_collation(EXACT, |left, right| {
        let key = |text| Digits::parse(text).ok_or(text);
        key(left).cmp(&key(right))
    })
}

fn value(context: &Context<'_>, argument: usize) -> Result<Value, String> {
    from_sql(context.get_raw(argument), &DataType::Null)
}

fn text(context: &Context<'_>, argument: usize) -> Result<Text, String> {
    Formats::NONE.text(&value(context, argument)?)
}

fn real(context: &Context<'_>, argument: usize) -> Result<f64, String> {
    let number = Formats::NONE.convert(value(context, argument)?, &DataType::Double)?;
    Ok(number.as_f64().unwrap_or(f64::NAN))
}

fn number(value: Value) -> Result<Sql, String> {
    let Value::String(text) = &value else { return natural(&value) };
    match Formats::NONE.parse(text.trim(), &DataType::Double) {
        Ok(whole @ Value::Integer(_)) => natural(&whole),
        // Its neighbours would be equal to it.
        Ok(Value::Number(digits)) if !digits.contains(['.', 'e', 'E']) && digits != "-0" => {
            Err(format!("{} is too long for a number; compare it with text", Quoted(text)))
        }
        Ok(fraction @ Value::Number(_)) => typed(&fraction, &DataType::Double),
        _ => Err(format!("the query uses {} as a number", Quoted(text))),
    }
}

fn length(context: &Context<'_>) -> Result<Sql, String> {
    Ok(Sql::Integer(text(context, 0)?.chars().count() as i64))
}

fn rounded(context: &Context<'_>, round: fn(f64) -> f64) -> Result<Sql, String> {
    match context.get_raw(0) {
        ValueRef::Integer(whole) => Ok(Sql::Integer(whole)),
        _ => Ok(Sql::Real(round(real(context, 0)?))),
    }
}

fn at_path(context: &Context<'_>) -> Result<Value, String> {
    let path = context.get_or_create_aux(1, |path| -> Result<RecordPath, String> {
        path.as_str().map_err(|cause| cause.to_string())?.parse()
    });
    let (path, root) =
        (path.map_err(|it| it.to_string())?, crate::json::from_text(&text(context, 0)?)?);
    Ok(Scope { root: &root, here: &Location::default() }.value(&path)?.into_owned())
}

fn natural(value: &Value) -> Result<Sql, String> {
    typed(value, &value.data_type())
}

fn typed(value: &Value, data_type: &DataType) -> Result<Sql, String> {
    match to_sql(value, data_type)? {
        rusqlite::types::ToSqlOutput::Owned(owned) => Ok(owned),
        _ => Ok(Sql::Text(Formats::NONE.text(value)?.into())),
    }
}

fn decimal(number: &Value, scale: Option<u32>) -> Result<Sql, String> {
    let text = Formats::NONE.text(number)?;
    let long = Digits::parse(&text).filter(|digits| !digits.fits_double(&text));
    match (scale, long, number.as_f64()) {
        (Some(scale), Some(digits), _)
            if digits.scale() > scale && digits.whole_digits() + scale > 15 =>
        {
            Err(format!("{} has too many digits to be rounded", Quoted(&text)))
        }
        (Some(scale), Some(digits), _) if digits.scale() <= scale => natural(number),
        (Some(scale @ ..16), _, Some(number)) => {
            let factor = 10_f64.powi(scale as i32);
            // From here on a double has no fraction, and scaling it could change it.
            let is_coarse = (number * factor).abs() >= 2_f64.powi(53);
            Ok(Sql::Real(if is_coarse { number } else { (number * factor).round() / factor }))
        }
        _ => natural(number),
    }
}

fn cast(value: Value, name: &str) -> Result<Sql, String> {
    let mut words = name.split(['(', ',', ')', ' ']).filter(|word| !word.trim().is_empty());
    let kind = words.next().unwrap_or_default().trim().to_ascii_uppercase();
    let mut sizes = words.filter_map(|word| word.parse::<u32>().ok());
    let convert = |value, data_type| Formats::NONE.convert(value, &data_type);
    let value = match value {
        Value::Null | Value::Missing => return Ok(Sql::Null),
        Value::String(text) if !kind.contains("CHAR") => Value::String(text.trim().into()),
        other => other,
    };
    match (kind.as_str(), value) {
        ("VARCHAR" | "CHAR" | "CHARACTER" | "TEXT", value) => {
            let most = sizes.next().map_or(usize::MAX, |most| most as usize);
            Ok(Sql::Text(Formats::NONE.text(&value)?.chars().take(most).collect()))
        }
        ("INT" | "INTEGER" | "BIGINT" | "SMALLINT" | "TINYINT", value) => match value {
            Value::Double(number) => {
                natural(&convert(Value::Double(number.trunc()), DataType::Long)?)
            }
            other => natural(&convert(other, DataType::Long)?),
        },
        ("DOUBLE" | "FLOAT" | "REAL", value) => {
            typed(&convert(value, DataType::Double)?, &DataType::Double)
        }
        ("DECIMAL" | "NUMERIC", value) => decimal(&convert(value, DataType::Double)?, sizes.nth(1)),
        ("BOOLEAN", Value::Integer(whole)) => Ok(Sql::Integer((whole != 0).into())),
        ("BOOLEAN", value) => natural(&convert(value, DataType::Boolean)?),
        ("TIME", value) => natural(&convert(value, DataType::Time(TimeUnit::Nanos))?),
        ("DATE" | "TIMESTAMP", value) => {
            let time = match &value {
                Value::String(text) if text.len() == 10 => Value::String(text.clone() + "T00:00Z"),
                Value::String(text) if text.parse::<jiff::Timestamp>().is_err() => {
                    Value::String(text.clone() + "Z")
                }
                _ => value,
            };
            let time = convert(time, DataType::Timestamp(TimeUnit::Nanos));
            match time.map_err(|_| format!("CAST AS {kind} takes ISO 8601 or milliseconds"))? {
                Value::Timestamp(time) if kind == "DATE" => natural(&Value::Date(time)),
                other => natural(&other),
            }
        }
        _ => Err(format!("CAST AS {} is not supported", Quoted(name.trim()))),
    }
}
