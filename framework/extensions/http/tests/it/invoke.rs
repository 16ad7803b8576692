use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use stoplog_testing::Output;

use crate::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
/// In place of an answer: say nothing, and wait for the client to leave.
const SILENCE: &str = "silence";

/// A loopback server that gives these answers on each of its connections in turn, and closes it.
struct Server {
    url: String,
    requests: Receiver<String>,
}

impl Server {
    fn new<T: AsRef<[u8]>>(connections: &[&[T]]) -> Self {
        let script: Vec<Vec<_>> = connections
            .iter()
            .map(|it| it.iter().map(|it| it.as_ref().to_vec()).collect())
            .collect();
        let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for answers in script {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                for answer in answers {
                    let mut request = String::new();
                    while !request.ends_with("\r\n\r\n")
                        && stream.read_line(&mut request).unwrap() > 0
                    {}
                    let length =
                        request.lines().find_map(|line| line.strip_prefix("Content-Length: "));
                    let length = length.map_or(0, |length| length.parse().unwrap());
                    let _ = stream.by_ref().take(length).read_to_string(&mut request);
                    let _ = seen.send(request);
                    let _ = match answer == SILENCE.as_bytes() {
                        true => stream.read(&mut [0]).map(drop),
                        false => stream.get_mut().write_all(&answer),
                    };
                }
            }
        });
        Self { url, requests }
    }

    fn request(&self) -> String {
        self.requests.recv().unwrap()
    }
}

pub(crate) fn invoker(setup: &Setup, url: &str, properties: Pairs) -> TestRunner {
    let patient = ["Connection Timeout", "Socket Read Timeout", "Socket Write Timeout"]
        .map(|name| (name, "2 min"));
    let properties = [&[("HTTP URL", url)], &patient[..], properties].concat();
    setup.start(registry().processor("InvokeHTTP").unwrap(), &properties).unwrap()
}

/// Where the FlowFile went, and as what.
pub(crate) fn invoke(
    runner: &TestRunner,
    attributes: Pairs,
    content: &[u8],
) -> (&'static str, Output) {
    runner.enqueue(attributes, content);
    runner.run().unwrap();
    let routes = ["Original", "Retry", "No Retry", "Failure"].into_iter();
    routes.filter_map(|route| Some((route, runner.take(route).pop()?))).next().unwrap()
}

#[track_caller]
pub(crate) fn assert_failure((route, output): (&str, Output), class: &str, words: &str) {
    let [found, message] = ["class", "message"]
        .map(|it| output.attribute(&format!("invokehttp.java.exception.{it}")).unwrap());
    assert!(
        route == "Failure" && output.penalized && found.ends_with(class) && message.contains(words),
        "{found}: {message}"
    );
}

#[test]
fn a_request_has_its_body_and_headers_and_the_response_its_attributes() {
    let answer = "HTTP/1.1 201 Made\r\nContent-Type: text/plain\r\nETag: a\r\nx-Link: 1\r\nx-Link: 2\r\nContent-Length: 4\r\n\r\ndone";
    let server = Server::new(&[&[answer]]);
    let properties = [
        ("HTTP Method", "${verb}"),
        ("Basic Authentication Username", "ann"),
        ("Basic Authentication Password", "pw"),
        ("Attributes to Send", "x-.*|Content-Length"),
        ("X-Order", "${id}"),
        ("Add Response Headers to Request", "true"),
        ("Response Header Request Attributes Prefix", "got."),
    ];
    let runner =
        invoker(&Setup::default(), &format!("{}/orders/${{id}}?q=a b", server.url), &properties);
    let attributes = [
        ("verb", "put"),
        ("id", "7"),
        ("x-trace", "t"),
        ("mime.type", "text/csv"),
        ("Content-Length", "1"),
    ];
    let (route, original) = invoke(&runner, &attributes, b"a,b");
    let request = server.request();
    assert!(
        request.starts_with("PUT /orders/7?q=a%20b HTTP/1.1\r\n")
            && request.ends_with("\r\n\r\na,b"),
        "{request}"
    );
    for header in [
        "Authorization: Basic YW5uOnB3",
        "X-Order: 7",
        "X-Trace: t",
        "Content-Type: text/csv",
        "Date: ",
    ] {
        assert!(request.contains(header), "{request}");
    }
    assert_eq!(
        (route, original.attribute("got.ETag"), &original.content[..]),
        ("Original", Some("a"), &b"a,b"[..])
    );
    let response = runner.take("Response").remove(0);
    let names = [
        "invokehttp.status.code",
        "invokehttp.status.message",
        "mime.type",
        "ETag",
        "x-Link",
        "id",
    ];
    assert_eq!(
        names.map(|name| response.attribute(name).unwrap()),
        ["201", "Made", "text/plain", "a", "1, 2", "7"]
    );
    assert_eq!(response.content, b"done");
}

