//! RecordPath, NiFi's language for the parts of a record.

mod functions;
mod parse;
mod select;

pub(crate) use select::{Location, Scope};

use self::functions::Function;
use crate::{Text, Value};

/// A path, a literal or a function of those.
pub(crate) enum RecordPath {
    Literal(Value),
    Steps {
        is_absolute: bool,
        steps: Vec<Step>,
    },
    Call(Function, Vec<RecordPath>),
    /// Holds if the first is ordered in one of these ways to the second.
    Comparison(&'static [std::cmp::Ordering], Box<[RecordPath; 2]>),
}

pub(crate) enum Step {
    /// `/name` or `['name', …]`.
    Named(Vec<Text>),
    /// `/*` or `[*]`.
    Every,
    /// The `//` before a name or `*`.
    AnyLevel,
    Parent,
    /// `[0, 2..-1]`, as first and last.
    Ranges(Vec<(i64, i64)>),
    Filter(RecordPath),
}
