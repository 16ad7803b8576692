use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::PropertyKind::{DataSize, Text, TimePeriod};
use stoplog_api::{
    Activation, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, Properties,
    PropertyDescriptor as Property, RelationshipDescriptor,
};
use stoplog_kit::fragments::{self, ORIGINAL};
use stoplog_kit::property::{COUNT, choice, with_default};
use stoplog_kit::{Bin, BinLimits, Binning, Context, Merger, Placing, Reason, bad_input, uuid};

use super::{Finished, READER, Records, WRITER, failure};
use crate::{Record, RecordError, Schema};

const DEFRAGMENT: &str = "Defragment";
const KEEP_UNIQUE: &str = "Keep All Unique Attributes";

const STRATEGY: Property = choice(
    "Merge Strategy",
    &["Bin-Packing Algorithm", DEFRAGMENT],
    "Whether FlowFiles are merged up to a size, or as they were split.",
)
.formerly(&["merge-strategy"]);
const CORRELATION: Property = Property::new(
    "Correlation Attribute Name",
    Text,
    "An attribute on which a bin's FlowFiles agree.",
)
.formerly(&["correlation-attribute-name"]);
const ATTRIBUTES: Property = choice(
    "Attribute Strategy",
    &["Keep Only Common Attributes", KEEP_UNIQUE],
    "Whether an attribute that only some of the FlowFiles have is kept.",
);
const MIN_RECORDS: Property =
    with_default("Minimum Number of Records", COUNT, "1", "The records that a bin needs.")
        .expressions()
        .formerly(&["min-records"]);
const MAX_RECORDS: Property =
    Property::new("Maximum Number of Records", COUNT, "The records that fill a bin.")
        .default("1000")
        .expressions()
        .formerly(&["max-records"]);
const MIN_SIZE: Property =
    with_default("Minimum Bin Size", DataSize, "0 B", "The input that a bin needs.")
        .formerly(&["min-bin-size"]);
const MAX_SIZE: Property =
    Property::new("Maximum Bin Size", DataSize, "The input that fills a bin.")
        .formerly(&["max-bin-size"]);
const MAX_AGE: Property =
    Property::new("Max Bin Age", TimePeriod, "When a bin is merged with what it has.")
        .formerly(&["max-bin-age"]);
const MAX_BINS: Property =
    with_default("Maximum Number of Bins", COUNT, "10", "One more bin closes the oldest.")
        .formerly(&["max.bin.count"]);

const PROPERTIES: &[Property] = &[
    READER,
    WRITER,
    STRATEGY,
    CORRELATION,
    ATTRIBUTES,
    MIN_RECORDS,
    MAX_RECORDS,
    MIN_SIZE,
    MAX_SIZE,
    MAX_AGE,
    MAX_BINS,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.MergeRecord",
        description: "Puts the records of several FlowFiles into one.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| {
            vec![
                RelationshipDescriptor::new(
                    "merged",
                    "The FlowFile with all the records of a bin.",
                ),
                RelationshipDescriptor::new(ORIGINAL, "The FlowFiles that were merged."),
                failure(),
            ]
        },
        activation: Activation::Input,
        supports_batching: false,
        serial: true,
        routes: false,
        start: Arc::new(|context| {
            let context = Context(context);
            let merger = MergeRecord {
                records: Records::of(&context)?,
                correlation: context.optional(CORRELATION.name)?,
                defragments: context.is(STRATEGY.name, DEFRAGMENT),
                keeps_unique: context.is(ATTRIBUTES.name, KEEP_UNIQUE),
                schemas: Mutex::default(),
            };
            let limits = limits(&context, merger.defragments)?;
            Ok(Box::new(Binning::new(context, merger, limits)))
        }),
    }
}

fn limits(context: &Context, defragments: bool) -> Result<BinLimits, ProcessError> {
    let (age, bins) = (context.millis(MAX_AGE.name)?, context.get(MAX_BINS.name)?);
    if defragments {
        return Ok(BinLimits { entries: u64::MAX..=u64::MAX, bytes: 0..=u64::MAX, age, bins });
    }
    let entries = context.get(MIN_RECORDS.name)?..=context.get(MAX_RECORDS.name)?;
    let (least, most) = (context.bytes(MIN_SIZE.name)?, context.bytes(MAX_SIZE.name)?);
    let bytes = least.unwrap_or(0)..=most.unwrap_or(u64::MAX);
    match [(&entries, MAX_RECORDS), (&bytes, MAX_SIZE)].iter().find(|(range, _)| range.is_empty()) {
        Some((_, most)) => Err(ProcessError::property(most.name, "it is less than the minimum")),
        None => Ok(BinLimits { entries, bytes, age, bins }),
    }
}

struct MergeRecord {
    records: Records,
    correlation: Option<String>,
    defragments: bool,
    keeps_unique: bool,
    /// By the ids of binned FlowFiles. One that its reader has forgotten is inferred again.
    schemas: Mutex<HashMap<u64, Weak<Schema>>>,
}

fn number(flowfile: &FlowFile, attribute: &str) -> Result<Option<u64>, ProcessError> {
    let parsed = flowfile.attribute(attribute).map(|text| text.trim().parse()).transpose();
    parsed.map_err(|_| bad_input(format!("'{attribute}' is not a whole number")))
}

