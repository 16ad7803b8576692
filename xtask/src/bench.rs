//! Building and running the benchmarks, which link a RocksDB that is already compiled.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cargo, root, target};

/// The version that the `rocksdb` crate's bindings are for.
const ROCKSDB: &str = "rocksdb=11.8.1";
const LIBRARY_VARIABLE: &str = "ROCKSDB_LIB_DIR";

pub(crate) fn directory() -> PathBuf {
    root().join("xtask/bench")
}

fn prefix() -> PathBuf {
    target().join("rocksdb")
}

fn library() -> PathBuf {
    std::env::var_os(LIBRARY_VARIABLE).map_or_else(|| prefix().join("lib"), PathBuf::from)
}

fn bench_cargo(words: &str) -> Command {
    let mut command = cargo(words);
    command.current_dir(directory()).env("CARGO_TARGET_DIR", target().join("bench"));
    command.env(LIBRARY_VARIABLE, library());
    command
}

/// Links nothing, so the library need not be there.
pub(crate) fn lint() -> Result<()> {
    crate::run(&mut bench_cargo("clippy --all-targets -- -D warnings"))
}

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    if !library().exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", ROCKSDB, "--prefix"]);
        crate::run(install.arg(prefix())).with_context(|| {
            format!("the benchmarks need {ROCKSDB}: install micromamba, or set {LIBRARY_VARIABLE}")
        })?;
    }
    crate::run(&mut bench_cargo("build --release --features kafka"))?;
    let mut bench = Command::new(target().join("bench/release/stoplog-bench"));
    bench.env("LD_LIBRARY_PATH", library()).arg("--dir").arg(target().join("bench/data"));
    crate::run(bench.args(arguments))
}
