//! The long run of the crash simulation, and of real kills: `cargo xtask torture`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use stoplog_scenarios::simulation::syncs::{self, Site};
use stoplog_scenarios::simulation::{Simulation, run_story};
use stoplog_scenarios::{cluster, kills, soak};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Threads may interleave otherwise in a replay, so a story gets this many tries to fail.
const REPLAYS: u32 = 50;

/// Cuts the power of simulated nodes, kills real ones, and checks that nothing is lost
#[derive(Parser)]
struct Args {
    /// The stoplog program to kill
    #[arg(long, value_name = "PATH")]
    stoplog: Option<PathBuf>,
    /// The number of simulated power cuts
    #[arg(long, default_value_t = 100_000)]
    cuts: u64,
    /// The number of real kills
    #[arg(long, default_value_t = 500)]
    kills: u64,
    /// Only put three real nodes and ZooKeeper through this many faults [default: 140]
    #[arg(long, value_name = "FAULTS", num_args = 0..=1, default_missing_value = "140")]
    #[arg(conflicts_with_all = ["cuts", "kills", "replay", "without", "remove_syncs"])]
    cluster: Option<u64>,
    /// Only run a mixed flow with a stalling sink, and check that nothing grows [default: 30]
    #[arg(long, value_name = "MINUTES", num_args = 0..=1, default_missing_value = "30")]
    #[arg(conflicts_with_all = ["cuts", "kills", "cluster", "replay", "without", "remove_syncs"])]
    soak: Option<u32>,
    /// The seed of the first story, and of the kills [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Only remove each sync in turn, and show that the simulation fails within --cuts
    #[arg(long, conflicts_with_all = ["kills", "replay", "without"])]
    remove_syncs: bool,
    /// Only run the story with this seed, until it fails
    #[arg(long, value_name = "SEED", conflicts_with_all = ["cuts", "kills", "seed"])]
    replay: Option<u64>,
    /// Simulate without the sync on this line of the source
    #[arg(long, value_name = "FILE:LINE", value_parser = find_sync)]
    without: Option<Site>,
}

fn find_sync(place: &str) -> Result<Site> {
    let found = syncs::in_source()?.into_iter().find(|site| site.to_string() == place);
    found.context("there is no sync on that line")
}

fn main() -> Result<()> {
    let args = Args::parse();
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    // Stories spend some of their time waiting for a node's threads.
    let threads = 3 * std::thread::available_parallelism()?.get();
    let simulation = Simulation { seed, cuts: args.cuts, threads, without: args.without };
    if let Some(seed) = args.replay {
        return replay(seed, args.without);
    } else if let Some(minutes) = args.soak {
        return soak(args.stoplog.context("a soak needs --stoplog PATH")?, minutes);
    }
    println!("seed {seed}");
    if args.remove_syncs {
        return remove_syncs(simulation);
    } else if let Some(faults) = args.cluster {
        return shake(args.stoplog.context("a cluster needs --stoplog PATH")?, faults, seed);
    }
    let stoplog = match args.stoplog {
        _ if args.kills == 0 => None,
        path => Some(path.context("real kills need --stoplog PATH; or give --kills 0")?),
    };
    if args.cuts > 0 {
        cut(simulation)?;
    }
    stoplog.map_or(Ok(()), |stoplog| kill(stoplog, args.kills, seed))
}

fn cut(simulation: Simulation) -> Result<()> {
    let (began, shown) = (Instant::now(), AtomicU64::new(0));
    let report = simulation.run(|report| {
        if shown.swap(report.cuts / 10_000, Relaxed) < report.cuts / 10_000 {
            println!("{:>8} power cuts after {:.0?}", report.cuts, began.elapsed());
        }
    });
    if let Some(failure) = report.failure {
        bail!("{failure}\nRun it again with --replay {}", failure.seed);
    }
    println!(
        "{} power cuts in {} stories lost nothing, in {:.0?}: {} in a recovery, {} after a kill, \
         {} after a failed operation; {} lives merged swap batches",
        report.cuts,
        report.stories,
        began.elapsed(),
        report.cuts_in_recovery,
        report.cuts_after_kills,
        report.cuts_after_faults,
        report.lives_with_merges,
    );
    for mismatch in syncs::mismatches(&syncs::in_source()?, &report.syncs) {
        println!("warning: {mismatch}");
    }
    Ok(())
}

