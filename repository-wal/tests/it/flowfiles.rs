//! A write costs what changed.

use stoplog_api::codec::Decoder;
use stoplog_api::{Attributes, FlowFile, FlowFileRecord, Placement};
use stoplog_repository_wal::{Commit, DecodeError, Record, Wal};
use stoplog_storage::sim::{SimDisk, Survival};

use crate::support::{JOURNALS, lazily, options, start};

#[derive(Debug, Clone, PartialEq, Eq)]
struct Queued(FlowFile);

impl Record for Queued {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        FlowFile::decode(&mut Decoder::new(bytes)).map(Self)
    }

    fn heap_size(&self) -> usize {
        self.0.heap_size()
    }

    fn encode_delta(&self, earlier: &Self, out: &mut Vec<u8>) {
        self.0.encode_changes(&earlier.0, out);
    }

    fn apply_delta(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        self.0.apply_changes(&mut Decoder::new(delta))
    }
}

const NOW: u64 = 1_800_000_000_000;

impl Queued {
    fn moved(&self, change: impl FnOnce(&mut FlowFileRecord)) -> Self {
        let mut flowfile = self.0.clone();
        let record = flowfile.edit();
        record.placement.queue += 1;
        record.placement.index += 1;
        change(record);
        Self(flowfile)
    }
}

/// A log with one FlowFile, under key 1, that has an incompressible attribute of 64 KiB.
fn log_with_large_flowfile() -> (SimDisk, Wal<Queued>, Queued) {
    let mut rng = fastrand::Rng::with_seed(1);
    let large: String = (0..64 * 1024).map(|_| rng.alphanumeric()).collect();
    let flowfile = Queued(FlowFile::from(FlowFileRecord {
        id: 1,
        entry_date: NOW,
        lineage_start_date: NOW,
        placement: Placement {
            queue: 1,
            index: 1 << 40,
            date: NOW,
            charge: 65_600,
            penalized_until: 0,
        },
        attributes: Attributes::from_iter([("payload", large.as_str()), ("filename", "a.json")]),
        ..FlowFileRecord::default()
    }));
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).max_journal_size(1 << 20));
    lazily(&wal, |commit| commit.put(1, flowfile.clone())).unwrap();
    (sim, wal, flowfile)
}

/// The bytes that a commit writes to the journal, which must be enough to recover it from.
fn journaled(sim: &SimDisk, wal: &Wal<Queued>, fill: impl FnOnce(&mut Commit<Queued>)) -> Vec<u8> {
    let before = sim.bytes_written_under(JOURNALS);
    let (path, offset, len) = crate::support::locate(sim, || lazily(wal, fill).unwrap());
    assert_eq!(sim.bytes_written_under(JOURNALS) - before, len);
    let recovered = options(&sim.image(Survival::Everything)).open().unwrap();
    assert!(recovered.records() == wal.records());
    sim.read(path)[offset as usize..][..len as usize].to_vec()
}

fn mentions(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn an_update_journals_only_the_attribute_that_it_changed() {
    let (sim, wal, first) = log_with_large_flowfile();
    let second = first.moved(|record| record.attributes = record.attributes.with("state", "seen"));
    let bytes = journaled(&sim, &wal, |commit| commit.update(1, &first, second));
    assert!(bytes.len() < 100, "{} bytes", bytes.len());
    assert!(mentions(&bytes, "state") && !mentions(&bytes, "filename"));
}

#[test]
fn a_move_and_a_clone_journal_no_attributes() {
    let (sim, wal, first) = log_with_large_flowfile();
    let (moved, clone) = (first.moved(|_| {}), first.moved(|record| record.id = 2));
    let cloning = journaled(&sim, &wal, |commit| commit.fork(2, 1, &first, clone));
    let moving = journaled(&sim, &wal, |commit| commit.update(1, &first, moved));
    for bytes in [cloning, moving] {
        assert!(bytes.len() < 64, "{} bytes", bytes.len());
        assert!(!mentions(&bytes, "filename") && !mentions(&bytes, "payload"));
    }
    journaled(&sim, &wal, |commit| commit.delete(1));
}

#[test]
fn a_checkpoint_after_an_update_does_not_repeat_the_large_attribute() {
    let (sim, wal, first) = log_with_large_flowfile();
    // Enough else is live that the checkpoint is an increment.
    lazily(&wal, |commit| (2..10).for_each(|key| commit.put(key, first.clone()))).unwrap();
    wal.checkpoint().unwrap();
    let before = wal.stats().checkpoint_bytes_written;
    let second = first.moved(|record| record.attributes = record.attributes.with("state", "seen"));
    lazily(&wal, |commit| commit.update(1, &first, second.clone())).unwrap();
    wal.checkpoint().unwrap();
    assert!(wal.stats().checkpoint_bytes_written - before < 200);
    assert!(options(&sim.image(Survival::Nothing)).open().unwrap().get(1) == Some(second));
}
