//! What keeps an archive from doing harm, or from passing for whole when it is not.

use std::cell::Cell;
use std::io::{self, Read, Write};

use stoplog_api::{FlowFile, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::bad_input;
use stoplog_kit::property::{COUNT, with_default};

const ALWAYS_ALLOWED: u64 = 256 << 20;
const DEEPEST: u64 = 32;
/// A tar is the last to show what it is.
const SIGNATURE: usize = 265;

/// The attribute in which an archive that came out of another has its part of that one's limit.
pub(crate) const SHARE: &str = "stoplog.inflation.share";

pub(crate) const RATIO: Property = with_default(
    "Maximum Inflation Ratio",
    COUNT,
    "1000",
    "The output may have 256 MB, plus this many times the input. Archives that come out of another \
     share that one's limit, through `stoplog.inflation.share`, and may be 32 deep. NiFi has no \
     such limits.",
);

/// How much more may come out of one FlowFile.
pub(crate) struct Inflation {
    left: Cell<u64>,
    limit: u64,
    /// The bytes of input that it counts as, its part of [`ALWAYS_ALLOWED`], and its depth.
    share: [u64; 3],
}

impl Inflation {
    pub(crate) fn new(input: &FlowFile, ratio: u64) -> Self {
        let inherited = || {
            let mut numbers = input.attribute(SHARE)?.split(' ').map(|it| it.parse::<u64>().ok());
            // Once the content has been replaced, the note is about something else.
            numbers.next()?.filter(|size| *size == input.size())?;
            let [bytes, spare, depth] = [numbers.next()??, numbers.next()??, numbers.next()??];
            Some([bytes.min(input.size()), spare.min(ALWAYS_ALLOWED), depth])
        };
        let share = inherited().unwrap_or([input.size(), ALWAYS_ALLOWED, 0]);
        let limit = share[0].saturating_mul(ratio).saturating_add(share[1]);
        Self { left: Cell::new(limit), limit, share }
    }

    pub(crate) fn of<W>(&self, output: W) -> Inflating<'_, W> {
        Inflating(self, output, Vec::new())
    }

    /// The value of [`SHARE`] for an archive that came out, among archives of `total` bytes.
    /// Otherwise a flow that unpacks in a loop would multiply the limit at each level.
    pub(crate) fn share(&self, size: u64, total: u64) -> Result<String, ProcessError> {
        let [bytes, spare, depth] = self.share;
        if depth >= DEEPEST {
            let reason = format!("archives are nested more than {DEEPEST} deep");
            return Err(ProcessError::OverLimit(reason));
        }
        let part = |whole| (u128::from(whole) * u128::from(size)).div_ceil(total.max(1).into());
        Ok(format!("{size} {} {} {}", part(bytes), part(spare), depth + 1))
    }
}

/// An output, with the start of what was written to it.
pub(crate) struct Inflating<'a, W>(&'a Inflation, pub(crate) W, Vec<u8>);

impl<W> Inflating<'_, W> {
    /// Whether what was written can be inflated in its turn.
    pub(crate) fn is_archive(&self) -> bool {
        crate::identify::is_archive(&self.2)
    }
}

impl<W: Write> Write for Inflating<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Inflation { left, limit, .. } = self.0;
        let Some(rest) = left.get().checked_sub(bytes.len() as u64) else {
            let reason = format!(
                "the content inflates to over {limit} bytes, the limit by '{}'",
                RATIO.name
            );
            return Err(io::Error::other(ProcessError::OverLimit(reason)));
        };
        left.set(rest);
        self.2.extend_from_slice(&bytes[..bytes.len().min(SIGNATURE - self.2.len())]);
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
