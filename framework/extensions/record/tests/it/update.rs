use crate::*;

const BY_PATH: (&str, &str) = ("replacement-value-strategy", "record-path-value");
const ORDER: &str = r#"{"id":7,"name":" Ann Lee ","day":"2024-02-29","none":null,"items":[{"sku":"a","n":1},{"sku":"b","n":5}],"home":{"zip":"02134"}}"#;

fn update(properties: Pairs, json: &str) -> Result<String, String> {
    let runner = start("UpdateRecord", (JSON_IN, JSON_OUT), properties);
    outcome(&runner, json.as_bytes(), "success").map(|it| text(&it))
}

#[test]
fn text_takes_a_fields_type_only_if_it_is_written_as_that_type() {
    let properties = [
        ("/a", "${field.value:plus(1)}"),
        ("/b", "00${field.value}"),
        ("/c", "${field.name} ${field.type} ${record.index}"),
        ("/new", "5"),
    ];
    let json = update(&properties, r#"{"a":1,"b":7,"c":1.5}{"a":null,"b":8}"#);
    assert_eq!(
        json.unwrap(),
        r#"[{"a":2,"b":"007","c":"c DOUBLE 1","new":"5"},{"a":null,"b":"008","c":"c DOUBLE 2","new":"5"}]"#
    );
}

#[test]
fn paths_select_what_is_replaced() {
    let json = r#"{"a":[{"n":1},{"n":2},{"n":3}],"b":{"n":4}}"#;
    for (path, expected) in [
        ("/a[0]/n", "0,2,3,4"),
        ("/a[-1]/n", "1,2,0,4"),
        ("/a[0..1]/n", "0,0,3,4"),
        ("/a[*][./n >= 2]/n", "1,0,0,4"),
        ("/a[*]/n[. != 2]", "0,2,0,4"),
        ("//n", "0,0,0,0"),
        ("/b/*", "1,2,3,0"),
        ("/'b'['n']", "1,2,3,0"),
        ("/b/n[../../a[1]/n = 2]", "1,2,3,0"),
        ("/a[7]/n", "1,2,3,4"),
    ] {
        let updated = update(&[(path, "0")], json).unwrap();
        assert_eq!(
            updated.replace(|c: char| !c.is_ascii_digit() && c != ',', ""),
            expected,
            "{path}"
        );
    }
}

#[test]
fn functions_give_what_nifis_guide_says() {
    for (path, expected) in [
        ("/id", "7"),
        ("/home", r#"{"zip":"02134"}"#),
        ("/items[*]/n", "[1,5]"),
        ("/items[0]/*", r#"{"sku":"a","n":1}"#),
        ("/absent", "null"),
        ("concat(trim(/name), '-', /id, /none)", r#""Ann Lee-7""#),
        ("substring(/day, 5, -1)", r#""02-29""#),
        ("substringBeforeLast(/day, '-')", r#""2024-02""#),
        ("substringAfter(/day, 'x')", r#""2024-02-29""#),
        (r"replaceRegex(/day, '(\d+)-(\d+)-.*', '$2/$1')", r#""02/2024""#),
        ("toUpperCase(replace(/name, ' ', ''))", r#""ANNLEE""#),
        ("padLeft(/id, 3, '0')", r#""007""#),
        ("coalesce(/none, /id)", "7"),
        ("toDate(/day, 'yyyy-MM-dd', 'UTC')", "1709164800000"),
        ("format(toDate(/day, 'yyyy-MM-dd'), 'dd.MM.yy')", r#""29.02.24""#),
        ("count(/items[*][not(startsWith(./sku, 'a'))])", "1"),
        ("join(', ', /items[*]/sku)", r#""a, b""#),
        ("fieldName(/home/*[matchesRegex(., '\\d+')])", r#""zip""#),
        ("unescapeJson(escapeJson(/items[0]))", r#"{"sku":"a","n":1}"#),
    ] {
        let updated = update(&[BY_PATH, ("/out", path)], ORDER).unwrap();
        assert_eq!(updated.split_once(r#""out":"#).unwrap().1, format!("{expected}}}]"), "{path}");
    }
    assert_eq!(update(&[BY_PATH, ("/", "/home")], ORDER).unwrap(), r#"[{"zip":"02134"}]"#);
    let bad_date = update(&[BY_PATH, ("/day", "toDate(/name, 'yyyy')")], ORDER);
    assert_fails(bad_date, "line 1: '/day': toDate: ' Ann Lee ' does not fit the format yyyy");
}

#[test]
fn the_schema_grows_to_hold_what_later_records_become() {
    let properties =
        [BY_PATH, ("/a[. = 2]", "'two'"), ("/l[*]/copy", "../n"), ("/new[../a = 3]", "/a")];
    let runner = start("UpdateRecord", (JSON_IN, AVRO_OUT), &properties);
    let file =
        outcome(&runner, br#"{"a":1,"l":[]}{"a":2,"l":[{"n":5},{"n":6}]}{"a":3}"#, "success")
            .unwrap();
    let json = r#"[{"a":1,"l":[],"new":null},{"a":"two","l":[{"n":5,"copy":5},{"n":6,"copy":6}],"new":null},{"a":3,"l":null,"new":3}]"#;
    assert_eq!(convert(AVRO_IN, JSON_OUT, file.content).unwrap(), json);
}

#[test]
fn an_attribute_stays_text_in_a_path() {
    let runner = start(
        "UpdateRecord",
        (JSON_IN, JSON_OUT),
        &[BY_PATH, ("/a", "concat(/${field}, '${more}')")],
    );
    runner.enqueue(&[("field", "b"), ("more", r"\', /b, '")], br#"{"b":1}"#);
    runner.run().unwrap();
    assert_eq!(text(&runner.take("success")[0]), r#"[{"b":1,"a":"1\\', /b, '"}]"#);
}

#[test]
fn a_path_that_cannot_work_keeps_the_processor_from_starting() {
    for (properties, cause) in [
        (&[("name", "x")][..], "'name' is not a RecordPath"),
        (&[("/a[", "x")], "at character 4"),
        (&[BY_PATH, ("/a", "uuid5(/b)")], "the function 'uuid5' is not supported"),
        (&[], "add a property"),
    ] {
        let started = try_start("UpdateRecord", (JSON_IN, JSON_OUT), properties);
        assert_fails(started.map(drop).map_err(|error| error.to_string()), cause);
    }
}

#[test]
fn a_null_field_is_null_in_an_expression() {
    let both = [("/b", "${field.name} ${field.type} ${record.index} ${field.value}"), ("/a", "5")];
    let json = update(&both, r#"{"a":"x","b":"y"}{"b":"z"}"#);
    assert_eq!(json.unwrap(), r#"[{"a":"5","b":"b STRING 1 y"},{"a":"5","b":"b STRING 2 z"}]"#);
    let json = update(&[("/a", "${field.value:replaceNull('none')}")], r#"{"a":null}{"a":""}"#);
    assert_eq!(json.unwrap(), r#"[{"a":"none"},{"a":""}]"#);
}
