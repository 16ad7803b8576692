//! Subjects with several values, such as `anyAttribute(…)`, and what reduces them to one.

use std::borrow::Cow;

use crate::JavaRegex;
use crate::arguments::{Argument, Arguments};
use crate::error::{Failure, Outcome};
use crate::functions::{Kind, REGEX, Signature};
use crate::limits::{STEP_WORK, push};
use crate::scope::Scope;
use crate::tree::{Call, Node, apply};
use crate::value::Value;

/// A function that selects several values.
pub(crate) struct Selector {
    pub(crate) name: &'static str,
    pub(crate) selection: Selection,
    /// Whether one value that passes a test is enough.
    pub(crate) any: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Selection {
    /// The one subject of a plain expression, on which `count` and `join` also work.
    Single,
    Named,
    Matching,
    Delineated,
}

pub(crate) const SELECTORS: [Selector; 6] = [
    Selector { name: "anyAttribute", selection: Selection::Named, any: true },
    Selector { name: "allAttributes", selection: Selection::Named, any: false },
    Selector { name: "anyMatchingAttribute", selection: Selection::Matching, any: true },
    Selector { name: "allMatchingAttributes", selection: Selection::Matching, any: false },
    Selector { name: "anyDelineatedValue", selection: Selection::Delineated, any: true },
    Selector { name: "allDelineatedValues", selection: Selection::Delineated, any: false },
];

impl Selection {
    pub(crate) fn signature(self) -> Signature {
        match self {
            Self::Single => Signature::of(&[Kind::Any]),
            Self::Named => Signature::of(&[Kind::Text]).repeating(),
            Self::Matching => Signature::of(&[REGEX]).repeating(),
            Self::Delineated => Signature::of(&[Kind::Text, REGEX]),
        }
    }
}

pub(crate) enum Reduction {
    Any,
    All,
    Count,
    Join(Node),
}

pub(crate) struct Multiple {
    pub(crate) name: &'static str,
    pub(crate) selection: Selection,
    pub(crate) arguments: Vec<Argument>,
    /// Applied to each value.
    pub(crate) calls: Vec<Call>,
    pub(crate) reduction: Reduction,
}

impl Multiple {
    pub(crate) fn kind(&self) -> Kind {
        match self.reduction {
            Reduction::Any | Reduction::All => Kind::Boolean,
            Reduction::Count => Kind::Number,
            Reduction::Join(_) => Kind::Text,
        }
    }

    pub(crate) fn evaluate<'a>(&'a self, scope: &Scope<'a, '_>) -> Outcome<Value<'a>> {
        match &self.reduction {
            Reduction::Any | Reduction::All => {
                let decisive = matches!(self.reduction, Reduction::Any);
                let mut verdict = !decisive;
                self.each_result(scope, &mut |result| {
                    verdict = result.boolean() == Some(true);
                    Ok(verdict != decisive)
                })?;
                Ok(verdict.into())
            }
            Reduction::Count => {
                let mut count = 0;
                self.each_result(scope, &mut |result| {
                    count += i64::from(!matches!(result, Value::Null | Value::Boolean(false)));
                    Ok(true)
                })?;
                Ok(count.into())
            }
            Reduction::Join(delimiter) => {
                let delimiter = delimiter.text_in(scope)?.unwrap_or_default();
                let (mut joined, mut before) = (String::new(), "");
                self.each_result(scope, &mut |result| {
                    push(&mut joined, std::mem::replace(&mut before, &delimiter))?;
                    push(&mut joined, &result.into_text().unwrap_or_default())?;
                    Ok(true)
                })?;
                Ok(joined.into())
            }
        }
    }

    /// Visits the result for each value until `visit` returns false. As in NiFi, an empty
    /// selection is one null.
    fn each_result<'a>(
        &'a self,
        scope: &Scope<'a, '_>,
        visit: &mut dyn FnMut(Value<'a>) -> Outcome<bool>,
    ) -> Outcome<()> {
        let mut is_empty = true;
        self.each_value(Arguments::new(&self.arguments, scope), &mut |value| {
            is_empty = false;
            scope.charge(STEP_WORK)?;
            visit(apply(&self.calls, value, scope)?)
        })
        .map_err(|failure| failure.within(self.name))?;
        if is_empty {
            visit(apply(&self.calls, Value::Null, scope)?)?;
        }
        Ok(())
    }

    fn each_value<'a>(
        &self,
        arguments: Arguments<'a, '_>,
        visit: &mut dyn FnMut(Value<'a>) -> Outcome<bool>,
    ) -> Outcome<()> {
        let scope = arguments.scope;
        match self.selection {
            Selection::Single => _ = visit(arguments.value(0)?)?,
            Selection::Named => {
                for index in 0..arguments.len() {
                    if !visit(arguments.text(index)?.map(|name| scope.look_up(&name)).into())? {
                        break;
                    }
                }
            }
            Selection::Matching => {
                for index in 0..arguments.len() {
                    let pattern = arguments.required::<JavaRegex>(index)?;
                    for (name, value) in scope.entries() {
                        scope.charge(STEP_WORK + name.len())?;
                        if pattern.matches(name).map_err(Failure::new)? && !visit(value)? {
                            return Ok(());
                        }
                    }
                }
            }
            Selection::Delineated => {
                let Some(list) = arguments.text(0)? else { return Ok(()) };
                let Some(delimiter) = arguments.prepared::<JavaRegex>(1)? else { return Ok(()) };
                for range in delimiter.split_ranges(&list) {
                    let range = range.map_err(Failure::new)?;
                    let value = match &list {
                        Cow::Borrowed(list) => Value::from(&list[range]),
                        Cow::Owned(list) => list[range].to_owned().into(),
                    };
                    if !visit(value)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
