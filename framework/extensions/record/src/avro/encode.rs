//! Values into Avro's binary encoding.

use jiff::SignedDuration;
use num_bigint::BigInt;

use super::SECONDS_A_DAY;
use crate::error::{Quoted, in_field};
use crate::model::number::Digits;
use crate::{DataType, Fixed, Formats, Record, TimeUnit, Value};

#[inline]
pub(super) fn long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
pub(super) fn bytes(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub(super) fn record(record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
    for (field, held) in record.schema.fields().iter().zip(&record.values) {
        let is_defaulted = held.is_null() && !field.data_type.admits(held);
        let held = field.default.as_ref().filter(|_| is_defaulted).unwrap_or(held);
        value(held, &field.data_type, out).map_err(|cause| in_field(&field.name, cause))?;
    }
    Ok(())
}

#[inline]
fn value(held: &Value, data_type: &DataType, out: &mut Vec<u8>) -> Result<(), String> {
    let DataType::Choice(members) = data_type else { return plain(held, data_type, out) };
    let at = match members[..] {
        _ if held.is_null() => {
            members.iter().position(|it| matches!(it, DataType::Null)).ok_or_else(no_value)?
        }
        [DataType::Null, _] => 1,
        [_, DataType::Null] | [_] => 0,
        _ => {
            let (at, held) = Formats::NONE.choose(held.clone(), members)?;
            long(at as i64, out);
            return plain(&held, &members[at], out);
        }
    };
    long(at as i64, out);
    plain(held, &members[at], out)
}

fn no_value() -> String {
    "it has no value, and the schema allows no null".to_owned()
}

fn plain(held: &Value, data_type: &DataType, out: &mut Vec<u8>) -> Result<(), String> {
    if !data_type.admits(held) {
        let converted = Formats::NONE.convert(held.clone(), data_type)?;
        return if data_type.admits(&converted) {
            plain(&converted, data_type, out)
        } else {
            Err(no_value())
        };
    }
    let text = || Formats::NONE.text(held);
    let out_of_range =
        || Ok::<_, String>(format!("{} is out of range for {data_type}", Quoted(&text()?)));
    match (data_type, held) {
        (DataType::Int | DataType::Long, Value::Integer(whole)) => long(*whole, out),
        (DataType::String, Value::String(text)) => bytes(text.as_bytes(), out),
        (_, Value::Boolean(truth)) => out.push((*truth).into()),
        (DataType::Double, Value::Double(number)) => out.extend(number.to_le_bytes()),
        (DataType::Float, Value::Float(number)) => out.extend(number.to_le_bytes()),
        (DataType::Double, _) => match held.as_f64() {
            Some(it) if it.is_finite() || matches!(held, Value::Float(_)) => {
                out.extend(it.to_le_bytes())
            }
            _ => return Err(out_of_range()?),
        },
        (DataType::Float, _) => match text()?.parse::<f32>() {
            Ok(number) if number.is_finite() => out.extend(number.to_le_bytes()),
            _ => return Err(out_of_range()?),
        },
        (DataType::Decimal { precision, scale, fixed }, _) => {
            decimal(&text()?, (*precision, *scale), fixed.as_deref(), out)?;
        }
        (DataType::Enum(known), Value::String(text)) => {
            long(known.symbols.iter().take_while(|symbol| *symbol != text).count() as i64, out);
        }
        (DataType::Bytes, Value::Bytes(held)) => bytes(held, out),
        (_, Value::Bytes(fixed)) => out.extend_from_slice(fixed),
        (_, Value::Date(time)) => long(time.as_secs().div_euclid(SECONDS_A_DAY), out),
        (DataType::Time(unit), Value::Time(time)) => {
            long(count(*time, TimeUnit::Micros.min(*unit))?, out)
        }
        (DataType::Timestamp(unit), Value::Timestamp(time)) => long(count(*time, *unit)?, out),
        (DataType::Array(item), Value::Array(all)) => {
            items(all, out, |it, out| value(it, item, out))?
        }
        (DataType::Map(item), Value::Map(entries)) => items(entries, out, |(name, held), out| {
            bytes(name.as_bytes(), out);
            value(held, item, out)
        })?,
        (_, Value::Record(nested)) => record(nested, out)?,
        // Null takes no bytes.
        _ => {}
    }
    Ok(())
}

fn items<T>(
    items: &[T],
    out: &mut Vec<u8>,
    write: impl Fn(&T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    if !items.is_empty() {
        long(items.len() as i64, out);
        items.iter().try_for_each(|item| write(item, out))?;
    }
    out.push(0);
    Ok(())
}

fn count(time: SignedDuration, unit: TimeUnit) -> Result<i64, String> {
    let count = i64::try_from(time.as_nanos() / i128::from(unit.nanos())).ok();
    let misfit = || format!("the time is finer or later than the schema's {unit:?} can hold");
    count.filter(|_| TimeUnit::of(time) <= unit).ok_or_else(misfit)
}

fn decimal(
    text: &str,
    (precision, scale): (u32, u32),
    fixed: Option<&Fixed>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let misfit = || format!("{} does not fit decimal({precision}, {scale})", Quoted(text));
    let unscaled = || Digits::parse(text)?.unscaled(precision, scale)?.parse::<BigInt>().ok();
    let number = unscaled().ok_or_else(misfit)?.to_signed_bytes_be();
    match fixed {
        None => bytes(&number, out),
        Some(fixed) => {
            let padding = fixed.size.checked_sub(number.len()).ok_or_else(misfit)?;
            out.resize(out.len() + padding, if number[0] < 0x80 { 0 } else { 0xff });
            out.extend(number);
        }
    }
    Ok(())
}
