use stoplog_api::codec::{Decoder, Encode};

use super::{encoded, integer, mangled, seeded, text};

#[test]
fn integers_are_leb128_and_steps_are_zigzag() {
    assert_eq!(encoded(|out| out.put_varint(624_485)), [0xe5, 0x8e, 0x26]);
    let steps = [10, 9, 11, 8].map(|to| encoded(|out| out.put_step(10, to)));
    assert_eq!(steps, [[0], [1], [2], [3]]);
    assert_eq!(encoded(|out| out.put_step(u64::MAX, 0)), [2]);
}

#[test]
fn what_is_written_reads_back_and_no_shorter_input_does() {
    for (seed, mut rng) in seeded(500) {
        let (number, from, to) = (integer(&mut rng), integer(&mut rng), integer(&mut rng));
        let text = text(&mut rng);
        let filling = vec![7; [0, 127, 128, 16_383, 16_384, 70_000][rng.usize(..6)]];
        let bytes = encoded(|out| {
            out.put_varint(number);
            out.put_step(from, to);
            out.put_bytes(text.as_bytes());
            assert_eq!(out.put_filled(|out| out.extend(&filling)), filling.len());
        });
        let read = |len: usize| {
            let mut input = Decoder::new(&bytes[..len]);
            let (number, to) = (input.varint().ok()?, input.step(from).ok()?);
            Some((number, to, input.text().ok()?, input.bytes().ok()?, input.is_empty()))
        };
        assert_eq!(read(bytes.len()), Some((number, to, &*text, &*filling, true)), "seed {seed}");
        for len in (0..bytes.len().min(30)).chain([bytes.len() - 1]) {
            assert_eq!(read(len), None, "seed {seed}");
        }
    }
}

#[test]
fn values_that_do_not_fit_are_refused() {
    assert!(Decoder::new(&[0x80; 11]).varint().is_err());
    assert!(Decoder::new(&encoded(|out| out.put_varint(256))).narrow::<u8>().is_err());
    assert!(Decoder::new(&encoded(|out| out.put_varint(u64::MAX))).bytes().is_err());
    assert!(Decoder::new(&[1, 0xff]).text().is_err());
}

#[test]
fn arbitrary_bytes_are_only_ever_consumed_from_the_front() {
    for (seed, mut rng) in seeded(5000) {
        let bytes = mangled(&mut rng, &[0xff; 24]);
        let mut input = Decoder::new(&bytes);
        for _ in 0..8 {
            let before = input.rest();
            let succeeded = match rng.u8(..5) {
                0 => input.varint().is_ok(),
                1 => input.step(integer(&mut rng)).is_ok(),
                2 => input.bytes().is_ok(),
                3 => input.text().is_ok(),
                _ => input.array::<4>().is_ok(),
            };
            assert!(before.ends_with(input.rest()), "seed {seed}");
            assert!(!succeeded || input.rest().len() < before.len(), "seed {seed}");
        }
    }
}
