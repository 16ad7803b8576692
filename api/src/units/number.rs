use super::Cause;

/// A decimal number as it was typed, so that no digit is lost to floating point.
pub(super) struct Number<'a> {
    /// Digits, and commas between thousands.
    whole: &'a str,
    fraction: &'a str,
}

/// Splits `1,024.5 MB` into its number and its unit.
pub(super) fn split(text: &str) -> Result<(Number<'_>, &str), Cause> {
    let text = text.trim();
    if text.starts_with(['-', '\u{2212}']) {
        return Err(Cause::Negative);
    }
    let end = text.find(|c: char| !matches!(c, '0'..='9' | '.' | ',')).unwrap_or(text.len());
    let (number, unit) = (&text[..end], text[end..].trim_start());
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !number.contains(|c: char| c.is_ascii_digit()) || unit.contains(|c: char| c.is_ascii_digit())
    {
        return Err(Cause::NoNumber);
    }
    if fraction.contains(',') || !commas_group_thousands(whole) {
        return Err(Cause::AmbiguousComma);
    }
    if fraction.contains('.') {
        return Err(Cause::NoNumber);
    }
    if unit.is_empty() {
        return Err(Cause::NoUnit);
    }
    Ok((Number { whole, fraction }, unit))
}

fn commas_group_thousands(whole: &str) -> bool {
    whole.split_once(',').is_none_or(|(first, rest)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest.split(',').all(|group| group.len() == 3)
    })
}

impl Number<'_> {
    /// The product, cut to a whole number as NiFi cuts it.
    pub(super) fn times(&self, factor: u64) -> Result<u128, Cause> {
        let factor = u128::from(factor);
        let part = digits(self.fraction).rev().fold(0, |carry, d| (d * factor + carry) / 10);
        let product = digits(self.whole)
            .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))
            .and_then(|whole| whole.checked_mul(factor)?.checked_add(part))
            .ok_or(Cause::TooLarge)?;
        if product == 0 && digits(self.fraction).any(|digit| digit != 0) {
            return Err(Cause::TooSmall);
        }
        Ok(product)
    }
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = u128> {
    text.chars().filter_map(|c| c.to_digit(10)).map(u128::from)
}
