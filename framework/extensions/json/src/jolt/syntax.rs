//! The small languages inside a specification's keys and values.

use std::cmp::Reverse;

use stoplog_expression::Json;

use super::tree::{Key, Tree};

const DEEPEST_REFERENCE: usize = 16;
const LONGEST_PATH: usize = 256;

/// Where a transformation is in its input. Levels count upwards from the present one.
pub(super) trait Walk<'a> {
    /// The key that was matched at a level, or with `part` above 0 what a star in it matched.
    fn key(&self, up: usize, part: usize) -> Option<Key<'a>>;
    fn tree(&self, up: usize) -> Option<&Tree<'a>>;
    /// How many keys below a level have matched so far.
    fn matches(&self, up: usize) -> Option<usize>;
}

/// The characters of a text, with their places and whether each is bare: neither escaped nor
/// within brackets or quotes. An opening or closing bracket is itself outside.
fn scan(text: &str, has_quotes: bool) -> impl Iterator<Item = (usize, char, bool)> {
    let (mut depth, mut is_escaped, mut is_quoted) = (0_usize, false, false);
    text.char_indices().map(move |(at, letter)| {
        let (was_escaped, before) = (std::mem::take(&mut is_escaped), depth);
        match letter {
            _ if was_escaped => {}
            '\'' if has_quotes => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '\\' => is_escaped = true,
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (at, letter, !was_escaped && !is_quoted && depth.min(before) == 0)
    })
}

pub(super) fn split(text: &str, separator: char, has_quotes: bool) -> Vec<&str> {
    let ends = scan(text, has_quotes).filter(|it| it.1 == separator && it.2).map(|it| it.0);
    let mut start = 0;
    ends.chain([text.len()]).map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

pub(super) fn unescape(text: &str) -> String {
    let mut letters = text.chars();
    std::iter::from_fn(|| {
        letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) })
    })
    .collect()
}

/// Splits at each `sign` that no backslash protects.
fn split_unescaped(text: &str, sign: char) -> Vec<&str> {
    let mut is_escaped = false;
    let is_sign = |letter| {
        let was_escaped = is_escaped;
        is_escaped = letter == '\\' && !was_escaped;
        letter == sign && !was_escaped
    };
    text.split(is_sign).collect()
}

pub(super) fn has(text: &str, sign: char) -> bool {
    split_unescaped(text, sign).len() > 1
}

/// A key with stars, each of which stands for at least one character. A lone star matches all.
#[derive(Debug)]
pub(super) struct Stars(Vec<String>);

impl Stars {
    /// Without a star, it matches just its text.
    pub(super) fn new(text: &str) -> Self {
        Self(split_unescaped(text, '*').into_iter().map(unescape).collect())
    }

    pub(super) fn literal(&self) -> Option<&str> {
        if let [only] = &self.0[..] { Some(only) } else { None }
    }

    pub(super) fn is_lone(&self) -> bool {
        self.0.len() == 2 && self.0.iter().all(String::is_empty)
    }

    /// Sorts the more particular first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let text = self.0.join("*");
        (self.is_lone(), Reverse(self.0.len().min(4)), Reverse(text.len()), text)
    }

    /// Whether the key matches. `found` is given what each star stands for.
    pub(super) fn capture<'k>(&self, key: &'k str, mut found: impl FnMut(&'k str)) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.literal() == Some(key) };
        // Comparing with an empty `String` reads at its dangling pointer, which some CPUs do slowly.
        let rest = if first.is_empty() { Some(key) } else { key.strip_prefix(first) };
        let rest = if last.is_empty() { rest } else { rest.and_then(|it| it.strip_suffix(last)) };
        let Some(mut rest) = rest else {
            return false;
        };
        for piece in middle {
            let least = rest.chars().next().map_or(0, char::len_utf8);
            let Some(at) = rest[least..].find(piece).filter(|_| least > 0) else { return false };
            found(&rest[..least + at]);
            rest = &rest[least + at + piece.len()..];
        }
        found(rest);
        !rest.is_empty() || self.is_lone()
    }

    pub(super) fn matches(&self, key: &str) -> bool {
        self.capture(key, |_| {})
    }

    /// What star number `part` stands for, from 1; the whole key for 0.
    pub(super) fn part<'a>(&self, key: &Key<'a>, part: usize) -> Option<Key<'a>> {
        let (mut parts, mut wanted) = (0, None);
        self.capture(key, |text| {
            parts += 1;
            wanted = wanted.take().or((parts == part).then(|| Key::Owned(text.to_owned())));
        });
        if part == 0 { Some(key.clone()) } else { wanted }
    }
}

/// Reads what follows `&` or `$`: nothing, `1`, `(1)` or `(1,2)`. Returns the rest too.
pub(super) fn reference(text: &str) -> Result<((usize, usize), &str), String> {
    let number =
        |text: &str| text.trim().parse().map_err(|_| format!("'{text}' is not a level's number"));
    if let Some(inside) = text.strip_prefix('(') {
        let (inside, rest) = inside.split_once(')').ok_or("a bracket is not closed")?;
        let (up, part) = inside.split_once(',').unwrap_or((inside, "0"));
        return Ok(((number(up)?, number(part)?), rest));
    }
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Ok(((if digits.is_empty() { 0 } else { number(digits)? }, 0), rest))
}

