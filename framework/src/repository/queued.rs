//! FlowFiles as the swapping queue sees them.

use stoplog_api::codec::{DecodeError, Decoder};
use stoplog_api::flow::Prioritizer;
use stoplog_api::{FlowFile, Millis};
use stoplog_swap::{Item, Key, Order};

use super::Entry;

/// A FlowFile in a queue.
#[derive(Debug, Clone)]
pub struct Queued(pub FlowFile);

impl Queued {
    /// The FlowFile with its order of arrival, for [`SwapQueue::extend`](stoplog_swap::SwapQueue).
    #[inline]
    pub fn arriving(flowfile: FlowFile) -> (u64, Self) {
        (flowfile.placement.index, Self(flowfile))
    }

    /// The order that these prioritizers give, each deciding where those before it tie.
    pub fn order(prioritizers: &[Prioritizer]) -> Order<Self> {
        // Ties go by arrival, which is all that the FIFO prioritizer asks for, and leaves none.
        let mut deciding = Vec::new();
        for prioritizer in prioritizers.iter().take_while(|p| **p != Prioritizer::FirstInFirstOut) {
            if !deciding.contains(prioritizer) {
                deciding.push(*prioritizer);
            }
        }
        if deciding.is_empty() {
            return Order::fifo();
        }
        let id = deciding.iter().fold(0, |id, prioritizer| id * 4 + stored_digit(*prioritizer));
        Order::by_key(id, move |Self(flowfile), key| {
            deciding.iter().for_each(|prioritizer| append_key(*prioritizer, flowfile, key));
        })
    }
}

fn stored_digit(prioritizer: Prioritizer) -> u32 {
    match prioritizer {
        Prioritizer::FirstInFirstOut => 0,
        Prioritizer::OldestFlowFileFirst => 1,
        Prioritizer::NewestFlowFileFirst => 2,
        Prioritizer::PriorityAttribute => 3,
    }
}

#[inline]
fn append_key(prioritizer: Prioritizer, flowfile: &FlowFile, key: &mut Key) {
    let age =
        u128::from(flowfile.lineage_start_date) << 64 | u128::from(flowfile.lineage_start_index);
    match prioritizer {
        Prioritizer::FirstInFirstOut => {}
        Prioritizer::OldestFlowFileFirst => key.extend_from_slice(&age.to_be_bytes()),
        Prioritizer::NewestFlowFileFirst => key.extend_from_slice(&(!age).to_be_bytes()),
        Prioritizer::PriorityAttribute => append_priority(flowfile.attribute("priority"), key),
    }
}

/// Numbers first, rising, then other text, then FlowFiles with no priority.
#[inline]
fn append_priority(priority: Option<&str>, key: &mut Key) {
    let Some(text) = priority else { return key.push(2) };
    let trimmed = text.trim_matches(|character| character <= ' ');
    match trimmed.parse::<i64>().ok().filter(|_| !trimmed.starts_with('+')) {
        Some(number) => {
            key.push(0);
            key.extend_from_slice(&(number as u64 ^ 1 << 63).to_be_bytes());
        }
        None => key.push(1),
    }
    // NiFi compares UTF-16, in which U+E000 to U+FFFF come after all longer characters. Every byte
    // moves up by one, so that a zero can end the text.
    key.extend(text.bytes().map(|byte| if let 0xee | 0xef = byte { byte + 8 } else { byte + 1 }));
    key.push(0);
}

impl Item for Queued {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        FlowFile::decode(&mut Decoder::new(bytes)).map(Self)
    }

    #[inline]
    fn heap_size(&self) -> usize {
        // Allocators have about four sizes for each doubling, and leave whole pages untouched.
        let attributes = self.0.attributes.heap_size();
        let step = (attributes.next_power_of_two() / 8).clamp(1, 4096);
        Entry::SLOT + self.0.heap_size() + (attributes.wrapping_neg() & (step - 1))
    }

    #[inline]
    fn payload_size(&self) -> u64 {
        self.0.size()
    }

    #[inline]
    fn created(&self) -> Millis {
        self.0.entry_date
    }

    #[inline]
    fn hidden_until(&self) -> Millis {
        self.0.placement.penalized_until
    }
}
