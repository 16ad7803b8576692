//! Keys and directories that are NiFi's alone.

use std::fs;
use std::path::{Path, PathBuf};

use stoplog_api::{DataSize, ExtensionRegistry};
use stoplog_framework::{Node, Settings};
use stoplog_storage::sim::SimDisk;

use super::read;

#[test]
fn a_key_that_asks_for_missing_protection_stops_the_start_until_it_is_blank() {
    let context = "nifi.web.https.port=8443\nnifi.cluster.is.node=true\n";
    for (key, value) in [
        ("nifi.security.user.login.identity.provider", "ldap-provider"),
        ("nifi.security.user.authorizer", "managed-authorizer"),
        ("nifi.security.user.oidc.discovery.url", "https://login.example"),
        ("nifi.security.user.saml.idp.metadata.url", "https://login.example"),
        ("nifi.security.user.knox.url", "https://login.example"),
        ("nifi.kerberos.spnego.principal", "HTTP/node"),
        ("nifi.security.ocsp.responder.url", "https://ca.example"),
        ("nifi.repository.encryption.protocol.version", "1"),
        ("nifi.content.repository.encryption.key", "0123456789ABCDEF"),
        ("nifi.flowfile.repository.wal.implementation", "org.apache.nifi.wali.EncryptedLog"),
        ("nifi.web.http.host.protected", "aes/gcm/256"),
        ("nifi.web.https.network.interface.default", "eth1"),
        ("nifi.cluster.firewall.file", "hosts.txt"),
        ("nifi.zookeeper.client.secure", "TRUE"),
        ("nifi.zookeeper.auth.type", "sasl"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let mut settings = Settings::new(directory.path());
        settings.read_properties("n.properties", format!("{context}{key}={value}")).unwrap();
        let refusal = Node::open(settings.clone(), ExtensionRegistry::default(), |_| {});
        let refusal = refusal.err().unwrap().to_string();
        assert!(refusal.starts_with(&format!("n.properties:3: {key} asks for")), "{refusal}");
        assert!(!format!("{refusal}{settings:?}").contains("0123456789ABCDEF"));
        assert!(files(directory.path()).is_empty());
        settings.set(key, "", "--set").unwrap();
        assert!(settings.problems().all(|problem| !problem.problem.contains("asks for")));
    }
}

#[test]
fn the_security_keys_of_an_untouched_nifi_are_accepted() {
    let common = "nifi.security.user.oidc.discovery.url=\nnifi.kerberos.spnego.principal= \n\
                  nifi.security.user.oidc.connect.timeout=5 secs\nnifi.repository.encryption.key.id=\n\
                  nifi.security.user.saml.want.assertions.signed=true\nnifi.cluster.is.node=false\n\
                  nifi.zookeeper.client.secure=true\n";
    let before_1_14 = "nifi.web.https.port=\nnifi.security.user.authorizer=managed-authorizer";
    let since = "nifi.web.https.port=8443\nnifi.security.user.authorizer=single-user-authorizer\n\
                 nifi.security.user.login.identity.provider=single-user-provider";
    for own in [before_1_14, since] {
        let settings = read(format!("{common}nifi.web.http.port=8080\n{own}")).unwrap();
        assert_eq!(settings.ignored().find_map(|key| key.advice), None);
    }
}

#[test]
fn keys_with_no_effect_are_listed_with_what_may_have_been_meant() {
    let settings = read(
        "nifi.queue.swap.threshold=20000\nnifi.queue.backpresure.count=5\nnifi.nar.library.directory=lib\n\
         nifi.content.repository.directory.second=/b\nnifi.ui.banner.text=\nstoplog.memory.budget=1 GB",
    );
    let settings = settings.unwrap();
    let ignored =
        settings.ignored().map(|it| format!("{} {}", it.source, it.advice.unwrap_or_default()));
    assert_eq!(
        Vec::from_iter(ignored),
        [
            "n.properties:4 a repository has one directory, set by nifi.content.repository.directory.default",
            "n.properties:3 ",
            "n.properties:2 did you mean nifi.queue.backpressure.count?",
            "n.properties:1 queues swap by size, set by nifi.queue.metadata.heap.swap.budget",
        ]
    );
}

/// Every file and directory below this one, with its content.
fn files(directory: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let paths = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all =
        Vec::from_iter(paths.flat_map(|path| {
            files(&path).into_iter().chain([(path.clone(), fs::read(&path).ok())])
        }));
    all.sort();
    all
}

#[test]
fn a_repository_of_nifis_is_refused_untouched() {
    for name in [
        "flowfile_repository/checkpoint",
        "flowfile_repository/journals/0.journal",
        "flowfile_repository/partition-0/4.journal",
        "content_repository/1023/1700000000000-1023",
    ] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, b"\0\x2borg.apache.nifi.wali.LengthDelimitedJournal").unwrap();
        let before = files(directory.path());
        let opened =
            Node::open(Settings::new(directory.path()), ExtensionRegistry::default(), |_| {});
        let refusal = opened.err().unwrap().to_string();
        assert!(refusal.contains("is Apache NiFi's"), "{refusal}");
        assert_eq!(files(directory.path()), before);
    }
}

#[test]
fn a_survey_writes_nothing_and_foretells_what_the_node_runs_with() {
    let (disk, mut settings) = (SimDisk::new(0), Settings::new("/data/node"));
    settings.disk = disk.disk();
    disk.set_capacity(200 << 20);
    assert_eq!(settings.survey().unwrap().volumes.len(), 1);
    settings.disk.create_directories(Path::new("/big")).unwrap();
    disk.mount("/big", 1 << 30);
    settings.set("nifi.content.repository.directory.default", "/big/content", "--set").unwrap();

    let survey = settings.survey().unwrap();
    assert!(settings.disk.metadata(Path::new("/data")).is_err());
    let big = survey.volumes.iter().find(|volume| volume.repositories == ["content"]).unwrap();
    assert_eq!((big.total, big.reserve), (1 << 30, (1 << 30) / 10));
    assert!(survey.fitted.max_journal_size < DataSize::from_mb(20));
    let node = Node::open(settings, ExtensionRegistry::default(), |_| {}).unwrap();
    assert_eq!(Vec::from_iter(node.settings().list()), Vec::from_iter(survey.fitted.list()));
}
