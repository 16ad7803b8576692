//! CSV into PostgreSQL, beside `psql`'s `\copy`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use stoplog_testing::{Server, eventually};

use super::{run, send_queued, sync, time};
use crate::harness::{Benchmark, Contender, Sample, Verdict, peak_rss};

const RATE: &str = "thousand rows/s";
const TABLE: &str = "CREATE TABLE sales (id bigint PRIMARY KEY, customer text, quantity integer, \
                     price numeric(10, 2), sold timestamp)";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// How many files, and the rows in each.
type Load = (u64, u64);
type Trial = fn(&Path, &Postgres, Load) -> Result<f64>;

const LOADS: [(&str, Load); 2] = [("small", (5000, 10)), ("large", (1, 1_000_000))];

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    LOADS.into_iter().map(|(size, load)| {
        let contender = |name: &'static str, trial: Trial| {
            Contender::new(name, move |dir| -> Result<Sample> {
                let (dir, rows) = (std::path::absolute(dir)?, load.0 * load.1);
                let postgres = Postgres::start(&dir)?;
                let seconds = trial(&dir, &postgres, load)?;
                let count = postgres.psql().args(["-c", "SELECT count(*) FROM sales"]).output()?;
                ensure!(count.stdout == format!("{rows}\n").as_bytes(), "not all rows: {count:?}");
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

/// With its default settings, so that it syncs each commit.
struct Postgres {
    _server: Server,
    port: u16,
}

impl Postgres {
    fn start(dir: &Path) -> Result<Self> {
        let (data, port) = (dir.join("postgres"), Server::free_port());
        fs::create_dir(&data)?;
        let is_root = data.metadata()?.uid() == 0;
        if is_root {
            chown(&data, Some(NOBODY), Some(NOBODY))?;
        }
        // Debian keeps the server's programs off the path.
        let program = |name: &str| {
            let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
            let path = versions.map(|it| it.path().join("bin").join(name)).find(|it| it.exists());
            let mut command = Command::new(path.unwrap_or_else(|| name.into()));
            command.arg("-D").arg(&data).current_dir(&data);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        run(program("initdb").args("-U loader -A trust -E UTF8 --no-locale --no-sync".split(' ')))?;
        let mut postgres = program("postgres");
        postgres.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
        // It is killed in the end, and would leave its files in /dev/shm.
        postgres.arg("--dynamic_shared_memory_type=mmap").stderr(File::create(dir.join("log"))?);
        let this = Self { _server: Server::start(&mut postgres, port)?, port };
        eventually("the table is made", || {
            this.psql().args(["-c", TABLE]).output().is_ok_and(|it| it.status.success())
        });
        Ok(this)
    }

    fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args("-XAqt -v ON_ERROR_STOP=1 -h 127.0.0.1 -U loader -d postgres -p".split(' '));
        psql.arg(self.port.to_string());
        psql
    }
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
    let url = format!("jdbc:postgresql://127.0.0.1:{}/postgres", postgres.port);
    let properties = format!("{{Database Connection URL: '{url}', Database User: loader}}");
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
