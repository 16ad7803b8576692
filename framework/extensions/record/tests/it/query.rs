use crate::*;

const SALES: &str =
    "zip,city,n,price,ok\n02134,Zürich,3,1.10,true\n10001,bern,10,2.5,false\n02134,Basel,2,,true\n";
const ROWS: Service = ("CSVRecordSetWriter", &[("Record Separator", "|")]);

fn query(services: (Service, Service), sql: &str, content: &str) -> Result<String, String> {
    outcome(&start("QueryRecord", services, &[("q", sql)]), content.as_bytes(), "q")
        .map(|it| text(&it))
}

#[test]
fn queries_filter_reshape_and_sum_up() {
    for (sql, expected) in [
        (
            "SELECT * FROM FLOWFILE WHERE ok AND n > 2;",
            "zip,city,n,price,ok|02134,Zürich,3,1.10,true|",
        ),
        (
            "select UPPER(city) AS \"big city\", n * 2 from flowfile where price is not null",
            "big city,EXPR$1|ZÜRICH,6|BERN,20|",
        ),
        (
            "SELECT zip, SUM(n) total, COUNT(*) FROM FLOWFILE GROUP BY zip ORDER BY total",
            "zip,total,EXPR$2|02134,5,2|10001,10,1|",
        ),
        ("SELECT city FROM FLOWFILE WHERE city LIKE 'B%'", "city|Basel|"),
        (
            "SELECT city, ok FROM FLOWFILE WHERE n = (SELECT MAX(n) FROM FLOWFILE)",
            "city,ok|bern,false|",
        ),
        (
            "SELECT a.city, b.city AS other FROM FLOWFILE a JOIN FLOWFILE b ON a.zip = b.zip AND a.n > b.n",
            "city,other|Zürich,Basel|",
        ),
        (
            "WITH t(z) AS (VALUES ('10001'), ('x')) SELECT city FROM t JOIN FLOWFILE ON zip = z",
            "city|bern|",
        ),
        (
            "SELECT CAST(zip AS INTEGER) z, CAST(price / 3 AS DECIMAL(5, 2)) p FROM FLOWFILE LIMIT 1",
            "z,p|2134,0.37|",
        ),
        (
            "SELECT n FROM FLOWFILE WHERE CAST('2024-02-29 10:00:00' AS DATE) = DATE '2024-02-29' AND MOD(n, 2) = 1",
            "n|3|",
        ),
        (
            "WITH t AS (SELECT n FROM FLOWFILE) SELECT n FROM t WHERE n = (SELECT MIN(n) FROM t)",
            "n|2|",
        ),
        ("SELECT city FROM FLOWFILE WHERE n > 99", "city|"),
    ] {
        assert_eq!(query((CSV_IN, ROWS), sql, SALES).as_deref(), Ok(expected), "{sql}");
    }
}

#[test]
fn values_of_every_kind_come_through_sorting_unchanged() {
    let records = [
        r#"{"big":99999999999999999999.01,"mixed":true,"home":{"zip":"02134","at":[1.50,true]}}"#,
        r#"{"big":100000000000000000000.01,"mixed":"true","home":null}"#,
        r#"{"big":100000000000000000000.02,"mixed":{"a":1},"home":{"zip":"x","at":[]}}"#,
    ];
    let shuffled = [records[2], records[0], records[1]].concat();
    let sorted =
        query((JSON_IN, JSON_OUT), "SELECT * FROM FLOWFILE WHERE big > 5 ORDER BY big", &shuffled);
    assert_eq!(sorted.unwrap(), format!("[{}]", records.join(",")));
    let sql = "SELECT RPATH_DOUBLE(home, '/at[0]') AS a FROM FLOWFILE WHERE RPATH_STRING(home, '/zip') = '02134'";
    assert_eq!(query((JSON_IN, JSON_OUT), sql, &shuffled).unwrap(), r#"[{"a":1.5}]"#);
}

#[test]
fn each_query_has_its_relationship_and_one_that_fails_leaves_no_result() {
    let properties = [
        ("few", "SELECT n FROM FLOWFILE WHERE n < 3"),
        ("none", "SELECT n FROM FLOWFILE WHERE CAST(zip AS INT) < 0"),
        ("include-zero-record-flowfiles", "false"),
    ];
    let runner = start("QueryRecord", (CSV_IN, JSON_OUT), &properties);
    for _ in 0..2 {
        let few = outcome(&runner, SALES.as_bytes(), "few").unwrap();
        assert_eq!(
            (text(&few).as_str(), few.attribute("QueryRecord.Route")),
            (r#"[{"n":2}]"#, Some("few"))
        );
        assert_eq!(
            (runner.take("none").len(), text(&runner.take("original")[0]).as_str()),
            (0, SALES)
        );
        let cause = "query 'none': line 3: 'N1' does not fit the type long";
        assert_fails(outcome(&runner, b"zip,n\n1,1\nN1,2\n", "few"), cause);
    }
}

#[test]
fn a_query_cannot_be_quietly_wrong_or_do_more_than_read() {
    for (sql, cause) in [
        ("SELECT \"cty\" FROM FLOWFILE", "no such column"),
        ("SELECT n, n FROM FLOWFILE", "two columns 'n'"),
        ("SELECT CAST(n AS GEOMETRY) FROM FLOWFILE", "CAST AS 'GEOMETRY' is not supported"),
    ] {
        assert_fails(query((CSV_IN, ROWS), sql, SALES), cause);
    }
    let mut registry = ExtensionRegistry::default();
    stoplog_record::register(&mut registry);
    let check = registry.processor("QueryRecord").unwrap().properties.added().check.unwrap();
    assert_eq!(check("SELECT a FROM FLOWFILE WHERE b > 1 ORDER BY 1"), Ok(()));
    assert_fails(check("SELECT a FROM FLOWFILE WHERE"), "incomplete input");
    assert_fails(check("ATTACH ':memory:' AS other"), "must begin with SELECT");
    assert_fails(check("SELECT 1; SELECT 2"), "Multiple statements");
    assert_fails(check("SELECT a FROM orders"), "no such table: orders");
}

#[test]
fn an_attribute_stays_data_in_a_query() {
    let queries = [("q", "SELECT n FROM FLOWFILE WHERE city = '${city}' AND n > ${least}")];
    let runner = start("QueryRecord", (CSV_IN, ROWS), &queries);
    for (city, least) in [("O'Hare", "-1"), ("x' OR 'a' = 'a", "0"), ("x", "0 OR 1")] {
        runner.enqueue(&[("city", city), ("least", least)], b"city,n\nO'Hare,1\n");
    }
    runner.run().unwrap();
    assert_eq!(runner.take("q").iter().map(text).collect::<Vec<_>>(), ["n|1|", "n|"]);
    assert_eq!(runner.take("failure").len(), 1);
    let runner = start("QueryRecord", (CSV_IN, ROWS), &[("q", "${sql}")]);
    runner.enqueue(&[("sql", "SELECT COUNT(*) c FROM FLOWFILE")], SALES.as_bytes());
    runner.run().unwrap();
    assert_eq!(text(&runner.take("q")[0]), "c|3|");
}
