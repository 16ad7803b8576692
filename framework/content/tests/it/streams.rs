use std::io::{BufRead, Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use stoplog_api::ContentRange;
use stoplog_content::{ContentError, ContentStore};
use stoplog_storage::sim::{OpKind, Survival, Verdict};
use stoplog_storage::{Disk, FileFormat, StorageError};

use crate::node::{DIRECTORY, KIB, Node, noise, read};

#[test]
fn any_range_of_any_size_reads_back_from_a_real_disk() {
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let store = ContentStore::open(Disk::real(), directory.path()).unwrap();
    let mut items = Vec::new();
    let check = |store: &ContentStore, rng: &mut Rng, (whole, bytes): &(ContentRange, Vec<u8>)| {
        assert!(read(store, *whole).unwrap() == *bytes, "{whole:?}");
        for _ in 0..10 {
            let start = rng.u64(..=whole.size);
            let range = ContentRange { start, size: rng.u64(..=whole.size - start), ..*whole };
            let mut part = Vec::new();
            std::io::copy(&mut store.read(range).unwrap(), &mut part).unwrap();
            assert!(part == bytes[start as usize..][..range.size as usize], "{range:?}");
        }
    };
    let edges = [2, 64 * KIB, 128 * KIB, 256 * KIB, 320 * KIB, 512 * KIB, 1000 * KIB];
    for len in edges.into_iter().flat_map(|edge| edge - 1..=edge + 1) {
        let (bytes, mut writer) = (noise(rng.u64(..), len), store.writer());
        bytes.chunks(rng.usize(1..100_000)).for_each(|chunk| writer.write_all(chunk).unwrap());
        assert_eq!(writer.written(), len as u64);
        for written in [writer.finish(), store.put(&bytes)].map(|result| result.unwrap().unwrap()) {
            assert_eq!(written.is_durable(), len > 256 * KIB);
            items.push((written.range(), bytes.clone()));
        }
        check(&store, &mut rng, items.last().unwrap());
    }
    store.flush().unwrap();
    drop(store);
    let store = ContentStore::open(Disk::real(), directory.path()).unwrap();
    items.iter().for_each(|item| check(&store, &mut rng, item));
}

#[test]
fn empty_content_is_not_stored_and_a_range_must_lie_within_its_item() {
    let mut node = Node::new();
    assert!(node.store.put(b"").unwrap().is_none());
    assert!(node.store.writer().finish().unwrap().is_none());
    node.assert_at_baseline();
    let mut claim = node.add(10).claim;
    for (length, start, size) in [(10, 1, 10), (10, 11, 0), (10, u64::MAX, 2), (!0, !1, 1)] {
        claim.length = length;
        let refusal = node.store.read(ContentRange { claim, start, size }).unwrap_err();
        assert!(matches!(refusal, ContentError::OutOfRange(_)) && !refusal.is_damage());
    }
}

#[test]
fn small_items_share_a_write_take_one_read_and_an_idle_sync_is_free() {
    let node = Node::new();
    let items: Vec<_> = (0..100).map(|seed| node.store.put(&noise(seed, KIB)).unwrap()).collect();
    let operations = |work: &dyn Fn()| {
        let before = node.sim.operations();
        work();
        node.sim.operations() - before
    };
    let read_one = || drop(read(&node.store, items[7].as_ref().unwrap().range()).unwrap());
    assert_eq!(operations(&read_one), 0);
    assert_eq!(operations(&|| node.store.flush().unwrap()), 1);
    read_one();
    assert_eq!(operations(&read_one), 1);
    assert_eq!(operations(&|| node.store.sync().unwrap()), 2);
    assert_eq!(operations(&|| node.store.flush().and(node.store.sync()).unwrap()), 0);
}

#[test]
fn a_large_item_moves_in_bounded_pieces_and_is_durable_when_finished() {
    let mut node = Node::new();
    node.sim.set_hook(|op| {
        assert!(op.len <= 257 << 10, "{op:?}");
        Verdict::Proceed
    });
    let item = node.add(5000 * KIB);
    node.assert_whole(&[item]);
    node.after_power_cut().assert_whole(&[item]);
    let before = node.sim.bytes_read_under("/");
    let mut tail =
        node.store.read(ContentRange { start: 4_000_000, size: 3, ..item.range() }).unwrap();
    assert_eq!(tail.fill_buf().unwrap(), &item.bytes()[4_000_000..][..3]);
    assert!(node.sim.bytes_read_under("/") - before < 65 << 10);
}

#[test]
fn a_pack_is_sealed_by_count_by_size_and_by_a_restart() {
    let mut node = Node::new();
    let tiny = node.add_many(16_385, 1);
    assert_eq!(tiny.iter().filter(|item| item.claim.pack == 1).count(), 16_384);
    let big = node.add_many(70, 256 * KIB);
    assert_eq!(node.store.packs(), [1, 2, 3]);
    assert!((15 << 20..=16 << 20).contains(&node.store.pack_bytes(2)));
    let mut node = node.after_power_cut();
    assert_eq!(node.add(1).claim.pack, 4);
    node.assert_whole(&[tiny, big].concat());
    node.store.reserve_numbers_through(40);
    assert_eq!(node.add(300 * KIB).claim.pack, 41);
}

#[test]
fn descriptors_stay_bounded_without_a_sync() {
    let (mut node, mut items) = (Node::new(), Vec::new());
    for _ in 0..100 {
        items.push(node.add(100));
        node = node.on(node.sim.image(Survival::Everything));
    }
    assert!(items.iter().all(|item| node.store.verify(item.claim).unwrap()));
    node.assert_whole(&items);
    assert!(node.sim.peak_open_files() <= 1 + 32 + 16 + 1);
    node.store.sync().unwrap();
    assert_eq!(node.sim.open_files(), 1 + 32);
    node.after_power_cut().assert_whole(&items);
}

#[test]
fn a_slow_sync_holds_up_no_writer_or_reader() {
    let mut node = Node::new();
    node.add(100);
    let ((entered, in_sync), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    let resumed = std::sync::Mutex::new(resumed);
    node.sim.set_hook(move |op| {
        if op.kind == OpKind::Sync && entered.send(()).is_ok() {
            resumed.lock().unwrap().recv().unwrap();
        }
        Verdict::Proceed
    });
    let store = node.store.clone();
    let syncing = std::thread::spawn(move || store.sync().unwrap());
    in_sync.recv_timeout(Duration::from_secs(120)).unwrap();
    drop(in_sync);
    let meanwhile = [node.add(100), node.add(300 * KIB)];
    node.assert_whole(&meanwhile);
    resume.send(()).unwrap();
    syncing.join().unwrap();
    let later = node.add_many(1, 100);
    node.after_power_cut().assert_whole(&[&meanwhile[..], &later].concat());
}

#[test]
fn a_second_store_and_a_newer_format_are_refused() {
    let mut node = Node::new();
    let open = |disk| ContentStore::open(disk, DIRECTORY).unwrap_err();
    assert!(matches!(open(node.sim.disk()), ContentError::Storage(StorageError::Locked(_))));
    let item = node.add_many(1, 10)[0];
    node.sim.overwrite(item.path(), 0, &FileFormat { magic: *b"STOPPACK", version: 2 }.header(1));
    let refusal = open(node.sim.image(Survival::Nothing).disk()).to_string();
    assert!(refusal.contains("000000000001.pack has format version 2"), "{refusal}");
}

#[test]
fn a_reader_outlives_its_store() {
    let mut node = Node::new();
    let item = node.add(600 * KIB);
    let (mut reader, mut bytes) = (node.store.read(item.range()).unwrap(), Vec::new());
    drop(node.store);
    ContentStore::open(node.sim.disk(), DIRECTORY).unwrap();
    std::thread::scope(|scope| scope.spawn(|| reader.read_to_end(&mut bytes)).join())
        .unwrap()
        .unwrap();
    assert!(bytes == item.bytes());
}
