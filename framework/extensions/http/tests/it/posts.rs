//! Ordinary requests, and a node that cannot take them.

use std::io::ErrorKind;

use stoplog_api::Transit;

use super::*;

#[test]
fn a_body_of_any_size_and_framing_arrives_whole() {
    let listener = Listener::new(&[]);
    let mut client = listener.connect();
    for size in [0, 1, 65_536, 65_537, 2_500_000] {
        let body = noise(size);
        let (first, second) = body.split_at(size / 2);
        for framing in ["", CHUNKED] {
            client.post(framing, &body).is(200, "");
            client
                .post(&[framing, GZIP].concat(), &[gzip(first), gzip(second)].concat())
                .is(200, "");
        }
        assert!(listener.contents() == vec![body; 4], "{size}");
    }
}

#[test]
fn headers_become_attributes_as_they_were_spelt() {
    let listener =
        Listener::new(&[(HEADERS, "priority|X-.*|uuid|restlistener.*"), ("Return Code", "202")]);
    let headers = "Priority: 1\r\nX-Trace-ID: é\r\nX-Trace-ID: 2\r\nx-low: 3\r\nOther: 4\r\nuuid: 5\r\n\
                   filename: a.json\r\nrestlistener.remote.user.dn: forged\r\n";
    let mut client = listener.connect();
    client.post("X-TRACE-ID: 0\r\n", b"").is(202, "");
    client.post(headers, b"{}").is(202, "");
    let output = listener.take("success").remove(1);
    let attributes: Vec<_> = output.attributes.iter().filter(|pair| pair.0 != "uuid").collect();
    let expected = [
        ("X-Trace-ID", "é"),
        ("filename", "a.json"),
        ("path", "./"),
        ("priority", "1"),
        ("restlistener.remote.issuer.dn", "none"),
        ("restlistener.remote.source.host", "127.0.0.1"),
        ("restlistener.remote.user.dn", "none"),
        ("restlistener.request.uri", "/contentListener"),
        ("x-low", "3"),
    ];
    assert_eq!(attributes, expected);
    assert_eq!(output.transits, [(Transit::Receive, listener.observed().urls.remove(0))]);
}

#[test]
fn success_is_not_told_before_the_commit_is_durable() {
    for (headers, body) in
        [("", noise(10)), ("", noise(100_000)), (PACKAGE, record(&[("a", "b")], b""))]
    {
        let listener = Listener::new(&[]);
        listener.set(|conditions| conditions.hold_syncs = true);
        let mut client = listener.connect();
        client.request(headers, &body);
        listener.wait_until(|observed| observed.commits == [1]);
        assert!(client.stays_unanswered());
        listener.set(|conditions| conditions.hold_syncs = false);
        client.answer().is(200, "");
    }
}

#[test]
fn many_senders_at_once_are_each_judged_alone() {
    let sizes = SizeLimits { total: Some(1000), ..SizeLimits::default() };
    let listener = Listener::start(patient(), sizes, &[]).unwrap();
    listener.set(|conditions| conditions.full_at = 5);
    let mut clients: Vec<_> = (0..64).map(|_| listener.connect()).collect();
    let body = |number: usize| vec![number as u8; if number % 4 == 3 { 1000 } else { 100 }];
    for (number, client) in clients.iter_mut().enumerate() {
        client.request(CHUNKED, &body(number));
    }
    let statuses: Vec<_> = clients.iter_mut().map(|client| client.answer().status).collect();
    assert_eq!(statuses, [200, 200, 200, 413].repeat(16));
    let mut contents = listener.contents();
    contents.sort();
    assert_eq!(contents, (0..64).filter(|number| number % 4 != 3).map(body).collect::<Vec<_>>());
    assert!(listener.observed().commits.iter().all(|count| *count <= 5));
}

#[test]
fn back_pressure_is_told_before_the_body_is_read() {
    let listener = Listener::new(&[]);
    listener.set(|conditions| conditions.back_pressure = Some("'Store' is full".to_owned()));
    let answer = listener.connect().begin("Content-Length: 5\r\nExpect: 100-continue\r\n").answer();
    answer.is(503, "'Store' is full");
    assert!(
        answer.head.contains("retry-after: 1\r\n") && answer.head.contains("connection: close")
    );
    listener.post("", &vec![0; HUGE]).is(503, "'Store' is full");
    listener.connect().ask("GET /contentListener/healthcheck").is(200, "OK");

    let mut client = listener.connect();
    let small = "POST /contentListener HTTP/1.1\r\nContent-Length: 1\r\n\r\nx";
    client.send(small).answer().is(503, "");
    assert_eq!(listener.observed().bytes_written, 0);
    listener.set(|conditions| conditions.back_pressure = None);
    client.send(small).answer().is(200, "");
}

