//! The contract of a process session.

use std::io::{Read, Write, read_to_string};
use std::sync::mpsc::{Receiver, channel};

use stoplog_api::{Activation, FlowFile, ProcessError, ProcessSession, StateScope::Own};
use stoplog_scenarios::{Item, Rig, eventually, take_one, take_some};
use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};

use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, plain_rig};

fn started() -> Rig {
    let mut rig = plain_rig();
    rig.start(&one_queue(""));
    rig
}

#[test]
fn a_durable_commit_survives_a_power_cut() {
    let mut rig = started();
    let mut session = rig.session("In");
    let mut flowfile = session.create(&[("colour", "red")]).unwrap();
    session.write(&mut flowfile, b"hello").unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.commit_durably().unwrap();

    rig.crash(Survival::Nothing);
    rig.restart();
    let mut session = rig.session("Out");
    let flowfile = session.get().unwrap().unwrap();
    assert_eq!(flowfile.attribute("colour"), Some("red"));
    assert_eq!(read_to_string(session.read(&flowfile).unwrap()).unwrap(), "hello");
}

#[test]
fn a_plain_commit_survives_a_kill_and_soon_a_power_cut() {
    let mut rig = started();
    let mut session = rig.session("In");
    let flowfile = Item::new(1).create(&mut *session).unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.commit().unwrap();
    let (mut other, killed) = (plain_rig(), rig.disk.image(Survival::Everything));
    eventually("it is synced unasked", || {
        other.move_to(rig.disk.image(Survival::Nothing));
        other.open().unwrap().status().flowfiles() == 1
    });
    rig.move_to(killed);
    rig.restart();
    assert_eq!(rig.drain("Out", 1), [1]);
}

#[test]
fn a_rollback_undoes_everything_and_returns_items_to_their_places() {
    let rig = started();
    rig.feed("In", items(0..10));
    for drops in [false, true] {
        let mut session = rig.session("Out");
        for mut flowfile in take_some(&mut *session, 5) {
            let child = session.create_child(&flowfile).unwrap();
            session.transfer(child, "success").unwrap();
            session.put_attribute(&mut flowfile, "n", "99").unwrap();
            session.write(&mut flowfile, b"spoilt").unwrap();
            session.penalize(&mut flowfile);
            session.requeue(flowfile).unwrap();
        }
        session.set_state(Own, "key", Some(b"value")).unwrap();
        if !drops {
            session.rollback();
            session.commit().unwrap();
        }
    }
    assert_eq!(rig.session("Out").state(Own, "key").unwrap(), None);
    assert_eq!(rig.drain("Out", 10), Vec::from_iter(0..10));
    rig.assert_back_at_baseline();
}

#[test]
fn queues_follow_the_order_of_transfers_and_a_requeue_goes_to_the_end() {
    let rig = started();
    let mut session = rig.session("In");
    let made: Vec<_> = items(0..4).map(|item| item.create(&mut *session).unwrap()).collect();
    made.into_iter().rev().for_each(|flowfile| session.transfer(flowfile, "success").unwrap());
    assert_eq!(rig.connection(QUEUE).count, 0);
    session.commit().unwrap();
    let mut session = rig.session("Out");
    let first = take_one(&mut *session);
    session.requeue(first).unwrap();
    session.commit().unwrap();
    assert_eq!(rig.drain("Out", 4), [2, 1, 0, 3]);
}

