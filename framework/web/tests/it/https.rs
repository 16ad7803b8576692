//! Where the key for HTTPS comes from, and where plain HTTP is allowed.

use std::fs;

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use stoplog_web::{Logins, Server};
use tempfile::TempDir;

use crate::server::{answer, client, settings};

const PEM: [(&str, &str); 2] = [
    ("nifi.security.keystore.certificate", "chain.pem"),
    ("nifi.security.keystore.privateKey", "key.pem"),
];

fn start(directory: &TempDir, keys: &[(&str, &str)]) -> Result<Server, String> {
    let settings = settings(directory, &[&[("nifi.web.https.port", "0")], keys].concat());
    let started = Server::start(&settings, &Logins::default());
    started.map(|(server, _)| server).map_err(|error| error.to_string())
}

/// With no node behind the server, 503 means that the request got through.
fn health(server: &Server, trusted: &[u8], host: &str) -> u16 {
    let request = client(Some(trusted)).get(format!("{}/nifi-api/health", server.url()));
    answer(request.header("host", host)).0
}

fn certified() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".into(), "*.flows.example".into()]).unwrap()
}

#[test]
fn nifis_own_settings_get_a_self_signed_certificate_that_lasts_until_the_names_change() {
    let directory = TempDir::new().unwrap();
    let shipped = [
        ("nifi.web.https.host", "localhost"),
        ("nifi.security.keystore", "./conf/keystore.p12"),
        ("nifi.security.keystorePasswd", ""),
    ];
    let public = || fs::read_to_string(directory.path().join("certificate.pem")).unwrap();
    drop(start(&directory, &shipped).unwrap());
    let first = public();
    assert!(!first.contains("PRIVATE"));
    assert_eq!(health(&start(&directory, &shipped).unwrap(), first.as_bytes(), "localhost"), 503);
    let server = start(&directory, &[("nifi.web.proxy.host", "front.example:443")]).unwrap();
    assert_ne!(public(), first);
    assert_eq!(health(&server, public().as_bytes(), "front.example"), 503);
    assert!(client(None).get(server.url().replace("https", "http")).send().is_err());
}

#[test]
fn pem_files_are_served_under_the_names_in_the_certificate() {
    let (directory, own) = (TempDir::new().unwrap(), certified());
    let write = |name: &str, text: String| fs::write(directory.path().join(name), text).unwrap();
    assert!(start(&directory, &PEM).err().unwrap().contains("there is no file"));
    write("chain.pem", format!("\u{feff}{}", own.cert.pem().replace('\n', "\r\n")));
    write("key.pem", own.cert.pem());
    assert!(start(&directory, &PEM).err().unwrap().contains("key.pem holds no private key"));
    write("key.pem", certified().signing_key.serialize_pem());
    assert!(start(&directory, &PEM).err().unwrap().contains("the key's certificate"));
    write("key.pem", own.signing_key.serialize_pem());
    let server = start(&directory, &PEM).unwrap();
    assert_eq!(health(&server, own.cert.pem().as_bytes(), "one.flows.example"), 503);
    assert_eq!(health(&server, own.cert.pem().as_bytes(), "other.example"), 421);
}

#[test]
fn a_keystore_is_served_if_the_password_is_right() {
    let (directory, own, mut store) = (TempDir::new().unwrap(), certified(), KeyStore::new());
    let key = PrivateKey::from_der(&own.signing_key.serialize_der()).unwrap();
    let chain =
        PrivateKeyChain::new(vec![1], key, [Certificate::from_der(own.cert.der()).unwrap()]);
    store.add_entry("node", KeyStoreEntry::PrivateKeyChain(chain));
    let path = directory.path().join("store");
    fs::write(&path, store.writer("sesame").write().unwrap()).unwrap();
    let start = |password| {
        start(
            &directory,
            &[("nifi.security.keystore", "store"), ("nifi.security.keystorePasswd", password)],
        )
    };
    assert_eq!(health(&start("sesame").unwrap(), own.cert.pem().as_bytes(), "localhost"), 503);
    assert!(start("barley").err().unwrap().contains("has another password"));
    fs::copy("../extensions/http/tests/data/client.jks", &path).unwrap();
    assert!(start("secret").err().unwrap().contains("has another password for its key"));
    let keys = [
        ("nifi.security.keystore", "store"),
        ("nifi.security.keystorePasswd", "secret"),
        ("nifi.security.keyPasswd", "second"),
    ];
    self::start(&directory, &keys).unwrap();
}

#[test]
fn plain_http_is_refused_off_loopback() {
    let directory = TempDir::new().unwrap();
    let check = |keys: &[(&str, &str)]| settings(&directory, keys).check();
    let everywhere = ("nifi.web.http.host", "0.0.0.0");
    assert!(check(&[everywhere]).unwrap_err().problem.contains("nifi.web.https.port"));
    check(&[everywhere, ("nifi.web.https.port", "0")]).unwrap();
    check(&[("nifi.web.http.host", "[::1]"), ("nifi.web.https.host", "0.0.0.0")]).unwrap();
}
