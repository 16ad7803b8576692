//! FlowFile v3 packages.

use super::*;

fn numbered(count: usize) -> Vec<u8> {
    (0..count).flat_map(|n| record(&[("n", &n.to_string())], n.to_string().as_bytes())).collect()
}

#[test]
fn each_record_becomes_a_flowfile() {
    let listener = Listener::new(&[(HEADERS, "site")]);
    let first = [("filename", "own"), ("uuid", "theirs"), ("site", "packed"), ("k", "v")];
    let package = [record(&first, b"one"), record(&[("filename", " ")], b"")].concat();
    let headers = format!("{PACKAGE}filename: header\r\nsite: sent\r\nflowfile-gzipped: true\r\n");
    listener.post(&headers, &gzip(&package)).is(200, "");
    let outputs = listener.take("success");
    let seen = |n: usize| ["filename", "site", "k"].map(|name| outputs[n].attribute(name));
    assert_eq!(seen(0), [Some("own"), Some("sent"), Some("v")]);
    assert_eq!(seen(1), [Some("header"), Some("sent"), None]);
    assert_ne!(outputs[0].attribute("uuid"), Some("theirs"));
    assert_eq!((&*outputs[0].content, listener.observed().commits), (&b"one"[..], vec![2]));
}

#[test]
fn a_long_package_is_committed_in_pieces_as_it_arrives() {
    let listener = Listener::new(&[]);
    listener.set(|conditions| (conditions.full_at, conditions.hold_syncs) = (100, true));
    let (package, mut client) = (numbered(300), listener.connect());
    let (start, rest) = package.split_at(package.len() / 2);
    client.begin(&[PACKAGE, CHUNKED].concat()).chunk(start);
    listener.wait_until(|observed| observed.commits == [100]);
    client.chunk(rest).chunk(b"");
    listener.wait_until(|observed| observed.commits == [100; 3]);
    assert!(client.stays_unanswered());
    listener.set(|conditions| conditions.hold_syncs = false);
    client.answer().is(200, "");
    assert_eq!(listener.contents(), Vec::from_iter((0..300).map(|n| n.to_string().into_bytes())));
}

#[test]
fn a_malformed_package_leaves_nothing_but_its_committed_pieces() {
    let (listener, package) = (Listener::new(&[]), numbered(5));
    let cut = &package[..package.len() - 1];
    listener
        .post(PACKAGE, cut)
        .is(400, "record 5, byte 119: the package ends in the middle of the content");
    listener.post(PACKAGE, b"{}").is(400, "record 1, byte 0: the record does not begin");
    listener.post(PACKAGE, b"").is(400, "the FlowFile v3 package is empty");
    listener.post(&[PACKAGE, GZIP].concat(), &gzip(&package)[..30]).is(400, "not valid gzip");
    listener.set(|conditions| conditions.full_at = 2);
    listener.post(PACKAGE, cut).is(400, "record 5");
    listener.assert_nothing_is_left();

    let long = [&numbered(250), cut].concat();
    listener.post(PACKAGE, &long).is(400, "the package's first 200 FlowFiles were taken in");
    let fat = [&record(&[("fat", &"x".repeat(100_000))], b"").repeat(4), cut].concat();
    listener.post(PACKAGE, &fat).is(400, "the package's first 3 FlowFiles were taken in");
    assert_eq!(listener.contents().len(), 203);
}

#[test]
fn back_pressure_is_heeded_between_pieces() {
    let listener = Listener::limited(ListenLimits { patience: SHORT, ..patient() });
    listener.set(|conditions| conditions.full_at = 2);
    let mut client = listener.connect();
    client.begin(&[PACKAGE, CHUNKED].concat()).chunk(&numbered(1));
    listener.wait_until(|observed| observed.bytes_written > 0);
    listener.set(|conditions| conditions.back_pressure = Some("full".to_owned()));
    client.chunk(&numbered(150)).answer().is(503, "full; the package's first 100 FlowFiles");
}

#[test]
fn only_so_many_packages_may_hold_very_large_attributes() {
    let listener =
        Listener::limited(ListenLimits { heavy_packages: 1, patience: SHORT, ..patient() });
    let heavy = record(&[("fat", &"x".repeat(3 << 20))], b"x");
    let mut holder = listener.connect();
    holder.begin(&[PACKAGE, CHUNKED].concat()).chunk(&heavy);
    listener.wait_until(|observed| observed.bytes_written > 0);
    listener.post(PACKAGE, &heavy).is(503, "limit of 1 packages with very large attributes");
    let light = record(&[("lean", &"x".repeat(600_000))], &vec![0; 2 << 20]);
    listener.post(PACKAGE, &light.repeat(3)).is(200, "");
    holder.chunk(b"").answer().is(200, "");
    listener.post(PACKAGE, &heavy).is(200, "");
}
