//! Changing a value in a record, whose schema follows the change.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{DataType, Field, Formats, Record, Schema, Text, Value};

pub(super) enum Replacement {
    /// It takes the field's type if it is written as a value of that type would be.
    Literal(Text),
    /// It keeps its type.
    Value(Value),
}

impl Replacement {
    /// The value, and its type unless `held` holds it.
    fn resolve(self, held: &DataType, old: &Value) -> (Value, Option<DataType>) {
        let value = match self {
            Self::Value(Value::Missing) => Value::Null,
            Self::Value(value) => value,
            Self::Literal(text) if held.members().contains(&DataType::String) => {
                Value::String(text)
            }
            Self::Literal(text) if text.is_empty() && old.is_null() && *held != DataType::Null => {
                Value::Null
            }
            Self::Literal(text) => {
                let is_exact = |it: &Value| Formats::NONE.text(it).is_ok_and(|again| again == text);
                Formats::NONE
                    .parse(&text, held)
                    .ok()
                    .filter(is_exact)
                    .unwrap_or(Value::String(text))
            }
        };
        let is_plain = matches!(value, Value::Null | Value::Boolean(_) | Value::String(_));
        if is_plain && held.admits(&value) {
            return (value, None);
        }
        let own = value.data_type();
        let is_held = held.members().contains(&own) || held.merge(&own) == *held;
        (value, (!is_held).then_some(own))
    }
}

/// A schema, a field as it has become, and the schema with that.
type Change = (Arc<Schema>, Text, DataType, Arc<Schema>);

/// Remembers how schemas changed, since most records change alike.
#[derive(Default)]
pub(super) struct Editor(Mutex<Vec<Change>>);

impl Editor {
    const MOST_CHANGES: usize = 64;

    fn retype(&self, record: &mut Record, name: &str, data_type: DataType) {
        let mut changes = self.0.lock();
        let is_same = |(from, field, to, _): &&Change| {
            Arc::ptr_eq(from, &record.schema) && field == name && *to == data_type
        };
        if let Some((.., known)) = changes.iter().find(is_same) {
            record.schema = known.clone();
            return;
        }
        let mut fields = record.schema.fields().to_vec();
        match record.schema.position(name).map(|at| &mut fields[at]) {
            Some(field) if data_type == DataType::Null => {
                field.data_type = field.data_type.nullable()
            }
            Some(field) => {
                *field =
                    Field { aliases: field.aliases.clone(), ..Field::new(&field.name, &data_type) }
            }
            None => fields.push(Field::new(name, &data_type)),
        }
        let changed = record.schema.with_fields(fields);
        changes.truncate(Self::MOST_CHANGES - 1);
        let from = std::mem::replace(&mut record.schema, changed.clone());
        changes.insert(0, (from, name.into(), data_type, changed));
    }

    /// Replaces what lies at `positions` in `value`, or adds it there under the name `absent`.
    /// Returns the type that `value` then has, unless `held` still holds it.
    pub(super) fn set(
        &self,
        (value, held): (&mut Value, &DataType),
        (positions, absent): (&[u32], Option<&Text>),
        replacement: Replacement,
    ) -> Option<DataType> {
        let (at, deeper) = match (positions.split_first(), absent, &mut *value) {
            (Some((at, rest)), ..) => (*at as usize, (rest, absent)),
            (None, Some(name), Value::Record(record)) => {
                let (added, own) = replacement.resolve(&DataType::Null, &Value::Missing);
                self.retype(record, name, own.unwrap_or(DataType::Null));
                record.values.resize_with(record.schema.fields().len(), Value::default);
                *record.values.get_mut(record.schema.position(name)?)? = added;
                return Some(DataType::Record(record.schema.clone()));
            }
            (None, Some(name), Value::Map(entries)) => {
                entries.push((name.clone(), Value::Missing));
                (entries.len() - 1, (positions, None))
            }
            (None, Some(_), _) => return None,
            (None, None, value) => {
                let own;
                (*value, own) = replacement.resolve(held, value);
                return own;
            }
        };
        let is_array = matches!(value, Value::Array(_));
        let item = held.members().iter().find_map(|member| match member {
            DataType::Array(item) if is_array => Some(&**item),
            DataType::Map(item) if !is_array => Some(&**item),
            _ => None,
        });
        let item = item.unwrap_or(&DataType::Null);
        let widened = |own: DataType| Box::new(item.merge(&own));
        match value {
            Value::Record(record) => {
                let field = record.schema.fields().get(at)?;
                let own =
                    self.set((record.values.get_mut(at)?, &field.data_type), deeper, replacement)?;
                self.retype(record, &field.name.clone(), own);
                Some(DataType::Record(record.schema.clone()))
            }
            Value::Array(items) => self
                .set((items.get_mut(at)?, item), deeper, replacement)
                .map(widened)
                .map(DataType::Array),
            Value::Map(entries) => {
                let entry = &mut entries.get_mut(at)?.1;
                self.set((entry, item), deeper, replacement).map(widened).map(DataType::Map)
            }
            _ => None,
        }
    }
}
