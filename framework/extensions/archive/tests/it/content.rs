//! CompressContent, IdentifyMimeType and CryptographicHashContent.

use stoplog_api::ProcessError;
use stoplog_testing::TestRunner;

use crate::{start, try_start};

const FORMATS: [&str; 8] =
    ["gzip", "deflate", "bzip2", "xz-lzma2", "lzma", "snappy framed", "lz4-framed", "zstd"];

fn coder(mode: &str, format: &str) -> TestRunner {
    start(
        "CompressContent",
        &[("Mode", mode), ("Compression Format", format), ("Update Filename", "true")],
    )
}

fn text() -> String {
    (0..20_000).map(|number| format!("{number},{}\n", number * 7919 % 1000)).collect()
}

#[test]
fn every_format_comes_back_by_its_type_and_a_cut_is_noticed() {
    let (by_type, text) = (coder("decompress", "use mime.type attribute"), text());
    for format in FORMATS {
        let empty = coder("compress", format).process(&[], "").take_one("success");
        assert_eq!(
            coder("decompress", format).process(&[], &empty.content).take_texts("success"),
            [""],
            "{format}"
        );
        let packed =
            coder("compress", format).process(&[("filename", "a.csv")], &text).take_one("success");
        assert!(
            packed.content.len() < text.len() && packed.values(&["filename"]).starts_with("a.csv."),
            "{format}"
        );
        let attributes = Vec::from_iter(packed.attributes.iter());
        let output = by_type.process(&attributes, &packed.content).take_one("success");
        assert_eq!(
            (output.values(&["filename", "mime.type"]), output.text() == text),
            ("a.csv -".to_owned(), true),
            "{format}"
        );
        let twice = by_type.process(&attributes, packed.content.repeat(2)).take_texts("success");
        assert!(twice == [text.repeat(2)], "{format}");
        for missing in [1, 4, 8, packed.content.len() / 2] {
            let cut = &packed.content[..packed.content.len() - missing];
            assert!(
                by_type.process(&attributes, cut).take_failure("not valid").content == cut,
                "{format}"
            );
        }
    }
    assert_eq!(
        by_type.process(&[("mime.type", "text/plain")], "as is").take_texts("success"),
        ["as is"]
    );
    by_type.process(&[], "").take_failure("no mime.type");
    assert!(try_start("CompressContent", &[("Compression Format", "brotli")]).is_err());
}

#[test]
fn a_fault_of_the_node_never_passes_for_damage() {
    for format in FORMATS {
        let packed = coder("compress", format).process(&[], text()).take_one("success");
        for mode in ["compress", "decompress"] {
            for fails_reads in [true, false] {
                let runner = coder(mode, format);
                runner.enqueue(&[], &packed.content);
                runner.set(|it| {
                    (it.fail_reads, it.fail_writes) =
                        (fails_reads, (!fails_reads).then_some(std::io::ErrorKind::StorageFull))
                });
                assert!(matches!(runner.trigger(), Err(ProcessError::Io(_))), "{mode} {format}");
            }
        }
    }
}

#[test]
fn a_bomb_is_stopped_at_the_limit() {
    let megabyte =
        coder("compress", "zstd").process(&[], vec![0; 1 << 20]).take_one("success").content;
    let runner = start(
        "CompressContent",
        &[("Mode", "decompress"), ("Compression Format", "zstd"), ("Maximum Inflation Ratio", "1")],
    );
    runner.enqueue(&[], &megabyte.repeat(10_000));
    let Err(ProcessError::OverLimit(reason)) = runner.trigger() else {
        panic!("it was not refused")
    };
    assert!(
        reason.contains("Maximum Inflation Ratio") && runner.observed().bytes_written < 258 << 20
    );
}

#[test]
fn the_content_decides_the_type_before_the_name_does() {
    let runner = start("IdentifyMimeType", &[]);
    let gzip = coder("compress", "gzip").process(&[], "a").take_one("success").content;
    let cases: [(&str, &[u8], &str); 10] = [
        ("a.txt", &gzip, "application/gzip .gz -"),
        ("a", b"\x89PNG\r\n\x1a\n\0\0", "image/png .png -"),
        ("a", b"NiFiFF3\0\x01", "application/flowfile-v3  -"),
        ("a", b"\xef\xbb\xbf<?xml version", "application/xml .xml UTF-8"),
        ("a", b"{\"a\": 1}", "text/plain .txt UTF-8"),
        ("a.JSON", b"{\"a\": 1}", "application/json .json UTF-8"),
        ("a.csv", b"BMW,caf\xe9\r\n", "text/csv .csv -"),
        ("a.zip", b"MZ is no program", "text/plain .txt UTF-8"),
        ("a", b"\x01\x02\x03", "application/octet-stream .bin -"),
        ("a", b"", "application/octet-stream .bin -"),
    ];
    for (name, content, expected) in cases {
        let output = runner.process(&[("filename", name)], content).take_one("success");
        assert_eq!(output.values(&["mime.type", "mime.extension", "mime.charset"]), expected);
    }
}

#[test]
fn hashes_are_the_published_ones() {
    let starts = [
        ("SHA-256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ("MD5", "900150983cd24fb0"),
        ("SHA-1", "a9993e364706816a"),
        ("SHA-512/256", "53048e2681941ef9"),
        ("SHA3-256", "3a985da74fe225b2"),
        ("BLAKE2-256", "bddd813c63423972"),
        ("BLAKE2-512", "ba80a53f981c4d0d"),
    ];
    for (algorithm, expected) in starts {
        let output = start("CryptographicHashContent", &[("hash_algorithm", algorithm)])
            .process(&[], "abc")
            .take_one("success");
        assert!(
            output.values(&[&format!("content_{algorithm}")]).starts_with(expected),
            "{algorithm}"
        );
    }
    let runner = start("CryptographicHashContent", &[("fail_when_empty", "true")]);
    let million = runner.process(&[], [b'a'; 1_000_000]).take_one("success");
    assert!(million.values(&["content_SHA-256"]).starts_with("cdc76e5c9914fb92"));
    runner.process(&[], "").take_failure("empty");
}

#[test]
fn one_processor_gzips_each_flowfile_by_itself() {
    let (packer, unpacker) = (coder("compress", "gzip"), coder("decompress", "gzip"));
    let mut random = 1_u32;
    let noise = (0..300_000).map(|_| {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        random.to_be_bytes()[0]
    });
    for content in [text().into_bytes(), Vec::new(), noise.collect(), text().into_bytes()] {
        let packed = packer.process(&[], &content).take_one("success");
        assert!(unpacker.process(&[], packed.content).take_one("success").content == content);
    }
}

#[test]
fn the_name_can_be_left_out_of_the_decision() {
    let runner = start("IdentifyMimeType", &[("Use Filename In Detection", "false")]);
    let output = runner.process(&[("filename", "a.json")], "{}").take_one("success");
    assert_eq!(output.attribute("mime.type"), Some("text/plain"));
}
