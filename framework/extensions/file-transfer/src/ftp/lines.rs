//! The line ends of an ASCII transfer, which are CR LF on the wire.

/// Converts a stream block by block.
#[derive(Default)]
pub(super) struct LineEnds {
    after_return: bool,
    converted: Vec<u8>,
}

impl LineEnds {
    /// An empty block ends the stream.
    pub(super) fn received(&mut self, block: &[u8]) -> &[u8] {
        self.converted.clear();
        for &byte in block {
            if std::mem::replace(&mut self.after_return, byte == b'\r') && byte != b'\n' {
                self.converted.push(b'\r');
            }
            self.converted.extend((byte != b'\r').then_some(byte));
        }
        self.converted.extend((block.is_empty() && self.after_return).then_some(b'\r'));
        &self.converted
    }

    pub(super) fn sent(&mut self, block: &[u8]) -> &[u8] {
        self.converted.clear();
        for &byte in block {
            if !std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n' {
                self.converted.push(b'\r');
            }
            self.converted.push(byte);
        }
        &self.converted
    }
}

#[test]
fn a_line_end_may_be_split_between_blocks() {
    let blocks: [&[u8]; 4] = [b"a\r", b"\nb\r\r\nc\n", b"\r", b""];
    let (mut down, mut up) = (LineEnds::default(), LineEnds::default());
    assert_eq!(blocks.map(|it| down.received(it).to_vec()).concat(), b"a\nb\r\nc\n\r");
    assert_eq!(blocks.map(|it| up.sent(it).to_vec()).concat(), b"a\r\nb\r\r\nc\r\n\r");
}
