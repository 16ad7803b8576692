//! The properties that all readers and writers share: where the schema comes from, and formats.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use stoplog_api::PropertyKind::{self, OneOf, Text, Unsupported};
use stoplog_api::{
    ComponentContext, FlowFile, LogLevel, ProcessError, PropertyDescriptor as Property,
    PropertyValue,
};

use crate::error::Quoted;
use crate::registry::SchemaRegistry;
use crate::{Formats, RecordError, Schema};

pub(crate) const BY_NAME: &str = "schema-name";
pub(crate) const BY_TEXT: &str = "schema-text-property";
pub(crate) const INFER: &str = "infer-schema";
const INHERIT: &str = "inherit-record-schema";
pub(crate) const IN_ATTRIBUTE: &str = "full-schema-attribute";
pub(crate) const NO_SCHEMA: &str = "no-schema";

pub(crate) const fn strategy(allowed: &'static [&'static str]) -> Property {
    Property::new("Schema Access Strategy", OneOf(allowed), "Where the schema comes from.")
        .default(allowed[0])
        .formerly(&["schema-access-strategy"])
}

pub(crate) const fn write_strategy(allowed: &'static [&'static str]) -> Property {
    Property::new("Schema Write Strategy", OneOf(allowed), "How the output tells its schema.")
        .default(allowed[0])
}

pub(crate) const WRITER_STRATEGY: Property = strategy(&[INHERIT, BY_NAME, BY_TEXT]);
pub(crate) const TEXT_WRITE_STRATEGY: Property =
    write_strategy(&[NO_SCHEMA, BY_NAME, IN_ATTRIBUTE]);
pub(crate) const REGISTRY: Property = Property::new(
    "Schema Registry",
    PropertyKind::Service(SchemaRegistry::INTERFACE),
    "Where `schema-name` looks.",
)
.formerly(&["schema-registry"]);
pub(crate) const NAME: Property = Property::new("Schema Name", Text, "The name for `schema-name`.")
    .default("${schema.name}")
    .expressions()
    .formerly(&["schema-name"]);
pub(crate) const TEXT: Property =
    Property::new("Schema Text", Text, "The Avro schema for `schema-text-property`.")
        .default("${avro.schema}")
        .expressions()
        .formerly(&["schema-text"]);

const NO_VERSIONS: PropertyKind = Unsupported("a registry has one schema for each name");
const NO_REFERENCES: PropertyKind = Unsupported("there is no client for outside schema registries");
pub(crate) const NO_CACHE: PropertyKind = Unsupported("schemas are cached without a service");
pub(crate) const VERSION: Property =
    Property::new("Schema Version", NO_VERSIONS, "The schema's version.")
        .formerly(&["schema-version"]);
pub(crate) const BRANCH: Property =
    Property::new("Schema Branch", NO_VERSIONS, "The schema's branch.")
        .formerly(&["schema-branch"]);
pub(crate) const REFERENCE_READER: Property =
    Property::new("Schema Reference Reader", NO_REFERENCES, "Reads a schema's identifier.")
        .formerly(&["schema-reference-reader"]);
pub(crate) const REFERENCE_WRITER: Property =
    Property::new("Schema Reference Writer", NO_REFERENCES, "Writes a schema's identifier.");
pub(crate) const PROTOCOL_VERSION: Property =
    Property::new("schema-protocol-version", NO_REFERENCES, "The version of such an identifier.")
        .default("1");
pub(crate) const CACHE: Property =
    Property::new("Schema Cache", NO_CACHE, "Keeps schemas for readers.")
        .formerly(&["schema-cache"]);

pub(crate) const DATE_FORMAT: Property =
    Property::new("Date Format", Text, "The Java pattern of dates, such as `yyyy-MM-dd`.");
pub(crate) const TIME_FORMAT: Property =
    Property::new("Time Format", Text, "The Java pattern of times of day.");
pub(crate) const TIMESTAMP_FORMAT: Property =
    Property::new("Timestamp Format", Text, "The Java pattern of timestamps.");

/// A property's value without a FlowFile. One that is not set is empty.
pub(crate) fn text_of(
    context: &dyn ComponentContext,
    of: &Property,
) -> Result<String, ProcessError> {
    Ok(context.parse(of.name)?.unwrap_or_default())
}

impl Formats {
    pub(crate) fn of(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let pattern = |property: &Property| match text_of(context, property)?.as_str() {
            "" => Ok(None),
            _ => context.parse(property.name),
        };
        Ok(Self {
            date: pattern(&DATE_FORMAT)?,
            time: pattern(&TIME_FORMAT)?,
            timestamp: pattern(&TIMESTAMP_FORMAT)?,
        })
    }
}

/// Schemas by their Avro text, so that each is parsed once.
#[derive(Default)]
pub(crate) struct ParsedSchemas(Mutex<(HashMap<String, Arc<Schema>>, usize)>);

impl ParsedSchemas {
    const MOST_TEXT: usize = 512 * 1024;

    pub(crate) fn get(&self, text: &str) -> Result<Arc<Schema>, String> {
        if let Some(known) = self.0.lock().0.get(text) {
            return Ok(known.clone());
        }
        let schema = Arc::new(Schema::from_avro(text)?);
        let (schemas, size) = &mut *self.0.lock();
        *size += text.len();
        if *size > Self::MOST_TEXT {
            schemas.clear();
            *size = text.len();
        }
        schemas.insert(text.to_owned(), schema.clone());
        Ok(schema)
    }
}

