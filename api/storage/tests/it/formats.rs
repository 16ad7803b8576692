use stoplog_storage::block::{BlockError, Compressor, Decompressor};
use stoplog_storage::frame::{self, FrameError};
use stoplog_storage::sim::SimDisk;
use stoplog_storage::{FileFormat, StorageError};

use crate::synced_file;

const FORMAT: FileFormat = FileFormat { magic: *b"TESTFILE", version: 2 };

fn framed(seed: u32, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    frame::append(&mut out, seed, |out| out.extend_from_slice(payload));
    out
}

fn read_header(bytes: &[u8]) -> Result<u64, StorageError> {
    FORMAT.read_header(&synced_file(&SimDisk::new(0), "/file", bytes))
}

#[test]
fn a_frame_is_its_length_its_crc32c_and_its_payload() {
    // A seed equal to the length cancels out, which leaves the standard check value.
    assert_eq!(framed(9, b"123456789"), b"\x09\0\0\0\x83\x92\x06\xe3123456789");
}

#[test]
fn frames_follow_each_other() {
    let bytes = [framed(1, b""), framed(2, b"two")].concat();
    let (first, rest) = frame::split(&bytes, 1).unwrap();
    assert_eq!((first, frame::claimed_len(rest)), (&b""[..], Ok(11)));
    assert_eq!(frame::split(rest, 2), Ok((&b"two"[..], &b""[..])));
}

#[test]
fn a_flipped_or_cut_frame_is_refused() {
    let whole = framed(7, b"some payload");
    for bit in 0..whole.len() * 8 {
        let mut bytes = [whole.clone(), vec![0; 300]].concat();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(frame::split(&bytes, 7).is_err(), "bit {bit}");
        assert_eq!(frame::split(&whole[..bit / 8], 7), Err(FrameError::CutShort));
    }
}

#[test]
fn zeros_and_misplaced_frames_are_refused() {
    for seed in [0, 1, u32::MAX] {
        assert_eq!(frame::split(&[0; 64], seed), Err(FrameError::Checksum));
    }
    let bytes = framed(frame::seed(3, 4), b"here");
    for (file, position) in [(3, 5), (2, 4), (4, 3)] {
        assert_eq!(frame::split(&bytes, frame::seed(file, position)), Err(FrameError::Checksum));
    }
}

#[test]
fn a_header_gives_its_identity_unless_it_is_newer() {
    assert_eq!(read_header(&FORMAT.header(42)).unwrap(), 42);
    assert_eq!(read_header(&FileFormat { version: 1, ..FORMAT }.header(42)).unwrap(), 42);
    let error = read_header(&FileFormat { version: 3, ..FORMAT }.header(42)).unwrap_err();
    assert!(matches!(error, StorageError::NewerFormat { found: 3, supported: 2, .. }));
}

#[test]
fn any_other_header_is_damage() {
    let is_damage = |bytes: &[u8]| matches!(read_header(bytes), Err(StorageError::Damaged { .. }));
    assert!(is_damage(&FileFormat { magic: *b"ELSEWISE", ..FORMAT }.header(42)));
    for bit in 0..FileFormat::HEADER_LEN * 8 {
        let mut header = FORMAT.header(42);
        assert!(is_damage(&header[..bit / 8]));
        header[bit / 8] ^= 1 << (bit % 8);
        assert!(is_damage(&header), "bit {bit}");
    }
}

#[test]
fn blocks_expand_to_what_was_compressed_and_to_no_other_length() {
    let (mut compressor, mut decompressor) = (Compressor::new(), Decompressor::new());
    let mut noise = vec![0; 5000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for (original, most) in [(vec![], 4), (noise, 5004), (vec![7; 5000], 100)] {
        let mut out = b"before".to_vec();
        compressor.append(&original, &mut out);
        let block = &mut out[6..];
        assert!(block.len() <= most);
        assert_eq!(decompressor.expand(block), Ok(&original[..]));
        block[0] += 1;
        assert_eq!(decompressor.expand(block), Err(BlockError));
    }
}