#[test]
fn the_status_chooses_the_relationship_and_one_connection_serves_all() {
    let answers = ["503 Busy", "404 Not Found", "200 OK"]
        .map(|status| format!("HTTP/1.1 {status}\r\nContent-Length: 5\r\n\r\nwords"));
    let server = Server::new(&[&answers]);
    let runner = invoker(&Setup::default(), &server.url, &[]);
    for expected in [
        ("Retry", true, Some("words")),
        ("No Retry", false, Some("words")),
        ("Original", false, None),
    ] {
        let (route, output) = invoke(&runner, &[], b"");
        assert_eq!(
            (route, output.penalized, output.attribute("invokehttp.response.body")),
            expected
        );
    }
    assert_eq!(runner.take("Response").len(), 1);

    let server = Server::new(&[&answers[1..2]]);
    let properties = [
        ("Put Response Body In Attribute", "body"),
        ("Max Length To Put In Attribute", "3"),
        ("Always Output Response", "true"),
    ];
    let runner = invoker(&Setup::default(), &server.url, &properties);
    assert_eq!(invoke(&runner, &[], b"").1.attribute("body"), Some("wor"));
    assert_eq!(runner.take("Response")[0].content, b"words");
}

#[test]
fn a_kept_connection_that_was_closed_costs_no_failure() {
    let server = Server::new(&[&[OK, ""], &[OK]]);
    let runner = invoker(&Setup::default(), &server.url, &[("HTTP Method", "POST")]);
    for body in ["first", "second"] {
        assert_eq!(invoke(&runner, &[], body.as_bytes()).0, "Original");
    }
    assert!(["first", "second", "second"].iter().all(|body| server.request().ends_with(body)));
}

/// Takes a connection, and gives this answer as soon as a request's head has come.
fn answer_head(listener: &TcpListener, answer: &str) -> BufReader<TcpStream> {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
    stream.get_mut().write_all(answer.as_bytes()).unwrap();
    stream
}

fn poster(properties: Pairs) -> (TcpListener, TestRunner) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, invoker(&Setup::default(), &url, &[&[("HTTP Method", "POST")], properties].concat()))
}

