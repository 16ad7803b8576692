//! What PutDatabaseRecord and PutSQL share: FlowFiles go into one transaction together, and only
//! one that fails alone goes to `retry` or `failure`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stoplog_api::{
    FlowFile, LogLevel, ProcessError, ProcessSession, PropertyDescriptor as Property,
    RelationshipDescriptor, Transit,
};
use stoplog_kit::property::flag;
use stoplog_kit::{
    Context, Escaped, FAILURE, REASON_ATTRIBUTE, SUCCESS, reject, relationships, uuid,
};

use crate::error::{Error, Fault, Refusal, Result};
use crate::pool::Pool;

const RETRY: &str = "retry";
const LONGEST_MESSAGE: usize = 1024;
/// No more FlowFiles join a transaction once it has this much content.
pub(crate) const SHARED_BYTES: u64 = 4 << 20;

pub(crate) const ROLLBACK: Property = flag(
    "Rollback On Failure",
    false,
    "Whether a FlowFile that fails keeps its place in the queue, and so holds up the others.",
)
.formerly(&["rollback-on-failure"]);

pub(crate) fn routes(_: &[(&str, &str)]) -> Vec<RelationshipDescriptor> {
    relationships(&[
        (SUCCESS, "FlowFiles whose changes are committed."),
        (RETRY, "FlowFiles that met a lock, a timeout or a server that cannot be reached."),
        (FAILURE, "FlowFiles that would fail again."),
    ])
}

pub(crate) struct Sink {
    pub(crate) context: Context,
    pub(crate) pool: Pool,
    keeps_failures: bool,
    /// For an error's message, then for its SQLSTATE and its code if they are wanted.
    attributes: &'static [&'static str],
    /// How many FlowFiles the next transaction may have. Halving it finds the one that fails.
    sharing: AtomicUsize,
    most: usize,
    /// How many FlowFiles are yet to go alone, as a transaction that they shared had to wait or was
    /// lost. Halving would wait again at each step.
    suspects: AtomicUsize,
}

/// The start of an error's message, without secrets.
pub(crate) fn message(context: &Context, refusal: &Refusal) -> String {
    let mut message = context.redact(&refusal.message);
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    message
}

pub(crate) fn put_back(
    session: &mut dyn ProcessSession,
    batch: Vec<FlowFile>,
) -> Result<(), ProcessError> {
    batch.into_iter().try_for_each(|flowfile| session.put_back(flowfile))
}

impl Sink {
    pub(crate) fn new(
        context: &Context,
        pool: &Property,
        most: usize,
        attributes: &'static [&'static str],
    ) -> Result<Self, ProcessError> {
        Ok(Self {
            context: context.clone(),
            pool: Pool::of(&**context, pool.name)?,
            keeps_failures: context.get(ROLLBACK.name)?,
            attributes,
            sharing: AtomicUsize::new(most),
            most,
            suspects: AtomicUsize::new(0),
        })
    }

    /// How many FlowFiles to take.
    pub(crate) fn sharing(&self) -> usize {
        if self.suspects.load(Relaxed) > 0 { 1 } else { self.sharing.load(Relaxed) }
    }

    /// Routes the FlowFiles of a transaction. Unless they `belong_together`, each has its own fate.
    pub(crate) fn settle(
        &self,
        session: &mut dyn ProcessSession,
        (batch, belong_together): (Vec<FlowFile>, bool),
        outcome: Result<()>,
    ) -> Result<(), ProcessError> {
        _ = self.suspects.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        let refusal = match outcome {
            Ok(()) => return self.succeed(session, batch),
            Err(Error::Node(error)) => return Err(*error),
            Err(Error::Refused(refusal)) => refusal,
        };
        match refusal.fault {
            _ if batch.len() == 1 || belong_together => return self.fail(session, batch, &refusal),
            Fault::Irreversible => return self.fail(session, batch, &refusal),
            Fault::Permanent => self.sharing.store(batch.len() / 2, Relaxed),
            Fault::Transient | Fault::Slow | Fault::Unreachable => {
                self.suspects.store(batch.len(), Relaxed);
                self.log(&batch, "will be tried alone", &message(&self.context, &refusal));
            }
        }
        put_back(session, batch)
    }

    fn log(&self, batch: &[FlowFile], fate: &str, message: &str) {
        let others = match batch.len() {
            0 | 1 => String::new(),
            count => format!(", like {} more", count - 1),
        };
        let (uuid, cause) = (batch.first().map_or("", uuid), Escaped(message));
        self.context.log(LogLevel::Error, &format_args!("FlowFile {uuid} {fate}{others}: {cause}"));
    }

    fn succeed(
        &self,
        session: &mut dyn ProcessSession,
        batch: Vec<FlowFile>,
    ) -> Result<(), ProcessError> {
        self.sharing.store(self.sharing.load(Relaxed).saturating_mul(2).min(self.most), Relaxed);
        for mut flowfile in batch {
            if flowfile.attribute(self.attributes[0]).is_some() {
                let names = self.attributes.iter().chain([&REASON_ATTRIBUTE]);
                let outdated = Vec::from_iter(names.map(|name| (*name, None)));
                session.change_attributes(&mut flowfile, &outdated)?;
            }
            session.report(&flowfile, Transit::Send, &self.pool.address().shown);
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }

    fn fail(
        &self,
        session: &mut dyn ProcessSession,
        batch: Vec<FlowFile>,
        refusal: &Refusal,
    ) -> Result<(), ProcessError> {
        let (message, code) =
            (message(&self.context, refusal), refusal.code.map(|it| it.to_string()));
        if self.keeps_failures || refusal.fault == Fault::Unreachable {
            self.context.yield_now();
        }
        if self.keeps_failures {
            self.log(&batch, "stays in its queue", &message);
            return put_back(session, batch);
        }
        let is_hopeless = matches!(refusal.fault, Fault::Permanent | Fault::Irreversible);
        if !is_hopeless {
            self.log(&batch, "goes to retry", &message);
        }
        let values = [Some(&*message), refusal.state.as_deref(), code.as_deref()];
        let changes = Vec::from_iter(self.attributes.iter().copied().zip(values));
        for mut flowfile in batch {
            session.change_attributes(&mut flowfile, &changes)?;
            if is_hopeless {
                reject(&*self.context, session, flowfile, &message)?;
            } else {
                session.penalize(&mut flowfile);
                session.transfer(flowfile, RETRY)?;
            }
        }
        Ok(())
    }
}
