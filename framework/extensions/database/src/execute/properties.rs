use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{Integer, Service, TimePeriod};
use stoplog_kit::property::{COUNT_OR_ZERO, choice, flag, template, with_default, without_effect};
use stoplog_record::WriterService;

use crate::pool;

pub(super) const POOL: Property =
    Property::new("Database Connection Pooling Service", pool::POOL, "The database.").required();
pub(super) const QUERY: Property =
    template("SQL Query", "The query, with a `?` for each value. By default the content.")
        .formerly(&["SQL select query"]);
pub(super) const BEFORE: Property =
    template("SQL Pre-Query", "Statements, with `;` between them, to run before the query.")
        .formerly(&["sql-pre-query"]);
pub(super) const AFTER: Property =
    template("SQL Post-Query", "Statements to run after it.").formerly(&["sql-post-query"]);
pub(super) const TIMEOUT: Property = with_default(
    "Max Wait Time",
    TimePeriod,
    "0 seconds",
    "The time for a statement and its rows. Zero allows 10 minutes, of which 30 seconds for a lock.",
)
.expressions();
pub(super) const MOST_ROWS: Property =
    with_default("Max Rows Per FlowFile", COUNT_OR_ZERO, "0", "Splits the result, unless zero.")
        .expressions()
        .formerly(&["esql-max-rows", "Max Rows Per Flow File"]);
pub(super) const BATCH: Property = with_default(
    "Output Batch Size",
    COUNT_OR_ZERO,
    "0",
    "Unless zero, so many FlowFiles are passed on while the query runs, without `fragment.count`.",
)
.expressions()
.formerly(&["esql-output-batch-size"]);
pub(super) const AUTO_COMMIT: Property =
    flag("Set Auto Commit", true, "If false, or if rows are deleted or marked as they are read, all the statements are one transaction.")
        .formerly(&["esql-auto-commit"]);
pub(super) const NO_RESULT: Property = choice(
    "Content Output Strategy",
    &["EMPTY", "ORIGINAL"],
    "What the FlowFile holds after a statement that gives no result.",
);
pub(super) const LOGICAL: Property = flag(
    "Use Avro Logical Types",
    false,
    "Whether decimals, dates and times have types of their own. Otherwise they are text.",
)
.formerly(&["dbf-user-logical-types"]);
pub(super) const PRECISION: Property = with_default(
    "Default Decimal Precision",
    Integer(0, 1000),
    "10",
    "The digits of a decimal whose type does not say. Avro refuses a value with more.",
)
.expressions()
.formerly(&["dbf-default-precision"]);
pub(super) const SCALE: Property =
    with_default("Default Decimal Scale", Integer(0, 1000), "0", "How many follow its point.")
        .expressions()
        .formerly(&["dbf-default-scale"]);
pub(super) const NORMALIZE: Property = flag(
    "Normalize Table and Column Names",
    false,
    "Whether `_` replaces each character of a name that Avro does not allow.",
)
.formerly(&["dbf-normalize", "Normalize Table/Column Names"]);
pub(super) const COMPRESSION: Property = choice(
    "Compression Format",
    &["NONE", "DEFLATE", "SNAPPY", "ZSTANDARD"],
    "How the blocks of the Avro file are compressed.",
)
.formerly(&["compression-format"]);
pub(super) const WRITER: Property =
    Property::new("Record Writer", Service(WriterService::INTERFACE), "Writes the rows.")
        .required()
        .formerly(&["esqlrecord-record-writer"]);

const fn with(format: Property, normalize: Property) -> [Property; 15] {
    let fetch = without_effect("Fetch Size", "No effect: rows are always streamed.");
    [
        POOL,
        QUERY,
        BEFORE,
        AFTER,
        format,
        TIMEOUT,
        MOST_ROWS,
        BATCH,
        AUTO_COMMIT,
        NO_RESULT,
        LOGICAL,
        PRECISION,
        SCALE,
        normalize,
        fetch.formerly(&["esql-fetch-size"]),
    ]
}

pub(super) const NORMALIZE_FOR_RECORDS: Property = Property {
    name: "Normalize Table/Column Names",
    former_names: &["esqlrecord-normalize"],
    ..NORMALIZE
};
pub(super) const FOR_AVRO: &[Property] = &with(COMPRESSION, NORMALIZE);
pub(super) const FOR_RECORDS: &[Property] = &with(WRITER, NORMALIZE_FOR_RECORDS);
