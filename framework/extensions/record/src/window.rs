//! The part of a text that a parser is working on.

use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::limits::{BLOCK, RECORD_SIZE};
use crate::{Place, RecordError, Stream};

/// Why a parser stopped short.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The text ended, and there may be more.
    More,
    /// What is wrong, and at which byte.
    Fault(Box<(usize, String)>),
}

impl Stop {
    #[cold]
    pub(crate) fn at(offset: usize, cause: impl Into<String>) -> Self {
        Self::Fault(Box::new((offset, cause.into())))
    }
}

/// A parser is given the unread text, and starts over with more if its record does not end there.
/// The window doubles each time, so a long record costs at most twice its length.
pub(crate) struct Window {
    content: Stream,
    decoder: Decoder,
    text: String,
    /// Where the last record began.
    mark: usize,
    start: usize,
    lines_before: u64,
    is_last: bool,
    /// Whether what follows the text is not valid in its encoding.
    is_blocked: bool,
}

/// Counts LF, CRLF and CR alike. A CR at the very end counts unless `next` is an LF.
fn line_ends(text: &[u8], next: Option<&u8>) -> u64 {
    let is_bare = |at: &usize| text.get(at + 1).or(next) != Some(&b'\n');
    let bare = memchr::memchr_iter(b'\r', text).filter(is_bare).count();
    (memchr::memchr_iter(b'\n', text).count() + bare) as u64
}

impl Window {
    /// A byte order mark overrides `encoding`.
    pub(crate) fn new(content: Stream, encoding: &'static Encoding) -> Self {
        Self {
            content,
            decoder: encoding.new_decoder(),
            text: String::new(),
            mark: 0,
            start: 0,
            lines_before: 0,
            is_last: false,
            is_blocked: false,
        }
    }

    /// The unread text, and whether the content ends with it.
    #[inline]
    pub(crate) fn rest(&self) -> (&str, bool) {
        (&self.text[self.start..], self.is_last)
    }

    /// Passes `length` bytes, in which a record began at `record`.
    #[inline]
    pub(crate) fn advance(&mut self, record: usize, length: usize) {
        (self.mark, self.start) = (self.start + record, self.start + length);
    }

    /// Where the last record began.
    pub(crate) fn place(&self) -> Place {
        self.place_of(self.mark)
    }

    fn place_of(&self, at: usize) -> Place {
        let (before, after) = self.text.as_bytes().split_at(at.min(self.text.len()));
        Place::Line(1 + self.lines_before + line_ends(before, after.first()))
    }

    /// Gets the parser more text, or turns its fault into an error with the line.
    pub(crate) fn resume(&mut self, stop: Stop) -> Result<(), RecordError> {
        let unread = self.text.len() - self.start;
        let (at, cause) = match stop {
            Stop::Fault(fault) => (self.start + fault.0, fault.1),
            Stop::More if self.is_blocked => {
                let name = self.decoder.encoding().name();
                (self.text.len(), format!("the text is not {name}; check its character set"))
            }
            Stop::More if self.is_last => (self.text.len(), "the text ends too soon".to_owned()),
            Stop::More if unread as u64 > RECORD_SIZE.bytes() => (
                self.start,
                format!("a record is longer than {RECORD_SIZE}, or a quote is not closed"),
            ),
            Stop::More => return self.fill(unread),
        };
        Err(RecordError::Invalid(cause).at(self.place_of(at)))
    }

    fn fill(&mut self, unread: usize) -> Result<(), RecordError> {
        // A CR stays until it is known whether an LF follows.
        let kept = usize::from(self.text[..self.start].ends_with('\r'));
        let (done, rest) = self.text.as_bytes().split_at(self.start - kept);
        self.lines_before += line_ends(done, rest.first());
        self.text.drain(..self.start - kept);
        (self.mark, self.start) = (kept, kept);

        let wanted = self.text.len() + unread.min(RECORD_SIZE.bytes() as usize - unread).max(BLOCK);
        while self.text.len() < wanted && !self.is_last && !self.is_blocked {
            let bytes = self.content.fill_buf()?;
            let (bytes, is_end) = (&bytes[..bytes.len().min(BLOCK)], bytes.is_empty());
            let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
            self.text.reserve(room.unwrap_or(BLOCK));
            let (result, length) =
                self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_end);
            self.content.consume(length);
            self.is_blocked = matches!(result, DecoderResult::Malformed(..));
            self.is_last = is_end && !self.is_blocked;
        }
        Ok(())
    }
}
