//! Avro's binary encoding into values.

use std::sync::Arc;

use compact_str::ToCompactString;
use jiff::SignedDuration;
use num_bigint::BigInt;

use super::SECONDS_A_DAY;
use crate::error::in_field;
use crate::limits::{Allowance, RECORD_SIZE};
use crate::model::number::{MOST_DIGITS, with_point};
use crate::{DataType, Record, Schema, Text, Value};

pub(super) struct Decoder<'a> {
    pub(super) rest: &'a [u8],
    /// Whether the last error was that the bytes ran out.
    pub(super) is_short: bool,
    allowance: Allowance,
    /// How much has been copied from the schema, where few bytes can ask for much.
    symbol_bytes: u64,
}

pub(super) fn date(days: i64) -> Result<Value, String> {
    let seconds = days.checked_mul(SECONDS_A_DAY).ok_or("the date is out of range")?;
    Ok(Value::Date(SignedDuration::from_secs(seconds)))
}

pub(super) fn decimal(bytes: &[u8], scale: u32) -> Result<Value, String> {
    if bytes.len() > MOST_DIGITS as usize / 2 {
        return Err(format!("a decimal has more than {MOST_DIGITS} digits"));
    }
    let digits = BigInt::from_signed_bytes_be(bytes).to_compact_string();
    Ok(Value::number(&with_point(&digits, scale)))
}

impl<'a> Decoder<'a> {
    pub(super) fn new(rest: &'a [u8]) -> Self {
        Self { rest, is_short: false, allowance: Allowance::new(), symbol_bytes: 0 }
    }

    #[cold]
    fn short(&mut self) -> String {
        self.is_short = true;
        "the data ends too soon".to_owned()
    }

    #[inline]
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], String> {
        self.rest.split_off(..length).ok_or_else(|| match length as u64 > RECORD_SIZE.bytes() {
            true => {
                format!("a block or value claims {length} bytes, over the limit of {RECORD_SIZE}")
            }
            false => self.short(),
        })
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        self.take(N)?.first_chunk().copied().ok_or_else(|| self.short())
    }

    #[inline]
    pub(super) fn long(&mut self) -> Result<i64, String> {
        let mut zigzag = 0_u64;
        for (index, byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(if self.rest.len() < 10 { self.short() } else { "a number is damaged".to_owned() })
    }

    #[inline]
    pub(super) fn length(&mut self) -> Result<usize, String> {
        usize::try_from(self.long()?).map_err(|_| "a length or position is negative".to_owned())
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], String> {
        let length = self.length()?;
        self.take(length)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<Text, String> {
        Text::from_utf8(self.bytes()?).map_err(|_| "a string is not UTF-8".to_owned())
    }

    /// The items of an array or map.
    pub(super) fn items<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        loop {
            let count = match self.long()? {
                0 => return Ok(items),
                // A negative count is followed by the size of its items.
                count @ ..0 => self.long().map(|_| count.unsigned_abs())?,
                count => count as u64,
            };
            self.allowance.take(usize::try_from(count).unwrap_or(usize::MAX))?;
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
    }

    pub(super) fn record(
        &mut self,
        schema: &Arc<Schema>,
        record: &mut Record,
    ) -> Result<(), String> {
        self.allowance.take(schema.fields().len())?;
        record.reset(schema);
        for (field, value) in schema.fields().iter().zip(&mut record.values) {
            *value = self.value(&field.data_type).map_err(|cause| in_field(&field.name, cause))?;
        }
        Ok(())
    }

    #[inline]
    fn one_of<'t, T>(&mut self, options: &'t [T]) -> Result<&'t T, String> {
        let at = self.length()?;
        options.get(at).ok_or_else(|| format!("it picks number {at} of {} options", options.len()))
    }

    #[inline]
    fn value(&mut self, data_type: &DataType) -> Result<Value, String> {
        let data_type = match data_type {
            DataType::Choice(members) => self.one_of(members)?,
            plain => plain,
        };
        Ok(match data_type {
            DataType::Null => Value::Null,
            DataType::Int | DataType::Long => Value::Integer(self.long()?),
            DataType::String => Value::String(self.text()?),
            DataType::Double => Value::Double(f64::from_le_bytes(self.array()?)),
            _ => return self.rare_value(data_type),
        })
    }

    fn rare_value(&mut self, data_type: &DataType) -> Result<Value, String> {
        Ok(match data_type {
            DataType::Boolean => Value::Boolean(self.array()? != [0]),
            DataType::Float => Value::Float(f32::from_le_bytes(self.array()?)),
            DataType::Decimal { scale, fixed: None, .. } => decimal(self.bytes()?, *scale)?,
            DataType::Decimal { scale, fixed: Some(it), .. } => {
                decimal(self.take(it.size)?, *scale)?
            }
            DataType::Enum(known) => {
                let symbol = self.one_of(&known.symbols)?;
                self.symbol_bytes += symbol.len() as u64;
                if self.symbol_bytes > RECORD_SIZE.bytes() {
                    return Err(format!("the record is longer than {RECORD_SIZE}"));
                }
                Value::String(symbol.clone())
            }
            DataType::Bytes => Value::Bytes(self.bytes()?.to_vec()),
            DataType::Fixed(fixed) => Value::Bytes(self.take(fixed.size)?.to_vec()),
            DataType::Date => date(self.long()?)?,
            DataType::Time(unit) => Value::Time(unit.times(self.long()?)),
            DataType::Timestamp(unit) => Value::Timestamp(unit.times(self.long()?)),
            DataType::Array(item) => Value::Array(self.items(|this| this.value(item))?),
            DataType::Map(item) => {
                Value::Map(self.items(|this| Ok((this.text()?, this.value(item)?)))?)
            }
            DataType::Record(schema) => {
                let mut record = Record { schema: schema.clone(), values: Vec::new() };
                self.record(schema, &mut record)?;
                Value::Record(record)
            }
            _ => self.value(data_type)?,
        })
    }
}
