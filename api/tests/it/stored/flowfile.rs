use fastrand::Rng;
use stoplog_api::codec::Decoder;
use stoplog_api::{ContentClaim, ContentRange, FlowFile, FlowFileRecord, Placement};

use super::{attributes, changed, changes, encoded, integer, mangled, seeded};

fn placement(rng: &mut Rng) -> Placement {
    Placement {
        queue: integer(rng) as u32,
        index: integer(rng),
        date: integer(rng),
        penalized_until: if rng.bool() { integer(rng) } else { 0 },
        charge: integer(rng) as u32,
    }
}

fn content(rng: &mut Rng) -> Option<ContentRange> {
    let (index, offset) = (integer(rng) as u32, integer(rng) as u32);
    let claim = ContentClaim { pack: integer(rng), index, offset, length: integer(rng) };
    rng.bool().then(|| ContentRange { claim, start: integer(rng), size: integer(rng).max(1) })
}

fn flowfile(rng: &mut Rng) -> FlowFile {
    FlowFile::from(FlowFileRecord {
        id: integer(rng),
        entry_date: integer(rng),
        lineage_start_date: integer(rng),
        lineage_start_index: integer(rng),
        source: integer(rng) as u32,
        placement: placement(rng),
        content: content(rng),
        attributes: attributes(rng),
    })
}

/// A later version, with a few fields changed.
fn edited(rng: &mut Rng, earlier: &FlowFile) -> FlowFile {
    let mut later = earlier.clone();
    for _ in 0..rng.u8(..3) {
        let record = later.edit();
        match rng.u8(..8) {
            0 => record.id = integer(rng),
            1 => record.entry_date = integer(rng),
            2 => record.lineage_start_date = integer(rng),
            3 => record.lineage_start_index = integer(rng),
            4 => record.source = integer(rng) as u32,
            5 => record.placement = placement(rng),
            6 => record.content = content(rng),
            _ => record.attributes = changed(&record.attributes, &changes(rng)),
        }
    }
    later
}

#[test]
fn a_flowfile_reads_back_whole_and_never_from_a_part() {
    for (seed, mut rng) in seeded(2000) {
        let flowfile = flowfile(&mut rng);
        let bytes = [encoded(|out| flowfile.encode(out)), vec![42]].concat();
        let mut input = Decoder::new(&bytes);
        assert_eq!(FlowFile::decode(&mut input).unwrap(), flowfile, "seed {seed}");
        assert_eq!(input.rest(), [42], "seed {seed}");
        let part = &bytes[..rng.usize(..bytes.len() - 1)];
        assert!(FlowFile::decode(&mut Decoder::new(part)).is_err(), "seed {seed}");
    }
}

#[test]
fn changes_rebuild_the_later_version_whatever_placement_was_stored() {
    for (seed, mut rng) in seeded(3000) {
        let earlier = flowfile(&mut rng);
        let later = edited(&mut rng, &earlier);
        let delta = encoded(|out| later.encode_changes(&earlier, out));
        let mut stored = earlier.clone();
        stored.edit().placement = placement(&mut rng);
        let (mut rebuilt, mut input) = (stored.clone(), Decoder::new(&delta));
        rebuilt.apply_changes(&mut input).unwrap();
        assert!(rebuilt == later && input.is_empty(), "seed {seed}");
        assert_eq!(stored.attributes, earlier.attributes, "another handle changed, seed {seed}");
    }
}

#[test]
fn the_stored_form_is_fixed() {
    let claim = ContentClaim { pack: 7, index: 8, offset: 9, length: 12 };
    let flowfile = FlowFile::from(FlowFileRecord {
        id: 19,
        entry_date: 98,
        lineage_start_date: 95,
        lineage_start_index: 15,
        source: 4,
        placement: Placement { queue: 1, index: 20, date: 100, penalized_until: 105, charge: 2 },
        content: Some(ContentRange { claim, start: 1, size: 10 }),
        attributes: [("a", "b")].into_iter().collect(),
    });
    let (placement, lineage, content) = ([1, 20, 100, 2, 10], [1, 3, 5, 7, 4], [10, 1, 7, 8, 9, 4]);
    let whole = [&[0b1011][..], &placement, &lineage, &content, b"\x04\x01a\x02b"].concat();
    assert_eq!(encoded(|out| flowfile.encode(out)), whole);
    let unchanged = [&[0b1000][..], &placement].concat();
    assert_eq!(encoded(|out| flowfile.encode_changes(&flowfile, out)), unchanged);
}

#[test]
fn arbitrary_bytes_are_refused_or_give_a_flowfile_that_can_be_stored() {
    let mut accepted = 0;
    for (seed, mut rng) in seeded(4000) {
        let mut earlier = flowfile(&mut rng);
        let later = edited(&mut rng, &earlier);
        let whole = mangled(&mut rng, &encoded(|out| later.encode(out)));
        let delta = mangled(&mut rng, &encoded(|out| later.encode_changes(&earlier, out)));
        let patched = earlier.apply_changes(&mut Decoder::new(&delta)).map(|()| earlier);
        for decoded in [FlowFile::decode(&mut Decoder::new(&whole)), patched].into_iter().flatten()
        {
            accepted += 1;
            let bytes = encoded(|out| decoded.encode(out));
            assert_eq!(FlowFile::decode(&mut Decoder::new(&bytes)), Ok(decoded), "seed {seed}");
        }
    }
    assert!((500..7500).contains(&accepted), "{accepted} were accepted");
}