#[test]
fn what_a_server_says_to_an_idle_connection_is_no_answer() {
    let (listener, runner) = poster(&[]);
    let listener = Arc::new(listener);
    let mut streams = Vec::new();
    for _ in 0..2 {
        let listener = listener.clone();
        let server = std::thread::spawn(move || answer_head(&listener, OK).into_inner());
        assert_eq!(invoke(&runner, &[], b"").0, "Original");
        let mut stream = server.join().unwrap();
        stream.set_nodelay(true).unwrap();
        stream.write_all(b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n").unwrap();
        streams.push(stream);
    }
}

#[test]
fn a_success_counts_only_once_the_whole_body_is_sent() {
    for answer in [OK, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"] {
        let (listener, runner) = poster(&[]);
        let server = std::thread::spawn(move || {
            let mut body = answer_head(&listener, answer).take(HUGE as u64);
            std::io::copy(&mut body, &mut std::io::sink()).ok()
        });
        let is_delivered = invoke(&runner, &[], &vec![0; HUGE]).0 == "Original";
        drop(runner);
        assert_eq!(server.join().unwrap() == Some(HUGE as u64), is_delivered);
        assert!(is_delivered || answer != OK);
    }
    let (listener, runner) = poster(&[("Socket Write Timeout", "200 ms")]);
    let deaf = std::thread::spawn(move || answer_head(&listener, OK));
    assert_failure(invoke(&runner, &[], &vec![0; HUGE]), "SocketTimeoutException", "took nothing");
    deaf.join().unwrap();
}

#[test]
fn an_attribute_keeps_to_its_place_in_the_url() {
    for (url, value, target) in [
        ("${server}/${a}/x?q=${a}&r=1", "b?c#d&e", "/b%3Fc%23d&e/x?q=b?c%23d%26e&r=1"),
        ("${server}/x?${a}", "b=1&c=%26", "/x?b=1&c=%26"),
        ("${server}${a}", "/b/c?d=../..&e", "/b/c?d=../..&e"),
    ] {
        let server = Server::new(&[&[OK]]);
        invoke(
            &invoker(&Setup::default(), url, &[]),
            &[("server", &server.url), ("a", value)],
            b"",
        );
        assert_eq!(server.request().split(' ').nth(1), Some(target));
    }
    // Were one sent all the same, it would be to this server.
    let server = Server::new(&[&[OK], &[OK], &[OK]]);
    let (path, host) = (format!("{}/files/${{a}}", server.url), server.url[7..].to_owned());
    for (url, value, words) in [
        (&*path, "../admin", "'..' in its path"),
        (&path, "b/%2e\t./admin", "'..' in its path"),
        ("http://${a}.invalid/", &format!("{host}/"), "ends its host"),
    ] {
        let output = invoke(&invoker(&Setup::default(), url, &[]), &[("a", value)], b"");
        assert_failure(output, "IllegalArgumentException", words);
    }
}

#[test]
fn a_body_in_an_attribute_is_read_in_its_character_set() {
    let answer = b"HTTP/1.1 400 No\r\nContent-Type: text/plain; charset=ISO-8859-1\r\nContent-Length: 3\r\n\r\nZo\xeb";
    let runner = invoker(&Setup::default(), &Server::new(&[&[answer]]).url, &[]);
    assert_eq!(invoke(&runner, &[], b"").1.attribute("invokehttp.response.body"), Some("Zoë"));
}

#[test]
fn without_a_whole_response_the_flowfile_fails_and_leaves_no_response() {
    let cut = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart";
    let server = Server::new(&[&[cut], &["not HTTP\r\n\r\n"], &[""]]);
    let runner = invoker(&Setup::default(), "${url}", &[("X-Name", "${name}")]);
    for words in ["end of file", "invalid HTTP", "connection closed"] {
        assert_failure(invoke(&runner, &[("url", &server.url)], b""), "IOException", words);
    }
    let with_login = server.url.replace("//", "//ann:pw@");
    for (url, name, words) in [
        (&*server.url, "a\r\nX-Other: b", "cannot hold a line end"),
        ("mailto:ann", "", "must begin with http://"),
        (&with_login, "", "credentials belong in 'Request Username'"),
    ] {
        assert_failure(
            invoke(&runner, &[("url", url), ("name", name)], b""),
            "IllegalArgumentException",
            words,
        );
    }
    assert!(runner.take("Response").is_empty());
}

#[test]
fn a_server_that_stalls_is_given_up() {
    let server = Server::new(&[&[SILENCE]]);
    let runner = invoker(&Setup::default(), &server.url, &[("Socket Read Timeout", "100 ms")]);
    assert_failure(invoke(&runner, &[], b""), "SocketTimeoutException", "'Socket Read Timeout'");

    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    let runner = invoker(
        &Setup::default(),
        &url,
        &[("HTTP Method", "POST"), ("Socket Write Timeout", "100 ms")],
    );
    assert_failure(
        invoke(&runner, &[], &vec![0; HUGE]),
        "SocketTimeoutException",
        "'Socket Write Timeout'",
    );
}

#[test]
fn a_redirect_keeps_the_body_and_takes_no_credentials_to_another_server() {
    let redirect = |status, to: &str| {
        format!("HTTP/1.1 {status} Moved\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n")
    };
    let other = Server::new(&[&[redirect(303, "/receipt")], &[OK.to_owned()]]);
    let server = Server::new(&[&[redirect(301, "/new")], &[redirect(307, &other.url)]]);
    let runner = invoker(
        &Setup::default(),
        &server.url,
        &[("HTTP Method", "POST"), ("Request Username", "ann")],
    );
    let (route, output) = invoke(&runner, &[], b"data");
    assert_eq!(
        (route, output.attribute("invokehttp.response.url")),
        ("Original", Some(&*format!("{}/receipt", other.url)))
    );
    let seen = [server.request(), server.request(), other.request(), other.request()];
    let seen = seen.each_ref().map(|it| {
        (it.split(" HTTP").next().unwrap(), it.ends_with("data"), it.contains("Authorization"))
    });
    assert_eq!(
        seen,
        [
            ("POST /", true, true),
            ("POST /new", true, true),
            ("POST /", true, false),
            ("GET /receipt", false, false)
        ]
    );

    let again = [redirect(302, "/")];
    let endless = Server::new(&[&again[..]; 21]);
    assert_failure(
        invoke(&invoker(&Setup::default(), &endless.url, &[]), &[], b""),
        "ProtocolException",
        "20 redirects",
    );
}

#[test]
fn only_a_processor_that_nothing_feeds_asks_by_itself() {
    let body = gzip(&[b'x'; 100_000]);
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let answer = [head.as_bytes(), &body].concat();
    let server = Server::new(&[&[&answer], &[&answer]]);
    let runner = invoker(
        &Setup::default(),
        &format!("{}/data/report.csv?key=k", server.url),
        &[("flow-file-naming-strategy", "URL_PATH")],
    );
    runner.trigger().unwrap();
    assert!(runner.take("Response").is_empty());
    runner.set(|it| it.is_fed = false);
    runner.trigger().unwrap();
    let response = runner.take("Response").remove(0);
    assert_eq!((response.attribute("filename"), response.size()), (Some("report.csv"), 100_000));
    assert_eq!(
        response.transits,
        [(stoplog_api::Transit::Receive, format!("{}/data/report.csv", server.url))]
    );

    let mut small = Setup::default();
    small.limits = small.limits.at_most(50_000, "the test");
    assert_failure(invoke(&invoker(&small, &server.url, &[]), &[], b""), "IOException", "the test");
}

#[test]
fn forms_chunks_and_gzip_reach_a_listener_whole() {
    let (listener, content) = (Listener::new(&[]), noise(300_000));
    let url = listener.observed().urls.remove(0);
    let form = [("form-body-form-name", "file"), ("post:form:note", "${note}")];
    for properties in
        [&[("Use Chunked Encoding", "true")][..], &[("Content-Encoding", "GZIP")], &form]
    {
        let runner =
            invoker(&Setup::default(), &url, &[&[("HTTP Method", "POST")], properties].concat());
        assert_eq!(
            invoke(&runner, &[("filename", "a\"\r\n.bin"), ("note", "é")], &content).0,
            "Original"
        );
    }
    let received = listener.take("success");
    assert!(received.iter().map(|it| &it.content[..]).eq([
        &content,
        &content,
        "é".as_bytes(),
        &content
    ]));
    assert_eq!(received[3].attribute("http.multipart.filename"), Some("a%22%0D%0A.bin"));

    let runner = invoker(&Setup::default(), &url, &[("HTTP Method", "POST")]);
    runner.enqueue(&[], &content);
    runner.set(|it| it.fail_reads = true);
    assert!(runner.trigger().is_err() && runner.queued() == 1);
    listener.assert_nothing_is_left();
}

#[test]
fn a_secret_reaches_neither_another_server_nor_an_attribute() {
    let other = Server::new(&[&["HTTP/1.1 401 No\r\nContent-Length: 14\r\n\r\nbad key sesame"]]);
    let moved =
        format!("HTTP/1.1 307 Moved\r\nLocation: {}\r\nContent-Length: 0\r\n\r\n", other.url);
    let (server, mut setup) = (Server::new(&[&[moved]]), Setup::default());
    setup.secrets.push("sesame".to_owned());
    let runner = invoker(&setup, &server.url, &[("X-Key", "sesame"), ("X-Trace", "t")]);
    let body = invoke(&runner, &[], b"").1.attribute("invokehttp.response.body").map(String::from);
    assert_eq!(body.as_deref(), Some("bad key ********"));
    let seen = [server.request(), other.request()];
    assert_eq!(
        seen.map(|it| (it.contains("sesame"), it.contains("X-Trace"))),
        [(true, true), (false, true)]
    );
}
