//! `backlog`, `priority` and `recover`: one queue, filled with its consumer stopped.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rocksdb::WriteBatch;
use stoplog_api::FlowFile;
use stoplog_api::codec::Decoder;
use stoplog_api::flow::Prioritizer;
use stoplog_framework::Settings;
use stoplog_framework::repository::{Queued, Repository, Transaction};
use stoplog_swap::{Limit, SwapQueue};

use crate::data::{Size, Stock};
use crate::harness::{Benchmark, Contender, Sample, Verdict, disk_use, megabytes, peak_rss};

const PER_COMMIT: u64 = 100;
const QUEUE: u32 = 1;
const SMALL_BACKLOG: u64 = 1_000_000;
const PRIORITY_BATCHES: usize = 5000;
const SECONDS: &str = "s";
const WRITTEN: &str = "MB written";
const LEFT: &str = "MB left beside the journals";
const RSS_LIMIT: f64 = 64.0;

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    [backlog(Size::Small, SMALL_BACKLOG), backlog(Size::Fat, 50_000), priority(), recover()]
        .into_iter()
}

fn backlog(size: Size, count: u64) -> Benchmark {
    let stock = move || Stock::new(size, false);
    Benchmark {
        name: format!("backlog/{}", size.name()),
        contenders: vec![
            Contender::new("Stoplog", move |dir| stoplog(dir, &stock(), false, count)),
            Contender::new("RocksDB", move |dir| rocksdb(dir, &stock(), count)),
            Contender::new("raw", move |dir| raw(dir, &stock(), count)),
        ],
        judge: Box::new(|results| {
            let (faster, slower) = (
                results.ratio(SECONDS, "RocksDB", "Stoplog"),
                results.ratio(SECONDS, "Stoplog", "raw"),
            );
            vec![
                Verdict::at_least("times as fast as RocksDB", faster, 2.0).or(Verdict::at_most(
                    "times the raw write",
                    slower,
                    1.25,
                )),
                Verdict::at_most("MB RSS", results.highest("Stoplog", "MB RSS"), RSS_LIMIT),
                // An empty checkpoint takes one block.
                Verdict::at_most(LEFT, results.highest("Stoplog", LEFT), 0.01),
            ]
        }),
    }
}

fn priority() -> Benchmark {
    // The same FlowFiles in both orders: as many as make that many batches of 1 MB at the least.
    let trial = |prioritized| {
        move |dir: &Path| {
            let stock = Stock::new(Size::Small, true);
            let count = (PRIORITY_BATCHES << 20) as u64
                / (stock.flowfile(1, QUEUE).heap_size() + 140) as u64;
            stoplog(dir, &stock, prioritized, count)
        }
    };
    Benchmark {
        name: "priority".to_owned(),
        contenders: vec![
            Contender::new("prioritized", trial(true)),
            Contender::new("FIFO", trial(false)),
        ],
        judge: Box::new(|results| {
            vec![
                Verdict::at_least(
                    "batches",
                    results.median(|r| r.get("prioritized", "batches")),
                    PRIORITY_BATCHES as f64,
                ),
                Verdict::at_most(
                    "times the FIFO time",
                    results.ratio(SECONDS, "prioritized", "FIFO"),
                    3.0,
                ),
                Verdict::at_most(
                    "times the FIFO bytes",
                    results.ratio(WRITTEN, "prioritized", "FIFO"),
                    3.0,
                ),
                Verdict::at_most("MB RSS", results.highest("prioritized", "MB RSS"), RSS_LIMIT),
            ]
        }),
    }
}

