//! What a pass over a data directory has found.

use serde::Serialize;

/// What a data directory holds, apart from what damage has taken, and that damage.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// Whether there is damage, and what can be done about it.
    pub verdict: Verdict,
    /// The name of the flow.
    pub flow_name: String,
    /// Every connection, and whatever else holds FlowFiles.
    pub queues: Vec<QueueReport>,
    /// The attribute names that take the most bytes, heaviest first.
    pub attributes: Vec<AttributeWeight>,
    /// Whether there were too many names to count all, so that the weights are lower bounds.
    pub attributes_are_approximate: bool,
    /// The keys of state that processors and services keep.
    pub state_keys: u64,
    /// The bytes that the journals and checkpoints take.
    pub journal_bytes: u64,
    /// The bytes that the swap files take.
    pub swap_bytes: u64,
    /// The bytes that the packs of content take.
    pub content_bytes: u64,
    /// The FlowFiles that the node, or an earlier repair, has given up.
    pub lost_earlier: u64,
    /// The damage, with one entry for all that is alike in one file.
    pub damage: Vec<Finding>,
    /// How often damage was met after `damage` was full.
    pub unlisted_damage: u64,
    /// The FlowFiles that a repair is known to give up.
    pub lost: u64,
    /// Whether it may give up more, whose records cannot be read and so cannot be counted.
    pub loses_uncounted: bool,
    /// The bytes that a repair copies to the quarantine.
    pub quarantine_bytes: u64,
}

impl Report {
    /// The FlowFiles in all queues.
    pub fn flowfiles(&self) -> u64 {
        self.queues.iter().map(|queue| queue.flowfiles).sum()
    }

    /// What the queue with this number is called.
    pub fn queue_name(&self, number: u32) -> String {
        let number = crate::connection::Address::home(number);
        let queue = self.queues.iter().find(|queue| queue.number == number);
        queue.map_or_else(|| format!("queue {number}"), |queue| queue.name.clone())
    }
}

/// The state of a data directory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// No damage was found.
    #[default]
    Clean,
    /// A repair can set the damage aside.
    Repairable,
    /// What the node held cannot be told any more.
    NeedsBackup,
}

/// Why a queue has FlowFiles.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// It is a connection of the flow.
    Connection,
    /// They are the dead letters of a processor.
    DeadLetters,
    /// They are kept for a connection that has left the flow.
    #[default]
    Orphans,
}

/// What one queue holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueReport {
    /// The node's number for it.
    pub number: u32,
    /// The identifier of its connection or processor.
    pub identifier: String,
    /// What messages call that.
    pub name: String,
    /// What kind of queue it is.
    pub role: Role,
    /// Its FlowFiles.
    pub flowfiles: u64,
    /// Those of them that are in swap files.
    pub swapped: u64,
    /// The bytes of their attribute names and values.
    pub attribute_bytes: u64,
    /// The bytes of their content.
    pub content_bytes: u64,
    /// The whole size of the packs that hold that content, which other queues may share.
    pub pinned_bytes: u64,
}

/// What the attributes of one name weigh.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttributeWeight {
    /// The name, or the start of a very long one.
    pub name: String,
    /// The FlowFiles that have it.
    pub flowfiles: u64,
    /// The bytes of the name and the value in all of them.
    pub bytes: u64,
    /// The longest value.
    pub largest: u64,
}

/// Damage of one kind in one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// The file.
    pub file: String,
    /// The first place.
    pub offset: u64,
    /// What is wrong there.
    pub reason: String,
    /// What it costs.
    pub cost: Cost,
    /// The FlowFiles that are known to be lost with it.
    pub flowfiles: u64,
    /// The numbers of the queues that they were in, where those are known.
    pub queues: Vec<u32>,
    /// The first few of them, if their attributes can be read.
    pub examples: Vec<Example>,
}

/// What damage costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Cost {
    /// Nothing: it is in a file's header.
    Nothing,
    /// Nothing: the sums that the journal keeps are not those of the FlowFiles, as after the node
    /// has given up a damaged swap batch and kept its content.
    Miscount,
    /// The content of some FlowFiles.
    Content,
    /// The attributes of some swapped FlowFiles.
    Swapped,
    /// One commit and all after it.
    Commits {
        /// The commits that were found after the damaged one.
        later: u64,
    },
    /// Any commits since the last checkpoint.
    Journal,
    /// The records in a part of the full snapshot.
    Records {
        /// The compressed size of that part.
        bytes: u64,
    },
    /// The flow, without which no FlowFile can be given to its connection.
    Flow,
    /// The knowledge of which records are current.
    Everything,
}

/// A FlowFile that is lost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Example {
    /// Its `uuid`.
    pub uuid: String,
    /// Its `filename`, or the start of a very long one.
    pub filename: String,
    /// Where its content is damaged, if that is why it is lost.
    pub offset: Option<u64>,
}
