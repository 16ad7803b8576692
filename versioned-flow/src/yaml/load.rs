//! Loads text into a [`Node`] tree with serde_yaml.
//!
//! Asked for "anything", serde_yaml turns `0x10` into 16; asked for text, it fails on a list. So
//! a first pass learns the shape of each node and a second asks for just that. Text borrowed from
//! the file gives away its place.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::limits::{self, Admitted, MAX_DEPTH, MAX_NODES};
use crate::MAX_FILE_SIZE;
use crate::diagnostics::{Report, Span};
use crate::tree::{Body, Entry, Meaning, Node};
use crate::wording::Quoted;

/// The document, unless it is not YAML or is over a limit.
pub(crate) fn load<'t>(text: &'t str, report: &mut Report) -> Option<Node<'t>> {
    let Admitted { has_anchors, longest_number } = limits::check(text, report)?;
    let number_length = if has_anchors { longest_number } else { 0 };
    let mut survey = Survey { number_length, ..Survey::default() };
    let document = survey.deserialize(serde_yaml::Deserializer::from_str(text)).and_then(|()| {
        if let [Shape::Scalar(Meaning::Null)] = survey.shapes[..] {
            return Ok(Node { span: Span::default(), body: Body::Map(Vec::new()) });
        }
        let mut builder =
            Builder { text, shapes: &survey.shapes, last: Span::default(), has_anchors, report };
        builder.deserialize(serde_yaml::Deserializer::from_str(text))
    });
    document.map_err(|error| report_error(&error, survey.refusal, text, report)).ok()
}

fn report_error(
    error: &serde_yaml::Error,
    refusal: Option<String>,
    text: &str,
    report: &mut Report,
) {
    let (at, place) = error.location().map_or_else(Default::default, |it| {
        (it.index(), format!(" at line {} column {}", it.line(), it.column()))
    });
    if let Some(refusal) = refusal {
        return report.add(Span::at(at), format!("with its aliases expanded, {refusal}"), None);
    }
    let cause = error.to_string().replacen(&place, "", 1);
    if cause.contains("repetition limit") {
        return report.add(Span::at(at), "the file's aliases repeat one another too often", None);
    }
    let (before, rest) = text.split_at(text.floor_char_boundary(at));
    let mut nearby = before.lines().rev().take(2).chain(rest.lines().take(1));
    let help = if rest.starts_with('\t') {
        Some("this is a tab, and YAML is indented with spaces")
    } else if rest.starts_with("```") {
        Some("remove the Markdown fence")
    } else if ["//", "/*"].iter().any(|comment| text.trim_start().starts_with(comment)) {
        Some("JSON has no comments, and those of YAML start with '#'")
    } else if nearby.any(|line| line.contains('\u{a0}')) {
        Some("this line or the one above holds a no-break space (U+00A0); type a plain space")
    } else if cause.contains("escape") || cause.contains("hexdecimal") {
        Some("in single quotes, a backslash is just a backslash")
    } else if cause.contains("anchor") || cause.contains("alias") || cause.contains("any token") {
        Some("a value that starts with one of * & @ % ` needs quotes")
    } else if cause.contains("mapping values") {
        Some("check the indentation, and put a value that holds ': ' in quotes")
    } else if cause.contains("while parsing a flow") {
        Some("close the bracket, and put a value that starts with '[' or '{' in quotes")
    } else if cause.contains("while parsing a block") {
        Some("check the indentation, and that quotes go around a whole value")
    } else {
        None
    };
    report.add(Span::at(at), format!("this is not YAML: {cause}"), help.map(str::to_owned));
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Scalar(Meaning),
    List,
    Map,
    End,
}

/// The first pass. It also holds aliases to the limits, at a byte for each node.
#[derive(Default)]
struct Survey {
    shapes: Vec<Shape>,
    depth: usize,
    nodes: usize,
    bytes: usize,
    /// What a number counts as, since its text is not seen.
    number_length: usize,
    refusal: Option<String>,
}

impl Survey {
    fn note<E: de::Error>(&mut self, shape: Shape, bytes: usize) -> Result<(), E> {
        self.shapes.push(shape);
        self.bytes += bytes;
        self.nodes += usize::from(shape != Shape::End);
        match shape {
            Shape::List | Shape::Map => self.depth += 1,
            Shape::End => self.depth -= 1,
            Shape::Scalar(_) => {}
        }
        let refusal = if self.depth > MAX_DEPTH {
            limits::too_deep()
        } else if self.nodes > MAX_NODES {
            limits::too_many()
        } else if self.bytes as u64 > MAX_FILE_SIZE.bytes() {
            format!("the file is larger than {MAX_FILE_SIZE}")
        } else {
            return Ok(());
        };
        Err(E::custom(self.refusal.insert(refusal)))
    }
}

impl<'t> DeserializeSeed<'t> for &mut Survey {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! note_scalars {
    ($($visit:ident($($value:ty)?) => $meaning:ident,)+) => {$(
        fn $visit<E: de::Error>(self $(, _: $value)?) -> Result<(), E> {
            self.note(Shape::Scalar(Meaning::$meaning), self.number_length)
        }
    )+};
}

impl<'t> Visitor<'t> for &mut Survey {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a tag")
    }

