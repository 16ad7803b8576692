//! Remote paths, which are text with `/` between the names.

use stoplog_api::{FlowFile, ProcessError};
use stoplog_kit::Value;
use stoplog_kit::files::confined;

/// A server on Windows also ends a name at a backslash.
const SEPARATORS: &[char] = &['/', '\\'];
/// Linux's `PATH_MAX`. OpenSSH ends the session on a request of 256 KiB.
const LONGEST: usize = 4096;

pub(crate) fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || directory.ends_with('/') { "" } else { "/" };
    format!("{directory}{slash}{name}")
}

/// The directory, which is empty if the path has none, and the name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        parts => parts.unwrap_or(("", path)),
    }
}

/// A directory as a server takes it.
pub(crate) fn or_home(directory: &str) -> &str {
    if directory.is_empty() { "." } else { directory }
}

/// Refuses what could end a command, or a name within the server.
pub(crate) fn check(path: &str) -> Result<(), String> {
    if path.contains(['\r', '\n', '\0']) {
        Err("it has a line break or a NUL".to_owned())
    } else if path.len() > LONGEST {
        Err(format!("it is longer than {LONGEST} bytes"))
    } else {
        Ok(())
    }
}

/// Refuses what would not be a file within its directory.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let climbs = name.split(SEPARATORS).any(|step| step == "..");
    if climbs || name.contains('/') || name.starts_with('\\') || matches!(name, "" | ".") {
        return Err("it is not the plain name of a file".to_owned());
    }
    check(name)
}

/// A property's path, into which no attribute may bring `..`.
pub(crate) fn evaluate(
    name: &str,
    value: &Value,
    flowfile: &FlowFile,
) -> Result<String, ProcessError> {
    let path = confined(name, value, flowfile, SEPARATORS)?;
    check(&path).map_err(|why| ProcessError::property(name, why))?;
    Ok(path)
}
