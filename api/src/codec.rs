//! The integers and byte strings from which every stored record is built.

/// Stored bytes that passed their checksum but are not what their reader expects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed record: {0}")]
pub struct DecodeError(pub &'static str);

/// Appends values to a buffer, for [`Decoder`] to read back.
pub trait Encode {
    /// An unsigned LEB128 integer.
    fn put_varint(&mut self, value: u64);
    /// The step from `from` to `to`, which is short when they are close in either direction.
    fn put_step(&mut self, from: u64, to: u64);
    /// A varint length, then the bytes.
    fn put_bytes(&mut self, bytes: &[u8]);
    /// Like [`put_bytes`](Self::put_bytes), for whatever `fill` appends. Returns its length.
    fn put_filled(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> usize;
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_step(&mut self, from: u64, to: u64) {
        let step = to.wrapping_sub(from) as i64;
        self.put_varint(((step << 1) ^ (step >> 63)) as u64);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    // The length is padded to two bytes, so that only 16 KiB or more has to be moved for it.
    #[inline]
    fn put_filled(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> usize {
        self.extend_from_slice(&[0; 2]);
        let start = self.len();
        fill(self);
        let len = self.len() - start;
        if len < 1 << 14 {
            self[start - 2..start].copy_from_slice(&[len as u8 | 0x80, (len >> 7) as u8]);
        } else {
            let mut length = Vec::new();
            length.put_varint(len as u64);
            self.splice(start - 2..start, length);
        }
        len
    }
}

/// Reads what [`Encode`] wrote. No method panics or allocates, whatever the input.
#[derive(Debug, Clone)]
pub struct Decoder<'a> {
    rest: &'a [u8],
}

const ENDS_EARLY: DecodeError = DecodeError("it ends early");

impl<'a> Decoder<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether everything has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// One byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8, DecodeError> {
        self.rest.split_off_first().copied().ok_or(ENDS_EARLY)
    }

    /// Exactly `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(ENDS_EARLY)
    }

    /// Exactly `N` bytes, for `from_le_bytes`.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        self.take(N)?.try_into().map_err(|_| ENDS_EARLY)
    }

    /// See [`Encode::put_varint`].
    #[inline]
    pub fn varint(&mut self) -> Result<u64, DecodeError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError("an integer is too long"))
    }

    /// A varint that must fit a narrower type.
    #[inline]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T, DecodeError> {
        T::try_from(self.varint()?).map_err(|_| DecodeError("an integer is out of range"))
    }

    /// See [`Encode::put_step`].
    #[inline]
    pub fn step(&mut self, from: u64) -> Result<u64, DecodeError> {
        let zigzag = self.varint()?;
        Ok(from.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }

    /// See [`Encode::put_bytes`].
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.narrow()?;
        self.take(len)
    }

    /// A byte string that must be UTF-8.
    #[inline]
    pub fn text(&mut self) -> Result<&'a str, DecodeError> {
        simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| DecodeError("text is not UTF-8"))
    }
}
