//! When processors run: back pressure, loops, fairness, timers, tasks and retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use stoplog_api::{Activation, ProcessError};
use stoplog_scenarios::{Item, Rig, eventually, take_one};

use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, plain_rig, small_rig};
use crate::swapping::await_stillness;

/// Defines `Count`, which makes one item after another until it has made as many as `limit` says.
pub(crate) fn define_count(rig: &mut Rig, limit: &Arc<AtomicU64>) {
    let limit = Arc::clone(limit);
    rig.define("Count", Activation::Poll, move |_, session| {
        let own = stoplog_api::StateScope::Own;
        let stored = session.state(own, "next")?;
        let next = stored.map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()));
        if next < limit.load(SeqCst) {
            let flowfile = Item::new(next).create(session)?;
            session.transfer(flowfile, "success")?;
            session.set_state(own, "next", Some(&(next + 1).to_be_bytes()))?;
        }
        Ok(())
    });
}

fn await_idleness(rig: &Rig) {
    eventually("the node is idle", || rig.node().is_idle());
}

#[test]
fn b1_a_full_loop_holds_its_source_back_and_drains_when_healed() {
    let (mut rig, healed) = (small_rig(), Arc::new(AtomicBool::new(false)));
    define_count(&mut rig, &Arc::new(AtomicU64::new(500)));
    let works = Arc::clone(&healed);
    rig.define("Flaky", Activation::Input, move |_, session| {
        let way = if works.load(SeqCst) { "success" } else { "failure" };
        session.get_batch(100)?.into_iter().try_for_each(|f| session.transfer(f, way))
    });
    let connections = ["In > A", "A > B", "B !> A", "B > Out"];
    let connections = connections.map(|ends| format!("{ends}, backPressureObjectThreshold: 10"));
    rig.start(&flow(&["In: Count", "A: Pass", "B: Flaky", "Out: Sink"], &connections));

    eventually("the source is held back", || rig.connection("In → A").back_pressure);
    let failures = rig.processor("B").taken;
    eventually("the loop keeps turning", || rig.processor("B").taken > failures + 3000);
    let made = rig.processor("In").created;
    assert!((20..=40).contains(&made), "{made} items are in three queues of 10");

    healed.store(true, SeqCst);
    assert_eq!(await_delivery(&rig, 500), Vec::from_iter(0..500));
    rig.assert_back_at_baseline();
}

#[test]
fn a_loop_whose_queues_are_all_over_their_limits_still_turns() {
    let mut rig = small_rig();
    let ring = |kind| {
        let processors = ["In: Door".to_owned(), format!("A: {kind}"), format!("B: {kind}")];
        let connections = ["In > A", "A > B", "B > A"];
        flow(&processors, &connections.map(|c| format!("{c}, backPressureObjectThreshold: 10")))
    };
    rig.start(&ring("Hand"));
    rig.feed("A", items(0..30));
    rig.feed("B", items(30..60));
    rig.feed("In", items(60..70));
    rig.apply(&ring("Pass"));
    eventually("it turns", || ["A", "B"].iter().all(|name| rig.processor(name).taken > 200));
    assert_eq!(rig.connection("In → A").count, 10);
}

#[test]
fn both_limits_hold_the_source_back_until_there_is_room() {
    for limit in ["backPressureObjectThreshold: 25", "backPressureDataSizeThreshold: 500 B"] {
        let mut rig = small_rig();
        define_count(&mut rig, &Arc::new(AtomicU64::new(60)));
        rig.allow_batching("Count");
        rig.start(&flow(&["In: Count", "Out: Hand"], &[format!("In > Out, {limit}")]));
        eventually("the queue is full", || rig.connection(QUEUE).back_pressure);
        eventually("the trigger has returned", || rig.processor("In").tasks.is_empty());
        assert_eq!(rig.connection(QUEUE).count, 25);
        assert_eq!(rig.processor("In").waiting.unwrap(), "the connection In → Out is full");
        assert_eq!(rig.drain("Out", 60), Vec::from_iter(0..60));
    }
}

#[test]
fn triggers_that_share_a_commit_take_no_more_than_fits_downstream() {
    let mut rig = small_rig();
    rig.allow_batching("Pass");
    let line = |middle| {
        let roomy = "In > Move, metadataHeapSwapBudget: 1 MB";
        flow(
            &["In: Door", middle, "Out: Funnel"],
            &[roomy, "Move > Out, backPressureObjectThreshold: 150"],
        )
    };
    rig.start(&line("Move: Hand"));
    rig.feed("In", items(0..1000));
    rig.apply(&line("Move: Pass, runDurationMillis: 60000"));
    await_idleness(&rig);
    assert_eq!(rig.connection("Move → Out").count, 150);
}

