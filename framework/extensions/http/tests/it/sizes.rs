//! The size rule at the door.

use super::*;

const LIMIT: usize = 65_536;
const OVER: &str = "over the limit of 65536 bytes (stoplog.flowfile.max.size)";
const HEAD_SIZE: &str = "Request Header Maximum Size";

fn limited(properties: Pairs) -> Listener {
    let sizes = SizeLimits { total: Some(LIMIT as u64), ..SizeLimits::default() };
    Listener::start(patient(), sizes, properties).unwrap()
}

#[test]
fn the_limit_is_exact_to_the_byte_for_every_kind_of_body() {
    let listener = limited(&[(HEADERS, "x-.*")]);
    for kind in ["", CHUNKED, GZIP, PACKAGE, "filename: name\r\n"] {
        let post = |size| {
            let body = match kind {
                GZIP => gzip(&vec![0; size]),
                PACKAGE => record(&[("a", "b")], &vec![0; size]),
                _ => vec![0; size],
            };
            listener.post(&format!("{kind}x-note: {}\r\n", "n".repeat(4000)), &body)
        };
        post(0).is(200, "");
        let attributes = listener.take("success").remove(0).attributes.clone();
        let room = LIMIT - record(&attributes.iter().collect::<Vec<_>>(), b"").len();
        for size in room - 3..=room + 3 {
            match (size + LIMIT - room, post(size)) {
                (..=LIMIT, answer) => answer.is(200, ""),
                (total, answer) => answer.is(413, &format!("take {total} bytes, {OVER}")),
            }
        }
        assert_eq!(listener.contents().len(), 4, "{kind}");
    }
}

#[test]
fn attributes_count_even_when_the_body_is_small() {
    let listener = limited(&[(HEADERS, "x-.*"), (HEAD_SIZE, "100 KB")]);
    let fat = "x".repeat(80 * 1024);
    listener.post(&format!("x-fat: {fat}\r\n"), &[0; 100]).is(431, OVER);
    listener.post(PACKAGE, &record(&[("fat", &fat)], &[0; 100])).is(413, OVER);
    listener.assert_nothing_is_left();
    listener.post(&format!("unwanted: {fat}\r\n"), &[0; 100]).is(200, "");
}

#[test]
fn what_is_too_large_is_refused_while_its_sender_is_still_sending() {
    let listener = limited(&[]);
    listener.connect().begin("Content-Length: 99999999999\r\n").answer().is(413, OVER);
    listener.connect().begin(CHUNKED).chunk(&[0; LIMIT - 10]).answer().is(413, OVER);
    let mut client = listener.connect();
    client.begin(&[CHUNKED, GZIP].concat()).chunk(&gzip(&vec![0; 4 << 20])).answer().is(413, OVER);
    let claims: [&[u8]; 2] =
        [b"NiFiFF3\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0", b"NiFiFF3\0\x01\xff\xff\0\x10\0\0"];
    for claim in claims {
        listener.connect().begin(&[CHUNKED, PACKAGE].concat()).chunk(claim).answer().is(413, OVER);
    }
    listener.assert_nothing_is_left();
    assert!(listener.observed().bytes_written <= LIMIT as u64);
}

#[test]
fn a_sender_that_reads_only_after_sending_everything_gets_the_answer() {
    let listener = limited(&[]);
    for framing in ["", CHUNKED] {
        listener.post(framing, &vec![0; HUGE]).is(413, OVER);
    }
}

#[test]
fn an_oversized_head_is_told_its_size() {
    let listener = Listener::new(&[]);
    let head = |size: usize| {
        let (start, end) =
            ("POST /contentListener HTTP/1.1\r\nContent-Length: 1\r\na: ", "\r\n\r\n");
        format!("{start}{}{end}x", "a".repeat(size - start.len() - end.len()))
    };
    for size in [8193, 8194, 8196, 20_000] {
        let mut client = listener.connect();
        client.send(head(8192)).answer().is(200, "");
        let words = format!("take {size} bytes, over the limit of 8192 bytes ({HEAD_SIZE})");
        client.send(head(size)).answer().is(431, &words);
    }
    listener.connect().send(&head(20_000)[..9000]).answer().is(431, "take at least");
    listener.post(&(0..500).map(|n| format!("h{n}: v\r\n")).collect::<String>(), b"").is(200, "");
}
