//! Finds where the values of a JSON stream begin and end. It does not check the syntax.

use std::io::BufRead;

use stoplog_api::ProcessError;
use stoplog_expression::Json;

use crate::document::{LARGEST, too_large};

const DEEPEST: u32 = 256;

pub(super) struct Scanner<R> {
    input: R,
    pub(super) offset: u64,
    /// The last value, if it was to be kept.
    pub(super) text: Vec<u8>,
}

impl<R: BufRead> Scanner<R> {
    pub(super) fn new(input: R, offset: u64) -> Self {
        Self { input, offset, text: Vec::new() }
    }

    fn consume(&mut self, length: usize) {
        self.input.consume(length);
        self.offset += length as u64;
    }

    /// The next byte that is not white space or a comma.
    fn peek(&mut self) -> Result<Option<u8>, ProcessError> {
        loop {
            let block = self.input.fill_buf()?;
            let found = block.iter().position(|byte| !byte.is_ascii_whitespace() && *byte != b',');
            let (length, next) = found.map_or((block.len(), None), |at| (at, Some(block[at])));
            self.consume(length);
            if next.is_some() || length == 0 {
                return Ok(next);
            }
        }
    }

    fn eat(&mut self, wanted: u8) -> Result<bool, ProcessError> {
        let is_there = self.peek()? == Some(wanted);
        self.consume(usize::from(is_there));
        Ok(is_there)
    }

    /// Passes one value, or returns false at the end of an array, an object or the input.
    fn value(&mut self, keeps: bool) -> Result<bool, ProcessError> {
        self.text.clear();
        if matches!(self.peek()?, None | Some(b']' | b'}' | b':')) {
            return Ok(false);
        }
        let (mut depth, mut values, mut in_string, mut is_escaped) = (0, 1, false, false);
        loop {
            let block = self.input.fill_buf()?;
            let mut end = block.is_empty().then_some(0);
            for (at, byte) in block.iter().enumerate() {
                let is_closed = match byte {
                    _ if is_escaped => !std::mem::take(&mut is_escaped),
                    b'\\' if in_string => std::mem::replace(&mut is_escaped, true),
                    b'"' => {
                        in_string = !in_string;
                        !in_string
                    }
                    _ if in_string => false,
                    b'[' | b'{' if depth == DEEPEST => {
                        return Err(ProcessError::OverLimit(format!(
                            "the JSON has more than {DEEPEST} levels"
                        )));
                    }
                    b'[' | b'{' => {
                        (depth, values) = (depth + 1, values + 1);
                        false
                    }
                    b']' | b'}' | b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' if depth == 0 => {
                        end = Some(at);
                        break;
                    }
                    b']' | b'}' => {
                        depth -= 1;
                        true
                    }
                    _ => {
                        values += usize::from(*byte == b',');
                        false
                    }
                };
                if is_closed && depth == 0 {
                    end = Some(at + 1);
                    break;
                }
            }
            let length = end.unwrap_or(block.len());
            if keeps {
                self.text.extend_from_slice(&block[..length]);
                if self.text.len() > LARGEST {
                    return Err(too_large(self.text.len() as u64));
                } else if values > Json::MAX_VALUES {
                    return Err(ProcessError::OverLimit(
                        "the number of JSON values in an item is over the limit".to_owned(),
                    ));
                }
            }
            self.consume(length);
            if end.is_some() {
                return Ok(true);
            }
        }
    }

    /// Goes to the value of an object's next member of this name.
    fn find(&mut self, name: &str) -> Result<bool, ProcessError> {
        while self.value(true)? && self.eat(b':')? {
            if serde_json::from_slice::<String>(&self.text).is_ok_and(|key| key == name) {
                return Ok(true);
            }
            self.value(false)?;
        }
        Ok(false)
    }

    /// Goes out again after the last item, and returns any of these names that occurs once more.
    pub(super) fn leave<'n>(&mut self, names: &[&'n str]) -> Result<Option<&'n str>, ProcessError> {
        for name in names.iter().rev() {
            if (self.eat(b']')? || self.eat(b'}')?) && self.find(name)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Goes inside the array that these names lead to, or the object if that will do.
    pub(super) fn enter(
        &mut self,
        names: &[&str],
        takes_object: bool,
    ) -> Result<bool, ProcessError> {
        for name in names {
            if !self.eat(b'{')? || !self.find(name)? {
                return Ok(false);
            }
        }
        Ok(self.eat(b'[')? || takes_object && self.eat(b'{')?)
    }

    /// Keeps the next item of the array, or value of the object, and returns where it starts.
    pub(super) fn item(&mut self) -> Result<Option<u64>, ProcessError> {
        loop {
            if !self.value(true)? {
                return Ok(None);
            }
            let start = self.offset - self.text.len() as u64;
            if !self.eat(b':')? {
                return Ok(Some(start));
            }
        }
    }

    /// Goes through the rest, only to find nesting that is over the limit.
    pub(super) fn finish(&mut self) -> Result<(), ProcessError> {
        while self.peek()?.is_some() {
            if !self.value(false)? {
                self.consume(1);
            }
        }
        Ok(())
    }
}