#[test]
fn back_pressure_during_an_upload_slows_it_and_then_ends_it() {
    let under_way = |listener: &Listener| {
        let mut client = listener.connect();
        client.begin("Content-Length: 1200000\r\n").send(noise(1_000_000));
        listener.wait_until(|observed| observed.bytes_written > 0);
        listener.set(|conditions| conditions.back_pressure = Some("over its share".to_owned()));
        client
    };
    let listener = Listener::limited(ListenLimits { patience: SHORT, ..patient() });
    under_way(&listener).send(noise(200_000)).answer().is(503, "over its share");
    listener.assert_nothing_is_left();

    let listener = Listener::new(&[]);
    let mut client = under_way(&listener);
    assert!(client.send(noise(200_000)).stays_unanswered());
    listener.set(|conditions| conditions.back_pressure = None);
    client.answer().is(200, "");
}

#[test]
fn a_failing_repository_is_logged_and_never_called_success() {
    let listener = Listener::new(&[]);
    for body in [noise(10), noise(100_000)] {
        listener.set(|conditions| conditions.fail_commits = true);
        listener.post("", &body).is(503, "could not store");
        listener.set(|conditions| conditions.fail_commits = false);
        listener.set(|conditions| conditions.fail_writes = Some(ErrorKind::StorageFull));
        listener.post("", &body).is(507, "disk is full");
        listener.set(|conditions| conditions.fail_writes = None);
    }
    listener.assert_nothing_is_left();
    assert_eq!(listener.observed().logs[0].1, "cannot take requests in: the journal failed");
    listener.post("", b"again").is(200, "");
}

#[test]
fn what_would_be_stored_wrongly_is_refused_with_the_cause() {
    let (listener, zipped) = (Listener::new(&[]), gzip(&noise(200_000)));
    let mut altered = zipped.clone();
    altered[100_000] ^= 1;
    for body in [&b"plain text"[..], b"", &zipped[..150_000], &altered] {
        listener.post(GZIP, body).is(400, "not valid gzip");
    }
    listener.post("Content-Type: application/flowfile-v2\r\n", b"x").is(415, "flowfile-v3");
    listener.connect().begin(CHUNKED).send("3\r\nabc\r\nzz\r\n").answer().is(400, "chunk size");
    let latin = b"POST /contentListener HTTP/1.1\r\nfilename: caf\xe9\r\n\r\n";
    listener.connect().send(latin).answer().is(400, "the header 'filename' is not UTF-8");
    listener.assert_nothing_is_left();
}

#[test]
fn paths_methods_and_the_health_port() {
    let listener = Listener::new(&[("Base Path", "/in/:a/"), ("health-check-port", "0")]);
    let mut client = listener.connect();
    client.ask("POST /in/:a?x=1").is(200, "");
    client.ask("GET /in/:a/healthcheck").is(200, "OK");
    client.ask("POST /in/b").is(404, "Base Path");
    client.ask("PUT /in/:a").is(405, "POST");
    assert!(client.ask("HEAD /in/:a").head.contains("accept: application/flowfile-v3"));
    let mut health = Client::connect(&listener.address(1));
    health.ask("GET /in/:a/healthcheck").is(200, "OK");
    health.ask("POST /in/:a").is(404, "Listening Port");
    assert_eq!(listener.contents().len(), 1);
    Listener::new(&[("Base Path", "")]).connect().ask("POST /").is(200, "");
}

#[test]
fn a_taken_port_or_an_odd_path_stops_the_start() {
    let refusal = |properties| {
        Listener::start(patient(), SizeLimits::default(), properties).err().unwrap().to_string()
    };
    let other = Listener::new(&[]);
    let address = other.address(0);
    let taken = [("Listening Port", address.split(':').nth(1).unwrap())];
    assert!(
        refusal(&taken).contains(&format!("cannot listen on {address}: Address already in use"))
    );
    assert!(refusal(&[("Base Path", "a{b}")]).contains("'{' must be percent-encoded"));
    assert!(refusal(&[("Client Authentication", "REQUIRED")]).contains("needs an SSL context"));
}
