use std::sync::{Arc, Mutex};

use stoplog_storage::OpenMode;
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::{durable_file, path, synced_file};

#[test]
fn a_hook_sees_each_operation_before_it_happens_and_may_use_the_disk() {
    let (sim, seen) = (SimDisk::new(1), Arc::new(Mutex::new(Vec::new())));
    let (disk, log) = (sim.clone(), seen.clone());
    sim.set_hook(move |op| {
        assert_eq!(op.path, path("/f"));
        let used = disk.image(Survival::Everything).used_bytes();
        log.lock().unwrap().push((op.number, op.kind, op.len, used));
        Verdict::Proceed
    });
    synced_file(&sim, "./x/../f", b"abc");
    sim.clear_hook();
    let expected =
        [(0, OpKind::Create, 0, 0), (1, OpKind::Write, 3, 0), (2, OpKind::Sync, 0, 4096)];
    assert_eq!(*seen.lock().unwrap(), expected);
    assert_eq!(sim.operations(), 3);
}

#[test]
fn writes_can_be_short_or_partial() {
    let sim = SimDisk::new(1);
    sim.set_hook(|_| Verdict::ShortWrite(2));
    let file = synced_file(&sim, "/f", b"abcde");
    assert_eq!((sim.read("/f"), sim.operations()), (b"abcde".into(), 5));
    sim.set_hook(|_| Verdict::PartialWrite(2, Fault::NoSpace));
    assert!(file.write_all_at(b"WXYZ", 0).unwrap_err().is_full());
    assert_eq!((sim.read("/f"), sim.no_space_count()), (b"WXcde".into(), 1));
    sim.set_hook(|_| Verdict::ShortWrite(0));
    assert!(file.write_all_at(b"a", 0).is_err());
}

#[test]
fn a_full_volume_writes_short_then_fails_until_the_file_is_closed() {
    let sim = SimDisk::new(1);
    sim.set_capacity(3 * 4096 + 100);
    let (big, other) = (synced_file(&sim, "/big", b""), synced_file(&sim, "/other", b""));
    assert!(big.write_all_at(&[1; 20_000], 0).unwrap_err().is_full());
    assert_eq!((big.size().unwrap(), sim.no_space_count()), (3 * 4096, 1));
    big.write_all_at(&[2; 5000], 10).unwrap();
    sim.disk().remove_file(path("/big")).unwrap();
    assert_eq!((sim.used_bytes(), sim.used_bytes_under("/")), (3 * 4096, 0));
    assert_eq!(sim.image(Survival::Everything).used_bytes(), 0);
    assert!(other.write_all_at(b"x", 0).unwrap_err().is_full());
    drop(big);
    other.write_all_at(b"x", 1 << 40).unwrap();
    let space = sim.disk().space(path("/")).unwrap();
    assert_eq!((space.total, space.available), (3 * 4096, 2 * 4096));
}

#[test]
fn volumes_fill_separately_and_outlive_a_cut() {
    let sim = SimDisk::new(1);
    sim.mount("/data/small", 4096);
    let sim = sim.power_cut(Survival::Nothing);
    let small = synced_file(&sim, "/data/small/f", &[1; 4096]);
    assert!(small.write_all_at(b"x", 4096).unwrap_err().is_full());
    synced_file(&sim, "/data/f", &[1; 8192]);
    let volume = |name| sim.disk().space(path(name)).unwrap().volume;
    assert!(volume("/") == volume("/data/f") && volume("/") != volume("/data/small/f"));
    let refusal = sim.disk().rename(path("/data/f"), path("/data/small/g")).unwrap_err();
    assert_eq!(refusal.io_kind(), Some(std::io::ErrorKind::CrossesDevices));
    assert_eq!((sim.used_bytes_under("/data/small"), sim.used_bytes()), (4096, 3 * 4096));
}

#[test]
fn damage_is_durable_and_spares_earlier_images() {
    let sim = SimDisk::new(1);
    durable_file(&sim, "/f", b"abcdef");
    let before = sim.image(Survival::Nothing);
    sim.overwrite("/f", 0, b"XY");
    sim.flip_bit("/f", 2 * 8 + 5);
    sim.truncate("/f", 4);
    assert_eq!(sim.image(Survival::Nothing).read("/f"), b"XYCd");
    assert_eq!(before.read("/f"), b"abcdef");
}

#[test]
fn descriptors_and_traffic_are_counted() {
    let sim = SimDisk::new(1);
    sim.disk().create_directories(path("/a")).unwrap();
    drop((synced_file(&sim, "/a/f", &[1; 10]), synced_file(&sim, "/ab", &[1; 5])));
    let file = sim.disk().open(path("/a/f"), OpenMode::Read).unwrap();
    file.read_at(&mut [0; 100], 3).unwrap();
    file.map(0, 2).unwrap();
    sim.disk().remove_file(path("/a/f")).unwrap();
    assert_eq!((sim.open_files(), sim.peak_open_files()), (1, 2));
    assert_eq!((sim.bytes_written_under("/a"), sim.bytes_written_under("/")), (10, 15));
    assert_eq!((sim.bytes_read_under("/a"), sim.bytes_read_under("/ab")), (9, 0));
}
