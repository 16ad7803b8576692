use std::sync::Arc;

use encoding_rs::Encoding;
use stoplog_api::PropertyKind::{Boolean, OneOf};
use stoplog_api::{
    ComponentContext, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::dialect::{self, Dialects, Verbatim};
use super::row::{NO_ESCAPES, Row, Rows};
use crate::access::{self, RecentSchemas, SchemaAccess};
use crate::error::{Quoted, in_field};
use crate::limits::BLOCK;
use crate::model::Scalars;
use crate::window::Window;
use crate::{
    DataType, Field, Formats, Place, ReaderFactory, ReaderService, Record, RecordError,
    RecordReader, Schema, Stream, Text, Value,
};

const FROM_HEADER: &str = "csv-header-derived";
const STRATEGY: Property =
    access::strategy(&[access::INFER, FROM_HEADER, access::BY_NAME, access::BY_TEXT]);
const HAS_HEADER: Property = Property::new(
    "Treat First Line as Header",
    Boolean,
    "Whether the first row names the columns. Unless a schema is given, it always does.",
)
.default("false")
.formerly(&["Skip Header Line"]);
const IGNORE_HEADER: Property = Property::new(
    "Ignore CSV Header Column Names",
    Boolean,
    "Whether columns are matched to a given schema by position.",
)
.default("false")
.formerly(&["ignore-csv-header"]);

const PROPERTIES: &[Property] = &[
    STRATEGY,
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    access::DATE_FORMAT,
    access::TIME_FORMAT,
    access::TIMESTAMP_FORMAT,
    dialect::FORMAT,
    dialect::SEPARATOR,
    dialect::RECORD_SEPARATOR,
    dialect::QUOTE,
    dialect::ESCAPE,
    dialect::COMMENT,
    dialect::NULL,
    dialect::TRIM,
    dialect::CHARSET,
    HAS_HEADER,
    IGNORE_HEADER,
    Property::new("CSV Parser", OneOf(&["commons-csv", "jackson-csv", "fast-csv"]), "No effect.")
        .default("commons-csv")
        .formerly(&["csv-reader-csv-parser"]),
    Property::new("Trim Double Quote", Boolean, "No effect: quotes inside a value stay.")
        .default("true")
        .formerly(&["Trim double quote"]),
    Property::new(
        "Allow Duplicate Header Names",
        Boolean,
        "No effect: two columns for one field are a failure, as one would be lost.",
    )
    .default("true")
    .formerly(&["csvutils-allow-duplicate-header-names"]),
    access::VERSION,
    access::BRANCH,
    access::REFERENCE_READER,
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.csv.CSVReader",
        description: "Reads each row of CSV as a record.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[ReaderService::INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(ReaderService(Arc::new(Csv::enable(&context)?))))),
    }
}

struct Csv {
    access: SchemaAccess,
    recent: RecentSchemas,
    formats: Arc<Formats>,
    dialects: Dialects,
    encoding: &'static Encoding,
    infers_types: bool,
    has_header: bool,
    is_by_position: bool,
}

impl Csv {
    fn enable(shared: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let (context, access) = (&**shared, SchemaAccess::of(shared)?);
        let dialects = Dialects::of(context)?;
        if !["\n", "\r\n", "\r"].contains(&dialects.base.line_end.as_str()) {
            let reason = "rows can be read only if they end in \\n, \\r\\n or \\r";
            return Err(ProcessError::property(dialect::RECORD_SEPARATOR.name, reason));
        }
        let has_header = !access.is_given() || context.parse_required(HAS_HEADER.name)?;
        Ok(Self {
            recent: RecentSchemas::default(),
            formats: Arc::new(Formats::of(context)?),
            dialects,
            encoding: dialect::encoding(context)?,
            infers_types: access::text_of(context, &STRATEGY)? == access::INFER,
            is_by_position: !has_header
                || !access.is_given()
                || context.parse_required(IGNORE_HEADER.name)?,
            has_header,
            access,
        })
    }

