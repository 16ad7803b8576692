use super::*;

#[test]
fn postgres_keeps_values_and_order() {
    let mut db = Server::new(Kind::Postgres);
    common::ALL.iter().for_each(|check| check(&db));
    values_arrive_exactly_or_not_at_all(&db);
    copy_is_used_only_where_it_does_what_insert_does(&db);
    statements_keep_their_quotations(&db);
    answers_stay_in_step_after_a_copy_that_fails_early(&db);
    // As PgBouncer reports a lost server.
    let lost = "DO $$ BEGIN RAISE 'server conn crashed?' USING ERRCODE = '08P01'; END $$";
    take_retry(db.put_sql(&[]).process(&[], lost), "crashed");

    let parameters = "&ssl=false&options=-c%20search_path%3Dother&serverTimezone=GMT%2B8";
    db.reconnect(parameters, PASSWORD);
    let query = "SELECT ssl, current_setting('search_path') AS path, to_timestamp(0) AS at \
                 FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    assert_eq!(
        db.query(query, &[]),
        r#"{"ssl":true,"path":"other","at":"1970-01-01 08:00:00+08"}"#
    );
}

fn answers_stay_in_step_after_a_copy_that_fails_early(db: &Server) {
    db.sql(
        "CREATE TABLE closed (id INTEGER, name TEXT);
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
         CREATE TRIGGER guard BEFORE INSERT ON closed EXECUTE FUNCTION refuse()",
    );
    let (put, put_sql) = (db.put("INSERT", "closed", &[]), db.put_sql(&[]));
    for _ in 0..10 {
        put.process(&[], numbered(1)).take_failure("closed");
        put_sql.process(&[], "DELETE FROM nowhere").take_failure("nowhere");
    }
}

