use std::io::{self, ErrorKind, Read};

use super::{LONG_LENGTH, MAGIC, MAX_ATTRIBUTES, PackageError, PackageFault};
use crate::SizeLimits;

/// One unusually large record does not keep its buffer for the rest of the package.
const KEPT_CAPACITY: usize = 256 * 1024;

/// The start of one FlowFile in a package. Its content is then read from the [`PackageReader`].
#[derive(Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Names and values, in the package's order.
    pub attributes: Vec<(&'a str, &'a str)>,
    /// The content's length in bytes.
    pub size: u64,
}

/// Reads a package as a stream, holding one record's attributes at a time.
///
/// Its [`Read`] gives the current record's content, and its errors hold a [`PackageError`]. It
/// reads a few bytes at a time, so give it a buffered input. After an error it is of no more use.
#[derive(Debug)]
pub struct PackageReader<R> {
    input: R,
    limits: SizeLimits,
    record: u64,
    offset: u64,
    unread_content: u64,
    /// The current record's names and values, end to end.
    text: Vec<u8>,
}

/// One name or value in [`PackageReader::text`].
struct Field {
    length: usize,
    offset: u64,
}

const NAME_THEN_VALUE: [&str; 2] = ["an attribute's name", "an attribute's value"];

impl<R: Read> PackageReader<R> {
    /// Starts at the first record. Each length that a record claims is judged by `limits` before
    /// any of its bytes are read.
    pub fn new(input: R, limits: SizeLimits) -> Self {
        Self { input, limits, record: 0, offset: 0, unread_content: 0, text: Vec::new() }
    }

    /// The input, which the caller must not read from.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.input
    }

    /// Moves to the next record, past any content that was not read; `None` at the end.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, PackageError> {
        while self.unread_content > 0 {
            self.read_content(&mut [0; 8192])?;
        }
        if !self.begin_record()? {
            return Ok(None);
        }
        let count = self.attribute_count()?;
        let mut fields = Vec::new();
        for part in NAME_THEN_VALUE.into_iter().cycle().take(2 * count as usize) {
            fields.push(self.field(part, count)?);
        }
        let start = self.offset;
        let size = u64::from_be_bytes(self.array("the content's length")?);
        self.judge(start, count, self.text.len() as u64, size)?;
        self.unread_content = size;
        Ok(Some(Record { attributes: self.attributes(&fields)?, size }))
    }

    /// An error at the place that the reader has reached.
    pub fn error(&self, cause: PackageFault) -> PackageError {
        self.error_at(self.offset, cause)
    }

    fn error_at(&self, offset: u64, cause: PackageFault) -> PackageError {
        PackageError { record: self.record, offset, cause }
    }

    fn begin_record(&mut self) -> Result<bool, PackageError> {
        self.record += 1;
        self.text.clear();
        self.text.shrink_to(KEPT_CAPACITY);
        let (start, mut magic) = (self.offset, [0; MAGIC.len()]);
        match self.fill(&mut magic)? {
            0 => Ok(false),
            count if magic[..count] != MAGIC[..count] => {
                Err(self.error_at(start, PackageFault::NotARecord))
            }
            count if count < MAGIC.len() => Err(self.error(PackageFault::EndsEarly("'NiFiFF3'"))),
            _ => Ok(true),
        }
    }

    fn attribute_count(&mut self) -> Result<u64, PackageError> {
        let start = self.offset;
        match self.length("the number of attributes")? {
            0 => Err(self.error_at(start, PackageFault::NoAttributes)),
            count @ 1..=MAX_ATTRIBUTES => Ok(count),
            count => Err(self.error_at(start, PackageFault::TooManyAttributes(count))),
        }
    }

    fn field(&mut self, part: &'static str, count: u64) -> Result<Field, PackageError> {
        let start = self.offset;
        let claimed = self.length(part)?;
        self.judge(start, count, self.text.len() as u64 + claimed, 0)?;
        // The buffer grows with the bytes that arrive, not with the claim.
        let (offset, before) = (self.offset, self.text.len());
        let outcome = self.input.by_ref().take(claimed).read_to_end(&mut self.text);
        let length = self.text.len() - before;
        self.offset += length as u64;
        match outcome {
            Ok(_) if length as u64 == claimed => Ok(Field { length, offset }),
            Ok(_) => Err(self.error(PackageFault::EndsEarly(part))),
            Err(cause) => Err(self.error(PackageFault::Io(cause))),
        }
    }

    fn attributes(&self, fields: &[Field]) -> Result<Vec<(&str, &str)>, PackageError> {
        let mut rest = &self.text[..];
        let mut text = |field: &Field, part| {
            let bytes;
            (bytes, rest) = rest.split_at(field.length);
            str::from_utf8(bytes).map_err(|error| {
                let offset = field.offset + error.valid_up_to() as u64;
                self.error_at(offset, PackageFault::NotUtf8(part))
            })
        };
        let [name, value] = NAME_THEN_VALUE;
        let pairs = fields.chunks_exact(2);
        pairs.map(|pair| Ok((text(&pair[0], name)?, text(&pair[1], value)?))).collect()
    }

    fn judge(&self, at: u64, count: u64, text: u64, content: u64) -> Result<(), PackageError> {
        let verdict = self.limits.check_sizes(count, text, content);
        verdict.map_err(|cause| self.error_at(at, PackageFault::TooLarge(cause)))
    }

    fn length(&mut self, part: &'static str) -> Result<u64, PackageError> {
        Ok(match u16::from_be_bytes(self.array(part)?) {
            LONG_LENGTH => u32::from_be_bytes(self.array(part)?).into(),
            short => short.into(),
        })
    }

    fn array<const N: usize>(&mut self, part: &'static str) -> Result<[u8; N], PackageError> {
        let mut bytes = [0; N];
        if self.fill(&mut bytes)? < N {
            return Err(self.error(PackageFault::EndsEarly(part)));
        }
        Ok(bytes)
    }

    /// Fills `buffer`, or as much of it as the input holds.
    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize, PackageError> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_some(&mut buffer[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    fn read_some(&mut self, buffer: &mut [u8]) -> Result<usize, PackageError> {
        loop {
            match self.input.read(buffer) {
                Ok(count) => {
                    self.offset += count as u64;
                    return Ok(count);
                }
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.error(PackageFault::Io(cause))),
            }
        }
    }

    fn read_content(&mut self, buffer: &mut [u8]) -> Result<usize, PackageError> {
        let wanted = self.unread_content.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        match self.read_some(&mut buffer[..wanted])? {
            0 => Err(self.error(PackageFault::EndsEarly("the content"))),
            count => {
                self.unread_content -= count as u64;
                Ok(count)
            }
        }
    }
}

impl<R: Read> Read for PackageReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_content(buffer).map_err(|error| match &error.cause {
            PackageFault::Io(cause) => io::Error::new(cause.kind(), error),
            _ => io::Error::new(ErrorKind::UnexpectedEof, error),
        })
    }
}
