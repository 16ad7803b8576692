//! The syncs in the source, so that none escapes the simulation.

use std::collections::BTreeSet;
use std::panic::Location;
use std::path::Path;
use std::{fmt, fs, io};

/// Calls that sync, or that pass their caller's place on to the disk.
const CALLS: [&str; 6] =
    [".sync()", ".sync_all()", ".sync_data()", ".sync_directory(", ".sync_names()", "fsync("];

/// Code that is no part of a node, and the file systems themselves. Deriving a key takes too long
/// to do at every cut, so the key file has a test of its own that leaves out each of its syncs.
/// So has FetchFile, which syncs only in a move between volumes. PutSFTP syncs a server's disk.
const ELSEWHERE: [&str; 7] = [
    "xtask",
    "api/storage/src/sim",
    "api/storage/src/real.rs",
    "api/storage/src/seam.rs",
    "framework/src/secrets/key_file.rs",
    "framework/extensions/file-transfer",
    "framework/extensions/standard/src/fetch_file.rs",
];

/// Calls that look like a sync and only lead to one: the file, and a part of the line.
const FORWARDERS: [(&str, &str); 9] = [
    ("api/storage/src/disk.rs", "self.0.sync_directory("),
    ("api/storage/src/disk.rs", "self.file.sync"),
    ("framework/content/src/directory.rs", "self.sync()"),
    ("framework/content/src/directory.rs", "self.disk.sync_directory("),
    ("framework/content/src/store.rs", "directory.sync()"),
    ("framework/provenance/src/keeper.rs", "host.sync()"),
    ("framework/provenance/src/store.rs", "host.sync()"),
    ("framework/src/repository/links.rs", "content.sync()"),
    ("repository-wal/src/sync.rs", "companion.sync()"),
];

/// A line of the source that asks for a sync.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// Its file, from the root of the workspace.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
}

impl From<&'static Location<'static>> for Site {
    fn from(location: &'static Location<'static>) -> Self {
        Self { file: location.file(), line: location.line() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{}:{}", self.file, self.line))
    }
}

/// Every sync in the product's source, which must be as it was when this was built.
pub fn in_source() -> io::Result<BTreeSet<Site>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let (mut sites, mut paths) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let file = path.strip_prefix(root).unwrap().to_string_lossy();
        let name = file.rsplit('/').next().unwrap_or_default();
        if ELSEWHERE.contains(&&*file)
            || name.starts_with('.')
            || ["target", "tests", "tests.rs", "examples", "node_modules"].contains(&name)
        {
            continue;
        } else if path.is_dir() {
            for entry in fs::read_dir(&path)? {
                paths.push(entry?.path());
            }
        } else if name.ends_with(".rs") {
            sites.extend(in_file(&file, &fs::read_to_string(&path)?));
        }
    }
    Ok(sites)
}

fn in_file(file: &str, text: &str) -> impl Iterator<Item = Site> {
    let syncs = move |line: &str| {
        !line.trim_start().starts_with("//")
            && CALLS.iter().any(|call| line.contains(call))
            && !FORWARDERS.iter().any(|(known, part)| *known == file && line.contains(part))
    };
    let lines = (1..).zip(text.lines()).filter(move |(_, line)| syncs(line));
    lines.map(move |(line, _)| Site { file: file.to_owned().leak(), line })
}

/// Where the syncs that a simulation has reached differ from those in the source.
pub fn mismatches(in_source: &BTreeSet<Site>, reached: &BTreeSet<Site>) -> Vec<String> {
    let unreached = in_source.difference(reached).map(|site| format!("{site} is never reached"));
    let unknown = reached.difference(in_source).filter(|site| !site.file.starts_with("xtask"));
    unreached
        .chain(unknown.map(|site| format!("{site} syncs but is not found in the source")))
        .collect()
}
