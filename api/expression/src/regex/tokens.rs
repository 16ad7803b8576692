//! The smallest pieces of a Java pattern.

use crate::cursor::Cursor;

/// The error is what is wrong; the cursor says where.
pub(super) type Step<T> = Result<T, &'static str>;

pub(super) enum Token {
    /// A character that may have a meaning of its own.
    Bare(char),
    Literal(char),
    /// The letter or digit after a backslash, where that does not spell a character.
    Escape(char),
}

pub(super) struct Quantifier {
    pub(super) text: String,
    pub(super) minimum: u32,
    /// How many times the engine writes out what is repeated.
    pub(super) copies: u32,
}

impl Quantifier {
    /// Reads what stands between `{` and `}`.
    pub(super) fn counted(counts: &str) -> Option<Self> {
        let count = |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+'));
        let (low, high) = counts.split_once(',').unwrap_or((counts, ""));
        let minimum = count(low)?;
        let copies = if high.is_empty() { minimum } else { count(high)? };
        (minimum <= copies).then(|| Self { text: format!("{{{counts}}}"), minimum, copies })
    }
}

/// Reads what follows a backslash.
pub(super) fn escape(cursor: &mut Cursor<'_>) -> Step<Token> {
    let code = match cursor.next().ok_or("the pattern ends in a backslash")? {
        't' => Some(0x09),
        'n' => Some(0x0a),
        'f' => Some(0x0c),
        'r' => Some(0x0d),
        'a' => Some(0x07),
        'e' => Some(0x1b),
        'c' => cursor.next().map(|letter| u32::from(letter) ^ 0x40),
        '0' => cursor.take_octal(),
        'x' if cursor.eat("{") => {
            cursor.take_until("}").and_then(|digits| u32::from_str_radix(digits, 16).ok())
        }
        'x' => cursor.take_hex(2),
        'u' => cursor.take_utf16_escape().map(u32::from),
        other if other.is_ascii_alphanumeric() => return Ok(Token::Escape(other)),
        other => Some(other.into()),
    };
    code.and_then(char::from_u32).map(Token::Literal).ok_or("an escape names no character")
}
