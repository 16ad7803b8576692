use std::error::Error;
use std::io;

use crate::TooLarge;

/// Why a processor, a service or a process session could not do its work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProcessError {
    /// A property's value cannot be used.
    #[error("property '{name}': {reason}")]
    Property {
        /// The property.
        name: String,
        /// What is wrong with its value.
        reason: String,
    },
    /// A FlowFile is over a size limit.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The work on a FlowFile is over some other limit. As with [`TooLarge`](Self::TooLarge),
    /// trying again cannot help, so the engine sends it to `failure` or to the dead letters.
    #[error("{0}")]
    OverLimit(String),
    /// Reading or writing a stream failed.
    #[error(transparent)]
    Io(io::Error),
    /// There is no room on disk for this flow just now. The work can be done again later.
    #[error("{0}")]
    NoRoom(String),
    /// Stored content is not what was written, so trying again cannot help.
    #[error("{0}")]
    Damaged(String),
    /// One of the node's repositories failed.
    #[error(transparent)]
    Repository(Box<dyn Error + Send + Sync>),
    /// The session was used against its contract, which is a fault in the processor.
    #[error("{0}")]
    Misuse(String),
    /// Another session changed state that this one had read. The work can be done again.
    #[error("the state '{0}' was changed by another task")]
    StateConflict(String),
    /// The session was rolled back, so its work did not happen.
    #[error("the process session was rolled back")]
    RolledBack,
    /// The processor was terminated, and its sessions can do nothing more.
    #[error("the processor was terminated")]
    Terminated,
    /// Any other failure, in words for the operator.
    #[error("{0}")]
    Failed(String),
}

impl ProcessError {
    /// A [`Property`](Self::Property) error.
    pub fn property(name: &str, reason: impl ToString) -> Self {
        Self::Property { name: name.to_owned(), reason: reason.to_string() }
    }

    /// A [`Repository`](Self::Repository) error.
    pub fn repository(cause: impl Error + Send + Sync + 'static) -> Self {
        Self::Repository(Box::new(cause))
    }
}

/// Recovers the error with which a session's stream failed.
impl From<io::Error> for ProcessError {
    fn from(error: io::Error) -> Self {
        (error.downcast::<Self>())
            .or_else(|error| error.downcast::<TooLarge>().map(Self::TooLarge))
            .unwrap_or_else(Self::Io)
    }
}
