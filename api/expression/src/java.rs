//! Text and numbers as Java treats them, where NiFi's results depend on it.

use std::fmt::Write;

use crate::value::Number;

/// Removes spaces and ASCII control characters from both ends.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// Whether there is only white space, which for Java excludes the no-break spaces.
pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(|character| match character {
        '\u{1c}'..='\u{1f}' => true,
        '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
        other => other.is_whitespace(),
    })
}

/// The length in UTF-16 units.
pub(crate) fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// The byte offset after so many UTF-16 units. A character is never split: it counts as passed.
pub(crate) fn offset(text: &str, units: usize) -> Option<usize> {
    if text.get(..units).is_some_and(str::is_ascii) {
        return Some(units);
    }
    let mut passed = 0;
    for (offset, character) in text.char_indices() {
        if passed >= units {
            return Some(offset);
        }
        passed += character.len_utf16();
    }
    (passed >= units).then_some(text.len())
}

pub(crate) fn equals_ignoring_case(a: &str, b: &str) -> bool {
    fn fold(character: char) -> char {
        let mut upper = character.to_uppercase();
        let upper = if upper.len() == 1 { upper.next() } else { None }.unwrap_or(character);
        upper.to_lowercase().next().unwrap_or(upper)
    }
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().map(fold).eq(b.chars().map(fold))
}

/// Reads a whole or decimal number, in base 10 or, after `0x`, in base 16.
pub(crate) fn parse_number(text: &str) -> Option<Number> {
    if let Ok(whole) = text.parse() {
        return Some(Number::Whole(whole));
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if let Some(hex) = unsigned.strip_prefix("0x").or_else(|| unsigned.strip_prefix("0X")) {
        if let Some((digits, exponent)) = hex.split_once(['p', 'P']) {
            return Some(Number::Decimal(f64::from(sign) * hex_decimal(digits, exponent)?));
        }
        let magnitude = u64::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'))?;
        return (i128::from(sign) * i128::from(magnitude)).try_into().ok().map(Number::Whole);
    }
    // Rust also reads "inf", "5." and "1e3", which NiFi takes for text.
    let is_numeral =
        unsigned.contains('.') && unsigned.ends_with(|last: char| last.is_ascii_digit());
    if !is_numeral && !matches!(unsigned, "Infinity" | "NaN") {
        return None;
    }
    text.parse().ok().map(Number::Decimal)
}

fn hex_decimal(digits: &str, exponent: &str) -> Option<f64> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(16));
    let first = f64::from(digits.next()??);
    let mantissa = digits.try_fold(first, |sum, digit| Some(sum * 16.0 + f64::from(digit?)))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(mantissa * exponent.exp2())
}

/// Appends a number as `Double.toString` writes it.
pub(crate) fn write_double(number: f64, out: &mut String) {
    let start = out.len();
    if number.is_nan() {
        return out.push_str("NaN");
    } else if number.is_infinite() {
        return out.push_str(if number < 0.0 { "-Infinity" } else { "Infinity" });
    } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        _ = write!(out, "{number}");
    } else {
        _ = write!(out, "{number:E}");
    }
    if !out[start..].contains('.') {
        let end_of_digits = out[start..].find('E').map_or(out.len(), |at| start + at);
        out.insert_str(end_of_digits, ".0");
    }
}
