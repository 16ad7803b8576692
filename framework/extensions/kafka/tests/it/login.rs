//! The mock cluster knows neither TLS nor SASL. This stand-in speaks just enough of the protocol to
//! refuse a login.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use stoplog_http::{ClientCertificates, SslContext};
use stoplog_testing::Server;

use crate::*;

const API_VERSIONS: u8 = 18;
const HANDSHAKE: u8 = 17;
const AUTHENTICATE: u8 = 36;

fn refuse(stream: &mut (impl Read + Write), logins: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut request)?;
        let body = match request[1] {
            // In version 3: no error, and two APIs with the versions that are known.
            API_VERSIONS => vec![
                0,
                0,
                3,
                0,
                HANDSHAKE,
                0,
                0,
                0,
                1,
                0,
                0,
                AUTHENTICATE,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
            ],
            HANDSHAKE => b"\0\0\0\0\0\x01\0\x05PLAIN".to_vec(),
            _ => {
                _ = logins.send(request.clone());
                b"\0\x3a\0\x1cInvalid username or password\0\0\0\0".to_vec()
            }
        };
        stream
            .write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat())?;
    }
}

fn tls(setup: &mut Setup, name: &str, [keystore, truststore]: [&str; 2]) {
    let path = |file| format!("{}/../http/tests/data/{file}", env!("CARGO_MANIFEST_DIR"));
    let properties = [
        ("Keystore Filename", &*path(keystore)),
        ("Truststore Filename", &*path(truststore)),
        ("Keystore Password", "secret"),
        ("Truststore Password", "secret"),
        ("Key Password", "second"),
    ];
    enable(setup, name, "StandardSSLContextService", &properties);
}

/// Starts a broker with this context, and gives its address.
fn serve(setup: &Setup, context: &str, logins: mpsc::Sender<Vec<u8>>) -> String {
    let context = setup.service(context).unwrap();
    let config = context.get::<SslContext>().unwrap().server(ClientCertificates::Required);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let (mut stream, logins) =
                (rustls::StreamOwned::new(connection, socket.unwrap()), logins.clone());
            std::thread::spawn(move || refuse(&mut stream, &logins));
        }
    });
    address
}

#[test]
fn a_refused_login_or_certificate_is_named_and_no_secret_is_shown() {
    let mut setup = Setup::default();
    tls(&mut setup, "server", ["server.p12", "trust.p12"]);
    tls(&mut setup, "client", ["client.jks", "trust.jks"]);
    tls(&mut setup, "wary", ["client.jks", "other-ca.pem"]);
    tls(&mut setup, "misnamed", ["misnamed.pem"; 2]);
    let (sender, logins) = mpsc::channel();
    let [address, misnamed] = ["server", "misnamed"].map(|it| serve(&setup, it, sender.clone()));
    // The other broker is down.
    let servers = format!("{address},127.0.0.1:{}", Server::free_port());
    let login = |context| {
        [
            ("bootstrap.servers", if context == "misnamed" { &*misnamed } else { &servers }),
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", "me"),
            ("sasl.password", "hunter2"),
            ("ssl.context.service", context),
        ]
    };
    let hasty = [("topic", "t"), ("max.block.ms", "500 millis"), ("ack.wait.time", "500 millis")];

    for context in ["wary", "misnamed"] {
        let wary = start(&setup, "PublishKafka_2_6", &[&login(context), &hasty]).unwrap();
        wary.enqueue(&[], b"a");
        trigger_until(&wary, || has_logged(&wary, "certificate verify failed"));
    }
    assert!(logins.try_recv().is_err());

    let publish = start(&setup, "PublishKafka_2_6", &[&login("client"), &hasty]).unwrap();
    publish.enqueue(&[], b"a");
    let consume = start(
        &setup,
        "ConsumeKafka_2_6",
        &[&login("client"), &[("topic", "t"), ("group.id", "g")]],
    )
    .unwrap();
    for runner in [&publish, &consume] {
        trigger_until(runner, || has_logged(runner, "Invalid username or password"));
        assert!(!has_logged(runner, "hunter2"));
    }
    assert!(logins.recv().unwrap().ends_with(b"\0me\0hunter2"));
    assert_eq!((publish.queued(), publish.take("failure").len()), (1, 0));
}
