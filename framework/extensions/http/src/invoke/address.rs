//! A request's URL, in which the results of expressions stay in their places.

use percent_encoding::percent_decode_str;
use stoplog_api::{FlowFile, ProcessError, Subject, ValuePart};
use stoplog_kit::Value;
use url::Url;

use super::settings::{URL, USERNAME};

pub(super) fn check(url: Url) -> Result<Url, String> {
    if !["http", "https"].contains(&url.scheme()) {
        return Err("it must begin with http:// or https://".to_owned());
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("credentials belong in '{}', not in the URL", USERNAME.name));
    }
    Ok(url)
}

pub(super) fn parse(text: &str) -> Result<Url, String> {
    Url::parse(text.trim()).map_err(|cause| format!("it is not a URL: {cause}")).and_then(check)
}

pub(super) fn evaluate(value: &Value, flowfile: Option<&FlowFile>) -> Result<Url, ProcessError> {
    let refuse = |cause| ProcessError::property(URL.name, cause);
    let (parts, mut url) =
        (value.parts(Subject { flowfile, ..Subject::default() })?, String::new());
    for (at, part) in parts.iter().enumerate() {
        match (part, parts.get(at + 1)) {
            (ValuePart::Written(text), _) => url += text,
            (ValuePart::Evaluated(text), Some(ValuePart::Written(next))) => {
                append(&mut url, text, next.trim()).map_err(refuse)?;
            }
            (ValuePart::Evaluated(text), _) => append(&mut url, text, "").map_err(refuse)?,
        }
    }
    parse(&url).map_err(refuse)
}

/// Adds a result that is followed by the written text `next`. Flows put whole URLs, paths and
/// queries in attributes, and encode them themselves, so only what would undo the written text is
/// encoded or refused.
fn append(url: &mut String, result: &str, next: &str) -> Result<(), String> {
    // The parser would drop these.
    let mut result = result.replace(['\t', '\r', '\n'], "");
    let after_scheme = url.split_once("://").map(|(_, rest)| rest);
    match after_scheme.map(|rest| (rest, rest.split_once('?'))) {
        None => {}
        Some((_, Some((_, query)))) => {
            let is_value = query.rsplit('&').next().is_some_and(|pair| pair.contains('='));
            result = result.replace('#', "%23").replace('&', if is_value { "%26" } else { "&" });
        }
        Some((rest, None)) if rest.contains('/') || !rest.is_empty() && result.starts_with('/') => {
            result = result.replace('#', "%23").replace('\\', "%5C");
            if !next.is_empty() && !next.starts_with('&') {
                result = result.replace('?', "%3F");
            }
            let mut segments = result.split('?').take(1).flat_map(|path| path.split('/'));
            if segments.any(|segment| percent_decode_str(segment).eq(*b"..")) {
                return Err("an expression puts '..' in its path".to_owned());
            }
        }
        Some(_) if next.starts_with(['.', '-', ':']) && result.contains(['/', '\\', '?', '#']) => {
            return Err("an expression ends its host too soon".to_owned());
        }
        Some(_) => {}
    }
    *url += &result;
    Ok(())
}
