//! A `multipart/form-data` body as a FlowFile for each part, read as it arrives.
//!
//! `multer` is not used because it keeps a preamble or a part's headers whole, and searches them
//! again with each block. Its only limit is on the whole form, which may be set to gigabytes.

use std::io::{self, Read};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use memchr::memmem::Finder;
use stoplog_api::{FlowFile, ProcessSession};

use super::refusal::Refusal;
use crate::headers::parameter;

pub(super) const MAX_SIZE: &str = "Multipart Request Max Size";
const MOST_PARTS: usize = 1000;
const LARGEST_HEAD: usize = 8 * 1024;
const BLOCK: u64 = 64 * 1024;

/// The boundary, if the body is a multipart form.
pub(super) fn boundary(headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    if !value.get(..19).is_some_and(|start| start.eq_ignore_ascii_case(b"multipart/form-data")) {
        return Ok(None);
    }
    let boundary =
        parameter(&String::from_utf8_lossy(value), "boundary").filter(|it| !it.is_empty());
    boundary.map(Some).ok_or_else(|| Refusal::malformed("the multipart form has no boundary"))
}

/// Reads as the current part's content. Its errors hold a [`Refusal`].
pub(super) struct Form<R> {
    input: R,
    delimiter: Finder<'static>,
    buffer: Vec<u8>,
    start: usize,
    /// How much from `start` is known to be content.
    clear: usize,
    size: u64,
    limit: u64,
}

impl<R: Read> Form<R> {
    pub(super) fn new(input: R, boundary: &str, limit: u64) -> Self {
        let delimiter = Finder::new(&format!("\r\n--{boundary}")).into_owned();
        Self { input, delimiter, buffer: b"\r\n".to_vec(), start: 0, clear: 0, size: 0, limit }
    }

    fn more(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let count = self.input.by_ref().take(BLOCK).read_to_end(&mut self.buffer)?;
        self.size += count as u64;
        if self.size > self.limit {
            let (size, limit) = (self.size, self.limit);
            let message = format!(
                "the form has at least {size} bytes, over the limit of {limit} bytes ({MAX_SIZE})"
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message).into());
        }
        if count == 0 {
            Err(Refusal::malformed("the form ends before its last boundary").into())
        } else {
            Ok(())
        }
    }

    /// Passes what is left of this part, and gives the next one's headers.
    fn next_part(&mut self) -> io::Result<Option<Vec<(String, String)>>> {
        io::copy(self, &mut io::sink())?;
        self.start += self.delimiter.needle().len();
        loop {
            let rest = &self.buffer[self.start..];
            if rest.starts_with(b"--") {
                // To its end, so that gzip's checksum is checked and the connection can be kept.
                io::copy(&mut self.input.by_ref().take(BLOCK), &mut io::sink())?;
                return Ok(None);
            }
            let Some(length) =
                memchr::memmem::find(&rest[..rest.len().min(LARGEST_HEAD)], b"\r\n\r\n")
            else {
                if rest.len() >= LARGEST_HEAD {
                    return Err(Refusal::malformed(format!(
                        "a part's headers are over {LARGEST_HEAD} bytes"
                    ))
                    .into());
                }
                self.more()?;
                continue;
            };
            let header = |line: &str| {
                line.split_once(':')
                    .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            };
            let headers = str::from_utf8(&rest[..length]).ok().and_then(|head| {
                let mut lines = head.split("\r\n");
                lines.next().filter(|padding| padding.trim().is_empty())?;
                lines.map(header).collect()
            });
            self.start += length + 4;
            return headers.map(Some).ok_or_else(|| {
                Refusal::malformed("a part's headers are malformed or not UTF-8").into()
            });
        }
    }

    /// Gives each part to `take`, which makes a FlowFile of it, and adds the part's attributes.
    pub(super) fn flowfiles(
        mut self,
        session: &mut dyn ProcessSession,
        mut take: impl FnMut(&mut dyn ProcessSession, &mut Self) -> Result<FlowFile, Refusal>,
    ) -> Result<Vec<FlowFile>, Refusal> {
        let mut parts = Vec::new();
        while let Some(headers) = self.next_part().map_err(Refusal::not_read)? {
            if parts.len() == MOST_PARTS {
                return Err(Refusal::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the form has more than {MOST_PARTS} parts"),
                ));
            }
            let mut flowfile = take(session, &mut self)?;
            let header = |name: &str| headers.iter().find(|it| it.0 == name).map(|it| it.1.clone());
            let disposition = header("content-disposition").unwrap_or_default();
            let own = [
                ("size", Some(flowfile.size().to_string())),
                ("content.type", header("content-type")),
                ("name", parameter(&disposition, "name")),
                ("filename", parameter(&disposition, "filename")),
                ("fragments.sequence.number", Some((parts.len() + 1).to_string())),
            ];
            let own = own.map(|(name, value)| (format!("http.multipart.{name}"), value));
            let headers = headers
                .into_iter()
                .map(|(name, value)| (format!("http.headers.multipart.{name}"), Some(value)));
            let all: Vec<_> = headers.chain(own).collect();
            let changes: Vec<_> =
                all.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect();
            session.change_attributes(&mut flowfile, &changes)?;
            parts.push(flowfile);
        }
        let total = parts.len().to_string();
        for part in &mut parts {
            session.put_attribute(part, "http.multipart.fragments.total.number", &total)?;
        }
        if parts.is_empty() { Err(Refusal::malformed("the form has no parts")) } else { Ok(parts) }
    }
}

impl<R: Read> Read for Form<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.clear == 0 {
            let rest = &self.buffer[self.start..];
            match self.delimiter.find(rest) {
                Some(0) => return Ok(0),
                Some(at) => self.clear = at,
                // The end of the buffer may be the start of a delimiter.
                None => match rest.len().saturating_sub(self.delimiter.needle().len()) {
                    0 => self.more()?,
                    clear => self.clear = clear,
                },
            }
        }
        let count = (&self.buffer[self.start..][..self.clear]).read(out)?;
        (self.start, self.clear) = (self.start + count, self.clear - count);
        Ok(count)
    }
}
