//! A call's arguments, which a function evaluates only when it needs them.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Failure, Outcome};
use crate::functions::Kind;
use crate::limits::compile_work;
use crate::scope::Scope;
use crate::tree::Node;
use crate::value::Value;

type Erased = Arc<dyn Any + Send + Sync>;

/// Compiles an argument's text and estimates its size, or says what is wrong with it.
pub(crate) type Preparer = fn(&str) -> Result<(Erased, usize), String>;

/// Something that an argument's text is compiled to, such as a regular expression.
pub(crate) trait Prepare: Any + Send + Sync + Sized {
    fn prepare(text: &str) -> Result<Self, String>;

    /// The bytes that it takes, where those can be far more than its text's.
    fn estimated_size(&self) -> usize {
        0
    }
}

pub(crate) fn erased<T: Prepare>(text: &str) -> Result<(Erased, usize), String> {
    let prepared = T::prepare(text)?;
    let size = prepared.estimated_size();
    Ok((Arc::new(prepared), size))
}

pub(crate) struct Argument {
    pub(crate) node: Node,
    /// What a constant was compiled to.
    prepared: Option<Erased>,
    pub(crate) prepared_size: usize,
    /// A pattern from a variable is mostly the same each time, so the latest one is kept.
    latest: Mutex<Option<(Box<str>, Erased)>>,
}

impl Argument {
    pub(crate) fn new(node: Node, preparer: Option<Preparer>) -> Result<Self, String> {
        let prepared = preparer.zip(node.constant_text()).map(|(prepare, text)| prepare(text));
        let (prepared, size) = prepared.transpose()?.unzip();
        Ok(Self { node, prepared, prepared_size: size.unwrap_or(0), latest: Mutex::new(None) })
    }
}

pub(crate) enum Prepared<'a, T> {
    Constant(&'a T),
    Computed(Arc<T>),
}

impl<T> Deref for Prepared<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Constant(prepared) => prepared,
            Self::Computed(prepared) => prepared,
        }
    }
}

/// An argument that was left out reads as null.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a, 's> {
    list: &'a [Argument],
    pub(crate) scope: &'s Scope<'a, 's>,
}

impl<'a, 's> Arguments<'a, 's> {
    pub(crate) fn new(list: &'a [Argument], scope: &'s Scope<'a, 's>) -> Self {
        Self { list, scope }
    }

    pub(crate) fn len(self) -> usize {
        self.list.len()
    }

    #[inline]
    pub(crate) fn value(self, index: usize) -> Outcome<Value<'a>> {
        self.list.get(index).map_or(Ok(Value::Null), |argument| argument.node.evaluate(self.scope))
    }

    #[inline]
    pub(crate) fn text(self, index: usize) -> Outcome<Option<Cow<'a, str>>> {
        self.value(index).map(Value::into_text)
    }

    pub(crate) fn required_text(self, index: usize) -> Outcome<Cow<'a, str>> {
        self.text(index)?.ok_or_else(|| missing(index))
    }

    pub(crate) fn whole(self, index: usize) -> Outcome<Option<i64>> {
        self.value(index)?.whole()
    }

    pub(crate) fn required_whole(self, index: usize) -> Outcome<i64> {
        let not_a_number = || Failure::new(format_args!("argument {} is not a number", index + 1));
        self.whole(index)?.ok_or_else(not_a_number)
    }

    pub(crate) fn kind(self, index: usize) -> Kind {
        self.list.get(index).map_or(Kind::Text, |argument| argument.node.kind())
    }

    pub(crate) fn prepared<T: Prepare>(self, index: usize) -> Outcome<Option<Prepared<'a, T>>> {
        self.try_prepare(index)?.transpose().map_err(Failure::new)
    }

    /// Tells text that does not compile from a failure to evaluate it.
    pub(crate) fn try_prepare<T: Prepare>(
        self,
        index: usize,
    ) -> Outcome<Option<Result<Prepared<'a, T>, String>>> {
        let Some(argument) = self.list.get(index) else { return Ok(None) };
        if let Some(constant) = argument.prepared.as_ref().and_then(|it| it.downcast_ref()) {
            return Ok(Some(Ok(Prepared::Constant(constant))));
        }
        let Some(text) = self.text(index)? else { return Ok(None) };
        let kept =
            argument.latest.lock().as_ref().filter(|it| *it.0 == text).map(|it| it.1.clone());
        if let Some(kept) = kept.and_then(|kept| kept.downcast().ok()) {
            return Ok(Some(Ok(Prepared::Computed(kept))));
        }
        let prepared = T::prepare(&text).map(Arc::new);
        self.scope.charge(compile_work(&text, prepared.as_deref().map_or(0, T::estimated_size)))?;
        if let Ok(prepared) = &prepared {
            *argument.latest.lock() = Some((text.into(), prepared.clone()));
        }
        Ok(Some(prepared.map(Prepared::Computed)))
    }

    pub(crate) fn required<T: Prepare>(self, index: usize) -> Outcome<Prepared<'a, T>> {
        self.prepared(index)?.ok_or_else(|| missing(index))
    }
}

fn missing(index: usize) -> Failure {
    Failure::new(format_args!("argument {} has no value", index + 1))
}
