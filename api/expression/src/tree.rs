//! A compiled expression, and how it is evaluated.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::arguments::{Argument, Arguments};
use crate::error::{EvaluationError, Outcome};
use crate::functions::{Function, Kind};
use crate::limits::{check_size, step_work};
use crate::multiple::Multiple;
use crate::scope::{Property, Scope};
use crate::value::Value;

pub(crate) enum Node {
    Constant(Value<'static>),
    /// An attribute, a variable or an environment variable.
    Named(Box<str>),
    Property(Property),
    /// Whatever the inner result names.
    Indirect(Box<Node>),
    Concatenation(Vec<Node>),
    /// A subject, which is null for a function that takes none, and the calls on it.
    Chain(Box<Node>, Vec<Call>),
    Multiple(Box<Multiple>),
    /// Part of a sensitive parameter, whose failures must not quote it.
    Sensitive(Box<Node>),
}

pub(crate) struct Call {
    pub(crate) function: &'static Function,
    pub(crate) arguments: Vec<Argument>,
}

impl Node {
    pub(crate) const NULL: Self = Self::Constant(Value::Null);

    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Constant(text.into().into())
    }

    /// Reads what `name` evaluates to.
    pub(crate) fn reference(name: Self) -> Self {
        match name.constant_text() {
            Some(name) => {
                Property::named(name).map_or_else(|| Self::Named(name.into()), Self::Property)
            }
            None => Self::Indirect(Box::new(name)),
        }
    }

    pub(crate) fn chain(subject: Self, calls: Vec<Call>) -> Self {
        if calls.is_empty() { subject } else { Self::Chain(Box::new(subject), calls) }
    }

    /// Joins parts as text, merging neighbouring constants.
    pub(crate) fn concatenation(parts: Vec<Self>) -> Self {
        let mut merged = Vec::new();
        for part in parts {
            match (merged.last_mut(), part) {
                (_, Self::Constant(value)) if value.size_hint() == 0 => {}
                (Some(Self::Constant(Value::Text(text))), Self::Constant(next)) => {
                    next.write(text.to_mut());
                }
                (_, part) => merged.push(part),
            }
        }
        match <[Self; 1]>::try_from(merged) {
            Ok([only]) if only.kind() == Kind::Text => only,
            Ok(only) => Self::Concatenation(only.into()),
            Err(none) if none.is_empty() => Self::text(""),
            Err(several) => Self::Concatenation(several),
        }
    }

    pub(crate) fn constant_text(&self) -> Option<&str> {
        if let Self::Constant(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// The type of the result, as far as it is known before evaluation.
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Constant(Value::Boolean(_)) => Kind::Boolean,
            Self::Constant(Value::Number(_)) => Kind::Number,
            Self::Chain(_, calls) => last_kind(calls, Kind::Text),
            Self::Multiple(multiple) => multiple.kind(),
            _ => Kind::Text,
        }
    }

    pub(crate) fn evaluate<'a>(&'a self, scope: &Scope<'a, '_>) -> Outcome<Value<'a>> {
        let value = match self {
            Self::Constant(value) => value.borrowed(),
            Self::Named(name) => scope.named(name).into(),
            Self::Property(property) => scope.property(*property),
            Self::Indirect(name) => name.text_in(scope)?.map(|name| scope.look_up(&name)).into(),
            Self::Concatenation(parts) => concatenate(parts, scope)?.into(),
            Self::Chain(subject, calls) => return apply(calls, subject.evaluate(scope)?, scope),
            Self::Multiple(multiple) => multiple.evaluate(scope)?,
            Self::Sensitive(inner) => {
                inner.evaluate(scope).map_err(|_| EvaluationError::Sensitive)?
            }
        };
        scope.charge(step_work(&value))?;
        Ok(value)
    }

    #[inline]
    pub(crate) fn text_in<'a>(&'a self, scope: &Scope<'a, '_>) -> Outcome<Option<Cow<'a, str>>> {
        self.evaluate(scope).map(Value::into_text)
    }
}

/// The type after `calls` on a subject of the given type.
pub(crate) fn last_kind(calls: &[Call], subject: Kind) -> Kind {
    calls.last().map_or(subject, |call| call.function.result)
}

pub(crate) fn apply<'a>(
    calls: &'a [Call],
    subject: Value<'a>,
    scope: &Scope<'a, '_>,
) -> Outcome<Value<'a>> {
    calls.iter().try_fold(subject, |subject, Call { function, arguments }| {
        let result = (function.run)(subject, Arguments::new(arguments, scope))
            .map_err(|failure| failure.within(function.name))?;
        if let Value::Text(Cow::Owned(made)) = &result {
            check_size(made.len())?;
        }
        scope.charge(step_work(&result))?;
        Ok(result)
    })
}

/// Evaluates every part first, so that the result is allocated once.
fn concatenate<'a>(parts: &'a [Node], scope: &Scope<'a, '_>) -> Outcome<Cow<'a, str>> {
    if let [only] = parts {
        return Ok(only.text_in(scope)?.unwrap_or_default());
    }
    let mut values = SmallVec::<[Value<'a>; 12]>::new();
    let mut size = 0;
    for part in parts {
        let value = part.evaluate(scope)?;
        size += value.size_hint();
        check_size(size)?;
        values.push(value);
    }
    let mut text = String::with_capacity(size);
    values.iter().for_each(|value| value.write(&mut text));
    Ok(text.into())
}
