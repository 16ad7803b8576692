//! A query's rows as records.

use std::sync::Arc;

use jiff::civil;
use jiff::tz::TimeZone;
use stoplog_record::{DataType, Field, Formats, Quoted, Schema, TimeUnit, Value};

use crate::table::Kind;
use crate::time::{EPOCH, Moment};

pub(super) struct Typing<'a> {
    pub(super) zone: &'a TimeZone,
    pub(super) has_logical_types: bool,
    pub(super) normalizes: bool,
    /// The precision and scale of a decimal that has none.
    pub(super) default_decimal: (u32, i32),
}

fn normalized(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    let legal = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    prefix.chars().chain(legal).collect()
}

impl Typing<'_> {
    fn data_type(&self, kind: &Kind) -> DataType {
        use DataType::*;
        let unit = |digits| if digits <= 3 { TimeUnit::Millis } else { TimeUnit::Micros };
        match *kind {
            Kind::Boolean => Boolean,
            Kind::Int => Int,
            Kind::Long => Long,
            Kind::Float => Float,
            Kind::Double => Double,
            Kind::Bytes => Bytes,
            Kind::Text(_) => String,
            Kind::Array(ref item) => Array(Box::new(self.data_type(item).nullable())),
            Kind::Any | Kind::Numeric => Choice(vec![Null, Long, Double, String, Bytes]),
            _ if !self.has_logical_types => String,
            Kind::Decimal(size) => {
                let (precision, scale) = size.unwrap_or(self.default_decimal);
                // PostgreSQL's scale may be negative, or over the precision.
                let precision = precision.saturating_add_signed((-scale).max(0));
                let scale = scale.max(0) as u32;
                Decimal { precision: precision.max(scale).max(1), scale, fixed: None }
            }
            Kind::Date => Date,
            Kind::Time(digits) => Time(unit(digits)),
            Kind::Timestamp(digits) | Kind::Instant(digits) => Timestamp(unit(digits)),
        }
    }

    pub(super) fn schema(&self, columns: &[(String, Kind)]) -> Result<Arc<Schema>, String> {
        let field = |(name, kind): &(String, Kind)| {
            let name = if self.normalizes { normalized(name) } else { name.clone() };
            let data_type = self.data_type(kind);
            match data_type {
                // Making it nullable would merge its kinds of number.
                DataType::Choice(_) => Field { data_type, ..Field::new(&name, &DataType::Null) },
                _ => Field::new(&name, &data_type),
            }
        };
        let schema = Schema::new(columns.iter().map(field).collect());
        let mut names = schema.fields().iter().map(|field| &field.name).enumerate();
        match names.find(|(at, name)| schema.position(name) != Some(*at)) {
            Some((_, name)) => Err(format!("two columns are named {}; use AS", Quoted(name))),
            None => Ok(Arc::new(schema)),
        }
    }

    /// Gives a value the type of its field.
    #[inline]
    pub(super) fn convert(&self, value: Value, data_type: &DataType) -> Result<Value, String> {
        let (data_type, formats) = (data_type.non_null(), Formats::default());
        Ok(match (data_type, value) {
            (_, Value::Null) => Value::Null,
            (DataType::Choice(_), value) | (DataType::String, value @ Value::String(_)) => value,
            (DataType::Array(item), Value::Array(items)) => {
                let items = items.into_iter().map(|value| self.convert(value, item));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            (DataType::Float, Value::String(text)) if let Ok(number) = text.parse() => {
                Value::Float(number)
            }
            (DataType::Double, Value::String(text)) if let Ok(number) = text.parse() => {
                Value::Double(number)
            }
            (DataType::Boolean, Value::Integer(bit @ 0..=1)) => Value::Boolean(bit == 1),
            (DataType::Date | DataType::Time(_) | DataType::Timestamp(_), Value::String(text)) => {
                self.temporal(&text, data_type).ok_or_else(|| {
                    format!(
                        "{} does not fit the type {data_type}; select it as text",
                        Quoted(&text)
                    )
                })?
            }
            (_, value) => formats.convert(value, data_type)?,
        })
    }

    fn temporal(&self, text: &str, data_type: &DataType) -> Option<Value> {
        let moment = || Moment::of(&Value::String(text.into())).ok();
        Some(match data_type {
            DataType::Date => Value::Date(moment()?.wall(self.zone).duration_since(EPOCH)),
            DataType::Time(_) => {
                Value::Time(text.parse::<civil::Time>().ok()?.duration_since(civil::Time::MIN))
            }
            _ => Value::Timestamp(moment()?.instant(self.zone).ok()?.as_duration()),
        })
    }
}
