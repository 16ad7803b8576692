use std::io::{self, BufRead};

/// Reads lines that end in LF, CRLF or CR, keeping no more of each than is asked for.
pub struct Lines<R> {
    input: R,
    kept: Vec<u8>,
}

/// The measures of one line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line {
    /// Its bytes, with its ending.
    pub length: u64,
    /// The bytes of its ending. Only the last line can have none.
    pub ending: u64,
}

impl<R: BufRead> Lines<R> {
    /// Starts at the beginning of a line.
    pub fn new(input: R) -> Self {
        Self { input, kept: Vec::new() }
    }

    /// Reads a line, of which the first `keep` bytes are [kept](Self::kept).
    pub fn read(&mut self, keep: usize) -> io::Result<Option<Line>> {
        self.kept.clear();
        let (mut line, mut after_cr) = (Line { length: 0, ending: 0 }, false);
        loop {
            let block = self.input.fill_buf()?;
            let (taken, is_done) = match memchr::memchr2(b'\n', b'\r', block) {
                Some(0) if after_cr && block[0] == b'\n' => (1, true),
                _ if after_cr || block.is_empty() => return Ok((line.length > 0).then_some(line)),
                Some(at) => {
                    after_cr = block[at] == b'\r';
                    (at + 1, !after_cr)
                }
                None => (block.len(), false),
            };
            self.kept.extend_from_slice(&block[..taken.min(keep - self.kept.len())]);
            self.input.consume(taken);
            line.length += taken as u64;
            line.ending += u64::from(is_done || after_cr);
            if is_done {
                return Ok(Some(line));
            }
        }
    }

    /// The start of the line that was read last.
    pub fn kept(&self) -> &[u8] {
        &self.kept
    }

    /// Whether no line is left.
    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.input.fill_buf()?.is_empty())
    }

    /// What has not been read yet.
    pub fn rest(&mut self) -> &mut R {
        &mut self.input
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_are_found_wherever_the_blocks_end() {
        for block in 1..8 {
            let text = &b"a\r\nbb\r\r\n\ncccc\rd"[..];
            let mut lines = Lines::new(io::BufReader::with_capacity(block, text));
            let mut found = Vec::new();
            while let Ok(Some(line)) = lines.read(3) {
                found.push(format!(
                    "{} {} {}",
                    lines.kept().escape_ascii(),
                    line.length,
                    line.ending
                ));
            }
            assert_eq!(
                found,
                [r"a\r\n 3 2", r"bb\r 3 1", r"\r\n 2 2", r"\n 1 1", "ccc 5 1", "d 1 0"]
            );
        }
    }
}