fn recover() -> Benchmark {
    let stock = || Stock::new(Size::Small, false);
    let stoplog = |name, count| {
        let reopen = |dir: &Path| {
            let began = Instant::now();
            let (queue, mut first) = (Queue::open(dir, false)?, Vec::new());
            queue.queue.take(0, Limit { items: 1, heap: 0, wait: true }, &mut first)?;
            let took = began.elapsed();
            ensure!(first.first().is_some_and(|first| first.item.0.id == 1), "the first is lost");
            Ok(vec![("ms", took.as_secs_f64() * 1000.0), ("FlowFiles", queue.queue.len() as f64)])
        };
        Contender::new(name, reopen).after_kill(move |dir| {
            let queue = Box::leak(Box::new(Queue::open(dir, false)?));
            queue.fill(&stock(), count).map(|_| Vec::new())
        })
    };
    let rocksdb = Contender::new("RocksDB", |dir| {
        let began = Instant::now();
        let db = crate::open_rocksdb(dir)?;
        let (_, first) =
            db.iterator(rocksdb::IteratorMode::Start).next().context("it is empty")??;
        FlowFile::decode(&mut Decoder::new(&first))?;
        Ok(vec![("ms", began.elapsed().as_secs_f64() * 1000.0)])
    });
    let rocksdb = rocksdb.after_kill(move |dir| {
        let db = Box::leak(Box::new(crate::open_rocksdb(dir)?));
        fill_rocksdb(db, &stock(), SMALL_BACKLOG).map(|()| Vec::new())
    });
    Benchmark {
        name: "recover".to_owned(),
        contenders: vec![
            stoplog("Stoplog", SMALL_BACKLOG),
            rocksdb,
            stoplog("Stoplog, 10×", 10 * SMALL_BACKLOG),
        ],
        judge: Box::new(|results| {
            vec![
                Verdict::at_most(
                    "times RocksDB's reopen",
                    results.ratio("ms", "Stoplog", "RocksDB"),
                    1.0,
                ),
                Verdict::at_most(
                    "times as long for 10× the backlog",
                    results.ratio("ms", "Stoplog, 10×", "Stoplog"),
                    3.0,
                ),
            ]
        }),
    }
}

struct Queue {
    queue: SwapQueue<Queued>,
    repository: Repository,
}

impl Queue {
    fn open(dir: &Path, prioritized: bool) -> Result<Self> {
        let mut settings = Settings::new(dir);
        // RocksDB's durability: a commit has reached the operating system, and no timer syncs it.
        settings.sync_interval = None;
        let repository = Repository::open(&settings, |_| {})?;
        let queue = repository.queue(QUEUE);
        queue.set_budget(settings.swap_budget.bytes() as usize);
        queue.set_order(Queued::order(
            &[Prioritizer::PriorityAttribute][..usize::from(prioritized)],
        ));
        Ok(Self { queue, repository })
    }

    fn fill(&self, stock: &Stock, count: u64) -> Result<u64> {
        let (mut transaction, mut lot, mut filled) = (Transaction::default(), Vec::new(), 0);
        while filled < count {
            let first = self.repository.new_ids(PER_COMMIT as usize);
            for id in first..first + PER_COMMIT {
                lot.push(transaction.create(stock.flowfile(id, QUEUE)));
            }
            self.repository.commit(&mut transaction)?;
            self.queue.extend(lot.drain(..).map(Queued::arriving));
            self.repository.swap().wait_for_room()?;
            filled += PER_COMMIT;
        }
        Ok(filled)
    }

    /// Checks that the FlowFiles come in the order of their priority, if asked, and then arrival.
    fn drain(&self, prioritized: bool) -> Result<u64> {
        let limit = Limit { items: PER_COMMIT as usize, heap: usize::MAX, wait: true };
        let (mut transaction, mut lot, mut drained, mut last) =
            (Transaction::default(), Vec::new(), 0, (0, 0));
        loop {
            self.queue.take(0, limit, &mut lot)?;
            if lot.is_empty() {
                return Ok(drained);
            }
            for taken in &lot {
                let flowfile = &taken.item.0;
                let priority = prioritized.then(|| flowfile.attribute("priority")).flatten();
                let place = (priority.map_or(Ok(0), str::parse::<u32>)?, flowfile.id);
                ensure!(std::mem::replace(&mut last, place) < place, "the order is wrong");
                transaction.remove(flowfile, taken.receipt);
            }
            self.repository.commit(&mut transaction)?;
            drained += lot.len() as u64;
            self.queue.acknowledge(lot.drain(..).map(|taken| taken.receipt));
        }
    }
}

