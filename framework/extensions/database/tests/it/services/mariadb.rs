use super::*;

#[test]
fn mariadb_keeps_values_and_order() {
    let mut db = Server::new(Kind::MariaDb);
    common::ALL.iter().for_each(|check| check(&db));
    values_arrive_exactly_or_not_at_all(&db);
    a_table_without_transactions_gets_no_row_twice(&db);
    procedures_and_generated_keys(&db);
    an_argument_keeps_its_instant_in_either_season(&db);
    db.reconnect("&zeroDateTimeBehavior=convertToNull", PASSWORD);
    assert_eq!(db.query("SELECT CAST('0000-00-00' AS DATE) AS d", &[]), r#"{"d":null}"#);
}

fn an_argument_keeps_its_instant_in_either_season(db: &Server) {
    db.sql("CREATE TABLE seasons (at TIMESTAMP NULL, wall DATETIME)");
    let (put, execute) = (db.put_sql(&[]), db.execute(&[]));
    for instant in ["2024-01-01T10:00:00Z", "2024-07-01T10:00:00Z"] {
        let first = [("sql.args.1.type", "93"), ("sql.args.1.value", instant)];
        let both = [first, [("sql.args.2.type", "93"), ("sql.args.2.value", instant)]].concat();
        put.process(&both, "INSERT INTO seasons VALUES (?, ?)").take_one("success");
        // Records for one table and statements for another may share a connection.
        let record = format!(r#"{{"at": "{instant}", "wall": "{instant}"}}"#);
        db.put("INSERT", "seasons", &[]).process(&[], record).take_one("success");
        let found = execute.process(&first, "SELECT at FROM seasons WHERE at = ?");
        assert_eq!(found.take_one("success").text().lines().count(), 2, "{instant}");
    }
    let rows = "2024-01-01 10:00:00|2024-01-01 11:00:00;2024-07-01 10:00:00|2024-07-01 12:00:00;";
    assert_eq!(db.sql("SELECT DISTINCT * FROM seasons ORDER BY at"), rows);
    put.process(&[], "SET @@time_zone = '+05:00'").take_failure("connectionTimeZone");
}

fn values_arrive_exactly_or_not_at_all(db: &Server) {
    db.sql(
        "CREATE TABLE v (id BIGINT UNSIGNED PRIMARY KEY, d DECIMAL(40, 10), s TINYINT(1), r FLOAT, w DOUBLE,
             f BIT(1), b VARBINARY(4), c VARCHAR(3), m ENUM('up', 'down'), t MEDIUMTEXT, day DATE,
             clock TIME(3), wall DATETIME(6), at TIMESTAMP NULL);
         CREATE TABLE w LIKE v",
    );
    let records = r#"{"id": 18446744073709551615, "d": 123456789012345678901234567890.0123456789, "s": 7,
        "r": 0.1, "w": 1e-300, "f": true, "b": "005c0aff", "c": "ä😀ü", "m": "up", "t": {"k": 1},
        "day": "1000-01-01", "clock": "23:59:59.999", "wall": "2024-07-01T10:00:00.123456Z",
        "at": "2024-10-27T02:30:00+01:00"} {"id": 1}"#;
    let rows = concat!(
        "1|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL;",
        "18446744073709551615|123456789012345678901234567890.0123456789|7|0.1|1e-300|1|005C0AFF|",
        r#"ä😀ü|up|{"k":1}|1000-01-01|23:59:59.999|2024-07-01 12:00:00.123456|2024-10-27 01:30:00;"#
    );
    let hex = [("Binary String Format", "Hexadecimal")];
    db.put("INSERT", "v", &hex).process(&[], records).take_one("success");
    db.copy_through_avro("v", "w");
    for table in ["v", "w"] {
        let query = format!(
            "SELECT id, d, s, r, w, f + 0, hex(b), c, m, t, day, clock, wall, at FROM {table}"
        );
        assert_eq!(db.sql(&query), rows, "{table}");
    }
    // As doubles, these would match.
    let near = r#"{"d": 123456789012345678901234567890.0123456788} {"d": 1}"#;
    db.put("DELETE", "w", &[]).process(&[], near).take_one("success");
    db.put("DELETE", "w", &[]).process(&[], r#"{"id": 18446744073709551614}"#).take_one("success");
    assert_eq!(db.sql("SELECT count(*) FROM w"), "2;");

    let large = format!("\"{}\"", "x".repeat(3 << 20));
    db.assert_refused(
        "v",
        &[
            ("d", "0.00000000001", "would be rounded to 10 decimal places"),
            ("s", "128", "Out of range"),
            ("w", r#""NaN""#, "Out of range"),
            ("b", r#""0000000000""#, "too long"),
            ("m", r#""sideways""#, "truncated"),
            ("at", r#""2024-01-01T00:00:00.5Z""#, "0 decimal places of a second"),
            ("t", &large, "max_allowed_packet"),
        ],
    );
    db.put("INSERT_IGNORE", "v", &[])
        .process(&[], r#"{"id": 2, "s": 128}"#)
        .take_failure("Out of range");
    let odd = "SELECT CAST('-100:00:00.5' AS TIME(1)) AS t, CAST('0000-00-00' AS DATE) AS d";
    assert_eq!(db.query(odd, &[]), r#"{"t":"-100:00:00.5","d":"0000-00-00"}"#);
}

fn a_table_without_transactions_gets_no_row_twice(db: &Server) {
    db.sql("CREATE TABLE plain (id INTEGER, n TINYINT) ENGINE = MyISAM");
    let put = db.put("INSERT", "plain", &[("Maximum Batch Size", "1")]);
    for (id, n) in [(1, 1), (2, 1), (3, 999), (4, 1)] {
        put.enqueue(&[], format!(r#"{{"id": {id}, "n": {n}}}"#).as_bytes());
    }
    put.process(&[], r#"{"id": 5, "n": 1}"#).take_failure("Out of range");
    assert_eq!(db.sql("SELECT id FROM plain; DELETE FROM plain"), "1;2;4;5;");

    let put = db.put_sql(&[]);
    put.enqueue(&[], b"INSERT INTO plain VALUES (1, 1)");
    put.enqueue(&[], b"INSERT INTO plain VALUES (2, 999)");
    put.process(&[], "INSERT INTO plain VALUES (3, 1)").take_failure("Out of range");
    assert_eq!(
        (put.take("success").len(), db.sql("SELECT id FROM plain ORDER BY id")),
        (2, "1;3;".into())
    );

    let partly = r#"{"id": 4, "n": 1} {"id": 5, "n": 999}"#;
    let put = db.put("INSERT", "plain", &[("Maximum Batch Size", "1")]);
    put.process(&[], partly).take_failure("a table without transactions has kept");
}

fn procedures_and_generated_keys(db: &Server) {
    let put = db.put_sql(&[("Obtain Generated Keys", "true")]);
    put.process(
        &[],
        "CREATE TABLE counted (id INTEGER AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 7",
    );
    put.process(&[], "CREATE PROCEDURE two() BEGIN SELECT 1 AS a; SELECT 'x' AS b; END");
    put.process(&[], "INSERT INTO counted VALUES ()");
    let keys =
        Vec::from_iter(put.take("success").iter().map(|it| it.values(&["sql.generated.key"])));
    assert_eq!(keys, ["-", "-", "7"]);
    put.process(&[], "DELETE FROM counted; DROP TABLE counted").take_failure("syntax");

    let broken = "CREATE PROCEDURE half() BEGIN SELECT 1 AS a; SELECT * FROM nowhere; END";
    put.process(&[], broken).take_one("success");
    put.process(&[], "CALL half()").take_failure("nowhere");
    db.execute(&[]).process(&[], "CALL half()").take_failure("nowhere");

    let sets = db.execute(&[]).process(&[], "CALL two()").take("success");
    let show = |it: &Output| {
        format!("{} {}", it.values(&["executesql.resultset.index"]), it.text().trim_end())
    };
    assert_eq!(Vec::from_iter(sets.iter().map(show)), [r#"0 {"a":1}"#, r#"1 {"b":"x"}"#]);
}
