//! Working on a large FlowFile while another thread infers its schema.
//!
//! The work begins with the schema of the first rows. It counts only if that turns out to be the
//! schema of them all, and is otherwise broken off and done again.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stoplog_api::{FlowFile, ProcessError, ProcessSession};

use crate::{ReaderService, RecordError, RecordReader, Schema, Stream};

/// Below this, a thread costs more than it saves.
const LARGE: u64 = 4 << 20;
const SAMPLE: u64 = 256 << 10;

/// A FlowFile's records.
pub(super) struct Input<'a> {
    reader: &'a ReaderService,
    pub(super) flowfile: &'a FlowFile,
    pub(super) schema: Arc<Schema>,
    /// Set when the work with a guessed schema is of no more use.
    is_futile: Option<Arc<AtomicBool>>,
}

impl Input<'_> {
    pub(super) fn open(
        &self,
        session: &mut dyn ProcessSession,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        let content = match (session.read(self.flowfile)?, self.is_futile.clone()) {
            (content, Some(is_futile)) => Box::new(Stoppable { content, is_futile }),
            (content, None) => content,
        };
        self.reader.open(self.flowfile, &self.schema, content)
    }
}

struct Stoppable {
    content: Stream,
    is_futile: Arc<AtomicBool>,
}

impl BufRead for Stoppable {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.is_futile.load(Relaxed) {
            true => Err(io::Error::other("the reading was broken off")),
            false => self.content.fill_buf(),
        }
    }

    fn consume(&mut self, count: usize) {
        self.content.consume(count);
    }
}

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.content.read(buffer)
    }
}

/// The schema of the first lines, if they are sound by themselves.
fn guess(
    reader: &ReaderService,
    session: &mut dyn ProcessSession,
    flowfile: &FlowFile,
) -> Option<Arc<Schema>> {
    let mut is_from_content = false;
    let schema = reader.schema(flowfile, &mut || {
        let mut sample = Vec::new();
        session.read_range(flowfile, 0..SAMPLE)?.read_to_end(&mut sample)?;
        sample.truncate(memchr::memrchr(b'\n', &sample).unwrap_or(0));
        is_from_content = !sample.is_empty();
        Ok(Box::new(Cursor::new(sample)))
    });
    schema.ok().filter(|_| is_from_content)
}

/// Has `work` done, perhaps twice. It must give the session nothing but content without a FlowFile.
pub(super) fn with_input<T>(
    reader: &ReaderService,
    session: &mut dyn ProcessSession,
    flowfile: &FlowFile,
    mut work: impl FnMut(&mut dyn ProcessSession, &Input<'_>) -> Result<T, RecordError>,
) -> Result<T, RecordError> {
    let input = |schema, is_futile| Input { reader, flowfile, schema, is_futile };
    let Some(guessed) =
        (flowfile.size() >= LARGE).then(|| guess(reader, session, flowfile)).flatten()
    else {
        let schema = reader.schema_in(session, flowfile)?;
        return work(session, &input(schema, None));
    };
    let is_futile = Arc::new(AtomicBool::new(false));
    let mut content = Some(session.read(flowfile)?);
    let infer = || {
        let again = || ProcessError::Misuse("the reader asked for the content twice".to_owned());
        let schema = reader.schema(flowfile, &mut || content.take().ok_or_else(again));
        is_futile.store(!schema.as_ref().is_ok_and(|it| *it == guessed), Relaxed);
        schema
    };
    let (schema, done) = std::thread::scope(|scope| {
        let inferring =
            std::thread::Builder::new().name("infer-schema".into()).spawn_scoped(scope, infer)?;
        let done = work(session, &input(guessed.clone(), Some(is_futile.clone())));
        let schema = inferring.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        schema.map(|schema| (schema, done))
    })?;
    if schema == guessed {
        return done;
    }
    drop(done);
    work(session, &input(schema, None))
}