    fn rows(&self, flowfile: &FlowFile, content: Stream) -> Result<Rows, RecordError> {
        Ok(Rows::new(Window::new(content, self.encoding), self.dialects.get(flowfile)?))
    }

    /// For each column, the field that it fills.
    fn match_columns(&self, names: &[Text], schema: &Schema) -> Result<Vec<Option<usize>>, String> {
        let columns: Vec<_> = names.iter().map(|name| schema.position(name)).collect();
        if columns.iter().all(Option::is_none) {
            let first = names.first().map_or("", Text::as_str);
            return Err(format!("no column, from {} on, is in the schema", Quoted(first)));
        }
        let mut is_filled = vec![false; schema.fields().len()];
        for (name, field) in names.iter().zip(&columns) {
            match field {
                Some(at) if std::mem::replace(&mut is_filled[*at], true) => {
                    return Err(twice(name));
                }
                Some(_) => {}
                None => self.access.leave_out(name),
            }
        }
        Ok(columns)
    }
}

fn twice(name: &str) -> String {
    match name {
        "" => "the header has two columns without a name".to_owned(),
        _ => format!("the header has the name {} twice", Quoted(name)),
    }
}

/// The names in a header. Separators at its end make no columns.
fn names(header: &Row<'_>) -> Result<Vec<Text>, String> {
    let names: Vec<Text> = (0..header.filled()).map(|column| header.text(column).into()).collect();
    if names.iter().any(|name| name.contains('\0')) {
        return Err("the header is not text; check 'Character Set'".to_owned());
    }
    if let [only] = names.as_slice()
        && let Some(other) = only.matches([',', ';', '\t', '|']).next()
        && !header.is_quoted(0)
    {
        let (only, other) = (Quoted(only), Quoted(other));
        return Err(format!(
            "the header is the one name {only}; should 'Value Separator' be {other}?"
        ));
    }
    Ok(names)
}

/// A row with too few fields is refused as well, since nothing tells which of them are absent.
#[inline]
fn check_width(row: &Row<'_>, width: usize, model: &str) -> Result<(), String> {
    if row.len() == width || row.len() > width && row.filled() <= width {
        return Ok(());
    }
    let found = if row.len() > width { row.filled() } else { row.len() };
    let plural = if found == 1 { "" } else { "s" };
    let hint = if row.has_escaped_separator() { format!("; {NO_ESCAPES}") } else { String::new() };
    Err(format!("the row has {found} field{plural}, but the {model} has {width}{hint}"))
}

impl ReaderFactory for Csv {
    fn schema(
        &self,
        flowfile: &FlowFile,
        content: &mut dyn FnMut() -> Result<Stream, ProcessError>,
    ) -> Result<Arc<Schema>, RecordError> {
        if let Some(given) = self.access.given(flowfile)? {
            return Ok(given);
        }
        let mut rows = self.rows(flowfile, content()?)?;
        let (names, header) = (rows.next(names)?.unwrap_or_default(), rows.place());
        let mut columns = vec![Scalars::default(); names.len()];
        let mut add = |row: &Row<'_>| {
            check_width(row, names.len(), "header")?;
            for (at, column) in columns.iter_mut().enumerate() {
                if !column.is_text()
                    && let Some(text) = row.value(at)
                {
                    column.add_untyped(&text, &self.formats);
                }
            }
            Ok(())
        };
        while self.infers_types && rows.next(&mut add)?.is_some() {}
        let field = |(name, column): (&Text, &Scalars)| match column.data_types().as_slice() {
            [only] => Field::new(name, only),
            _ => Field::new(name, &DataType::String),
        };
        let schema = self.recent.of(names.iter().zip(&columns).map(field).collect());
        match schema.repeated_name() {
            Some(name) => Err(RecordError::Invalid(twice(name)).at(header)),
            None => Ok(schema),
        }
    }

    fn open(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        content: Stream,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        let (mut rows, fields) = (self.rows(flowfile, content)?, schema.fields().len());
        let header = |row: &Row<'_>| match self.is_by_position {
            true => by_position(row.filled(), fields),
            false => self.match_columns(&names(row)?, schema),
        };
        let columns = if self.has_header { rows.next(header)? } else { None };
        let model = if self.has_header { "header" } else { "first row" };
        let (schema, formats) = (schema.clone(), self.formats.clone());
        let is_own_schema = !self.access.is_given();
        Ok(Box::new(Reader {
            rows,
            schema,
            formats,
            columns,
            model,
            is_own_schema,
            fills_all: false,
        }))
    }
}

