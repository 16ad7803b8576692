use std::fmt;
use std::str::FromStr;

use byte_unit::{Byte, Unit, UnitType};

use super::{Measure, UnitError};
use crate::text::serde_as_text;

/// A number of bytes. As in NiFi the units are binary: `1 KB` is 1,024 bytes.
///
/// ```
/// use stoplog_api::DataSize;
///
/// let size: DataSize = "1.5 gb".parse()?;
/// assert_eq!(size, DataSize::from_mb(1536));
/// assert_eq!(size.to_string(), "1536 MB");
/// assert_eq!(size.approximate(), "1.5 GB");
/// # Ok::<(), stoplog_api::UnitError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataSize(u64);

static MEASURE: Measure =
    Measure { noun: "size", example: "10 MB", units: "B, KB, MB, GB or TB", smallest: "byte" };

/// NiFi's units, largest first, with what each one means.
const UNITS: [(&str, Unit); 5] =
    [("TB", Unit::TiB), ("GB", Unit::GiB), ("MB", Unit::MiB), ("KB", Unit::KiB), ("B", Unit::B)];

impl DataSize {
    /// No bytes. As a queue's limit, it turns that limit off.
    pub const ZERO: Self = Self(0);

    /// This many bytes.
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    /// This many times 1,024 bytes, saturating.
    pub const fn from_kb(kb: u64) -> Self {
        Self(kb.saturating_mul(1 << 10))
    }

    /// This many times 1,024² bytes, saturating.
    pub const fn from_mb(mb: u64) -> Self {
        Self(mb.saturating_mul(1 << 20))
    }

    /// This many times 1,024³ bytes, saturating.
    pub const fn from_gb(gb: u64) -> Self {
        Self(gb.saturating_mul(1 << 30))
    }

    /// The number of bytes.
    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// The size for people to read, to one decimal place: `1.5 MB`, `512 B`.
    pub fn approximate(self) -> String {
        let bytes = Byte::from_u64(self.0);
        let fitting = bytes.get_appropriate_unit(UnitType::Binary).get_unit();
        let (name, unit) = UNITS.into_iter().find(|(_, unit)| *unit == fitting).unwrap_or(UNITS[0]);
        let number = format!("{:.1}", bytes.get_adjusted_unit(unit).get_value());
        format!("{} {name}", number.trim_end_matches(".0"))
    }
}

fn factor(unit: Unit) -> u64 {
    Byte::from_u64_with_unit(1, unit).map_or(1, Byte::as_u64)
}

impl FromStr for DataSize {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let factor_of = |typed: &str| {
            let typed = if matches!(typed, "byte" | "bytes") { "b" } else { typed };
            let found = UNITS.into_iter().find(|(name, unit)| {
                typed.eq_ignore_ascii_case(name) || typed.eq_ignore_ascii_case(unit.as_str())
            });
            found.map(|(_, unit)| factor(unit))
        };
        MEASURE.parse(text, factor_of).map(Self)
    }
}

/// The exact size, in the largest unit that divides it.
impl fmt::Display for DataSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, factor) = (UNITS.into_iter().map(|(name, unit)| (name, factor(unit))))
            .find(|&(_, factor)| self.0 >= factor && self.0.is_multiple_of(factor))
            .unwrap_or(("B", 1));
        f.pad(&format!("{} {name}", self.0 / factor))
    }
}

impl fmt::Debug for DataSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(DataSize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_type_them() {
        for (text, bytes) in [
            ("10mb", 10 << 20),
            (" 10 Mb\r", 10 << 20),
            ("10\u{a0}MiB", 10 << 20),
            ("10 bytes", 10),
            ("1.5 GB", 3 << 29),
            (".5 GB", 1 << 29),
            ("1,024 MB", 1 << 30),
            ("1,000,000.5 KB", 1_024_000_512),
            ("0.1 KB", 102),
            ("0.0 MB", 0),
            ("2 TB", 2 << 40),
            ("18446744073709551615 B", u64::MAX),
        ] {
            assert_eq!(text.parse(), Ok(DataSize(bytes)), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("1,5 GB", "the comma is ambiguous"),
            ("0,500 GB", "the comma is ambiguous"),
            ("1.024,5 MB", "the comma is ambiguous"),
            ("-1 GB", "it is negative"),
            ("1024", "it needs a unit"),
            ("10 K", "the unit must be B, KB"),
            ("10 Mbit", "the unit must be B, KB"),
            ("", "such as 10 MB"),
            ("1.2.3 MB", "such as 10 MB"),
            ("1 024 MB", "such as 10 MB"),
            ("16777216 TB", "it is too large"),
            ("999999999999999999999999999999999999999999 B", "it is too large"),
            ("0.5 B", "less than one byte"),
        ] {
            let message = text.parse::<DataSize>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn display_is_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let size = DataSize((rng.u64(..) >> rng.u32(..64)) << rng.u32(..50));
            assert_eq!(size.to_string().parse(), Ok(size));
        }
        assert_eq!(DataSize::ZERO.to_string(), "0 B");
        assert_eq!(DataSize::from_kb(1 << 20).to_string(), "1 GB");
    }

    #[test]
    fn approximates_for_people() {
        let shown =
            [0, 1000, 1536, 10 << 20, 1_600_000, 1 << 50].map(|n| DataSize(n).approximate());
        assert_eq!(shown, ["0 B", "1000 B", "1.5 KB", "10 MB", "1.5 MB", "1024 TB"]);
    }
}
