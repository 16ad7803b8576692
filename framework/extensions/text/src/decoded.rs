//! Text for a regular expression, from bytes that need not all be UTF-8.

use std::borrow::Cow;
use std::io::{self, Write};

use stoplog_api::ProcessError;
use stoplog_kit::bad_input;

/// A stray byte stands as the private character this far above its value.
const STAND_INS: u32 = 0x10_FE00;

/// Bytes as text, in a way that can be undone.
pub(crate) struct Decoded<'a>(pub(crate) Cow<'a, str>);

fn stray_byte(letter: char) -> Option<u8> {
    u32::from(letter).checked_sub(STAND_INS)?.try_into().ok()
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        if let Ok(text) = std::str::from_utf8(bytes) {
            return Self(text.into());
        }
        let stand_in = |byte: &u8| char::from_u32(STAND_INS + u32::from(*byte));
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match stray_byte(letter) {
                    Some(_) => text.extend(
                        letter.encode_utf8(&mut [0; 4]).as_bytes().iter().filter_map(stand_in),
                    ),
                    None => text.push(letter),
                }
            }
            text.extend(chunk.invalid().iter().filter_map(stand_in));
        }
        Self(text.into())
    }

    /// Writes a part of this text, or something made from it, with the stray bytes as they were.
    pub(crate) fn write(&self, text: &str, output: &mut impl Write) -> io::Result<()> {
        if let Cow::Borrowed(_) = self.0 {
            return output.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|letter| match stray_byte(letter) {
            Some(byte) => output.write_all(&[byte]),
            None => output.write_all(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}

/// Bytes as text, for looking at only. Valid text is checked several times faster this way.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Cutting or changing UTF-16 as if it were UTF-8 would garble it without a sign.
pub(crate) fn refuse_utf16(start: &[u8]) -> Result<(), ProcessError> {
    match start {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            Err(bad_input("the content begins with the mark of UTF-16; save it as UTF-8"))
        }
        _ => Ok(()),
    }
}