/// The last few schemas that were made from data. Handing out the same one again lets all that was
/// worked out for it be reused.
#[derive(Default)]
pub(crate) struct RecentSchemas(Mutex<Vec<Arc<Schema>>>);

impl RecentSchemas {
    const MOST: usize = 8;

    pub(crate) fn of(&self, fields: Vec<crate::Field>) -> Arc<Schema> {
        let mut recent = self.0.lock();
        if let Some(known) = recent.iter().find(|known| known.fields() == fields) {
            return known.clone();
        }
        recent.truncate(Self::MOST - 1);
        recent.insert(0, Arc::new(Schema::new(fields)));
        recent[0].clone()
    }
}

enum Source {
    /// The data or, for a writer, the reader.
    Data,
    Text(Arc<dyn PropertyValue>),
    Name(Arc<dyn PropertyValue>, SchemaRegistry),
}

/// Finds the schema that a service's properties give.
pub(crate) struct SchemaAccess {
    source: Source,
    pub(crate) parsed: ParsedSchemas,
    context: Arc<dyn ComponentContext>,
    left_out: Mutex<HashSet<crate::Text>>,
}

impl SchemaAccess {
    const MOST_WARNINGS: usize = 20;

    pub(crate) fn of(context: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let parsed = ParsedSchemas::default();
        let source = match text_of(&**context, &WRITER_STRATEGY)?.as_str() {
            BY_TEXT => {
                let text = context.required(TEXT.name)?;
                let checked = text.constant().map(|text| parsed.get(text)).transpose();
                checked.map_err(|cause| ProcessError::property(TEXT.name, cause))?;
                Source::Text(text)
            }
            BY_NAME => {
                let registry = context.service(REGISTRY.name).and_then(|it| it.get().cloned());
                let needed = || ProcessError::property(REGISTRY.name, "'schema-name' needs one");
                Source::Name(context.required(NAME.name)?, registry.ok_or_else(needed)?)
            }
            _ => Source::Data,
        };
        Ok(Self { source, parsed, context: context.clone(), left_out: Mutex::default() })
    }

    pub(crate) fn is_given(&self) -> bool {
        !matches!(self.source, Source::Data)
    }

    /// The schema for a FlowFile, unless it is to come from the data.
    pub(crate) fn given(&self, flowfile: &FlowFile) -> Result<Option<Arc<Schema>>, RecordError> {
        let (property, found) = match &self.source {
            Source::Data => return Ok(None),
            Source::Text(text) => (TEXT.name, self.parsed.get(&text.evaluate(Some(flowfile))?)),
            Source::Name(name, registry) => {
                (NAME.name, registry.get(&name.evaluate(Some(flowfile))?))
            }
        };
        Ok(Some(found.map_err(|cause| ProcessError::property(property, cause))?))
    }

    /// The schema to write, given that of the records at hand.
    pub(crate) fn for_writing(
        &self,
        flowfile: &FlowFile,
        read: &Arc<Schema>,
    ) -> Result<Arc<Schema>, RecordError> {
        let Some(given) = self.given(flowfile)? else { return Ok(read.clone()) };
        self.compare(read, &given);
        Ok(given)
    }

    /// Warns of the fields of `found`, at any level, for which `given` has no place.
    pub(crate) fn compare(&self, found: &Schema, given: &Schema) {
        fn record(data_type: &crate::DataType) -> Option<&Schema> {
            match data_type.non_null() {
                crate::DataType::Record(schema) => Some(schema),
                crate::DataType::Array(item) | crate::DataType::Map(item) => record(item),
                _ => None,
            }
        }
        for field in found.fields() {
            let mut names = [&field.name].into_iter().chain(&field.aliases);
            let Some(at) = names.find_map(|name| given.position(name)) else {
                self.leave_out(&field.name);
                continue;
            };
            if let Some(nested) =
                record(&field.data_type).zip(record(&given.fields()[at].data_type))
            {
                self.compare(nested.0, nested.1);
            }
        }
    }

    /// Warns, once for each name, that the given schema has no place for a field of the data.
    pub(crate) fn leave_out(&self, name: &str) {
        let mut known = self.left_out.lock();
        if known.len() < Self::MOST_WARNINGS && !known.contains(name) {
            known.insert(name.into());
            let message =
                format_args!("the schema has no field {}, so it is left out", Quoted(name));
            self.context.log(LogLevel::Warn, &message);
        }
    }
}

/// The attributes that a writer sets.
pub(crate) struct Labels {
    mime_type: &'static str,
    strategy: String,
}

impl Labels {
    pub(crate) fn of(
        context: &dyn ComponentContext,
        mime_type: &'static str,
    ) -> Result<Self, ProcessError> {
        Ok(Self { mime_type, strategy: text_of(context, &TEXT_WRITE_STRATEGY)? })
    }

    pub(crate) fn attributes<'a>(
        &self,
        schema: &'a Schema,
    ) -> Result<Vec<(&'a str, &'a str)>, RecordError> {
        let mut attributes = Vec::with_capacity(2);
        attributes.push((FlowFile::MIME_TYPE, self.mime_type));
        match self.strategy.as_str() {
            IN_ATTRIBUTE => attributes.push(("avro.schema", schema.to_avro()?)),
            BY_NAME => {
                let nameless =
                    "'Schema Write Strategy' is 'schema-name', but the schema has no name";
                let in_avro = || schema.name.as_deref()?.rsplit('.').next();
                let name = schema.registered_as.as_deref().or_else(in_avro);
                attributes.push(("schema.name", name.ok_or_else(|| nameless.to_owned())?));
            }
            _ => {}
        }
        Ok(attributes)
    }
}
