//! What a match is replaced with.

use std::borrow::Cow;

use stoplog_api::ValuePart;

pub(super) enum Token<'a> {
    Text(Cow<'a, str>),
    Group(usize),
}

/// The longest run of these digits that numbers a group, and its length.
fn group_number(text: &str, groups: usize) -> Option<(usize, usize)> {
    let numbers = text.bytes().take_while(u8::is_ascii_digit).scan(0, |number, digit| {
        *number = *number * 10 + usize::from(digit - b'0');
        (*number <= groups).then_some(*number)
    });
    numbers.zip(1..).last()
}

/// In the author's text `$1` is a group and a backslash protects the next character. As in NiFi,
/// neither is special if the text has a `$` before something other than a digit.
pub(super) fn tokens(parts: Vec<ValuePart<'_>>, groups: usize) -> Vec<Token<'_>> {
    let has_plain_dollar = |text: &str| {
        memchr::memchr_iter(b'$', text.as_bytes())
            .any(|at| text.as_bytes().get(at + 1).is_some_and(|it| !it.is_ascii_digit()))
    };
    let is_plain =
        parts.iter().any(|part| matches!(part, ValuePart::Written(text) if has_plain_dollar(text)));
    let mut tokens = Vec::new();
    for part in parts {
        let mut rest = match part {
            ValuePart::Written(text) => text,
            ValuePart::Evaluated(text) => {
                tokens.push(Token::Text(text));
                continue;
            }
        };
        while let Some(at) = memchr::memchr2(b'$', b'\\', rest.as_bytes()).filter(|_| !is_plain) {
            tokens.push(Token::Text(rest[..at].into()));
            let (sign, after) = rest[at..].split_at(1);
            let (token, length) = match (sign, group_number(after, groups), after.chars().next()) {
                ("$", Some((number, length)), _) => (Token::Group(number), length),
                ("\\", _, Some(next)) => {
                    (Token::Text(after[..next.len_utf8()].into()), next.len_utf8())
                }
                _ => (Token::Text(sign.into()), 0),
            };
            tokens.push(token);
            rest = &after[length..];
        }
        tokens.push(Token::Text(rest.into()));
    }
    tokens.retain(|token| !matches!(token, Token::Text(text) if text.is_empty()));
    tokens
}
