use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashSet;
use stoplog_api::PropertyKind::OneOf;
use stoplog_api::{
    DynamicProperties, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, PropertyValue, Subject,
};
use stoplog_kit::{Context, Route, Transform};

use super::edit::{Editor, Replacement};
use super::input::{Input, with_input};
use super::{Output, READER, Records, WRITER, success_or_failure};
use crate::error::Quoted;
use crate::path::{Location, RecordPath, Scope, Step};
use crate::splice::{Escaping, splice};
use crate::{DataType, Field, Formats, Record, RecordError, Schema, Text, Value};

const BY_PATH: &str = "record-path-value";
const STRATEGY: Property = Property::new(
    "Replacement Value Strategy",
    OneOf(&["literal-value", BY_PATH]),
    "Whether the added properties' values are text or RecordPaths.",
)
.default("literal-value")
.formerly(&["replacement-value-strategy"]);

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = UpdateRecord::describe(
        "org.apache.nifi.processors.standard.UpdateRecord",
        "Sets or adds fields in each record.",
        &[READER, WRITER, STRATEGY],
        success_or_failure,
    );
    descriptor.properties.dynamic = Some(DynamicProperties::new(
        "The name is a RecordPath, and the value replaces what it selects. Text can use \
         `field.name`, `field.value`, `field.type` and `record.index`.",
    ));
    descriptor
}

struct Update {
    name: String,
    target: RecordPath,
    value: Arc<dyn PropertyValue>,
    /// The value, if it is a RecordPath that is the same for all FlowFiles.
    source: Option<RecordPath>,
}

struct UpdateRecord {
    records: Records,
    updates: Vec<Update>,
    is_by_path: bool,
    editor: Editor,
}

/// The schema for all the records of a FlowFile, as far as they have been seen.
#[derive(Default)]
struct Common {
    schema: Option<Arc<Schema>>,
    /// Some of the schemas that it is known to hold.
    held: Vec<Arc<Schema>>,
}

impl Common {
    /// Says whether it had to grow to hold `other`.
    fn add(&mut self, other: &Arc<Schema>) -> bool {
        let schema = self.schema.get_or_insert_with(|| other.clone());
        if Arc::ptr_eq(schema, other) || self.held.iter().any(|held| Arc::ptr_eq(held, other)) {
            return false;
        }
        self.held.truncate(15);
        self.held.insert(0, other.clone());
        let merged = Schema::merge(schema, other);
        let has_grown = merged != *schema;
        if has_grown {
            *schema = merged;
        }
        has_grown
    }
}

impl Update {
    /// The field that it sets to text, if that is at the top and holds text alone.
    fn text_field(&self, schema: &Schema) -> Option<usize> {
        let RecordPath::Steps { steps, .. } = &self.target else { return None };
        let [Step::Named(names)] = &steps[..] else { return None };
        let at = schema.position(names.first().filter(|_| names.len() == 1)?)?;
        (*schema.fields()[at].data_type.non_null() == DataType::String).then_some(at)
    }

    /// The text for a field of this name and type, which held `old`.
    fn text(
        &self,
        (flowfile, index): (&FlowFile, &str),
        (name, type_name, old): (&str, &str, &Value),
    ) -> Result<Text, RecordError> {
        if let Some(constant) = self.value.constant() {
            return Ok(constant.into());
        }
        let text = match old {
            Value::String(text) => Cow::Borrowed(text.as_str()),
            // An expression that does not use them can still replace them.
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes),
            _ => Cow::Owned(Formats::NONE.text(old)?.into()),
        };
        let values = [
            ("field.value", &*text),
            ("field.name", name),
            ("field.type", type_name),
            ("record.index", index),
        ];
        // Without it, `field.value` is null and not empty.
        let values = &values[usize::from(old.is_null())..];
        Ok(self.value.evaluate_in(Subject { values, ..Subject::of(flowfile) })?.into())
    }
}

impl UpdateRecord {
    fn update(
        &self,
        (update, source): (&Update, Option<&RecordPath>),
        about: (&FlowFile, &str),
        root: &mut Value,
    ) -> Result<(), RecordError> {
        let targets = Scope { root, here: &Location::default() }.select(&update.target)?;
        for here in &targets {
            let scope = Scope { root, here };
            let replacement = match source {
                Some(source) => Replacement::Value(selected(scope, source)?),
                None => {
                    let field = (scope.name(here), type_name(scope), scope.get(here));
                    Replacement::Literal(update.text(about, field)?)
                }
            };
            self.editor.set((root, &DataType::Null), (&here.positions, here.absent), replacement);
        }
        Ok(())
    }

