//! Writing a schema in Avro's language.

use foldhash::{HashMap, HashSet};
use serde_json::{Value as Json, json};

use crate::error::{Quoted, in_field};
use crate::model::number::MOST_DIGITS;
use crate::{DataType, Field, Fixed, Formats, Schema, TimeUnit, Value};

impl Schema {
    /// The schema in Avro's language. A field whose name Avro does not allow gets `_` for each
    /// odd character, and its real name as an alias.
    pub fn to_avro(&self) -> Result<&str, String> {
        let print = || Ok(Printer::default().record(self, "nifiRecord")?.to_string());
        self.avro_text.get_or_init(print).as_deref().map_err(String::clone)
    }
}

fn legal(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_alphabetic() || c == '_') { "" } else { "_" };
    prefix.chars().chain(name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' })).collect()
}

#[derive(Default)]
struct Printer {
    /// The definition of each name so far, by the address of its type.
    names: HashMap<usize, String>,
    taken: HashSet<String>,
}

impl Printer {
    /// Defines a named type where it is first used, under a name that no other has.
    fn named<T>(
        &mut self,
        of: &T,
        name: &str,
        define: impl FnOnce(&mut Self) -> Result<Json, String>,
    ) -> Result<Json, String> {
        let address = std::ptr::from_ref(of).addr();
        if let Some(known) = self.names.get(&address) {
            return Ok(json!(known));
        }
        let mut name = name.to_owned();
        while !self.taken.insert(name.clone()) {
            name += &self.taken.len().to_string();
        }
        self.names.insert(address, name.clone());
        let mut json = define(self)?;
        let (namespace, name) = name.rsplit_once('.').unwrap_or(("", &name));
        (json["name"], json["namespace"]) = (json!(name), json!(namespace));
        Ok(json)
    }

    fn record(&mut self, schema: &Schema, name: &str) -> Result<Json, String> {
        let name = schema.name.clone().unwrap_or_else(|| format!("org.apache.nifi.{name}"));
        self.named(schema, &name, |this| {
            let (mut fields, mut names) = (Vec::new(), HashSet::default());
            for field in schema.fields() {
                let name = legal(&field.name);
                fields.push(this.field(field, &name).map_err(|it| in_field(&field.name, it))?);
                if let Some(name) = names.replace(name) {
                    return Err(format!("two fields would have the Avro name {}", Quoted(&name)));
                }
            }
            Ok(json!({"type": "record", "fields": fields}))
        })
    }

    fn field(&mut self, field: &Field, name: &str) -> Result<Json, String> {
        let mut json = json!({"name": name, "type": self.data_type(&field.data_type, name)?});
        let renamed = Some(&field.name).filter(|real| *real != name);
        let aliases: Vec<_> = field.aliases.iter().chain(renamed).map(|it| it.as_str()).collect();
        if !aliases.is_empty() {
            json["aliases"] = json!(aliases);
        }
        // A default must be of a union's first type.
        let default = field.default.as_ref().unwrap_or(&Value::Null);
        let first = field.data_type.members().first();
        let is_plain = matches!(
            first,
            Some(DataType::Null | DataType::Boolean | DataType::Int | DataType::Long)
                | Some(DataType::Float | DataType::Double | DataType::String | DataType::Enum(_))
        );
        if is_plain && first.is_some_and(|first| first.admits(default)) {
            let text = crate::json::to_text(default, Formats::NONE)?;
            json["default"] = serde_json::from_str(&text).map_err(|cause| cause.to_string())?;
        }
        Ok(json)
    }

    fn fixed(&mut self, fixed: &Fixed, mut json: Json) -> Result<Json, String> {
        (json["type"], json["size"]) = (json!("fixed"), json!(fixed.size));
        self.named(fixed, &fixed.name, |_| Ok(json))
    }

    fn data_type(&mut self, data_type: &DataType, field: &str) -> Result<Json, String> {
        let logical = |plain: &str, name: &str| json!({"type": plain, "logicalType": name});
        Ok(match data_type {
            DataType::Decimal { precision, .. } if *precision > MOST_DIGITS => {
                return Err(format!("its numbers need more than {MOST_DIGITS} digits"));
            }
            DataType::Decimal { precision, scale, fixed } => {
                let mut json = logical("bytes", "decimal");
                (json["precision"], json["scale"]) = (json!(precision), json!(scale));
                match fixed {
                    Some(fixed) => self.fixed(fixed, json)?,
                    None => json,
                }
            }
            DataType::Fixed(fixed) => self.fixed(fixed, json!({}))?,
            DataType::Enum(known) => {
                let symbols: Vec<_> = known.symbols.iter().map(|it| it.as_str()).collect();
                self.named(&**known, &known.name, |_| {
                    Ok(json!({"type": "enum", "symbols": symbols}))
                })?
            }
            DataType::Date => logical("int", "date"),
            DataType::Time(TimeUnit::Millis) => logical("int", "time-millis"),
            DataType::Time(_) => logical("long", "time-micros"),
            DataType::Timestamp(TimeUnit::Millis) => logical("long", "timestamp-millis"),
            DataType::Timestamp(TimeUnit::Micros) => logical("long", "timestamp-micros"),
            DataType::Timestamp(TimeUnit::Nanos) => logical("long", "timestamp-nanos"),
            DataType::Array(item) => {
                json!({"type": "array", "items": self.data_type(item, field)?})
            }
            DataType::Map(item) => json!({"type": "map", "values": self.data_type(item, field)?}),
            DataType::Record(schema) => self.record(schema, &format!("{field}Type"))?,
            DataType::Choice(members) => self.union(members, field)?,
            plain => json!(plain.to_string()),
        })
    }

    fn union(&mut self, members: &[DataType], field: &str) -> Result<Json, String> {
        let (mut union, mut kinds) = (Vec::new(), HashSet::default());
        for member in members {
            let json = self.data_type(member, field)?;
            let kind = [&json["name"], &json["type"], &json].into_iter().find_map(Json::as_str);
            if let Some(kind) = kinds.replace(kind.unwrap_or_default().to_owned()) {
                return Err(format!("it has two types that Avro stores as {kind}"));
            }
            union.push(json);
        }
        Ok(Json::Array(union))
    }
}
