//! Each check runs on both disks, which holds the simulation to the real thing.

use std::fmt::Debug;
use std::io::ErrorKind;
use std::path::Path;

use fastrand::Rng;
use stoplog_storage::sim::SimDisk;
use stoplog_storage::{Disk, DiskFile, EntryKind, OpenMode, StorageError};

fn on_both_disks(check: impl Fn(&Disk, &Path)) {
    let temporary = tempfile::tempdir().unwrap();
    for disk in [Disk::real(), SimDisk::new(1).disk()] {
        disk.create_directories(temporary.path()).unwrap();
        check(&disk, temporary.path());
    }
}

fn create(disk: &Disk, path: &Path, bytes: &[u8]) -> DiskFile {
    let file = disk.open(path, OpenMode::CreateNew).unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file
}

fn contents(file: &DiskFile) -> Vec<u8> {
    let mut bytes = vec![7; file.size().unwrap() as usize + 1];
    let count = file.read_at(&mut bytes, 0).unwrap();
    bytes.truncate(count);
    bytes
}

fn kind<T: Debug>(result: Result<T, StorageError>) -> ErrorKind {
    result.unwrap_err().io_kind().unwrap()
}

#[test]
fn random_changes_match_a_vector() {
    on_both_disks(|disk, root| {
        let (file, mut model) = (create(disk, &root.join("file"), b""), Vec::new());
        let mut rng = Rng::with_seed(5);
        for step in 0..500 {
            let (start, len) = (rng.usize(..20_000), rng.usize(..10_000));
            match rng.u8(..4) {
                0 => {
                    file.set_size(start as u64).unwrap();
                    model.resize(start, 0);
                }
                1 if file.punch_hole(start as u64, len as u64).unwrap() => {
                    model.iter_mut().skip(start).take(len).for_each(|byte| *byte = 0);
                }
                _ => {
                    model.resize(model.len().max(start + len + 1), 0);
                    rng.fill(&mut model[start..=start + len]);
                    file.write_all_at(&model[start..=start + len], start as u64).unwrap();
                }
            }
            assert!(contents(&file) == model, "{disk:?} differs at step {step}");
        }
        file.sync().unwrap();
    });
}

#[test]
fn holes_take_no_space() {
    on_both_disks(|disk, root| {
        let path = root.join("file");
        let file = create(disk, &path, &[1; 1 << 20]);
        file.set_size(1 << 30).unwrap();
        assert!(file.punch_hole(0, 0).unwrap());
        let freed = if file.punch_hole(4096, 1 << 19).unwrap() { 1 << 19 } else { 0 };
        let metadata = disk.metadata(&path).unwrap();
        assert_eq!((metadata.kind, metadata.len), (EntryKind::File, 1 << 30));
        assert!(metadata.allocated <= (1 << 20) - freed + 65_536, "{metadata:?}");
        let space = disk.space(&path).unwrap();
        assert!(space.available < space.total);
        assert_eq!(space.volume, disk.space(root).unwrap().volume);
    });
}

#[test]
fn reading_past_the_end_is_damage_that_names_the_place() {
    on_both_disks(|disk, root| {
        let file = create(disk, &root.join("short"), b"0123456789");
        assert_eq!((*file.map(3, 7).unwrap()).as_ref(), b"3456789");
        assert_eq!((*file.map(10, 0).unwrap()).as_ref(), b"");
        for offset in [8, u64::MAX - 1] {
            let expected = format!("short is damaged at offset {offset}: the file ends early");
            let (read, map) = (file.read_exact_at(&mut [0; 3], offset), file.map(offset, 3));
            assert!(read.unwrap_err().to_string().ends_with(&expected));
            assert!(map.err().unwrap().to_string().ends_with(&expected));
        }
    });
}

#[test]
fn mistakes_get_the_same_errors() {
    on_both_disks(|disk, root| {
        let (file, missing) = (root.join("file"), root.join("missing"));
        create(disk, &file, b"kept");
        assert_eq!(kind(disk.open(&file, OpenMode::CreateNew)), ErrorKind::AlreadyExists);
        assert_eq!(kind(disk.open(&missing, OpenMode::Write)), ErrorKind::NotFound);
        assert_eq!(kind(disk.open(&missing.join("a"), OpenMode::CreateNew)), ErrorKind::NotFound);
        assert_eq!(kind(disk.open(&file.join("a"), OpenMode::Read)), ErrorKind::NotADirectory);
        assert_eq!(kind(disk.open(root, OpenMode::Write)), ErrorKind::IsADirectory);
        assert_eq!(kind(disk.create_directories(&file)), ErrorKind::NotADirectory);
        assert_eq!(kind(disk.list_numbered(&file, "log")), ErrorKind::NotADirectory);
        assert_eq!(kind(disk.rename(&missing, &file)), ErrorKind::NotFound);
        assert_eq!(kind(disk.sync_directory(&missing)), ErrorKind::NotFound);
        let error = disk.metadata(&missing).unwrap_err();
        assert!(error.is_not_found() && error.to_string().contains(missing.to_str().unwrap()));
        disk.remove_file(&missing).unwrap();
        let read_only = disk.open(&file, OpenMode::Read).unwrap();
        assert!(read_only.write_all_at(b"x", 0).is_err() && read_only.set_size(0).is_err());
        assert_eq!(contents(&read_only), b"kept");
    });
}

#[test]
fn open_files_outlive_their_names() {
    on_both_disks(|disk, root| {
        let (a, b, c) = (root.join("a"), root.join("b"), root.join("c"));
        let (first, second) = (create(disk, &a, b"first"), create(disk, &b, b"second"));
        assert_eq!(kind(disk.rename_new(&a, &b)), ErrorKind::AlreadyExists);
        disk.rename(&a, &b).unwrap();
        disk.rename_new(&b, &c).unwrap();
        assert_eq!(contents(&disk.open(&c, OpenMode::Read).unwrap()), b"first");
        disk.remove_file(&c).unwrap();
        disk.sync_directory(root).unwrap();
        assert_eq!(disk.list(root).unwrap().count(), 0);
        assert_eq!((contents(&first), contents(&second)), (b"first".into(), b"second".into()));
    });
}

#[test]
fn numbered_files_are_listed_in_order_and_strays_are_not() {
    on_both_disks(|disk, root| {
        let directory = root.join("a/b/c");
        disk.create_directories(&directory).unwrap();
        disk.create_directories(&directory).unwrap();
        for number in [10, u64::MAX, 9, 0] {
            create(disk, &Disk::numbered_path(&directory, number, "log"), b"");
        }
        for stray in ["7.log", "+00000000008.log", "000000000009.log.tmp", "x.log", "lock"] {
            create(disk, &directory.join(stray), b"");
        }
        assert_eq!(disk.list_numbered(&directory, "log").unwrap(), [0, 9, 10, u64::MAX]);
        assert_eq!(disk.list_numbered(&directory, "log.tmp").unwrap(), [9]);
        let entry = disk.list(root).unwrap().next().unwrap().unwrap();
        assert_eq!((entry.name.to_str(), entry.kind), (Some("a"), EntryKind::Directory));
    });
}

#[test]
fn a_directory_has_one_lock() {
    on_both_disks(|disk, root| {
        let directory = root.join("data");
        let lock = disk.lock_directory(&directory).unwrap();
        for _ in 0..2 {
            let refusal = disk.lock_directory(&directory).unwrap_err();
            assert!(matches!(refusal, StorageError::Locked(path) if path == directory));
        }
        drop(lock);
        disk.lock_directory(&directory).unwrap();
    });
}