    /// Updates every record. Returns no output if a later record needs a wider schema than the
    /// first had; `common` then holds them all.
    fn pass(
        &self,
        session: &mut dyn ProcessSession,
        input: &Input<'_>,
        sources: &[Option<RecordPath>],
        common: &mut Common,
    ) -> Result<Option<Output>, RecordError> {
        let (mut reader, flowfile, schema) = (input.open(session)?, input.flowfile, &input.schema);
        let (mut record, mut output, mut is_too_narrow) =
            (Record::new(schema.clone()), None, false);
        let (mut index, mut digits) = (0_u64, itoa::Buffer::new());
        // The usual updates need no search, and change no type.
        let text_field = |it: &Update| it.text_field(schema).filter(|_| !self.is_by_path);
        let text_fields: Option<Vec<_>> = self.updates.iter().map(text_field).collect();
        while reader.read(&mut record)? {
            index += 1;
            let about = (flowfile, digits.format(index));
            let in_update = |update: &Update, error: RecordError| {
                error.at(Quoted(&update.name)).at(reader.place())
            };
            if let Some(fields) =
                text_fields.as_ref().filter(|_| Arc::ptr_eq(&record.schema, schema))
            {
                for (update, &at) in self.updates.iter().zip(fields) {
                    let field =
                        (&*schema.fields()[at].name, DataType::String.name(), &record.values[at]);
                    let text = update.text(about, field).map_err(|it| in_update(update, it))?;
                    record.values[at] = Value::String(text);
                }
            } else {
                let mut root = Value::Record(record);
                for (update, source) in self.updates.iter().zip(sources) {
                    let source = source.as_ref().or(update.source.as_ref());
                    self.update((update, source), about, &mut root)
                        .map_err(|it| in_update(update, it))?;
                }
                record = into_record(root).map_err(|error| error.at(reader.place()))?;
            }
            is_too_narrow |= common.add(&record.schema);
            let Some(common) = common.schema.as_ref().filter(|_| !is_too_narrow) else { continue };
            let output = match &mut output {
                Some(output) => output,
                none => none.insert(self.records.output(session, flowfile, common)?),
            };
            output.write(&mut record).map_err(|error| error.at(reader.place()))?;
        }
        match output {
            _ if is_too_narrow => Ok(None),
            None => self.records.output(session, flowfile, schema).map(Some),
            written => Ok(written),
        }
    }

    fn rewrite(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<Output, RecordError> {
        let varying = |update: &Update| -> Result<_, RecordError> {
            let is_varying = self.is_by_path && update.source.is_none();
            let text = is_varying.then(|| splice(&*update.value, flowfile, Escaping::Backslash));
            Ok(text.transpose()?.map(|text| text.parse()).transpose()?)
        };
        let sources = self.updates.iter().map(varying).collect::<Result<Vec<_>, _>>()?;
        with_input(&self.records.reader, session, flowfile, |session, input| {
            let mut common = Common::default();
            // A third pass is for expressions that give other types each time.
            for _ in 0..3 {
                if let Some(output) = self.pass(session, input, &sources, &mut common)? {
                    return Ok(output);
                }
            }
            Err("the updates give other types each time".to_owned().into())
        })
    }
}

/// What a path gives, except that several fields with different names make a record.
fn selected<'p>(scope: Scope<'_, 'p>, source: &'p RecordPath) -> Result<Value, RecordError> {
    let value = scope.value(source)?;
    if matches!(value, Cow::Owned(Value::Array(_))) {
        let (all, mut names) = (scope.select(source)?, HashSet::default());
        if all.len() > 1 && all.iter().all(|it| names.insert(scope.name(it))) {
            let entries = all.iter().map(|it| (scope.name(it).into(), scope.get(it).clone()));
            return into_record(Value::Map(entries.collect())).map(Value::Record);
        }
    }
    Ok(value.into_owned())
}

fn into_record(root: Value) -> Result<Record, RecordError> {
    match root {
        Value::Record(record) => Ok(record),
        Value::Map(entries) => {
            let fields = entries.iter().map(|(name, value)| Field::new(name, &value.data_type()));
            let schema = Arc::new(Schema::new(fields.collect()));
            Ok(Record { schema, values: entries.into_iter().map(|(_, value)| value).collect() })
        }
        other => Err(format!("a record cannot be replaced by {}", other.data_type()).into()),
    }
}

/// NiFi's name for the type of the field that is being replaced.
fn type_name(scope: Scope<'_, '_>) -> &'static str {
    let declared = scope.here.positions.split_last().and_then(|(at, above)| {
        match scope.get(&Location { positions: above.into(), absent: scope.here.absent }) {
            Value::Record(record) => record.schema.fields().get(*at as usize),
            _ => None,
        }
    });
    match (declared, scope.get(scope.here)) {
        (Some(field), _) => field.data_type.name(),
        (None, Value::Null | Value::Missing) => DataType::String.name(),
        (None, value) => value.data_type().name(),
    }
}

impl Transform for UpdateRecord {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let is_by_path = context.is(STRATEGY.name, BY_PATH);
        let mut updates = Vec::new();
        for (name, value) in context.dynamic_properties() {
            let refuse = |cause: String| ProcessError::property(&name, cause);
            let target @ RecordPath::Steps { .. } = name.parse().map_err(refuse)? else {
                return Err(refuse("its name must be a path, such as /total".to_owned()));
            };
            let source = value.constant().filter(|_| is_by_path).map(str::parse);
            updates.push(Update {
                target,
                source: source.transpose().map_err(refuse)?,
                value,
                name,
            });
        }
        if updates.is_empty() {
            return Err(ProcessError::Failed(
                "add a property whose name is a RecordPath".to_owned(),
            ));
        }
        Ok(Self { records: Records::of(context)?, updates, is_by_path, editor: Editor::default() })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let output = self.rewrite(session, flowfile);
        self.records.replace_content(session, flowfile, output)
    }
}
