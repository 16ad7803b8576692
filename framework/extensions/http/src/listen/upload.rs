//! A body that is streamed, inflated or unpacked, on a thread and in a session of its own.

use std::io::{self, BufReader, Read};
use std::time::{Duration, Instant};

use flate2::bufread::MultiGzDecoder;
use stoplog_api::package::{PackageFault, PackageReader};
use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::body::BodyReader;
use super::envelope::{Envelope, deliver};
use super::intake::{Intake, Phase, Receipt, verdict};
use super::limits::HEAVY_ATTRIBUTES;
use super::multipart::Form;
use super::refusal::Refusal;

const BLOCK: usize = 64 * 1024;
/// Back pressure is looked at again after this much content.
const PIECE: u64 = 1 << 20;
/// A session is also full when its connection nearly is. A package is not divided before it has
/// this many records or bytes, so that a short one is all or nothing even then.
const LEAST_IN_A_COMMIT: (u64, u64) = (100, 256 * 1024);
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Commits the body. The receipt tells when that is durable.
pub(super) fn store(envelope: &Envelope, body: BodyReader) -> Result<Receipt, Refusal> {
    let intake = &*body.intake.clone();
    let input: Box<dyn Read> = match envelope.is_gzip {
        true => Box::new(BufReader::new(Inflated(MultiGzDecoder::new(body)))),
        false => Box::new(body),
    };
    let (session, filler) = (intake.context.new_session(), Filler::new(intake));
    let mut upload = Upload { intake, envelope, session, filler, committed: 0 };
    let stored = match &envelope.boundary {
        Some(boundary) => upload.take_parts(Form::new(input, boundary, intake.settings.form_size)),
        None if envelope.is_package => upload.unpack(input),
        None => upload.take_whole(input),
    };
    stored.and_then(|()| commit(&mut *upload.session)).map_err(|mut refusal| {
        if let count @ 1.. = upload.committed {
            refusal.message += &format!("; the package's first {count} FlowFiles were taken in");
        }
        refusal
    })
}

struct Upload<'a> {
    intake: &'a Intake,
    envelope: &'a Envelope,
    session: Box<dyn ProcessSession>,
    filler: Filler<'a>,
    /// FlowFiles in earlier commits.
    committed: u64,
}

impl Upload<'_> {
    fn take_whole(&mut self, mut input: impl Read) -> Result<(), Refusal> {
        let flowfile = self.envelope.create(self.intake, &mut *self.session, Vec::new())?;
        self.fill(flowfile, &mut input)
    }

    fn take_parts(&mut self, form: Form<impl Read>) -> Result<(), Refusal> {
        let Self { intake, envelope, session, filler, .. } = self;
        let parts = form.flowfiles(&mut **session, |session, content| {
            let flowfile = envelope.create(intake, session, Vec::new())?;
            filler.fill(session, flowfile, content)
        })?;
        Ok(parts.into_iter().try_for_each(|part| deliver(intake, &mut **session, part))?)
    }

    fn unpack(&mut self, input: impl Read) -> Result<(), Refusal> {
        let (intake, mut count, mut uncommitted) = (self.intake, 0, 0);
        let input = Weighed { input, intake, attributes: Some(0), place: None };
        let mut package = PackageReader::new(input, intake.sizes());
        while let Some(record) = package.next_record()? {
            // Only now that there is more, so that the last commit is never empty.
            let (records, bytes) = LEAST_IN_A_COMMIT;
            if (count - self.committed >= records || uncommitted >= bytes) && self.session.is_full()
            {
                self.session.commit()?;
                (self.committed, uncommitted) = (count, 0);
                self.filler.await_room()?;
            }
            let size = record.size;
            let created = self.envelope.create(intake, &mut *self.session, record.attributes);
            let judged = created.and_then(|flowfile| {
                intake.sizes().check(&flowfile.attributes, size)?;
                Ok(flowfile)
            });
            let flowfile = judged.map_err(|cause| match cause {
                ProcessError::TooLarge(cause) => {
                    package.error(PackageFault::TooLarge(cause)).into()
                }
                cause => Refusal::from(cause),
            })?;
            let attributes = package.get_mut().attributes.take().unwrap_or_default();
            self.fill(flowfile, &mut package)?;
            package.get_mut().attributes = Some(0);
            (count, uncommitted) = (count + 1, uncommitted + attributes + size);
        }
        if count == 0 {
            Err(Refusal::malformed("the FlowFile v3 package is empty"))
        } else {
            Ok(())
        }
    }

    fn fill(&mut self, flowfile: FlowFile, content: &mut impl Read) -> Result<(), Refusal> {
        let flowfile = self.filler.fill(&mut *self.session, flowfile, content)?;
        Ok(deliver(self.intake, &mut *self.session, flowfile)?)
    }
}

