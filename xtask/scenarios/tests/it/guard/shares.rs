//! What counts toward a source's share, and the quota of a group.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use stoplog_api::{Activation, ProcessError, ProcessSession};
use stoplog_scenarios::{Item, eventually};

use super::sender::assert_answer;
use super::site::{Health, Site, chains};
use super::{KB, MB};

const SHARE: &str = "its flow holds its share";

/// Commits items one by one, with no regard for back pressure, until the guard refuses one.
/// Returns how many it took, and why it took no more.
pub(super) fn fill(site: &Site, door: &str, item: impl Fn(u64) -> Item) -> (u64, String) {
    let mut session = site.session(door);
    for number in 0.. {
        match bring_in(&mut *session, &item(number)) {
            Ok(()) => {}
            Err(ProcessError::NoRoom(reason)) => return (number, reason),
            Err(other) => panic!("{other}"),
        }
    }
    unreachable!()
}

fn bring_in(session: &mut dyn ProcessSession, item: &Item) -> Result<(), ProcessError> {
    let flowfile = item.create(session)?;
    session.transfer(flowfile, "success")?;
    session.commit()
}

/// Checks that the flow `Other`, which drops what it gets, has room for 1 MB.
#[track_caller]
fn assert_room_for_others(site: &Site) {
    assert_eq!(site.context("Other").back_pressure(), None);
    bring_in(&mut *site.session("Other"), &Item::new(0).sized(1024 * KB)).unwrap();
    assert_eq!(site.disk.no_space_count(), 0);
}

fn start(site: &mut Site, flow: &[&str]) {
    site.start(&chains(&[flow, &["Other:Door > Drop:Sink"]].concat()));
}

#[test]
fn small_items_that_were_all_admitted_before_the_pause_cannot_pass_the_share() {
    let mut site = Site::new(64 * MB);
    start(&mut site, &["In:Door > Out:Hand"]);
    let (_, reason) = fill(&site, "In", |n| Item::new(n).sized(20 * KB));
    assert!(reason.contains(SHARE), "{reason}");
    site.await_pause("In", SHARE);
    assert_room_for_others(&site);
}

#[test]
fn attributes_in_open_sessions_count_toward_the_share() {
    let mut site = Site::new(64 * MB);
    start(&mut site, &["In:Door > Out:Hand"]);
    let padding = Item::padding(0, 1024 * KB);
    let mut sessions: Vec<_> = (0..64).map(|_| site.session("In")).collect();
    let mut refusals = sessions.iter_mut().filter_map(|s| s.create(&[("a", &padding)]).err());
    assert!(refusals.next().unwrap().to_string().contains(SHARE));
    assert_room_for_others(&site);
    drop(sessions);
    eventually("the source resumes", || site.processor("In").waiting.is_none());
}

#[test]
fn an_endless_upload_is_refused_while_other_flows_go_on() {
    let mut site = Site::new(64 * MB);
    start(&mut site, &["In:Listen > Out:Outlet"]);
    let upload = || {
        let meanwhile = || assert_eq!(site.context("Other").back_pressure(), None);
        site.sender("In").upload_without_end(&[7; 256 * KB], meanwhile)
    };
    assert_answer(&upload(), 413, "(what the content repository's volume can take)");
    site.assert_back_at_baseline();

    // With other files on the volume, it might fit another day.
    site.leave_free(30 * MB);
    let answer = upload();
    assert_answer(&answer, 503, SHARE);
    assert!(!answer.text.contains("/data"), "{answer:?}");
    site.assert_back_at_baseline();
    assert_room_for_others(&site);
}

/// `Inflate` makes each item 100 KB large, as a new FlowFile, but sends item 0 to `failure`.
fn inflating_site(batch: usize) -> Site {
    let mut site = Site::new(64 * MB);
    site.define("Inflate", Activation::Input, move |_, session| {
        for flowfile in session.get_batch(batch)? {
            if let number @ 1.. = Item::number_of(&flowfile) {
                let inflated = Item::new(number).sized(100 * KB).create(session)?;
                session.transfer(inflated, "success")?;
                session.remove(flowfile)?;
            } else {
                session.transfer(flowfile, "failure")?;
            }
        }
        Ok(())
    });
    site.outlets.set("Out", Health::Hung);
    let inflate = "In:Door > Inflate:Inflate,penaltyDuration:_20_ms > Out:Outlet";
    start(&mut site, &[inflate, "Inflate ! Parked:Funnel"]);
    site
}

#[test]
fn content_made_mid_flow_counts_toward_the_share_of_the_source() {
    let site = inflating_site(1);
    site.feed("In", (0..1000).map(Item::new));
    site.await_pause("Inflate", SHARE);
    site.await_pause("In", SHARE);
    assert_room_for_others(&site);
    site.outlets.heal();
    site.assert_arrived(1..1000);
    assert_eq!(site.disk.no_space_count(), 0);
}

#[test]
fn a_batch_whose_output_would_not_fit_is_worked_on_one_by_one() {
    let site = inflating_site(1000);
    site.outlets.heal();
    site.feed("In", (0..700).map(Item::new));
    site.assert_arrived(1..700);
    assert_eq!((site.dead_letters(), site.disk.no_space_count()), (0, 0));
}

