use std::io::Read;

use crate::*;

const SPARSE: Service = ("JsonRecordSetWriter", &[("suppress-nulls", "suppress-missing")]);

#[test]
fn arrays_lines_and_saved_files_give_the_same_records() {
    for form in [
        r#"[{"a":1},{"a":"é😀"}]"#,
        "\u{feff}[\r\n  {\"a\": 1},\r\n\r\n  {\"a\": \"\\u00e9\\ud83d\\ude00\"}\r\n]\r\n",
        "{\"a\":1}\n\n{\"a\":\"é😀\"}\n",
        r#"[{"a":1}][]{"a":"é😀"}"#,
    ] {
        assert_eq!(convert(JSON_IN, JSON_OUT, form).unwrap(), r#"[{"a":1},{"a":"é😀"}]"#);
    }
    assert_eq!(convert(JSON_IN, JSON_OUT, "").unwrap(), "[]");
    let lenient = ("JsonTreeReader", &[("Allow Comments", "true")][..]);
    assert_eq!(
        convert(lenient, JSON_OUT, "// one\n[{\"a\": /* two */ 1,},] # 3").unwrap(),
        r#"[{"a":1}]"#
    );
}

#[test]
fn every_value_keeps_its_type_and_its_digits() {
    let json = r#"[{"a":123456789012345678901234567890,"b":"007","c":[1,"x",null,{"d":1.10}],"e":{}},{"a":1e400,"b":7,"c":{"f":[]},"e":null,"g":-0},{"a":0.1,"b":true,"c":""}]"#;
    assert_eq!(convert(JSON_IN, SPARSE, json).unwrap(), json);
    assert_eq!(
        convert(JSON_IN, JSON_OUT, r#"{"a":1}{"b":2}"#).unwrap(),
        r#"[{"a":1,"b":null},{"a":null,"b":2}]"#
    );
}

#[test]
fn a_token_may_lie_across_two_blocks() {
    let record = r#"{"n":-12.5e+3,"s":"é\n\u0001😀\\","t":true,"u":null}"#;
    let escaped = record.replace('😀', "\\ud83d\\ude00");
    for padding in 0..escaped.len() + 3 {
        let content = format!("{}[{escaped} ]", " ".repeat(65_536 - padding));
        assert_eq!(convert(JSON_IN, JSON_OUT, content).unwrap(), format!("[{record}]"));
    }
}

#[test]
fn bad_json_fails_with_the_line_and_the_cause() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let wide: String = (0..10_001).map(|n| format!("{{\"k{n}\":1}}\n")).collect();
    let long = format!("{{\"a\":[{}0]}}", "0,".repeat(500_000));
    let swelling =
        format!("{{\"a\":[{{\"{}\":1}}{}]}}", "k".repeat(100_000), ",{}".repeat(100_000));
    for (json, cause) in [
        (&*swelling, "over 64 MB as JSON"),
        ("[\n{\"a\":1},\n{\"a\":2},\n]", "line 4: expected more after the comma"),
        ("[{\"a\":1}\n{\"a\":2}]", "line 2: expected ',' or ']'"),
        ("[{\"a\":1},\n{\"a\":", "line 2: the text ends too soon"),
        ("[{\"a\":1}", "line 1: the text ends too soon"),
        ("{\"a\":007}", "line 1: expected a number as JSON writes it, but found '007}'"),
        ("{\"a\":1,\n\"a\":2}", "line 2: an object has the name 'a' twice"),
        ("{'a':1}", "expected a name in double quotes"),
        ("{\"a\":\"C:\\dir\"}", "expected an escape"),
        ("{\"a\":\"\\ud83d\"}", "the \\u escape of a whole character"),
        ("[1,2]", "expected a JSON object"),
        (&deep, "more than 64 levels deep"),
        (&wide, "line 10001: the records have more than 10000 different fields"),
        (&long, "more than 500000 values"),
    ] {
        assert_fails(convert(JSON_IN, JSON_OUT, json), cause);
    }
    let short = ("JsonTreeReader", &[("Max String Length", "3 B")][..]);
    assert_fails(convert(short, JSON_OUT, r#"{"a":"four"}"#), "'Max String Length'");
}

#[test]
fn records_can_start_in_a_nested_field() {
    let nested = [("starting-field-strategy", "NESTED_FIELD"), ("starting-field-name", "rows")];
    let json = r#"{"kind":"rows","page":{"rows":[{"a":1},{"a":2}]},"next":3}"#;
    assert_eq!(
        convert(("JsonTreeReader", &nested), JSON_OUT, json).unwrap(),
        r#"[{"a":1},{"a":2}]"#
    );
    assert_fails(
        convert(("JsonTreeReader", &nested), JSON_OUT, "{}"),
        "there is no starting field 'rows'",
    );
    let pages = r#"{"rows":[{"a":1}],"old":{"rows":5}} {"rows":null} {} {"rows":{"a":2}}"#;
    assert_eq!(
        convert(("JsonTreeReader", &nested), JSON_OUT, pages).unwrap(),
        r#"[{"a":1},{"a":2}]"#
    );
    for cut in [r#"{"rows":[{"a":1}],"next":3"#, r#"{"rows":"#] {
        assert_fails(convert(("JsonTreeReader", &nested), JSON_OUT, cut), "ends too soon");
    }

    let row = r#"{"type":"record","name":"R","fields":[{"name":"a","type":"string"}]}"#;
    let whole = schema(&format!(r#"{{"name":"rows","type":{{"type":"array","items":{row}}}}}"#));
    let given = [
        &nested[..],
        &[BY_TEXT, ("Schema Text", &whole), ("schema-application-strategy", "WHOLE_JSON")],
    ];
    assert_eq!(
        convert(("JsonTreeReader", &given.concat()), JSON_OUT, json).unwrap(),
        r#"[{"a":"1"},{"a":"2"}]"#
    );
}

#[test]
fn the_writer_has_nifis_layouts() {
    let json = r#"{"a":[1,2],"b":{"c":null}}{"a":[]}"#;
    let pretty = "[ {\n  \"a\" : [ 1, 2 ],\n  \"b\" : {\n    \"c\" : null\n  }\n}, {\n  \"a\" : [ ],\n  \"b\" : null\n} ]";
    let write = |properties| {
        convert_bytes(JSON_IN, ("JsonRecordSetWriter", properties), json.as_bytes()).unwrap()
    };
    assert_eq!(write(&[("Pretty Print JSON", "true")]), pretty.as_bytes());
    let lines =
        write(&[("output-grouping", "output-oneline"), ("suppress-nulls", "always-suppress")]);
    assert_eq!(lines, b"{\"a\":[1,2],\"b\":{}}\n{\"a\":[]}");
    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(&write(&[("compression-format", "gzip")])[..])
        .read_to_end(&mut inflated)
        .unwrap();
    assert_eq!(inflated, write(&[]));
    assert_eq!(zstd::decode_all(&write(&[("compression-format", "zstd")])[..]).unwrap(), inflated);
    let gzip = ("JsonRecordSetWriter", &[("compression-format", "gzip")][..]);
    let output = outcome(&start("ConvertRecord", (JSON_IN, gzip), &[]), b"{}", "success");
    assert_eq!(output.unwrap().attribute("mime.type"), Some("application/gzip"));
}

#[test]
fn damaged_json_ends_in_success_or_failure() {
    let json = r#"[{"a":[1,2.5e3,{"b":"é\u00e9\n"}],"c":null,"d":true},{"a":12345678901234567890.5,"c":{"e":[]}}]"#;
    survives_damage(JSON_IN, json.as_bytes());
}