#[test]
fn children_and_ranges_keep_their_content_after_the_parent_has_gone() {
    let mut rig = plain_rig();
    rig.start(&flow(&["In: Door", "Split: Hand", "Out: Hand"], &["In > Split", "Split > Out"]));
    rig.feed("In", [Item::new(1).sized(300_000)]);
    let mut session = rig.session("Split");
    let parent = take_one(&mut *session);
    let part = session.clone_range(&parent, 70_000..200_000).unwrap();
    let empty = session.create_child(&parent).unwrap();
    assert_ne!(part.attribute("uuid"), parent.attribute("uuid"));
    [part, empty].into_iter().for_each(|child| session.transfer(child, "success").unwrap());
    session.remove(parent).unwrap();
    session.commit_durably().unwrap();
    rig.reclaim();

    rig.crash(Survival::Nothing);
    rig.restart();
    let mut session = rig.session("Out");
    for expected in [&Item::content(1, 300_000)[70_000..200_000], &[]] {
        let (child, mut bytes) = (take_one(&mut *session), Vec::new());
        session.read(&child).unwrap().read_to_end(&mut bytes).unwrap();
        assert!(bytes == expected && Item::number_of(&child) == 1);
    }
}

#[test]
fn state_commits_with_the_flowfiles_and_belongs_to_one_processor() {
    let mut rig = started();
    let mut session = rig.session("In");
    session.set_state(Own, "gone", Some(b"soon")).unwrap();
    session.commit().unwrap();
    let flowfile = Item::new(1).create(&mut *session).unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.set_state(Own, "last", Some(b"1")).unwrap();
    session.set_state(Own, "gone", None).unwrap();
    assert_eq!(session.state(Own, "last").unwrap().unwrap(), b"1");
    assert_eq!(rig.session("In").state(Own, "last").unwrap(), None);
    session.commit_durably().unwrap();
    session.set_state(Own, "last", Some(b"2")).unwrap();

    rig.crash(Survival::Nothing);
    rig.restart();
    let state = |name, key| rig.session(name).state(Own, key).unwrap();
    assert_eq!(state("In", "last").unwrap(), b"1");
    assert_eq!((state("In", "gone"), state("Out", "last")), (None, None));
    assert_eq!(rig.drain("Out", 1), [1]);
}

#[test]
fn of_two_sessions_that_read_one_key_and_change_it_the_second_fails() {
    let rig = started();
    let mut sessions = [rig.session("In"), rig.session("In")];
    for (number, session) in (0..).zip(&mut sessions) {
        assert_eq!(session.state(Own, "owner").unwrap(), None);
        session.set_state(Own, "owner", Some(&[number])).unwrap();
        let flowfile = Item::new(number.into()).create(&mut **session).unwrap();
        session.transfer(flowfile, "success").unwrap();
    }
    sessions[0].commit().unwrap();
    assert!(matches!(sessions[1].commit(), Err(ProcessError::StateConflict(_))));
    assert_eq!(sessions[1].state(Own, "owner").unwrap().unwrap(), [0]);
    assert_eq!(rig.drain("Out", 1), [0]);
    rig.assert_back_at_baseline();
}

/// Sends an item, and returns where the outcome of the next commit is told.
fn send_with_callback(session: &mut dyn ProcessSession) -> Receiver<Result<(), String>> {
    let (sender, receiver) = channel();
    let flowfile = Item::new(1).create(session).unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.on_durable(Box::new(move |result| _ = sender.send(result.map_err(|e| e.to_string()))));
    receiver
}

#[test]
fn a_callback_is_told_once_the_commit_would_survive_a_power_cut() {
    let mut rig = plain_rig();
    rig.settings.sync_interval = Some(std::time::Duration::from_hours(1));
    rig.start(&one_queue(""));
    let (mut session, disk, (sender, receiver)) = (rig.session("In"), rig.disk.clone(), channel());
    let told = send_with_callback(&mut *session);
    session.on_durable(Box::new(move |_| sender.send(disk.image(Survival::Nothing)).unwrap()));
    assert!(told.try_recv().is_err());
    session.commit().unwrap();
    assert_eq!(Vec::from_iter(told), [Ok(())]);
    rig.move_to(receiver.recv().unwrap());
    rig.restart();
    assert_eq!(rig.drain("Out", 1), [1]);
}