    note_scalars! {
        visit_unit() => Null,
        visit_none() => Null,
        visit_bool(bool) => NumberOrBoolean,
        visit_i64(i64) => NumberOrBoolean,
        visit_u64(u64) => NumberOrBoolean,
        visit_i128(i128) => NumberOrBoolean,
        visit_u128(u128) => NumberOrBoolean,
        visit_f64(f64) => NumberOrBoolean,
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.note(Shape::Scalar(Meaning::Text), text.len())
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<(), A::Error> {
        self.note(Shape::List, 0)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.note(Shape::End, 0)
    }

    fn visit_map<A: MapAccess<'t>>(self, mut entries: A) -> Result<(), A::Error> {
        self.note(Shape::Map, 0)?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        self.note(Shape::End, 0)
    }
}

/// The second pass.
struct Builder<'t, 's> {
    text: &'t str,
    /// Those of the node being built and of all after it.
    shapes: &'s [Shape],
    /// The latest place seen. It stands in for that of a scalar with escapes or several lines.
    last: Span,
    /// Without anchors there is nothing to merge, and `<<` is a key like any other.
    has_anchors: bool,
    report: &'s mut Report,
}

impl<'t> Builder<'t, '_> {
    fn next_shape(&mut self) -> Option<Shape> {
        self.shapes.split_off_first().copied()
    }

    fn scalar(&mut self, text: Cow<'t, str>) -> Node<'t> {
        let meaning = match self.next_shape() {
            Some(Shape::Scalar(meaning)) => meaning,
            _ => Meaning::Text,
        };
        Node { span: self.last, body: Body::Scalar(text, meaning) }
    }

    /// The place of the value after the latest key.
    fn after_key(&self) -> Span {
        let rest = self.text.get(self.last.end..).unwrap_or_default();
        let value = rest.trim_start_matches(['\'', '"']).strip_prefix(':');
        value.map_or(self.last, |it| Span::at(self.text.len() - it.trim_start_matches(' ').len()))
    }

    /// YAML takes an unquoted `#{name}` for a comment, and the value would silently be lost.
    fn check_not_a_comment(&mut self, after: usize) {
        let rest = self.text.get(after..).unwrap_or_default();
        if let Some(rest) = rest.strip_prefix(' ').map(|rest| rest.trim_start_matches(' '))
            && rest.starts_with("#{")
        {
            let help = Some("put the whole value in quotes".to_owned());
            let at = Span::at(self.text.len() - rest.len());
            self.report.add(at, "YAML reads this '#{' as the start of a comment", help);
        }
    }

    /// YAML takes `{a: x,y}` for two keys, and the `y` would silently be lost. It may be the end of
    /// a password, so no further message is to quote it.
    fn check_has_colon(&mut self, key: &Node<'_>, value: &Node<'_>) -> bool {
        let rest = self.text.get(key.span.end..).unwrap_or_default();
        if value.is_blank() && rest.trim_start().starts_with([',', '}']) {
            let help = "text that starts with '{', or holds a comma between braces, needs quotes";
            self.report.add(key.span, "YAML reads this as a key with no value", Some(help.into()));
            return false;
        }
        true
    }

    /// Drops repeated keys, which are mistakes, and puts the entries of a `<<` in its place.
    fn tidy(&mut self, entries: Vec<Entry<'t>>) -> Vec<Entry<'t>> {
        let mut keys = HashSet::new();
        let mut tidied = Vec::with_capacity(entries.len());
        let mut merged = Vec::new();
        for entry in entries {
            if !keys.insert(entry.key.clone()) {
                let message = format!("the key {} is given twice", Quoted(&entry.key));
                self.report.add(entry.key_span, message, None);
                continue;
            }
            match (&*entry.key, entry.value.body) {
                ("<<", Body::List(maps)) if self.has_anchors => merged.extend(maps),
                ("<<", body @ Body::Map(_)) if self.has_anchors => {
                    merged.push(Node { body, ..entry.value })
                }
                (_, body) => tidied.push(Entry { value: Node { body, ..entry.value }, ..entry }),
            }
        }
        for map in merged {
            match map.body {
                Body::Map(more) => {
                    tidied.extend(more.into_iter().filter(|e| keys.insert(e.key.clone())))
                }
                _ => self.report.add(map.span, "'<<' can merge only 'name: value' pairs", None),
            }
        }
        tidied
    }
}

impl<'t> DeserializeSeed<'t> for &mut Builder<'t, '_> {
    type Value = Node<'t>;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<Node<'t>, D::Error> {
        match self.shapes.first() {
            Some(Shape::Scalar(_)) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'t> Visitor<'t> for &mut Builder<'t, '_> {
    type Value = Node<'t>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value that the first pass saw")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'t str) -> Result<Node<'t>, E> {
        let start = text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if start <= self.text.len() {
            self.last = Span { start, end: start + text.len() };
            self.check_not_a_comment(self.last.end);
        }
        Ok(self.scalar(Cow::Borrowed(text)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node<'t>, E> {
        self.last = self.after_key();
        Ok(self.scalar(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut access: A) -> Result<Node<'t>, A::Error> {
        self.next_shape();
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.next_shape();
        let span = items.first().map_or(self.last, |first| first.span);
        Ok(Node { span, body: Body::List(items) })
    }

    fn visit_map<A: MapAccess<'t>>(self, mut access: A) -> Result<Node<'t>, A::Error> {
        self.next_shape();
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            let value = access.next_value_seed(&mut *self)?;
            if !self.check_has_colon(&key, &value) {
                continue;
            }
            match key.body {
                Body::Scalar(text, _) => {
                    entries.push(Entry { key: text, key_span: key.span, value })
                }
                _ => drop(key.text(self.report)),
            }
        }
        self.next_shape();
        let span = entries.first().map_or(self.last, |first| first.key_span);
        Ok(Node { span, body: Body::Map(self.tidy(entries)) })
    }
}
