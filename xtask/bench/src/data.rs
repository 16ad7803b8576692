//! The FlowFiles that every contender is given.

use std::iter::repeat_with;

use fastrand::Rng;
use stoplog_api::{Attributes, FlowFile, FlowFileRecord, Placement};

const PAYLOAD_LEN: usize = 64 * 1024;
const DATE: u64 = 1_800_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// Eight attributes.
    Small,
    /// Those, and 64 KiB of JSON-like text.
    Fat,
}

impl Size {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Fat => "fat",
        }
    }
}

pub fn alphanumerics(rng: &mut Rng, len: usize) -> String {
    repeat_with(|| rng.alphanumeric()).take(len).collect()
}

fn hex(rng: &mut Rng, len: usize) -> String {
    repeat_with(|| rng.digit(16)).take(len).collect()
}

/// Text that zstd's level 1 shrinks about 2.4 times.
pub fn payload(rng: &mut Rng) -> String {
    let mut text = String::new();
    while text.len() < PAYLOAD_LEN {
        let (id, user, token) = (rng.u32(..), alphanumerics(rng, 12), hex(rng, 24));
        let (value, status) = (rng.f32() * 1000.0, ["ok", "late", "failed"][rng.usize(..3)]);
        text += &format!(
            r#"{{"id":{id},"user":"{user}","token":"{token}","value":{value:.3},"status":"{status}"}},"#
        );
    }
    text.truncate(PAYLOAD_LEN);
    text
}

pub fn attributes(rng: &mut Rng, size: Size, number: u64) -> Attributes {
    let uuid = [8, 4, 4, 4, 12].map(|len| hex(rng, len)).join("-");
    let filename = format!("{number:019}.json");
    let values = [(); 4].map(|()| alphanumerics(rng, 40));
    let payload = (size == Size::Fat).then(|| payload(rng));
    let core = [
        ("uuid", &*uuid),
        ("filename", &filename),
        ("path", "./"),
        ("mime.type", "application/json"),
    ];
    let keys = ["k1", "k2", "k3", "k4"].into_iter().zip(values.iter().map(String::as_str));
    core.into_iter().chain(keys).chain(payload.as_deref().map(|text| ("payload", text))).collect()
}

pub fn flowfile(attributes: Attributes, id: u64, queue: u32) -> FlowFile {
    FlowFile::from(FlowFileRecord {
        id,
        entry_date: DATE,
        lineage_start_date: DATE,
        lineage_start_index: id,
        placement: Placement { queue, index: id, date: DATE, ..Placement::default() },
        attributes,
        ..FlowFileRecord::default()
    })
}

/// Attributes for a backlog that is far larger than the memory that it may use. They repeat, but
/// further apart than any contender's compression looks, and each use is a fresh allocation.
pub struct Stock {
    attributes: Vec<Attributes>,
    shuffled: bool,
}

impl Stock {
    pub fn new(size: Size, with_priority: bool) -> Self {
        let mut rng = Rng::with_seed(1);
        let all = (0..if size == Size::Fat { 37 } else { 8191 }).map(|number| {
            let plain = attributes(&mut rng, size, number);
            let priority = with_priority.then(|| rng.u32(..1_000_000).to_string());
            plain.iter().chain(priority.as_deref().map(|value| ("priority", value))).collect()
        });
        Self { attributes: all.collect(), shuffled: with_priority }
    }

    pub fn flowfile(&self, id: u64, queue: u32) -> FlowFile {
        // Picked by a hash, so that priorities come in no pattern.
        let hash = (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32).wrapping_mul(id | 1) >> 8;
        let place = if self.shuffled { hash } else { id } as usize % self.attributes.len();
        flowfile(self.attributes[place].unshared(), id, queue)
    }
}
