use std::io::Read;
use std::time::Duration;

use stoplog_content::{ArchiveLimits, ContentStore};
use stoplog_storage::Disk;

use crate::node::{Item, KIB, Node};

const AN_HOUR: ArchiveLimits = ArchiveLimits { max_age: Duration::from_secs(3600), keep_free: 0 };

fn past(node: &Node, item: Item) -> Option<Vec<u8>> {
    let (mut reader, mut bytes) = (node.store.read_past(item.range()).unwrap()?, Vec::new());
    reader.read_to_end(&mut bytes).ok().map(|_| bytes)
}

#[test]
fn what_a_compaction_leaves_out_stays_in_the_archive_until_space_is_short() {
    // The simulated disk has no hard links.
    let (mut node, directory) = (Node::new(), tempfile::tempdir().unwrap());
    node.store = ContentStore::open(Disk::real(), directory.path()).unwrap();
    node.store.set_archive_limits(AN_HOUR);
    let items = node.add_many(2000, KIB);
    let parked = node.keep_every(1000, &items);
    while node.round().unwrap().again {}
    assert!(node.store.disk_bytes() as usize <= 8 * KIB);
    let missing = items.iter().filter(|item| past(&node, **item) != Some(item.bytes()));
    assert_eq!(missing.count(), 0);

    // The compacted pack follows under the same name, and must not replace the full one.
    node.release(&parked);
    while node.round().unwrap().again {}
    assert!(items.iter().all(|item| past(&node, *item) == Some(item.bytes())));

    node.store.set_archive_limits(ArchiveLimits { keep_free: u64::MAX, ..AN_HOUR });
    assert_eq!(node.store.trim_archive().unwrap(), None);
    assert_eq!((node.store.archived_bytes(), past(&node, items[1])), (0, None));
    assert_eq!(directory.path().join("archive").read_dir().unwrap().count(), 0);
}
