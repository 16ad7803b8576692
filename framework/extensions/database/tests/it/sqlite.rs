use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use stoplog_api::{LogLevel, Transit};

use crate::*;

struct Sqlite {
    setup: Setup,
    client: rusqlite::Connection,
    directory: tempfile::TempDir,
}

impl Sqlite {
    fn with(sql: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("test.db");
        let url = format!(
            "jdbc:sqlite:{}?synchronous=off&connectionTimeZone=Europe/Berlin",
            path.display()
        );
        let setup = setup(&[("Database Connection URL", &url)]).unwrap();
        let this = Self { setup, client: rusqlite::Connection::open(path).unwrap(), directory };
        this.sql(&format!("PRAGMA synchronous = off; {sql}"));
        this
    }
}

impl Database for Sqlite {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn sql(&self, sql: &str) -> String {
        let (mut statements, mut text) = (rusqlite::Batch::new(&self.client, sql), String::new());
        while let Some(mut statement) = statements.next().unwrap() {
            let (width, mut rows) = (statement.column_count(), statement.raw_query());
            while let Some(row) = rows.next().unwrap() {
                let values = (0..width).map(|at| match row.get(at).unwrap() {
                    Value::Null => "NULL".to_owned(),
                    Value::Integer(whole) => whole.to_string(),
                    Value::Real(number) => format!("{number:?}"),
                    Value::Text(text) => text,
                    Value::Blob(bytes) => hex::encode(bytes),
                });
                text += &(Vec::from_iter(values).join("|") + ";");
            }
        }
        text
    }
}

#[test]
fn it_does_what_every_database_does() {
    common::ALL.iter().for_each(|check| check(&Sqlite::with("")));
}

