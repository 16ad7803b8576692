//! A small data directory of each format version, which every later build must open whole.

use std::fs;
use std::path::{Path, PathBuf};

use stoplog_storage::OpenMode;
use stoplog_storage::sim::SimDisk;

/// The flow that filled the fixtures. The lines marked `retired` were then removed from it.
pub const FLOW: &str = "
flowContents:
  name: Fixture
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: First, type: Hand, autoTerminatedRelationships: [failure]}
    - {name: Second, type: Hand, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
    - {name: Side, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Idle, type: Hand, autoTerminatedRelationships: [success, failure]}
    - {name: Odd, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Picky, type: Picky, autoTerminatedRelationships: [success, failure]}
    - {name: Old, type: Door, autoTerminatedRelationships: [failure]} # retired
    - {name: Older, type: Hand, autoTerminatedRelationships: [success, failure]} # retired
  connections:
    - {name: Backlog, source: In, destination: First, selectedRelationships: [success], metadataHeapSwapBudget: 2 KB}
    - {name: Moved, source: First, destination: Second, selectedRelationships: [success]}
    - {name: Done, source: Second, destination: Out, selectedRelationships: [success]}
    - {name: Parked, source: Side, destination: Idle, selectedRelationships: [success]}
    - {name: Suspects, source: Odd, destination: Picky, selectedRelationships: [success]}
    - {name: Retired, source: Old, destination: Older, selectedRelationships: [success]} # retired
";

/// The directory of the fixture for the formats that this build writes.
pub fn current() -> PathBuf {
    root().join("v1")
}

/// The directories of all fixtures.
pub fn all() -> Vec<PathBuf> {
    entries(&root()).filter(|path| path.is_dir()).collect()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path())
}

/// The files under a real directory, with their relative paths, sorted.
pub fn files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let (mut pending, mut files) = (vec![directory.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        match path.is_dir() {
            true => pending.extend(entries(&path)),
            false => {
                files.push((path.strip_prefix(directory).unwrap().into(), fs::read(&path).unwrap()))
            }
        }
    }
    files.sort();
    files
}

/// A simulated disk with a copy of a fixture in `/data`.
pub fn load(fixture: &Path) -> SimDisk {
    let sim = SimDisk::new(0);
    let disk = sim.disk();
    for (name, bytes) in files(fixture) {
        let path = Path::new("/data").join(name);
        disk.create_directories(path.parent().unwrap()).unwrap();
        disk.open(&path, OpenMode::CreateNew).unwrap();
        disk.sync_directory(path.parent().unwrap()).unwrap();
        sim.overwrite(&path, 0, &bytes);
    }
    sim
}

/// The content of the FlowFile whose attribute `n` is this number.
pub fn content(number: u64) -> String {
    format!("<item {number}>").repeat(number as usize % 4)
}

/// The value of the attribute `heavy` of FlowFile 101. A checkpoint is an increment only if the
/// records weigh this much.
pub fn heavy_value() -> String {
    "heavy ".repeat(40_000)
}
