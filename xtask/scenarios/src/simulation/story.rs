//! One data directory, through several lives of the node.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use stoplog_framework::NodeError;
use stoplog_storage::sim::{SimDisk, Survival};

use super::model::History;
use super::node::TestNode;
use super::recorder::{Recorder, Recording, Trouble};
use super::syncs::Site;
use super::workload::{Broken, Load, Workload};
use super::{Report, cuts, files, mix};

const CUTS_PER_LIFE: usize = 24;
/// Checkpoints may come to twice the live records and an increment, here little more than the flow.
const CHECKPOINTS_AND_BALLAST: u64 = 64 << 10;

/// What all lives of a story have in common.
#[derive(Clone, Copy)]
struct Character {
    /// Whether the background threads run unchecked, and by the clock.
    races: bool,
    load: Load,
    /// Faults come together, since it often takes a second to show what the first has done.
    has_bad_disk: bool,
    without: Option<Site>,
}

/// How a life begins.
struct Life {
    seed: u64,
    disk: SimDisk,
    history: History,
    is_last: bool,
}

pub(super) fn tell(seed: u64, without: Option<Site>, report: &mut Report) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let (races, has_bad_disk) = (rng.u8(..4) == 0, rng.bool());
    let load = match rng.u8(..10) {
        0 => Load::Fat,
        1 | 2 => Load::Crowded,
        _ => Load::Mixed,
    };
    let (character, lives) = (Character { races, load, has_bad_disk, without }, rng.u32(3..8));
    let (mut disk, mut history) = (SimDisk::new(seed), History::default());
    disk.disk().create_directories(Path::new(files::INPUT))?;
    let (mut checker, mut was_killed, mut past) = (TestNode::new(), false, String::new());
    for number in 1..=lives {
        let (seed, place) = (mix((seed, number)), format!("{past}life {number}"));
        let life = Life { seed, disk, history, is_last: number == lives };
        let recording = life.live(character).context(place.clone())?;
        let Recording { moments, syncs, faults, has_merged, .. } = recording;
        let place =
            if faults.is_empty() { place } else { format!("{place} ({})", faults.join(", ")) };
        report.syncs.extend(syncs);
        report.lives_with_merges += u64::from(has_merged);

        for moment in cuts::spread(&moments, seed).into_iter().take(CUTS_PER_LIFE) {
            moment.crash(&mut checker, moment.power_cut(seed)).with_context(|| place.clone())?;
            report.cuts += 1;
            report.cuts_in_recovery += u64::from(moment.step == 0);
            report.cuts_after_kills += u64::from(was_killed);
            report.cuts_after_faults += u64::from(moment.follows_fault);
        }
        let end = cuts::ending(&moments, !seed, &mut rng);
        was_killed = rng.u8(..3) > 0;
        let survival = if was_killed { Survival::Everything } else { end.power_cut(!seed) };
        (disk, history) = end.crash(&mut checker, survival).context(place.clone())?;
        past = format!("{place} ended by {}; ", end.describe(survival));
    }
    Ok(())
}

impl Life {
    fn live(self, character: Character) -> Result<Recording> {
        let Character { races, load, has_bad_disk, without } = character;
        let (mut rng, mut node) = (Rng::with_seed(self.seed), TestNode::new());
        node.shrink(&mut rng, load, races);
        let recorder = Recorder::start(&self.disk, self.history, without);
        recorder.lock().writes_short = rng.u8(..16) == 0;
        let has_faults = !self.is_last && has_bad_disk && rng.u8(..8) > 0;
        if has_faults && rng.bool() {
            recorder.lock().trouble = Some(Trouble::random(&mut rng));
        }
        if self.is_last {
            node.rig.settings.reclaim_interval = Duration::from_millis(1);
        }
        // After a failed operation the node may refuse work, but still never do it wrongly.
        let excuse = |error: anyhow::Error| match recorder.lock().faults.is_empty() {
            false if !error.is::<Broken>() => Ok(()),
            _ => Err(error),
        };
        if let Err(error) = node.open(self.disk) {
            // The program keeps trying to start only if it is told that the disk is full.
            let was_full = recorder.lock().faults.iter().all(|fault| fault.contains("NoSpace"));
            let says_full = error.downcast_ref().is_some_and(NodeError::is_full);
            ensure!(says_full || !was_full, "the node does not start: {error}");
            recorder.end_step("a failed start");
            return Ok(recorder.finish());
        }
        node.node().repository().content().set_pack_size(rng.u64(8_000..60_000));
        let settle = |name| {
            let is_hopeless = || recorder.lock().is_failing() || node.node().failure().is_some();
            if !races || name == "the start" {
                crate::eventually("the background ends", || is_hopeless() || !node.is_busy());
            }
            recorder.end_step(name);
        };
        settle("the start");

        let steps = if self.is_last { rng.usize(..8) } else { rng.usize(4..50) };
        let workload = |rng| Workload { node: &node, recorder: &recorder, rng, load };
        for step in 1..=steps {
            if node.node().failure().is_some() {
                break;
            }
            let mut rng = Rng::with_seed(mix((self.seed, step)));
            let trouble = (has_faults && rng.u8(..3) == 0).then(|| Trouble::random(&mut rng));
            if trouble.is_some() {
                recorder.lock().trouble = trouble;
            }
            let (name, result) = workload(rng).step();
            result.or_else(excuse).with_context(|| format!("step {step}, {name}"))?;
            settle(name);
        }
        if self.is_last {
            workload(rng.fork()).drain().context("the drain")?;
            check_baseline(&node)?;
        }
        match node.node().shut_down() {
            Ok(()) => recorder.lock().history.acknowledge(),
            Err(error) => excuse(error.into()).context("the node does not stop")?,
        }
        node.close();
        recorder.end_step("the stop");
        Ok(recorder.finish())
    }
}

/// All files are delivered, and the node has given back the space that it took.
fn check_baseline(node: &TestNode) -> Result<()> {
    let (rig, repository) = (&node.rig, node.node().repository());
    // Unaided, the janitor would pause a second between its checkpoints.
    rig.reclaim();
    rig.assert_back_at_baseline();
    let delivered = files::visible(&rig.disk, files::OUTPUT).len();
    ensure!(rig.disk.files_under(files::OUTPUT).len() == delivered, "a temporary file is left");
    let journals = repository.journal().stats().journal_file_bytes;
    let history = rig.disk.used_bytes_under(rig.settings.provenance_path());
    let used = rig.disk.used_bytes_under(&rig.settings.data_directory).saturating_sub(history);
    ensure!(used <= journals + CHECKPOINTS_AND_BALLAST, "{used} bytes are still in use");
    Ok(())
}
