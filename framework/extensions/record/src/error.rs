use std::fmt::{self, Display};
use std::io;

use stoplog_api::ProcessError;
use stoplog_kit::{bad_input, is_input_fault};

/// Why records could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// The fault is in this FlowFile, so it belongs in `failure`. The text gives place and cause.
    #[error("{0}")]
    Invalid(String),
    /// The node failed or one of its limits was reached, which is for the engine to deal with.
    #[error(transparent)]
    Process(ProcessError),
}

impl RecordError {
    /// Puts a place, such as `line 3`, before the cause of an [`Invalid`](Self::Invalid).
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            other @ Self::Process(_) => other,
        }
    }
}

impl From<ProcessError> for RecordError {
    fn from(error: ProcessError) -> Self {
        match error {
            _ if is_input_fault(&error) => Self::Invalid(error.to_string()),
            _ => Self::Process(error),
        }
    }
}

impl From<RecordError> for ProcessError {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Invalid(cause) => bad_input(cause),
            RecordError::Process(error) => error,
        }
    }
}

impl From<io::Error> for RecordError {
    fn from(error: io::Error) -> Self {
        ProcessError::from(error).into()
    }
}

impl From<String> for RecordError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// Shows the start of a user's text, so that it cannot end a log line or steer a terminal.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = self.0.floor_char_boundary(60);
        let more = if end < self.0.len() { "…" } else { "" };
        write!(f, "'{}{more}'", self.0[..end].escape_debug())
    }
}

#[cold]
pub(crate) fn in_field(name: &str, cause: impl Display) -> String {
    format!("field {}: {cause}", Quoted(name))
}
