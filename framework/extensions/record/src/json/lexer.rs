//! JSON's tokens, from text that may end at any point.

use std::borrow::Cow;

use crate::error::Quoted;
use crate::limits::MOST_DEPTH;
use crate::model::number::Syntax;
use crate::window::Stop;

/// A value, or the bracket that begins one.
pub(super) enum Token<'a> {
    Null,
    Boolean(bool),
    Number(&'a str, Syntax),
    String(Cow<'a, str>),
    Array,
    Object,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Options {
    /// Whether comments, and a comma before a closing bracket, are allowed.
    pub(super) is_lenient: bool,
    pub(super) longest_string: usize,
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    is_last: bool,
    options: Options,
    pub(super) at: usize,
    depth: usize,
    /// Whether the last token opened an array or object.
    pub(super) is_first: bool,
}

/// Where the first quote, backslash or control character is.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word;
        let found =
            below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        if found & (ONES << 7) != 0 {
            return index * 8 + (found & (ONES << 7)).trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(**byte, b'"' | b'\\' | ..0x20);
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

impl<'a> Lexer<'a> {
    pub(super) fn new((text, is_last): (&'a str, bool), options: Options) -> Self {
        Self { text, is_last, options, at: 0, depth: 0, is_first: false }
    }

    pub(super) fn fault(&self, cause: impl Into<String>) -> Stop {
        Stop::at(self.at, cause)
    }

    #[cold]
    pub(super) fn expected(&self, what: &str) -> Stop {
        let rest = &self.text[self.at..];
        let found = rest[..rest.floor_char_boundary(20)].lines().next().unwrap_or_default();
        self.fault(format!("expected {what}, but found {}", Quoted(found)))
    }

    /// Passes white space, and gives the next byte unless the content ends there.
    #[inline]
    pub(super) fn peek_or_end(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(b'/' | b'#') if self.options.is_lenient => self.comment()?,
                None if !self.is_last => return Err(Stop::More),
                next => return Ok(next.copied()),
            }
        }
    }

    #[inline]
    pub(super) fn peek(&mut self) -> Result<u8, Stop> {
        self.peek_or_end()?.ok_or(Stop::More)
    }

    fn comment(&mut self) -> Result<(), Stop> {
        let rest = &self.text[self.at..];
        self.at += match rest.as_bytes() {
            [b'/', b'*', ..] => rest[2..].find("*/").ok_or(Stop::More)? + 4,
            [b'/', b'/', ..] | [b'#', ..] => {
                rest.find(['\n', '\r']).or(self.is_last.then_some(rest.len())).ok_or(Stop::More)?
            }
            [b'/'] => return Err(Stop::More),
            _ => return Err(self.expected("a comment")),
        };
        Ok(())
    }

    #[inline]
    pub(super) fn token(&mut self) -> Result<Token<'a>, Stop> {
        match self.peek()? {
            b'"' => self.string().map(Token::String),
            b'-' | b'0'..=b'9' => self.number(),
            b'{' => self.open(Token::Object),
            b'[' => self.open(Token::Array),
            b't' => self.word("true", Token::Boolean(true)),
            b'f' => self.word("false", Token::Boolean(false)),
            b'n' => self.word("null", Token::Null),
            _ => Err(self.expected("a JSON value")),
        }
    }

    #[inline]
    fn open(&mut self, token: Token<'a>) -> Result<Token<'a>, Stop> {
        (self.at, self.depth, self.is_first) = (self.at + 1, self.depth + 1, true);
        match self.depth > MOST_DEPTH {
            true => Err(self.fault(format!("the record is more than {MOST_DEPTH} levels deep"))),
            false => Ok(token),
        }
    }

    #[inline]
    fn word(&mut self, word: &str, token: Token<'a>) -> Result<Token<'a>, Stop> {
        let rest = &self.text[self.at..];
        if !rest.starts_with(word) {
            return Err(if word.starts_with(rest) {
                Stop::More
            } else {
                self.expected("a JSON value")
            });
        }
        self.at += word.len();
        Ok(token)
    }

    #[inline]
    fn number(&mut self) -> Result<Token<'a>, Stop> {
        let rest = &self.text[self.at..];
        let is_cut = || rest.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        match Syntax::scan(rest.as_bytes()) {
            Some(syntax) if syntax.length < rest.len() || self.is_last => {
                self.at += syntax.length;
                Ok(Token::Number(&rest[..syntax.length], syntax))
            }
            _ if is_cut() => Err(Stop::More),
            _ => Err(self.expected("a number as JSON writes it")),
        }
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, str>, Stop> {
        let rest = &self.text[self.at + 1..];
        let length = plain_length(rest.as_bytes());
        let text = match rest.as_bytes().get(length) {
            Some(b'"') => {
                self.at += length + 2;
                Cow::Borrowed(&rest[..length])
            }
            _ => Cow::Owned(self.escaped_string()?),
        };
        if text.len() > self.options.longest_string {
            let (length, limit) = (text.len(), self.options.longest_string);
            return Err(self.fault(format!(
                "a string has {length} bytes, over 'Max String Length' of {limit}"
            )));
        }
        Ok(text)
    }

    fn escaped_string(&mut self) -> Result<String, Stop> {
        let mut text = String::new();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let (plain, rest) = rest.split_at(plain_length(rest.as_bytes()));
            text.push_str(plain);
            self.at += plain.len();
            let (character, length) = match *rest.as_bytes() {
                [] | [b'\\'] => return Err(Stop::More),
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(text);
                }
                [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => (same.into(), 2),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                [b'\\', b'b', ..] => ('\u{8}', 2),
                [b'\\', b'f', ..] => ('\u{c}', 2),
                [b'\\', b'u', ..] => self.unicode(rest)?,
                [b'\\', ..] => return Err(self.expected("an escape such as \\\\ or \\n")),
                _ => {
                    return Err(
                        self.fault("a string is not closed, or holds a raw control character")
                    );
                }
            };
            text.push(character);
            self.at += length;
        }
    }

    fn unicode(&self, rest: &str) -> Result<(char, usize), Stop> {
        let unit = |at: usize| {
            let hex =
                rest.get(at..at + 6)?.strip_prefix("\\u").filter(|hex| !hex.starts_with('+'))?;
            u16::from_str_radix(hex, 16).ok()
        };
        match char::decode_utf16([0, 6].into_iter().map_while(unit)).next() {
            Some(Ok(character)) => Ok((character, 6 * character.len_utf16())),
            _ if rest.len() < 12 && !self.is_last => Err(Stop::More),
            _ => Err(self.expected("the \\u escape of a whole character")),
        }
    }

    /// Passes a comma, or else the bracket that ends this array or object.
    #[inline]
    fn has_more(&mut self, closing: u8) -> Result<bool, Stop> {
        let (mut next, is_first) = (self.peek()?, std::mem::take(&mut self.is_first));
        if !is_first && next != closing {
            if next != b',' {
                return Err(self.expected(if closing == b']' {
                    "',' or ']'"
                } else {
                    "',' or '}'"
                }));
            }
            self.at += 1;
            next = self.peek()?;
            if next == closing && !self.options.is_lenient {
                return Err(self.expected("more after the comma"));
            }
        }
        if next == closing {
            (self.at, self.depth) = (self.at + 1, self.depth.saturating_sub(1));
        }
        Ok(next != closing)
    }

    /// Whether this array has another element.
    #[inline]
    pub(super) fn element(&mut self) -> Result<bool, Stop> {
        self.has_more(b']')
    }

    /// The name of this object's next member.
    #[inline]
    pub(super) fn member(&mut self) -> Result<Option<Cow<'a, str>>, Stop> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        if self.peek()? != b'"' {
            return Err(self.expected("a name in double quotes"));
        }
        let name = self.string()?;
        if self.peek()? != b':' {
            return Err(self.expected("':'"));
        }
        self.at += 1;
        Ok(Some(name))
    }

    /// Passes a whole value.
    pub(super) fn skip(&mut self) -> Result<(), Stop> {
        match self.token()? {
            Token::Array => {
                while self.element()? {
                    self.skip()?;
                }
            }
            Token::Object => {
                while self.member()?.is_some() {
                    self.skip()?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
