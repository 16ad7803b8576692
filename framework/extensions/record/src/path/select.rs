//! Finding what a path selects.

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::{RecordPath, Step};
use crate::model::number::Digits;
use crate::{Formats, Text, Value};

/// Where a value lies in a record.
#[derive(Clone, Default)]
pub(crate) struct Location<'p> {
    /// The position at each level.
    pub(crate) positions: SmallVec<[u32; 4]>,
    /// A name that the record or map there does not have yet.
    pub(crate) absent: Option<&'p Text>,
}

impl Location<'_> {
    fn child(&self, position: usize) -> Self {
        let mut child = self.clone();
        child.positions.push(position as u32);
        child
    }
}

pub(crate) type Locations<'p> = SmallVec<[Location<'p>; 1]>;

fn child(parent: &Value, position: usize) -> Option<&Value> {
    match parent {
        Value::Record(record) => record.values.get(position),
        Value::Array(items) => items.get(position),
        Value::Map(entries) => entries.get(position).map(|(_, value)| value),
        _ => None,
    }
}

fn children(parent: &Value) -> impl Iterator<Item = (usize, &Value)> {
    (0..).map_while(move |position| Some((position, child(parent, position)?)))
}

/// A record, and the place in it from which relative paths start.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a, 'p> {
    pub(crate) root: &'a Value,
    pub(crate) here: &'a Location<'p>,
}

impl<'a, 'p: 'a> Scope<'a, 'p> {
    fn walk(self, positions: &[u32]) -> Option<&'a Value> {
        positions.iter().try_fold(self.root, |parent, at| child(parent, *at as usize))
    }

    pub(crate) fn get(self, location: &Location<'_>) -> &'a Value {
        self.walk(&location.positions)
            .filter(|_| location.absent.is_none())
            .unwrap_or(&Value::Missing)
    }

    /// The name of the field or entry there, or of the one that holds its array.
    pub(crate) fn name(self, location: &Location<'p>) -> &'a str {
        let at_level = |level: usize| {
            let position = location.positions[level] as usize;
            match self.walk(&location.positions[..level])? {
                Value::Record(record) => Some(&record.schema.fields().get(position)?.name),
                Value::Map(entries) => Some(&entries.get(position)?.0),
                _ => None,
            }
        };
        let known = || (0..location.positions.len()).rev().find_map(at_level);
        location.absent.or_else(known).map_or("root", Text::as_str)
    }

    /// Where a path leads. A literal or a function leads nowhere.
    pub(crate) fn select(self, path: &'p RecordPath) -> Result<Locations<'p>, String> {
        let RecordPath::Steps { is_absolute, steps } = path else { return Ok(Locations::new()) };
        let mut selected =
            smallvec![if *is_absolute { Location::default() } else { self.here.clone() }];
        for step in steps {
            for from in std::mem::take(&mut selected) {
                self.step(step, from, &mut selected)?;
            }
        }
        // `//name` finds the fields that there are, and makes none.
        if steps.iter().any(|step| matches!(step, Step::AnyLevel)) {
            selected.retain(|location| location.absent.is_none());
        }
        Ok(selected)
    }

    fn step(
        self,
        step: &'p Step,
        mut from: Location<'p>,
        to: &mut Locations<'p>,
    ) -> Result<(), String> {
        match (step, self.get(&from)) {
            (Step::Named(names), value) => {
                for name in names {
                    let position = match value {
                        Value::Record(record) => record.schema.position(name),
                        Value::Map(entries) => entries.iter().position(|(key, _)| key == name),
                        _ => break,
                    };
                    let absent = || Location { absent: Some(name), ..from.clone() };
                    to.push(position.map_or_else(absent, |position| from.child(position)));
                }
            }
            (Step::Every, value) => to.extend(children(value).map(|(at, _)| from.child(at))),
            (Step::AnyLevel, value @ (Value::Record(_) | Value::Map(_) | Value::Array(_))) => {
                to.extend((!matches!(value, Value::Array(_))).then(|| from.clone()));
                children(value).try_for_each(|(at, _)| self.step(step, from.child(at), to))?;
            }
            (Step::Parent, _) if from.absent.take().is_some() || from.positions.pop().is_some() => {
                to.push(from);
            }
            (Step::Ranges(ranges), Value::Array(items)) => {
                let length = items.len() as i64;
                let index = |index: i64| if index < 0 { length + index } else { index };
                for (first, last) in ranges {
                    let range = index(*first).max(0)..=index(*last).min(length - 1);
                    to.extend(range.map(|at| from.child(at as usize)));
                }
            }
            (Step::Filter(filter), _) => {
                let verdict = Scope { root: self.root, here: &from }.value(filter)?;
                if *verdict == Value::Boolean(true) {
                    to.push(from);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What a path gives: null if it selects nothing, and an array if it selects several.
    pub(crate) fn value(self, path: &'p RecordPath) -> Result<Cow<'a, Value>, String> {
        Ok(match path {
            RecordPath::Literal(value) => Cow::Borrowed(value),
            RecordPath::Steps { .. } => match self.select(path)?.as_slice() {
                [] => Cow::Owned(Value::Null),
                [only] => Cow::Borrowed(self.get(only)),
                all => {
                    Cow::Owned(Value::Array(all.iter().map(|it| self.get(it).clone()).collect()))
                }
            },
            RecordPath::Call(function, arguments) => Cow::Owned(function.call(self, arguments)?),
            RecordPath::Comparison(orders, sides) => {
                let (left, right) = (self.value(&sides[0])?, self.value(&sides[1])?);
                let is_unequal = **orders == [Ordering::Less, Ordering::Greater];
                let order = compare(&left, &right);
                Cow::Owned(Value::Boolean(order.map_or(is_unequal, |it| orders.contains(&it))))
            }
        })
    }
}

/// Two strings compare as text; anything else as numbers if both are or spell one.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ if left.is_null() || right.is_null() => {
            (left.is_null() && right.is_null()).then_some(Ordering::Equal)
        }
        _ => {
            let (left, right) = (Formats::NONE.text(left).ok()?, Formats::NONE.text(right).ok()?);
            let numbers = Digits::parse(&left).zip(Digits::parse(&right));
            numbers
                .map(|(left, right)| left.cmp(&right))
                .or((left == right).then_some(Ordering::Equal))
        }
    }
}