fn replay(seed: u64, without: Option<Site>) -> Result<()> {
    for attempt in 1..=REPLAYS {
        if let Some(failure) = run_story(seed, without).failure {
            bail!("in run {attempt}, {failure}");
        }
    }
    println!("story {seed} passed {REPLAYS} times");
    Ok(())
}

fn remove_syncs(simulation: Simulation) -> Result<()> {
    // A failure means something only if the same stories pass with every sync in place.
    let whole = Simulation { cuts: simulation.cuts.min(5000), ..simulation }.run(|_| {});
    if let Some(failure) = whole.failure {
        bail!("with every sync in place, {failure}");
    }
    let sites = syncs::in_source()?;
    let mut problems = syncs::mismatches(&sites, &whole.syncs);
    for &site in sites.intersection(&whole.syncs) {
        let report = Simulation { without: Some(site), ..simulation }.run(|_| {});
        let Some(failure) = report.failure else {
            problems.push(format!("{site} is not missed in {} power cuts", report.cuts));
            continue;
        };
        if let Some(other) = run_story(failure.seed, None).failure {
            bail!("with every sync in place, {other}");
        }
        let replays = (0..3).filter(|_| run_story(failure.seed, Some(site)).failure.is_some());
        let (cuts, replays) = (report.cuts, replays.count());
        println!("{site} is missed within {cuts} cuts, and in {replays} of 3 replays");
        println!("    {}", failure.to_string().lines().next().unwrap_or_default());
    }
    ensure!(problems.is_empty(), "not every sync is shown to be needed:\n{}", problems.join("\n"));
    println!("the simulation fails without any one of the {} syncs", sites.len());
    Ok(())
}

fn kill(stoplog: PathBuf, count: u64, seed: u64) -> Result<()> {
    let stoplog = stoplog.canonicalize().with_context(|| format!("cannot find {stoplog:?}"))?;
    let (began, directory) = (Instant::now(), tempfile::tempdir()?);
    let result = kills::run(&stoplog, directory.path(), count, seed, |report| {
        if report.kills.is_multiple_of(50) {
            println!("{:>8} kills after {:.0?}", report.kills, began.elapsed());
        }
    });
    let kills::Report { kills, acknowledged, bytes, repeats } =
        result.with_context(|| format!("the data is kept in {:?}", directory.keep()))?;
    println!(
        "{kills} kills lost none of {acknowledged} acknowledged FlowFiles, in {:.0?}: {} MB came \
         out, and {repeats} files twice",
        began.elapsed(),
        bytes >> 20,
    );
    Ok(())
}

fn shake(stoplog: PathBuf, faults: u64, seed: u64) -> Result<()> {
    let stoplog = stoplog.canonicalize().with_context(|| format!("cannot find {stoplog:?}"))?;
    let (began, directory) = (Instant::now(), tempfile::tempdir()?);
    let result = cluster::torture::run(&stoplog, directory.path(), faults, seed, |report| {
        if report.faults.is_multiple_of(14) {
            println!("{:>8} faults after {:.0?}", report.faults, began.elapsed());
        }
    });
    let cluster::torture::Report { faults, acknowledged, queued } =
        result.with_context(|| format!("the data is kept in {:?}", directory.keep()))?;
    println!(
        "after {faults} faults in {:.0?}, each of {acknowledged} acknowledged FlowFiles is queued \
         exactly once, and so are {} whose post had no answer",
        began.elapsed(),
        queued - acknowledged,
    );
    Ok(())
}

fn soak(stoplog: PathBuf, minutes: u32) -> Result<()> {
    let stoplog = stoplog.canonicalize().with_context(|| format!("cannot find {stoplog:?}"))?;
    let (length, directory) = (Duration::from_mins(minutes.into()), tempfile::tempdir()?);
    let result = soak::run(&stoplog, directory.path(), length, |peaks, acknowledged, delivered| {
        let peaks = peaks.iter().zip(soak::FIGURES).map(|(peak, name)| format!("{peak} {name}, "));
        println!("{}{delivered} of {acknowledged} posts delivered", String::from_iter(peaks));
    });
    result.with_context(|| format!("the data is kept in {:?}", directory.keep()))?;
    println!("all is flat after {minutes} minutes");
    Ok(())
}
