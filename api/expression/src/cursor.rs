//! A place in a text that is being parsed.

use std::ops::RangeInclusive;

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t> {
    text: &'t str,
    pub(crate) offset: usize,
}

impl<'t> Cursor<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        Self { text, offset: 0 }
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'t str {
        &self.text[self.offset..]
    }

    pub(crate) fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub(crate) fn next(&mut self) -> Option<char> {
        self.peek().inspect(|next| self.offset += next.len_utf8())
    }

    /// Steps over `token` if it comes next.
    #[inline]
    pub(crate) fn eat(&mut self, token: &str) -> bool {
        let found = self.text.as_bytes()[self.offset..].starts_with(token.as_bytes());
        self.offset += if found { token.len() } else { 0 };
        found
    }

    pub(crate) fn eat_ignoring_case(&mut self, token: &str) -> bool {
        let found = self.rest().get(..token.len()).is_some_and(|it| it.eq_ignore_ascii_case(token));
        self.offset += if found { token.len() } else { 0 };
        found
    }

    #[inline]
    pub(crate) fn skip_space(&mut self) {
        self.offset =
            self.text.len() - self.text.as_bytes()[self.offset..].trim_ascii_start().len();
    }

    #[inline]
    pub(crate) fn eat_after_space(&mut self, token: &str) -> bool {
        self.skip_space();
        self.eat(token)
    }

    pub(crate) fn take(&mut self, bytes: usize) -> &'t str {
        let taken = &self.rest()[..bytes];
        self.offset += bytes;
        taken
    }

    pub(crate) fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'t str {
        let rest = self.rest();
        self.take(rest.find(|next| !wanted(next)).unwrap_or(rest.len()))
    }

    /// Takes what comes before `end` and steps over `end`; stays put if there is none.
    pub(crate) fn take_until(&mut self, end: &str) -> Option<&'t str> {
        let taken = self.take(self.rest().find(end)?);
        self.offset += end.len();
        Some(taken)
    }

    /// Takes a string in ASCII quotes, with any backslash escapes, and returns its inside as written.
    pub(crate) fn take_quoted(&mut self) -> Option<&'t str> {
        let quote = self.next()?;
        let mut escaped = false;
        let length = self.rest().bytes().position(|next| {
            let ends = char::from(next) == quote && !escaped;
            escaped = next == b'\\' && !escaped;
            ends
        });
        let inside = self.take(length.unwrap_or(self.rest().len()));
        self.next().map(|_| inside)
    }

    /// Takes as many decimal digits as `count` allows.
    pub(crate) fn take_digits(&mut self, count: RangeInclusive<usize>) -> Option<&'t str> {
        let found = self.rest().bytes().take(*count.end()).take_while(u8::is_ascii_digit).count();
        count.contains(&found).then(|| self.take(found))
    }

    /// Takes the octal digits of a value up to 255.
    pub(crate) fn take_octal(&mut self) -> Option<u32> {
        let mut room = 0..if self.rest().starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        u32::from_str_radix(self.take_while(|next| next.is_digit(8) && room.next().is_some()), 8)
            .ok()
    }

    pub(crate) fn take_hex(&mut self, digits: usize) -> Option<u32> {
        let hex = self.rest().get(..digits).filter(|hex| !hex.starts_with('+'))?;
        u32::from_str_radix(hex, 16).ok().inspect(|_| self.offset += digits)
    }

    /// Reads what follows `\u`, with the second escape of a surrogate pair.
    pub(crate) fn take_utf16_escape(&mut self) -> Option<char> {
        let first = self.take_hex(4)?;
        char::from_u32(first).or_else(|| {
            let second = if self.eat("\\u") { self.take_hex(4)? } else { 0 };
            char::decode_utf16([first as u16, second as u16]).next()?.ok()
        })
    }
}
