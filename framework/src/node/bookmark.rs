//! A place in a queue that has several partitions.

use stoplog_api::codec::{DecodeError, Decoder, Encode};

use crate::connection::{Connection, Partition};

/// A place in a queue's order. It stays valid whatever enters and leaves. The default is the start.
///
/// What is for this node comes first, and then what waits for each other node of a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// The least number that its partition can have.
    pub(super) partition: u32,
    pub(super) within: stoplog_swap::Bookmark,
}

impl Bookmark {
    /// Appends the stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.partition.into());
        self.within.encode(out);
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self { partition: input.narrow()?, within: stoplog_swap::Bookmark::decode(input)? })
    }

    /// The partition that it is in.
    pub(super) fn find(&self, connection: &Connection) -> Option<Partition> {
        connection.partitions().into_iter().find(|it| it.number >= self.partition)
    }

    /// Where to go on after a page of `partition`, which itself goes on at `next`.
    pub(super) fn after(
        connection: &Connection,
        partition: &Partition,
        next: Option<stoplog_swap::Bookmark>,
    ) -> Option<Self> {
        let Some(within) = next else {
            let mut later = connection.partitions().into_iter();
            let later = later.find(|it| it.number > partition.number && !it.queue.is_empty())?;
            return Some(Self { partition: later.number, ..Self::default() });
        };
        Some(Self { partition: partition.number, within })
    }
}