fn by_position(columns: usize, fields: usize) -> Result<Vec<Option<usize>>, String> {
    match columns > fields {
        true => Err(format!("the row has {columns} fields, but the schema has {fields}")),
        false => Ok((0..columns).map(Some).collect()),
    }
}

struct Reader {
    rows: Rows,
    schema: Arc<Schema>,
    formats: Arc<Formats>,
    /// For each column, the field that it fills. Without a header, the first row settles them.
    columns: Option<Vec<Option<usize>>>,
    model: &'static str,
    /// Whether the schema was made from these rows, so that every value fits it.
    is_own_schema: bool,
    /// Whether each field is known to have a column.
    fills_all: bool,
}

impl RecordReader for Reader {
    fn read(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        let fields = self.schema.fields();
        let fill = |row: &Row<'_>| {
            let columns = match &mut self.columns {
                Some(columns) => columns,
                none => none.insert(by_position(
                    row.len().min(fields.len()).max(row.filled()),
                    fields.len(),
                )?),
            };
            check_width(row, columns.len(), self.model)?;
            // Values that are all replaced can lend their memory to the new ones.
            let is_reused = self.fills_all
                && Arc::ptr_eq(&record.schema, &self.schema)
                && record.values.len() == fields.len();
            if !is_reused {
                record.reset(&self.schema);
                self.fills_all = columns.iter().flatten().count() == fields.len();
            }
            for (column, at) in columns.iter().enumerate() {
                let Some(at) = *at else { continue };
                let (Field { name, data_type, .. }, value) = (&fields[at], &mut record.values[at]);
                match (row.value(column), data_type.non_null()) {
                    (None, _) => *value = Value::Null,
                    (Some(text), DataType::String) => value.set_text(&text),
                    (Some(text), DataType::Long | DataType::Int)
                        if let Ok(whole) = text.parse::<i32>() =>
                    {
                        *value = Value::Integer(whole.into());
                    }
                    (Some(text), _) => {
                        *value = self
                            .formats
                            .parse(&text, data_type)
                            .map_err(|it| in_field(name, it))?;
                    }
                }
            }
            record.fill_defaults();
            Ok(())
        };
        Ok(self.rows.next(fill)?.is_some())
    }

    fn place(&self) -> Place {
        self.rows.place()
    }

    fn pass(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        let Some(columns) = self.columns.as_ref().filter(|_| self.is_own_schema) else {
            return self.read(record);
        };
        Ok(self.rows.next(|row| check_width(row, columns.len(), self.model))?.is_some())
    }

    fn can_copy(&self, schema: &Arc<Schema>, to: &Verbatim) -> bool {
        use DataType::{Decimal, Double, Int, Long, String};
        let keeps_spelling = |it: &Field| {
            matches!(it.data_type.non_null(), String | Int | Long | Double | Decimal { .. })
        };
        self.is_own_schema
            && Arc::ptr_eq(schema, &self.schema)
            && schema.fields().iter().all(keeps_spelling)
            && self.rows.dialect().is_like(&to.dialect)
    }

    fn copy(&mut self, to: &Verbatim, most: u64, out: &mut Vec<u8>) -> u64 {
        let (width, mut count) = (self.schema.fields().len(), 0);
        while count < most && out.len() < BLOCK && self.rows.take_verbatim(width, out) {
            out.extend_from_slice(to.dialect.line_end.as_bytes());
            count += 1;
        }
        count
    }
}
