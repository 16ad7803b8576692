//! Finding the text that a query uses as a number.
//!
//! NiFi converts it, and fails if it is none. SQLite would hold `'9' > 50`, and add `'n/a'` as 0.

use crate::{DataType, Schema};

const ARITHMETIC: &[&str] = &["+", "-", "*", "/", "%"];
const COMPARISONS: &[&str] = &["=", "==", "<>", "!=", "<", "<=", ">", ">="];
/// These bind more tightly than arithmetic does.
const TEXT_OPERATORS: &[&str] = &["||", "->", "->>"];
const TAKE_NUMBERS: &[&str] = &["SUM", "AVG", "TOTAL", "ABS", "ROUND"];
#[rustfmt::skip]
const MAY_GIVE_TEXT: &[&str] = &[
    "SUBSTR", "SUBSTRING", "TRIM", "LTRIM", "RTRIM", "REPLACE", "UPPER", "LOWER", "STRFTIME",
    "RPATH", "RPATH_STRING", "COALESCE", "IFNULL", "NULLIF", "MIN", "MAX",
];
/// Words that can stand next to an operator, and are no column even if a field has their name.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "SELECT", "DISTINCT", "ALL", "FROM", "WHERE", "ON", "BY", "HAVING", "LIMIT", "OFFSET", "AND",
    "OR", "NOT", "IS", "NULL", "LIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "END", "FOR",
];

/// A query's tokens, without the blank ones.
#[derive(Clone, Copy)]
struct Words<'a>(&'a [&'a str]);

impl<'a> Words<'a> {
    /// Empty past either end.
    fn get(self, at: usize, offset: isize) -> &'a str {
        at.checked_add_signed(offset).and_then(|at| self.0.get(at)).unwrap_or(&"")
    }

    fn is(self, at: usize, offset: isize, any: &[&str]) -> bool {
        any.iter().any(|word| word.eq_ignore_ascii_case(self.get(at, offset)))
    }

    fn is_number(self, at: usize, offset: isize) -> bool {
        let offset = offset + isize::from(offset > 0 && self.is(at, offset, &["+", "-"]));
        matches!(self.get(at, offset).as_bytes(), [b'0'..=b'9', ..] | [b'.', _, ..])
    }

    fn name(self, at: usize, offset: isize) -> &'a str {
        self.get(at, offset).trim_matches(['"', '`'])
    }

    /// The parenthesis that ends the call which begins at `at`.
    fn closing(self, at: usize) -> Option<usize> {
        let mut depth = 0_i32;
        (at + 1..self.0.len()).find(|at| {
            depth += i32::from(self.0[*at] == "(") - i32::from(self.0[*at] == ")");
            depth == 0
        })
    }

    fn is_used_as_number(self, (first, last): (usize, usize)) -> bool {
        let test = 1 + isize::from(self.is(last, 1, &["NOT"]));
        let call = -1 - isize::from(self.is(first, -1, &["DISTINCT"]));
        let is_argument = self.is(first, call, &["("])
            && self.is(first, call - 1, TAKE_NUMBERS)
            && self.is(last, 1, &[")", ","]);
        !self.is(first, -1, TEXT_OPERATORS)
            && !self.is(last, 1, TEXT_OPERATORS)
            && !self.is(last, 1, &["OVER", "FILTER"])
            && (self.is(first, -1, ARITHMETIC)
                || self.is(last, 1, ARITHMETIC)
                || self.is(first, -1, COMPARISONS) && self.is_number(first, -2)
                || self.is(last, 1, COMPARISONS) && self.is_number(last, 2)
                || self.is(last, test, &["BETWEEN"]) && self.is_number(last, test + 1)
                || self.is(last, test, &["IN"]) && self.is_number(last, test + 2)
                || is_argument)
    }
}

/// The first and last word of each column or call that may be text, where a number is meant.
pub(super) fn text_used_as_numbers(words: &[&str], schema: &Schema) -> Vec<(usize, usize)> {
    let (all, words) = (0..words.len(), Words(words));
    let fields = schema.fields().iter();
    let holds_text = |data_type: &DataType| data_type.members().contains(&DataType::String);
    let mut names: Vec<&str> =
        fields.filter(|it| holds_text(&it.data_type)).map(|it| it.name.as_str()).collect();
    let is_among =
        |names: &[&str], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    for at in all.clone() {
        if words.is(at, 1, &["AS"]) && is_among(&names, words.name(at, 0)) {
            names.push(words.name(at, 2));
        }
    }
    let operand = |at: usize| match words.get(at, 1) {
        "(" if words.is(at, 0, MAY_GIVE_TEXT) => Some((at, words.closing(at)?)),
        "(" | "." => None,
        _ if words.is(at, 0, KEYWORDS) => None,
        // A field may be named `-` or `2`, but is then in quotes.
        _ if !words.get(at, 0).starts_with(|c: char| c.is_alphabetic() || "_\"`".contains(c)) => {
            None
        }
        _ if !is_among(&names, words.name(at, 0)) => None,
        _ if words.is(at, -1, &["."]) => Some((at.checked_sub(2)?, at)),
        _ => Some((at, at)),
    };
    all.filter_map(operand).filter(|operand| words.is_used_as_number(*operand)).collect()
}
