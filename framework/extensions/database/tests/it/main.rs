//! What holds for every database is in `common`, and runs against each.

#![allow(clippy::unwrap_used)]

mod common;
mod services;
mod sqlite;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::{Output, Setup, TestRunner, assert_has};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn registry() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    stoplog_database::register(&mut registry);
    stoplog_record::register(&mut registry);
    stoplog_http::register(&mut registry);
    registry
}

fn setup(pool: Pairs) -> Result<Setup, ProcessError> {
    let (registry, mut setup) = (registry(), Setup::default());
    let patient = [("Max Wait Time", "1 min")];
    setup.enable(
        "pool",
        registry.service("DBCPConnectionPool").unwrap(),
        &[&patient, pool].concat(),
    )?;
    for (name, type_name, properties) in [
        ("json", "JsonTreeReader", &[][..]),
        ("csv", "CSVReader", &[]),
        ("avro", "AvroReader", &[]),
        ("lines", "JsonRecordSetWriter", &[("Output Grouping", "output-oneline")]),
    ] {
        setup.enable(name, registry.service(type_name).unwrap(), properties)?;
    }
    Ok(setup)
}

/// A database, as the processors and as another client see it.
trait Database {
    fn setup(&self) -> &Setup;

    /// Runs statements in the other client. Rows end in `;`, and `|` separates their values.
    fn sql(&self, sql: &str) -> String;

    fn start(&self, type_name: &str, own: Pairs, more: Pairs) -> TestRunner {
        self.setup().start(registry().processor(type_name).unwrap(), &[own, more].concat()).unwrap()
    }

    /// With the keys that NiFi 1 wrote.
    fn put(&self, statement: &str, table: &str, more: Pairs) -> TestRunner {
        let own = [
            ("put-db-record-dcbp-service", "pool"),
            ("put-db-record-record-reader", "json"),
            ("put-db-record-statement-type", statement),
            ("put-db-record-table-name", table),
        ];
        self.start("PutDatabaseRecord", &own, more)
    }

    fn put_sql(&self, more: Pairs) -> TestRunner {
        self.start("PutSQL", &[("JDBC Connection Pool", "pool")], more)
    }

    fn execute(&self, more: Pairs) -> TestRunner {
        let own = [("Database Connection Pooling Service", "pool"), ("Record Writer", "lines")];
        self.start("ExecuteSQLRecord", &own, more)
    }

    /// The rows as lines of JSON.
    fn query(&self, sql: &str, more: Pairs) -> String {
        self.execute(more).process(&[], sql).take_one("success").text().trim_end().to_owned()
    }

    /// Takes a table's rows through Avro with logical types into another.
    fn copy_through_avro(&self, from: &str, to: &str) {
        let own =
            [("Database Connection Pooling Service", "pool"), ("Compression Format", "DEFLATE")];
        let execute = self.start("ExecuteSQL", &own, &[("Use Avro Logical Types", "true")]);
        let avro = execute.process(&[], format!("SELECT * FROM {from}")).take_one("success");
        assert_eq!(avro.attribute("mime.type"), Some("application/avro-binary"));
        let put = self.put("INSERT", to, &[("Record Reader", "avro")]);
        put.process(&[], &avro.content).take_one("success");
    }

    /// Each of these values for a column must send its FlowFile to `failure`, with these words.
    fn assert_refused(&self, table: &str, cases: &[(&str, &str, &str)]) {
        let put = self.put("INSERT", table, &[("Binary String Format", "Hexadecimal")]);
        for (column, value, words) in cases {
            put.process(&[], format!(r#"{{"id": 99, "{column}": {value}}}"#)).take_failure(words);
        }
        assert_eq!(self.sql(&format!("SELECT count(*) FROM {table} WHERE id = 99")), "0;");
    }
}

/// Takes the one FlowFile in `retry`, whose error must have these words.
#[track_caller]
fn take_retry(runner: &TestRunner, words: &str) -> Output {
    let output = runner.take_one("retry");
    let error = output.attribute("putdatabaserecord.error").or(output.attribute("error.message"));
    assert_has(error.unwrap(), words);
    assert!(output.penalized);
    output
}

/// Records whose `id` counts from 1.
fn numbered(count: usize) -> String {
    (1..=count).map(|id| format!("{{\"id\": {id}, \"name\": \"row {id}\"}}\n")).collect()
}
