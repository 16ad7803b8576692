//! MergeContent's properties.

use std::io::Read;

use stoplog_api::PropertyKind::{DataSize, Integer, TimePeriod};
use stoplog_api::{Configuration, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::property::{COUNT, choice, flag, template, with_default, without_effect};
use stoplog_kit::{BinLimits, Closing, Context, Value};

const STRATEGY: &str = "Merge Strategy";
const FORMAT: &str = "Merge Format";
const PACKAGE: &str = "FlowFile Stream, v3";
const ATTRIBUTES: &str = "Attribute Strategy";
const UNIQUE: &str = "Keep All Unique Attributes";
const CORRELATION: &str = "Correlation Attribute Name";
const MIN_ENTRIES: &str = "Minimum Number of Entries";
const MAX_ENTRIES: &str = "Maximum Number of Entries";
const MIN_SIZE: &str = "Minimum Group Size";
const MAX_SIZE: &str = "Maximum Group Size";
const TERMINATION: &str = "Bin Termination Check";
const INSERTION: &str = "FlowFile Insertion Strategy";
const LAST: &str = "Last in Bin";
const FIRST: &str = "First in New Bin";
const AGE: &str = "Max Bin Age";
const BINS: &str = "Maximum Number of Bins";
const DELIMITING: &str = "Delimiter Strategy";
const DELIMITERS: [&str; 3] = ["Header", "Demarcator", "Footer"];
const LEVEL: &str = "Compression Level";
const KEEP_PATH: &str = "Keep Path";
const MODIFIED: &str = "Tar Modified Time";
const LARGEST_DELIMITER: usize = 1 << 20;

pub(super) const PROPERTIES: &[Property] = &[
    choice(
        STRATEGY,
        &["Bin-Packing Algorithm", "Defragment"],
        "`Defragment` waits for all `fragment.count` FlowFiles of a `fragment.identifier`, orders them \
         by `fragment.index`, and ignores the minimums and maximums of a bin.",
    ),
    choice(
        FORMAT,
        &["Binary Concatenation", "TAR", "ZIP", PACKAGE],
        "NiFi's Avro and older FlowFile formats are not supported.",
    ),
    choice(
        ATTRIBUTES,
        &["Keep Only Common Attributes", UNIQUE],
        "Whether an attribute is kept if all have it alike, or if none has it otherwise.",
    ),
    template(CORRELATION, "Only FlowFiles that agree on this attribute share a bin."),
    without_effect("Metadata Strategy", "Has no effect, as it is for Avro.")
        .formerly(&["mergecontent-metadata-strategy"]),
    with_default(
        MIN_ENTRIES,
        COUNT,
        "1",
        "A bin that has both minimums is merged as soon as no more input is ready.",
    ),
    with_default(MAX_ENTRIES, COUNT, "1000", "A bin is merged at once when it has this many.")
        .checked_with(|all, name| all.require_at_least::<u64>(name, MIN_ENTRIES)),
    with_default(MIN_SIZE, DataSize, "0 B", "The least content of a bin."),
    Property::new(
        MAX_SIZE,
        DataSize,
        "The most content of a bin. A larger FlowFile gets a bin of its own.",
    )
    .checked_with(|all, name| all.require_at_least::<stoplog_api::DataSize>(name, MIN_SIZE)),
    template(TERMINATION, "A FlowFile for which this is true ends its bin."),
    choice(INSERTION, &[LAST, FIRST, "Isolated"], "Which bin that FlowFile is in."),
    Property::new(
        AGE,
        TimePeriod,
        "A bin is merged this long after it was begun, whatever it has.",
    ),
    with_default(BINS, COUNT, "5", "When one more is needed, the oldest is merged.")
        .formerly(&["Maximum number of Bins"]),
    choice(
        DELIMITING,
        &["Do Not Use Delimiters", "Text", "Filename"],
        "Whether the next three are text, which can read the first FlowFile, or name files of up to 1 MB that are read at the start.",
    ),
    template(DELIMITERS[0], "What comes before concatenated contents.")
        .formerly(&["Header File"])
        .checked_with(check_delimiter),
    template(DELIMITERS[2], "What comes after them.")
        .formerly(&["Footer File"])
        .checked_with(check_delimiter),
    template(DELIMITERS[1], "What comes between them.")
        .formerly(&["Demarcator File"])
        .checked_with(check_delimiter),
    with_default(LEVEL, Integer(0, 9), "1", "For ZIP. 0 is taken as 1."),
    flag(KEEP_PATH, false, "Whether `path` is part of a name in an archive."),
    template(
        MODIFIED,
        "The time of a tar entry, like `2026-01-31T23:59:00+0100`. Anything else means now.",
    )
    .default("${file.lastModifiedTime}"),
];

/// NiFi's exports keep a delimiter that is switched off, but they always name the strategy.
fn check_delimiter(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    match all.is_set(name) && !all.is(name, "") && !all.is_set(DELIMITING) {
        true => Err(format!("it would not be used; set '{DELIMITING}' to Text or Filename")),
        false => Ok(()),
    }
}

pub(super) enum Format {
    /// With the header, the demarcator and the footer.
    Concatenation([Option<Value>; 3]),
    /// With those as they were read from files.
    ConcatenationOfFiles([Vec<u8>; 3]),
    Tar(Option<Value>),
    Zip(i64),
    Package,
}

pub(super) struct Settings {
    pub(super) limits: BinLimits,
    pub(super) format: Format,
    pub(super) defragments: bool,
    pub(super) keeps_unique: bool,
    pub(super) keeps_path: bool,
    pub(super) correlation: Option<Value>,
    pub(super) termination: Option<(Value, Closing)>,
}

fn read_file(context: &Context, name: &str) -> Result<Vec<u8>, ProcessError> {
    let (mut bytes, Some(path)) = (Vec::new(), context.optional::<String>(name)?) else {
        return Ok(Vec::new());
    };
    match std::fs::File::open(&path)
        .and_then(|file| file.take(LARGEST_DELIMITER as u64 + 1).read_to_end(&mut bytes))
    {
        Ok(..=LARGEST_DELIMITER) => Ok(bytes),
        Ok(_) => Err(ProcessError::property(name, format!("{path} is over 1 MB"))),
        Err(cause) => Err(ProcessError::property(name, format!("cannot read {path}: {cause}"))),
    }
}

impl Settings {
    pub(super) fn read(context: &Context) -> Result<Self, ProcessError> {
        let defragments = context.is(STRATEGY, "Defragment");
        let (entries, bytes) = match defragments {
            true => (u64::MAX..=u64::MAX, 0..=u64::MAX),
            false => (
                context.get(MIN_ENTRIES)?..=context.get(MAX_ENTRIES)?,
                context.bytes(MIN_SIZE)?.unwrap_or(0)
                    ..=context.bytes(MAX_SIZE)?.unwrap_or(u64::MAX),
            ),
        };
        let format = match context.get::<String>(FORMAT)?.as_str() {
            "TAR" => Format::Tar(context.property(MODIFIED)),
            "ZIP" => Format::Zip(context.get(LEVEL)?),
            PACKAGE => Format::Package,
            _ if context.is(DELIMITING, "Filename") => {
                let [header, demarcator, footer] = DELIMITERS.map(|name| read_file(context, name));
                Format::ConcatenationOfFiles([header?, demarcator?, footer?])
            }
            _ => Format::Concatenation(
                DELIMITERS
                    .map(|name| context.property(name).filter(|_| context.is(DELIMITING, "Text"))),
            ),
        };
        let closing =
            Closing { before: !context.is(INSERTION, LAST), after: !context.is(INSERTION, FIRST) };
        Ok(Self {
            limits: BinLimits {
                entries,
                bytes,
                age: context.millis(AGE)?,
                bins: context.get(BINS)?,
            },
            format,
            defragments,
            keeps_unique: context.is(ATTRIBUTES, UNIQUE),
            keeps_path: context.get(KEEP_PATH)?,
            correlation: context.property(CORRELATION),
            termination: context.property(TERMINATION).map(|check| (check, closing)),
        })
    }
}