#[test]
fn a_long_run_duration_does_not_hold_up_a_stop() {
    let mut rig = plain_rig();
    rig.set("nifi.flowcontroller.graceful.shutdown.period", "1 hour");
    let triggers = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&triggers);
    rig.define("Slow", Activation::Generate, move |_, session| {
        count.fetch_add(1, SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        let flowfile = session.create(&[])?;
        session.transfer(flowfile, "success")
    });
    rig.allow_batching("Slow");
    rig.start(&flow(&["In: Slow, runDurationMillis: 3600000", "Out: Funnel"], &["In > Out"]));
    eventually("it runs", || triggers.load(SeqCst) > 1);
    rig.stop();
    // Left to itself, it would commit at 1,000.
    assert!(triggers.load(SeqCst) < 1000);
    assert_eq!(rig.open().unwrap().status().flowfiles(), triggers.load(SeqCst));
}

#[test]
fn b3_two_workers_serve_ten_busy_processors_and_leave_a_penalized_one_asleep() {
    let (mut rig, triggers) = (plain_rig(), Arc::new(Mutex::new(Vec::new())));
    rig.set("stoplog.scheduler.workers", "2");
    rig.define("Busy", Activation::Generate, |_, session| {
        std::thread::sleep(Duration::from_millis(1));
        let flowfile = session.create(&[])?;
        session.remove(flowfile)
    });
    let times = Arc::clone(&triggers);
    rig.define("Late", Activation::Input, move |_, session| {
        times.lock().push(Instant::now());
        session.get()?.map_or(Ok(()), |flowfile| session.remove(flowfile))
    });
    let busy: Vec<_> = (0..10).map(|n| format!("Busy{n}")).collect();
    let others = [
        "Long: Door, penaltyDuration: 1 hour",
        "Short: Door, penaltyDuration: 300 ms",
        "Out: Late",
    ];
    let processors = busy.iter().map(|name| format!("{name}: Busy")).chain(others.map(Into::into));
    rig.start(&flow(&Vec::from_iter(processors), &["Long > Out", "Short > Out"]));
    let send_penalized = |door| {
        let mut session = rig.session(door);
        let mut flowfile = session.create(&[]).unwrap();
        session.penalize(&mut flowfile);
        session.transfer(flowfile, "success").unwrap();
        session.commit().unwrap();
    };

    send_penalized("Long");
    eventually("all ten progress", || busy.iter().all(|name| rig.processor(name).created > 50));
    assert!(rig.processor("Out").waiting.unwrap().starts_with("all its input is penalized, for"));
    assert!(triggers.lock().is_empty());

    let sent = Instant::now();
    send_penalized("Short");
    eventually("it wakes", || rig.processor("Out").taken == 1);
    assert!(matches!(triggers.lock()[..], [time] if (time - sent).as_millis() >= 299));
}

/// Runs a source with these fields until it has been triggered three times, and says when.
fn three_triggers(fields: &str) -> Vec<Duration> {
    let (mut rig, triggers) = (plain_rig(), Arc::new(Mutex::new(Vec::new())));
    let times = Arc::clone(&triggers);
    rig.define("Tick", Activation::Generate, move |_, session| {
        times.lock().push(SystemTime::UNIX_EPOCH.elapsed().unwrap());
        let flowfile = session.create(&[])?;
        session.transfer(flowfile, "success")
    });
    rig.allow_batching("Tick");
    rig.start(&flow(&[&*format!("In: Tick, {fields}"), "Out: Funnel"], &["In > Out"]));
    eventually("it is triggered three times", || triggers.lock().len() >= 3);
    triggers.lock()[..3].to_vec()
}

#[test]
fn a_timer_leaves_its_period_between_triggers() {
    let times = three_triggers("schedulingPeriod: 100 ms");
    assert!(times.windows(2).all(|pair| (pair[1] - pair[0]).as_millis() >= 100), "{times:?}");
}

#[test]
fn cron_triggers_once_for_each_of_its_times() {
    let times = three_triggers("schedulingStrategy: CRON_DRIVEN, schedulingPeriod: '* * * * * ?'");
    assert!(times.windows(2).all(|pair| pair[1].as_secs() > pair[0].as_secs()), "{times:?}");
}

