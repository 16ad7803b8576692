//! The release archive.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cargo, root, run, target};

/// Each shell, and the name under which it looks for the completions.
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "stoplog.bash"), ("zsh", "_stoplog"), ("fish", "stoplog.fish")];

/// Where each part of the checkout goes in the archive.
const COPIED: [(&str, &str); 6] = [
    ("README.md", "README.md"),
    ("CHANGELOG.md", "CHANGELOG.md"),
    ("LICENSE", "LICENSE"),
    ("cli/dist/nifi.properties", "conf/nifi.properties"),
    ("cli/dist/stoplog.service", "conf/stoplog.service"),
    ("docs", "docs"),
];

pub(crate) fn build(binary: Option<PathBuf>) -> Result<()> {
    let binary = match binary {
        Some(binary) => binary,
        None => {
            run(&mut cargo("build --locked --release --package stoplog --all-features"))?;
            target().join("release/stoplog")
        }
    };
    let (version, machine) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let (out, name) = (target().join("dist"), format!("stoplog-{version}-{machine}-linux"));
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let tree = out.join(&name);
    let program = tree.join("bin/stoplog");
    copy(&binary, &program)?;
    COPIED.iter().try_for_each(|(from, to)| copy(&root().join(from), &tree.join(to)))?;
    fs::create_dir(tree.join("completions"))?;
    for (shell, file) in COMPLETIONS {
        let script = File::create(tree.join("completions").join(file))?;
        run(Command::new(&program).args(["completions", shell]).stdout(script))?;
    }

    let archive = format!("{name}.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf", &archive, &name]);
    run(tar.current_dir(&out))?;
    fs::remove_dir_all(tree)?;
    println!("{}", out.join(archive).display());
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        return from.read_dir()?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))
        });
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}
