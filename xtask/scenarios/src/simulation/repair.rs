//! The story of a repair that loses power: it can be run again, and gives up nothing that it has
//! not kept.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use stoplog_framework::offline::{DataDirectory, Verdict};
use stoplog_storage::sim::{SimDisk, Survival};

use super::Report;
use super::model::History;
use super::node::TestNode;
use super::recorder::Recorder;
use super::syncs::Site;
use crate::Item;

/// The sizes of the items that three runs of the node leave in three packs.
const PACKS: [&[usize]; 3] = [&[1000, 1000, 1000], &[300_000], &[1000]];
/// A byte of the second item, one of the fourth, and one of a header.
const DAMAGE: [u64; 3] = [1500, 1000, 15];
const SURVIVORS: [u64; 3] = [0, 2, 4];

pub(super) fn tell(seed: u64, without: Option<Site>, report: &mut Report) -> Result<()> {
    let (mut rng, mut node, disk) = (Rng::with_seed(seed), TestNode::new(), SimDisk::new(seed));
    let mut numbers = 0..;
    for sizes in PACKS {
        node.open(disk.clone())?;
        node.apply_flow(&mut rng)?;
        node.rig
            .feed("In", sizes.iter().zip(&mut numbers).map(|(size, n)| Item::new(n).sized(*size)));
    }
    node.close();
    let mut settings = node.rig.settings.clone();
    let packs = disk.files_under(settings.content_path());
    packs.iter().zip(DAMAGE).for_each(|(pack, byte)| disk.flip_bit(pack, byte * 8 + rng.u64(..8)));

    let recorder = Recorder::start(&disk, History::default(), without);
    recorder.end_step("the damage");
    DataDirectory::open(&settings)?.repair()?;
    recorder.end_step("the repair");
    let recording = recorder.finish();
    report.syncs.extend(recording.syncs);

    let kept = quarantined(&disk);
    let mut check = |left: SimDisk, has_returned: bool| {
        settings.disk = left.disk();
        let (found, here) = (DataDirectory::open(&settings)?.verify()?, quarantined(&left));
        ensure!(!has_returned || found.verdict == Verdict::Clean, "the damage is back");
        for (path, bytes) in kept.iter().filter(|_| found.lost_earlier > 0) {
            // A pack that nothing refers to is moved last.
            let may_be_unmoved = !has_returned && path.file_name() == packs[1].file_name();
            let is_unmoved = may_be_unmoved && !left.files_under(&packs[1]).is_empty();
            ensure!(here.get(path) == Some(bytes) || is_unmoved, "{path:?} is not kept");
        }
        DataDirectory::open(&settings)?.repair()?;
        node.open(left)?;
        let status = node.node().status();
        ensure!((status.flowfiles(), status.lost) == (3, 2), "the loss is miscounted");
        ensure!(node.rig.drain("Middle", 3) == SURVIVORS, "the wrong FlowFiles are left");
        Ok(())
    };
    for (place, moment) in recording.moments.iter().enumerate() {
        let has_returned = place + 1 == recording.moments.len();
        let survival = if has_returned { Survival::Nothing } else { moment.power_cut(seed) };
        check(moment.disk.image(survival), has_returned)
            .with_context(|| moment.describe(survival))?;
        report.cuts += 1;
    }
    Ok(())
}

fn quarantined(disk: &SimDisk) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = disk.files_under("/").into_iter();
    let files = files.filter(|path| path.iter().any(|name| name == "quarantine"));
    files.map(|path| (path.clone(), disk.read(path))).collect()
}
