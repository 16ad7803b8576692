//! Which crate may use which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use crate::{cargo, directory, packages, root};

const EXTENSIONS: &str = "framework/extensions";
const ENGINE: &[&str] = &[
    "api",
    "api/expression",
    "api/storage",
    "framework/content",
    "framework/provenance",
    "repository-wal",
    "swap",
    "versioned-flow",
];

fn may_use(user: &str, used: &str) -> bool {
    let is_one_of = |directories: &[&str]| directories.contains(&used);
    match user {
        "api" | "api/keystore" | "api/storage" => false,
        "api/expression" => used == "api",
        "api/testing" | "versioned-flow" => is_one_of(&["api", "api/expression"]),
        "repository-wal" | "swap" | "framework/content" | "framework/provenance" => {
            is_one_of(&["api", "api/storage"])
        }
        "framework/provenance/export" => is_one_of(&["api", "api/storage", "framework/provenance"]),
        "framework" => is_one_of(ENGINE),
        "framework/cluster" | "framework/web" => {
            is_one_of(ENGINE)
                || is_one_of(&["api/keystore", "framework", "framework/provenance/export"])
        }
        _ if user.starts_with(EXTENSIONS) => {
            used.starts_with(EXTENSIONS)
                || is_one_of(&["api", "api/expression", "api/keystore", "api/storage"])
        }
        _ => ["cli", "docs/examples", "xtask"].iter().any(|top| user.starts_with(top)),
    }
}

/// For the directory of each crate, those of the crates that it needs outside its tests.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let relative = |path: &Path| path.strip_prefix(root()).unwrap().display().to_string();
    let entry = |package: Value| {
        let needed = package["dependencies"].as_array().unwrap().iter();
        let needed = needed.filter(|it| it["kind"] != "dev").filter_map(|it| it["path"].as_str());
        (relative(directory(&package)), needed.map(Path::new).map(relative).collect())
    };
    packages().into_iter().map(entry).collect()
}

#[test]
fn crates_depend_only_on_those_below_them() {
    let all = dependencies();
    assert!(all["framework"].contains("swap"));
    let pairs = all.iter().flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
    let wrong: Vec<_> = pairs.filter(|(user, used)| !may_use(user, used)).collect();
    assert!(wrong.is_empty(), "the first of each pair may not use the second: {wrong:?}");
}

#[test]
fn the_journal_and_the_queue_need_no_async_runtime() {
    for package in ["stoplog-repository-wal", "stoplog-swap"] {
        let tree = cargo(&format!(
            "tree --locked --edges normal --prefix none --format {{lib}} -p {package}"
        ));
        assert!(tree.contains("crc32c"), "{tree}");
        assert!(!["tokio", "futures", "async"].iter().any(|name| tree.contains(name)), "{tree}");
    }
}
