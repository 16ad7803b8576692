//! Feeding the decoders bytes that are wrong behind checksums that are right.
//!
//! A case changes one file of the fixture, has it verified, repaired, recovered and drained, and
//! then changes many single records.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use fastrand::Rng;
use stoplog_api::package::{PackageReader, PackageWriter};
use stoplog_api::{FlowFile, Millis, SizeLimits};
use stoplog_framework::offline::{DataDirectory, Verdict};
use stoplog_framework::repository::{Entry, Repository, Transaction};
use stoplog_framework::{NodeError, Settings};
use stoplog_repository_wal::Record;
use stoplog_scenarios::fixture;
use stoplog_storage::sim::{SimDisk, Survival};
use stoplog_swap::Limit;

use crate::mutate::mutate;
use crate::{layout, watch};

const RECORDS_PER_CASE: usize = 25;

type Mutation = fn(&[u8], &mut Rng) -> Vec<u8>;

/// For each target, how many inputs were refused and how many were taken.
#[derive(Default)]
struct Tally(BTreeMap<&'static str, [u64; 2]>);

impl Tally {
    fn add(&mut self, target: &'static str, was_taken: bool) {
        self.0.entry(target).or_default()[usize::from(was_taken)] += 1;
    }
}

pub(crate) fn run(first: u64, cases: u64) -> ExitCode {
    let (base, mut tally) = (fixture::load(&fixture::current()), Tally::default());
    let (files, records) = (targets(&base), Records::of(&base));
    let faults = watch::each_seed(first..first + cases, |seed| {
        let rng = &mut Rng::with_seed(seed);
        (0..RECORDS_PER_CASE).for_each(|_| records.try_one_of_each(rng, &mut tally));
        let (target, path, mutation) = rng.choice(&files).unwrap();
        let (sim, bytes) = (base.image(Survival::Everything), mutation(&base.read(path), rng));
        sim.truncate(path, 0);
        sim.overwrite(path, 0, &bytes);
        tally.add(target, try_directory(&sim));
    });
    for (target, [refused, taken]) in tally.0 {
        println!("{target}: {} inputs, {refused} refused, {taken} taken", refused + taken);
    }
    println!("{faults} faults");
    ExitCode::from(u8::from(faults > 0))
}

fn targets(base: &SimDisk) -> Vec<(&'static str, PathBuf, Mutation)> {
    let target = |path: PathBuf| -> Option<(_, _, Mutation)> {
        let bytes = base.read(&path);
        match path.extension()?.to_str()? {
            // The other has only commits that the checkpoints hold, and is not read.
            "journal" if layout::journal_frames(&bytes).len() > 4 => {
                Some(("journal", path, layout::mutate_journal))
            }
            "checkpoint" => Some(("checkpoint", path, layout::mutate_checkpoint)),
            "swap" => Some(("swap batch", path, layout::mutate_swap)),
            "pack" if layout::identity(&bytes) >> 63 == 1 => {
                Some(("pack index", path, layout::mutate_index))
            }
            _ => None,
        }
    };
    base.files_under("/data").into_iter().filter_map(target).collect()
}

fn settings(sim: &SimDisk) -> Settings {
    let mut settings = Settings::new("/data");
    settings.disk = sim.disk();
    settings
}

/// Says whether the directory passes for whole.
fn try_directory(sim: &SimDisk) -> bool {
    let _refusal = drain(&settings(&sim.image(Survival::Everything)));
    let settings = settings(sim);
    let Ok(repaired) = DataDirectory::open(&settings).and_then(DataDirectory::repair) else {
        return false;
    };
    if repaired.report.verdict == Verdict::Repairable {
        let after = DataDirectory::open(&settings).unwrap().verify().unwrap();
        assert_eq!(after.damage, [], "after a repair");
        assert_eq!(after.flowfiles(), repaired.report.flowfiles());
        drop(Repository::open(&settings, |_| {}).unwrap());
    }
    repaired.report.verdict == Verdict::Clean
}

/// Recovers as a node does, then reads and drops every FlowFile.
fn drain(settings: &Settings) -> Result<(), NodeError> {
    let repository = Repository::open(settings, |_| {})?;
    for queue in repository.queues().values() {
        loop {
            let (mut lot, mut transaction) = (Vec::new(), Transaction::default());
            queue.take(
                Millis::MAX / 2,
                Limit { items: 100, heap: 1 << 20, wait: true },
                &mut lot,
            )?;
            for taken in &lot {
                if let Some(Ok(mut reader)) =
                    taken.item.0.content.map(|range| repository.content().read(range))
                {
                    let _refusal = io::copy(&mut reader, &mut io::sink());
                }
                transaction.remove(&taken.item.0, taken.receipt);
            }
            let _refusal = repository.commit(&mut transaction);
            queue.acknowledge(lot.iter().map(|taken| taken.receipt));
            if lot.is_empty() {
                break;
            }
        }
    }
    repository.tidy().map(drop)
}

/// The fixture's records by kind, and a package of its FlowFiles.
struct Records {
    kinds: BTreeMap<&'static str, Vec<Entry>>,
    package: Vec<u8>,
}

impl Records {
    fn of(base: &SimDisk) -> Self {
        let repository =
            Repository::open(&settings(&base.image(Survival::Everything)), |_| {}).unwrap();
        let (mut kinds, mut package) =
            (BTreeMap::<_, Vec<_>>::new(), PackageWriter::new(Vec::new()));
        for (_, entry) in
            repository.journal().records().into_iter().filter(|(_, entry)| entry.heap_size() < 4096)
        {
            let kind = match &entry {
                Entry::FlowFile(_) => "FlowFile and delta",
                Entry::Batch(_) => "batch summary and delta",
                Entry::Pack(_) => "pack usage and delta",
                _ => "other node records",
            };
            kinds.entry(kind).or_default().push(entry);
        }
        for entry in &kinds["FlowFile and delta"][..3] {
            let Entry::FlowFile(flowfile) = entry else { continue };
            package.write_record(&flowfile.attributes, 5, &b"hello"[..]).unwrap();
        }
        Self { kinds, package: package.into_inner() }
    }

    fn try_one_of_each(&self, rng: &mut Rng, tally: &mut Tally) {
        for (kind, entries) in &self.kinds {
            let (entry, other) = (rng.choice(entries).unwrap(), rng.choice(entries).unwrap());
            let mut bytes = encoded(entry);
            mutate(&mut bytes, rng);
            tally.add(kind, Entry::decode(&bytes).map(|taken| assert_is_usable(&taken)).is_ok());
            let (mut delta, mut changed) = (delta_for(entry, other), entry.clone());
            mutate(&mut delta, rng);
            tally.add(
                kind,
                changed.apply_delta(&delta).map(|()| assert_is_usable(&changed)).is_ok(),
            );
        }
        let mut package = self.package.clone();
        mutate(&mut package, rng);
        tally.add("FlowFile v3", read_package(&package).is_some());
    }
}

fn encoded(entry: &Entry) -> Vec<u8> {
    let mut bytes = Vec::new();
    entry.encode(&mut bytes);
    bytes
}

fn delta_for(entry: &Entry, other: &Entry) -> Vec<u8> {
    let mut delta = Vec::new();
    match entry {
        Entry::FlowFile(_) => other.encode_delta(entry, &mut delta),
        Entry::Batch(_) => delta.extend([1, 0, 2, 30, 5, 1, 9]),
        Entry::Pack(_) => delta.extend([2, 4, 20, 8 + 2, 3, 2 * 8]),
        _ => delta.extend([encoded(entry)[0], 9]),
    }
    delta
}

/// What was taken in goes into a checkpoint, so it must be read back from one.
fn assert_is_usable(entry: &Entry) {
    let bytes = encoded(entry);
    assert!(
        encoded(&Entry::decode(&bytes).unwrap()) == bytes,
        "{entry:?} changes when it is stored"
    );
    if let Entry::FlowFile(flowfile) = entry {
        let changed = flowfile.attributes.with(FlowFile::FILENAME, "new");
        assert!(changed.iter().all(|(name, value)| changed.get(name) == Some(value)));
    }
}

fn read_package(package: &[u8]) -> Option<()> {
    let mut reader = PackageReader::new(package, SizeLimits::default());
    while reader.next_record().ok()?.is_some() {
        io::copy(&mut reader, &mut io::sink()).ok()?;
    }
    Some(())
}
