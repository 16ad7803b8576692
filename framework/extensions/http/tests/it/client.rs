use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::CHUNKED;

/// Like many real ones, it sends all of a request before it looks for an answer.
pub(crate) struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn is(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "{self:?}");
    }
}

impl Client {
    pub(crate) fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(stream))
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(crate) fn begin(&mut self, headers: &str) -> &mut Self {
        self.send(format!("POST /contentListener HTTP/1.1\r\nHost: test\r\n{headers}\r\n"))
    }

    pub(crate) fn chunk(&mut self, bytes: &[u8]) -> &mut Self {
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Sends the body in chunks if the headers say so.
    pub(crate) fn request(&mut self, headers: &str, body: &[u8]) -> &mut Self {
        if !headers.contains(CHUNKED) {
            return self.begin(&format!("{headers}Content-Length: {}\r\n", body.len())).send(body);
        }
        body.chunks(10_000).fold(self.begin(headers), Self::chunk).chunk(b"")
    }

    pub(crate) fn post(&mut self, headers: &str, body: &[u8]) -> Answer {
        self.request(headers, body).answer()
    }

    pub(crate) fn ask(&mut self, method_and_path: &str) -> Answer {
        self.send(format!("{method_and_path} HTTP/1.1\r\nHost: test\r\n\r\n")).answer()
    }

    pub(crate) fn answer(&mut self) -> Answer {
        let (mut head, mut body) = (String::new(), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        self.0.by_ref().take(length).read_to_string(&mut body).unwrap();
        Answer { status: head[9..12].parse().unwrap(), head, body }
    }

    pub(crate) fn stays_unanswered(&mut self) -> bool {
        std::thread::sleep(super::SHORT);
        self.0.get_ref().set_nonblocking(true).unwrap();
        let is_silent = self.0.fill_buf().is_err();
        self.0.get_ref().set_nonblocking(false).unwrap();
        is_silent
    }

    pub(crate) fn is_closed(&mut self) -> bool {
        self.0.fill_buf().unwrap().is_empty()
    }
}