#[test]
fn a_flow_far_over_its_share_drains_through_work_that_makes_it_larger() {
    let site = inflating_site(1);
    site.node().edit([stoplog_framework::Edit::Stop("Inflate".into())]).unwrap();
    site.feed("In", (0..250).map(|n| Item::new(n).sized(80 * KB)));
    site.leave_free(6 * MB);
    site.node().edit([stoplog_framework::Edit::Start("Inflate".into())]).unwrap();
    site.await_pause("Inflate", SHARE);
    // The FlowFile that is parked downstream must not keep it waiting for ever.
    assert_eq!(site.held("Inflate-Parked").len(), 1);
    site.outlets.heal();
    site.assert_arrived(1..250);
    assert_eq!(site.disk.no_space_count(), 0);
}

#[test]
fn a_loop_that_multiplies_its_flowfiles_is_held_at_the_share() {
    let mut site = Site::new(64 * MB);
    site.define("Breed", Activation::Input, |_, session| {
        let Some(parent) = session.get()? else { return Ok(()) };
        let child = Item::new(0).sized(50 * KB).create(session)?;
        [parent, child].into_iter().try_for_each(|f| session.transfer(f, "success"))
    });
    start(&mut site, &["In:Door > Breed:Breed > Breed"]);
    site.feed("In", [Item::new(0)]);
    site.await_pause("Breed", SHARE);
    assert_room_for_others(&site);
}

#[test]
fn dead_letters_count_toward_the_share() {
    let (mut site, is_mended) = (Site::new(64 * MB), Arc::new(AtomicBool::new(false)));
    let mended = Arc::clone(&is_mended);
    site.define("Fragile", Activation::Input, move |_, session| {
        let Some(flowfile) = session.get()? else { return Ok(()) };
        assert!(mended.load(SeqCst), "not mended");
        session.transfer(flowfile, "success")
    });
    start(&mut site, &["In:Door > Fragile:Fragile > Out:Outlet"]);
    let (count, _) = fill(&site, "In", |n| Item::new(n).sized(2048 * KB));
    eventually("all are dead letters", || site.dead_letters() == count);
    site.restart();
    assert!(fill(&site, "In", |n| Item::new(count + n).sized(2048 * KB)).0 == 0);
    assert_room_for_others(&site);

    is_mended.store(true, SeqCst);
    assert_eq!(site.node().requeue_dead_letters("Fragile").unwrap(), count);
    site.assert_arrived(0..count);
    eventually("the source resumes", || site.processor("In").waiting.is_none());
}

#[test]
fn each_volume_is_guarded_for_what_is_on_it() {
    let mut site = Site::new(32 * MB);
    site.disk.mount("/content", 96 * MB);
    site.set("nifi.content.repository.directory.default", "/content/packs");
    start(&mut site, &["Large:Door > First:Hand", "Wordy:Door > Second:Hand"]);
    let volumes = site.node().status().volumes;
    let sizes = Vec::from_iter(volumes.iter().map(|volume| (volume.total, volume.ballast)));
    assert_eq!(sizes, [32 * MB, 96 * MB].map(|total| (total, total / 20)));

    let (count, reason) = fill(&site, "Large", |n| Item::new(n).sized(1024 * KB));
    assert!(count > 32 && reason.contains("share of the content repository's volume"), "{reason}");
    let (count, reason) = fill(&site, "Wordy", |n| Item::new(n).sized(0).padded(100 * KB));
    assert!(
        count > 100 && reason.contains("share of the FlowFile repository's volume"),
        "{reason}"
    );
    assert_room_for_others(&site);
}

#[test]
fn the_sources_in_a_group_share_its_quota() {
    let mut site = Site::new(1024 * MB);
    let group = chains(&["A:Listen > OutA:Outlet", "B:Listen > OutB:Outlet"]);
    let group = group.replace("flowContents:", "").replace('\n', "\n    ");
    let flow = |quota: &str| {
        let outside = chains(&["Other:Door > Drop:Sink"]);
        format!("{outside}  processGroups:\n    - name: Team\n      storageQuota: {quota}{group}")
    };
    site.outlets.set("OutA", Health::Hung);
    site.start(&flow("2 MB"));
    let (mut a, mut b) = (site.sender("Team/A"), site.sender("Team/B"));
    assert_answer(&a.post_item(0, 2048 * KB, ""), 413, "1835008 bytes (seven eighths of the");
    let count = (0..).take_while(|n| a.post_item(*n, 100 * KB, "").status == 200).count() as u64;
    assert_eq!(count, 20);
    assert_answer(&b.post_item(count, 100 * KB, ""), 503, "the group 'Team' holds");
    site.await_pause("Team/A", "of its quota of 2 MB");
    assert_room_for_others(&site);

    site.node().apply(site.flow(&flow("8 MB")), Default::default()).unwrap();
    assert_answer(&a.post_item(count, 2048 * KB, ""), 200, "");
    site.outlets.heal();
    site.assert_arrived(0..=count);
}

#[test]
fn a_source_at_its_share_resumes_only_when_a_good_part_has_drained() {
    let mut site = Site::new(64 * MB);
    start(&mut site, &["In:Door > Out:Hand"]);
    let (count, _) = fill(&site, "In", |n| Item::new(n).sized(50 * KB));
    let (source, mut drained) = (site.context("In"), 0);
    while source.back_pressure().is_some() {
        drained += site.drain("Out", 1).len() as u64;
        site.reclaim();
    }
    assert!((count / 50..count / 4).contains(&drained), "{drained} of {count}");
    let (more, _) = fill(&site, "In", |n| Item::new(n).sized(50 * KB));
    assert!(more >= count / 100, "{more} more after {count}");
}
