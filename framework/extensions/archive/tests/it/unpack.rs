use std::io::{Cursor, Write};

use stoplog_api::ProcessError;
use stoplog_testing::{Output, TestRunner};
use zip::write::SimpleFileOptions;

use crate::start;

fn packed(format: &str) -> Output {
    let runner = start("MergeContent", &[("Merge Format", format), ("Keep Path", "true")]);
    let long = "é".repeat(100);
    let first = [
        ("filename", "a.txt"),
        ("path", "./"),
        ("note", "kept"),
        ("file.lastModifiedTime", "2020-06-15T12:00:00+0000"),
    ];
    runner.enqueue(&first, b"first");
    runner.enqueue(&[("filename", "empty"), ("path", "/x/y/")], b"");
    runner
        .process(&[("filename", &long), ("path", "x")], "0123456789".repeat(20_000))
        .take_one("merged")
}

fn unpacked(archive: &Output, content: &[u8]) -> TestRunner {
    let runner = start("UnpackContent", &[]);
    runner.process(
        &[("mime.type", archive.attribute("mime.type").unwrap()), ("filename", "all.zip")],
        content,
    );
    runner
}

#[test]
fn what_is_merged_is_unpacked_again() {
    for (format, paths) in
        [("TAR", "/ x/y/ x/"), ("ZIP", "/ x/y x"), ("FlowFile Stream, v3", "./ /x/y/ x")]
    {
        let archive = packed(format);
        let runner = unpacked(&archive, &archive.content);
        let files = runner.take("success");
        assert!(
            Vec::from_iter(files.iter().map(Output::text))
                == ["first", "", &"0123456789".repeat(20_000)],
            "{format}"
        );
        assert_eq!(Vec::from_iter(files.iter().map(|it| it.values(&["path"]))).join(" "), paths);
        let names = ["filename", "fragment.index", "fragment.count", "segment.original.filename"];
        assert_eq!(files[2].values(&names), format!("{} 3 3 all", "é".repeat(100)));
        assert_eq!(files[0].attribute("note").is_some(), format.starts_with("FlowFile"));
        assert_eq!(
            files[0].values(&["file.lastModifiedTime"]).starts_with("2020-06-1"),
            format != "ZIP"
        );
        assert_eq!(
            runner.take_one("original").attribute("fragment.identifier"),
            files[0].attribute("fragment.identifier")
        );
    }
}

#[test]
fn a_cut_or_damaged_archive_gives_nothing() {
    for format in ["TAR", "ZIP", "FlowFile Stream, v3"] {
        let archive = packed(format);
        let ends = [
            0,
            3,
            archive.content.len() / 2,
            archive.content.len() - if format == "TAR" { 1024 } else { 1 },
        ];
        for end in ends {
            let runner = unpacked(&archive, &archive.content[..end]);
            assert!(
                runner.take("failure").len() == 1 && runner.take("success").is_empty(),
                "{format} {end}"
            );
        }
        let runner = unpacked(&archive, &archive.content);
        runner.enqueue(&[("mime.type", archive.attribute("mime.type").unwrap())], &archive.content);
        runner.set(|it| it.fail_writes = Some(std::io::ErrorKind::StorageFull));
        assert!(matches!(runner.trigger(), Err(ProcessError::Io(_))), "{format}");
    }
    let mut zip = zip_of(
        &[("a", "payload")],
        SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
    );
    let at = zip.windows(7).position(|it| it == b"payload").unwrap();
    zip[at] ^= 1;
    start("UnpackContent", &[("Packaging Format", "zip")])
        .process(&[], zip)
        .take_failure("the entry 'a' cannot be read");
}

