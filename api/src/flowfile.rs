//! The FlowFile and its stored form.

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::codec::{DecodeError, Decoder, Encode};
use crate::{Attributes, Millis, ProcessError};

/// One immutable item in the content repository. Clones of a FlowFile share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContentClaim {
    /// The content file.
    pub pack: u64,
    /// The item's number within that file.
    pub index: u32,
    /// Where the item was first written in that file.
    pub offset: u32,
    /// The item's length in bytes.
    pub length: u64,
}

/// The part of a claim that is one FlowFile's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ContentRange {
    /// The stored item.
    pub claim: ContentClaim,
    /// The first byte, counted from the start of the item.
    pub start: u64,
    /// The number of bytes.
    pub size: u64,
}

/// Where and since when a FlowFile is queued. Every hop replaces it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Placement {
    /// The node's number for the queue.
    pub queue: u32,
    /// The order of arrival, which grows with each commit on the node.
    pub index: u64,
    /// When it arrived.
    pub date: Millis,
    /// It is hidden until this time; 0 if it is not penalized.
    pub penalized_until: Millis,
    /// The bytes that its source is charged for its attributes while it is here.
    pub charge: u32,
}

/// Everything about a FlowFile but its content's bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FlowFileRecord {
    /// Unique on this node.
    pub id: u64,
    /// When it entered the flow. Expiration counts from here.
    pub entry_date: Millis,
    /// When its oldest ancestor entered the flow.
    pub lineage_start_date: Millis,
    /// Orders lineages that started in the same millisecond.
    pub lineage_start_index: u64,
    /// The node's number for the processor that brought it, or its oldest ancestor, in.
    pub source: u32,
    /// Its place in a queue.
    pub placement: Placement,
    /// Its content; `None` if that is empty.
    pub content: Option<ContentRange>,
    /// Its attributes.
    pub attributes: Attributes,
}

/// A shared handle to one version of a FlowFile. Cloning the handle copies nothing.
///
/// Processors change FlowFiles through their [`ProcessSession`](crate::ProcessSession).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FlowFile(Arc<FlowFileRecord>);

const HAS_LINEAGE: u8 = 1;
const HAS_CONTENT: u8 = 2;
const HAS_ATTRIBUTES: u8 = 4;
const HAS_PENALTY: u8 = 8;

impl FlowFile {
    /// The attribute that identifies a FlowFile everywhere. Processors cannot change it.
    pub const UUID: &str = "uuid";
    /// The attribute that names the file that a FlowFile came from or will become.
    pub const FILENAME: &str = "filename";
    /// The attribute that holds the relative directory of that file.
    pub const PATH: &str = "path";
    /// The attribute that holds the content's media type.
    pub const MIME_TYPE: &str = "mime.type";

    /// The value of one attribute.
    #[inline]
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name)
    }

    /// The content's length in bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        self.content.map_or(0, |content| content.size)
    }

    /// A part of the content, for an engine to share or to read; `None` if the part is empty.
    pub fn content_part(&self, range: Range<u64>) -> Result<Option<ContentRange>, ProcessError> {
        let size = self.size();
        if range.start > range.end || range.end > size {
            return Err(ProcessError::Misuse(format!("{range:?} is not within {size} bytes")));
        }
        Ok(self.content.filter(|_| !range.is_empty()).map(|whole| ContentRange {
            start: whole.start + range.start,
            size: range.end - range.start,
            ..whole
        }))
    }

    /// An estimate of the heap that this FlowFile keeps alive: the record's overhead plus the
    /// lengths of its attribute names and values.
    #[inline]
    pub fn heap_size(&self) -> usize {
        size_of::<FlowFileRecord>() + 2 * size_of::<usize>() + self.attributes.heap_size()
    }

    /// What a child of all these begins as, for an engine to give an identity: the oldest of them,
    /// with no content and only the attributes that they agree on, or else its `filename` and
    /// `path`. `None` if there are none.
    pub fn joined(parents: &[Self]) -> Option<Self> {
        let oldest =
            parents.iter().min_by_key(|it| (it.lineage_start_date, it.lineage_start_index))?;
        let is_kept = |(name, value): &(&str, &str)| {
            [Self::FILENAME, Self::PATH].contains(name)
                || parents.iter().all(|parent| parent.attribute(name) == Some(value))
        };
        let attributes = oldest.attributes.iter().filter(is_kept).collect();
        Some(FlowFileRecord { content: None, attributes, ..**oldest }.into())
    }

    /// The record, for an engine to change. Other handles keep the version that they had.
    #[inline]
    pub fn edit(&mut self) -> &mut FlowFileRecord {
        Arc::make_mut(&mut self.0)
    }

    /// Appends the stored form, which stands alone.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_parts(HAS_LINEAGE | flag(HAS_CONTENT, self.content.is_some()), out);
        self.attributes.encode(out);
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let mut record = FlowFileRecord::default();
        record.decode_parts(input)?;
        record.attributes = Attributes::decode(input)?;
        Ok(record.into())
    }

    /// Appends what turns `earlier`, a former version or a clone's original, into this FlowFile.
    /// The placement is always included, so `earlier` need not have its stored placement.
    pub fn encode_changes(&self, earlier: &Self, out: &mut Vec<u8>) {
        let parts = flag(HAS_LINEAGE, self.lineage() != earlier.lineage())
            | flag(HAS_CONTENT, self.content != earlier.content)
            | flag(HAS_ATTRIBUTES, !self.attributes.is_clone_of(&earlier.attributes));
        self.encode_parts(parts, out);
        if parts & HAS_ATTRIBUTES != 0 {
            self.attributes.encode_changes(&earlier.attributes, out);
        }
    }

    /// Applies what [`encode_changes`](Self::encode_changes) wrote.
    pub fn apply_changes(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let record = self.edit();
        if record.decode_parts(input)? & HAS_ATTRIBUTES != 0 {
            record.attributes = record.attributes.decode_changes(input)?;
        }
        Ok(())
    }
}

