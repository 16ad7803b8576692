//! What can go wrong, sorted by what is to be done about it.

use std::fmt::Display;
use std::time::Duration;

use stoplog_api::ProcessError;
use stoplog_kit::is_input_fault;
use stoplog_record::RecordError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The same statement with the same values would fail again.
    Permanent,
    /// Some of the work could not be undone, so doing it again would repeat that.
    Irreversible,
    /// A lock, a deadlock, or a server that is short of something.
    Transient,
    /// The statement ran out of time.
    Slow,
    /// There is no connection, so no other FlowFile would fare better.
    Unreachable,
}

/// Why the work on a FlowFile was not done.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) fault: Fault,
    pub(crate) message: String,
    /// The SQLSTATE.
    pub(crate) state: Option<String>,
    /// The database's own number for the error.
    pub(crate) code: Option<i32>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// For the engine to deal with.
    #[error(transparent)]
    Node(Box<ProcessError>),
}

impl Error {
    pub(crate) fn new(fault: Fault, message: impl Display) -> Self {
        Refusal { fault, message: message.to_string(), state: None, code: None }.into()
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(Fault::Permanent, message)
    }

    pub(crate) fn lost(cause: impl Display) -> Self {
        Self::new(Fault::Unreachable, format_args!("the connection was lost: {cause}"))
    }

    pub(crate) fn closed() -> Self {
        Self::lost("the server closed it")
    }

    pub(crate) fn silent(waited: Duration) -> Self {
        Self::new(Fault::Slow, format_args!("the server has not answered for {waited:?}"))
    }

    pub(crate) fn has_state(&self, state: &str) -> bool {
        matches!(self, Self::Refused(it) if it.state.as_deref() == Some(state))
    }

    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Self::Refused(it) if it.fault == Fault::Permanent)
    }

    /// Puts a place, such as `line 3`, before the cause.
    pub(crate) fn at(mut self, place: impl Display) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.message = format!("{place}: {}", refusal.message);
        }
        self
    }

    pub(crate) fn with_fault(mut self, fault: Fault) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.fault = fault;
        }
        self
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<String> for Error {
    fn from(cause: String) -> Self {
        Self::invalid(cause)
    }
}

impl From<ProcessError> for Error {
    fn from(error: ProcessError) -> Self {
        if is_input_fault(&error) { Self::invalid(error) } else { Self::Node(Box::new(error)) }
    }
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        ProcessError::from(error).into()
    }
}
