//! The little that must be known about SQL's text.

use std::borrow::Cow;

use stoplog_api::{FlowFile, ProcessSession};
use stoplog_kit::{Setting, read_start, without_bom};

use crate::arguments::Argument;
use crate::error::Error;

const LONGEST: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub(crate) fn quote(self, name: &str) -> String {
        // SQLite takes a name in double quotes for text if there is no such column.
        let mark = if self == Self::Postgres { "\"" } else { "`" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }
}

/// The SQL in a property if that is set, and otherwise in the FlowFile's content.
pub(crate) fn of(
    session: &mut dyn ProcessSession,
    property: &Setting,
    flowfile: Option<&FlowFile>,
) -> Result<String, Error> {
    let sql = match flowfile.filter(|_| !property.is_set()) {
        None => property.text(flowfile)?.into_owned(),
        Some(flowfile) if flowfile.size() > LONGEST => {
            let size = flowfile.size();
            return Err(format!("the SQL has {size} bytes, over the limit of {LONGEST}").into());
        }
        Some(flowfile) => {
            let bytes = read_start(session, flowfile, LONGEST as usize)?;
            let text = str::from_utf8(without_bom(&bytes));
            text.map_err(|cause| format!("the SQL is not UTF-8: {cause}"))?.to_owned()
        }
    };
    if bare(&sql).is_empty() { Err(Error::invalid("there is no SQL to run")) } else { Ok(sql) }
}

/// The statements of a property, which `;` separates. `\;` stands for a semicolon.
pub(crate) fn statements(text: &str) -> Vec<String> {
    let mut all = vec![String::new()];
    for piece in text.split_inclusive(';') {
        let Some(last) = all.last_mut() else { break };
        match piece.strip_suffix("\\;") {
            Some(start) => last.extend([start, ";"]),
            None => {
                last.push_str(piece.strip_suffix(';').unwrap_or(piece));
                all.push(String::new());
            }
        }
    }
    all.retain(|it| !it.trim().is_empty());
    all
}

/// A statement without the semicolon that may end it.
pub(crate) fn bare(sql: &str) -> &str {
    sql.trim().trim_end_matches(';')
}

pub(crate) fn begins_with(sql: &str, keywords: &[&str]) -> bool {
    let first = sql.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or("");
    keywords.iter().any(|it| first.eq_ignore_ascii_case(it))
}

/// Whether it is surely one statement that a rollback undoes.
pub(crate) fn only_changes_rows(sql: &str) -> bool {
    begins_with(sql, &["INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH"])
        && !bare(sql).contains(';')
}

/// Whether it may delete rows, or mark them as read.
pub(crate) fn may_consume(sql: &str) -> bool {
    only_changes_rows(sql) || begins_with(sql, &["TRUNCATE", "CALL"])
}

pub(crate) fn has_word(sql: &str, word: &str) -> bool {
    sql.split(|c| !is_in_word(c)).any(|it| it.eq_ignore_ascii_case(word))
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The length of the word, quotation, comment or character with which PostgreSQL's `text` begins.
fn token_length(text: &str) -> usize {
    let until = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word = |from: usize, is_part: fn(char) -> bool| {
        text[from..].find(|c| !is_part(c)).map_or(text.len(), |at| from + at)
    };
    let bytes = text.as_bytes();
    match bytes {
        [b'\'' | b'"', ..] => until(1, &text[..1]),
        [b'-', b'-', ..] => until(2, "\n"),
        [b'e' | b'E', b'\'', ..] => {
            let mut at = 2;
            loop {
                match bytes.get(at..).unwrap_or_default() {
                    [] => return text.len(),
                    [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
                    [b'\'', ..] => return at + 1,
                    _ => at += 1,
                }
            }
        }
        [b'/', b'*', ..] => {
            let (mut at, mut depth) = (2, 1);
            while depth > 0 && at < bytes.len() {
                (at, depth) = match bytes[at..] {
                    [b'/', b'*', ..] => (at + 2, depth + 1),
                    [b'*', b'/', ..] => (at + 2, depth - 1),
                    _ => (at + 1, depth),
                };
            }
            at
        }
        [b'$', ..] => match word(1, |c| c != '$' && is_in_word(c)) {
            end if bytes.get(end) == Some(&b'$') => until(end + 1, &text[..=end]),
            end => end,
        },
        [b'?', b'?', ..] => 2,
        _ => word(0, is_in_word).max(text.ceil_char_boundary(1)),
    }
}

/// Turns JDBC's `?` into PostgreSQL's `$1`, and `??` into the operator `?`.
pub(crate) fn numbered<'a>(sql: &'a str, arguments: &[Argument]) -> Result<Cow<'a, str>, String> {
    if !sql.contains('?') {
        return Ok(sql.into());
    }
    let (mut result, mut rest, mut count) = (String::new(), sql, 0);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        match token {
            "??" => result.push('?'),
            "?" => {
                count += 1;
                let missing = || format!("there is no sql.args.{count}.type for a ? in the SQL");
                result += &match arguments.get(count - 1).ok_or_else(missing)?.cast {
                    Some(name) => format!("(${count}::{name})"),
                    None => format!(" ${count} "),
                };
            }
            _ => result += token,
        }
    }
    Ok(result.into())
}
