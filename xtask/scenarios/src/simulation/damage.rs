//! The story of a bit that flips in a swap file: the loss is never on record without the bytes.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use stoplog_api::DataSize;
use stoplog_storage::sim::SimDisk;

use super::model::History;
use super::node::TestNode;
use super::recorder::Recorder;
use super::syncs::Site;
use super::{Report, files};
use crate::{Item, eventually};

const COUNT: u64 = 30;
/// Where the first batch of a swap file begins, and a length that every batch has.
const FIRST_BATCH: std::ops::Range<u64> = 4096..4200;

pub(super) fn tell(seed: u64, without: Option<Site>, report: &mut Report) -> Result<()> {
    let (mut rng, mut node, disk) = (Rng::with_seed(seed), TestNode::new(), SimDisk::new(seed));
    node.rig.settings.swap_budget = DataSize::from_kb(1);
    node.rig.settings.swap_batch_size = DataSize::from_kb(2);
    node.open(disk.clone())?;
    node.apply_flow(&mut rng)?;
    (0..COUNT).for_each(|number| node.rig.feed("In", [Item::new(number)]));
    node.close();
    let swap = node.rig.settings.flowfile_path().join("swap");
    disk.flip_bit(&disk.files_under(&swap)[0], rng.u64(FIRST_BATCH) * 8 + rng.u64(..8));

    let recorder = Recorder::start(&disk, History::default(), without);
    node.open(disk.clone())?;
    let (mut session, mut numbers) = (node.rig.session("Middle"), Vec::new());
    eventually("the queue drains", || {
        for flowfile in session.get_batch(4).unwrap() {
            numbers.push(Item::verify(&mut *session, &flowfile).unwrap());
            session.remove(flowfile).unwrap();
        }
        session.commit_durably().unwrap();
        node.node().status().flowfiles() == 0
    });
    let lost = node.node().status().lost;
    ensure!(lost > 0 && lost + numbers.len() as u64 == COUNT, "the loss is miscounted as {lost}");
    ensure!(numbers.is_sorted_by(|a, b| a < b), "the others come out of order: {numbers:?}");
    drop(session);
    node.close();
    recorder.end_step("the stop");
    let recording = recorder.finish();
    report.syncs.extend(recording.syncs);

    let quarantine = swap.join("quarantine").display().to_string();
    let kept = files::visible(&disk, &quarantine);
    ensure!(!kept.is_empty(), "the damaged bytes are not kept");
    for moment in super::cuts::spread(&recording.moments, seed).into_iter().take(16) {
        let survival = moment.power_cut(seed);
        let left = moment.disk.image(survival);
        node.open(left.clone()).with_context(|| moment.describe(survival))?;
        let is_kept = node.node().status().lost == 0 || files::visible(&left, &quarantine) == kept;
        ensure!(is_kept, "{}: the damaged bytes are gone", moment.describe(survival));
        report.cuts += 1;
    }
    Ok(())
}