#[test]
fn a_callback_is_told_why_its_commit_will_never_be_durable() {
    let mut rig = started();
    let why = |told: Receiver<Result<(), String>>| told.recv().unwrap().unwrap_err();
    let mut session = rig.session("In");
    let told = send_with_callback(&mut *session);
    session.rollback();
    assert_eq!(why(told), "the process session was rolled back");

    let told = send_with_callback(&mut *session);
    rig.restart();
    assert_eq!(why(told), "the process session was rolled back");
    assert!(matches!(session.commit(), Err(ProcessError::Terminated)));

    let mut session = rig.session("In");
    let told = send_with_callback(&mut *session);
    rig.disk.set_hook(|operation| match operation.kind {
        OpKind::Sync => Verdict::Fail(Fault::Io),
        _ => Verdict::Proceed,
    });
    let _ = session.commit();
    assert!(why(told).contains("os error 5"));
    eventually("the node shows its failure", || rig.node().failure().is_some());
}

#[test]
fn misuse_is_refused_in_words_and_harms_nothing() {
    type Misuse = fn(&mut dyn ProcessSession, FlowFile) -> Result<(), ProcessError>;
    let misuses: [(&str, Misuse); 8] = [
        ("neither transferred nor removed", |session, _| session.commit()),
        ("no relationship 'elsewhere'", |session, f| session.transfer(f, "elsewhere")),
        ("already been transferred", |session, f| {
            session.transfer(f.clone(), "success")?;
            session.remove(f)
        }),
        ("not part of this process session", |session, f| {
            session.rollback();
            session.remove(f)
        }),
        ("outdated version", |session, mut f| {
            session.write(&mut f, b"first")?;
            let outdated = f.clone();
            session.write(&mut f, b"second")?;
            session.transfer(outdated, "success")
        }),
        ("came from no queue", |session, f| {
            let child = session.create_child(&f)?;
            session.requeue(child)
        }),
        ("0..21 is not within 20 bytes", |session, f| session.clone_range(&f, 0..21).map(drop)),
        ("not written since", |session, f| {
            let mut child = session.create_child(&f)?;
            session.set_content(&mut child, f.content)
        }),
    ];
    let rig = started();
    rig.feed("In", [Item::new(1)]);
    for (words, misuse) in misuses {
        let mut session = rig.session("Out");
        let flowfile = take_one(&mut *session);
        let result = misuse(&mut *session, flowfile);
        assert!(matches!(&result, Err(ProcessError::Misuse(t)) if t.contains(words)), "{result:?}");
    }
    let mut session = rig.session("In");
    let mut writer = session.new_content().unwrap();
    writer.write_all(b"late").unwrap();
    session.rollback();
    assert!(matches!(writer.finish(), Err(ProcessError::RolledBack)));
    assert_eq!(rig.drain("Out", 1), [1]);
    rig.assert_back_at_baseline();
}

#[test]
fn a_failing_trigger_penalizes_only_the_item_that_it_fails_on() {
    for batches in [false, true] {
        let mut rig = plain_rig();
        rig.define("Picky", Activation::Input, |_, session| {
            session.get_batch(7)?.into_iter().try_for_each(|f| match Item::number_of(&f) {
                30 => Err(ProcessError::Failed("not this one".to_owned())),
                _ => session.transfer(f, "success"),
            })
        });
        if batches {
            rig.allow_batching("Picky");
        }
        let processors = ["In: Door", "Work: Picky, penaltyDuration: 1 hour", "Out: Sink"];
        rig.start(&flow(&processors, &["In > Work", "Work > Out"]));
        rig.feed("In", items(0..100));
        await_delivery(&rig, 99);
        assert_eq!(rig.delivered(), Vec::from_iter((0..100).filter(|number| *number != 30)));
        assert!(rig.processor("Work").problem.unwrap().starts_with("not this one; the FlowFile"));
        eventually("only that one is left", || rig.node().status().flowfiles() == 1);
    }
}
