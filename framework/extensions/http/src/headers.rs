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

/// The parameter `name` of a header such as `form-data; name="a"; filename="b;c"`.
pub(crate) fn parameter(header: &str, name: &str) -> Option<String> {
    let mut rest = header.split_once(';')?.1;
    loop {
        let (key, after) = rest.split_once('=')?;
        let mut value = String::new();
        rest = match after.trim_start().strip_prefix('"') {
            Some(quoted) => {
                let mut characters = quoted.chars();
                loop {
                    match characters.next()? {
                        '"' => break characters.as_str(),
                        // Any other backslash is part of a Windows path.
                        '\\' if characters.as_str().starts_with('"') => {
                            value.extend(characters.next())
                        }
                        other => value.push(other),
                    }
                }
            }
            None => {
                let (plain, rest) = after.split_at(after.find(';').unwrap_or(after.len()));
                value += plain.trim();
                rest
            }
        };
        if key.rsplit(';').next()?.trim().eq_ignore_ascii_case(name) {
            return Some(value);
        }
    }
}
