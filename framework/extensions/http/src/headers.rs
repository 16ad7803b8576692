//! Headers from properties and attributes, and their spelling.

use hyper::HeaderMap;
use hyper::header::{CONNECTION, CONTENT_LENGTH, HeaderName, HeaderValue, TRANSFER_ENCODING};
use stoplog_api::ProcessError;
use stoplog_kit::{Escaped, bad_input};

/// A header's name as it is spelt in `head`, which hyper does not tell.
pub(crate) fn spelling<'a>(head: &'a [u8], lower: &'a str) -> &'a str {
    let lines = head.split(|byte| *byte == b'\n');
    let mut names = lines.filter_map(|line| line.get(..=lower.len())?.strip_suffix(b":"));
    let sent = names.find(|name| name.eq_ignore_ascii_case(lower.as_bytes()));
    sent.and_then(|name| str::from_utf8(name).ok()).unwrap_or(lower)
}

pub(crate) fn name(text: &str) -> Result<HeaderName, ProcessError> {
    text.trim()
        .parse()
        .map_err(|_| bad_input(format!("'{}' cannot be a header's name", Escaped(text))))
}

/// Sets a header, unless it is one of those that frame a message. The error does not show the
/// value, which may be a secret.
pub(crate) fn set(
    headers: &mut HeaderMap,
    name: HeaderName,
    value: &str,
) -> Result<(), ProcessError> {
    let refuse =
        |_| bad_input(format!("the header '{name}' cannot hold a line end or control character"));
    let value = HeaderValue::from_bytes(value.trim().as_bytes()).map_err(refuse)?;
    if ![CONTENT_LENGTH, TRANSFER_ENCODING, CONNECTION].contains(&name) {
        headers.try_insert(name, value).map_err(|_| bad_input("there are too many headers"))?;
    }
    Ok(())
}
