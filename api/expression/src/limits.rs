//! The limits that keep compiling and evaluating bounded.

use crate::error::{EvaluationError, Outcome};

/// The longest property value that compiles, in bytes, with its parameters filled in.
pub const MAX_LENGTH: usize = 4 << 20;
/// How deeply expressions may nest.
pub const MAX_NESTING: usize = 64;
/// The largest text that an expression or any step of it may make, in bytes.
pub const MAX_RESULT: usize = 16 << 20;

/// The most regular expressions, date patterns and the like in one property value.
pub(crate) const MAX_PATTERNS: usize = 4096;
/// The work of one evaluation, in bytes handled. Loops and `evaluateELString` can multiply.
pub(crate) const MAX_WORK: usize = 1 << 30;
/// The work of a step, beside the bytes of its result.
pub(crate) const STEP_WORK: usize = 64;

/// The work of compiling a pattern or an expression that was only known at evaluation.
pub(crate) fn compile_work(text: &str) -> usize {
    (64 << 10) + 128 * text.len()
}

/// Refuses a result before it is made.
#[inline]
pub(crate) fn check_size(bytes: usize) -> Outcome<()> {
    if bytes > MAX_RESULT { Err(EvaluationError::TooLarge.into()) } else { Ok(()) }
}

/// Appends to a result, unless that makes it too large.
#[inline]
pub(crate) fn push(result: &mut String, text: &str) -> Outcome<()> {
    check_size(result.len() + text.len())?;
    result.push_str(text);
    Ok(())
}
