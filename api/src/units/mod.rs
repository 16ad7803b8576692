//! Sizes and periods, written as NiFi writes them.

mod number;
mod period;
mod size;

pub use period::TimePeriod;
pub use size::DataSize;

/// Text that is not a [`DataSize`] or a [`TimePeriod`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a {}: {}", measure.noun, cause.explain(measure))]
pub struct UnitError {
    text: String,
    measure: &'static Measure,
    cause: Cause,
}

impl UnitError {
    /// Whether the text is well formed, and only stands for more than the type can hold.
    pub fn is_too_large(&self) -> bool {
        self.cause == Cause::TooLarge
    }
}

/// The words that errors use for one kind of quantity.
#[derive(Debug, PartialEq, Eq)]
struct Measure {
    noun: &'static str,
    example: &'static str,
    units: &'static str,
    smallest: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    NoNumber,
    Negative,
    AmbiguousComma,
    NoUnit,
    UnknownUnit,
    TooLarge,
    /// Not zero, yet it would be read as zero, which turns a limit off.
    TooSmall,
}

impl Cause {
    fn explain(self, Measure { example, units, smallest, .. }: &Measure) -> String {
        match self {
            Self::NoNumber => format!("write one number and a unit, such as {example}"),
            Self::Negative => "it is negative".to_owned(),
            Self::AmbiguousComma => {
                "the comma is ambiguous; write a decimal point (1.5) or no separator (1500)".into()
            }
            Self::NoUnit => format!("it needs a unit ({units})"),
            Self::UnknownUnit => format!("the unit must be {units}"),
            Self::TooLarge => "it is too large".to_owned(),
            Self::TooSmall => format!("it is less than one {smallest}"),
        }
    }
}

impl Measure {
    /// Reads a number and a unit, as a count of the smallest unit that fits `T`.
    fn parse<T: TryFrom<u128>>(
        &'static self,
        text: &str,
        factor_of: impl Fn(&str) -> Option<u64>,
    ) -> Result<T, UnitError> {
        const SHOWN_CHARACTERS: usize = 60;
        let count = number::split(text).and_then(|(number, unit)| {
            let factor = factor_of(&unit.to_ascii_lowercase()).ok_or(Cause::UnknownUnit)?;
            T::try_from(number.times(factor)?).map_err(|_| Cause::TooLarge)
        });
        count.map_err(|cause| {
            let text = text.trim().chars().take(SHOWN_CHARACTERS).collect();
            UnitError { text, measure: self, cause }
        })
    }
}
