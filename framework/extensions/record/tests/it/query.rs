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
        (
            "SELECT*FROM FLOWFILE WHERE n * 2 > 4 LIMIT 1 OFFSET 1",
            "zip,city,n,price,ok|10001,bern,10,2.5,false|",
        ),
        (
            "SELECT * FROM FLOWFILE WHERE n < 9 ORDER BY n LIMIT 1",
            "zip,city,n,price,ok|02134,Basel,2,,true|",
        ),
        (
            "SELECT * FROM FLOWFILE WHERE n IN (SELECT MAX(n) FROM FLOWFILE)",
            "zip,city,n,price,ok|10001,bern,10,2.5,false|",
        ),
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
    let queries = [("q", "SELECT n FROM FLOWFILE WHERE city = '${city}' AND n > 0-${least}-2")];
    let runner = start("QueryRecord", (CSV_IN, ROWS), &queries);
    for (city, least) in [("O'Hare", "-1"), ("x' OR 'a' = 'a", "0"), ("x", "0 OR 1")] {
        runner.enqueue(&[("city", city), ("least", least)], b"city,n\nO'Hare,0\n");
    }
    runner.run().unwrap();
    assert_eq!(runner.take("q").iter().map(text).collect::<Vec<_>>(), ["n|0|", "n|"]);
    assert_eq!(runner.take("failure").len(), 1);
    let runner = start("QueryRecord", (CSV_IN, ROWS), &[("q", "${sql}")]);
    runner.enqueue(&[("sql", "SELECT COUNT(*) c FROM FLOWFILE")], SALES.as_bytes());
    runner.run().unwrap();
    assert_eq!(text(&runner.take("q")[0]), "c|3|");
}

#[test]
fn text_that_is_used_as_a_number_is_one_or_fails() {
    let as_text = ("CSVReader", &[("Schema Access Strategy", "csv-header-derived")][..]);
    let table = "n,day,from\n9,2024-01-31,a\n010,2023-05-01,b\n2.5,2024-12-01,c\n";
    for (sql, expected) in [
        ("SELECT * FROM FLOWFILE WHERE n > 9", "n,day,from|010,2023-05-01,b|"),
        ("SELECT n FROM FLOWFILE f WHERE 2.6 >= f.\"n\" OR n<-1", "n|2.5|"),
        ("SELECT n FROM FLOWFILE WHERE n NOT BETWEEN 3 AND 9", "n|010|2.5|"),
        ("SELECT n FROM FLOWFILE WHERE n IN (10, 11)", "n|010|"),
        ("SELECT m FROM (SELECT n AS m FROM FLOWFILE) WHERE m >= 10", "m|010|"),
        ("SELECT n FROM FLOWFILE WHERE SUBSTRING(day FROM 1 FOR 4) = 2023", "n|010|"),
        ("SELECT n FROM FLOWFILE WHERE n > '5' AND \"from\" || 'it''s' = 'ait''s'", "n|9|"),
        ("SELECT SUM(n) s, MAX(n * 2) m FROM FLOWFILE", "s,m|21.5,20|"),
    ] {
        assert_eq!(query((as_text, ROWS), sql, table).as_deref(), Ok(expected), "{sql}");
    }
    for sql in ["n FROM FLOWFILE WHERE n > 50", "AVG(n) FROM FLOWFILE", "1 + n FROM FLOWFILE"] {
        let result = query((CSV_IN, ROWS), &format!("SELECT {sql}"), "n\n9\nn/a\n");
        assert_fails(result, "line 3: the query uses 'n/a' as a number");
    }
    let sql = "SELECT n FROM FLOWFILE WHERE n = 12345678901234567890123";
    assert_fails(query((CSV_IN, ROWS), sql, "n\n12345678901234567890124\n"), "too long");
}

#[test]
fn a_cast_to_decimal_loses_no_digit() {
    let sql = "SELECT CAST(n AS DECIMAL(30, 2)) d FROM FLOWFILE";
    let table = "n\n12345678901234567890.12\n9007199254740993\n0.12345678901234567890123\n";
    let expected = "d|12345678901234567890.12|9007199254740993|0.12|";
    assert_eq!(query((CSV_IN, ROWS), sql, table).as_deref(), Ok(expected));
    assert_fails(query((CSV_IN, ROWS), sql, "n\n12345678901234567890.125\n"), "too many digits");
}

#[test]
fn a_computed_number_after_many_nulls_stays_a_number() {
    let runner =
        start("QueryRecord", (JSON_IN, AVRO_OUT), &[("q", "SELECT a + 1 b FROM FLOWFILE")]);
    let json = r#"{"a":null}"#.repeat(1000) + r#"{"a":1}"#;
    let file = outcome(&runner, json.as_bytes(), "q").unwrap().content;
    assert!(convert(AVRO_IN, JSON_OUT, file).unwrap().ends_with(r#"{"b":2}]"#));
}

#[test]
fn records_that_make_no_table_fail_with_the_cause() {
    let all = |json| query((JSON_IN, JSON_OUT), "SELECT * FROM FLOWFILE", json);
    assert_fails(all(r#"{"id":1,"ID":2}"#), "cannot tell the fields 'id' and 'ID' apart");
    assert_fails(all("[{}]"), "line 1: the records have no fields");
    assert_eq!(all("[]").unwrap(), "[]");
}

#[test]
fn a_query_spills_up_to_its_limit_and_no_further() {
    let row = |n: usize| format!("{n},{:x<1000}\n", "");
    let table = |rows: &mut dyn Iterator<Item = usize>| {
        "n,pad\n".to_owned() + &rows.map(row).collect::<String>()
    };
    let (shuffled, sorted) = (table(&mut (0..6000).map(|n| n * 7 % 6000)), table(&mut (0..6000)));
    for (sql, expected) in [
        ("SELECT * FROM FLOWFILE ORDER BY n", &sorted),
        ("SELECT * FROM FLOWFILE WHERE n <= (SELECT MAX(n) FROM FLOWFILE)", &shuffled),
    ] {
        let with = |size| {
            start("QueryRecord", (CSV_IN, CSV_OUT), &[("q", sql), ("Maximum Spill Size", size)])
        };
        let runner = with("9 MB");
        for _ in 0..2 {
            assert!(text(&outcome(&runner, shuffled.as_bytes(), "q").unwrap()) == *expected);
        }
        let runner = with("1 MB");
        runner.enqueue(&[], shuffled.as_bytes());
        let Err(ProcessError::OverLimit(cause)) = runner.trigger() else { panic!("{sql}") };
        assert_eq!(cause, "the query spills more than 1048576 bytes (Maximum Spill Size)");
    }
}
