//! The parts into which a connection's FlowFiles are divided, by where they are bound.

use std::time::Duration;

use stoplog_api::FlowFile;
use stoplog_api::flow::Prioritizer;
use stoplog_swap::SwapQueue;

use crate::repository::Queued;

/// What a connection asks of each of its partitions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub(crate) budget: u64,
    pub(crate) prioritizers: Vec<Prioritizer>,
    pub(crate) expiration: Option<Duration>,
}

/// A durable swapping queue for the FlowFiles of one connection that are bound for one place.
pub(crate) trait Partition: Send + Sync {
    /// The queue number that a FlowFile is committed with in order to be here.
    fn number(&self) -> u32;

    /// Adds committed FlowFiles.
    fn put(&self, flowfiles: &mut dyn Iterator<Item = FlowFile>);

    /// The FlowFiles that it holds, and the bytes of their content.
    fn size(&self) -> (u64, u64);

    /// Applies the connection's settings, with this partition's share of its budget.
    fn configure(&self, settings: &QueueSettings);
}

/// The FlowFiles that are bound for the connection's destination on this node.
pub(crate) struct LocalPartition {
    pub(crate) number: u32,
    pub(crate) queue: SwapQueue<Queued>,
}

impl Partition for LocalPartition {
    fn number(&self) -> u32 {
        self.number
    }

    fn put(&self, flowfiles: &mut dyn Iterator<Item = FlowFile>) {
        self.queue.extend(flowfiles.map(Queued::arriving));
    }

    #[inline]
    fn size(&self) -> (u64, u64) {
        (self.queue.len(), self.queue.payload())
    }

    fn configure(&self, settings: &QueueSettings) {
        self.queue.set_order(Queued::order(&settings.prioritizers));
        self.queue.set_expiration(settings.expiration);
        self.queue.set_budget(usize::try_from(settings.budget).unwrap_or(usize::MAX));
    }
}
