//! Rewrites a Java pattern for fancy-regex.
//!
//! Flags are applied here and every literal is escaped, so none of the target's own extensions can
//! be reached by accident. Java's `$` and `\b` need look-around, which takes the slow engine, so
//! there are two results: a simple one that is right for most texts, and an exact one.

use std::fmt::Write;

use super::RegexError;
use super::classes::{self, Flags};
use super::tokens::{Quantifier, Step, Token, escape};
use crate::cursor::Cursor;
use crate::error::position;

/// Deeper nesting is refused; the target's own limit is a little higher.
const MAX_DEPTH: usize = 48;
const BREAK: &str = r"[\n\r\x{85}\x{2028}\x{2029}]";
const NOT_INSIDE_CRLF: &str = r"(?!(?<=\r)\n)";
const NEVER: &str = r"[^\x{0}-\x{10FFFF}]";

#[derive(Default)]
pub(super) struct Translation {
    /// The simple pattern and the exact one.
    pub(super) patterns: [String; 2],
    /// The name of each capturing group; empty if it has none.
    pub(super) groups: Vec<Box<str>>,
    /// Roughly the bytes of the compiled form, with each counted repeat written out.
    pub(super) size: usize,
    /// Whether it holds `\G`.
    pub(super) has_continuation: bool,
    has_end_anchor: bool,
    has_line_anchor: bool,
    has_word_anchor: bool,
}

impl Translation {
    #[inline]
    pub(super) fn needs_exact_anchors(&self, text: &str) -> bool {
        let is_rare_break = |next| matches!(next, '\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
        let ends_in_break = || text.ends_with(|last| last == '\n' || is_rare_break(last));
        self.has_end_anchor && ends_in_break()
            || self.has_line_anchor
                && (text.is_empty() || ends_in_break() || text.contains(is_rare_break))
            || self.has_word_anchor && !text.is_ascii()
    }

    pub(super) fn group_named(&self, name: &str) -> Option<usize> {
        self.groups.iter().position(|it| !name.is_empty() && **it == *name).map(|index| index + 1)
    }

    /// Reads one digit, and further ones for as long as they still name a group.
    pub(super) fn take_group_number(&self, cursor: &mut Cursor<'_>) -> Option<usize> {
        let mut number = cursor.next()?.to_digit(10)? as usize;
        while let Some(digit) = cursor.peek().and_then(|next| next.to_digit(10))
            && number * 10 + digit as usize <= self.groups.len()
        {
            number = number * 10 + digit as usize;
            cursor.next();
        }
        Some(number)
    }
}

pub(super) fn translate(pattern: &str) -> Result<Translation, RegexError> {
    let mut translator = Translator {
        cursor: Cursor::new(pattern),
        flags: Flags::default(),
        quoting: false,
        out: Translation::default(),
    };
    translator.sequence(0).map_err(|problem| RegexError::Syntax {
        problem,
        position: position(pattern, translator.cursor.offset.saturating_sub(1)),
    })?;
    Ok(translator.out)
}

struct Translator<'t> {
    cursor: Cursor<'t>,
    flags: Flags,
    /// Between `\Q` and `\E`.
    quoting: bool,
    out: Translation,
}

