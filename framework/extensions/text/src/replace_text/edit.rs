//! The change to one line, or to the whole text.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use memchr::memmem;
use stoplog_api::{FlowFile, ProcessError, Subject};
use stoplog_kit::{Pattern, Value};

use super::replacement::{Token, tokens};
use crate::decoded::Decoded;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// With all that depends on the FlowFile worked out.
pub(super) enum Edit<'a> {
    /// What goes before the text, whether the text stays, and what goes after it.
    Wrap(Cow<'a, str>, bool, Cow<'a, str>),
    Literal(Box<memmem::Finder<'a>>, Cow<'a, str>),
    /// With a replacement that is the same for each match.
    Regex(Arc<Pattern>, Vec<Token<'a>>),
    /// With a replacement to evaluate for each match, and the names `$0`, `$1` and so on.
    Evaluated(Arc<Pattern>, &'a Value, Vec<String>),
    Substitute,
}

impl Edit<'_> {
    /// Whether a byte order mark stays before the changed text. A search is tried on the mark
    /// alone, as flows remove one by searching for it.
    pub(super) fn spares_bom(&self, flowfile: &FlowFile) -> bool {
        if let Self::Wrap(_, keeps, _) = self {
            return *keeps;
        }
        let mut changed = Vec::new();
        self.write(flowfile, (BOM, 0), &mut changed).is_err() || changed.starts_with(BOM)
    }

    /// Writes the changed text, whose last `ending` bytes end its line.
    pub(super) fn write(
        &self,
        flowfile: &FlowFile,
        (text, ending): (&[u8], usize),
        output: &mut impl Write,
    ) -> Result<(), ProcessError> {
        match self {
            Self::Wrap(before, keeps, after) => {
                let (text, ending) = text.split_at(text.len() - ending);
                let pieces =
                    [before.as_bytes(), if *keeps { text } else { &[] }, after.as_bytes(), ending];
                Ok(pieces.into_iter().try_for_each(|piece| output.write_all(piece))?)
            }
            Self::Literal(finder, replacement) => {
                let mut copied = 0;
                for at in finder.find_iter(text) {
                    output.write_all(&text[copied..at])?;
                    output.write_all(replacement.as_bytes())?;
                    copied = at + finder.needle().len();
                }
                Ok(output.write_all(&text[copied..])?)
            }
            Self::Regex(pattern, _) | Self::Evaluated(pattern, ..) => {
                self.replace(pattern, flowfile, &Decoded::new(text), output)
            }
            Self::Substitute => Ok(substitute(flowfile, text, output)?),
        }
    }

    fn replace(
        &self,
        pattern: &Pattern,
        flowfile: &FlowFile,
        decoded: &Decoded<'_>,
        output: &mut impl Write,
    ) -> Result<(), ProcessError> {
        let (text, mut copied) = (&*decoded.0, 0);
        let mut write = |piece: &str| decoded.write(piece, output);
        if let Self::Regex(_, tokens) = self
            && let [] | [Token::Text(_)] = &tokens[..]
        {
            // Finding groups costs several times as much as finding matches.
            for found in pattern.regex.ranges(text) {
                let found = found.map_err(|cause| pattern.gave_up(cause))?;
                write(&text[std::mem::replace(&mut copied, found.end)..found.start])?;
                if let [Token::Text(replacement)] = &tokens[..] {
                    write(replacement)?;
                }
            }
            return Ok(write(&text[copied..])?);
        }
        for found in pattern.regex.find_all(text) {
            let found = found.map_err(|cause| pattern.gave_up(cause))?;
            write(&text[std::mem::replace(&mut copied, found.range().end)..found.range().start])?;
            let mut expand = |tokens: &[Token<'_>]| {
                tokens.iter().try_for_each(|token| match token {
                    Token::Text(text) => write(text),
                    Token::Group(number) => write(found.group(*number).unwrap_or_default()),
                })
            };
            match self {
                Self::Regex(_, tokens) => expand(tokens)?,
                Self::Evaluated(_, value, names) => {
                    let groups = names
                        .iter()
                        .enumerate()
                        .filter_map(|(number, name)| Some((&**name, found.group(number)?)));
                    let values = &Vec::from_iter(groups);
                    let parts =
                        value.parts(Subject { flowfile: Some(flowfile), values, state: None })?;
                    expand(&tokens(parts, pattern.regex.group_count()))?;
                }
                _ => {}
            }
        }
        Ok(write(&text[copied..])?)
    }
}

/// Fills in `${name}` and `${name:-default}`. `$${` stands for `${`.
fn substitute(
    flowfile: &FlowFile,
    mut rest: &[u8],
    output: &mut impl Write,
) -> std::io::Result<()> {
    while let Some(at) = memmem::find(rest, b"${") {
        let (before, inside) = (&rest[..at], &rest[at + 2..]);
        output.write_all(before)?;
        if before.ends_with(b"$") {
            output.write_all(b"{")?;
            rest = inside;
            continue;
        }
        let Some(length) = memchr::memchr(b'}', inside) else {
            return output.write_all(&rest[at..]);
        };
        let value = std::str::from_utf8(&inside[..length]).ok().and_then(|name| {
            match name.split_once(":-") {
                Some((name, default)) => flowfile.attribute(name).or(Some(default)),
                None => flowfile.attribute(name),
            }
        });
        output.write_all(value.map_or(&rest[at..at + length + 3], str::as_bytes))?;
        rest = &inside[length + 1..];
    }
    output.write_all(rest)
}
