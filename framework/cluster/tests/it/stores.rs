//! Nodes that have NiFi's key and trust stores in place of the secret.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use stoplog_cluster::{Credential, Transport};
use stoplog_framework::cluster::Member;
use stoplog_scenarios::{Item, Rig};
use tempfile::TempDir;

use crate::trio::{ROUND_ROBIN, Trio, cluster_rig};

const HOST: &str = "127.0.0.1";

struct Authority(CertifiedIssuer<'static, KeyPair>, TempDir);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap());
        Self(issuer.unwrap(), TempDir::new().unwrap())
    }

    fn give(&self, rig: &mut Rig, key: &str, bytes: impl AsRef<[u8]>) {
        let path = self.1.path().join(fastrand::u64(..).to_string());
        std::fs::write(&path, bytes).unwrap();
        rig.set(&format!("nifi.security.{key}"), path.to_str().unwrap());
    }

    /// Gives a node a certificate for `host`, and has it trust this authority.
    fn equip(&self, rig: &mut Rig, host: &str, as_pem: bool) {
        let key = KeyPair::generate().unwrap();
        let own = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0);
        rig.settings.cluster_secret = None;
        rig.set("nifi.sensitive.props.key", "twelve or more");
        if as_pem {
            self.give(rig, "keystore.certificate", own.unwrap().pem());
            self.give(rig, "keystore.privateKey", key.serialize_pem());
            return self.give(rig, "truststore.certificate", self.0.pem());
        }
        let key = PrivateKey::from_der(&key.serialize_der()).unwrap();
        let [own, root] =
            [own.unwrap().der(), self.0.der()].map(|der| Certificate::from_der(der).unwrap());
        let stores = [
            ("keystore", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new(vec![1], key, [own]))),
            ("truststore", KeyStoreEntry::Certificate(root)),
        ];
        for (name, entry) in stores {
            let mut store = KeyStore::new();
            store.add_entry("only", entry);
            self.give(rig, name, store.writer(name).write().unwrap());
            rig.set(&format!("nifi.security.{name}Passwd"), name);
        }
    }

    fn rig(&self, host: &str, as_pem: bool) -> Rig {
        let mut rig = cluster_rig(9, "unused");
        self.equip(&mut rig, host, as_pem);
        rig
    }
}

#[test]
fn a_link_needs_a_trusted_certificate_for_the_host_and_the_clusters_key() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let trio = Trio::new(ROUND_ROBIN, true, |node, rig| ours.equip(rig, HOST, node == 1));
    trio.rigs[0].feed("In", (0..30).map(Item::new));
    assert_eq!(trio.settled("link").map(|items| items.len()), [10; 3]);

    let call = |rig: &Rig, member: &Member| {
        let credential = Arc::new(Credential::of(&rig.settings).unwrap());
        let transport = Transport::listen(trio.membership(0), credential).unwrap();
        let answer = transport.call(member, &[0], Duration::from_secs(120));
        answer.and_then(|mut it| it.read_to_end(&mut Vec::new())).map_err(|it| it.to_string())
    };
    let (mut user, member) = (ours.rig(HOST, true), &trio.members[1]);
    assert!(call(&user, member).unwrap() > 0);
    let misnamed = Member { host: "localhost".to_owned(), ..member.clone() };
    let refusal = call(&user, &misnamed).unwrap_err();
    assert!(refusal.contains("not valid for name"), "{refusal}");
    user.set("nifi.sensitive.props.key", "not the cluster's");
    let refusal = call(&user, member).unwrap_err();
    assert!(refusal.contains("another nifi.sensitive.props.key"), "{refusal}");

    let mut stranger = theirs.rig(HOST, true);
    let refusal = call(&stranger, member).unwrap_err();
    assert!(refusal.contains("UnknownIssuer"), "{refusal}");
    theirs.give(&mut stranger, "truststore.certificate", theirs.0.pem() + &ours.0.pem());
    assert!(call(&stranger, member).is_err(), "it trusts the cluster, but is not trusted");
}

#[test]
fn stores_that_the_others_could_not_accept_are_refused_at_the_start() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let refused = |rig: &Rig, words: &str| {
        let refusal = Credential::of(&rig.settings).err().unwrap().to_string();
        assert!(refusal.contains(words), "{refusal}");
    };
    refused(&ours.rig("elsewhere.example", true), "not valid for name");
    let mut rig = ours.rig(HOST, false);
    rig.set("nifi.security.truststorePasswd", "barley");
    refused(&rig, "has another password");
    theirs.give(&mut rig, "truststore.certificate", theirs.0.pem());
    refused(&rig, "must be trusted by nifi.security.truststore");

    rig.settings.sensitive_key = None;
    let problem = rig.settings.problems().next().unwrap().to_string();
    assert!(problem.contains("nifi.sensitive.props.key: a cluster's nodes need"), "{problem}");
}
