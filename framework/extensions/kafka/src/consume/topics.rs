//! The topics of a subscription, as the client wants them.

use stoplog_api::ProcessError;
use stoplog_kit::Pattern;

use super::properties::{TOPIC_FORMAT, TOPICS};
use crate::form::Form;

const UNKNOWN: &str =
    r"Kafka's client knows no '(?' but '(?:', no nested brackets, and no escapes but \d \w \. \-";

pub(super) fn read(form: Form<'_>) -> Result<Vec<String>, ProcessError> {
    let text = form.get::<String>(&TOPICS)?;
    if form.get::<String>(&TOPIC_FORMAT)? == "pattern" {
        Pattern::check(&text).map_err(|cause| form.refuse(&TOPICS, cause))?;
        return Ok(vec![to_posix(text.trim()).ok_or_else(|| form.refuse(&TOPICS, UNKNOWN))?]);
    }
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
    Ok(names.map(Into::into).collect())
}

/// A Java pattern for whole names as a POSIX one, in which a backslash means something else.
fn to_posix(java: &str) -> Option<String> {
    let java = java.replace("(?:", "(");
    let (mut posix, mut rest) = (String::from("^("), java.chars());
    // Within brackets, what must come last so as to mean itself.
    let mut closing = None::<&str>;
    while let Some(next) = rest.next() {
        match (next, closing) {
            ('\\', _) => match (rest.next()?, closing) {
                ('d', None) => posix += "[0-9]",
                ('d', Some(_)) => posix += "0-9",
                ('w', None) => posix += "[[:alnum:]_]",
                ('w', Some(_)) => posix += "[:alnum:]_",
                ('-', Some(_)) => closing = Some("-]"),
                (plain @ ('-' | '_'), _) | (plain @ '.', Some(_)) => posix.push(plain),
                ('.', None) => posix += "\\.",
                _ => return None,
            },
            ('-', Some(_))
                if rest.as_str().starts_with([']', '\\']) || posix.ends_with(['_', '[']) =>
            {
                closing = Some("-]");
            }
            (']', Some(end)) => (posix, closing) = (posix + end, None),
            ('[' | '&', Some(_)) => return None,
            ('(', None) if rest.as_str().starts_with('?') => return None,
            ('[', None) => (posix, closing) = (posix + "[", Some("]")),
            _ => posix.push(next),
        }
    }
    Some(posix + ")$")
}

#[cfg(test)]
mod tests {
    use super::to_posix;

    #[test]
    fn a_pattern_keeps_its_meaning_or_is_refused() {
        for (java, posix) in [
            (r"a\.\d+|(?:b\-\w)", r"^(a\.[0-9]+|(b-[[:alnum:]_]))$"),
            (r"[\w-.]+[^a-c\-\d][.-]", r"^([[:alnum:]_.-]+[^a-c0-9-][.-])$"),
        ] {
            assert_eq!(to_posix(java).as_deref(), Some(posix));
        }
        for java in [r"(?!a).*", r"(?i)a", r"\D", r"[a-z&&[^b]]"] {
            assert_eq!(to_posix(java), None, "{java}");
        }
    }
}
