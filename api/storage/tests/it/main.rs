//! Tests of the seam, on the real disk and the simulated one.
#![allow(clippy::unwrap_used)]

mod blocks;
mod conformance;
mod faults;
mod formats;
mod power_cuts;

use std::path::Path;

use stoplog_storage::sim::SimDisk;
use stoplog_storage::{DiskFile, OpenMode};

fn path(text: &str) -> &Path {
    Path::new(text)
}

/// A file with synced contents and an unsynced name.
fn synced_file(sim: &SimDisk, name: &str, bytes: &[u8]) -> DiskFile {
    let file = sim.disk().open(path(name), OpenMode::CreateNew).unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file.sync().unwrap();
    file
}

/// A file in `/` that would survive a power cut.
fn durable_file(sim: &SimDisk, name: &str, bytes: &[u8]) -> DiskFile {
    let file = synced_file(sim, name, bytes);
    sim.disk().sync_directory(path("/")).unwrap();
    file
}