fn flag(bit: u8, set: bool) -> u8 {
    if set { bit } else { 0 }
}

impl FlowFileRecord {
    fn lineage(&self) -> ([u64; 4], u32) {
        ([self.id, self.entry_date, self.lineage_start_date, self.lineage_start_index], self.source)
    }

    fn encode_parts(&self, parts: u8, out: &mut Vec<u8>) {
        let Placement { queue, index, date, penalized_until, charge } = self.placement;
        out.push(parts | flag(HAS_PENALTY, penalized_until != 0));
        out.put_varint(queue.into());
        out.put_varint(index);
        out.put_varint(date);
        out.put_varint(charge.into());
        if penalized_until != 0 {
            out.put_step(date, penalized_until);
        }
        if parts & HAS_LINEAGE != 0 {
            out.put_step(index, self.id);
            out.put_step(date, self.entry_date);
            out.put_step(self.entry_date, self.lineage_start_date);
            out.put_step(self.id, self.lineage_start_index);
            out.put_varint(self.source.into());
        }
        if parts & HAS_CONTENT != 0 {
            let content = self.content.filter(|content| content.size > 0);
            out.put_varint(content.map_or(0, |content| content.size));
            if let Some(ContentRange { claim, start, size }) = content {
                out.put_varint(start);
                out.put_varint(claim.pack);
                out.put_varint(claim.index.into());
                out.put_varint(claim.offset.into());
                out.put_step(size, claim.length);
            }
        }
    }

    fn decode_parts(&mut self, input: &mut Decoder<'_>) -> Result<u8, DecodeError> {
        let parts = input.byte()?;
        let (queue, index, date) = (input.narrow()?, input.varint()?, input.varint()?);
        let charge = input.narrow()?;
        let penalized_until = if parts & HAS_PENALTY != 0 { input.step(date)? } else { 0 };
        self.placement = Placement { queue, index, date, penalized_until, charge };
        if parts & HAS_LINEAGE != 0 {
            self.id = input.step(index)?;
            self.entry_date = input.step(date)?;
            self.lineage_start_date = input.step(self.entry_date)?;
            self.lineage_start_index = input.step(self.id)?;
            self.source = input.narrow()?;
        }
        if parts & HAS_CONTENT != 0 {
            self.content = match input.varint()? {
                0 => None,
                size => {
                    let (start, pack) = (input.varint()?, input.varint()?);
                    let (index, offset) = (input.narrow()?, input.narrow()?);
                    let claim = ContentClaim { pack, index, offset, length: input.step(size)? };
                    Some(ContentRange { claim, start, size })
                }
            };
        }
        Ok(parts)
    }
}

impl From<FlowFileRecord> for FlowFile {
    #[inline]
    fn from(record: FlowFileRecord) -> Self {
        Self(Arc::new(record))
    }
}

impl Deref for FlowFile {
    type Target = FlowFileRecord;

    #[inline]
    fn deref(&self) -> &FlowFileRecord {
        &self.0
    }
}
