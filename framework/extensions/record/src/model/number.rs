//! Decimal numbers of any length, handled as digits so that none is rounded.

use std::cmp::Ordering;

use compact_str::format_compact;

use super::Text;

/// The most digits that a number is expanded to.
pub(crate) const MOST_DIGITS: u32 = 1000;

/// The parts of a number in JSON's syntax.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Syntax {
    /// The bytes that the number takes.
    pub(crate) length: usize,
    pub(crate) whole_digits: usize,
    pub(crate) fraction_digits: usize,
    pub(crate) has_exponent: bool,
}

impl Syntax {
    /// The number with which `text` begins.
    #[inline(always)]
    pub(crate) fn scan(text: &[u8]) -> Option<Self> {
        let digits = |from: usize| {
            let count = text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(count)
        };
        let sign = usize::from(text.first() == Some(&b'-'));
        let whole_digits = digits(sign).filter(|count| *count == 1 || text[sign] != b'0')?;
        let mut syntax = Self { length: sign + whole_digits, whole_digits, ..Self::default() };
        if text.get(syntax.length) == Some(&b'.') {
            syntax.fraction_digits = digits(syntax.length + 1)?;
            syntax.length += 1 + syntax.fraction_digits;
        }
        if matches!(text.get(syntax.length), Some(b'e' | b'E')) {
            syntax.length +=
                1 + usize::from(matches!(text.get(syntax.length + 1), Some(b'+' | b'-')));
            syntax.length += digits(syntax.length)?;
            syntax.has_exponent = true;
        }
        Some(syntax)
    }

    /// The number that all of `text` is.
    #[inline(always)]
    pub(crate) fn of(text: &str) -> Option<Self> {
        Self::scan(text.as_bytes()).filter(|syntax| syntax.length == text.len())
    }

    pub(crate) fn is_whole(self) -> bool {
        self.fraction_digits == 0 && !self.has_exponent
    }
}

/// `digits` × 10^`exponent`. The digits neither begin nor end with 0, so zero has none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digits {
    is_negative: bool,
    digits: Text,
    exponent: i64,
}

impl Digits {
    /// Reads a number as JSON has it, or with a plus, leading zeros or a bare point.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format_compact!("{whole}{fraction}");
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let (trimmed, exponent) = (all.trim_end_matches('0'), exponent.parse::<i32>().ok()?);
        let exponent = i64::from(exponent) + (all.len() - trimmed.len()) as i64;
        Some(match trimmed.trim_start_matches('0') {
            "" => Self { is_negative: false, digits: Text::default(), exponent: 0 },
            digits => Self {
                is_negative: text.starts_with('-'),
                digits: digits.into(),
                exponent: exponent - fraction.len() as i64,
            },
        })
    }

    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    /// How many digits there are, without the zeros at either end.
    pub fn significant(&self) -> usize {
        self.digits.len()
    }

    /// How many digits precede the point.
    pub fn whole_digits(&self) -> u32 {
        self.magnitude().clamp(0, i32::MAX.into()) as u32
    }

    /// How many digits follow the point.
    pub fn scale(&self) -> u32 {
        (-self.exponent).clamp(0, i32::MAX.into()) as u32
    }

    /// Whether the double nearest to `text`, which spells this number, gives its digits back.
    pub(crate) fn fits_double(&self, text: &str) -> bool {
        let again = |near: f64| Self::parse(&format_compact!("{near:e}"));
        text.parse().ok().and_then(again).as_ref() == Some(self)
    }

    /// The digits of this number × 10^`scale`, if that is whole and has at most `precision`.
    pub(crate) fn unscaled(&self, precision: u32, scale: u32) -> Option<Text> {
        if self.digits.is_empty() {
            return Some("0".into());
        }
        let zeros = usize::try_from(self.exponent + i64::from(scale)).ok()?;
        let sign = if self.is_negative { "-" } else { "" };
        (self.digits.len() + zeros <= precision.min(MOST_DIGITS) as usize)
            .then(|| format_compact!("{sign}{}{:0<zeros$}", self.digits, ""))
    }

    /// The number without an exponent, if that takes no more than 1,000 digits.
    pub fn plain(&self) -> Option<Text> {
        let scale = Some(self.scale()).filter(|scale| *scale <= MOST_DIGITS)?;
        Some(with_point(&self.unscaled(MOST_DIGITS, scale)?, scale))
    }
}

impl Ord for Digits {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = |it: &Self| (!it.digits.is_empty(), it.magnitude());
        let by_size = size(self).cmp(&size(other)).then_with(|| self.digits.cmp(&other.digits));
        let by_sign = other.is_negative.cmp(&self.is_negative);
        by_sign.then(if self.is_negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Digits {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The whole number `unscaled` ÷ 10^`scale`.
pub(crate) fn with_point(unscaled: &str, scale: u32) -> Text {
    if scale == 0 {
        return unscaled.into();
    }
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let padded = format_compact!("{digits:0>width$}", width = scale as usize + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale as usize);
    format_compact!("{sign}{whole}.{fraction}")
}