/// Puts the fragments in order, if they are all there.
fn check_fragments(members: &mut [FlowFile]) -> Result<(), ProcessError> {
    let mut counts = members.iter().filter_map(|it| number(it, fragments::COUNT).ok()?).peekable();
    let found = members.len() as u64;
    if counts.peek().is_none() {
        return Err(bad_input(format!("no fragment has '{}'", fragments::COUNT)));
    } else if let Some(count) = counts.find(|count| *count != found) {
        return Err(bad_input(format!("the bin was closed with {found} of {count} fragments")));
    }
    let index = |member: &FlowFile| number(member, fragments::INDEX).ok().flatten();
    members.sort_by_cached_key(index);
    match members
        .windows(2)
        .find_map(|pair| index(&pair[0]).filter(|it| Some(*it) == index(&pair[1])))
    {
        Some(twice) => Err(bad_input(format!("two fragments have the index {twice}"))),
        None => Ok(()),
    }
}

/// The attributes that no two members have with different values.
fn undisputed(members: &[FlowFile]) -> Vec<(&str, Option<&str>)> {
    let mut all = HashMap::default();
    for (name, value) in members.iter().flat_map(|member| member.attributes.iter()) {
        let known = all.entry(name).or_insert(Some(value));
        *known = known.filter(|known| *known == value);
    }
    all.into_iter().filter(|(_, value)| value.is_some()).collect()
}

impl MergeRecord {
    fn write(
        &self,
        session: &mut dyn ProcessSession,
        members: &[FlowFile],
        known: Vec<Option<Weak<Schema>>>,
    ) -> Result<Finished, RecordError> {
        let reader = &self.records.reader;
        let schema_of = |session: &mut dyn ProcessSession, at: usize| {
            let known = known[at].as_ref().and_then(Weak::upgrade);
            known.map_or_else(|| reader.schema_in(session, &members[at]), Ok)
        };
        // Only fragments can have different schemas, each inferred from its own records.
        let mut common = schema_of(session, 0)?;
        for at in (1..members.len()).filter(|_| self.defragments) {
            common = Schema::merge(&common, &schema_of(session, at)?);
            if common.fields().len() > crate::limits::MOST_FIELDS {
                return Err("the fragments have too many different fields".to_owned().into());
            }
        }
        let mut output = self.records.output(session, &members[0], &common)?;
        let mut record = Record::new(common);
        for (at, member) in members.iter().enumerate() {
            let schema = schema_of(session, at)?;
            let mut records = reader.open_in(session, member, &schema)?;
            let copied = output.copy(&mut *records, &mut record, u64::MAX);
            copied.map_err(|error| error.at(format_args!("FlowFile {}", uuid(member))))?;
        }
        Finished::of(output)
    }
}

impl Merger for MergeRecord {
    fn place(&self, flowfile: &FlowFile) -> Result<Placing, ProcessError> {
        // A session of its own, so that damage found here is held against no other FlowFile.
        let (session, reader) = (&mut *self.records.context.new_session(), &self.records.reader);
        let (schema, mut placing) = (reader.schema_in(session, flowfile)?, Placing::default());
        if self.defragments {
            let absent = || bad_input(format!("it has no '{}'", fragments::IDENTIFIER));
            placing.group =
                flowfile.attribute(fragments::IDENTIFIER).ok_or_else(absent)?.to_owned();
            placing.expected = number(flowfile, fragments::COUNT)?;
        } else {
            let mut records = reader.open_in(session, flowfile, &schema)?;
            let mut record = Record::new(schema.clone());
            while records.pass(&mut record)? {
                placing.entries += 1;
            }
            let written = self.records.writer.schema(flowfile, &schema)?;
            let key = self.correlation.as_ref().and_then(|name| flowfile.attribute(name));
            let hash = foldhash::quality::FixedState::default().hash_one((&schema, written));
            placing.group = format!("{hash:x} {key:?}");
        }
        self.schemas.lock().insert(flowfile.id, Arc::downgrade(&schema));
        Ok(placing)
    }

    fn merge(
        &self,
        session: &mut dyn ProcessSession,
        bin: &mut Bin,
        reason: Reason,
    ) -> Result<FlowFile, ProcessError> {
        let checked = if self.defragments { check_fragments(&mut bin.members) } else { Ok(()) };
        let known =
            bin.members.iter().map(|member| self.schemas.lock().remove(&member.id)).collect();
        checked?;
        let finished = self.write(session, &bin.members, known)?;
        let mut merged = session.create_joined(&bin.members)?;
        let (count, age) = (
            bin.members.len().to_string(),
            stoplog_api::now().saturating_sub(bin.began).to_string(),
        );
        let mut attributes = if self.keeps_unique { undisputed(&bin.members) } else { Vec::new() };
        attributes.extend([
            ("merge.count", Some(&*count)),
            ("merge.bin.age", Some(&*age)),
            ("merge.completion.reason", Some(reason.name())),
        ]);
        finished.give(session, &mut merged, &attributes).map(|()| merged)
    }
}
