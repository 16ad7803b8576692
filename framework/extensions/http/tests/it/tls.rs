//! The files in `tests/data` were packed by OpenSSL, keytool and Python, and are valid from 2020 to 2120.
//! `ca` has signed `server` and `client`, and is in both truststores; `other-ca` has signed `stranger`.
//! `own` and `lapsed`, which ended in 2021, have signed themselves as authorities for 127.0.0.1,
//! and `misnamed` for another host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use stoplog_http::{ClientCertificates, SslContext};

use crate::invoke::{assert_failure, invoke, invoker};
use crate::*;

fn enable(
    setup: &mut Setup,
    name: &str,
    [keystore, truststore]: [&str; 2],
    more: Pairs,
) -> Result<(), ProcessError> {
    let path = |file: &str| {
        if file.is_empty() {
            String::new()
        } else {
            format!("{}/tests/data/{file}", env!("CARGO_MANIFEST_DIR"))
        }
    };
    let (keystore, truststore) = (path(keystore), path(truststore));
    let files = [("Keystore Filename", &*keystore), ("Truststore Filename", &truststore)];
    let passwords = [
        ("Keystore Password", "secret"),
        ("Truststore Password", "secret"),
        ("key-password", "second"),
    ];
    setup.enable(
        name,
        registry().service("StandardRestrictedSSLContextService").unwrap(),
        &[&files, &passwords[..], more].concat(),
    )
}

fn setup() -> Setup {
    let mut setup = Setup::default();
    for (name, files) in [
        ("server", ["server.p12", "trust.p12"]),
        ("client", ["client.jks", "trust.jks"]),
        ("anonymous", ["", "trust.jks"]),
        ("stranger", ["stranger.pem", "trust.jks"]),
        ("wary", ["", "other-ca.pem"]),
    ] {
        enable(&mut setup, name, files, &[]).unwrap();
    }
    setup
}

fn listen(setup: &Setup, properties: Pairs) -> Result<TestRunner, ProcessError> {
    let properties =
        [&[("Listening Port", "0"), ("SSL Context Service", "server")], properties].concat();
    setup.start(registry().processor("ListenHTTP").unwrap(), &properties)
}

fn post(setup: &Setup, url: &str, service: &str) -> (&'static str, stoplog_testing::Output) {
    invoke(
        &invoker(setup, url, &[("HTTP Method", "POST"), ("SSL Context Service", service)]),
        &[],
        b"data",
    )
}

