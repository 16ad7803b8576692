//! The values for a statement's `?`, from `sql.args.N.type`, `.value` and `.format`.

use std::time::UNIX_EPOCH;

use jiff::SignedDuration;
use stoplog_expression::{DatePattern, Zone};
use stoplog_record::{Quoted, Value};

use crate::address::Address;
use crate::fit::{Binary, Fitter};
use crate::sql::Dialect;
use crate::table::Kind;
use crate::time::{self, EPOCH};

const PREFIX: &str = "sql.args.";

pub(crate) struct Argument {
    pub(crate) value: Value,
    /// Its type in PostgreSQL, which otherwise goes by where it stands.
    pub(crate) cast: Option<&'static str>,
}

/// By the numbers of `java.sql.Types`.
fn kind_of(number: i32, dialect: Dialect) -> Option<(Kind, Option<&'static str>)> {
    Some(match number {
        -7 | 16 => (Kind::Boolean, Some("boolean")),
        -6 | 5 => (Kind::Int, Some("int2")),
        4 => (Kind::Int, Some("int4")),
        -5 => (Kind::Long, Some("int8")),
        7 => (Kind::Float, Some("float4")),
        6 | 8 => (Kind::Double, Some("float8")),
        2 | 3 => (Kind::Decimal(None), Some("numeric")),
        -4..=-2 | 2004 => (Kind::Bytes, Some("bytea")),
        91 => (Kind::Date, None),
        92 => (Kind::Time(9), None),
        // With its offset, so that it suits a column with a zone as well as one without.
        93 if dialect == Dialect::Postgres => (Kind::Instant(9), None),
        93 => (Kind::Timestamp(9), None),
        2014 => (Kind::Instant(9), None),
        -16 | -15 | -9 | -1 | 0 | 1 | 12 | 1111 | 2005 | 2009 | 2011 => (Kind::Text(None), None),
        _ => return None,
    })
}

/// Text in a Java pattern as ISO 8601, or as an instant if it names its zone.
fn by_pattern(text: &str, pattern: &str, kind: &Kind) -> Result<Value, String> {
    let pattern = DatePattern::new(pattern).map_err(|cause| cause.to_string())?;
    let time = pattern.parse_exact(text, &Zone::UTC).map_err(|cause| {
        format!("{} does not fit the format {}: {cause}", Quoted(text), pattern.as_str())
    })?;
    let since = SignedDuration::system_until(UNIX_EPOCH, time).map_err(|it| it.to_string())?;
    let wall = EPOCH.checked_add(since).map_err(|cause| cause.to_string())?;
    let mut unquoted = pattern.as_str().split('\'').step_by(2);
    Ok(match kind {
        Kind::Time(_) => Value::String(wall.time().to_string().into()),
        _ if unquoted.any(|it| it.contains(['X', 'x', 'Z', 'z', 'V', 'O'])) => {
            Value::Timestamp(since)
        }
        _ => Value::String(time::wall_text(wall)),
    })
}

fn argument(
    (number, text, format): (&str, Option<&str>, &str),
    address: &Address,
) -> Result<Argument, String> {
    let known = number.trim().parse().ok().and_then(|it| kind_of(it, address.dialect));
    let unknown = || format!("{} is not the number of a supported JDBC type", Quoted(number));
    let (kind, cast) = known.ok_or_else(unknown)?;
    let is_temporal =
        matches!(kind, Kind::Date | Kind::Time(_) | Kind::Timestamp(_) | Kind::Instant(_));
    let has_pattern = is_temporal && !format.is_empty() && !format.starts_with("ISO_");
    let mut value = match text {
        Some(text) if has_pattern => by_pattern(text, format, &kind)?,
        Some(text) => Value::String(text.into()),
        None => Value::Null,
    };
    let binary = match format {
        "hex" => Binary::Hexadecimal,
        "base64" => Binary::Base64,
        _ if kind != Kind::Bytes || matches!(format, "" | "ascii") => Binary::Utf8,
        _ => return Err(format!("the format {} is not ascii, hex or base64", Quoted(format))),
    };
    Fitter { zone: &address.zone, binary }.fit(&mut value, &kind)?;
    Ok(Argument { value, cast })
}

/// The arguments among these names and values. Of two with one name, the later holds.
pub(crate) fn collect<'a>(
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
    address: &Address,
) -> Result<Vec<Argument>, String> {
    let mut given = std::collections::BTreeMap::<usize, [Option<&str>; 3]>::new();
    for (name, text) in pairs {
        if let Some((number, part)) = name.strip_prefix(PREFIX).and_then(|it| it.split_once('.'))
            && let Some(part) = ["type", "value", "format"].iter().position(|it| *it == part)
            && let Ok(number) = number.parse()
        {
            given.entry(number).or_default()[part] = Some(text);
        }
    }
    given.retain(|_, [number, ..]| number.is_some());
    let read = |(at, (found, parts)): (usize, (usize, [Option<&str>; 3]))| match parts {
        [Some(number), text, format] if found == at => {
            let argument = argument((number, text, format.unwrap_or("")), address);
            argument.map_err(|cause| format!("{PREFIX}{at}: {cause}"))
        }
        _ => Err(format!("there is {PREFIX}{found}.type, but no {PREFIX}{at}.type")),
    };
    (1..).zip(given).map(read).collect()
}
