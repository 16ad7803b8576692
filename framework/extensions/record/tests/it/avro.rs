//! The files in `tests/data` hold the same two records, and were written by Python's fastavro.

use crate::*;

const SCHEMA: &str = include_str!("../data/kinds.avsc");
const BARE: &[u8] = include_bytes!("../data/kinds.bare");
const PLAIN: &[u8] = include_bytes!("../data/kinds-null.avro");
const RECORDS: &str = r#"[{"flag":true,"count":-3,"big":9007199254740993,"ratio":0.1,"precise":0.30000000000000004,"name":"Zoë","raw":[0,-1],"suit":"SPADES","pair":[97,98],"price":-12345678901234567890.12,"day":1709164800000,"at":1709249400123.456,"list":[1,2],"tags":{"k":"v"},"either":"x","inner":{"n":1},"again":{"n":2}},{"flag":false,"count":0,"big":0,"ratio":1.0,"precise":"NaN","name":null,"raw":[],"suit":"HEARTS","pair":[0,0],"price":0.05,"day":-86400000,"at":0,"list":[],"tags":{},"either":5,"inner":{"n":3},"again":null}]"#;
const GIVEN: Pairs = &[BY_TEXT, ("Schema Text", SCHEMA)];

#[test]
fn files_of_another_writer_are_read() {
    let deflate = include_bytes!("../data/kinds-deflate.avro");
    let (snappy, zstandard) = (
        include_bytes!("../data/kinds-snappy.avro"),
        include_bytes!("../data/kinds-zstandard.avro"),
    );
    for file in [PLAIN, deflate, snappy, zstandard] {
        assert_eq!(convert(AVRO_IN, JSON_OUT, file).unwrap(), RECORDS);
    }
    assert_eq!(convert(("AvroReader", GIVEN), JSON_OUT, BARE).unwrap(), RECORDS);
}

#[test]
fn records_are_encoded_as_another_writer_does() {
    let bare = ("AvroRecordSetWriter", &[("Schema Write Strategy", "no-schema")][..]);
    assert_eq!(convert_bytes(AVRO_IN, bare, PLAIN).unwrap(), BARE);
    assert_eq!(convert_bytes(("JsonTreeReader", GIVEN), bare, RECORDS.as_bytes()).unwrap(), BARE);
    let runner = start(
        "QueryRecord",
        (AVRO_IN, bare),
        &[("all", "SELECT * FROM FLOWFILE ORDER BY big DESC")],
    );
    assert_eq!(outcome(&runner, PLAIN, "all").unwrap().content, BARE);
}

#[test]
fn inferred_records_pass_through_every_codec_unchanged() {
    let pair = r#"{"a":9007199254740993,"b":"007","c":[1,"x",null,{"d":0.30000000000000004}],"e":123456789012345678901234567890.5},{"a":1,"b":7,"c":null,"e":0.5}"#;
    let json = format!("[{}]", [pair; 3000].join(","));
    for codec in ["NONE", "DEFLATE", "SNAPPY", "ZSTANDARD"] {
        let writer = ("AvroRecordSetWriter", &[("compression-format", codec)][..]);
        let file = convert_bytes(JSON_IN, writer, json.as_bytes()).unwrap();
        assert!(convert(AVRO_IN, JSON_OUT, file).unwrap() == json, "{codec}");
    }
    let file = convert_bytes(CSV_IN, AVRO_OUT, b"first name,2nd\nA,1\n").unwrap();
    assert_eq!(convert(AVRO_IN, CSV_OUT, file).unwrap(), "first_name,_2nd\nA,1\n");
    assert_fails(
        convert(CSV_IN, AVRO_OUT, "a b,a_b\n1,2\n"),
        "two fields would have the Avro name 'a_b'",
    );
}

