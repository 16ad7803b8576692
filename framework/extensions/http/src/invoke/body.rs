//! A request's body.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame, SizeHint};
use parking_lot::Mutex;

const BLOCK: u64 = 64 * 1024;

/// Where a failure to read the content is left, since it is the node's and not the server's.
pub(super) type ReadFailure = Arc<Mutex<Option<io::Error>>>;

pub(super) struct Outgoing {
    pub(super) reader: Box<dyn Read + Send>,
    /// What is left of it, if that is told.
    pub(super) length: Option<u64>,
    pub(super) failure: ReadFailure,
    /// Set once the last of it has been asked for.
    pub(super) is_over: Arc<AtomicBool>,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { reader, length, failure, is_over } = self.get_mut();
        let wanted = length.unwrap_or(BLOCK).min(BLOCK);
        let mut block = Vec::with_capacity(wanted as usize);
        Poll::Ready(match reader.take(wanted).read_to_end(&mut block) {
            Ok(count) => {
                *length = length.map(|left| left - count as u64);
                is_over.store(length.map_or(count == 0, |left| left == 0), Relaxed);
                (count > 0).then(|| Ok(Frame::data(block.into())))
            }
            Err(cause) => Some(Err(failure.lock().insert(cause).kind().into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.length == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// A multipart form, as the text before and after the content.
pub(super) struct Form {
    boundary: String,
    pub(super) before: String,
}

impl Form {
    pub(super) fn new() -> Self {
        Self { boundary: uuid::Uuid::new_v4().to_string(), before: String::new() }
    }

    pub(super) fn content_type(&self) -> String {
        format!("multipart/form-data; boundary={}", self.boundary)
    }

    /// Begins a part, whose content comes next.
    pub(super) fn part(&mut self, name: &str, filename: Option<&str>, content_type: Option<&str>) {
        // As browsers do it.
        let escape =
            |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        let line_end = if self.before.is_empty() { "" } else { "\r\n" };
        let filename =
            filename.map(|it| format!("; filename=\"{}\"", escape(it))).unwrap_or_default();
        let content_type =
            content_type.map(|it| format!("Content-Type: {it}\r\n")).unwrap_or_default();
        self.before += &format!(
            "{line_end}--{}\r\nContent-Disposition: form-data; name=\"{}\"{filename}\r\n{content_type}\r\n",
            self.boundary,
            escape(name),
        );
    }

    pub(super) fn after(&self) -> String {
        format!("\r\n--{}--\r\n", self.boundary)
    }
}
