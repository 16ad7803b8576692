use std::sync::Arc;

use jiff::SignedDuration;

use super::number::Digits;
use super::{DataType, Schema, TimeUnit};

/// A string that needs no allocation up to 24 bytes.
pub type Text = compact_str::CompactString;

/// What a field holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    /// The input did not mention the field.
    #[default]
    Missing,
    /// The input said that it has no value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// Any other number that came as digits, spelt as it came, in JSON's syntax.
    Number(Text),
    /// A number that came as 32 bits.
    Float(f32),
    /// A number that came as 64 bits.
    Double(f64),
    /// Text.
    String(Text),
    /// Bytes.
    Bytes(Vec<u8>),
    /// The time from 1970-01-01 to the start of a day.
    Date(SignedDuration),
    /// The time since midnight.
    Time(SignedDuration),
    /// The time since 1970-01-01T00:00Z.
    Timestamp(SignedDuration),
    /// A list.
    Array(Vec<Value>),
    /// Named values that have no schema of their own, in the order in which they came.
    Map(Vec<(Text, Value)>),
    /// A nested record.
    Record(Record),
}

impl Value {
    /// Whether it is [`Null`](Self::Null) or [`Missing`](Self::Missing).
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::Missing)
    }

    /// The number that `text`, in JSON's syntax, spells.
    pub(crate) fn number(text: &str) -> Self {
        match text.parse() {
            Ok(whole) if text != "-0" => Self::Integer(whole),
            _ => Self::Number(text.into()),
        }
    }

    /// Becomes this string, in the memory of the one that it was if that is not much.
    #[inline]
    pub(crate) fn set_text(&mut self, text: &str) {
        match self {
            Self::String(old) if old.is_heap_allocated() && old.capacity() <= 1024 => {
                old.clear();
                old.push_str(text);
            }
            _ => *self = Self::String(text.into()),
        }
    }

    /// The nearest double, if it is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Integer(whole) => Some(*whole as f64),
            Self::Number(text) => text.parse().ok(),
            // By way of its digits, so that 0.1 stays 0.1.
            Self::Float(number) => compact_str::format_compact!("{number:e}").parse().ok(),
            Self::Double(number) => Some(*number),
            _ => None,
        }
    }

    /// The narrowest type that holds it.
    pub(crate) fn data_type(&self) -> DataType {
        let of_all = |values: &mut dyn Iterator<Item = &Self>| {
            Box::new(values.fold(DataType::Null, |all, value| all.merge(&value.data_type())))
        };
        match self {
            Self::Missing | Self::Null => DataType::Null,
            Self::Boolean(_) => DataType::Boolean,
            Self::Integer(whole) if i32::try_from(*whole).is_ok() => DataType::Int,
            Self::Integer(_) => DataType::Long,
            Self::Number(text) => match Digits::parse(text) {
                Some(digits) if !digits.fits_double(text) => {
                    DataType::decimal(digits.whole_digits(), digits.scale())
                }
                _ => DataType::Double,
            },
            Self::Float(_) => DataType::Float,
            Self::Double(_) => DataType::Double,
            Self::String(_) => DataType::String,
            Self::Bytes(_) => DataType::Bytes,
            Self::Date(_) => DataType::Date,
            Self::Time(time) => DataType::Time(TimeUnit::of(*time)),
            Self::Timestamp(time) => DataType::Timestamp(TimeUnit::of(*time)),
            Self::Array(items) => DataType::Array(of_all(&mut items.iter())),
            Self::Map(entries) => DataType::Map(of_all(&mut entries.iter().map(|(_, it)| it))),
            Self::Record(record) => DataType::Record(record.schema.clone()),
        }
    }
}

/// One value for each field of a schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// Its fields.
    pub schema: Arc<Schema>,
    /// Their values, in the schema's order.
    pub values: Vec<Value>,
}

impl Record {
    /// A record in which every field is missing.
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { values: vec![Value::Missing; schema.fields().len()], schema }
    }

    /// The value of the field with this name or alias.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(self.schema.position(name)?)
    }

    /// Makes it like [`new`](Self::new), and keeps its allocation.
    pub fn reset(&mut self, schema: &Arc<Schema>) {
        if !Arc::ptr_eq(&self.schema, schema) {
            self.schema = schema.clone();
        }
        self.values.clear();
        self.values.resize_with(schema.fields().len(), Value::default);
    }

    /// Gives each missing field its default, if it has one.
    pub(crate) fn fill_defaults(&mut self) {
        for &position in self.schema.defaulted() {
            if let (Value::Missing, Some(default)) =
                (&self.values[position], &self.schema.fields()[position].default)
            {
                self.values[position] = default.clone();
            }
        }
    }
}
