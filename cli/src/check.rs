//! What the commands that check files have in common: their output and their exit codes.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};

/// As with `diff`: 0 if all checks passed, 2 if one could not be made, and otherwise 1.
pub(crate) fn exit_code(checks: impl IntoIterator<Item = Result<bool>>) -> ExitCode {
    let codes = checks
        .into_iter()
        .map(|check| check.inspect_err(crate::report).map_or(2, |passed| u8::from(!passed)));
    ExitCode::from(codes.max().unwrap_or(0))
}

/// Writes to standard output. A reader that has seen enough, such as `head`, changes no verdict.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match std::io::stdout().write_all(text.to_string().as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}
