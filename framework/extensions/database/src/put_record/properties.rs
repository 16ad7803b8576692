use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{OneOf, Regex, Service, Text, TimePeriod, Unsupported};
use stoplog_kit::property::{COUNT_OR_ZERO, choice, flag, template, with_default, without_effect};
use stoplog_record::ReaderService;

use crate::{pool, sink};

pub(super) const BY_ATTRIBUTE: &str = "Use statement.type Attribute";

pub(super) const READER: Property =
    Property::new("Record Reader", Service(ReaderService::INTERFACE), "Reads the records.")
        .required()
        .formerly(&["put-db-record-record-reader"]);
pub(super) const STATEMENT: Property = Property::new(
    "Statement Type",
    OneOf(&["INSERT", "UPDATE", "UPSERT", "INSERT_IGNORE", "DELETE", BY_ATTRIBUTE]),
    "What is done with each record. The attribute may also be `SQL`.",
)
.required()
.formerly(&["put-db-record-statement-type"]);
pub(super) const POOL: Property =
    Property::new("Database Connection Pooling Service", pool::POOL, "The database.")
        .required()
        .formerly(&["put-db-record-dcbp-service"]);
pub(super) const CATALOG: Property = template("Database Name", "The table's database.")
    .formerly(&["put-db-record-catalog-name", "Catalog Name"]);
pub(super) const SCHEMA: Property =
    template("Schema Name", "The table's schema.").formerly(&["put-db-record-schema-name"]);
pub(super) const TABLE: Property =
    template("Table Name", "The table.").required().formerly(&["put-db-record-table-name"]);
pub(super) const BEFORE: Property =
    template("Pre-Processing SQL", "Statements, with `;` between them, to run before the records.");
pub(super) const AFTER: Property =
    template("Post-Processing SQL", "Statements to run after them, in the same transaction.");
pub(super) const BINARY: Property = choice(
    "Binary String Format",
    &["UTF-8", "Hexadecimal", "Base64"],
    "How text spells the bytes for a binary column.",
)
.formerly(&["put-db-record-binary-format"]);
pub(super) const TRANSLATE: Property = flag(
    "Translate Field Names",
    true,
    "Whether a field also matches a column whose name differs in case and in what is removed.",
)
.formerly(&["put-db-record-translate-field-names"]);
pub(super) const STRATEGY: Property = choice(
    "Column Name Translation Strategy",
    &[
        "REMOVE_UNDERSCORE",
        "REMOVE_SPACE",
        "REMOVE_UNDERSCORE_AND_SPACE",
        "REMOVE_ALL_SPECIAL_CHAR",
        "PATTERN",
    ],
    "What is removed from names before they are compared.",
);
pub(super) const PATTERN: Property =
    Property::new("Column Name Translation Pattern", Regex, "What `PATTERN` removes.");
pub(super) const FAIL_ON_FIELD: &str = "Fail on Unmatched Fields";
pub(super) const UNMATCHED_FIELD: Property = choice(
    "Unmatched Field Behavior",
    &["Ignore Unmatched Fields", FAIL_ON_FIELD],
    "For a field without a column. One that is ignored is logged once.",
)
.formerly(&["put-db-record-unmatched-field-behavior"]);
pub(super) const FAIL_ON_COLUMN: &str = "Fail on Unmatched Columns";
pub(super) const WARN_ON_COLUMN: &str = "Warn on Unmatched Columns";
pub(super) const UNMATCHED_COLUMN: Property = choice(
    "Unmatched Column Behavior",
    &[FAIL_ON_COLUMN, WARN_ON_COLUMN, "Ignore Unmatched Columns"],
    "For a column that needs a value in a new row, and has no field.",
)
.formerly(&["put-db-record-unmatched-column-behavior"]);
pub(super) const UPDATE_KEYS: Property = template(
    "Update Keys",
    "The columns that identify a row, with commas between them. By default the primary key.",
)
.formerly(&["put-db-record-update-keys"]);
pub(super) const DELETE_KEYS: Property =
    template("Delete Keys", "The same for `DELETE`. By default every column that has a field.");
pub(super) const SQL_FIELD: Property =
    template("Field Containing SQL", "For the type `SQL`, the field that holds the statement.")
        .formerly(&["put-db-record-field-containing-sql"]);
pub(super) const MULTIPLE: Property =
    flag("Allow Multiple SQL Statements", false, "Whether that field is split at each `;`.")
        .formerly(&["put-db-record-allow-multiple-statements"]);
pub(super) const EXACT_TABLE: Property = flag(
    "Quote Table Identifiers",
    false,
    "Whether the table's names are exact. Otherwise lower case and `schema.table` are tried too.",
)
.formerly(&["put-db-record-quoted-table-identifiers"]);
pub(super) const TIMEOUT: Property = with_default(
    "Max Wait Time",
    TimePeriod,
    "0 seconds",
    "The time for a statement. Zero allows 10 minutes, of which 30 seconds for a lock.",
)
.expressions()
.formerly(&["put-db-record-query-timeout"]);
pub(super) const BATCH: Property = with_default(
    "Maximum Batch Size",
    COUNT_OR_ZERO,
    "1000",
    "How many records are sent at a time, up to 1 MB. Zero sets no number.",
)
.expressions()
.formerly(&["put-db-record-max-batch-size"]);

const NO_PATHS: &str = "select the records with another processor";

pub(super) const ALL: &[Property] = &[
    READER,
    STATEMENT,
    POOL,
    CATALOG,
    SCHEMA,
    TABLE,
    BEFORE,
    AFTER,
    BINARY,
    TRANSLATE,
    STRATEGY,
    PATTERN,
    UNMATCHED_FIELD,
    UNMATCHED_COLUMN,
    UPDATE_KEYS,
    DELETE_KEYS,
    SQL_FIELD,
    MULTIPLE,
    EXACT_TABLE,
    TIMEOUT,
    BATCH,
    sink::ROLLBACK,
    without_effect("Database Session AutoCommit", "No effect: there is always a transaction.")
        .formerly(&["database-session-autocommit"]),
    without_effect("Quote Column Identifiers", "No effect: they are always quoted.")
        .formerly(&["put-db-record-quoted-identifiers"]),
    without_effect("Table Schema Cache Size", "No effect: columns are remembered for a second.")
        .formerly(&["table-schema-cache-size"]),
    Property::new("Database Type", Text, "No effect: the URL tells the type.")
        .formerly(&["db-type"]),
    Property::new(
        "Database Dialect Service",
        Unsupported("the URL tells the dialect"),
        "A dialect.",
    ),
    Property::new("Statement Type Record Path", Unsupported(NO_PATHS), "A type for each record."),
    Property::new("Data Record Path", Unsupported(NO_PATHS), "The records within each record."),
];
