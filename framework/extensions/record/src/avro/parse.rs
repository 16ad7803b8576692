//! Reading a schema in Avro's language.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value as Json;

use crate::error::{Quoted, in_field};
use crate::limits::{MOST_DEPTH, MOST_FIELDS};
use crate::model::number::MOST_DIGITS;
use crate::{DataType, Enumeration, Field, Fixed, Formats, Schema, Text, TimeUnit, Value};

/// The most text of one schema.
pub(super) const LONGEST: usize = 1 << 20;

impl Schema {
    /// Reads the schema of a record from Avro's language.
    pub fn from_avro(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the schema is empty".to_owned());
        } else if text.len() > LONGEST {
            return Err(format!("the schema is longer than {LONGEST} bytes"));
        }
        let json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| format!("the schema is not JSON: {cause}"))?;
        let parsed = Parser::default().data_type(&json, "", 0);
        match parsed.map_err(|cause| format!("in the schema: {cause}"))? {
            DataType::Record(schema) => {
                let mut schema = Arc::unwrap_or_clone(schema);
                schema.avro_text = Ok(json.to_string()).into();
                Ok(schema)
            }
            other => Err(format!("the schema must be of a record, not of {other}")),
        }
    }
}

struct Named {
    data_type: DataType,
    fields: usize,
    depth: usize,
}

#[derive(Default)]
struct Parser {
    /// `None` while the type is being defined.
    named: HashMap<String, Option<Named>>,
    /// Counts those of a named type each time that it is used.
    fields: usize,
    deepest: usize,
}

fn text<'a>(json: &'a Json, key: &str) -> Result<&'a str, String> {
    json[key].as_str().ok_or_else(|| format!("'{key}' must be a string"))
}

