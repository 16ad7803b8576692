//! What keeps an archive from doing harm, or from passing for whole when it is not.

use std::cell::Cell;
use std::io::{self, Read, Write};

use stoplog_api::{ProcessError, PropertyDescriptor as Property};
use stoplog_kit::bad_input;
use stoplog_kit::property::{COUNT, with_default};

const ALWAYS_ALLOWED: u64 = 256 << 20;

pub(crate) const RATIO: Property = with_default(
    "Maximum Inflation Ratio",
    COUNT,
    "1000",
    "The output may have 256 MB, plus this many times the input. NiFi has no such limit.",
);

/// How much more may come out of one FlowFile.
pub(crate) struct Inflation {
    left: Cell<u64>,
    limit: u64,
}

impl Inflation {
    pub(crate) fn new(input: u64, ratio: u64) -> Self {
        let limit = input.saturating_mul(ratio).saturating_add(ALWAYS_ALLOWED);
        Self { left: Cell::new(limit), limit }
    }

    pub(crate) fn of<W>(&self, output: W) -> Inflating<'_, W> {
        Inflating(self, output)
    }
}

pub(crate) struct Inflating<'a, W>(&'a Inflation, pub(crate) W);

impl<W: Write> Write for Inflating<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Inflation { left, limit } = self.0;
        let Some(rest) = left.get().checked_sub(bytes.len() as u64) else {
            let reason = format!(
                "the content inflates to over {limit} bytes, the limit by '{}'",
                RATIO.name
            );
            return Err(io::Error::other(ProcessError::OverLimit(reason)));
        };
        left.set(rest);
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

/// An input whose end must not be reached, for a library that takes a missing end mark for one.
pub(crate) struct Unending<R>(pub(crate) R);

impl<R: Read> Read for Unending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it is cut short")),
            length => Ok(length),
        }
    }
}

/// The steps of an entry's path, without any root. One that climbs is refused, on any system.
pub(crate) fn steps(path: &str) -> Result<Vec<&str>, ProcessError> {
    let steps: Vec<_> = path.split('/').filter(|step| !["", "."].contains(step)).collect();
    if steps.is_empty() || path.contains('\0') || path.split(['/', '\\']).any(|step| step == "..") {
        return Err(bad_input(format!("the name '{path}' does not stay inside the archive")));
    }
    Ok(steps)
}
