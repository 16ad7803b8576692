//! A YAML or JSON document whose nodes know their places and keep the text that was typed.

use std::borrow::Cow;

use crate::diagnostics::{Report, Span};

pub(crate) struct Node<'t> {
    /// For a list or mapping, the place of what comes first in it.
    pub span: Span,
    pub body: Body<'t>,
}

pub(crate) enum Body<'t> {
    Scalar(Cow<'t, str>, Meaning),
    List(Vec<Node<'t>>),
    /// No two keys are the same.
    Map(Vec<Entry<'t>>),
}

/// What YAML would make of a scalar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meaning {
    Text,
    Null,
    NumberOrBoolean,
}

pub(crate) struct Entry<'t> {
    pub key: Cow<'t, str>,
    pub key_span: Span,
    pub value: Node<'t>,
}

/// Some JSON libraries write every number with a point.
pub(crate) fn without_point(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}

impl<'t> Node<'t> {
    /// Whether it is `null`, `~` or nothing at all.
    pub(crate) fn is_null(&self) -> bool {
        matches!(self.body, Body::Scalar(_, Meaning::Null))
    }

    /// Whether nothing at all was typed.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(&self.body, Body::Scalar(text, Meaning::Null) if text.is_empty())
    }

    /// The text of a scalar. Anything else is a mistake.
    pub(crate) fn text(&self, report: &mut Report) -> Option<&str> {
        if let Body::Scalar(text, _) = &self.body {
            return Some(text);
        }
        let help = "text that starts with '[' or '{', or holds ': ', needs quotes";
        self.refuse("a single value", Some(help), report);
        None
    }

    /// The entries of a mapping. Anything else but null is a mistake.
    pub(crate) fn entries(&self, report: &mut Report) -> Option<&[Entry<'t>]> {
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
    pub(crate) fn items(&self) -> &[Node<'t>] {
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

impl Default for Node<'_> {
    fn default() -> Self {
        Self { span: Span::default(), body: Body::Scalar("".into(), Meaning::Null) }
    }
}

/// For rearranging a tree. What a node of another shape cannot give is absent, with no report.
impl<'t> Node<'t> {
    pub(crate) fn string(span: Span, text: impl Into<Cow<'t, str>>) -> Self {
        Self { span, body: Body::Scalar(text.into(), Meaning::Text) }
    }

    pub(crate) fn literal(span: Span, text: &'static str) -> Self {
        Self { span, body: Body::Scalar(text.into(), Meaning::NumberOrBoolean) }
    }

    pub(crate) fn list_of(span: Span, items: impl IntoIterator<Item = Self>) -> Self {
        Self { span, body: Body::List(items.into_iter().collect()) }
    }

    pub(crate) fn map(span: Span, fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        let mut map = Self { span, body: Body::Map(Vec::new()) };
        fields.into_iter().for_each(|(key, value)| map.put(key, value));
        map
    }

    /// Whether it is empty text, an empty list or an empty mapping.
    pub(crate) fn is_empty(&self) -> bool {
        match &self.body {
            Body::Scalar(text, _) => text.is_empty(),
            Body::List(items) => items.is_empty(),
            Body::Map(entries) => entries.is_empty(),
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.body {
            Body::Scalar(text, _) if !self.is_blank() => Some(text),
            _ => None,
        }
    }

    /// The value under a key, unless that is blank.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Body::Map(entries) = &self.body else { return None };
        entries.iter().find(|it| it.key == key && !it.value.is_blank()).map(|it| &it.value)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.entries_mut().iter_mut().find(|it| it.key == key).map(|it| &mut it.value)
    }

    pub(crate) fn str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub(crate) fn list(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(crate) fn list_mut(&mut self, key: &str) -> &mut [Self] {
        self.get_mut(key).map_or(&mut [], Self::items_mut)
    }

    pub(crate) fn items_mut(&mut self) -> &mut [Self] {
        match self {
            Self { body: Body::List(items), .. } => items,
            Self { body: Body::Scalar(_, Meaning::Null), .. } => &mut [],
            one => std::slice::from_mut(one),
        }
    }

    pub(crate) fn entries_mut(&mut self) -> &mut [Entry<'t>] {
        match &mut self.body {
            Body::Map(entries) => entries,
            _ => &mut [],
        }
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Entry<'t>) -> bool) {
        if let Body::Map(entries) = &mut self.body {
            entries.retain(keep);
        }
    }

    /// Removes a key, and returns its value unless that is blank.
    pub(crate) fn take(&mut self, key: &str) -> Option<Self> {
        let Body::Map(entries) = &mut self.body else { return None };
        let value = entries.remove(entries.iter().position(|it| it.key == key)?).value;
        (!value.is_blank()).then_some(value)
    }

    pub(crate) fn put(&mut self, key: &'static str, value: Self) {
        self.take(key);
        if let Body::Map(entries) = &mut self.body {
            entries.push(Entry { key: key.into(), key_span: value.span, value });
        }
    }

    /// Returns whether there was such a key.
    pub(crate) fn rename(&mut self, from: &str, to: &'static str) -> bool {
        self.take(from).map(|value| self.put(to, value)).is_some()
    }

    /// Moves a field into the mapping under another key.
    pub(crate) fn move_into(&mut self, holder: &'static str, field: &'static str) {
        let Some(value) = self.take(field) else { return };
        let mut fields = self.take(holder).unwrap_or_else(|| Self::map(value.span, []));
        fields.put(field, value);
        self.put(holder, fields);
    }
}
