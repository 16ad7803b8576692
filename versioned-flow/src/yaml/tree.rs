//! A YAML document whose nodes know their places and keep the text that was typed.

use std::borrow::Cow;

use crate::diagnostics::{Report, Span};

pub(super) struct Node<'t> {
    /// For a list or mapping, the place of what comes first in it.
    pub span: Span,
    pub body: Body<'t>,
}

pub(super) enum Body<'t> {
    Scalar(Cow<'t, str>, Meaning),
    List(Vec<Node<'t>>),
    /// No two keys are the same.
    Map(Vec<Entry<'t>>),
}

/// What YAML would make of a scalar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Text,
    Null,
    NumberOrBoolean,
}

pub(super) struct Entry<'t> {
    pub key: Cow<'t, str>,
    pub key_span: Span,
    pub value: Node<'t>,
}

impl<'t> Node<'t> {
    /// Whether it is `null`, `~` or nothing at all.
    pub(super) fn is_null(&self) -> bool {
        matches!(self.body, Body::Scalar(_, Meaning::Null))
    }

    /// Whether nothing at all was typed.
    pub(super) fn is_blank(&self) -> bool {
        matches!(&self.body, Body::Scalar(text, Meaning::Null) if text.is_empty())
    }

    /// The text of a scalar. Anything else is a mistake.
    pub(super) fn text(&self, report: &mut Report) -> Option<&str> {
        if let Body::Scalar(text, _) = &self.body {
            return Some(text);
        }
        let help = "text that starts with '[' or '{', or holds ': ', needs quotes";
        self.refuse("a single value", Some(help), report);
        None
    }

    /// The entries of a mapping. Anything else but null is a mistake.
    pub(super) fn entries(&self, report: &mut Report) -> Option<&[Entry<'t>]> {
        let help = match &self.body {
            Body::Map(entries) => return Some(entries),
            _ if self.is_null() => return Some(&[]),
            Body::List(_) => "leave out the '-' before each one",
            Body::Scalar(..) => "each needs a colon and a space after its name",
        };
        self.refuse("'name: value' pairs", Some(help), report);
        None
    }

    /// The items of a list. Anything else but null stands for a list of one.
    pub(super) fn items(&self) -> &[Node<'t>] {
        match &self.body {
            Body::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    fn refuse(&self, expected: &str, help: Option<&str>, report: &mut Report) {
        let found = match self.body {
            Body::Scalar(..) => "a single value",
            Body::List(_) => "a list",
            Body::Map(_) => "'name: value' pairs",
        };
        report.add(self.span, format!("expected {expected}, not {found}"), help.map(str::to_owned));
    }
}
