use std::sync::Arc;

use stoplog_api::PropertyKind::{self, Boolean, OneOf, Text};
use stoplog_api::{
    ComponentContext, DataSize, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::lexer::{Lexer, Options};
use super::shape::{Inference, Members};
use super::values::Builder;
use crate::access::{self, RecentSchemas, SchemaAccess, text_of};
use crate::error::Quoted;
use crate::limits::Allowance;
use crate::window::{Stop, Window};
use crate::{
    DataType, Formats, Place, ReaderFactory, ReaderService, Record, RecordError, RecordReader,
    Schema, Stream,
};

const START: Property = Property::new(
    "Starting Field Strategy",
    OneOf(&["ROOT_NODE", "NESTED_FIELD"]),
    "Whether the records are at the top, or in the first field that has `Starting Field Name`.",
)
.default("ROOT_NODE")
.formerly(&["starting-field-strategy"]);
const START_NAME: Property =
    Property::new("Starting Field Name", Text, "The field that holds the records.")
        .formerly(&["starting-field-name"]);
const APPLICATION: Property = Property::new(
    "Schema Application Strategy",
    OneOf(&["SELECTED_PART", "WHOLE_JSON"]),
    "Whether a given schema is that of the starting field or of the whole document.",
)
.default("SELECTED_PART")
.formerly(&["schema-application-strategy"]);
const LONGEST: Property =
    Property::new("Max String Length", PropertyKind::DataSize, "The longest string.")
        .default("20 MB");
const PARSING: Property = Property::new(
    "Parsing Strategy",
    OneOf(&["STANDARD", "LENIENT"]),
    "`LENIENT` allows comments, and a comma before a closing bracket.",
)
.default("STANDARD");
const COMMENTS: Property =
    Property::new("Allow Comments", Boolean, "The older way to ask for `LENIENT`.")
        .default("false");

const PROPERTIES: &[Property] = &[
    access::strategy(&[access::INFER, access::BY_NAME, access::BY_TEXT]),
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    access::DATE_FORMAT,
    access::TIME_FORMAT,
    access::TIMESTAMP_FORMAT,
    START,
    START_NAME,
    APPLICATION,
    LONGEST,
    PARSING,
    COMMENTS,
    access::VERSION,
    access::BRANCH,
    access::REFERENCE_READER,
    Property::new("Schema Inference Cache", access::NO_CACHE, "Keeps inferred schemas.")
        .formerly(&["schema-inference-cache"]),
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.json.JsonTreeReader",
        description: "Reads JSON objects as records: in an array, or one after another.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[ReaderService::INTERFACE],
        enable: Arc::new(|context| {
            Ok(Arc::new(ReaderService(Arc::new(Json(Arc::new(Settings::of(&context)?))))))
        }),
    }
}

struct Settings {
    access: SchemaAccess,
    recent: RecentSchemas,
    formats: Formats,
    options: Options,
    starting_field: Option<String>,
    is_schema_of_whole: bool,
}

impl Settings {
    fn of(shared: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let context = &**shared;
        let is_nested = text_of(context, &START)? == "NESTED_FIELD";
        Ok(Self {
            access: SchemaAccess::of(shared)?,
            recent: RecentSchemas::default(),
            formats: Formats::of(context)?,
            options: Options {
                is_lenient: text_of(context, &PARSING)? == "LENIENT"
                    || context.parse_required(COMMENTS.name)?,
                longest_string: context.parse_required::<DataSize>(LONGEST.name)?.bytes() as usize,
            },
            starting_field: is_nested
                .then(|| context.parse_required(START_NAME.name))
                .transpose()?,
            is_schema_of_whole: text_of(context, &APPLICATION)? == "WHOLE_JSON",
        })
    }
}

/// The records in the first field of this name, at any level.
fn nested(data_type: &DataType, name: &str, is_found: bool) -> Option<Arc<Schema>> {
    data_type.members().iter().find_map(|member| match member {
        DataType::Array(item) => nested(item, name, is_found),
        DataType::Record(schema) if is_found => Some(schema.clone()),
        DataType::Record(schema) => {
            schema.fields().iter().find_map(|it| nested(&it.data_type, name, it.name == name))
        }
        _ => None,
    })
}

struct Json(Arc<Settings>);