fn zip_of(files: &[(&str, &str)], options: zip::write::FileOptions<'_, '_, ()>) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.add_symlink("link", "elsewhere", options).unwrap();
    writer.add_directory("directory", options).unwrap();
    for (name, content) in files {
        writer.start_file(name, options).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn tar_of(entries: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, kind, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn no_entry_leaves_its_place() {
    use tar::EntryType::{Link, Regular, Symlink};
    let archives = |name| {
        let tar = tar_of(&[
            ("link", Symlink, b""),
            ("hard", Link, b""),
            ("fine", Regular, b"1"),
            (name, Regular, b"2"),
        ]);
        [("tar", tar), ("zip", zip_of(&[("fine", "1"), (name, "2")], SimpleFileOptions::default()))]
    };
    for (format, archive) in ["../up", "a/../../up", r"a\..\..\up"].into_iter().flat_map(archives) {
        let runner = start("UnpackContent", &[("Packaging Format", format)]);
        runner.process(&[], archive).take_failure("does not stay inside");
        assert!(runner.take("success").is_empty());
    }
    for (format, archive) in archives("/top/./name") {
        let files = start("UnpackContent", &[("Packaging Format", format)])
            .process(&[], archive)
            .take("success");
        assert!(
            files.len() == 2 && files[1].values(&["filename", "path"]).starts_with("name top"),
            "{format}"
        );
    }
    let merge = start("MergeContent", &[("Merge Format", "ZIP")]);
    for name in ["a", "../b", "a"] {
        merge.enqueue(&[("filename", name)], b"");
    }
    assert_eq!(
        merge.process(&[("filename", "c")], "").take_one("merged").attribute("merge.count"),
        Some("2")
    );
    assert_eq!(merge.take("failure").len(), 2);
}

#[test]
fn no_entry_is_hidden_by_another_of_its_name() {
    let mut zip = zip_of(&[("twin1", "1"), ("twin2", "2")], SimpleFileOptions::default());
    while let Some(at) = zip.windows(5).position(|it| it == b"twin2") {
        zip[at + 4] = b'1';
    }
    start("UnpackContent", &[("Packaging Format", "zip")])
        .process(&[], zip)
        .take_failure("one name");
}

#[test]
fn a_header_cannot_fill_the_memory() {
    let runner = start("UnpackContent", &[("Packaging Format", "tar")]);
    runner.enqueue(
        &[],
        &tar_of(&[
            ("x", tar::EntryType::GNULongName, &vec![b'a'; 2 << 20]),
            ("y", tar::EntryType::Regular, b""),
        ]),
    );
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}

#[test]
fn the_filter_the_password_and_the_type_are_heeded() {
    let zip = zip_of(
        &[("a.csv", "1"), ("d/b.txt", "2")],
        SimpleFileOptions::default().with_aes_encryption(zip::AesMode::Aes256, "open"),
    );
    let with = |password, filter| {
        start(
            "UnpackContent",
            &[("Packaging Format", "zip"), ("Password", password), ("File Filter", filter)],
        )
    };
    let file = with("open", "d/.*").process(&[], &zip).take_one("success");
    assert_eq!((&*file.text(), file.attribute("file.encryptionMethod")), ("2", Some("AES")));
    with("wrong", ".*").process(&[], &zip).take_failure("password");
    with("open", "none").process(&[], &zip).take_failure("no file that matches");
    assert_eq!(
        start("UnpackContent", &[])
            .process(&[("mime.type", "text/plain")], "as is")
            .take_texts("success"),
        ["as is"]
    );
}

#[test]
fn a_link_is_not_dropped_in_silence() {
    let tar = tar_of(&[("a", tar::EntryType::Regular, b"1"), ("b", tar::EntryType::Link, b"")]);
    for (format, archive) in
        [("tar", tar), ("zip", zip_of(&[("a", "1")], SimpleFileOptions::default()))]
    {
        let runner = start("UnpackContent", &[("Packaging Format", format)]);
        assert_eq!(runner.process(&[], archive).take_texts("success"), ["1"]);
        assert!(runner.observed().logs[0].1.ends_with("links are not unpacked, and it has 1"));
    }
}

#[test]
fn archives_inside_an_archive_share_its_limit() {
    let inner = zstd::encode_all(&vec![0; 3 << 20][..], 1).unwrap();
    let names = Vec::from_iter((0..100).map(|number| number.to_string()));
    let files = names.iter().map(|name| (&**name, tar::EntryType::Regular, &inner[..]));
    let tar = tar_of(&Vec::from_iter(files.chain([("plain", tar::EntryType::Regular, &b"1"[..])])));
    let mut files =
        start("UnpackContent", &[("Packaging Format", "tar")]).process(&[], tar).take("success");
    assert_eq!(files.pop().unwrap().attribute("stoplog.inflation.share"), None);
    let inflated = |ratio| {
        let properties = [
            ("Mode", "decompress"),
            ("Compression Format", "zstd"),
            ("Maximum Inflation Ratio", ratio),
        ];
        let runner = start("CompressContent", &properties);
        runner.enqueue(&Vec::from_iter(files[0].attributes.iter()), &files[0].content);
        runner.trigger().map(|()| runner.take_one("success").values(&["stoplog.inflation.share"]))
    };
    assert!(matches!(inflated("1000"), Err(ProcessError::OverLimit(_))));
    assert_eq!(inflated("100000").unwrap(), "-");
}

#[test]
fn a_loop_of_decompressing_ends() {
    let mut content = (0..40).fold(b"core".to_vec(), |it, _| zstd::encode_all(&it[..], 1).unwrap());
    let runner =
        start("CompressContent", &[("Mode", "decompress"), ("Compression Format", "zstd")]);
    let mut attributes = stoplog_api::Attributes::default();
    for _ in 0..32 {
        let output =
            runner.process(&Vec::from_iter(attributes.iter()), &content).take_one("success");
        (attributes, content) = (output.attributes.clone(), output.content);
    }
    runner.enqueue(&Vec::from_iter(attributes.iter()), &content);
    assert!(runner.trigger().unwrap_err().to_string().contains("more than 32 deep"));
}
