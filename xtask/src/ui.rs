//! The web UI, whose built files are committed so that the program builds without Node.js.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{root, run, target};

fn directory() -> PathBuf {
    root().join("framework/web/ui")
}

fn npm(words: &str) -> Command {
    let mut command = Command::new("npm");
    command.args(words.split(' ')).current_dir(directory());
    command
}

/// Installs the locked packages, unless that is what was last installed.
pub(crate) fn install() -> Result<()> {
    let lock = fs::read(directory().join("package-lock.json"))?;
    let installed = directory().join("node_modules/.installed-lock.json");
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        run(&mut npm("ci"))?;
        fs::write(installed, lock)?;
    }
    Ok(())
}

pub(crate) fn build() -> Result<()> {
    install()?;
    run(&mut npm("run format"))?;
    run(&mut npm("run build"))
}

pub(crate) fn check() -> Result<()> {
    let lock = fs::read_to_string(directory().join("package-lock.json"))?;
    ensure!(!lock.contains("\"resolved\""), "package-lock.json must not name a registry");
    install()?;
    run(&mut npm("run lint"))?;
    let fresh = target().join("ui");
    run(npm("run build -- --emptyOutDir --outDir").arg(&fresh))?;
    ensure!(
        files(&fresh)? == files(&directory().join("dist"))?,
        "framework/web/ui/dist is not what the source builds: run `cargo xtask ui` and commit it"
    );
    Ok(())
}

fn files(directory: &Path) -> Result<BTreeMap<OsString, Vec<u8>>> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), fs::read(entry.path())?)))
    };
    let all = fs::read_dir(directory).and_then(|entries| entries.map(read).collect());
    all.with_context(|| format!("cannot read {}", directory.display()))
}