#[test]
fn values_arrive_exactly_or_not_at_all() {
    let columns =
        "(id INTEGER, d DECIMAL, r REAL, t TEXT, b BLOB, f BOOLEAN, at DATETIME, day DATE, x)";
    let db = Sqlite::with(&format!("CREATE TABLE v {columns}; CREATE TABLE w {columns}"));
    let record = r#"{"id": "9223372036854775807", "d": "12.50", "r": 0.10000000000000001, "t": 1.50,
        "b": "AP8=", "f": "yes", "at": "2024-07-01T10:00:00.123456789Z", "day": 86400000, "x": {"a": [1]}}"#;
    db.put("INSERT", "v", &[("Binary String Format", "Base64")])
        .process(&[], record)
        .take_one("success");
    let row = r#"9223372036854775807|12.5|0.1|1.50|00ff|1|2024-07-01 12:00:00.123456789|1970-01-02|{"a":[1]};"#;
    assert_eq!(db.sql("SELECT * FROM v"), row);
    db.copy_through_avro("v", "w");
    assert_eq!(db.sql("SELECT * FROM w"), row);
    db.assert_refused(
        "v",
        &[
            ("d", "1234567890.123456789012", "would be rounded to 1.2345678901234567e9"),
            ("x", "18446744073709551617", "would be rounded"),
            ("r", "9007199254740993", "would be rounded"),
            ("r", "1e999", "would be rounded"),
            ("r", r#""NaN""#, "NaN"),
            ("b", r#""0g""#, "is not hexadecimal"),
            ("f", "2", "is not true or false"),
            ("day", r#""2024-07-01 10:00""#, "would lose its time of day"),
            ("day", r#""01/02/2024""#, "set its format on the reader"),
            ("day", r#""2023-02-29""#, "ISO 8601"),
        ],
    );
    db.sql("INSERT INTO w (id) VALUES ('seven')");
    db.execute(&[]).process(&[], "SELECT id FROM w").take_failure("column 'id': 'seven'");
}

#[test]
fn fields_and_columns_that_do_not_match_are_named() {
    let db =
        Sqlite::with("CREATE TABLE t (id INTEGER PRIMARY KEY, a_b NOT NULL, c NOT NULL DEFAULT 1)");
    let (put, spare) = (db.put("INSERT", "main.t", &[]), r#"{"ab": 1, "spare": 2}"#);
    let sent = put.process(&[], spare).take_one("success");
    let url = format!("jdbc:sqlite:{}/test.db", db.directory.path().display());
    assert_eq!(sent.transits, [(Transit::Send, url)]);
    put.process(&[], spare).take_one("success");
    let warning = "the field 'spare' has no column in `main`.`t`, and is left out";
    assert_eq!(put.observed().logs, [(LogLevel::Warn, warning.to_owned())]);
    // A new column is seen at once.
    db.sql("ALTER TABLE t ADD COLUMN added");
    put.process(&[], r#"{"ab": 1, "added": 3}"#).take_one("success");
    assert_eq!(db.sql("SELECT sum(added) FROM t"), "3;");

    put.process(&[], r#"{"id": 7}"#).take_failure("no field for the column 'a_b'");
    put.process(&[], r#"{"ab": 1, "A_B": 2}"#).take_failure("'ab' and 'A_B' match one column");
    put.process(&[], r#"{"z": 1}"#).take_failure("no field of the records has a column");
    put.process(&[], r#"{"ab": 1} {"ab"#).take_one("failure");
    let strict = db.put("INSERT", "t", &[("Unmatched Field Behavior", "Fail on Unmatched Fields")]);
    strict.process(&[], spare).take_failure("'spare' has no column");
    db.put("UPSERT", "t", &[]).process(&[], spare).take_failure("'id', which is a key");
    db.put("UPDATE", "t", &[("Update Keys", "k")])
        .process(&[], spare)
        .take_failure("no key column 'k'");
    let exact = db.put("INSERT", "t", &[("Translate Field Names", "false")]);
    exact.process(&[], r#"{"ab": 1, "c": 1}"#).take_failure("'a_b'");
}

#[test]
fn a_locked_table_goes_to_retry() {
    let db = Sqlite::with("CREATE TABLE t (id, name); BEGIN EXCLUSIVE");
    let hasty = [("Max Wait Time", "20 millis")];
    let (put, execute) = (db.put("INSERT", "t", &hasty), db.execute(&hasty));
    let output = take_retry(put.process(&[], numbered(2)), "locked");
    execute.enqueue(&[], b"SELECT * FROM t");
    execute.trigger().unwrap();
    assert_eq!((execute.queued(), execute.take("failure").len()), (1, 0));
    db.sql("COMMIT");
    let put = db.put("INSERT", "t", &[]);
    let again = put.process(&Vec::from_iter(output.attributes.iter()), &output.content);
    assert_eq!(again.take_one("success").attribute("putdatabaserecord.error"), None);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2;");
}

#[test]
fn an_endless_query_runs_out_of_time() {
    let endless =
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT max(n) FROM c";
    let db = Sqlite::with("");
    let execute = db.execute(&[("Max Wait Time", "1 millis")]);
    execute.process(&[], endless).take_failure("ran out of time");
}

#[test]
fn with_rollback_on_failure_nothing_passes_the_culprit() {
    let db = Sqlite::with("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    let put = db.put("INSERT", "t", &[("rollback-on-failure", "true")]);
    [1, 2, 1, 3].iter().for_each(|id| put.enqueue(&[], format!(r#"{{"id": {id}}}"#).as_bytes()));
    (0..8).for_each(|_| put.trigger().unwrap());
    assert_eq!((db.sql("SELECT * FROM t"), put.queued()), ("1;2;".into(), 2));
    assert!(put.take("failure").is_empty() && !put.observed().yields.is_empty());
}

#[test]
fn a_fault_of_the_node_commits_nothing() {
    let db = Sqlite::with("CREATE TABLE t (id, name)");
    let put = db.put("INSERT", "t", &[]);
    put.enqueue(&[], numbered(10).as_bytes());
    put.set(|it| it.fail_reads = true);
    assert!(put.trigger().is_err());
    assert_eq!((db.sql("SELECT count(*) FROM t"), put.queued()), ("0;".into(), 1));
}

#[test]
fn fragments_are_one_transaction_in_their_order() {
    let db = Sqlite::with("CREATE TABLE t (id INTEGER PRIMARY KEY, word UNIQUE)");
    let fragment = |put: &TestRunner, set: &str, index: &str, word: &str| {
        let place =
            [("fragment.identifier", set), ("fragment.index", index), ("fragment.count", "2")];
        put.process(&place, format!("INSERT INTO t (word) VALUES ('{word}')"));
    };
    let put = db.put_sql(&[("Obtain Generated Keys", "true")]);
    fragment(&put, "a", "1", "third");
    fragment(&put, "b", "0", "lost");
    put.process(&[], "\u{feff}INSERT INTO t (word) VALUES ('first')");
    fragment(&put, "a", "0", "second");
    let keys =
        Vec::from_iter(put.take("success").iter().map(|it| it.values(&["sql.generated.key"])));
    assert_eq!(keys, ["1", "2", "3"]);
    fragment(&put, "b", "1", "first");
    assert_eq!(put.take("failure").len(), 2);
    assert_eq!(db.sql("SELECT word FROM t ORDER BY id"), "first;second;third;");
    fragment(&put, "c", "0", "x");
    fragment(&put, "c", "0", "y");
    assert_has(put.take("failure")[0].values(&["error.message"]), "have the fragment.index 0");

    let hasty = db.put_sql(&[("Transaction Timeout", "0 sec")]);
    fragment(&hasty, "d", "0", "alone");
    hasty.take_failure("only 1 of 2 fragments had come within the Transaction Timeout");
    put.process(&[], " ;").take_failure("there is no SQL");
    put.process(&[], "DELETE FROM t; DROP TABLE t").take_one("failure");
    assert_eq!(db.sql("SELECT count(*) FROM t"), "3;");
}

#[test]
fn a_query_without_input_runs_on_its_schedule() {
    let db = Sqlite::with("");
    let own = [("SQL Query", "SELECT 1 AS `1 a`, 0.5 AS b"), ("esqlrecord-normalize", "true")];
    let execute = db.execute(&own);
    execute.trigger().unwrap();
    assert!(execute.take("success").is_empty());
    execute.set(|it| it.is_fed = false);
    execute.trigger().unwrap();
    assert_eq!(execute.take_one("success").text().trim_end(), r#"{"_1_a":1,"b":0.5}"#);

    let keeping = db.execute(&[("Content Output Strategy", "ORIGINAL")]);
    assert_eq!(
        keeping.process(&[], "CREATE TABLE t (a)").take_texts("success"),
        ["CREATE TABLE t (a)"]
    );
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_without_secrets() {
    for (url, words) in [
        ("jdbc:oracle:thin:scott/hunter2@db:1521:x", "'oracle' is not supported"),
        ("postgres://me:hunter2@db/x", "must begin like jdbc:"),
        ("jdbc:postgresql://me:hunter2@db/x", "after a ?"),
        ("jdbc:mysql://db/x&password=hunter2", "after a ?"),
        ("jdbc:postgresql:me:hunter2@db/x", "after a ?"),
        ("jdbc:postgresql://db/x?password=a&hunter2", "as %26"),
        ("jdbc:postgresql://db:99999/x?password=hunter2", "its port"),
        ("jdbc:postgresql://db/x?sslpassword=hunter2", "'sslpassword' is not supported"),
        ("jdbc:mysql://db/x?sslMode=hunter2", "'sslMode' must be"),
        ("jdbc:mysql://a,b/x", "several hosts"),
    ] {
        let error = setup(&[("Database Connection URL", url)]).err().unwrap().to_string();
        assert_has(&error, words);
        assert!(!error.contains("hunter2"), "{error}");
    }
    for url in [
        "jdbc:postgresql:x",
        "jdbc:postgresql://db/x?ssl&sslfactory=org.postgresql.ssl.NonValidatingFactory",
        "jdbc:mysql://db/x?serverTimezone=GMT%2B8&allowMultiQueries=true&tinyInt1isBit=false",
        "jdbc:postgresql://[::1]:5433,b/x?targetServerType=primary&stringtype=unspecified",
        "jdbc:mysql://db/x?useSSL=false&serverTimezone=UTC&rewriteBatchedStatements=true",
    ] {
        setup(&[("Database Connection URL", url)]).unwrap();
    }
    let kerberos = [("Database Connection URL", "jdbc:postgresql:x"), ("kerberos-principal", "a")];
    assert_has(setup(&kerberos).err().unwrap().to_string(), "'kerberos-principal'");
}
