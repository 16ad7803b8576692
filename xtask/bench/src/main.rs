//! Stoplog's benchmarks, beside its peers and the raw limit. Run them with `cargo xtask bench`.

mod api;
mod backlog;
mod cluster;
mod connectors;
mod data;
mod engine;
mod growth;
mod harness;
mod hop;
mod load;
mod plots;
mod processors;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each figure is the median of interleaved rounds, and each trial a process of its own.
#[derive(Parser)]
#[command(name = "cargo xtask bench", args_override_self = true)]
struct Args {
    /// Run only those whose names start like this: hop, backlog, priority, recover, pipeline, provenance, stall, api, http, processors, connectors, cluster, growth
    names: Vec<String>,
    /// Exit non-zero if a target is missed
    #[arg(long)]
    check: bool,
    /// The number of rounds
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Run nothing, and draw the latest results into this directory
    #[arg(long, value_name = "DIR", conflicts_with_all = ["names", "check"])]
    plots: Option<PathBuf>,
    /// A directory on the volume to measure
    #[arg(long)]
    dir: PathBuf,
    #[arg(long, hide = true, num_args = 2)]
    child: Vec<String>,
}

/// RocksDB as a FlowFile store: the id is the key, and all attributes are the value.
fn open_rocksdb(dir: &Path) -> Result<rocksdb::DB> {
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.increase_parallelism(std::thread::available_parallelism()?.get() as i32);
    options.set_compression_type(rocksdb::DBCompressionType::Lz4);
    Ok(rocksdb::DB::open(&options, dir)?)
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if let Some(out) = &args.plots {
        return plots::draw(&args.dir, out).map(|()| ExitCode::SUCCESS);
    }
    let all = hop::benchmarks().chain(backlog::benchmarks()).chain(engine::benchmarks());
    let all =
        all.chain(api::benchmarks()).chain(processors::benchmarks()).chain(cluster::benchmarks());
    let all = all.chain(connectors::benchmarks()).chain(growth::benchmarks());
    let is_named = |name: &str| args.names.iter().any(|prefix| name.starts_with(prefix));
    let chosen: Vec<_> = all.filter(|b| args.names.is_empty() || is_named(&b.name)).collect();
    ensure!(!chosen.is_empty(), "no benchmark's name starts with {}", args.names.join(" or "));
    if let [contender, part] = &args.child[..] {
        chosen[0].run_child(contender, part, &args.dir)?;
        return Ok(ExitCode::SUCCESS);
    }
    let missed = chosen.iter().map(|benchmark| benchmark.run(&args.dir, args.rounds.into()));
    let missed = missed.sum::<Result<usize>>()?;
    println!("\n{missed} targets missed");
    Ok(if args.check && missed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
