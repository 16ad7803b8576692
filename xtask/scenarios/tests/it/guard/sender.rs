//! A client for a listener in this process, which can also stop halfway through a request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use stoplog_scenarios::{Answer, Item};

pub(super) struct Sender {
    address: String,
    path: String,
    stream: Option<BufReader<TcpStream>>,
}

impl Sender {
    pub(super) fn new(url: &str) -> Self {
        let (address, path) = url["http://".len()..].split_once('/').unwrap();
        Self { address: address.to_owned(), path: path.to_owned(), stream: None }
    }

    fn stream(&mut self) -> &mut BufReader<TcpStream> {
        self.stream.get_or_insert_with(|| {
            let stream = TcpStream::connect(&self.address).unwrap();
            stream.set_nodelay(true).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
            BufReader::new(stream)
        })
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.stream().get_mut().write_all(bytes).unwrap();
    }

    /// Sends a request's head. Each of `headers` ends its own line.
    pub(super) fn begin(&mut self, headers: &str) {
        let head = format!("POST /{} HTTP/1.1\r\nHost: node\r\n{headers}\r\n", self.path);
        self.send(head.as_bytes());
    }

    pub(super) fn post(&mut self, headers: &str, body: &[u8]) -> Answer {
        self.begin(&format!("{headers}Content-Length: {}\r\n", body.len()));
        self.send(body);
        self.answer()
    }

    /// Posts what [`Item::verify`] accepts.
    pub(super) fn post_item(&mut self, number: u64, size: usize, headers: &str) -> Answer {
        let headers = format!("n: {number}\r\nsize: {size}\r\n{headers}");
        self.post(&headers, &Item::content(number, size))
    }

    /// Sends chunks until it is answered, and calls `meanwhile` after each.
    pub(super) fn upload_without_end(
        &mut self,
        chunk: &[u8],
        mut meanwhile: impl FnMut(),
    ) -> Answer {
        self.begin("Transfer-Encoding: chunked\r\n");
        let chunk = [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        while !self.is_answered() {
            self.send(&chunk);
            meanwhile();
        }
        self.answer()
    }

    fn is_answered(&mut self) -> bool {
        let stream = self.stream().get_ref();
        stream.set_nonblocking(true).unwrap();
        let is_answered = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        is_answered
    }

    pub(super) fn answer(&mut self) -> Answer {
        let lines = self.stream().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let (length, mut text) = (header("content-length: ").unwrap(), String::new());
        self.stream().take(length.parse().unwrap()).read_to_string(&mut text).unwrap();
        let closes = header("connection: close").is_some();
        self.stream.take_if(|_| closes);
        Answer { status: header("HTTP/1.1 ").unwrap()[..3].parse().unwrap(), text, closes }
    }
}

#[track_caller]
pub(super) fn assert_answer(answer: &Answer, status: u16, words: &str) {
    assert!(answer.status == status && answer.text.contains(words), "{answer:?}");
}
