use crate::*;

#[test]
fn files_as_people_save_them_give_the_same_records() {
    let clean = "id,name\n1,Zoë\n2,\"Li, Na\"\n";
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let forms = [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.trim_end().to_owned(),
        format!("\n{}", clean.replace('\n', "\n\n,\n  \n")),
        clean.replace('\n', ",,\n"),
        "\"id\", name \n 1 ,\"Zoë\"\n\"2\", \"Li, Na\" \n".to_owned(),
    ];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        let records = convert(CSV_IN, JSON_OUT, &form);
        assert_eq!(
            records.unwrap(),
            r#"[{"id":1,"name":"Zoë"},{"id":2,"name":"Li, Na"}]"#,
            "{form:?}"
        );
    }
}

#[test]
fn no_value_is_retyped_unless_its_whole_column_is_written_that_way() {
    let csv = "zip,long,price,code,phone,ok,exact,tiny\n\
               10001,123456789012345678901234567890,1.10,12E3,+4930,true,0.12345678901234567890123,1e-5\n\
               02134,1,2,4,5,false,1,-0.0\n";
    let json = r#"[{"zip":"10001","long":"123456789012345678901234567890","price":1.10,"code":"12E3","phone":"+4930","ok":true,"exact":0.12345678901234567890123,"tiny":1e-5},{"zip":"02134","long":"1","price":2,"code":"4","phone":"5","ok":false,"exact":1,"tiny":-0.0}]"#;
    assert_eq!(convert(CSV_IN, JSON_OUT, csv).unwrap(), json);
    assert_eq!(convert(CSV_IN, CSV_OUT, csv).unwrap(), csv);
    let as_text = ("CSVReader", &[("Schema Access Strategy", "csv-header-derived")][..]);
    assert_eq!(convert(as_text, JSON_OUT, "a\n1\n").unwrap(), r#"[{"a":"1"}]"#);
}

#[test]
fn quotes_line_breaks_and_backslashes_stay_in_their_values() {
    let csv = "a,b\n\"x\r\ny\",\"say \"\"hi\"\"\"\nC:\\temp\\new,\\\\server\\share\n5\" disk,\"a \\\"b\\\" c\"\nx\\,y,\n";
    let json = r#"[{"a":"x\r\ny","b":"say \"hi\""},{"a":"C:\\temp\\new","b":"\\\\server\\share"},{"a":"5\" disk","b":"a \"b\" c"},{"a":"x,y","b":null}]"#;
    assert_eq!(convert(CSV_IN, JSON_OUT, csv).unwrap(), json);
}

#[test]
fn what_is_ambiguous_fails_with_the_line_and_the_cause() {
    let late = format!("a,b\r\n{}1\r\n", "1,\"x\r\ny\"\r\n".repeat(30_000));
    for (csv, cause) in [
        (&b"a,b\n1,2\n\n1,2,3\n"[..], "line 4: the row has 3 fields, but the header has 2"),
        (b"a,b\r1,2\r\r1\r", "line 4: the row has 1 field"),
        (late.as_bytes(), "line 60002: the row has 1 field, but the header has 2"),
        (b"Report,,\na,b,c\n", "line 2: the row has 3 fields, but the header has 1"),
        (b"a,b\n1,\"x\n2,y\n", "line 2: a field in quotes is never closed"),
        (b"a,b\n\"x\"y,2\n", "line 2: a field in quotes is followed by more text"),
        (b"a,b\n\"C:\\\",2\n", "set 'Escape Character' to an empty string"),
        (
            b"a;b\n1;2\n",
            "line 1: the header is the one name 'a;b'; should 'Value Separator' be ';'?",
        ),
        (b"\"a\";\"b\"\n", "'Value Separator'"),
        (b"a,b,a\n1,2,3\n", "line 1: the header has the name 'a' twice"),
        (b"a,b\n1,2\n3,Zo\xeb\n", "line 3: the text is not UTF-8"),
        (b"\xff\xfea\0\n\0\0\xd8x\0", "line 2: the text is not UTF-16LE"),
        (b"a\nZo\xc3", "line 2: the text is not UTF-8"),
        (b"a,b\nC:\\,2\n", "the header has 2; if the file has no escapes"),
        (b"a,,,b\n1,2,3,4\n", "line 1: the header has two columns without a name"),
        (b"a\0,\0b\0\n\0", "line 1: the header is not text"),
    ] {
        assert_fails(convert(CSV_IN, JSON_OUT, csv), cause);
    }
    let endless = format!("a\n\"{}", "x".repeat(21 << 20));
    assert_fails(convert(CSV_IN, JSON_OUT, endless), "line 2: a record is longer than 20 MB");
}

#[test]
fn dialects_and_character_sets_are_read_and_written() {
    let dialect = [
        ("Value Separator", "||"),
        ("Quote Character", "'"),
        ("Comment Marker", "#"),
        ("Null String", "NA"),
        ("Trim Fields", "false"),
        ("Character Set", "ISO-8859-1"),
    ];
    let (csv, json) = (
        b"a||b\n'#x||y'||NA\n'NA'||' \xe9'\n",
        r##"[{"a":"#x||y","b":null},{"a":"NA","b":" é"}]"##,
    );
    let commented = [b"# it's a comment\n", &csv[..]].concat();
    assert_eq!(convert(("CSVReader", &dialect), JSON_OUT, commented).unwrap(), json);
    assert_eq!(
        convert_bytes(JSON_IN, ("CSVRecordSetWriter", &dialect), json.as_bytes()).unwrap(),
        csv
    );
    assert_fails(
        convert(JSON_IN, ("CSVRecordSetWriter", &dialect), r#"{"a":"名"}"#),
        "line 1: '名' cannot be written",
    );

    let json = r#"{"a":1,"b":"x,y","c":null,"d":{"e":[1]}}"#;
    for (properties, csv) in [
        (&[("CSV Format", "tdf")][..], "a\tb\tc\td\r\n1\tx,y\t\t\"{\"\"e\"\":[1]}\"\r\n"),
        (
            &[("Quote Mode", "NON_NUMERIC"), ("Include Header Line", "false")],
            "1,\"x,y\",,\"{\"\"e\"\":[1]}\"\n",
        ),
        (
            &[("Quote Mode", "NONE"), ("Include Trailing Delimiter", "true")],
            "a,b,c,d,\n1,x\\,y,,{\"e\":[1]},\n",
        ),
    ] {
        assert_eq!(convert(JSON_IN, ("CSVRecordSetWriter", properties), json).unwrap(), csv);
    }
    let runner =
        start("ConvertRecord", (("CSVReader", &[("Value Separator", "${by}")]), JSON_OUT), &[]);
    runner.enqueue(&[("by", "\\t")], b"a\tb\n1\t\n");
    runner.run().unwrap();
    assert_eq!(text(&runner.take("success")[0]), r#"[{"a":1,"b":null}]"#);
}

#[test]
fn a_given_schema_types_the_columns_and_refuses_what_does_not_fit() {
    let schema = schema(
        r#"{"name":"n","type":"int","aliases":["count"]},
           {"name":"day","type":["null",{"type":"int","logicalType":"date"}]},
           {"name":"unit","type":"string","default":"kg"}"#,
    );
    let reader = [
        BY_TEXT,
        ("Schema Text", &schema),
        ("Skip Header Line", "true"),
        ("Date Format", "dd.MM.yyyy"),
    ];
    let (reader, writer) =
        (("CSVReader", &reader[..]), ("JsonRecordSetWriter", &[("Date Format", "yyyy-MM-dd")][..]));
    let json = convert(reader, writer, "day,other,count\n29.02.2024,x,3.0\n");
    assert_eq!(json.unwrap(), r#"[{"n":3,"day":"2024-02-29","unit":"kg"}]"#);
    for (csv, cause) in [
        ("n\n1\n1.5\n", "line 3: field 'n': '1.5' does not fit the type int"),
        ("n\n3000000000\n", "line 2: field 'n': '3000000000' does not fit"),
        ("day\n30.02.2024\n", "line 2: field 'day': '30.02.2024' does not fit the format"),
        ("1,2\n", "line 1: no column, from '1' on, is in the schema"),
    ] {
        assert_fails(convert(reader, writer, csv), cause);
    }
    let inferring = ("CSVReader", &[("Date Format", "dd.MM.yyyy")][..]);
    let json = convert(inferring, writer, "a,b\n01.02.2024,01.02.2024\n02.02.2024,soon\n");
    assert_eq!(
        json.unwrap(),
        r#"[{"a":"2024-02-01","b":"01.02.2024"},{"a":"2024-02-02","b":"soon"}]"#
    );
}

#[test]
fn any_text_that_is_written_is_read_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = ["\\", "\\", "\"", ",", "\n", "\r", " ", "é", "x", "#", "名"];
    let mut cell = || {
        let text: String =
            (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if text.is_empty() { serde_json::Value::Null } else { text.into() }
    };
    let records: Vec<_> =
        (0..20_000).map(|_| serde_json::json!({"a": cell(), "b": cell()})).collect();
    let json = serde_json::to_string(&records).unwrap();
    for dialect in
        [&[("Trim Fields", "false"), ("Comment Marker", "#")][..], &[("CSV Format", "rfc-4180")]]
    {
        let csv = convert(JSON_IN, ("CSVRecordSetWriter", dialect), &json).unwrap();
        let again = convert(("CSVReader", dialect), JSON_OUT, csv).unwrap();
        let again: Vec<serde_json::Value> = serde_json::from_str(&again).unwrap();
        assert_eq!(again.len(), records.len());
        again.iter().zip(&records).for_each(|(found, written)| assert_eq!(found, written));
    }
}

#[test]
fn damaged_csv_ends_in_success_or_failure() {
    survives_damage(
        CSV_IN,
        "a,b,c\r\n1,\"é \"\"x\"\"\",1.5e3\n-2,y\\,\\\\z,0.1234567890123456789\n".as_bytes(),
    );
}

#[test]
fn rows_that_are_copied_are_spelt_as_those_that_are_written() {
    let mut random = fastrand::Rng::with_seed(3);
    let texts = [
        "",
        "plain",
        "longer than one chunk is",
        " pad",
        "pad\t",
        "é",
        "5\" a",
        "\"q,\n\"",
        "x\\,y",
        "NA",
        "#",
        "a;b",
        "a|b",
    ];
    let mut rows = |last: &[&str]| {
        let mut csv = "a,b,c\n".to_owned();
        for _ in 0..2000 {
            let mut any = |of: &[&str]| of[random.usize(..of.len())].to_owned();
            let end = any(&["\n", "\n", "\r\n", "\r", ",\n", "\n\n"]);
            csv += &([any(&texts), any(&texts), any(last)].join(",") + &end);
        }
        csv
    };
    for csv in [rows(&["1", "-0.0", "1.10", ""]), rows(&["TRUE", "false"])] {
        for (name, value) in [
            ("Trim Fields", "true"),
            ("Trim Fields", "false"),
            ("Null String", "NA"),
            ("Comment Marker", "#"),
            ("Value Separator", ";"),
            ("Record Separator", "|"),
            ("Record Separator", "\\r\\n"),
            ("Quote Mode", "ALL"),
            ("Include Trailing Delimiter", "true"),
            ("Character Set", "windows-1252"),
        ] {
            let writer = ("CSVRecordSetWriter", &[(name, value)][..]);
            // A query has each record read into its values.
            let query = start("QueryRecord", (CSV_IN, writer), &[("q", "SELECT * FROM FLOWFILE")]);
            let written = outcome(&query, csv.as_bytes(), "q").unwrap().content;
            assert!(convert_bytes(CSV_IN, writer, csv.as_bytes()).unwrap() == written, "{name}");
        }
    }
    let schema = schema(r#"{"name":"a","type":"int"},{"name":"b","type":"string"}"#);
    let given = ("CSVReader", &[BY_TEXT, ("Schema Text", &schema)][..]);
    let csv = convert(given, CSV_OUT, "007,longer than one chunk is\n".repeat(3));
    assert_eq!(csv.unwrap(), "a,b\n".to_owned() + &"7,longer than one chunk is\n".repeat(3));
}

#[test]
fn a_row_may_have_only_so_many_fields() {
    let wide = format!("a\n{}\n", "1,".repeat(1 << 20));
    assert_fails(convert(CSV_IN, JSON_OUT, wide), "line 2: the row has more than 10000 fields");
}

#[test]
fn the_last_row_of_a_large_file_counts_for_its_schema() {
    let (pad, rows) = ("x".repeat(1000), 4300);
    let start = "n,pad\n".to_owned() + &format!("7,{pad}\n").repeat(rows);
    for (processor, properties, relationship) in [
        ("ConvertRecord", &[][..], "success"),
        ("UpdateRecord", &[("/pad", "${field.value}")], "success"),
        ("QueryRecord", &[("q", "SELECT * FROM FLOWFILE")], "q"),
    ] {
        let runner = crate::start(processor, (CSV_IN, JSON_OUT), properties);
        let with = |last| outcome(&runner, format!("{start}{last}").as_bytes(), relationship);
        for (last, first, last_as_json) in [("8,y", "7", "8"), ("008,y", r#""7""#, r#""008""#)] {
            let records = format!(r#"{{"n":{first},"pad":"{pad}"}},"#).repeat(rows);
            let expected = format!(r#"[{records}{{"n":{last_as_json},"pad":"y"}}]"#);
            assert!(text(&with(last).unwrap()) == expected, "{processor} {last}");
        }
        assert_fails(with("8").map(drop), "line 4302: the row has 1 field");
    }
}
