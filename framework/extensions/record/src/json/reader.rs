use std::sync::Arc;

use stoplog_api::PropertyKind::{self, Boolean, OneOf, Text};
use stoplog_api::{
    ComponentContext, DataSize, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::lexer::{Lexer, Options, Token};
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
                let mut objects = Objects::new(settings, content()?);
                let (mut inference, mut members) =
                    (Inference::new(&settings.formats), Members::default());
                while objects.next(|lexer| inference.object(lexer, &mut members))? {}
                Ok(settings.recent.of(members.fields()))
            }
        }
    }

    fn open(
        &self,
        _: &FlowFile,
        schema: &Arc<Schema>,
        content: Stream,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        let objects = Objects::new(&self.0, content);
        Ok(Box::new(Reader { objects, settings: self.0.clone(), schema: schema.clone() }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// Before a value that is a record or an array of them.
    Outside,
    /// In the text around the starting field.
    Around,
    BeforeFirst,
    BetweenElements,
    End,
}

/// Finds the objects that are records.
struct Objects {
    window: Window,
    options: Options,
    position: Position,
    starting_field: Option<crate::Text>,
    /// The objects that are open around the starting field.
    depth: usize,
    /// Whether the outermost of them has had the field, and whether any has.
    is_found: bool,
    was_found: bool,
}

impl Objects {
    fn new(settings: &Settings, content: Stream) -> Self {
        let starting_field = settings.starting_field.as_deref().map(Into::into);
        Self {
            window: Window::new(content, encoding_rs::UTF_8),
            options: settings.options,
            position: if starting_field.is_some() { Position::Around } else { Position::Outside },
            starting_field,
            depth: 0,
            is_found: false,
            was_found: false,
        }
    }

    /// Goes on to the first starting field of a document, or to the end.
    fn seek(&mut self) -> Result<Position, RecordError> {
        let name = self.starting_field.clone().unwrap_or_default();
        loop {
            let is_open = self.depth > 0;
            match self.step(|lexer| Ok((lexer.at, pass(lexer, &name, is_open)?)))? {
                Passed::Opening => {
                    self.is_found &= is_open;
                    self.depth += 1;
                }
                Passed::Closing => self.depth -= 1,
                Passed::Name if !self.is_found => {
                    (self.is_found, self.was_found) = (true, true);
                    return Ok(Position::Outside);
                }
                Passed::Name | Passed::Other => {}
                Passed::End if self.was_found => return Ok(Position::End),
                Passed::End => {
                    return Err(format!("there is no starting field {}", Quoted(&name)).into());
                }
            }
        }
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
        let is_nested = self.starting_field.is_some();
        let after_value = if is_nested { Position::Around } else { Position::Outside };
        while self.position != Position::End {
            let position = self.position;
            if position == Position::Around {
                self.position = self.seek()?;
                continue;
            }
            let is_record;
            (self.position, is_record) = self.step(|lexer| {
                lexer.is_first = position == Position::BeforeFirst;
                let after = match position {
                    Position::Outside => match lexer.peek_or_end()? {
                        None | Some(b'n') if is_nested => return Ok((0, (after_value, false))),
                        None => return Ok((0, (Position::End, false))),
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

enum Passed {
    Opening,
    Closing,
    /// The starting field's name, with its colon.
    Name,
    Other,
    End,
}

/// Passes one token of the text around the starting field.
fn pass(lexer: &mut Lexer<'_>, name: &str, is_open: bool) -> Result<Passed, Stop> {
    let passed = match lexer.peek_or_end()? {
        None if is_open => return Err(Stop::More),
        None => return Ok(Passed::End),
        Some(b'{') => Passed::Opening,
        Some(b'}') if is_open => Passed::Closing,
        Some(b'[' | b']' | b',' | b':') => Passed::Other,
        Some(_) => {
            let is_name = matches!(lexer.token()?, Token::String(it) if it == name);
            if !(is_name && is_open && lexer.peek()? == b':') {
                return Ok(Passed::Other);
            }
            Passed::Name
        }
    };
    lexer.at += 1;
    Ok(passed)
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
