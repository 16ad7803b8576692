//! What a runner, its context and its sessions share.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::ErrorKind;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::{
    ContentClaim, ContentRange, DurableCallback, FlowFile, FlowFileRecord, LogLevel, Millis,
    Transit,
};

/// How the stand-in engine behaves. A test may change this at any time.
#[derive(Debug, Clone)]
pub struct Conditions {
    /// The reason that the context gives for taking nothing in.
    pub back_pressure: Option<String>,
    /// A session is full once it holds this many FlowFiles.
    pub full_at: usize,
    /// A processor holds too much once it holds more FlowFiles than this.
    pub most_held: usize,
    /// Whether the processor is told that another component feeds it.
    pub is_fed: bool,
    /// While set, commits succeed but do not become durable.
    pub hold_syncs: bool,
    /// While set, commits fail.
    pub fail_commits: bool,
    /// While set, reading content fails after its first half.
    pub fail_reads: bool,
    /// While set, writing content fails in this way.
    pub fail_writes: Option<ErrorKind>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            back_pressure: None,
            full_at: 10_000,
            most_held: 100_000,
            is_fed: true,
            hold_syncs: false,
            fail_commits: false,
            fail_reads: false,
            fail_writes: None,
        }
    }
}

/// What the processor has done so far, besides its [`Output`].
#[derive(Debug, Clone, Default)]
pub struct Observed {
    /// Its messages.
    pub logs: Vec<(LogLevel, String)>,
    /// The URLs that it announced.
    pub urls: Vec<String>,
    /// Its yields; `None` stands for its yield duration.
    pub yields: Vec<Option<Duration>>,
    /// When it has asked to be woken, since the start of its last trigger.
    pub alarm: Option<Millis>,
    /// Whether the last trigger asked for another without waiting for the schedule.
    pub is_unfinished: bool,
    /// How many FlowFiles each commit held, leaving out those with none.
    pub commits: Vec<usize>,
    /// The bytes of content that it wrote, whether or not they were kept.
    pub bytes_written: u64,
    /// How many of its sessions are open.
    pub open_sessions: usize,
}

/// A FlowFile that was committed to a relationship.
#[derive(Debug, Clone)]
pub struct Output {
    /// The FlowFile.
    pub flowfile: FlowFile,
    /// Its content.
    pub content: Vec<u8>,
    /// Whether it was penalized.
    pub penalized: bool,
    /// What was reported about it for provenance.
    pub transits: Vec<(Transit, String)>,
}

impl Output {
    /// The content as text.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.content)
    }

    /// The values of these attributes with spaces between them, and `-` for one that is missing.
    pub fn values(&self, names: &[&str]) -> String {
        Vec::from_iter(names.iter().map(|name| self.attribute(name).unwrap_or("-"))).join(" ")
    }
}

impl Deref for Output {
    type Target = FlowFile;

    fn deref(&self) -> &FlowFile {
        &self.flowfile
    }
}

/// A key of state, after the identifier of the service that shares it.
pub(crate) type StateKey = (Option<String>, String);

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) conditions: Conditions,
    pub(crate) observed: Observed,
    pub(crate) queue: VecDeque<FlowFile>,
    pub(crate) outputs: HashMap<String, Vec<Output>>,
    /// What the processor keeps between triggers, by id.
    pub(crate) held: BTreeMap<u64, FlowFile>,
    pub(crate) awaiting_sync: Vec<DurableCallback>,
    /// Each claim's `pack` is its place here.
    contents: Vec<Arc<[u8]>>,
    last_id: u64,
}

impl Node {
    /// Makes a FlowFile of `record` under a new identity.
    pub(crate) fn identify(&mut self, mut record: FlowFileRecord) -> FlowFile {
        self.last_id += 1;
        record.id = self.last_id;
        let uuid = uuid::Uuid::new_v4().to_string();
        let defaults = [(FlowFile::FILENAME, &*uuid), (FlowFile::PATH, "./")];
        let pairs = defaults.into_iter().chain(record.attributes.iter());
        record.attributes = pairs.chain([(FlowFile::UUID, &*uuid)]).collect();
        record.into()
    }

    pub(crate) fn store(&mut self, bytes: &[u8]) -> Option<ContentRange> {
        let (pack, length) = (self.contents.len() as u64, bytes.len() as u64);
        self.contents.push(bytes.into());
        let claim = ContentClaim { pack, index: 0, offset: 0, length };
        (length > 0).then_some(ContentRange { claim, start: 0, size: length })
    }

    pub(crate) fn content(&self, range: Option<ContentRange>) -> &[u8] {
        range.map_or(&[], |ContentRange { claim, start, size }| {
            &self.contents[claim.pack as usize][start as usize..][..size as usize]
        })
    }
}
