//! The project's workflows: `cargo xtask --help`.

mod bench;
mod dist;
mod ui;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "The project's workflows")]
enum Task {
    /// Run the tests; needs C and C++ compilers, make and Perl
    Test {
        /// Run those that need more of the machine instead: root, PyPI, npm, and the servers and
        /// tools that .ci/run installs
        #[arg(long)]
        services: bool,
    },
    /// Check formatting, lints and documentation of all code; needs libclang for the benchmarks
    Lint,
    /// Format and rebuild the web UI; needs Node.js
    Ui {
        /// Change nothing: check types, lints and formatting, and that the built files are current
        #[arg(long)]
        check: bool,
    },
    /// Run the benchmarks beside their peers; `-- --help` lists the options
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run `stoplog flow` from this checkout; `-- --help` lists the commands
    Flow {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Round-trip every flow in a folder, load every properties file, and say what would run
    Corpus { directory: PathBuf },
    /// Write the references of settings, commands and processors, the schema and nifi.properties
    Docs,
    /// Make the release archive in target/dist; needs what the tests need
    Dist {
        /// Pack this program instead of building one
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
    /// Write the fixture of the stored formats, or fuzz their decoders; without arguments, says how
    Formats { arguments: Vec<String> },
    /// Start ZooKeeper and three local nodes; `-- --help` lists the options
    Cluster {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Cut the power of simulated nodes and kill real ones; `-- --help` lists the options
    Torture {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { services } => test(services),
        Task::Lint => lint(),
        Task::Ui { check: true } => ui::check(),
        Task::Ui { check: false } => ui::build(),
        Task::Bench { arguments } => bench::run(&arguments),
        Task::Flow { arguments } => flow(&arguments),
        Task::Corpus { directory } => corpus(&directory),
        Task::Docs => docs(),
        Task::Dist { binary } => dist::build(binary),
        // Not a release build, as overflow checks are part of what fuzzing looks for.
        Task::Formats { arguments } => {
            run(cargo("run --package stoplog-scenarios --bin formats --").args(arguments))
        }
        Task::Cluster { arguments } => cluster(&arguments),
        Task::Torture { arguments } => torture(&arguments),
    }
}

/// Every use has the same features, so only the first builds anything.
fn tests() -> Command {
    cargo("test --workspace --all-features --no-fail-fast")
}

fn test(services: bool) -> Result<()> {
    let mut tests = tests();
    match services {
        true => ui::install().and_then(|()| run(tests.args(["--tests", "--", "services::"]))),
        false => run(tests.args(["--", "--skip", "services::"])),
    }
}

fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(cargo("fmt --check").current_dir(bench::directory()))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features -- -D warnings"))?;
    run(cargo("doc --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    bench::lint()
}

/// The tests that compare these pages with the program write them when asked to.
fn docs() -> Result<()> {
    run(tests().args(["--tests", "--", "the_manual"]).env("UPDATE_EXPECT", "1"))
}

/// Runs in the caller's directory, and ends with the command's own exit code.
fn flow(arguments: &[String]) -> Result<()> {
    run(&mut cargo("build --quiet --package stoplog"))?;
    let mut stoplog = Command::new(target().join("debug/stoplog"));
    let status = stoplog.arg("flow").args(arguments).status().context("cannot run stoplog")?;
    std::process::exit(status.code().unwrap_or(1))
}

fn corpus(directory: &Path) -> Result<()> {
    // The examples bring in the features that the tests have, so what those built is reused.
    run(&mut cargo("build --workspace --all-features --bins --examples"))?;
    let debug = target().join("debug");
    let mut corpus = Command::new(debug.join("corpus"));
    run(corpus.arg("--stoplog").arg(debug.join("stoplog")).arg("--").arg(directory))
}

fn cluster(arguments: &[String]) -> Result<()> {
    run(&mut cargo("build --package stoplog --package stoplog-scenarios"))?;
    let (debug, data) = (target().join("debug"), target().join("cluster"));
    let mut cluster = Command::new(debug.join("cluster"));
    run(cluster.arg("--stoplog").arg(debug.join("stoplog")).arg("--dir").arg(data).args(arguments))
}

fn torture(arguments: &[String]) -> Result<()> {
    run(&mut cargo("build --release --package stoplog --package stoplog-scenarios"))?;
    let release = target().join("release");
    run(Command::new(release.join("torture"))
        .arg("--stoplog")
        .arg(release.join("stoplog"))
        .args(arguments))
}

fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A cargo command, given as words, that runs at the root of the workspace.
fn cargo(words: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split(' ')).current_dir(root());
    command
}

fn run(command: &mut Command) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("cannot run {line}"))?;
    ensure!(status.success(), "{line} failed ({status})");
    Ok(())
}
