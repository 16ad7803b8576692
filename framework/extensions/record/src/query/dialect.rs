//! Turning a query as NiFi takes it into one that SQLite answers in the same way.

use super::functions::{CAST, NUMBER};
use super::operands;
use super::table::NAME as TABLE;
use crate::Schema;

pub(super) struct Query<'a> {
    pub(super) sql: String,
    /// Whether it only picks records, each of which is a row without columns when SQLite is at it.
    pub(super) is_filter: bool,
    /// Its words, and its names without their quotes.
    names: Vec<&'a str>,
}

/// What an open parenthesis belongs to.
#[derive(Clone, Copy, Default)]
enum Call {
    Cast,
    /// A CAST whose type has begun.
    CastType,
    Substring,
    #[default]
    Other,
}

fn first_token(sql: &str) -> &str {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let through = |skip: usize, end: &str| sql[skip..].find(end).map(|at| skip + at + end.len());
    let length = match sql.as_bytes() {
        [b'\'' | b'"' | b'`', ..] => {
            let (quote, mut end) = (&sql[..1], through(1, &sql[..1]));
            while let Some(doubled) = end.filter(|end| sql[*end..].starts_with(quote)) {
                end = through(doubled + 1, quote);
            }
            end
        }
        [b'-', b'-', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'-', b'>', b'>', ..] => Some(3),
        [b'<' | b'>' | b'!' | b'=', b'=', ..] | [b'<' | b'-', b'>', ..] | [b'|', b'|', ..] => {
            Some(2)
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => sql.find(|c| !is_word(c) && c != '.'),
        _ if sql.starts_with(is_word) => sql.find(|c| !is_word(c)),
        _ => sql.chars().next().map(char::len_utf8),
    };
    &sql[..length.unwrap_or(sql.len())]
}

fn is_blank(token: &str) -> bool {
    token.trim().is_empty() || token.starts_with("--") || token.starts_with("/*")
}

/// Whether it is `SELECT * FROM FLOWFILE`, with at most a condition.
fn is_filter(words: &[&str]) -> bool {
    const START: [&str; 5] = ["SELECT", "*", "FROM", "FLOWFILE", "WHERE"];
    const CLAUSES: [&str; 7] =
        ["GROUP", "HAVING", "WINDOW", "ORDER", "UNION", "INTERSECT", "EXCEPT"];
    let words = words.strip_suffix(&[";"]).unwrap_or(words);
    words.len() >= START.len() - 1
        && words.iter().zip(START).all(|(word, wanted)| word.eq_ignore_ascii_case(wanted))
        && !words.iter().any(|word| CLAUSES.iter().any(|clause| word.eq_ignore_ascii_case(clause)))
}

impl<'a> Query<'a> {
    pub(super) fn new(mut rest: &'a str, schema: &Schema) -> Result<Self, String> {
        let mut tokens = Vec::new();
        while !rest.is_empty() {
            let token = first_token(rest);
            tokens.push(token);
            rest = &rest[token.len()..];
        }
        let next = |after: usize| (after..tokens.len()).find(|at| !is_blank(tokens[*at]));
        let is = |at: Option<usize>, word: &str| {
            at.is_some_and(|at| tokens[at].eq_ignore_ascii_case(word))
        };
        // The records can be read once, so SQLite must keep them for a query that needs them again.
        let is_table = |at: &usize| {
            tokens[*at].trim_matches(['"', '`']).eq_ignore_ascii_case("FLOWFILE")
                && !is(next(at + 1), ".")
        };
        let is_reused = is(next(0), "WITH") || (0..tokens.len()).filter(is_table).count() > 1;
        let kept = if is_reused { "MATERIALIZED " } else { "" };
        let table = format!("FLOWFILE AS {kept}(SELECT * FROM {TABLE})");
        let first = next(0);
        let second = first.and_then(|first| next(first + 1));
        let (mut sql, start) = match (first, second) {
            (_, Some(at)) if is(first, "WITH") && is(second, "RECURSIVE") => {
                (format!("WITH RECURSIVE {table},"), at + 1)
            }
            (Some(at), _) if is(first, "WITH") => (format!("WITH {table},"), at + 1),
            _ if is(first, "SELECT") || is(first, "VALUES") => (format!("WITH {table} "), 0),
            _ => return Err("a query must begin with SELECT or WITH".to_owned()),
        };
        let (places, words): (Vec<_>, Vec<_>) =
            tokens.iter().copied().enumerate().filter(|(_, it)| !is_blank(it)).unzip();
        let mut wraps = vec![(false, false); tokens.len()];
        for (first, last) in operands::text_used_as_numbers(&words, schema) {
            (wraps[places[first]].0, wraps[places[last]].1) = (true, true);
        }
        let is_filter = !is_reused && is_filter(&words);
        let (mut open, mut coming) = (Vec::new(), Call::Other);
        for (at, &token) in tokens.iter().enumerate().skip(start) {
            let following = next(at + 1).map_or("", |at| tokens[at]);
            let is = |word: &str| is(Some(at), word);
            if wraps[at].0 {
                sql.extend([" ", NUMBER, "("]);
            }
            match (token, open.last_mut()) {
                ("*", _) if is_filter && at == places[1] => sql += " NULL ",
                ("(", _) => {
                    open.push(std::mem::take(&mut coming));
                    sql.push('(');
                }
                (")", _) => sql += if let Some(Call::CastType) = open.pop() { "')" } else { ")" },
                // SQLite's own CAST makes 0 of text that is no number, and 2024 of a date.
                _ if is("CAST") && following == "(" => {
                    coming = Call::Cast;
                    sql += CAST;
                }
                (_, Some(call @ Call::Cast)) if is("AS") => {
                    *call = Call::CastType;
                    sql += ", '";
                }
                _ if is("SUBSTRING") && following == "(" => {
                    coming = Call::Substring;
                    sql += token;
                }
                (_, Some(Call::Substring)) if is("FROM") || is("FOR") => sql.push(','),
                // Dates are text here.
                _ if following.starts_with('\'')
                    && ["DATE", "TIME", "TIMESTAMP"].into_iter().any(is) => {}
                _ => sql += token,
            }
            sql.extend(wraps[at].1.then_some(')'));
        }
        Ok(Self {
            sql,
            is_filter,
            names: tokens.into_iter().map(|it| it.trim_matches(['"', '`'])).collect(),
        })
    }

    /// Whether the query gives a column this name, where SQLite would use an expression's text.
    pub(super) fn has_name(&self, name: &str) -> bool {
        self.names.contains(&name) && !name.starts_with(|c: char| c.is_ascii_digit() || c == '\'')
    }
}
