//! Senders that are slow, idle, gone or still there when the listener stops.

use super::*;

/// A client part of the way through a streamed body of 100,000 bytes.
fn uploading(listener: &Listener) -> Client {
    let (mut client, before) = (listener.connect(), listener.observed().bytes_written);
    client.begin("Content-Length: 100000\r\n").send([0]);
    listener.wait_until(|observed| observed.bytes_written > before);
    client
}

#[test]
fn slow_uploads_leave_room_for_other_requests() {
    let listener = Listener::limited(ListenLimits { patience: SHORT, ..patient() });
    let mut slow: Vec<_> = (0..8).map(|_| uploading(&listener)).collect();
    listener
        .post("", &noise(100_000))
        .is(503, "limit of 8 uploads at once (Maximum Thread Pool Size)");
    listener.post("", b"small").is(200, "");
    listener.post(GZIP, &gzip(b"small")).is(200, "");
    listener.post(PACKAGE, &record(&[("a", "b")], &noise(100_000))).is(200, "");
    slow[0].send(noise(99_999)).answer().is(200, "");
    listener.post("", &noise(100_000)).is(200, "");
}

#[test]
fn a_sender_that_stalls_is_told_so_and_leaves_nothing() {
    let listener = Listener::limited(ListenLimits { sender_timeout: 10 * SHORT, ..patient() });
    let [mut idle, mut head, mut small, mut large] = [(); 4].map(|()| listener.connect());
    head.send("POST /content");
    small.begin("Content-Length: 10\r\n").send("abc");
    large.begin("Content-Length: 900000\r\n").send(noise(100_000));
    head.answer().is(408, "head took too long");
    small.answer().is(408, "behind 1,000 bytes a second");
    large.answer().is(408, "behind 1,000 bytes a second");
    assert!(idle.is_closed());
    listener.assert_nothing_is_left();
}

#[test]
fn a_trickle_does_not_keep_a_request_alive() {
    let listener = Listener::limited(ListenLimits { sender_timeout: 10 * SHORT, ..patient() });
    let mut client = listener.connect();
    client.begin("Content-Length: 100\r\n");
    while client.stays_unanswered() {
        client.send("x");
    }
    client.answer().is(408, "");
}

#[test]
fn a_sender_that_goes_away_leaves_nothing() {
    let listener = Listener::new(&[]);
    drop(uploading(&listener));
    let mut client = listener.connect();
    client.begin(CHUNKED).chunk(&noise(100_000));
    listener.wait_until(|observed| observed.bytes_written > 70_000);
    drop(client);
    listener.assert_nothing_is_left();
}

#[test]
fn idle_connections_give_way_to_new_ones() {
    let listener = Listener::limited(ListenLimits { connections: 2, ..patient() });
    let (mut busy, mut idle) = (uploading(&listener), listener.connect());
    listener.post("", b"new").is(200, "");
    assert!(idle.is_closed());
    busy.send(noise(99_999)).answer().is(200, "");
}

#[test]
fn stopping_lets_requests_finish_and_frees_the_port() {
    let mut listener =
        Listener::limited(ListenLimits { stop_grace: Duration::from_secs(120), ..patient() });
    let (address, mut idle) = (listener.address(0), listener.connect());
    idle.post("", b"").is(200, "");
    let mut busy = uploading(&listener);
    std::thread::scope(|scope| {
        scope.spawn(|| listener.0.stop());
        assert!(idle.is_closed());
        busy.send(noise(99_999)).answer().is(200, "");
    });
    assert_eq!(listener.contents().len(), 2);
    let again = Listener::new(&[("Listening Port", address.split(':').nth(1).unwrap())]);
    again.post("", b"").is(200, "");
}

#[test]
fn stopping_refuses_what_does_not_finish_in_time() {
    let mut listener = Listener::limited(ListenLimits { stop_grace: SHORT, ..patient() });
    let mut stalled = uploading(&listener);
    std::thread::scope(|scope| {
        scope.spawn(move || stalled.answer().is(503, "stopping"));
        listener.0.stop();
    });
    listener.assert_nothing_is_left();
}