fn texts(json: &Json, key: &str) -> Option<Vec<Text>> {
    json[key].as_array()?.iter().map(|it| it.as_str().map(Text::from)).collect()
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

/// A logical type that is not valid counts as its plain type, as the specification says.
fn logical(json: &Json, plain: DataType) -> DataType {
    let decimal = |fixed: Option<&Arc<Fixed>>| {
        let precision =
            json["precision"].as_u64().filter(|it| (1..=MOST_DIGITS.into()).contains(it))?;
        let scale = Some(json["scale"].as_u64().unwrap_or(0)).filter(|it| *it <= precision)?;
        Some(DataType::Decimal {
            precision: precision as u32,
            scale: scale as u32,
            fixed: fixed.cloned(),
        })
    };
    match (json["logicalType"].as_str().unwrap_or_default(), &plain) {
        ("date", DataType::Int) => DataType::Date,
        ("time-millis", DataType::Int) => DataType::Time(TimeUnit::Millis),
        ("time-micros", DataType::Long) => DataType::Time(TimeUnit::Micros),
        ("timestamp-millis", DataType::Long) => DataType::Timestamp(TimeUnit::Millis),
        ("timestamp-micros", DataType::Long) => DataType::Timestamp(TimeUnit::Micros),
        ("timestamp-nanos", DataType::Long) => DataType::Timestamp(TimeUnit::Nanos),
        ("decimal", DataType::Bytes) => decimal(None).unwrap_or(plain),
        ("decimal", DataType::Fixed(fixed)) => decimal(Some(fixed)).unwrap_or(plain),
        _ => plain,
    }
}

impl Parser {
    fn grow(&mut self, fields: usize, depth: usize) -> Result<(), String> {
        (self.fields, self.deepest) = (self.fields + fields, self.deepest.max(depth));
        match self.fields > MOST_FIELDS || depth > MOST_DEPTH {
            true => Err(format!("it has more than {MOST_FIELDS} fields or {MOST_DEPTH} levels")),
            false => Ok(()),
        }
    }

    fn data_type(
        &mut self,
        json: &Json,
        namespace: &str,
        depth: usize,
    ) -> Result<DataType, String> {
        self.grow(0, depth)?;
        let kind = match json {
            Json::String(name) => return self.by_name(name, namespace, depth),
            Json::Array(members) if members.iter().any(Json::is_array) => {
                return Err("a union cannot hold a union".to_owned());
            }
            Json::Array(members) => {
                self.grow(members.len().saturating_sub(2), depth)?;
                let members = members.iter().map(|it| self.data_type(it, namespace, depth));
                return members.collect::<Result<_, _>>().map(DataType::Choice);
            }
            Json::Object(_) => text(json, "type")?,
            _ => return Err("a type must be a name, an object or a list".to_owned()),
        };
        Ok(match kind {
            "array" => {
                DataType::Array(Box::new(self.data_type(&json["items"], namespace, depth + 1)?))
            }
            "map" => {
                DataType::Map(Box::new(self.data_type(&json["values"], namespace, depth + 1)?))
            }
            "record" | "error" | "enum" | "fixed" => self.define(json, kind, namespace, depth)?,
            _ => logical(json, self.by_name(kind, namespace, depth)?),
        })
    }

    fn by_name(&mut self, name: &str, namespace: &str, depth: usize) -> Result<DataType, String> {
        Ok(match name {
            "null" => DataType::Null,
            "boolean" => DataType::Boolean,
            "int" => DataType::Int,
            "long" => DataType::Long,
            "float" => DataType::Float,
            "double" => DataType::Double,
            "bytes" => DataType::Bytes,
            "string" => DataType::String,
            _ => match self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(name))
            {
                Some(Some(named)) => {
                    let data_type = named.data_type.clone();
                    self.grow(named.fields, depth + named.depth)?;
                    data_type
                }
                Some(None) => {
                    return Err(format!("{} holds itself, which is not supported", Quoted(name)));
                }
                None => return Err(format!("there is no type {}", Quoted(name))),
            },
        })
    }

    fn define(
        &mut self,
        json: &Json,
        kind: &str,
        outer: &str,
        depth: usize,
    ) -> Result<DataType, String> {
        let name = full_name(text(json, "name")?, json["namespace"].as_str().unwrap_or(outer));
        if self.named.insert(name.clone(), None).is_some() {
            return Err(format!("the type {} is defined twice", Quoted(&name)));
        }
        let (fields_before, deepest_before) =
            (self.fields, std::mem::replace(&mut self.deepest, depth));
        let data_type = match kind {
            "enum" => {
                let symbols =
                    texts(json, "symbols").ok_or("'symbols' must be a list of strings")?;
                DataType::Enum(Arc::new(Enumeration { name: name.clone(), symbols }))
            }
            "fixed" => {
                let size = json["size"].as_u64().filter(|size| *size <= LONGEST as u64);
                let size = size.ok_or("'size' must be a whole number, up to 1 MB")? as usize;
                logical(json, DataType::Fixed(Arc::new(Fixed { name: name.clone(), size })))
            }
            _ => DataType::Record(Arc::new(self.record(json, &name, depth + 1)?)),
        };
        let (fields, depth) = (self.fields - fields_before, self.deepest - depth);
        self.deepest = self.deepest.max(deepest_before);
        self.named.insert(name, Some(Named { data_type: data_type.clone(), fields, depth }));
        Ok(data_type)
    }

    fn record(&mut self, json: &Json, name: &str, depth: usize) -> Result<Schema, String> {
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let mut fields = Vec::new();
        for field in json["fields"].as_array().ok_or("'fields' must be a list")? {
            let name = text(field, "name")?;
            self.grow(1, depth)?;
            let data_type = self
                .data_type(&field["type"], namespace, depth)
                .map_err(|it| in_field(name, it))?;
            let default = field.get("default").map(|json| default(json, &data_type));
            let default =
                default.transpose().map_err(|it| in_field(name, format!("its default {it}")))?;
            let aliases = texts(field, "aliases").unwrap_or_default();
            fields.push(Field { name: name.into(), data_type, default, aliases });
        }
        let mut schema = Schema::new(fields);
        if let Some(name) = schema.repeated_name() {
            return Err(format!("there are two fields {}", Quoted(name)));
        }
        schema.name = Some(name.to_owned());
        Ok(schema)
    }
}

fn default(json: &Json, data_type: &DataType) -> Result<Value, String> {
    Ok(match (data_type.non_null(), json.as_i64(), json.as_str()) {
        (DataType::Date, Some(days), _) => super::decode::date(days)?,
        (DataType::Time(unit), Some(count), _) => Value::Time(unit.times(count)),
        (DataType::Timestamp(unit), Some(count), _) => Value::Timestamp(unit.times(count)),
        // Each character stands for one byte.
        (DataType::Bytes | DataType::Fixed(_), _, Some(text)) => {
            Value::Bytes(text.chars().map(|byte| byte as u8).collect())
        }
        (DataType::Decimal { scale, .. }, _, Some(text)) => super::decode::decimal(
            &text.chars().map(|byte| byte as u8).collect::<Vec<_>>(),
            *scale,
        )?,
        _ => Formats::NONE.convert(crate::json::from_text(&json.to_string())?, data_type)?,
    })
}
