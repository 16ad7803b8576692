//! Reading JSON into values.

use std::sync::Arc;

use super::lexer::{Lexer, Options, Token};
use crate::access::SchemaAccess;
use crate::error::{Quoted, in_field};
use crate::limits::Allowance;
use crate::window::Stop;
use crate::{DataType, Formats, Record, Schema, Value};

pub(super) struct Builder<'a, 'b> {
    pub(super) lexer: &'b mut Lexer<'a>,
    pub(super) formats: &'b Formats,
    /// Told of the members that the schema lacks.
    pub(super) access: Option<&'b SchemaAccess>,
    pub(super) allowance: Allowance,
}

/// The one member of a type for which `pick` gives something.
#[inline]
fn only<'a, T>(data_type: &'a DataType, pick: impl Fn(&'a DataType) -> Option<T>) -> Option<T> {
    let mut picked = data_type.members().iter().filter_map(pick);
    picked.next().filter(|_| picked.next().is_none())
}

impl Builder<'_, '_> {
    #[inline]
    fn allow(&mut self, values: usize) -> Result<(), Stop> {
        self.allowance.take(values).map_err(|cause| self.lexer.fault(cause))
    }

    /// Reads an object whose bracket has been read.
    pub(super) fn record(&mut self, schema: &Arc<Schema>, record: &mut Record) -> Result<(), Stop> {
        self.allow(schema.fields().len())?;
        record.reset(schema);
        let mut guess = 0;
        while let Some(name) = self.lexer.member()? {
            let Some(at) = schema.position_near(&name, guess) else {
                self.access.inspect(|access| access.leave_out(&name));
                self.lexer.skip()?;
                continue;
            };
            if !matches!(record.values[at], Value::Missing) {
                return Err(self
                    .lexer
                    .fault(format!("an object has the name {} twice", Quoted(&name))));
            }
            record.values[at] = self.value(&name, &schema.fields()[at].data_type)?;
            guess = at + 1;
        }
        record.fill_defaults();
        Ok(())
    }

    #[inline]
    fn value(&mut self, name: &str, data_type: &DataType) -> Result<Value, Stop> {
        let value = match self.lexer.token()? {
            Token::Null => return Ok(Value::Null),
            Token::Array => return self.array(name, data_type),
            Token::Object => return self.object(name, data_type),
            scalar => self.untyped(scalar)?,
        };
        if data_type.non_null().admits(&value) {
            Ok(value)
        } else {
            self.convert(value, name, data_type)
        }
    }

    fn convert(&self, value: Value, name: &str, data_type: &DataType) -> Result<Value, Stop> {
        // Exports from tables have this for a number or a date that is not there.
        if matches!(&value, Value::String(text) if text.is_empty()) {
            return Ok(Value::Null);
        }
        self.formats.convert(value, data_type).map_err(|it| self.lexer.fault(in_field(name, it)))
    }

    fn array(&mut self, name: &str, data_type: &DataType) -> Result<Value, Stop> {
        let item = only(data_type, |member| match member {
            DataType::Array(item) => Some(item),
            _ => None,
        });
        let Some(item) = item else {
            let value = self.untyped(Token::Array)?;
            return self.convert(value, name, data_type);
        };
        let mut items = Vec::new();
        while self.lexer.element()? {
            self.allow(1)?;
            items.push(self.value(name, item)?);
        }
        Ok(Value::Array(items))
    }

    fn object(&mut self, name: &str, data_type: &DataType) -> Result<Value, Stop> {
        let is_object = |it: &&DataType| matches!(it, DataType::Record(_) | DataType::Map(_));
        if let Some(DataType::Record(schema)) = only(data_type, |it| Some(it).filter(is_object)) {
            let mut record = Record { schema: schema.clone(), values: Vec::new() };
            self.record(schema, &mut record)?;
            return Ok(Value::Record(record));
        }
        let value = self.untyped(Token::Object)?;
        self.convert(value, name, data_type)
    }

    /// The value that begins with `token`, with maps for objects.
    #[inline]
    fn untyped(&mut self, token: Token<'_>) -> Result<Value, Stop> {
        Ok(match token {
            Token::Null => Value::Null,
            Token::Boolean(truth) => Value::Boolean(truth),
            Token::Number(text, syntax) if syntax.is_whole() => Value::number(text),
            Token::Number(text, _) => Value::Number(text.into()),
            Token::String(text) => Value::String(text.into()),
            Token::Array => self.untyped_array()?,
            Token::Object => self.untyped_object()?,
        })
    }

    fn next_untyped(&mut self) -> Result<Value, Stop> {
        self.allow(1)?;
        let token = self.lexer.token()?;
        self.untyped(token)
    }

    fn untyped_array(&mut self) -> Result<Value, Stop> {
        let mut items = Vec::new();
        while self.lexer.element()? {
            items.push(self.next_untyped()?);
        }
        Ok(Value::Array(items))
    }

    fn untyped_object(&mut self) -> Result<Value, Stop> {
        let mut entries = Vec::new();
        while let Some(name) = self.lexer.member()? {
            entries.push((name.into(), self.next_untyped()?));
        }
        Ok(Value::Map(entries))
    }
}

/// The one JSON value that `text` is, with maps for objects.
pub(crate) fn from_text(text: &str) -> Result<Value, String> {
    let mut lexer =
        Lexer::new((text, true), Options { is_lenient: false, longest_string: usize::MAX });
    let (formats, allowance) = (Formats::NONE, Allowance::new());
    let value = Builder { lexer: &mut lexer, formats, access: None, allowance }.next_untyped();
    let whole = value.and_then(|value| match lexer.peek_or_end()? {
        Some(_) => Err(lexer.expected("the end")),
        None => Ok(value),
    });
    whole.map_err(|stop| match stop {
        Stop::More => format!("the JSON {} ends too soon", Quoted(text)),
        Stop::Fault(fault) => fault.1,
    })
}