fn values_arrive_exactly_or_not_at_all(db: &Server) {
    db.sql(
        "CREATE DOMAIN code AS VARCHAR(3); CREATE TYPE mood AS ENUM ('up', 'down');
         CREATE TABLE v (id BIGINT PRIMARY KEY, d NUMERIC(40, 10), h NUMERIC(5, -2), r REAL, w FLOAT8,
             f BOOLEAN, b BYTEA, c code, m mood, u UUID, j JSONB, a TEXT[], n NUMERIC(3, 1)[], day DATE,
             clock TIME(3), wall TIMESTAMP, at TIMESTAMPTZ);
         CREATE TABLE w (LIKE v INCLUDING ALL); CREATE TABLE x (LIKE v INCLUDING ALL)",
    );
    let records = r#"{"id": 9223372036854775807, "d": 123456789012345678901234567890.0123456789, "h": 1200,
        "r": 0.1, "w": 1.7976931348623157e308, "f": false, "b": "005c0aff", "c": "äöü", "m": "up",
        "u": "123e4567-e89b-12d3-a456-426614174000", "j": {"k": [1.10, "\""]},
        "a": ["a,b", null, "NULL", "", "\\\""], "n": [1.5], "day": "0001-01-01", "clock": "23:59:59.999",
        "wall": "2024-07-01T10:00:00.123456Z", "at": "2024-10-27T02:30:00+01:00"} {"id": 1}"#;
    let rows = concat!(
        "1|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL;",
        "9223372036854775807|123456789012345678901234567890.0123456789|1200|0.1|",
        r#"1.7976931348623157e+308|f|\x005c0aff|äöü|up|123e4567-e89b-12d3-a456-426614174000|"#,
        r#"{"k": [1.10, "\""]}|{"a,b",NULL,"NULL","","\\\""}|{1.5}|0001-01-01|23:59:59.999|"#,
        "2024-07-01 12:00:00.123456|2024-10-27 01:30:00+00;"
    );
    let hex = [("Binary String Format", "Hexadecimal")];
    // As a COPY, as arrays, and one row at a time.
    db.put("INSERT", "V", &hex).process(&[], records).take_one("success");
    db.put("UPSERT", "public.w", &hex).process(&[], records).take_one("success");
    assert_eq!(db.sql("SELECT * FROM w ORDER BY id; DELETE FROM w"), rows);
    db.put("UPSERT", "w", &hex).process(&[], records.repeat(2)).take_one("success");
    db.copy_through_avro("v", "x");
    for table in ["v", "w", "x"] {
        assert_eq!(db.sql(&format!("SELECT * FROM {table} ORDER BY id")), rows, "{table}");
    }
    let query = "SELECT d, f, a, at, 'NaN'::numeric AS nan FROM v WHERE id > 1";
    let json = r#"{"d":"123456789012345678901234567890.0123456789","f":false,"a":["a,b",null,"NULL","","\\\""],"at":"2024-10-27 02:30:00+01","nan":"NaN"}"#;
    assert_eq!(db.query(query, &[]), json);
    let argument = [("sql.args.1.type", "93"), ("sql.args.1.value", "1729992600000")];
    assert_eq!(db.query(&format!("{query} AND at = ? -- bound"), &argument), json);

    db.assert_refused(
        "v",
        &[
            ("d", "0.00000000001", "would be rounded to 10 decimal places"),
            ("d", "1e30", "numeric field overflow"),
            ("h", "1250", "would be rounded"),
            ("r", "16777217", "would be rounded"),
            ("c", r#""abc ""#, "is longer than 3 characters"),
            ("c", r#""a\u0000""#, "0x00"),
            ("m", r#""sideways""#, "column 'm': invalid input value"),
            ("n", "[1.55]", "would be rounded"),
            ("clock", r#""10:00:00.0001""#, "3 decimal places of a second"),
            ("clock", r#""10:00:00+02:00""#, "without a zone"),
            ("wall", r#""2024-01-01T00:00:00.0000001""#, "6 decimal places of a second"),
            ("at", r#""2024-03-31 02:30:00""#, "clocks skip in Europe/Berlin"),
        ],
    );
    let logical =
        [("Database Connection Pooling Service", "pool"), ("Use Avro Logical Types", "true")];
    let execute = db.start("ExecuteSQL", &logical, &[]);
    execute.process(&[], "SELECT 1.5::numeric AS n").take_failure("1.5");
    execute.process(&[], "SELECT 'infinity'::date").take_failure("select it as text");
    execute.process(&[], "SELECT '{{1}}'::int[]").take_failure("one dimension");
    execute
        .process(&[], "SELECT 1 / (5000 - n) AS q FROM generate_series(1, 5000) n")
        .take_failure("by zero");
    execute.process(&[], "SELECT 1 AS one").take_one("success");
}

fn copy_is_used_only_where_it_does_what_insert_does(db: &Server) {
    db.sql(
        "CREATE TABLE base (id NUMERIC PRIMARY KEY, name TEXT); CREATE VIEW seen AS SELECT * FROM base;
         CREATE TABLE ruled (id INTEGER, name TEXT);
         CREATE RULE divert AS ON INSERT TO ruled DO INSTEAD INSERT INTO base VALUES (-NEW.id, NEW.name);
         CREATE TABLE counted (id INTEGER GENERATED ALWAYS AS IDENTITY, name TEXT)",
    );
    for table in ["seen", "ruled"] {
        db.put("INSERT", table, &[]).process(&[], numbered(1)).take_one("success");
    }
    db.put("INSERT", "counted", &[]).process(&[], numbered(1)).take_failure("identity column");
    // One key in two spellings.
    let twice = r#"{"id": 2.0, "name": "a"} {"id": 2.00, "name": "b"}"#;
    db.put("UPSERT", "base", &[]).process(&[], twice).take_one("success");
    assert_eq!(db.sql("SELECT name FROM base ORDER BY id"), "row 1;row 1;b;");

    let keyed = db.put_sql(&[("Obtain Generated Keys", "true")]);
    let output =
        keyed.process(&[("sql.args.1.type", "12")], "INSERT INTO counted (name) VALUES (?);");
    assert_eq!(output.take_one("success").values(&["sql.generated.key"]), "1");
    db.put_sql(&[("database-session-autocommit", "true")])
        .process(&[], "VACUUM base")
        .take_one("success");
}

fn statements_keep_their_quotations(db: &Server) {
    let query = r#"SELECT $a$?'$a$ || E'\'?' || '''?' || ? AS "?", '{"k":1}'::jsonb ?? 'k' AS has /* /* ? */ ? */"#;
    let argument = [("sql.args.1.type", "12"), ("sql.args.1.value", "!")];
    assert_eq!(db.query(query, &argument), r#"{"?":"?''?'?!","has":true}"#);
    let script = "DO $$ BEGIN CREATE TABLE made (a TEXT); END $$; INSERT INTO made VALUES ('?')";
    db.put_sql(&[]).process(&[], script).take_one("success");
    assert_eq!(db.sql("SELECT * FROM made"), "?;");
}
