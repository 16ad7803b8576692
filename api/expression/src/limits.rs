//! The limits that keep compiling and evaluating bounded.

use std::borrow::Cow;

use crate::error::{EvaluationError, Outcome};
use crate::value::Value;

/// The longest property value that compiles, in bytes, with its parameters filled in.
pub const MAX_LENGTH: usize = 4 << 20;
/// How deeply expressions may nest.
pub const MAX_NESTING: usize = 64;
/// The largest text that an expression or any step of it may make, in bytes.
pub const MAX_RESULT: usize = 16 << 20;

/// The estimated size of all the compiled regular expressions of one property value.
pub(crate) const MAX_PATTERN_MEMORY: usize = 64 << 20;
/// The work of one evaluation, in bytes handled. Loops and `evaluateELString` can multiply.
pub(crate) const MAX_WORK: usize = 1 << 30;
/// The work of a step, beside the bytes of its result.
pub(crate) const STEP_WORK: usize = 64;

/// New text counts eightfold, so that one evaluation makes at most 128 MB of it.
#[inline]
pub(crate) fn step_work(result: &Value<'_>) -> usize {
    STEP_WORK
        + result.size_hint() * if matches!(result, Value::Text(Cow::Owned(_))) { 8 } else { 1 }
}

/// The work of compiling text that was only known at evaluation, into patterns of this size.
pub(crate) fn compile_work(text: &str, pattern_size: usize) -> usize {
    256 * text.len() + 8 * pattern_size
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