impl ReaderFactory for Json {
    fn schema(
        &self,
        flowfile: &FlowFile,
        content: &mut dyn FnMut() -> Result<Stream, ProcessError>,
    ) -> Result<Arc<Schema>, RecordError> {
        let settings = &*self.0;
        match (settings.access.given(flowfile)?, &settings.starting_field) {
            (Some(whole), Some(name)) if settings.is_schema_of_whole => {
                let absent = || format!("the schema has no records in a field {}", Quoted(name));
                Ok(nested(&DataType::Record(whole), name, false).ok_or_else(absent)?)
            }
            (Some(given), _) => Ok(given),
            (None, _) => {
                let mut objects = Objects::new(settings, flowfile, content()?)?;
                let (mut inference, mut members) =
                    (Inference::new(&settings.formats), Members::default());
                while objects.next(|lexer| inference.object(lexer, &mut members))? {}
                Ok(settings.recent.of(members.fields()))
            }
        }
    }

    fn open(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        content: Stream,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        let objects = Objects::new(&self.0, flowfile, content)?;
        Ok(Box::new(Reader { objects, settings: self.0.clone(), schema: schema.clone() }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// Before a value that is a record or an array of them.
    Outside,
    BeforeFirst,
    BetweenElements,
    End,
}

/// Finds the objects that are records.
struct Objects {
    window: Window,
    options: Options,
    position: Position,
    /// Whether only one value is read.
    is_nested: bool,
}

impl Objects {
    fn new(settings: &Settings, flowfile: &FlowFile, content: Stream) -> Result<Self, RecordError> {
        let mut objects = Self {
            window: Window::new(content, flowfile.size(), encoding_rs::UTF_8)?,
            options: settings.options,
            position: Position::Outside,
            is_nested: settings.starting_field.is_some(),
        };
        if let Some(name) = &settings.starting_field {
            while !objects.step(|lexer| Ok((lexer.at, passes_name(lexer, name)?)))? {}
        }
        Ok(objects)
    }

    /// Runs `parse` with more and more text until it is done. It returns where its record began.
    #[inline]
    fn step<T>(
        &mut self,
        mut parse: impl FnMut(&mut Lexer<'_>) -> Result<(usize, T), Stop>,
    ) -> Result<T, RecordError> {
        loop {
            let mut lexer = Lexer::new(self.window.rest(), self.options);
            match parse(&mut lexer) {
                Ok((start, parsed)) => {
                    self.window.advance(start, lexer.at);
                    return Ok(parsed);
                }
                Err(stop) => self.window.resume(stop)?,
            }
        }
    }

    /// Has `read` take the next record from after its bracket, perhaps several times over.
    #[inline]
    fn next(
        &mut self,
        mut read: impl FnMut(&mut Lexer<'_>) -> Result<(), Stop>,
    ) -> Result<bool, RecordError> {
        let after_value = if self.is_nested { Position::End } else { Position::Outside };
        while self.position != Position::End {
            let (position, is_nested) = (self.position, self.is_nested);
            let is_record;
            (self.position, is_record) = self.step(|lexer| {
                lexer.is_first = position == Position::BeforeFirst;
                let after = match position {
                    Position::Outside => match lexer.peek_or_end()? {
                        None => return Ok((0, (Position::End, false))),
                        Some(b'n') if is_nested => return Ok((0, (Position::End, false))),
                        Some(b'[') => {
                            lexer.at += 1;
                            return Ok((0, (Position::BeforeFirst, false)));
                        }
                        Some(_) => after_value,
                    },
                    _ if lexer.element()? => Position::BetweenElements,
                    _ => return Ok((0, (after_value, false))),
                };
                if lexer.peek()? != b'{' {
                    return Err(lexer.expected("a JSON object"));
                }
                let start = lexer.at;
                lexer.token()?;
                read(lexer)?;
                Ok((start, (after, true)))
            })?;
            if is_record {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Passes one token, and says whether it was this name with its colon.
fn passes_name(lexer: &mut Lexer<'_>, name: &str) -> Result<bool, Stop> {
    match lexer.peek_or_end()? {
        None => return Err(lexer.fault(format!("there is no starting field {}", Quoted(name)))),
        Some(b'{' | b'}' | b'[' | b']' | b',' | b':') => lexer.at += 1,
        Some(_) => {
            let is_name = matches!(lexer.token()?, super::lexer::Token::String(it) if it == name);
            if is_name && lexer.peek()? == b':' {
                lexer.at += 1;
                return Ok(true);
            }
        }
    }
    Ok(false)
}

struct Reader {
    objects: Objects,
    settings: Arc<Settings>,
    schema: Arc<Schema>,
}

impl RecordReader for Reader {
    fn read(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        let (formats, access) = (&self.settings.formats, Some(&self.settings.access));
        self.objects.next(|lexer| {
            Builder { lexer, formats, access, allowance: Allowance::new() }
                .record(&self.schema, record)
        })
    }

    fn place(&self) -> Place {
        self.objects.window.place()
    }
}
