//! `hop`: the journal alone. Each FlowFile is created, updated three times and dropped.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use raft_engine::{LogBatch, ReadableSize};
use rocksdb::{WriteBatch, WriteOptions};
use stoplog_api::FlowFile;
use stoplog_framework::repository::Entry;
use stoplog_repository_wal::{CheckpointCause, Commit, Durability, Options, Wal};

use crate::data::{self, Size};
use crate::harness::{Benchmark, Contender, Sample, Verdict};

const LEAST_TIME: Duration = Duration::from_secs(2);
const RATE: &str = "thousand records/s";

#[derive(Clone, Copy)]
struct Row {
    size: Size,
    per_commit: usize,
    fsync: bool,
}

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    use Size::{Fat, Small};
    let rows = [
        (Small, 1, false, 2.0),
        (Small, 100, false, 2.0),
        (Small, 1, true, 1.1),
        (Small, 100, true, 2.0),
        (Fat, 100, false, 5.0),
        (Fat, 1, true, 2.0),
    ];
    rows.into_iter().map(|(size, per_commit, fsync, target)| {
        let row = Row { size, per_commit, fsync };
        Benchmark {
            name: format!(
                "hop/{}-{per_commit}-{}",
                size.name(),
                if fsync { "fsync" } else { "os" }
            ),
            contenders: vec![
                Contender::new("Stoplog", move |dir| row.run(&Stoplog(Options::new(dir).open()?))),
                Contender::new("RocksDB", move |dir| row.run(&Rocks(crate::open_rocksdb(dir)?))),
                Contender::new("raft-engine", move |dir| row.run(&Raft::open(dir)?)),
                Contender::new("raw", move |dir| {
                    row.run(&Raw(File::options()
                        .append(true)
                        .create(true)
                        .open(dir.join("raw"))?))
                }),
            ],
            judge: Box::new(move |results| {
                let ratio = results.median(|round| {
                    let best = round.get("RocksDB", RATE).max(round.get("raft-engine", RATE));
                    round.get("Stoplog", RATE) / best
                });
                vec![Verdict::at_least("times the best peer", ratio, target)]
            }),
        }
    })
}

/// What `pipeline` is measured against: RocksDB in the second row.
pub fn rocksdb_in_batches(dir: &Path) -> Result<Sample> {
    Row { size: Size::Small, per_commit: 100, fsync: false }.run(&Rocks(crate::open_rocksdb(dir)?))
}

/// A FlowFile before and after one step. Before its creation and after its drop it has no version.
struct Step<'a> {
    key: u64,
    before: Option<&'a Version>,
    after: Option<&'a Version>,
}

struct Version {
    flowfile: FlowFile,
    /// The same FlowFile, as Stoplog's journal takes it.
    entry: Entry,
    /// The bytes that the step to this version changes.
    changed: Vec<u8>,
}

trait Log: Sync {
    type Batch: Default;

    fn add(&self, batch: &mut Self::Batch, step: Step<'_>) -> Result<()>;

    fn commit(&self, batch: &mut Self::Batch, fsync: bool) -> Result<()>;

    /// Called ten times a second. The trial goes on until it returns `true`.
    fn maintain(&self) -> Result<bool> {
        Ok(true)
    }
}

impl Row {
    fn run<L: Log>(self, log: &L) -> Result<Sample> {
        let threads = if self.fsync { 8 } else { 1 };
        let wave = if self.size == Size::Fat { 1000 } else { 10_000 };
        let wave = versions(self.size, wave);
        let (records, stop, keys) = (AtomicU64::new(0), AtomicBool::new(false), AtomicU64::new(0));
        let work = |share: &[[Version; 4]]| -> Result<()> {
            let mut batch = L::Batch::default();
            loop {
                let first = keys.fetch_add(share.len() as u64, Relaxed);
                for step in 0..5_usize {
                    for (lot, flowfiles) in share.chunks(self.per_commit).enumerate() {
                        let keys = first + (lot * self.per_commit) as u64..;
                        for (key, versions) in keys.zip(flowfiles) {
                            let before = step.checked_sub(1).map(|earlier| &versions[earlier]);
                            log.add(&mut batch, Step { key, before, after: versions.get(step) })?;
                        }
                        log.commit(&mut batch, self.fsync)?;
                    }
                }
                records.fetch_add(5 * share.len() as u64, Relaxed);
                if stop.load(Relaxed) {
                    return Ok(());
                }
            }
        };
        let began = Instant::now();
        let ended = std::thread::scope(|scope| -> Result<Instant> {
            let timed = |share| work(share).map(|()| Instant::now());
            let workers =
                wave.chunks(wave.len() / threads).map(|share| scope.spawn(move || timed(share)));
            let workers: Vec<_> = workers.collect();
            let mut maintained = Ok(false);
            while workers.iter().any(|worker| !worker.is_finished()) {
                std::thread::sleep(Duration::from_millis(100));
                maintained = maintained.and_then(|_| log.maintain());
                stop.store(
                    *maintained.as_ref().unwrap_or(&true) && began.elapsed() >= LEAST_TIME,
                    Relaxed,
                );
            }
            let mut ends =
                workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
            maintained.and(ends.try_fold(began, |last, end| Ok(last.max(end?))))
        })?;
        Ok(vec![(RATE, records.into_inner() as f64 / 1000.0 / (ended - began).as_secs_f64())])
    }
}

fn versions(size: Size, count: u64) -> Vec<[Version; 4]> {
    let mut rng = Rng::with_seed(1);
    let all = (0..count).map(|id| {
        let mut flowfile = data::flowfile(data::attributes(&mut rng, size, id), id, 1);
        [None, Some("step.1"), Some("step.2"), Some("step.3")].map(|name| {
            let mut changed = Vec::new();
            if let Some(name) = name {
                let (value, record) = (data::alphanumerics(&mut rng, 16), flowfile.edit());
                record.attributes = record.attributes.with(name, &value);
                record.placement.queue += 1;
                record.placement.index += count;
                changed.extend(
                    name.bytes().chain(value.bytes()).chain(record.placement.queue.to_le_bytes()),
                );
            } else {
                flowfile.encode(&mut changed);
            }
            Version {
                flowfile: flowfile.clone(),
                entry: Entry::FlowFile(flowfile.clone()),
                changed,
            }
        })
    });
    all.collect()
}

struct Stoplog(Wal<Entry>);

impl Log for Stoplog {
    type Batch = Commit<Entry>;

