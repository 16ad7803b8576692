//! CSV into PostgreSQL, beside `psql`'s `\copy`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use stoplog_testing::Postgres;

use super::{run, send_queued, sync, time};
use crate::harness::{Benchmark, Contender, Sample, Verdict, peak_rss};

const RATE: &str = "thousand rows/s";
const TABLE: &str = "CREATE TABLE sales (id bigint PRIMARY KEY, customer text, quantity integer, \
                     price numeric(10, 2), sold timestamp)";

/// How many files, and the rows in each.
type Load = (u64, u64);
type Trial = fn(&Path, &Postgres, Load) -> Result<f64>;

const LOADS: [(&str, Load); 2] = [("small", (5000, 10)), ("large", (1, 1_000_000))];

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    LOADS.into_iter().map(|(size, load)| {
        let contender = |name: &'static str, trial: Trial| {
            Contender::new(name, move |dir| -> Result<Sample> {
                let (dir, rows) = (std::path::absolute(dir)?, load.0 * load.1);
                let postgres = Postgres::start(&dir.join("postgres"))?;
                postgres.sql(TABLE)?;
                let seconds = trial(&dir, &postgres, load)?;
                let count = postgres.sql("SELECT count(*) FROM sales")?;
                ensure!(count == rows.to_string(), "only {count} rows");
                Ok(vec![(RATE, rows as f64 / 1000.0 / seconds), peak_rss()?])
            })
        };
        Benchmark {
            name: format!("connectors/postgres/{size}"),
            contenders: vec![contender("Stoplog", put_records), contender("psql", copy_with_psql)],
            judge: Box::new(|results| {
                let ratio = results.ratio(RATE, "Stoplog", "psql");
                vec![Verdict::at_least("of the tool's rate", ratio, 0.5)]
            }),
        }
    })
}

fn make_files(dir: &Path, (count, rows): Load) -> Result<u64> {
    fs::create_dir(dir.join("files"))?;
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..count {
        let mut file = BufWriter::new(File::create(dir.join(format!("files/{number}")))?);
        writeln!(file, "id,customer,quantity,price,sold")?;
        for id in number * rows..(number + 1) * rows {
            let customer = String::from_iter((0..24).map(|_| rng.alphabetic()));
            let (quantity, euros, cents) = (rng.u32(1..1000), rng.u32(..10_000), rng.u32(..100));
            let (day, hour, minute) = (rng.u32(1..29), rng.u32(6..24), rng.u32(..60));
            let sold = format!("2024-02-{day:02} {hour:02}:{minute:02}:00");
            writeln!(file, "{id},{customer},{quantity},{euros}.{cents:02},{sold}")?;
        }
        file.flush()?;
    }
    sync(dir).map(|()| count)
}

/// The reader has its defaults, so it reads each file twice: once to infer the schema.
fn put_records(dir: &Path, postgres: &Postgres, load: Load) -> Result<f64> {
    let url = postgres.url();
    let properties = format!("{{Database Connection URL: '{url}', Database User: postgres}}");
    let services = format!(
        "    - {{name: Csv, type: CSVReader}}
    - {{name: Pool, type: DBCPConnectionPool, properties: {properties}}}
"
    );
    let work = "type: PutDatabaseRecord, properties: {Record Reader: Csv, Statement Type: INSERT, \
                Database Connection Pooling Service: Pool, Table Name: sales}";
    send_queued(dir, |dir| make_files(dir, load), work, "retry, failure", &services)
}

/// In one session, with a `\copy` for each file, which like a FlowFile passes or fails by itself.
fn copy_with_psql(dir: &Path, postgres: &Postgres, load: Load) -> Result<f64> {
    let copy = |number| format!("\\copy sales FROM 'files/{number}' (FORMAT csv, HEADER)\n");
    fs::write(dir.join("commands"), String::from_iter((0..load.0).map(copy)))?;
    make_files(dir, load)?;
    time(|| run(postgres.psql().args(["-f", "commands"]).current_dir(dir)))
}