fn stoplog(dir: &Path, stock: &Stock, prioritized: bool, count: u64) -> Result<Sample> {
    let queue = Queue::open(dir, prioritized)?;
    let began = Instant::now();
    let filled = queue.fill(stock, count)?;
    let (fill_time, on_disk, stats) = (began.elapsed(), disk_use(dir), queue.queue.stats());
    ensure!(queue.drain(prioritized)? == filled, "FlowFiles are missing");
    let took = began.elapsed();
    while queue.repository.tidy()? {}
    queue.repository.journal().checkpoint()?;
    let (journal, swap) = (queue.repository.journal().stats(), queue.repository.swap().stats());
    let written =
        journal.journal_bytes_written + journal.checkpoint_bytes_written + swap.bytes_written;
    let left = ["flowfile_repository", "content_repository"].map(|name| disk_use(&dir.join(name)));
    let left = left[0] + left[1] - disk_use(&dir.join("flowfile_repository/journals"));
    Ok(vec![
        (SECONDS, took.as_secs_f64()),
        ("s to fill", fill_time.as_secs_f64()),
        ("batches", stats.swapped_batches as f64),
        ("MB on disk", megabytes(on_disk)),
        (WRITTEN, megabytes(written)),
        (LEFT, megabytes(left)),
        peak_rss()?,
    ])
}

fn fill_rocksdb(db: &rocksdb::DB, stock: &Stock, count: u64) -> Result<()> {
    let mut value = Vec::new();
    for first in (1..=count).step_by(PER_COMMIT as usize) {
        let mut batch = WriteBatch::default();
        for id in first..first + PER_COMMIT {
            value.clear();
            stock.flowfile(id, QUEUE).encode(&mut value);
            batch.put(id.to_be_bytes(), &value);
        }
        db.write(batch)?;
    }
    Ok(())
}

fn rocksdb(dir: &Path, stock: &Stock, count: u64) -> Result<Sample> {
    let db = crate::open_rocksdb(dir)?;
    let began = Instant::now();
    fill_rocksdb(&db, stock, count)?;
    let (fill_time, on_disk) = (began.elapsed(), disk_use(dir));
    let (mut cursor, mut batch, mut drained) = (db.raw_iterator(), WriteBatch::default(), 0);
    cursor.seek_to_first();
    while let Some((key, value)) = cursor.item() {
        drained += 1;
        ensure!(FlowFile::decode(&mut Decoder::new(value))?.id == drained, "the order is wrong");
        batch.delete(key);
        if drained % PER_COMMIT == 0 {
            db.write(std::mem::take(&mut batch))?;
        }
        cursor.next();
    }
    ensure!(drained == count, "FlowFiles are missing");
    let (took, on_disk) = (began.elapsed().as_secs_f64(), megabytes(on_disk));
    Ok(vec![
        (SECONDS, took),
        ("s to fill", fill_time.as_secs_f64()),
        ("MB on disk", on_disk),
        peak_rss()?,
    ])
}

/// Writes and syncs the same bytes once.
fn raw(dir: &Path, stock: &Stock, count: u64) -> Result<Sample> {
    let mut lot = Vec::new();
    for id in 0..PER_COMMIT {
        stock.flowfile(id, QUEUE).encode(&mut lot);
    }
    let (mut file, began) = (std::fs::File::create(dir.join("raw"))?, Instant::now());
    (0..count / PER_COMMIT).try_for_each(|_| file.write_all(&lot))?;
    file.sync_data()?;
    Ok(vec![(SECONDS, began.elapsed().as_secs_f64())])
}
