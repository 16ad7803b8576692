//! The shape of the workspace.

#![allow(clippy::unwrap_used)]

mod directions;
mod licences;
mod packaging;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn cargo(words: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    // With that set, `cargo tree` shows the whole workspace, whichever package it is asked for.
    output(cargo.args(words.split(' ')).env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION"))
}

/// The workspace's own packages, as `cargo metadata` describes them.
fn packages() -> Vec<Value> {
    let mut metadata: Value = cargo("metadata --no-deps --format-version 1").parse().unwrap();
    serde_json::from_value(metadata["packages"].take()).unwrap()
}

fn directory(package: &Value) -> &Path {
    Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap()
}
