//! Side records and their consumer.

use std::time::Duration;

use stoplog_repository_wal::{Follower, Options, Position, Wal, WalError};
use stoplog_storage::sim::{SimDisk, Survival};

use crate::support::*;

pub(crate) fn follow(options: Options<Item>, cursor: u64) -> (Wal<Item>, Follower<Item>) {
    let recovery = options.recover(|_| {}).unwrap();
    let follower = recovery.follow(cursor);
    (recovery.replay(|_, _| Ok::<_, WalError>(())).unwrap(), follower)
}

pub(crate) fn note(wal: &Wal<Item>, text: &str) -> Position {
    lazily(wal, |commit| commit.side_record(|out| out.extend(text.bytes()))).unwrap()
}

/// How many were missed, and those that one read delivers.
pub(crate) fn read(follower: &mut Follower<Item>, timeout: Duration) -> (u64, Vec<String>) {
    let mut sides = Vec::new();
    let visit = |number, side: &[u8]| sides.push(format!("{number} {}", side.escape_ascii()));
    (follower.read(timeout, visit).unwrap().missed, sides)
}

#[test]
fn side_records_are_delivered_only_once_durable() {
    let (wal, mut follower) = follow(options(&SimDisk::new(0)), 0);
    let position = note(&wal, "a");
    assert_eq!(read(&mut follower, Duration::ZERO), (0, vec![]));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| read(&mut follower, Duration::MAX));
        linger();
        wal.sync_to(position).unwrap();
        assert_eq!(waiting.join().unwrap(), (0, vec!["0 a".into()]));
    });
    note(&wal, "b");
    wal.close().unwrap();
    assert_eq!(read(&mut follower, AGES), (0, vec!["1 b".into()]));
    assert!(matches!(follower.read(AGES, |_, _| {}), Err(WalError::Closed)));
}

#[test]
fn a_checkpoint_waits_until_the_follower_has_released() {
    let (wal, mut follower) = follow(options(&SimDisk::new(0)).follower_patience(AGES), 0);
    note(&wal, "a");
    std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| wal.checkpoint().unwrap());
        assert_eq!(read(&mut follower, AGES), (0, vec!["0 a".into()]));
        eventually(|| follower.read(AGES, |_, _| {}).unwrap().release_wanted);
        linger();
        assert!(!checkpoint.is_finished());
        follower.release();
    });
}

#[test]
fn a_hung_follower_costs_one_bounded_wait_and_a_counted_gap() {
    let patience = Duration::from_millis(500);
    let (wal, mut follower) = follow(options(&SimDisk::new(0)).follower_patience(patience), 0);
    let started = std::time::Instant::now();
    for _ in 0..300 {
        note(&wal, "unread");
        wal.checkpoint().unwrap();
    }
    assert!((patience..AGES).contains(&started.elapsed()), "each checkpoint waited, or none");
    wal.sync_to(note(&wal, "a")).unwrap();
    assert_eq!(read(&mut follower, AGES), (300, vec!["300 a".into()]));

    follower.release();
    note(&wal, "b");
    let started = std::time::Instant::now();
    wal.checkpoint().unwrap();
    assert!(started.elapsed() >= patience, "a follower that moved again was not waited for");
}

#[test]
fn a_restarted_follower_goes_on_from_its_cursor() {
    let sim = SimDisk::new(0);
    let (wal, _follower) = follow(options(&sim), 0);
    wal.sync_to(["a", "b", "c"].map(|text| note(&wal, text))[2]).unwrap();
    let (_wal, mut follower) =
        follow(options(&sim.image(Survival::Nothing)).follower_patience(AGES), 1);
    assert_eq!(read(&mut follower, AGES), (0, vec!["1 b".into(), "2 c".into()]));
}

#[test]
fn a_follower_that_is_ahead_of_a_replaced_log_skips_nothing() {
    let sim = SimDisk::new(0);
    let (wal, mut follower) = follow(options(&sim), 70);
    wal.sync_to(note(&wal, "a")).unwrap();
    assert_eq!(read(&mut follower, Duration::ZERO), (0, vec!["70 a".into()]));
    let (_wal, mut follower) =
        follow(options(&sim.image(Survival::Nothing)).follower_patience(AGES), 70);
    assert_eq!(read(&mut follower, AGES), (0, vec!["70 a".into()]));
}

#[test]
fn a_damaged_side_record_is_reported_and_not_delivered() {
    let sim = SimDisk::new(0);
    let (wal, mut follower) = follow(options(&sim), 0);
    wal.settle().unwrap();
    let (path, offset, len) = locate(&sim, || wal.sync_to(note(&wal, "a")).unwrap());
    sim.flip_bit(path, (offset + len - 1) * 8);
    let error = follower.read(AGES, |_, _| panic!("it was delivered")).unwrap_err();
    assert!(error.to_string().contains(&format!("damaged at offset {offset}")), "{error}");
}

#[test]
fn retracing_shows_the_records_around_each_commit() {
    let disk = SimDisk::new(0);
    let options = |disk: &SimDisk| Options::<String>::new("/log").disk(disk.disk());
    let wal = options(&disk).open().unwrap();
    for (number, text) in [Some("a"), Some("b"), Some("c"), None].into_iter().enumerate() {
        let mut commit = stoplog_repository_wal::Commit::new();
        match text {
            Some(text) => commit.put(1, text.to_owned()),
            None => commit.delete(1),
        }
        commit.side_record(|out| out.push(number as u8));
        wal.commit(&mut commit).unwrap();
        assert_eq!(commit.first_side_record(), number as u64);
        if number == 0 {
            wal.checkpoint().unwrap();
        }
    }
    let recovery = options(&disk.power_cut(Survival::Nothing)).recover(|_| {}).unwrap();
    assert_eq!(recovery.side_records(), 1..4);
    let seen_from = |cursor| {
        let mut seen = Vec::new();
        let visit = |commit: stoplog_repository_wal::Retraced<'_, String>| {
            let (number, sides) = (commit.first_side_record, commit.side_records);
            seen.push(format!("{number} {sides:?} {:?} {:?}", commit.before(1), commit.after(1)));
        };
        recovery.retrace(cursor, |_| None, visit).unwrap();
        seen
    };
    let all = [
        r#"1 [[1]] Some("a") Some("b")"#,
        r#"2 [[2]] Some("b") Some("c")"#,
        r#"3 [[3]] Some("c") None"#,
    ];
    assert_eq!(seen_from(0), all);
    assert_eq!(seen_from(3), all[2..]);
}