#[test]
fn with_a_truststore_only_a_trusted_sender_may_post() {
    let setup = setup();
    let listener = listen(&setup, &[("health-check-port", "0")]).unwrap();
    let [url, health] = &listener.observed().urls[..] else { panic!() };
    assert_eq!(["anonymous", "stranger"].map(|sender| post(&setup, url, sender).0), ["Failure"; 2]);
    assert_failure(post(&setup, url, "wary"), "SSLHandshakeException", "UnknownIssuer");
    assert_eq!(post(&setup, &url.replace("https", "http"), "client").0, "Failure");
    assert!(listener.take("success").is_empty());

    let (runner, content) = (
        invoker(&setup, url, &[("HTTP Method", "POST"), ("SSL Context Service", "client")]),
        noise(1 << 20),
    );
    assert_eq!(invoke(&runner, &[], &content).0, "Original");
    assert_eq!(
        runner.take("Response")[0].attribute("invokehttp.remote.dn"),
        Some("CN=server,O=Example")
    );
    let received = listener.take("success").remove(0);
    assert!(received.content == content);
    assert_eq!(
        received.attribute("restlistener.remote.user.dn"),
        Some(r#"CN=client, O="Example, Inc.""#)
    );
    assert_eq!(received.attribute("restlistener.remote.issuer.dn"), Some("CN=ca, O=Example"));
    assert_eq!(
        invoke(&invoker(&setup, health, &[("SSL Context Service", "anonymous")]), &[], b"").0,
        "Original"
    );
}

#[test]
fn a_dn_pattern_turns_away_other_names_and_senders_without_one() {
    let setup = setup();
    for (properties, expected) in [
        (&[("client-authentication", "WANT")][..], ["200", "200"]),
        (
            &[("client-authentication", "WANT"), ("Authorized DN Pattern", "CN=client,.*")],
            ["200", "403"],
        ),
        (
            &[("client-authentication", "WANT"), ("authorized-issuer-dn-pattern", "CN=else")],
            ["403", "403"],
        ),
    ] {
        let listener = listen(&setup, properties).unwrap();
        let answers = ["client", "anonymous"]
            .map(|sender| post(&setup, &listener.observed().urls[0], sender).1);
        assert_eq!(
            answers.each_ref().map(|it| it.attribute("invokehttp.status.code").unwrap()),
            expected
        );
    }
    assert!(
        listen(
            &setup,
            &[("client-authentication", "NONE"), ("Authorized DN Pattern", "CN=client")]
        )
        .is_err()
    );
}

#[test]
fn a_servers_name_is_checked() {
    let setup = setup();
    let listener =
        listen(&setup, &[("SSL Context Service", "client"), ("client-authentication", "NONE")])
            .unwrap();
    assert_failure(
        post(&setup, &listener.observed().urls[0], "anonymous"),
        "SSLHandshakeException",
        "not valid for name",
    );
}

#[test]
fn a_store_that_cannot_be_used_is_refused_with_the_cause() {
    for (files, more, cause) in [
        (
            ["server.p12", ""],
            &[("Keystore Password", "wrong")][..],
            "server.p12 has another password",
        ),
        (["client.jks", ""], &[("Keystore Password", "wrong")], "client.jks has another password"),
        (["client.jks", ""], &[("key-password", "wrong")], "has another password for its key"),
        (["trust.jks", ""], &[], "holds no private key"),
        (["", "absent.jks"], &[], "absent.jks cannot be read"),
        (["", "../it/main.rs"], &[], "is not PKCS12, JKS or PEM"),
        (["", ""], &[], "a keystore or a truststore is needed"),
    ] {
        let found = enable(&mut Setup::default(), "tls", files, more).unwrap_err().to_string();
        assert!(found.contains(cause) && !found.contains("wrong"), "{found}");
    }
    let found = listen(&setup(), &[("SSL Context Service", "anonymous")]).err().unwrap();
    assert!(found.to_string().contains("a server needs a keystore"));
}

#[test]
fn a_certificate_that_signed_itself_counts_where_it_is_trusted_and_in_force() {
    let mut setup = setup();
    for (name, files) in [
        ("own", ["own.pem"; 2]),
        ("lapsed", ["lapsed.pem"; 2]),
        ("unknown", ["lapsed.pem", "own.pem"]),
        ("misnamed", ["misnamed.pem"; 2]),
        ("keyless", ["", "own.pem"]),
    ] {
        enable(&mut setup, name, files, &[]).unwrap();
    }
    let own = listen(&setup, &[("SSL Context Service", "own")]).unwrap();
    let url = &own.observed().urls[0];
    let routes = ["own", "unknown", "keyless", "client"].map(|sender| post(&setup, url, sender).0);
    assert_eq!(routes, ["Original", "Failure", "Failure", "Failure"]);
    let misnamed = listen(&setup, &[("SSL Context Service", "misnamed")]).unwrap();
    assert_failure(
        post(&setup, &misnamed.observed().urls[0], "misnamed"),
        "SSLHandshakeException",
        "not valid for name",
    );
    enable(&mut setup, "doubter", ["own.pem", "lapsed.pem"], &[]).unwrap();
    assert_failure(
        post(&setup, url, "doubter"),
        "SSLHandshakeException",
        "invalid peer certificate",
    );
    let doubter = listen(&setup, &[("SSL Context Service", "doubter")]).unwrap();
    assert_eq!(post(&setup, &doubter.observed().urls[0], "own").0, "Failure");
    let lapsed = listen(&setup, &[("SSL Context Service", "lapsed")]).unwrap();
    let url = &lapsed.observed().urls[0];
    assert_failure(post(&setup, url, "lapsed"), "SSLHandshakeException", "Expired");
}

#[test]
fn two_sides_without_a_common_version_do_not_talk() {
    let mut setup = setup();
    enable(&mut setup, "new", ["server.p12", ""], &[("TLS Protocol", "TLSv1.3")]).unwrap();
    enable(&mut setup, "old", ["", "trust.jks"], &[("TLS Protocol", "TLSv1.2")]).unwrap();
    for (server, route) in [("server", "Original"), ("new", "Failure")] {
        let properties = [("SSL Context Service", server), ("client-authentication", "NONE")];
        let listener = listen(&setup, &properties).unwrap();
        assert_eq!(post(&setup, &listener.observed().urls[0], "old").0, route);
    }
}

#[test]
fn tls_is_neither_awaited_for_ever_nor_given_up_for_a_redirect() {
    let (setup, listener) = (setup(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let properties = [("SSL Context Service", "anonymous"), ("Connection Timeout", "200 ms")];
    let output = invoke(&invoker(&setup, &url, &properties), &[], b"");
    assert_failure(output, "SocketTimeoutException", "put TLS off for 200ms");
    drop(listener.accept());

    let (plain, service) = (Listener::new(&[]), setup.service("server").unwrap());
    let config = service.get::<SslContext>().unwrap().server(ClientCertificates::Ignored).unwrap();
    let to = plain.observed().urls.remove(0);
    let server = std::thread::spawn(move || {
        let tls = rustls::ServerConnection::new(config.into()).unwrap();
        let mut stream = rustls::StreamOwned::new(tls, listener.accept().unwrap().0);
        BufReader::new(&mut stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 307 Moved\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        stream
    });
    assert_eq!(post(&setup, &url, "anonymous").0, "No Retry");
    server.join().unwrap();
    plain.assert_nothing_is_left();
}
