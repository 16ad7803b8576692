//! Processors that hang, panic or fail, and the dead letters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use stoplog_api::{Activation, ProcessError};
use stoplog_scenarios::{Item, eventually};
use stoplog_storage::sim::{OpKind, Survival, Verdict};

use super::MB;
use super::site::{Health, Site, chains, reason};

#[test]
fn processors_that_hang_panic_or_always_fail_cost_only_their_own_flows() {
    let mut site = Site::new(1024 * MB);
    site.set("stoplog.scheduler.workers", "1");
    site.define("Panic", Activation::Input, |_, session| panic!("with {:?}", session.get()?));
    site.define("PanicSource", Activation::Generate, |_, _| panic!("always"));
    site.define("FailSource", Activation::Poll, |_, _| Err(ProcessError::Failed("no".into())));
    site.outlets.set("Hung", Health::Hung);
    site.outlets.set("Down", Health::Down);
    site.start(&chains(&[
        "A:Door > Hung:Outlet,concurrentlySchedulableTaskCount:_8",
        "B:Door > Panic:Panic",
        "C:Door > Down:Outlet,penaltyDuration:_1_ms",
        "D:PanicSource",
        "E:FailSource",
        "In:Door > Pass:Pass > Out:Outlet",
    ]));
    site.feed("A", (1000..2000).map(Item::new));
    site.feed("B", (2000..2010).map(Item::new));
    site.feed("C", (3000..3010).map(Item::new));
    eventually("all its tasks hang", || site.outlets.taken("Hung") == 800);
    site.feed("In", (0..1000).map(Item::new));
    site.assert_arrived(0..1000);
    assert_eq!(site.processor("Hung").tasks.len(), 8);
    eventually("all that it panics on is set aside", || site.dead_letters() == 10);
    for (name, words) in [("D", "panicked: always"), ("E", "no"), ("Down", "connection refused")] {
        let says = || site.processor(name).problem.is_some_and(|text| text.contains(words));
        eventually("it says what is wrong", says);
    }
    site.outlets.heal();
    site.assert_arrived((0..2000).chain(3000..3010));
}

#[test]
fn a_disk_that_stalls_gets_a_bounded_number_of_threads() {
    let (mut site, triggers) = (Site::new(1024 * MB), Arc::new(AtomicU64::new(0)));
    site.set("stoplog.scheduler.workers", "2");
    let counted = Arc::clone(&triggers);
    site.define("Count", Activation::Input, move |_, session| {
        let Some(flowfile) = session.get()? else { return Ok(()) };
        counted.fetch_add(1, SeqCst);
        session.remove(flowfile)
    });
    let flows = Vec::from_iter((0..100).map(|n| format!("Fan > Out{n}:Count")));
    let flows = ["In:Door > Fan:Pass"].into_iter().chain(flows.iter().map(String::as_str));
    site.start(&chains(&Vec::from_iter(flows)));
    let (outlets, seen) = (site.outlets.clone(), Arc::clone(&triggers));
    site.outlets.set("the disk", Health::Hung);
    site.disk.set_hook(move |operation| {
        if seen.load(SeqCst) > 0 && operation.kind == OpKind::Write {
            outlets.outlast("the disk");
        }
        Verdict::Proceed
    });
    let mut session = site.session("In");
    let flowfile = Item::new(0).create(&mut *session).unwrap();
    session.transfer(flowfile, "success").and_then(|()| session.commit()).unwrap();
    eventually("the spare threads wait too", || triggers.load(SeqCst) >= 33);
    // After a second, a processor that hung would have another thread take its place.
    std::thread::sleep(Duration::from_millis(1300));
    assert!(triggers.load(SeqCst) <= 36, "{triggers:?}");
    site.outlets.heal();
    eventually("all have their turn", || triggers.load(SeqCst) == 100);
}

#[test]
fn b4_the_item_that_causes_a_panic_becomes_a_durable_dead_letter_and_can_be_requeued() {
    let mut site = Site::new(1024 * MB);
    let (panics, is_mended) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
    let shared = (Arc::clone(&panics), Arc::clone(&is_mended));
    site.define("Fragile", Activation::Input, move |_, session| {
        for mut flowfile in session.get_batch(100)? {
            assert_eq!(flowfile.attribute("seen"), None);
            assert!(flowfile.attributes.iter().all(|(name, _)| !name.starts_with("stoplog.")));
            session.put_attribute(&mut flowfile, "seen", "yes")?;
            if Item::number_of(&flowfile) == 555 && !shared.1.load(SeqCst) {
                panic!("panic number {}", shared.0.fetch_add(1, SeqCst) + 1);
            }
            session.transfer(flowfile, "success")?;
        }
        Ok(())
    });
    site.start(&chains(&["Spare:Door > Fragile", "In:Door > Fragile:Fragile > Out:Outlet"]));
    site.feed("In", (0..1000).map(Item::new));
    site.assert_arrived((0..1000).filter(|n| *n != 555));

    // Once in its batch, and three times alone.
    assert_eq!(panics.load(SeqCst), 4);
    let mut processors = site.node().status().processors.into_iter();
    assert_eq!(processors.find(|it| it.name == "Fragile").unwrap().created, 0);
    site.crash(Survival::Nothing);
    site.restart();
    assert_eq!((site.dead_letters(), site.node().status().flowfiles()), (1, 1));
    let letter = site.held("Fragile").remove(0);
    assert_eq!(Item::number_of(&letter), 555);
    assert_eq!(reason(&letter), "the processor panicked: panic number 4");
    assert_eq!(letter.attribute("stoplog.failure.connection"), Some("In-Fragile"));

    assert_eq!(site.node().requeue_dead_letters("Fragile").unwrap(), 1);
    eventually("it is set aside again", || panics.load(SeqCst) == 7 && site.dead_letters() == 1);
    is_mended.store(true, SeqCst);
    assert_eq!(site.node().requeue_dead_letters("Fragile").unwrap(), 1);
    site.assert_arrived(0..1000);
    site.assert_back_at_baseline();
}

#[test]
fn a_sink_that_is_merely_down_makes_no_dead_letters() {
    let mut site = Site::new(1024 * MB);
    site.outlets.set("Out", Health::Down);
    site.start(&chains(&["In:Door > Out:Outlet,penaltyDuration:_5_ms ! Parked:Funnel"]));
    site.feed("In", (0..50).map(Item::new));
    eventually("each has been tried many times", || site.outlets.taken("Out") > 50 * 30);
    assert_eq!((site.dead_letters(), site.connection("In → Out").count), (0, 50));
    site.outlets.heal();
    site.assert_arrived(0..50);
}