#[test]
fn as_many_tasks_run_at_once_as_are_allowed_whatever_the_workers_or_the_timer() {
    for period in ["0 sec", "5 ms"] {
        let (mut rig, open) = (small_rig(), Arc::new(AtomicBool::new(false)));
        rig.set("stoplog.scheduler.workers", "1");
        let is_open = Arc::clone(&open);
        rig.define("Wait", Activation::Input, move |_, session| {
            let flowfiles = session.get_batch(5)?;
            eventually("the gate opens", || flowfiles.is_empty() || is_open.load(SeqCst));
            flowfiles.into_iter().try_for_each(|f| session.transfer(f, "success"))
        });
        let work =
            format!("Work: Wait, concurrentlySchedulableTaskCount: 4, schedulingPeriod: {period}");
        let processors = ["In: Door", &*work, "Out: Sink", "Other: Door"];
        let roomy = "In > Work, metadataHeapSwapBudget: 1 MB";
        rig.start(&flow(&processors, &[roomy, "Work > Out", "Other > Out"]));
        rig.feed("In", items(0..100));
        eventually("four tasks hang", || rig.connection("In → Work").queue.taken_items == 20);
        rig.feed("Other", items(100..200));
        assert_eq!(await_delivery(&rig, 100), Vec::from_iter(100..200));
        assert_eq!(rig.processor("Work").tasks.len(), 4);

        open.store(true, SeqCst);
        assert_eq!(await_delivery(&rig, 200), Vec::from_iter(0..200));
        rig.assert_back_at_baseline();
    }
}

#[test]
fn many_hung_sinks_hold_neither_the_workers_nor_more_than_the_budget() {
    const SINKS: usize = 90;
    let (mut rig, open) = (plain_rig(), Arc::new(AtomicBool::new(false)));
    rig.set("stoplog.scheduler.workers", "16");
    rig.set("stoplog.memory.budget", "2 MB");
    rig.set("stoplog.flowfile.max.attributes.size", "1 MB");
    let is_open = Arc::clone(&open);
    rig.define("Wait", Activation::Input, move |_, session| {
        let flowfiles = session.get_batch(1000)?;
        eventually("the gate opens", || flowfiles.is_empty() || is_open.load(SeqCst));
        flowfiles.into_iter().try_for_each(|flowfile| session.remove(flowfile))
    });
    let with_sinks = |kind| {
        let sinks = (0..SINKS).map(|n| format!("Out{n}: {kind}"));
        let processors = sinks.chain(["In: Door", "Other: Door", "Well: Sink"].map(Into::into));
        let connections = (0..SINKS).map(|n| format!("In > Out{n}")).chain(["Other > Well".into()]);
        flow(&Vec::from_iter(processors), &Vec::from_iter(connections))
    };
    rig.start(&with_sinks("Hand"));
    rig.feed("In", items(0..40).map(|item| item.padded(1000)));

    let began = Instant::now();
    rig.apply(&with_sinks("Wait"));
    let holders =
        || rig.node().status().connections.into_iter().filter(|c| c.queue.taken_items > 0);
    eventually("all of them hang", || holders().count() == SINKS);
    assert!(began.elapsed() >= Duration::from_secs(1), "threads are added only so fast");
    rig.feed("Other", items(0..100));
    await_delivery(&rig, 100);
    rig.swapped("In → Out0");
    let used = rig.node().status().swap.memory_used;
    assert!(used <= (2 << 20) + SINKS * 2048, "{used} bytes are in use");
    open.store(true, SeqCst);
    rig.assert_back_at_baseline();
}

#[test]
fn a_task_that_finds_its_input_taken_by_another_does_not_rest_the_processor() {
    let mut rig = plain_rig();
    rig.set("nifi.bored.yield.duration", "1 hour");
    let entered = AtomicU64::new(0);
    rig.define("Race", Activation::Input, move |_, session| {
        // The first two tasks have both been started for one item.
        entered.fetch_add(1, SeqCst);
        eventually("two tasks have begun", || entered.load(SeqCst) >= 2);
        session.get()?.map_or(Ok(()), |flowfile| session.transfer(flowfile, "success"))
    });
    let processors = ["In: Door", "Work: Race, concurrentlySchedulableTaskCount: 2", "Out: Sink"];
    rig.start(&flow(&processors, &["In > Work", "Work > Out"]));
    for number in 0..2 {
        rig.feed("In", [Item::new(number)]);
        await_delivery(&rig, number as usize + 1);
        await_idleness(&rig);
    }
}

