//! The operations of which commits and checkpoints consist.

use stoplog_api::codec::{DecodeError, Decoder, Encode};

const PUT: u8 = 1;
const PATCH: u8 = 2;
const FORK: u8 = 3;
const ADOPT: u8 = 4;
const DELETE: u8 = 5;
const SIDE: u8 = 6;
const REQUIRE: u8 = 7;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Op<'a> {
    Put { key: u64, record: &'a [u8] },
    Patch { key: u64, delta: &'a [u8] },
    Fork { key: u64, parent: u64, delta: &'a [u8] },
    Adopt { key: u64, locator: &'a [u8], delta: &'a [u8] },
    Delete { key: u64 },
    Side(&'a [u8]),
    Require(&'a [u8]),
}

/// Appends operations. Each key is stored as the step from the one before.
#[derive(Debug, Default)]
pub(crate) struct OpWriter {
    pub(crate) bytes: Vec<u8>,
    last_key: u64,
}

/// Where an operation's record or delta lies in [`OpWriter::bytes`].
pub(crate) type Span = std::ops::Range<usize>;

impl OpWriter {
    /// Starts again, after `reserved` bytes that the caller will fill in.
    pub(crate) fn reset(&mut self, reserved: usize) {
        self.bytes.clear();
        self.bytes.resize(reserved, 0);
        self.last_key = 0;
    }

    #[inline]
    pub(crate) fn put(&mut self, key: u64, record: impl FnOnce(&mut Vec<u8>)) {
        self.begin(PUT, key);
        self.field(record);
    }

    #[inline]
    pub(crate) fn patch(&mut self, key: u64, delta: impl FnOnce(&mut Vec<u8>)) -> Span {
        self.begin(PATCH, key);
        self.field(delta)
    }

    pub(crate) fn fork(&mut self, key: u64, parent: u64, delta: impl FnOnce(&mut Vec<u8>)) {
        self.begin(FORK, key);
        self.bytes.put_step(key, parent);
        self.field(delta);
    }

    pub(crate) fn adopt(&mut self, key: u64, locator: &[u8], delta: impl FnOnce(&mut Vec<u8>)) {
        self.begin(ADOPT, key);
        self.bytes.put_bytes(locator);
        self.field(delta);
    }

    #[inline]
    pub(crate) fn delete(&mut self, key: u64) {
        self.begin(DELETE, key);
    }

    pub(crate) fn side(&mut self, record: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.push(SIDE);
        self.field(record);
    }

    pub(crate) fn require(&mut self, requirement: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.push(REQUIRE);
        self.field(requirement);
    }

    #[inline]
    fn begin(&mut self, tag: u8, key: u64) {
        self.bytes.push(tag);
        self.bytes.put_step(self.last_key, key);
        self.last_key = key;
    }

    #[inline]
    fn field(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Span {
        let len = self.bytes.put_filled(fill);
        self.bytes.len() - len..self.bytes.len()
    }
}

/// Reads what an [`OpWriter`] wrote.
pub(crate) struct OpReader<'a> {
    input: Decoder<'a>,
    last_key: u64,
}

impl<'a> OpReader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { input: Decoder::new(bytes), last_key: 0 }
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<Op<'a>>, DecodeError> {
        if self.input.is_empty() {
            return Ok(None);
        }
        let input = &mut self.input;
        let tag = input.byte()?;
        if tag <= DELETE {
            self.last_key = input.step(self.last_key)?;
        }
        let key = self.last_key;
        Ok(Some(match tag {
            PUT => Op::Put { key, record: input.bytes()? },
            PATCH => Op::Patch { key, delta: input.bytes()? },
            FORK => Op::Fork { key, parent: input.step(key)?, delta: input.bytes()? },
            ADOPT => Op::Adopt { key, locator: input.bytes()?, delta: input.bytes()? },
            DELETE => Op::Delete { key },
            SIDE => Op::Side(input.bytes()?),
            REQUIRE => Op::Require(input.bytes()?),
            _ => return Err(DecodeError("an operation is of an unknown kind")),
        }))
    }
}