#[test]
fn a_file_is_fitted_to_a_given_schema() {
    let schema = schema(
        r#"{"name":"total","type":"string","aliases":["count"]},{"name":"new","type":"int","default":4}"#,
    );
    let json = convert(("AvroReader", &[BY_TEXT, ("Schema Text", &schema)]), JSON_OUT, PLAIN);
    assert_eq!(json.unwrap(), r#"[{"total":"-3","new":4},{"total":"0","new":4}]"#);
}

#[test]
fn nothing_is_rounded_or_made_up_to_fit_a_schema() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}"#;
    for (data_type, value, cause) in [
        (decimal, "1.234", "'1.234' does not fit decimal(4, 2)"),
        (decimal, "100", "'100' does not fit decimal(4, 2)"),
        (r#""long""#, "9223372036854775808", "does not fit the type long"),
        (r#""string""#, "null", "it has no value, and the schema allows no null"),
        (r#""double""#, "1e400", "out of range"),
        (
            r#"{"type":"long","logicalType":"timestamp-millis"}"#,
            r#""2024-01-01T00:00:00.0001Z""#,
            "finer",
        ),
        (
            r#"{"type":"enum","name":"E","symbols":["A"]}"#,
            r#""B""#,
            "'B' does not fit the type enum",
        ),
    ] {
        let schema = schema(&format!(r#"{{"name":"a","type":{data_type}}}"#));
        let result = convert(
            JSON_IN,
            ("AvroRecordSetWriter", &[BY_TEXT, ("Schema Text", &schema)]),
            format!("\n{{\"a\":{value}}}"),
        );
        assert_fails(result.clone(), cause);
        assert_fails(result, "line 2: field 'a'");
    }
}

#[test]
fn schemas_that_cannot_be_used_are_refused_by_name() {
    let doubling = (1..30).fold(r#"{"type":"record","name":"T0","fields":[]}"#.to_owned(), |inner, n| {
        let before = n - 1;
        format!(r#"{{"type":"record","name":"T{n}","fields":[{{"name":"a","type":{inner}}},{{"name":"b","type":"T{before}"}}]}}"#)
    });
    for (text, cause) in [
        ("{", "the schema is not JSON"),
        (r#""int""#, "must be of a record"),
        (&schema(r#"{"name":"a","type":"integer"}"#), "field 'a': there is no type 'integer'"),
        (&schema(r#"{"name":"a","type":["null","Row"]}"#), "'Row' holds itself"),
        (&doubling, "more than 10000 fields"),
    ] {
        assert_fails(stoplog_record::Schema::from_avro(text), cause);
    }
}

#[test]
fn damaged_files_end_in_success_or_failure() {
    assert_fails(
        convert(AVRO_IN, JSON_OUT, &PLAIN[..PLAIN.len() - 1]),
        "record 1: the data ends too soon",
    );
    assert_fails(convert(AVRO_IN, JSON_OUT, "a,b"), "not an Avro data file");
    survives_damage(AVRO_IN, PLAIN);
    survives_damage(("AvroReader", GIVEN), BARE);
}

#[test]
fn a_block_cannot_inflate_without_bound() {
    let writer = ("AvroRecordSetWriter", &[("compression-format", "ZSTANDARD")][..]);
    let mut file = convert_bytes(CSV_IN, writer, b"a\n").unwrap();
    let (marker, block) =
        (file[file.len() - 16..].to_vec(), zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap());
    let length = block.len() * 2;
    assert!((128..16_384).contains(&length));
    file.extend([&[2, length as u8 | 0x80, (length >> 7) as u8], &block[..], &marker].concat());
    assert_fails(convert(AVRO_IN, JSON_OUT, file), "a block is larger than 20 MB");
}

#[test]
fn what_a_file_claims_is_refused_before_it_is_read() {
    // Avro's spelling of 2^40.
    const HUGE: &[u8] = &[0x80, 0x80, 0x80, 0x80, 0x80, 0x40];
    let header = convert_bytes(JSON_IN, AVRO_OUT, b"[]").unwrap();
    let marker = &header[header.len() - 16..];
    for (block, cause) in [
        ([&[2], HUGE].concat(), "claims 1099511627776 bytes, over the limit of 20 MB"),
        ([HUGE, &[0], marker].concat(), "counts more records than it can hold"),
    ] {
        assert_fails(convert(AVRO_IN, JSON_OUT, [&header[..], &block].concat()), cause);
    }
    let nulls = schema(r#"{"name":"a","type":{"type":"array","items":"null"}}"#);
    let reader = ("AvroReader", &[BY_TEXT, ("Schema Text", &nulls)][..]);
    assert_fails(convert(reader, JSON_OUT, HUGE), "more than 500000 values");
}

#[test]
fn damage_that_the_format_can_show_is_found() {
    let snappy = include_bytes!("../data/kinds-snappy.avro");
    let changed = |file: &[u8], at: usize, by: u8| {
        let mut file = file.to_vec();
        file[at] = file[at].wrapping_sub(by);
        convert(AVRO_IN, JSON_OUT, file)
    };
    assert_fails(changed(snappy, snappy.len() - 17, 1), "its checksum is wrong");
    assert_fails(changed(PLAIN, PLAIN.len() - 1, 1), "does not end with the file's marker");
    let count = memchr::memmem::find(PLAIN, &PLAIN[PLAIN.len() - 16..]).unwrap() + 16;
    assert_fails(changed(PLAIN, count, 2), "record 2: a block holds more than its records");
}
