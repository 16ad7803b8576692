use stoplog_testing::Output;

use crate::forms::{FORM, form};
use crate::*;

/// A HandleHttpRequest and a HandleHttpResponse that share a map.
struct Service {
    requests: Listener,
    responses: TestRunner,
}

impl Service {
    fn new(map: Pairs, request: Pairs) -> Self {
        let (mut setup, registry) = (Setup::default(), registry());
        let map = [&[("Request Expiration", "2 min")], map].concat();
        setup.enable("map", registry.service("StandardHttpContextMap").unwrap(), &map).unwrap();
        let start = |name, properties: Pairs| {
            setup
                .start(
                    registry.processor(name).unwrap(),
                    &[&[("HTTP Context Map", "map")], properties].concat(),
                )
                .unwrap()
        };
        let response = [
            ("HTTP Status Code", "${status:replaceNull(200)}"),
            ("Content-Type", "${mime.type}"),
            ("Attributes to add to the HTTP Response (Regex)", "x-.*|Content-Length"),
        ];
        let requests =
            Listener(start("HandleHttpRequest", &[&[("Listening Port", "0")], request].concat()));
        Self { requests, responses: start("HandleHttpResponse", &response) }
    }

    /// The FlowFiles of the request with this number.
    fn arrived(&self, number: usize) -> Vec<Output> {
        self.requests.wait_until(|observed| observed.commits.len() >= number);
        self.requests.take("success")
    }

    /// The reason, if the FlowFile fails.
    fn respond(&self, request: &Output, attributes: Pairs, content: &[u8]) -> Option<String> {
        let identifier =
            ("http.context.identifier", request.attribute("http.context.identifier").unwrap());
        self.responses.enqueue(&[&[identifier], attributes].concat(), content);
        self.responses.run().unwrap();
        Some(self.responses.take("failure").pop()?.attribute("stoplog.failure.reason")?.to_owned())
    }
}

#[test]
fn a_request_becomes_a_flowfile_and_gets_the_flows_answer_once_it_is_safe() {
    let service = Service::new(&[], &[("parameters-to-attributes", "q, name")]);
    service.requests.set(|it| it.hold_syncs = true);
    let mut client = service.requests.connect();
    client.send("PUT /a%20b?q=%C3%A9+1&flag HTTP/1.1\r\nHost: shop:81\r\nX-Trace-ID: t\r\nCookie: a=1; b=2\r\n");
    client.send(
        "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 8\r\n\r\nname=Ann",
    );
    let request = service.arrived(1).remove(0);
    for (name, value) in [
        ("method", "PUT"),
        ("request.uri", "/a%20b"),
        ("request.url", "http://shop:81/a%20b"),
        ("query.string", "q=é 1&flag"),
        ("query.param.q", "é 1"),
        ("query.param.flag", ""),
        ("param.q", "é 1"),
        ("param.name", "Ann"),
        ("headers.X-Trace-ID", "t"),
        ("cookie.b.value", "2"),
        ("remote.addr", "127.0.0.1"),
    ] {
        assert_eq!(request.attribute(&format!("http.{name}")), Some(value), "{name}");
    }
    assert_eq!(request.content, b"name=Ann");

    assert!(
        service
            .respond(&request, &[("x-id", "1\r\nX-Other: 2")], b"")
            .unwrap()
            .contains("line end")
    );
    assert!(
        service.respond(&request, &[("status", "101")], b"").unwrap().contains("from 200 to 599")
    );
    let attributes =
        [("status", "201"), ("mime.type", "text/plain"), ("x-id", "7"), ("Content-Length", "99")];
    assert_eq!(service.respond(&request, &attributes, b"made"), None);
    assert!(client.stays_unanswered());
    service.requests.set(|it| it.hold_syncs = false);
    let answer = client.answer();
    answer.is(201, "made");
    assert!(
        answer.head.contains("x-id: 7\r\n") && answer.head.contains("content-type: text/plain\r\n")
    );
    assert!(service.respond(&request, &[], b"").unwrap().contains("no longer waits"));
}

#[test]
fn long_bodies_are_streamed_both_ways() {
    let (service, file, long) = (Service::new(&[], &[]), noise(300_000), "x".repeat(HUGE));
    let mut client = service.requests.connect();
    client.request(FORM, &form(&file));
    let parts = service.arrived(1);
    assert!(parts.len() == 2 && parts[1].content == file);
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(client.answer().body == long));
        assert_eq!(service.respond(&parts[1], &[], long.as_bytes()), None);
    });
    client.request("", b"again");
    let request = service.arrived(2).remove(0);
    drop(client);
    assert!(service.respond(&request, &[], long.as_bytes()).is_some());
}

#[test]
fn what_cannot_be_served_is_refused_with_the_cause() {
    let mut service = Service::new(
        &[("Maximum Outstanding Requests", "1")],
        &[
            ("Allowed Paths", "/v1/[ab]|/é"),
            ("Allow DELETE", "false"),
            ("parameters-to-attributes", "q"),
        ],
    );
    service.requests.connect().ask("GET /v2/a").is(404, "path");
    let refused = service.requests.connect().ask("DELETE /v1/a");
    assert!(refused.status == 405 && refused.head.contains("allow: GET, POST, PUT\r\n"));
    service.requests.connect().ask("GET /v1/a?q=%FF").is(400, "not UTF-8");
    let mut client = service.requests.connect();
    client.send("PUT /v1/a HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\n");
    client.send(format!("Content-Length: 200001\r\n\r\n{}", "q".repeat(200_001)));
    client.answer().is(413, "over the limit of 200000 bytes");
    service.requests.set(|it| it.back_pressure = Some("the queue is full".to_owned()));
    service.requests.connect().ask("GET /v1/a").is(503, "the queue is full");
    service.requests.set(|it| it.back_pressure = None);
    service.requests.assert_nothing_is_left();

    let mut waiting = service.requests.connect();
    waiting.send("GET /%C3%A9 HTTP/1.1\r\n\r\n");
    service.arrived(1);
    service.requests.connect().ask("GET /v1/b").is(503, "Maximum Outstanding Requests");
    service.requests.0.stop();
    waiting.answer().is(503, "stopping");
}

#[test]
fn a_request_expires_and_frees_its_place() {
    let service = Service::new(
        &[("Request Expiration", "50 ms"), ("Maximum Outstanding Requests", "1")],
        &[],
    );
    for number in 1..=2 {
        service.requests.connect().ask("GET /").is(503, "Request Expiration");
        assert!(
            service
                .respond(&service.arrived(number)[0], &[], b"")
                .unwrap()
                .contains("no longer waits")
        );
    }
}

#[test]
fn a_small_body_too_is_answered_only_once_it_is_safe() {
    let service = Service::new(&[], &[("parameters-to-attributes", "q")]);
    service.requests.set(|it| it.hold_syncs = true);
    let mut client = service.requests.connect();
    client.send("POST /?q=1 HTTP/1.1\r\nContent-Length: 5\r\n\r\nsmall");
    let request = service.arrived(1).remove(0);
    assert_eq!(
        (request.attribute("http.param.q"), &request.content[..]),
        (Some("1"), &b"small"[..])
    );
    assert_eq!(service.respond(&request, &[], b"taken"), None);
    assert!(client.stays_unanswered());
    service.requests.set(|it| it.hold_syncs = false);
    client.answer().is(200, "taken");

    service.requests.set(|it| it.fail_commits = true);
    client.request("", b"lost");
    client.answer().is(503, "could not store");
}