    fn add(&self, commit: &mut Self::Batch, Step { key, before, after }: Step<'_>) -> Result<()> {
        match (before, after) {
            (None, Some(new)) => commit.put(key, new.entry.clone()),
            (Some(old), Some(new)) => commit.update(key, &old.entry, new.entry.clone()),
            (_, None) => commit.delete(key),
        }
        Ok(())
    }

    fn commit(&self, commit: &mut Self::Batch, fsync: bool) -> Result<()> {
        let durability = if fsync { Durability::PowerLoss } else { Durability::ProcessCrash };
        Ok(self.0.commit_with(commit, durability).map(drop)?)
    }

    /// The trial must include a checkpoint, even where only the timer brings one.
    fn maintain(&self) -> Result<bool> {
        use CheckpointCause::{Cheap, Size, Time};
        Ok([Size, Time, Cheap].iter().any(|cause| self.0.stats().checkpoints(*cause) > 0))
    }
}

struct Rocks(rocksdb::DB);

impl Log for Rocks {
    type Batch = (WriteBatch, Vec<u8>, WriteOptions);

    fn add(&self, (batch, value, _): &mut Self::Batch, step: Step<'_>) -> Result<()> {
        match step.after {
            Some(version) => {
                value.clear();
                version.flowfile.encode(value);
                batch.put(step.key.to_be_bytes(), value);
            }
            None => batch.delete(step.key.to_be_bytes()),
        }
        Ok(())
    }

    fn commit(&self, (batch, _, options): &mut Self::Batch, fsync: bool) -> Result<()> {
        options.set_sync(fsync);
        Ok(self.0.write_opt(std::mem::take(batch), options)?)
    }
}

struct Raft(raft_engine::Engine);

impl Raft {
    fn open(dir: &Path) -> Result<Self> {
        Ok(Self(raft_engine::Engine::open(raft_engine::Config {
            dir: dir.to_string_lossy().into_owned(),
            // It is faster without compression, and with its files reused as soon as Stoplog's are.
            batch_compression_threshold: ReadableSize(0),
            purge_threshold: ReadableSize::mb(512),
            ..Default::default()
        })?))
    }
}

impl Log for Raft {
    type Batch = LogBatch;

    fn add(&self, batch: &mut LogBatch, step: Step<'_>) -> Result<()> {
        let key = step.key.to_be_bytes().to_vec();
        let Some(version) = step.after else {
            batch.delete(1, key);
            return Ok(());
        };
        let mut value = Vec::with_capacity(version.flowfile.heap_size());
        version.flowfile.encode(&mut value);
        Ok(batch.put(1, key, value)?)
    }

    fn commit(&self, batch: &mut LogBatch, fsync: bool) -> Result<()> {
        Ok(self.0.write(batch, fsync).map(drop)?)
    }

    fn maintain(&self) -> Result<bool> {
        Ok(self.0.purge_expired_files().map(|_| true)?)
    }
}

/// A bare write of the changed bytes, with no checksum, index or checkpoint.
struct Raw(File);

impl Log for Raw {
    type Batch = Vec<u8>;

    fn add(&self, bytes: &mut Vec<u8>, step: Step<'_>) -> Result<()> {
        bytes.extend_from_slice(&step.key.to_le_bytes());
        bytes.extend_from_slice(step.after.map_or(&[], |version| &version.changed));
        Ok(())
    }

    fn commit(&self, bytes: &mut Vec<u8>, fsync: bool) -> Result<()> {
        (&self.0).write_all(bytes)?;
        bytes.clear();
        Ok(if fsync { self.0.sync_data() } else { Ok(()) }?)
    }
}
