//! What can go wrong, when compiling and when evaluating.

use std::fmt;

use stoplog_api::ProcessError;

use crate::limits::{MAX_LENGTH, MAX_NESTING, MAX_PATTERN_MEMORY, MAX_RESULT};

/// Why a property value is not valid Expression Language, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause} (at character {position})")]
pub struct CompileError {
    /// The place in the text, in characters, counted from 1.
    pub position: usize,
    /// What is wrong there.
    pub cause: CompileCause,
}

/// What is wrong with a property value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CompileCause {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("unknown function {name:?}{}", did_you_mean(*.suggestion))]
    UnknownFunction { name: String, suggestion: Option<&'static str> },
    #[error("{function}() {problem}")]
    Misused { function: &'static str, problem: String },
    #[error("parameter {0:?} is not defined")]
    UndefinedParameter(String),
    #[error("parameter {0:?} is sensitive, so it cannot be used inside an expression")]
    SensitiveParameter(String),
    #[error("the value of parameter {name:?} is not valid: {error}")]
    InParameter { name: String, error: Box<CompileError> },
    #[error("the value of sensitive parameter {0:?} is not valid; write each \"${{\" as \"$${{\"")]
    InSensitiveParameter(String),
    #[error("expressions are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("the value is longer than {} MB", MAX_LENGTH >> 20)]
    TooLong,
    #[error("the regular expressions in the value would take more than {} MB", MAX_PATTERN_MEMORY >> 20)]
    PatternsTooLarge,
}

fn did_you_mean(name: Option<&str>) -> String {
    name.map(|name| format!("; did you mean {name}()?")).unwrap_or_default()
}

/// A [`CompileError`] whose place is still a byte offset.
pub(crate) struct Fault {
    pub(crate) offset: usize,
    pub(crate) cause: CompileCause,
}

impl CompileCause {
    pub(crate) fn at(self, offset: usize) -> Fault {
        Fault { offset, cause: self }
    }
}

impl Fault {
    pub(crate) fn locate(self, text: &str) -> CompileError {
        CompileError { position: position(text, self.offset), cause: self.cause }
    }
}

/// The number, from 1, of the character at a byte offset.
pub(crate) fn position(text: &str, offset: usize) -> usize {
    text[..text.floor_char_boundary(offset)].chars().count() + 1
}

/// Why an expression has no result for a FlowFile.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum EvaluationError {
    #[error("{function}(): {cause}")]
    Function { function: &'static str, cause: String },
    #[error("the result would be larger than {} MB", MAX_RESULT >> 20)]
    TooLarge,
    #[error("the expression needs more work than one evaluation may take")]
    TooMuchWork,
    #[error("an expression in a sensitive parameter failed")]
    Sensitive,
}

impl EvaluationError {
    /// This error in the property `name`, as a processor reports it.
    pub fn in_property(self, name: &str) -> ProcessError {
        let is_final = matches!(self, Self::TooLarge | Self::TooMuchWork);
        let error = ProcessError::property(name, self);
        if is_final { ProcessError::OverLimit(error.to_string()) } else { error }
    }
}

/// An [`EvaluationError`] on its way up. It is boxed to keep results small.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Box<EvaluationError>);

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// A failure of the function that is running, which the evaluator then names.
    #[cold]
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        EvaluationError::Function { function: "", cause: cause.to_string() }.into()
    }

    #[cold]
    pub(crate) fn within(mut self, name: &'static str) -> Self {
        if let EvaluationError::Function { function: function @ "", .. } = &mut *self.0 {
            *function = name;
        }
        self
    }
}

impl From<EvaluationError> for Failure {
    #[cold]
    fn from(error: EvaluationError) -> Self {
        Self(Box::new(error))
    }
}

/// Shows the start of a user's text in a message, quoted and on one line.
pub(crate) struct Excerpt<'a>(pub(crate) &'a str);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = &self.0[..self.0.floor_char_boundary(64)];
        write!(f, "{start:?}{}", if start.len() < self.0.len() { "…" } else { "" })
    }
}
