//! Putting the results of expressions into SQL or RecordPath, so that they stay data.

use std::borrow::Cow;

use stoplog_api::{FlowFile, PropertyValue, Subject, ValuePart};

use crate::RecordError;
use crate::error::Quoted;
use crate::model::number::Syntax;

/// How a language writes a quote inside quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escaping {
    Doubled,
    Backslash,
}

/// Inside quotes a result is escaped, and outside them it must be a number or a word. A value
/// that is one expression and nothing else is taken whole, as its author means it to be.
pub(crate) fn splice<'a>(
    value: &'a dyn PropertyValue,
    flowfile: &'a FlowFile,
    escaping: Escaping,
) -> Result<Cow<'a, str>, RecordError> {
    if let Some(constant) = value.constant() {
        return Ok(constant.into());
    }
    let mut parts = value.parts(Subject::of(flowfile))?;
    parts.retain(|part| !matches!(part, ValuePart::Written(text) if text.is_empty()));
    let is_written =
        |part: &ValuePart<'_>| matches!(part, ValuePart::Written(it) if !it.trim().is_empty());
    let is_whole = !parts.iter().any(is_written);
    let (mut text, mut quote, mut is_escaped) = (String::new(), None, false);
    for part in parts {
        match (part, quote) {
            (ValuePart::Written(written), _) => {
                for character in written.chars() {
                    match quote {
                        _ if std::mem::take(&mut is_escaped) => {}
                        Some(open) if character == open => quote = None,
                        Some(_) => {
                            is_escaped = character == '\\' && escaping == Escaping::Backslash
                        }
                        None => quote = Some(character).filter(|it| "'\"`".contains(*it)),
                    }
                }
                text += written;
            }
            (ValuePart::Evaluated(result), Some(open)) => {
                for character in result.chars() {
                    text.extend(match escaping {
                        Escaping::Doubled => (character == open).then_some(open),
                        Escaping::Backslash => [open, '\\'].contains(&character).then_some('\\'),
                    });
                    text.push(character);
                }
            }
            (ValuePart::Evaluated(result), None) => {
                let is_word = result.chars().all(|it| it.is_alphanumeric() || it == '_');
                if !(is_whole || is_word || Syntax::of(&result).is_some()) {
                    let advice = "put the expression in quotes, or make it the whole value";
                    return Err(format!(
                        "{} is neither a number nor a word; {advice}",
                        Quoted(&result)
                    )
                    .into());
                }
                // Two minus signs would begin a comment.
                text.extend((text.ends_with('-') && result.starts_with('-')).then_some(' '));
                text += &result;
            }
        }
    }
    Ok(text.into())
}
