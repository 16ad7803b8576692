use std::fmt::{self, Display, Write};

/// Shows users' text so that it cannot end a log line, steer a terminal or reorder its neighbours.
pub struct Escaped<T>(pub T);

struct Escaping<'a, 'b>(&'a mut fmt::Formatter<'b>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        let is_active = |c: char| {
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        while let Some((at, active)) = text.char_indices().find(|(_, c)| is_active(*c)) {
            write!(self.0, "{}{}", &text[..at], active.escape_default())?;
            text = &text[at + active.len_utf8()..];
        }
        self.0.write_str(text)
    }
}

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(formatter), "{}", self.0)
    }
}
