//! Takes a component's secrets out of what it says, as a library's error may quote a password.

use std::io;
use std::sync::Arc;

use stoplog_api::{ProcessError, ProcessSession, Processor, ProcessorFactory};

const MASK: &str = "********";

/// The secrets of a component and of its services, the longest first.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Arc<[Arc<str>]>);

struct Redacted(Box<dyn Processor>, Redactor);

impl Redactor {
    pub(crate) fn new<'a>(
        own: impl Iterator<Item = &'a str>,
        of_services: impl Iterator<Item = &'a Self>,
    ) -> Self {
        let forms = |secret: &str| {
            let quoted = format!("{secret:?}");
            [secret, secret.trim(), &quoted[1..quoted.len() - 1]].map(Arc::<str>::from)
        };
        let inherited = of_services.flat_map(|service| service.0.iter().cloned());
        let mut all: Vec<_> = own.flat_map(forms).chain(inherited).collect();
        all.retain(|secret| !secret.trim().is_empty());
        all.sort_unstable_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        all.dedup();
        Self(all.into())
    }

    pub(crate) fn text(&self, text: impl ToString) -> String {
        self.0.iter().fold(text.to_string(), |text, secret| text.replace(&**secret, MASK))
    }

    /// Only the kinds that a component words itself; the engine acts on the others' kinds.
    pub(crate) fn error(&self, error: ProcessError) -> ProcessError {
        match error {
            ProcessError::Property { name, reason } => {
                ProcessError::Property { name, reason: self.text(reason) }
            }
            ProcessError::Failed(text) => ProcessError::Failed(self.text(text)),
            ProcessError::Io(cause) if self.text(&cause) != cause.to_string() => {
                ProcessError::Io(io::Error::new(cause.kind(), self.text(cause)))
            }
            other => other,
        }
    }

    /// Starts the same processor, with its errors redacted.
    pub(crate) fn guard(&self, start: Arc<ProcessorFactory>) -> Arc<ProcessorFactory> {
        if self.0.is_empty() {
            return start;
        }
        let redactor = self.clone();
        Arc::new(move |context| match start(context) {
            Ok(processor) => Ok(Box::new(Redacted(processor, redactor.clone()))),
            Err(cause) => Err(redactor.error(cause)),
        })
    }
}

impl Processor for Redacted {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        self.0.on_trigger(session).map_err(|cause| self.1.error(cause))
    }

    fn on_stop(&self) {
        self.0.on_stop();
    }
}
