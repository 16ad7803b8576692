use crate::*;

pub(crate) const ALL: &[fn(&dyn Database)] = &[
    each_statement_type_changes_its_rows,
    a_bad_flowfile_leaves_no_row_and_harms_no_other,
    names_and_values_stay_text,
    put_sql_binds_its_arguments,
    a_query_is_split_and_bound,
    rows_are_deleted_only_once_they_are_stored,
];

fn each_statement_type_changes_its_rows(db: &dyn Database) {
    db.sql("CREATE TABLE items (id INTEGER PRIMARY KEY, first_name VARCHAR(20), n INTEGER)");
    let put = db.put("Use statement.type Attribute", "items", &[("Field Containing SQL", "sql")]);
    let step = |statement: &str, records: &str| {
        put.process(&[("statement.type", statement)], records).take_one("success");
        db.sql("SELECT * FROM items ORDER BY id")
    };
    let two = r#"[{"id":1,"firstName":"a","n":1}, {"id":2,"firstName":"b","n":null}]"#;
    assert_eq!(step("insert", two), "1|a|1;2|b|NULL;");
    assert_eq!(step("UPSERT", r#"{"n":5,"id":1} {"n":6,"id":3}"#), "1|a|5;2|b|NULL;3|NULL|6;");
    // Of two with one key the later holds.
    assert_eq!(step("UPSERT", r#"{"id":3,"n":7} {"id":3,"n":8}"#), "1|a|5;2|b|NULL;3|NULL|8;");
    let known_and_new = r#"{"id":1,"n":0} {"id":4,"n":4} {"id":4,"n":0}"#;
    assert_eq!(step("INSERT_IGNORE", known_and_new), "1|a|5;2|b|NULL;3|NULL|8;4|NULL|4;");
    let renamed = r#"{"id":3,"FIRST_NAME":"c"} {"id":3,"FIRST_NAME":"d"}"#;
    assert_eq!(step("UPDATE", renamed), "1|a|5;2|b|NULL;3|d|8;4|NULL|4;");
    assert_eq!(
        step("DELETE", r#"{"id":2,"n":null} {"id":1,"n":4} {"id":4,"n":4}"#),
        "1|a|5;3|d|8;"
    );
    assert_eq!(step("SQL", r#"{"sql":"DELETE FROM items WHERE id = 3"}"#), "1|a|5;");
    assert_eq!(step("INSERT", "[]"), "1|a|5;");
    put.process(&[("statement.type", "DROP")], "{}").take_failure("'DROP'");

    let hooks = [
        ("Update Keys", "first_name"),
        (
            "Pre-Processing SQL",
            "INSERT INTO items VALUES (8, 'a\\;', 0); INSERT INTO items VALUES (9, 'a', 0)",
        ),
        ("Post-Processing SQL", "UPDATE items SET n = n + ${step}"),
    ];
    let update = db.put("UPDATE", "items", &hooks);
    update.process(&[("step", "1")], r#"{"first_name":"a","n":10}"#).take_one("success");
    assert_eq!(db.sql("SELECT * FROM items ORDER BY id"), "1|a|11;8|a;|1;9|a|11;");
}

fn a_bad_flowfile_leaves_no_row_and_harms_no_other(db: &dyn Database) {
    db.sql("CREATE TABLE pairs (id INTEGER PRIMARY KEY, n INTEGER NOT NULL)");
    let put = db.put("INSERT", "pairs", &[("Record Reader", "csv"), ("Maximum Batch Size", "3")]);
    let enqueue = |at: i32, second: &str| {
        put.enqueue(&[("at", &at.to_string())], format!("id,n\n{at},1\n{second}\n").as_bytes());
    };
    (100..150).for_each(|at| enqueue(at, &format!("-{at},1")));
    put.run().unwrap();
    assert_eq!((put.take("success").len(), put.observed().commits), (50, vec![50]));

    for at in 1..=20 {
        match at {
            5 => enqueue(at, "1,1"),
            6 => enqueue(at, "-6,1.5"),
            17 => enqueue(at, "-17,"),
            _ => enqueue(at, &format!("-{at},1")),
        }
    }
    put.run().unwrap();
    let failed = put.take("failure");
    assert_eq!(Vec::from_iter(failed.iter().map(|it| it.values(&["at"]))), ["5", "6", "17"]);
    let reason = failed[1].values(&["putdatabaserecord.error"]);
    assert_eq!(reason, "line 3: column 'n': '1.5' would be rounded to 0 decimal places");
    let order =
        put.take("success").into_iter().map(|it| it.values(&["at"]).parse::<i32>().unwrap());
    assert!(order.eq((1..=20).filter(|at| ![5, 6, 17].contains(at))));
    assert_eq!(db.sql("SELECT count(*), sum(id) FROM pairs"), "134|0;");
}

fn names_and_values_stay_text(db: &dyn Database) {
    let create = db.put_sql(&[]);
    create.process(&[], r#"CREATE TABLE "a""b`; --" ("order" TEXT, "x""y`?:z" TEXT)"#);
    create.take_one("success");
    let row = r#"{"order":"'); DROP TABLE items; --","x\"y`?:z":"\\N\t\\.\r\n{\"NULL\", é😀}"}"#;
    let (put, blank) = (db.put("INSERT", "${table}", &[]), r#"{"order":"","x\"y`?:z":"NULL"}"#);
    put.process(&[("table", "a\"b`; --")], [row, blank].concat()).take_one("success");
    let ignoring = db.put("INSERT_IGNORE", "a\"b`; --", &[]);
    ignoring.process(&[], [row, blank].concat()).take_one("success");
    assert_eq!(db.query(r#"SELECT * FROM "a""b`; --""#, &[]), [row, blank, row, blank].join("\n"));
    put.process(&[("table", "items; DROP TABLE items")], row).take_failure("there is no table");
}

fn put_sql_binds_its_arguments(db: &dyn Database) {
    db.sql("CREATE TABLE bound (id BIGINT PRIMARY KEY, word TEXT, price DECIMAL(8, 2), day DATE)");
    let statement = "INSERT INTO bound /* ? */ VALUES (?, replace(?, '?', '!'), ?, ?); ";
    let put = db.put_sql(&[("putsql-sql-statement", statement)]);
    let enqueue = |id: &str, price: Option<&str>| {
        let mut attributes = vec![
            ("sql.args.1.type", "-5"),
            ("sql.args.1.value", id),
            ("sql.args.2.type", "12"),
            ("sql.args.2.value", "it's?"),
            ("sql.args.3.type", "3"),
            ("sql.args.4.type", "91"),
            ("sql.args.4.value", "29.02.2024"),
            ("sql.args.4.format", "dd.MM.yyyy"),
        ];
        attributes.extend(price.map(|price| ("sql.args.3.value", price)));
        put.enqueue(&attributes, b"");
    };
    enqueue("9007199254740993", Some("1.25"));
    enqueue("1", None);
    enqueue("1", None);
    enqueue("one", None);
    put.run().unwrap();
    let rows = db.sql("SELECT * FROM bound ORDER BY id");
    assert_eq!(rows, "1|it's!|NULL|2024-02-29;9007199254740993|it's!|1.25|2024-02-29;");
    let (succeeded, failed) = (put.take("success"), put.take("failure"));
    assert_eq!((succeeded.len(), failed.len()), (2, 2));
    assert_ne!(failed[0].values(&["error.code", "error.sql.state"]), "- -");
    assert_eq!(failed[1].values(&["error.message"]), "sql.args.1: 'one' is not a number");
    put.process(&[("sql.args.1.type", "4")], "").take_one("failure");
}

fn rows_are_deleted_only_once_they_are_stored(db: &dyn Database) {
    db.sql("CREATE TABLE outbox (id INTEGER)");
    let after = [("SQL Query", "SELECT id FROM outbox"), ("SQL Post-Query", "DELETE FROM outbox")];
    for properties in [&after[..], &[("SQL Query", "DELETE FROM outbox RETURNING id")]] {
        db.sql("INSERT INTO outbox VALUES (7)");
        let execute = db.execute(properties);
        execute.enqueue(&[], b"");
        execute.set(|it| it.fail_commits = true);
        assert!(execute.trigger().is_err());
        assert_eq!((db.sql("SELECT id FROM outbox"), execute.queued()), ("7;".into(), 1));
        execute.set(|it| it.fail_commits = false);
        execute.run().unwrap();
        assert_eq!(execute.take_one("success").text().trim_end(), r#"{"id":7}"#);
        assert_eq!(db.sql("SELECT id FROM outbox"), "");
    }
    db.sql("INSERT INTO outbox VALUES (8)");
    let failing = db.execute(&[after[0], ("SQL Post-Query", "DELETE FROM nowhere")]);
    failing.process(&[], "").take_failure("SQL Post-Query: ");
    assert!(failing.take("success").is_empty());
}

fn a_query_is_split_and_bound(db: &dyn Database) {
    db.sql("CREATE TABLE many (id INTEGER, name TEXT)");
    db.put("INSERT", "many", &[]).process(&[], numbered(2500)).take_one("success");
    let query = "SELECT * FROM many WHERE id > ? ORDER BY id DESC;";
    let own = [("SQL Query", query), ("Max Rows Per FlowFile", "1000"), ("sql.args.1.type", "4")];
    let execute = db.execute(&own);
    let parts = |runner: &TestRunner, least: &str| {
        let parts = runner.process(&[("sql.args.1.value", least)], "").take("success");
        let names =
            ["fragment.index", "fragment.count", "executesql.row.count", "sql.args.1.value"];
        let first = parts[0].text().lines().next().unwrap_or_default().to_owned();
        (Vec::from_iter(parts.iter().map(|it| it.values(&names))).join(", "), first)
    };
    let first = r#"{"id":2500,"name":"row 2500"}"#.to_owned();
    assert_eq!(parts(&execute, "0"), ("0 3 1000 0, 1 3 1000 0, 2 3 500 0".into(), first.clone()));
    assert_eq!(parts(&execute, "1500").0, "0 1 1000 1500");
    assert_eq!(parts(&execute, "2500").0, "0 1 0 2500");

    let early = db.execute(&[&own[..], &[("Output Batch Size", "2")]].concat());
    assert_eq!(parts(&early, "0"), ("0 - 1000 0, 1 - 1000 0, 2 - 500 0".into(), first));
    // The input leaves last.
    assert_eq!(early.observed().commits, [2, 1, 1]);

    let execute =
        db.execute(&[("Set Auto Commit", "false"), ("SQL Pre-Query", "DELETE FROM many")]);
    let failed = execute.process(&[], "SELECT nothing_here FROM many").take_failure("nothing_here");
    assert_has(failed.values(&["executesql.error.message"]), "nothing_here");
    execute.process(&[], "SELECT id, id FROM many").take_failure("two columns are named 'id'");
    assert_eq!(db.sql("SELECT count(*) FROM many"), "2500;");
    let changed = execute.process(&[], "INSERT INTO many VALUES (1, 'a')").take_one("success");
    assert_eq!((changed.values(&["executesql.row.count"]), &*changed.text()), ("0".into(), ""));
    assert_eq!(db.sql("SELECT count(*) FROM many"), "1;");
}
