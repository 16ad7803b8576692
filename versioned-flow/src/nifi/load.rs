//! Loads JSON into a [`Node`] tree.
//!
//! serde_json first reads the whole text and keeps nothing, which finds any mistake of syntax and
//! applies the limits. It does not tell where values are or how numbers were typed, so a second
//! pass, which can trust the text, builds the tree.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::diagnostics::{Report, Span};
use crate::tree::{Body, Entry, Meaning, Node};
use crate::wording::Quoted;
use crate::yaml::{MAX_DEPTH, too_deep};

/// The most keys, values, lists and objects.
const MAX_NODES: usize = 8_000_000;

/// The document, unless it is not JSON or is over a limit.
pub(crate) fn load<'t>(text: &'t str, report: &mut Report) -> Option<Node<'t>> {
    let mut json = serde_json::Deserializer::from_str(text);
    let Err(error) = Survey::default().deserialize(&mut json).and_then(|()| json.end()) else {
        return Some(Builder { text, at: 0, report }.value());
    };
    let (line, column) = (error.line(), error.column());
    let line_start: usize = text.split_inclusive('\n').take(line.max(1) - 1).map(str::len).sum();
    let cause = error.to_string().replacen(&format!(" at line {line} column {column}"), "", 1);
    let message = if error.is_data() { cause } else { format!("this is not JSON: {cause}") };
    let help = error.is_eof().then(|| "the file has been cut short, or lacks a bracket".to_owned());
    report.add(Span::at((line_start + column).saturating_sub(1)), message, help);
    None
}

#[derive(Default)]
struct Survey {
    depth: usize,
    nodes: usize,
}

impl Survey {
    fn inside<E: de::Error>(
        &mut self,
        mut next: impl FnMut(&mut Self) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(E::custom(too_deep()));
        }
        while next(self)? {}
        self.depth -= 1;
        Ok(())
    }
}

impl<'t> DeserializeSeed<'t> for &mut Survey {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            let message = format!("the file holds more than {MAX_NODES} keys and values");
            return Err(de::Error::custom(message));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),+) => {$(
        fn $visit<E: de::Error>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'t> Visitor<'t> for &mut Survey {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept! { visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str) }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<(), A::Error> {
        self.inside(|survey| Ok(items.next_element_seed(survey)?.is_some()))
    }

    fn visit_map<A: MapAccess<'t>>(self, mut entries: A) -> Result<(), A::Error> {
        self.inside(|survey| match entries.next_key_seed(&mut *survey)? {
            Some(()) => entries.next_value_seed(survey).map(|()| true),
            None => Ok(false),
        })
    }
}

struct Builder<'t, 'r> {
    text: &'t str,
    at: usize,
    report: &'r mut Report,
}

impl<'t> Builder<'t, '_> {
    /// Moves to the first byte that satisfies `is_it`, and returns that.
    fn seek(&mut self, is_it: impl Fn(u8) -> bool) -> Option<u8> {
        let rest = self.text.as_bytes().get(self.at..).unwrap_or_default();
        self.at += rest.iter().position(|&byte| is_it(byte)).unwrap_or(rest.len());
        self.text.as_bytes().get(self.at).copied()
    }

    /// The first byte of the next value or closing bracket.
    fn peek(&mut self) -> Option<u8> {
        self.seek(|byte| byte > b' ' && byte != b',' && byte != b':')
    }

    /// Whether a list or object has more; if not, moves past its end.
    fn has_more(&mut self) -> bool {
        let is_over = matches!(self.peek(), None | Some(b']' | b'}'));
        self.at += usize::from(is_over);
        !is_over
    }

    fn value(&mut self) -> Node<'t> {
        let (first, start) = (self.peek(), self.at);
        let body = match first {
            Some(b'"') => Body::Scalar(self.string(), Meaning::Text),
            Some(b'{') => Body::Map(self.entries()),
            Some(b'[') => {
                self.at += 1;
                Body::List(std::iter::from_fn(|| self.has_more().then(|| self.value())).collect())
            }
            _ => {
                self.seek(|byte| byte <= b' ' || b",]}".contains(&byte));
                match &self.text[start..self.at] {
                    "null" => Body::Scalar("".into(), Meaning::Null),
                    typed => Body::Scalar(typed.into(), Meaning::NumberOrBoolean),
                }
            }
        };
        Node { span: Span { start, end: self.at }, body }
    }

    fn string(&mut self) -> Cow<'t, str> {
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        while self.seek(|byte| byte == b'"' || byte == b'\\') == Some(b'\\') {
            (self.at, has_escapes) = (self.at + 2, true);
        }
        self.at += 1;
        let quoted = &self.text[start..self.at];
        match has_escapes {
            true => serde_json::from_str::<String>(quoted).unwrap_or_default().into(),
            false => quoted[1..quoted.len() - 1].into(),
        }
    }

    fn entries(&mut self) -> Vec<Entry<'t>> {
        /// Up to this many keys, comparing each with the others is quicker than hashing.
        const FEW: usize = 32;
        let (mut entries, mut keys) = (Vec::<Entry<'t>>::new(), HashSet::new());
        self.at += 1;
        while self.has_more() {
            let (key_span, key) = (Span::at(self.at), self.string());
            let mut value = self.value();
            if entries.iter().take(FEW).any(|earlier| earlier.key == key)
                || (entries.len() >= FEW && !keys.insert(key.clone()))
            {
                self.report.add(key_span, format!("the key {} is given twice", Quoted(&key)), None);
                continue;
            }
            // Descriptors are most of a file, and of use only for saying what is sensitive.
            if key == "propertyDescriptors" {
                value.retain(|descriptor| descriptor.value.str("sensitive") == Some("true"));
            }
            entries.push(Entry { key, key_span, value });
        }
        entries
    }
}