impl Translator<'_> {
    fn emit(&mut self, text: &str) {
        self.emit_either(text, text);
    }

    fn emit_either(&mut self, simple: &str, exact: &str) {
        self.out.patterns[0].push_str(simple);
        self.out.patterns[1].push_str(exact);
    }

    /// Translates up to the end of the current group or, at depth 0, of the pattern, and returns
    /// whether that can match any text.
    fn sequence(&mut self, depth: usize) -> Step<bool> {
        let mut any_has_width = false;
        loop {
            let start = self.out.patterns.each_ref().map(String::len);
            let size_before = self.out.size;
            let has_width = match self.token()? {
                None if depth == 0 => return Ok(any_has_width),
                None => return Err("a group is not closed"),
                Some(Token::Bare(')')) if depth > 0 => return Ok(any_has_width),
                Some(Token::Bare(')')) => return Err("a \")\" closes no group"),
                Some(Token::Bare('*' | '+' | '?' | '{')) => return Err("nothing to repeat"),
                Some(Token::Bare('|')) => {
                    self.emit("|");
                    continue;
                }
                Some(Token::Bare('(')) => match self.group(depth + 1)? {
                    Some(has_width) => has_width,
                    None => continue,
                },
                Some(Token::Bare(anchor @ ('^' | '$')))
                | Some(Token::Escape(anchor @ ('A' | 'z' | 'Z' | 'b' | 'B' | 'G'))) => {
                    self.anchor(anchor);
                    false
                }
                Some(token) => {
                    let atom = self.atom(token, depth)?;
                    self.out.size = size_before.saturating_add(classes::estimated_size(&atom));
                    self.emit(&atom);
                    true
                }
            };
            any_has_width |= has_width;
            match self.quantifier()? {
                Some(Quantifier { text, copies, .. }) if has_width => {
                    let size = (self.out.size - size_before).saturating_mul(copies.max(1) as usize);
                    self.out.size = size_before.saturating_add(size);
                    self.emit(&text);
                }
                // The target refuses to repeat an assertion, which can only make it optional.
                Some(Quantifier { minimum: 0, .. }) => {
                    for (pattern, start) in self.out.patterns.iter_mut().zip(start) {
                        pattern.insert_str(start, "(?:");
                        pattern.push_str("|)");
                    }
                }
                _ => {}
            }
        }
    }

    fn atom(&mut self, token: Token, depth: usize) -> Step<String> {
        let set = match token {
            Token::Bare('.') if self.flags.dot_all => return Ok("(?s:.)".into()),
            Token::Bare('.') if self.flags.unix_lines => return Ok(r"[^\n]".into()),
            Token::Bare('.') => return Ok(format!("[^{BREAK}]")),
            Token::Escape('R') => return Ok(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])".into()),
            Token::Escape(first @ ('1'..='9' | 'k')) => return self.back_reference(first),
            Token::Bare('[') => self.class(depth + 1)?,
            Token::Escape(letter) => self.named_class(letter)?,
            Token::Bare(literal) | Token::Literal(literal) => {
                let mut set = String::new();
                self.push_range(&mut set, literal, literal);
                if self.flags.folds_ascii() { format!("[{set}]") } else { set }
            }
        };
        Ok(if self.flags.folds_unicode() { format!("(?i:{set})") } else { set })
    }

    fn back_reference(&mut self, first: char) -> Step<String> {
        let number = if first == 'k' {
            let name = if self.cursor.eat("<") { self.cursor.take_until(">") } else { None };
            name.and_then(|name| self.out.group_named(name))
        } else {
            self.cursor.offset -= 1;
            self.out.take_group_number(&mut self.cursor)
        };
        let number = number.ok_or("a back reference names no group")?;
        let flag = if self.flags.ignore_case { "i" } else { "" };
        Ok(if number > self.out.groups.len() {
            NEVER.into()
        } else {
            format!(r"(?{flag}:\{number})")
        })
    }

    fn anchor(&mut self, anchor: char) {
        let Flags { multiline, unix_lines, unicode_classes, .. } = self.flags;
        let (line_break, last_break, guard) = match unix_lines {
            true => (r"\n", r"\n".into(), ""),
            false => (BREAK, format!(r"\r\n|{BREAK}"), NOT_INSIDE_CRLF),
        };
        match anchor {
            '^' | '$' if multiline => {
                self.out.has_line_anchor = true;
                let exact = match anchor {
                    '^' => format!(r"(?:\A|(?<={line_break})){guard}(?!\z)"),
                    _ => format!(r"(?={line_break}|\z){guard}"),
                };
                self.emit_either(&format!("(?m:{anchor})"), &exact);
            }
            '^' => self.emit(r"\A"),
            'G' => {
                self.out.has_continuation = true;
                // The target ends its search at a leading `\G` that fails, even in a look-behind.
                self.emit(&format!(r"(?:\G|{NEVER})"));
            }
            '$' | 'Z' => {
                self.out.has_end_anchor = true;
                self.emit_either(r"\z", &format!(r"(?=(?:{last_break})?\z){guard}"));
            }
            'b' | 'B' if !unicode_classes => {
                self.out.has_word_anchor = true;
                let (word, [after_word, after_other]) =
                    (classes::ASCII_WORD, if anchor == 'b' { ['!', '='] } else { ['=', '!'] });
                let exact = format!(
                    "(?:(?<={word})(?{after_word}{word})|(?<!{word})(?{after_other}{word}))"
                );
                self.emit_either(&format!(r"\{anchor}"), &exact);
            }
            _ => self.emit(&format!(r"\{anchor}")),
        }
    }

    /// Returns whether the group can match any text, or `None` if it only set flags.
    fn group(&mut self, depth: usize) -> Step<Option<bool>> {
        if depth > MAX_DEPTH {
            return Err("groups are nested too deeply");
        }
        let outer = self.flags;
        let look_around = ["?=", "?!", "?<=", "?<!"].into_iter().find(|it| self.cursor.eat(it));
        let opening = if let Some(opening) = look_around {
            opening
        } else if self.cursor.eat("?>") {
            "?>"
        } else if self.cursor.eat("?<") {
            let name = self.cursor.take_while(|next| next.is_ascii_alphanumeric());
            if !name.starts_with(char::is_alphabetic) || !self.cursor.eat(">") {
                return Err("a group's name must be a letter and then letters or digits");
            } else if self.out.group_named(name).is_some() {
                return Err("two groups have the same name");
            }
            self.out.groups.push(name.into());
            ""
        } else if self.cursor.eat("?") {
            self.flags.change(self.cursor.take_while(|next| "idmsuxU-".contains(next)));
            match self.cursor.next() {
                Some(')') => return Ok(None),
                Some(':') => "?:",
                _ => return Err("unknown flag or kind of group"),
            }
        } else {
            self.out.groups.push("".into());
            ""
        };
        self.emit("(");
        self.emit(opening);
        let has_width = self.sequence(depth)?;
        self.emit(")");
        self.flags = outer;
        Ok(Some(look_around.is_none() && has_width))
    }

    fn quantifier(&mut self) -> Step<Option<Quantifier>> {
        self.skip_ignored();
        let Some(mark @ ('*' | '+' | '?' | '{')) = self.cursor.peek().filter(|_| !self.quoting)
        else {
            return Ok(None);
        };
        self.cursor.next();
        let mut quantifier = match mark {
            '{' => self.cursor.take_until("}").and_then(Quantifier::counted),
            _ => Some(Quantifier { text: mark.into(), minimum: (mark == '+').into(), copies: 1 }),
        }
        .ok_or("expected {n}, {n,} or {n,m} with n up to m")?;
        self.skip_ignored();
        let mode = ["?", "+"].into_iter().find(|mode| !self.quoting && self.cursor.eat(mode));
        quantifier.text.extend(mode);
        Ok(Some(quantifier))
    }

    /// Translates a class whose `[` has been read.
    fn class(&mut self, depth: usize) -> Step<String> {
        if depth > MAX_DEPTH {
            return Err("classes are nested too deeply");
        }
        let mut set = String::from(if self.cursor.eat("^") { "[^" } else { "[" });
        let opening = set.len();
        loop {
            match self.token()?.ok_or("a character class is not closed")? {
                Token::Bare(']') if set.len() > opening => {
                    return Ok(format!("{}]", set.trim_end_matches('&')));
                }
                Token::Bare('[') => set += &self.class(depth + 1)?,
                Token::Bare('&') if self.cursor.eat("&") => {
                    set += if set.len() > opening && !set.ends_with('&') { "&&" } else { "" };
                }
                Token::Escape(letter) => set += &self.named_class(letter)?,
                Token::Bare(low) | Token::Literal(low) => {
                    let high = self.range_end()?.unwrap_or(low);
                    if high < low {
                        return Err("a range runs backwards");
                    }
                    // The target unescapes a colon, and would then read `[:alpha:]` as a name.
                    set += if low == ':' && set.len() == opening { ":-:" } else { "" };
                    self.push_range(&mut set, low, high);
                }
            }
        }
    }

    fn range_end(&mut self) -> Step<Option<char>> {
        self.skip_ignored();
        let after_dash = self.cursor.rest().strip_prefix('-').filter(|_| !self.quoting);
        if after_dash.is_none_or(|rest| rest.starts_with(['[', ']'])) {
            return Ok(None);
        }
        self.cursor.next();
        match self.token()? {
            Some(Token::Bare(high) | Token::Literal(high)) => Ok(Some(high)),
            _ => Err("a range must end in a character"),
        }
    }

    /// Appends a range and, where only ASCII case is ignored, its letters in the other case.
    fn push_range(&self, set: &mut String, low: char, high: char) {
        let mut push = |low: u32, high: u32| match low.cmp(&high) {
            std::cmp::Ordering::Less => _ = write!(set, r"\x{{{low:X}}}-\x{{{high:X}}}"),
            std::cmp::Ordering::Equal => _ = write!(set, r"\x{{{low:X}}}"),
            std::cmp::Ordering::Greater => {}
        };
        push(low.into(), high.into());
        if self.flags.folds_ascii() {
            for (first, last) in [('a', 'z'), ('A', 'Z')] {
                let (low, high) = (low.max(first), high.min(last));
                if low <= high {
                    push(u32::from(low) ^ 0x20, u32::from(high) ^ 0x20);
                }
            }
        }
    }

    fn named_class(&mut self, letter: char) -> Step<String> {
        let set = match letter.to_ascii_lowercase() {
            'p' => {
                let name = match self.cursor.eat("{") {
                    true => self.cursor.take_until("}"),
                    false => self.cursor.peek().map(|next| self.cursor.take(next.len_utf8())),
                };
                let set = name.and_then(|name| classes::property(name, self.flags));
                set.ok_or("unknown character property")?
            }
            other => classes::shorthand(other, self.flags).ok_or("unsupported escape")?.into(),
        };
        Ok(if letter.is_ascii_uppercase() { format!("[^{set}]") } else { set })
    }

    /// Skips `\Q` and `\E` and, under `(?x)`, white space and comments.
    fn skip_ignored(&mut self) {
        loop {
            if self.cursor.eat(if self.quoting { r"\E" } else { r"\Q" }) {
                self.quoting = !self.quoting;
            } else if self.quoting || !self.flags.comments {
                return;
            } else if self.cursor.eat("#") {
                self.cursor.take_while(|next| !matches!(next, '\n' | '\r'));
            } else if self.cursor.take_while(|next| matches!(next, ' ' | '\t'..='\r')).is_empty() {
                return;
            }
        }
    }

    fn token(&mut self) -> Step<Option<Token>> {
        self.skip_ignored();
        Ok(Some(match self.cursor.next() {
            None => return Ok(None),
            Some(quoted) if self.quoting => Token::Literal(quoted),
            Some('\\') => escape(&mut self.cursor)?,
            Some(bare) => Token::Bare(bare),
        }))
    }
}
