use std::io::Read;

use super::*;
use crate::{Attributes, SizeLimits};

const ONE: &[u8] = b"NiFiFF3\0\x01\0\x01k\0\x02vv\0\0\0\0\0\0\0\x03abc";

type Item = (Attributes, Vec<u8>);

fn pack(items: &[Item]) -> Vec<u8> {
    let mut writer = PackageWriter::new(Vec::new());
    for (attributes, content) in items {
        writer.write_record(attributes, content.len() as u64, &content[..]).unwrap();
    }
    writer.into_inner()
}

fn unpack(input: impl Read, limits: SizeLimits) -> Result<Vec<Item>, PackageError> {
    let (mut reader, mut items) = (PackageReader::new(input, limits), Vec::new());
    while let Some(record) = reader.next_record()? {
        let (attributes, mut content) = (Attributes::from_iter(record.attributes), Vec::new());
        reader.read_to_end(&mut content).map_err(|e| e.downcast::<PackageError>().unwrap())?;
        items.push((attributes, content));
    }
    Ok(items)
}

fn refusal(bytes: &[u8]) -> String {
    unpack(bytes, SizeLimits::default()).unwrap_err().to_string()
}

/// Hands out a few bytes at a time, and is now and then interrupted.
struct Trickle<'a>(&'a [u8], fastrand::Rng);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.u64(..40) {
            0 => Err(io::ErrorKind::Interrupted.into()),
            most => self.0.by_ref().take(most).read(buffer),
        }
    }
}

#[test]
fn the_bytes_are_those_of_the_format() {
    let item = (Attributes::from_iter([("k", "vv")]), b"abc".to_vec());
    assert_eq!(pack(std::slice::from_ref(&item)), ONE);
    assert_eq!(unpack(ONE, SizeLimits::default()).unwrap(), [item]);
}

#[test]
fn lengths_from_65535_take_the_long_form() {
    let with = |length| pack(&[(Attributes::from_iter([("k", &*"v".repeat(length))]), vec![])]);
    assert_eq!(with(65_534)[12..15], *b"\xff\xfev");
    assert_eq!(with(65_535)[12..19], *b"\xff\xff\0\0\xff\xffv");
}

#[test]
fn any_package_comes_back_however_it_arrives() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let text = |rng: &mut fastrand::Rng| {
            let length = [0, 1, 9, 300, 65_534, 65_535][rng.usize(..6)];
            ["x", "é"][rng.usize(..2)].repeat(length)
        };
        let item = |rng: &mut fastrand::Rng| {
            let pairs: Vec<_> = (0..rng.usize(1..4)).map(|_| (text(rng), text(rng))).collect();
            let attributes = pairs.iter().map(|(name, value)| (&**name, &**value)).collect();
            (attributes, text(rng).into_bytes())
        };
        let items: Vec<Item> = (0..rng.usize(..4)).map(|_| item(&mut rng)).collect();
        let read = unpack(Trickle(&pack(&items), rng.fork()), SizeLimits::default());
        assert_eq!(read.unwrap(), items);
    }
}

#[test]
fn content_that_is_not_read_is_skipped() {
    let package = ONE.repeat(2);
    let mut reader = PackageReader::new(&package[..], SizeLimits::default());
    for _ in 0..2 {
        let expected = Record { attributes: vec![("k", "vv")], size: 3 };
        assert_eq!(reader.next_record().unwrap(), Some(expected));
    }
    assert_eq!(reader.next_record().unwrap(), None);
}

#[test]
fn a_package_cut_anywhere_names_the_record_and_the_byte() {
    let package = ONE.repeat(2);
    for end in ONE.len() + 1..package.len() {
        let error = unpack(&package[..end], SizeLimits::default()).unwrap_err();
        assert!(matches!(error.cause, PackageFault::EndsEarly(_)), "{error}");
        assert_eq!((error.record, error.offset), (2, end as u64));
    }
}

#[test]
fn each_malformation_is_named() {
    let cases: [(&[u8], &str); 4] = [
        (&[ONE, b"\n"].concat(), "record 2, byte 27: the record does not begin with 'NiFiFF3'"),
        (b"NiFiFF3\0\0", "record 1, byte 7: the record has no attributes"),
        (b"NiFiFF3\xff\xff\0\x10\0\0", "byte 7: the record has 1048576 attributes, over the"),
        (
            b"NiFiFF3\0\x01\0\x01k\0\x02v\xe9\0\0\0\0\0\0\0\0",
            "byte 15: an attribute's value is not",
        ),
    ];
    for (bytes, expected) in cases {
        assert!(refusal(bytes).contains(expected), "{}", refusal(bytes));
    }
}

#[test]
fn claimed_lengths_are_judged_before_their_bytes_come() {
    let message = refusal(b"NiFiFF3\0\x01\0\x01k\xff\xff\x7f\xff\xff\xff");
    assert!(message.contains("byte 12: the FlowFile's attributes take 2147483648"), "{message}");

    let total = |limit: usize| SizeLimits { total: Some(limit as u64), ..SizeLimits::default() };
    assert!(unpack(&ONE.repeat(3)[..], total(ONE.len())).is_ok());
    let error = unpack(&ONE[..ONE.len() - 3], total(ONE.len() - 1)).unwrap_err();
    assert!(matches!(&error.cause, PackageFault::TooLarge(over) if over.size == 27), "{error}");
}

#[test]
fn the_writer_refuses_what_no_reader_would_take() {
    let mut writer = PackageWriter::new(Vec::new());
    let bare = writer.write_record(&Attributes::default(), 0, io::empty());
    assert_eq!(bare.unwrap_err().to_string(), "the record has no attributes");
    let short = writer.write_record(&Attributes::from_iter([("k", "v")]), 5, &b"abc"[..]);
    assert_eq!(short.unwrap_err().to_string(), "the content ends after 3 of its 5 bytes");
}