/// Something that gives a key.
#[derive(Debug)]
pub(super) enum Name {
    /// Text, and then references with the text after each.
    Joined(String, Vec<((usize, usize), String)>),
    Value(Lookup),
    Matches(usize),
}

impl Name {
    pub(super) fn parse(text: &str, depth: usize) -> Result<Self, String> {
        if let Some(lookup) = text.strip_prefix('@') {
            return Lookup::parse(lookup, depth + 1).map(Self::Value);
        } else if has(text, '*') || has(text, '@') {
            return Err(format!("'{text}' has a * or an @ where none may be"));
        }
        let pieces = split_unescaped(text, '&');
        let references =
            pieces[1..].iter().map(|piece| reference(piece).map(|(it, rest)| (it, unescape(rest))));
        Ok(Self::Joined(unescape(pieces[0]), references.collect::<Result<_, _>>()?))
    }

    pub(super) fn evaluate<'a>(&'a self, walk: &impl Walk<'a>) -> Option<Key<'a>> {
        match self {
            Self::Joined(first, rest) => match &rest[..] {
                [] => Some(first.into()),
                [((up, part), after)] if first.is_empty() && after.is_empty() => {
                    walk.key(*up, *part)
                }
                _ => rest
                    .iter()
                    .try_fold(first.clone(), |text, ((up, part), after)| {
                        Some(text + &walk.key(*up, *part)? + after)
                    })
                    .map(Key::Owned),
            },
            Self::Value(lookup) => match lookup.evaluate(walk)? {
                // Jolt drops a number's fraction when it makes a key of it.
                Tree::Scalar(number @ Json::Huge(text)) if text.contains('.') => {
                    Some((number.decimal()? as i64).to_string().into())
                }
                value => value.to_key(),
            },
            Self::Matches(up) => Some(walk.matches(*up)?.to_string().into()),
        }
    }
}

#[derive(Debug)]
pub(super) enum Step {
    Member(Name),
    Item(Name),
    /// `[]`.
    Append,
}

/// Reads a path such as `a.&1[#2].@(1,b)`. The empty path is the root.
pub(super) fn path(text: &str, depth: usize) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    for piece in split(text, '.', false).into_iter().filter(|piece| !piece.is_empty()) {
        let opens = scan(piece, false).filter(|it| it.1 == '[' && it.2).map(|it| it.0);
        let starts: Vec<_> = opens.chain([piece.len()]).collect();
        if starts[0] > 0 {
            steps.push(Step::Member(Name::parse(&piece[..starts[0]], depth)?));
        }
        for ends in starts.windows(2) {
            let inside = piece[ends[0] + 1..ends[1]]
                .strip_suffix(']')
                .ok_or_else(|| format!("'{piece}' does not end with ]"))?;
            steps.push(match inside.strip_prefix('#') {
                _ if inside.is_empty() => Step::Append,
                Some(level) => Step::Item(Name::Matches(reference(level)?.0.0)),
                None => Step::Item(Name::parse(inside, depth)?),
            });
        }
    }
    if steps.len() > LONGEST_PATH {
        Err(format!("a path has more than {LONGEST_PATH} steps"))
    } else {
        Ok(steps)
    }
}

/// `@(2,a.b)`: a value of the input, found by going up and then down.
#[derive(Debug)]
pub(super) struct Lookup {
    pub(super) up: usize,
    down: Vec<Step>,
}

impl Lookup {
    /// `text` is what follows the `@`.
    pub(super) fn parse(text: &str, depth: usize) -> Result<Self, String> {
        if depth > DEEPEST_REFERENCE {
            return Err("references are nested too deeply".to_owned());
        }
        let inside = match text.strip_prefix('(') {
            Some(inside) => inside
                .strip_suffix(')')
                .ok_or_else(|| format!("'@{text}' does not end with a bracket"))?,
            None => text,
        };
        let (level, down) = inside.split_once(',').unwrap_or((inside, ""));
        let (up, down) = level.trim().parse().map_or((0, inside), |up| (up, down));
        Ok(Self { up, down: path(down, depth)? })
    }

    pub(super) fn evaluate<'w, 'a>(&'a self, walk: &'w impl Walk<'a>) -> Option<&'w Tree<'a>> {
        self.follow(walk.tree(self.up)?, walk)
    }

    /// The way down.
    pub(super) fn follow<'t, 'a>(
        &'a self,
        start: &'t Tree<'a>,
        walk: &impl Walk<'a>,
    ) -> Option<&'t Tree<'a>> {
        self.down.iter().try_fold(start, |tree, step| match (step, tree) {
            (Step::Member(name), Tree::Map(_)) | (Step::Item(name), Tree::List(_)) => {
                tree.get(&name.evaluate(walk)?)
            }
            _ => None,
        })
    }
}

/// The members of a specification, with `a|b` as two.
pub(super) fn members<'s, 'a>(
    spec: &'s Tree<'a>,
) -> Result<impl Iterator<Item = (&'s str, &'s Tree<'a>)>, String> {
    let Tree::Map(members) = spec else { return Err("an object is expected".to_owned()) };
    Ok(members.iter().flat_map(|(key, value)| {
        split_unescaped(key, '|').into_iter().map(move |key| (key, value))
    }))
}

/// Says under which key a fault lies.
pub(super) fn under(key: &str) -> impl Fn(String) -> String {
    move |fault| format!("'{key}': {fault}")
}