#[test]
fn a_retried_relationship_backs_off_and_then_routes_as_usual() {
    for mechanism in ["PENALIZE_FLOWFILE, penaltyDuration", "YIELD_PROCESSOR, yieldDuration"] {
        let (mut rig, attempts) = (small_rig(), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&attempts);
        rig.define("Try", Activation::Input, move |_, session| {
            let Some(mut flowfile) = session.get()? else { return Ok(()) };
            seen.lock().push((Instant::now(), flowfile.attribute("tried").is_some()));
            Item::verify(session, &flowfile)?;
            let child = session.clone_flowfile(&flowfile)?;
            session.transfer(child, "success")?;
            session.put_attribute(&mut flowfile, "tried", "yes")?;
            session.write(&mut flowfile, b"spoilt")?;
            session.transfer(flowfile, "failure")
        });
        let work = format!(
            "Work: Try, retriedRelationships: [failure], retryCount: 3, \
             backoffMechanism: {mechanism}: 40 ms"
        );
        let processors = ["In: Door", &*work, "Out: Sink", "Failed: Hand"];
        rig.start(&flow(&processors, &["In > Work", "Work > Out", "Work !> Failed"]));
        rig.feed("In", [Item::new(1)]);

        let mut session = rig.session("Failed");
        let failed = take_one(&mut *session);
        assert_eq!((failed.attribute("tried"), failed.size()), (Some("yes"), 6));
        assert!(!failed.attributes.iter().any(|(name, _)| name.starts_with("retryCount")));
        let attempts = attempts.lock().clone();
        assert!(attempts.len() == 4 && attempts.iter().all(|(_, was_changed)| !was_changed));
        for (pair, least) in attempts.windows(2).zip([39, 79, 159]) {
            assert!((pair[1].0 - pair[0].0).as_millis() >= least, "{attempts:?}");
        }
        session.remove(failed).unwrap();
        session.commit().unwrap();
        rig.assert_back_at_baseline();
        assert_eq!(await_delivery(&rig, 1), [1], "only the last attempt's child exists");
    }
}

#[test]
fn back_off_is_capped_and_attempts_are_counted_across_a_restart() {
    let mut rig = small_rig();
    let work = "Work: Hand, retriedRelationships: [failure], retryCount: 2, \
                penaltyDuration: 1 hour, maxBackoffPeriod: 10 ms";
    rig.start(&flow(&["In: Door", work, "Out: Hand"], &["In > Work", "Work !> Out"]));
    rig.feed("In", [Item::new(1)]);
    for _ in 0..3 {
        assert_eq!(rig.connection("Work → Out").count, 0);
        let mut session = rig.session("Work");
        let flowfile = take_one(&mut *session);
        session.transfer(flowfile, "failure").unwrap();
        session.commit().unwrap();
        rig.restart();
    }
    assert_eq!(rig.drain("Out", 1), [1]);
}

#[test]
fn a_source_that_fails_to_look_says_so_and_lets_the_node_be_idle() {
    let (mut rig, mended) = (plain_rig(), Arc::new(AtomicBool::new(false)));
    let works = Arc::clone(&mended);
    rig.define("Look", Activation::Poll, move |_, _| match works.load(SeqCst) {
        true => Ok(()),
        false => Err(ProcessError::Failed("nothing to look at".to_owned())),
    });
    rig.start(&flow(&["In: Look, yieldDuration: 20 ms", "Out: Funnel"], &["In > Out"]));
    await_idleness(&rig);
    assert_eq!(rig.processor("In").waiting.unwrap(), "its last run failed: nothing to look at");
    mended.store(true, SeqCst);
    eventually("it is well again", || rig.processor("In").waiting.is_none());
}

#[test]
fn an_idle_node_leaves_the_disk_alone() {
    let mut rig = small_rig();
    rig.set("nifi.flowfile.repository.checkpoint.interval", "100 ms");
    rig.start(&one_queue("flowFileExpiration: 1 hour"));
    rig.feed("In", items(0..1000));
    rig.drain("Out", 500);
    await_stillness(&rig);
    assert_eq!(rig.connection(QUEUE).count, 500);
}