/// Streams bodies into content, within the size limit and under back pressure.
pub(super) struct Filler<'a> {
    intake: &'a Intake,
    block: Vec<u8>,
    /// Content since the last look at back pressure.
    in_piece: u64,
}

impl<'a> Filler<'a> {
    pub(super) fn new(intake: &'a Intake) -> Self {
        Self { intake, block: vec![0; BLOCK], in_piece: 0 }
    }

    pub(super) fn fill(
        &mut self,
        session: &mut dyn ProcessSession,
        mut flowfile: FlowFile,
        content: &mut dyn Read,
    ) -> Result<FlowFile, Refusal> {
        let (mut writer, mut size) = (session.new_content()?, 0);
        while let count @ 1.. = content.read(&mut self.block).map_err(Refusal::not_read)? {
            size += count as u64;
            self.intake.sizes().check(&flowfile.attributes, size)?;
            if self.in_piece >= PIECE {
                self.await_room()?;
            }
            self.in_piece += count as u64;
            writer.write_all(&self.block[..count]).map_err(|cause| Refusal::not_stored(&cause))?;
        }
        session.set_content(&mut flowfile, writer.finish()?)?;
        Ok(flowfile)
    }

    /// A sender that is merely faster than the flow is slowed down, not made to start again.
    fn await_room(&mut self) -> Result<(), Refusal> {
        self.in_piece = 0;
        let start = Instant::now();
        while *self.intake.phase.borrow() != Phase::Closing {
            match self.intake.context.back_pressure() {
                None => return Ok(()),
                Some(reason) if start.elapsed() >= self.intake.limits.patience => {
                    return Err(Refusal::unavailable(reason));
                }
                Some(_) => std::thread::sleep(BETWEEN_LOOKS),
            }
        }
        Err(Refusal::stopping())
    }
}

pub(super) fn commit(session: &mut dyn ProcessSession) -> Result<Receipt, Refusal> {
    let (reply, receipt) = oneshot::channel();
    session.on_durable(Box::new(move |durable| drop(reply.send(verdict(durable)))));
    session.commit()?;
    Ok(receipt)
}

/// Tells the decoder's own errors from those of the body beneath it.
struct Inflated(MultiGzDecoder<BodyReader>);

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let malformed = |cause| Refusal::malformed(format!("the body is not valid gzip: {cause}"));
        Ok(self.0.read(buffer).map_err(|cause| cause.downcast().unwrap_or_else(malformed))?)
    }
}

/// Lets a package read very large attributes only once it has a place among the heavy ones.
struct Weighed<'a, R> {
    input: R,
    intake: &'a Intake,
    /// What the current record's attributes have taken; `None` within content.
    attributes: Option<u64>,
    place: Option<OwnedSemaphorePermit>,
}

impl<R: Read> Read for Weighed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.attributes > Some(HEAVY_ATTRIBUTES) && self.place.is_none() {
            let entering = self.intake.enter(&self.intake.heavy_packages);
            self.place = Some(Handle::current().block_on(entering)?);
        }
        let count = self.input.read(buffer)?;
        self.attributes = self.attributes.map(|taken| taken + count as u64);
        Ok(count)
    }
}
