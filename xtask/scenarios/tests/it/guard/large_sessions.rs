//! Splits into millions, and wide merges.

use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{Activation, FlowFile, ProcessError, ProcessSession};
use stoplog_scenarios::{Item, eventually, take_one};
use stoplog_storage::sim::{Survival, Verdict};

use super::site::{Site, chains, reason};
use super::{KB, MB};

const HALF: &str = "(half of stoplog.memory.budget)";

fn split(
    session: &mut dyn ProcessSession,
    parent: FlowFile,
    count: u64,
) -> Result<(), ProcessError> {
    for index in 0..count {
        let mut child = session.clone_range(&parent, index..index + 1)?;
        session.put_attribute(&mut child, "fragment.index", &index.to_string())?;
        session.transfer(child, "success")?;
    }
    session.remove(parent)
}

/// Runs the calling test again in a process of its own, and says whether this is that process.
fn is_alone() -> bool {
    const MARK: &str = "STOPLOG_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args([&test, "--exact"]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
    false
}

fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

#[test]
fn b2_a_split_into_two_million_is_refused_clearly_and_in_bounded_memory() {
    if !is_alone() {
        return;
    }
    let (directory, mut site) = (tempfile::tempdir().unwrap(), Site::new(0));
    site.use_real_disk(directory.path());
    site.set("nifi.queue.backpressure.count", "500");
    site.define("Split", Activation::Input, |_, session| {
        let Some(parent) = session.get()? else { return Ok(()) };
        let count = parent.size();
        split(session, parent, count)
    });
    site.start(&chains(&["In:Door > Split:Split > Out:Hand", "Split ! Parked:Funnel"]));
    site.feed("In", [2_000_000, 100_000, 10].map(|size| Item::new(size).sized(size as usize)));

    // The queue is overshot by one split, and then holds the next back.
    site.await_pause("Split", "is full");
    eventually("the split is queued", || site.connection("Split → Out").count == 100_000);
    let refused = site.held("Split-Parked").remove(0);
    assert_eq!(refused.size(), 2_000_000);
    assert!(reason(&refused).ends_with(HALF), "{refused:?}");
    assert!(site.swapped("Split → Out") > 0);
    assert_eq!(site.connection("In → Split").count, 1);
    let budget = site.node().settings().memory_budget.bytes();
    assert!(peak_memory() < budget + 64 * MB, "{} MB", peak_memory() / MB);
}

#[test]
fn b2_a_crash_at_any_step_of_a_split_leaves_the_parent_or_all_its_children() {
    const CHILDREN: u64 = 5000;
    let mut site = Site::new(1024 * MB);
    site.set("nifi.queue.metadata.heap.swap.budget", "100 KB");
    site.start(&chains(&["In:Door > Split:Hand > Out:Hand"]));
    site.feed("In", [Item::new(0).sized(CHILDREN as usize)]);
    let (images, disk) = (Arc::new(Mutex::new(Vec::new())), site.disk.clone());
    let taken = Arc::clone(&images);
    site.disk.set_hook(move |op| {
        if op.kind.changes_disk() {
            taken
                .lock()
                .extend([Survival::Everything, Survival::Random(op.number)].map(|s| disk.image(s)));
        }
        // So that the commit is cut in many places.
        Verdict::ShortWrite(64 * KB)
    });
    let mut session = site.session("Split");
    let parent = take_one(&mut *session);
    split(&mut *session, parent, CHILDREN).unwrap();
    session.commit_durably().unwrap();
    assert!(site.swapped("Split → Out") > 0);
    drop(session);
    site.disk.clear_hook();

    // The lock is let go first, as a call of the hook may still be waiting for it.
    let (images, mut outcomes) = (std::mem::take(&mut *images.lock()), Vec::new());
    for image in images {
        site.move_to(image);
        site.open().unwrap();
        outcomes.push([site.connection("In → Split").count, site.connection("Split → Out").count]);
    }
    outcomes.sort_unstable();
    outcomes.dedup();
    assert_eq!(outcomes, [[0, CHILDREN], [1, 0]]);
}

#[test]
fn large_sessions_together_stay_within_the_budget_and_small_ones_go_on() {
    let mut site = Site::new(1024 * MB);
    site.set("stoplog.memory.budget", "32 MB");
    site.start(&chains(&["In:Door > Split:Hand > Out:Hand", "Other:Door > Drop:Outlet"]));
    site.feed("In", (0..3).map(|n| Item::new(n).sized(100_000)));
    let begin = || {
        let mut session = site.session("Split");
        let parent = take_one(&mut *session);
        split(&mut *session, parent, 16_000).map(|()| session)
    };
    let first = begin().unwrap();
    let second = begin().map(|second| (second, begin()));
    let refusal = second.and_then(|(_second, third)| third).err().unwrap();
    assert!(matches!(&refusal, ProcessError::NoRoom(why) if why.contains("three quarters")));
    site.feed("Other", (0..1000).map(Item::new));
    site.assert_arrived(0..1000);
    drop(first);
    begin().unwrap().commit().unwrap();
}

#[test]
fn a_wide_merge_is_refused_clearly_and_loses_nothing() {
    let mut site = Site::new(1024 * MB);
    site.set("stoplog.memory.budget", "32 MB");
    site.start(&chains(&["In:Door > Merge:Hand"]));
    site.feed("In", (0..300).map(|n| Item::new(n).padded(100 * KB)));
    let (mut session, mut taken, mut refusal) = (site.session("Merge"), 0, None);
    eventually("the session is refused", || {
        refusal = session.get_batch(1000).map(|batch| taken += batch.len()).err();
        refusal.is_some()
    });
    assert!(refusal.unwrap().to_string().ends_with(HALF));
    assert!((100..164).contains(&taken), "{taken}");
    drop(session);
    assert_eq!(site.drain("Merge", 300), Vec::from_iter(0..300));
}

#[test]
fn a_commit_before_a_wide_fan_out_makes_a_bounded_number_of_copies() {
    let mut site = Site::new(1024 * MB);
    let mut flow = vec!["In:Door > Copy:Hand".to_owned()];
    flow.extend((0..=100).map(|number| format!("Copy > Out{number}:Funnel")));
    site.start(&chains(&flow));
    site.feed("In", (0..500).map(Item::new));
    let mut session = site.session("Copy");
    assert_eq!(session.get_batch(500).unwrap().len(), 100);
    assert!(session.is_full());
}
