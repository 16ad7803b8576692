//! Changing what files hold while keeping their checksums right, from the manual's description.

use std::ops::Range;

use fastrand::Rng;
use stoplog_api::codec::{Decoder, Encode};
use stoplog_storage::block::{Compressor, Decompressor};
use stoplog_storage::frame;

use crate::mutate::{mutate, mutate_fields};

const FILE_HEADER: usize = 24;
const JOURNAL_HEADER: usize = 24;
const SWAP_ALIGNMENT: usize = 4096;

fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

fn long(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

/// The number or salt in a file's header.
pub(crate) fn identity(file: &[u8]) -> u64 {
    long(file, 12)
}

/// The frames from the start of a journal file that follow each other in the log.
pub(crate) fn journal_frames(file: &[u8]) -> Vec<Range<usize>> {
    let (mut frames, mut at) = (Vec::new(), FILE_HEADER);
    while at + JOURNAL_HEADER <= file.len()
        && long(file, at + 8) == long(file, FILE_HEADER + 8) + (at - FILE_HEADER) as u64
    {
        frames.push(at..at + JOURNAL_HEADER + word(file, at));
        at += JOURNAL_HEADER + word(file, at);
    }
    frames
}

/// Changes the operations of one commit, or its header.
pub(crate) fn mutate_journal(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (frames, mut out) = (journal_frames(file), file[..FILE_HEADER].to_vec());
    let chosen =
        rng.choice(frames.iter().filter(|frame| frame.len() > JOURNAL_HEADER).collect::<Vec<_>>());
    for frame in &frames {
        let mut ops = file[frame.start + JOURNAL_HEADER..frame.end].to_vec();
        let in_header = chosen == Some(frame) && rng.u8(..8) == 0;
        if chosen == Some(frame) && !in_header {
            mutate(&mut ops, rng);
        }
        let position = long(file, FILE_HEADER + 8) + (out.len() - FILE_HEADER) as u64;
        let mut header =
            [(ops.len() as u32).to_le_bytes(), crc32c::crc32c(&ops).to_le_bytes()].concat();
        header.extend(position.to_le_bytes());
        header.extend(&file[frame.start + 16..frame.start + 20]);
        if in_header {
            mutate(&mut header, rng);
            header.resize(20, 0);
        }
        let place = identity(file).wrapping_add(out.len() as u64).to_le_bytes();
        let checksum = crc32c::crc32c(&[&header[..], &[0; 4], &place].concat());
        out.extend([&header[..], &checksum.to_le_bytes(), &ops].concat());
    }
    out
}

/// The payloads of consecutive frames.
fn payloads(mut bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let frame = bytes.split_off(..frame::claimed_len(bytes).ok()?)?;
        Some(frame[frame::HEADER_LEN..].to_vec())
    })
}

/// Changes what a compressed block holds or, now and then, the block itself.
fn mutate_block(block: &mut Vec<u8>, rng: &mut Rng) {
    if rng.u8(..8) == 0 {
        return mutate(block, rng);
    }
    let mut original = Decompressor::new().expand(block).unwrap().to_vec();
    mutate(&mut original, rng);
    block.clear();
    Compressor::new().append(&original, block);
}

/// Appends frames that are seeded by their place in `out`.
fn append_frames(out: &mut Vec<u8>, owner: u64, payloads: &[Vec<u8>]) {
    for payload in payloads {
        frame::append(out, frame::seed(owner, out.len() as u64), |out| out.extend(payload));
    }
}

/// Changes the manifest or a block.
pub(crate) fn mutate_checkpoint(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut frames: Vec<_> = payloads(&file[FILE_HEADER..]).collect();
    match rng.usize(..frames.len() - 1) {
        0 => mutate_fields(&mut frames[0], 7, rng),
        block => mutate_block(&mut frames[block], rng),
    }
    let mut out = file[..FILE_HEADER].to_vec();
    append_frames(&mut out, identity(file), &frames);
    out
}

/// Changes the table or the block of one batch. Those of the fixture have a single block.
pub(crate) fn mutate_swap(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let slot = rng.usize(1..file.len().div_ceil(SWAP_ALIGNMENT));
    let start = slot * SWAP_ALIGNMENT;
    let mut frames: Vec<_> = payloads(&file[start..]).take(2).collect();
    if rng.bool() {
        mutate_fields(&mut frames[0], 3, rng);
    } else {
        mutate_block(&mut frames[1], rng);
        let (mut old, mut table) = (Decoder::new(&frames[0]), Vec::new());
        let (items, _) = (old.varint().unwrap(), old.varint());
        table.put_varint(items);
        table.put_varint((frame::HEADER_LEN + frames[1].len()) as u64);
        table.extend(old.rest());
        frames[0] = table;
    }
    let (mut batch, mut out) = (Vec::new(), file.to_vec());
    append_frames(&mut batch, identity(file) << 16 | slot as u64, &frames);
    out.splice(start..file.len().min(start + batch.len()), batch);
    out
}

/// Changes the index of a compacted pack.
pub(crate) fn mutate_index(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut index = payloads(&file[FILE_HEADER..]).next().unwrap();
    let runs = &file[FILE_HEADER + frame::HEADER_LEN + index.len()..];
    mutate_fields(&mut index, 3, rng);
    let mut out = file[..FILE_HEADER].to_vec();
    frame::append(&mut out, frame::seed(identity(file) << 1 >> 1, u64::MAX), |out| {
        out.extend(index)
    });
    [&out, runs].concat()
}
