//! The kinds of record that a node keeps in its journal, so that they all commit together.

use std::sync::Arc;

use stoplog_api::FlowFile;
use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_content::PackUsage;
use stoplog_repository_wal::Record;
use stoplog_swap::Batch;

/// The first byte of every record and delta, and the low bits of its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    FlowFile = 0,
    Batch = 1,
    Pack = 2,
    State = 3,
    Component = 4,
    Tally = 5,
    HighWater = 6,
}

const KIND_BITS: u32 = 3;

impl Kind {
    #[inline]
    pub(crate) const fn key(self, number: u64) -> u64 {
        number << KIND_BITS | self as u64
    }

    pub(crate) const fn number_of(key: u64) -> u64 {
        key >> KIND_BITS
    }

    fn read(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        use Kind::*;
        let kinds = [FlowFile, Batch, Pack, State, Component, Tally, HighWater];
        kinds.get(usize::from(input.byte()?)).copied().ok_or(DecodeError("its kind is unknown"))
    }
}

/// One key and value of a processor's or a service's state.
#[derive(Debug, PartialEq, Eq)]
pub struct StateEntry {
    pub(crate) number: u64,
    /// The identifier of the component that it belongs to.
    pub(crate) owner: Arc<str>,
    pub(crate) key: Arc<str>,
    pub(crate) value: Box<[u8]>,
}

/// A record in a node's journal.
#[derive(Debug, Clone)]
pub enum Entry {
    /// A FlowFile that is not swapped out.
    FlowFile(FlowFile),
    /// A swap batch, with the number of its queue.
    Batch(Arc<(u32, Batch)>),
    /// The references to the items in one content file.
    Pack(Arc<PackUsage>),
    /// Keyed state.
    State(Arc<StateEntry>),
    /// A part of the flow, as JSON.
    Component(Arc<String>),
    /// A sum, which deltas add to.
    Tally(u64),
    /// A number that deltas only raise.
    HighWater(u64),
}

impl Entry {
    /// The journal's slot for a record, in a table that is about two thirds full.
    pub(crate) const SLOT: usize = 64;

    /// The key under which a FlowFile is kept.
    #[inline]
    pub fn key_of(flowfile: &FlowFile) -> u64 {
        Kind::FlowFile.key(flowfile.id)
    }

    fn kind(&self) -> Kind {
        match self {
            Self::FlowFile(_) => Kind::FlowFile,
            Self::Batch(_) => Kind::Batch,
            Self::Pack(_) => Kind::Pack,
            Self::State(_) => Kind::State,
            Self::Component(_) => Kind::Component,
            Self::Tally(_) => Kind::Tally,
            Self::HighWater(_) => Kind::HighWater,
        }
    }
}

impl Record for Entry {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind() as u8);
        match self {
            Self::FlowFile(flowfile) => flowfile.encode(out),
            Self::Batch(queued) => {
                out.put_varint(queued.0.into());
                queued.1.encode(out);
            }
            Self::Pack(usage) => usage.encode(out),
            Self::State(entry) => {
                out.put_varint(entry.number);
                out.put_bytes(entry.owner.as_bytes());
                out.put_bytes(entry.key.as_bytes());
                out.put_bytes(&entry.value);
            }
            Self::Component(json) => out.put_bytes(json.as_bytes()),
            Self::Tally(number) | Self::HighWater(number) => out.put_varint(*number),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut Decoder::new(bytes);
        Ok(match Kind::read(input)? {
            Kind::FlowFile => Self::FlowFile(FlowFile::decode(input)?),
            Kind::Batch => Self::Batch(Arc::new((input.narrow()?, Batch::decode(input)?))),
            Kind::Pack => Self::Pack(Arc::new(PackUsage::decode(input)?)),
            Kind::State => {
                let (number, owner, key) = (input.varint()?, input.text()?, input.text()?);
                let (owner, key, value) = (owner.into(), key.into(), input.bytes()?.into());
                Self::State(Arc::new(StateEntry { number, owner, key, value }))
            }
            Kind::Component => Self::Component(Arc::new(input.text()?.to_owned())),
            Kind::Tally => Self::Tally(input.varint()?),
            Kind::HighWater => Self::HighWater(input.varint()?),
        })
    }

    #[inline]
    fn heap_size(&self) -> usize {
        Self::SLOT
            + match self {
                Self::FlowFile(flowfile) => flowfile.heap_size(),
                Self::Batch(_) => size_of::<(u32, Batch)>(),
                Self::Pack(usage) => size_of::<PackUsage>() + usage.heap_size(),
                Self::State(entry) => {
                    2 * size_of::<StateEntry>() + entry.key.len() + entry.value.len()
                }
                Self::Component(json) => json.len(),
                Self::Tally(_) | Self::HighWater(_) => 0,
            }
    }

    /// Only FlowFiles are updated. The other kinds are put whole, or patched.
    #[inline]
    fn encode_delta(&self, earlier: &Self, out: &mut Vec<u8>) {
        if let (Self::FlowFile(flowfile), Self::FlowFile(earlier)) = (self, earlier) {
            out.push(Kind::FlowFile as u8);
            flowfile.encode_changes(earlier, out);
        }
    }

    fn apply_delta(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        let input = &mut Decoder::new(delta);
        if Kind::read(input)? != self.kind() {
            return Err(DecodeError("the delta is for another kind of record"));
        }
        match self {
            Self::FlowFile(flowfile) => flowfile.apply_changes(input)?,
            Self::Batch(queued) => {
                let batch = &mut Arc::make_mut(queued).1;
                while !input.is_empty() {
                    let start: u32 = input.narrow()?;
                    batch.remove(start..start.saturating_add(input.narrow()?), input.varint()?);
                }
            }
            Self::Pack(usage) => Arc::make_mut(usage).apply(input.rest())?,
            Self::Tally(sum) => *sum = input.step(*sum)?,
            Self::HighWater(highest) => *highest = input.varint()?.max(*highest),
            Self::State(_) | Self::Component(_) => return Err(DecodeError("it takes no delta")),
        }
        Ok(())
    }

    fn blank(delta: &[u8]) -> Option<Self> {
        match Kind::read(&mut Decoder::new(delta)).ok()? {
            Kind::Pack => Some(Self::Pack(Arc::default())),
            Kind::Tally => Some(Self::Tally(0)),
            Kind::HighWater => Some(Self::HighWater(0)),
            _ => None,
        }
    }
}
