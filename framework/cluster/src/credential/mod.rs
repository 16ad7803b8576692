//! All that follows from the cluster's secret: the key of its links, its login to ZooKeeper, and
//! the key for what it keeps there. None of them gives away another.

mod stores;

use std::io::{self, Read, Write};
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hmac, pbkdf2};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, ResolvesClientCert};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use stoplog_framework::Settings;
use stoplog_framework::cluster::ClusterError;

/// The public key and the login can be seen on the network, so guesses at the secret are made dear.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// What comes before an Ed25519 seed in PKCS #8.
const PKCS8_PREFIX: [u8; 16] =
    [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// The label under which both ends of a link draw the same bytes from TLS (RFC 8446, 7.5).
pub(crate) const BINDING: &[u8] = b"EXPERIMENTAL Stoplog cluster link";

type Ends = (Arc<ClientConfig>, Arc<ServerConfig>);

/// What shows a node to be one of the cluster.
pub struct Credential {
    pub(crate) client: Arc<ClientConfig>,
    pub(crate) server: Arc<ServerConfig>,
    /// For ZooKeeper's `digest` scheme.
    pub(crate) login: String,
    sealing: LessSafeKey,
    /// If TLS alone does not show that the other end is a node.
    proving: Option<hmac::Key>,
}

fn unusable(cause: impl std::fmt::Display) -> ClusterError {
    ClusterError::Refused(format!("no key can be made for the cluster: {cause}"))
}

impl Credential {
    /// From `stoplog.cluster.secret`, or else from the key and trust stores and the key for
    /// sensitive values.
    pub fn of(settings: &Settings) -> Result<Self, ClusterError> {
        let secret = settings.cluster_key().ok_or_else(|| unusable("it has no secret"))?;
        let stores = settings.cluster_secret.is_none().then(|| stores::tls(settings));
        Self::new(secret, stores.transpose()?)
    }

    /// The same secret gives the same credential on every node.
    pub fn derive(secret: &str) -> Result<Self, ClusterError> {
        Self::new(secret, None)
    }

    fn new(secret: &str, stores: Option<Ends>) -> Result<Self, ClusterError> {
        let (mut master, salt) = ([0; 32], b"Stoplog cluster");
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, secret.as_bytes(), &mut master);
        let master = hmac::Key::new(hmac::HMAC_SHA256, &master);
        let key = |purpose: &str| hmac::sign(&master, purpose.as_bytes()).as_ref().to_vec();
        let proving = stores.is_some().then(|| hmac::Key::new(hmac::HMAC_SHA256, &key("proving")));
        let (client, server) = stores.map_or_else(|| tls(&key("links")), Ok).map_err(unusable)?;
        let sealing = UnboundKey::new(&AES_256_GCM, &key("sealing")).map_err(unusable)?;
        let login = format!("stoplog:{}", hex::encode(key("login")));
        Ok(Self { client, server, login, sealing: LessSafeKey::new(sealing), proving })
    }

    /// A truststore often trusts users' certificates too. So each end then also shows that it has
    /// the cluster's key, in a way that is of no use on any other link: the one that connects first.
    pub(crate) fn exchange_proofs(
        &self,
        link: &mut (impl Read + Write),
        binding: [u8; 32],
        is_client: bool,
    ) -> io::Result<()> {
        let Some(key) = &self.proving else { return Ok(()) };
        let mut take_turn = |of_client: bool| {
            let claim = [&binding[..], &[of_client.into()]].concat();
            if of_client == is_client {
                return link
                    .write_all(hmac::sign(key, &claim).as_ref())
                    .and_then(|()| link.flush());
            }
            let mut proof = [0; 32];
            link.read_exact(&mut proof)?;
            hmac::verify(key, &claim, &proof).map_err(|_| io::ErrorKind::UnexpectedEof.into())
        };
        take_turn(true).and_then(|()| take_turn(false)).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other("it has another nifi.sensitive.props.key, or has just stopped")
            }
            _ => error,
        })
    }

    /// The two ends of a link.
    pub fn tls(&self) -> (Arc<ClientConfig>, Arc<ServerConfig>) {
        (Arc::clone(&self.client), Arc::clone(&self.server))
    }

    /// Encrypts the data of the znode at `path`, so that whoever runs or overhears ZooKeeper can
    /// neither read it nor make it up.
    pub(crate) fn seal(&self, path: &str, mut data: Vec<u8>) -> Result<Vec<u8>, ClusterError> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).map_err(unusable)?;
        let (once, place) = (Nonce::assume_unique_for_key(nonce), Aad::from(path));
        self.sealing.seal_in_place_append_tag(once, place, &mut data).map_err(unusable)?;
        data.extend_from_slice(&nonce);
        Ok(data)
    }

    pub(crate) fn open(&self, path: &str, mut data: Vec<u8>) -> Result<Vec<u8>, ClusterError> {
        let opened = data.split_last_chunk_mut().and_then(|(sealed, nonce)| {
            let once = Nonce::assume_unique_for_key(*nonce);
            Some(self.sealing.open_in_place(once, Aad::from(path), sealed).ok()?.len())
        });
        let problem = "is damaged, or was not written with this cluster's secret";
        let len = opened.ok_or_else(|| ClusterError::Refused(format!("{path} {problem}")))?;
        data.truncate(len);
        Ok(data)
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// TLS 1.3 in which both ends prove that they have the one key (RFC 7250).
fn tls(seed: &[u8]) -> Result<Ends, Error> {
    let provider = cryptography();
    let private = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX, seed].concat());
    let private = provider.key_provider.load_private_key(private.into())?;
    let public = private.public_key().ok_or(Error::General("it has no public key".to_owned()))?;
    let public = CertificateDer::from(public.to_vec());
    let verifier = Arc::new(SameKey(public.clone(), provider.signature_verification_algorithms));
    let key = Arc::new(CertifiedKey::new(vec![public], private));
    ends(
        (Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())), verifier.clone()),
        (Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)), verifier),
    )
}

/// Each is given what it shows, and how it judges the other.
fn ends(
    client: (Arc<dyn ResolvesClientCert>, Arc<dyn ServerCertVerifier>),
    server: (Arc<dyn ResolvesServerCert>, Arc<dyn ClientCertVerifier>),
) -> Result<Ends, Error> {
    let versions = &[&rustls::version::TLS13];
    let mut client = ClientConfig::builder_with_provider(cryptography())
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(client.1)
        .with_client_cert_resolver(client.0);
    client.resumption = rustls::client::Resumption::disabled();
    let mut server = ServerConfig::builder_with_provider(cryptography())
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(server.1)
        .with_cert_resolver(server.0);
    server.send_tls13_tickets = 0;
    Ok((client.into(), server.into()))
}

#[derive(Debug)]
struct SameKey(CertificateDer<'static>, WebPkiSupportedAlgorithms);

impl SameKey {
    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        match presented.as_ref() == self.0.as_ref() {
            true => Ok(()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }
}

/// The methods that both kinds of verifier have.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("TLS 1.2 is not offered".to_owned()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &self.0.as_ref().into(), signed, &self.1)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}
