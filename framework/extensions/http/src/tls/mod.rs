//! The SSL context services: a node's key, and the certificates that it trusts.

mod names;

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion, version};
use stoplog_api::PropertyKind::{self, OneOf, Text};
use stoplog_api::{
    ComponentContext, ProcessError, Properties, PropertyDescriptor as Property, Service,
    ServiceDescriptor,
};
use stoplog_keystore::{KeystoreError, Store, Truststore, Verifier};

pub(crate) use self::names::Names;

const TYPES: PropertyKind = OneOf(&["PKCS12", "JKS", "PEM"]);
const BY_CONTENT: &str = "No effect: the file's content tells its type.";
const KEYSTORE: Property =
    Property::new("Keystore Filename", Text, "The file with the private key and its certificates.")
        .expressions();
const KEYSTORE_PASSWORD: Property =
    Property::new("Keystore Password", Text, "Its password.").sensitive();
const KEY_PASSWORD: Property =
    Property::new("Key Password", Text, "The password of a JKS file's key, if it differs.")
        .sensitive()
        .formerly(&["key-password"]);
const TRUSTSTORE: Property = Property::new(
    "Truststore Filename",
    Text,
    "The file of trusted certificates. Without one, a client trusts those of the system.",
)
.expressions();
const TRUSTSTORE_PASSWORD: Property =
    Property::new("Truststore Password", Text, "Its password.").sensitive();
const PROTOCOL: Property = Property::new(
    "TLS Protocol",
    OneOf(&["TLS", "SSL", "TLSv1.2", "TLSv1.3"]),
    "One version, or both.",
)
.default("TLS")
.formerly(&["SSL Protocol"]);

const PROPERTIES: &[Property] = &[
    KEYSTORE,
    KEYSTORE_PASSWORD,
    KEY_PASSWORD,
    Property::new("Keystore Type", TYPES, BY_CONTENT),
    TRUSTSTORE,
    TRUSTSTORE_PASSWORD,
    Property::new("Truststore Type", TYPES, BY_CONTENT),
    PROTOCOL,
];

pub(crate) fn descriptors() -> [ServiceDescriptor; 2] {
    [
        "org.apache.nifi.ssl.StandardSSLContextService",
        "org.apache.nifi.ssl.StandardRestrictedSSLContextService",
    ]
    .map(|type_name| ServiceDescriptor {
        type_name,
        description: "Gives a key and trusted certificates for TLS, from PKCS12, JKS or PEM files.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[SslContext::INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(SslContext::enable(&*context)?))),
    })
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
static CRYPTOGRAPHY: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

/// Whether a server asks its clients for a certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientCertificates {
    /// It does not.
    Ignored,
    /// A client may have none, but one that it shows must be trusted.
    Wanted,
    /// A client needs a trusted one.
    Required,
}

/// The service behind `SSL Context Service`. The default has no key, and trusts what the system does.
#[derive(Clone)]
pub struct SslContext {
    identity: Option<Arc<CertifiedKey>>,
    truststore: Option<Arc<Truststore>>,
    versions: Vec<&'static SupportedProtocolVersion>,
    pem: Pem,
}

/// The contents of an [`SslContext`], for a library that does its own TLS.
#[derive(Clone, Default)]
pub struct Pem {
    /// The private key, and its chain of certificates.
    pub identity: Option<(String, String)>,
    /// The trusted certificates, unless they are the system's.
    pub trusted: Option<String>,
}

fn to_pem(label: &str, der: &[u8]) -> String {
    let lines = Vec::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line))).join("\n");
    format!("-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n")
}

fn chain_to_pem(certificates: &[CertificateDer<'_>]) -> String {
    certificates.iter().map(|it| to_pem("CERTIFICATE", it)).collect()
}

fn key_to_pem(key: &PrivateKeyDer<'_>) -> String {
    let label = match key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    to_pem(label, key.secret_der())
}

impl Service for SslContext {}

impl Default for SslContext {
    fn default() -> Self {
        let versions = rustls::DEFAULT_VERSIONS.to_vec();
        Self { identity: None, truststore: None, versions, pem: Pem::default() }
    }
}

fn refuse(cause: impl ToString) -> ProcessError {
    ProcessError::property(SslContext::PROPERTY.name, cause)
}

impl SslContext {
    /// What the services provide.
    pub const INTERFACE: &str = "SSLContextService";
    /// The property by which a processor refers to one.
    pub const PROPERTY: Property = Property::new(
        "SSL Context Service",
        PropertyKind::Service(Self::INTERFACE),
        "The key and the trusted certificates for TLS.",
    );

    /// The service that a component refers to, if any.
    pub fn of(context: &dyn ComponentContext) -> Result<Option<Self>, ProcessError> {
        let service =
            |_| context.service(Self::PROPERTY.name).and_then(|it| it.get::<Self>().cloned());
        let found = context.property(Self::PROPERTY.name).map(service);
        found
            .map(|it| it.ok_or_else(|| refuse("it must refer to an SSL context service")))
            .transpose()
    }

    fn enable(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let text = |property: &Property| {
            context.parse::<String>(property.name).map(|text| text.filter(|it| !it.is_empty()))
        };
        let mut this = Self::default();
        if let Some(path) = text(&KEYSTORE)? {
            let password = text(&KEYSTORE_PASSWORD)?.unwrap_or_default();
            let key_password = text(&KEY_PASSWORD)?.unwrap_or_else(|| password.clone());
            let identity = Store::read(&path, &password, Some(&key_password)).and_then(|store| {
                let pair = store.key.as_ref();
                this.pem.identity = pair.map(|(key, chain)| (key_to_pem(key), chain_to_pem(chain)));
                store.identity()
            });
            let refuse = |cause| ProcessError::property(KEYSTORE.name, format!("{path} {cause}"));
            this.identity = Some(Arc::new(identity.map_err(refuse)?));
        }
        if let Some(path) = text(&TRUSTSTORE)? {
            let password = text(&TRUSTSTORE_PASSWORD)?.unwrap_or_default();
            let refuse = |cause| ProcessError::property(TRUSTSTORE.name, format!("{path} {cause}"));
            this = this.trusting(&path, &password).map_err(refuse)?;
        }
        if this.identity.is_none() && this.truststore.is_none() {
            return Err(ProcessError::property(
                KEYSTORE.name,
                "a keystore or a truststore is needed",
            ));
        }
        match text(&PROTOCOL)?.as_deref() {
            Some("TLSv1.2") => this.versions = vec![&version::TLS12],
            Some("TLSv1.3") => this.versions = vec![&version::TLS13],
            _ => {}
        }
        Ok(this)
    }

    /// Trusts the certificates of this file, and no others.
    pub fn trusting(mut self, path: &str, password: &str) -> Result<Self, KeystoreError> {
        let trusted = Store::read(path, password, None).and_then(|store| {
            self.pem.trusted = Some(chain_to_pem(&store.trusted));
            store.truststore()
        });
        self.truststore = Some(Arc::new(trusted?));
        Ok(self)
    }

    /// The key and the certificates.
    pub fn pem(&self) -> &Pem {
        &self.pem
    }

    /// Whether it insists on TLS 1.3.
    pub fn refuses_tls12(&self) -> bool {
        !self.versions.contains(&&version::TLS12)
    }

    /// Whether it has a truststore, by which a server could judge its clients.
    pub fn has_truststore(&self) -> bool {
        self.truststore.is_some()
    }

    /// For a client, which always checks the server's certificate and name.
    pub fn client(&self) -> Result<ClientConfig, ProcessError> {
        static SYSTEM: LazyLock<Result<Arc<dyn ServerCertVerifier>, rustls::Error>> =
            LazyLock::new(|| {
                Ok(Arc::new(rustls_platform_verifier::Verifier::new(CRYPTOGRAPHY.clone())?))
            });
        let builder = ClientConfig::builder_with_provider(CRYPTOGRAPHY.clone());
        let builder = builder.with_protocol_versions(&self.versions).map_err(refuse)?;
        let verifier = match self.truststore.clone() {
            Some(truststore) => {
                let roots = truststore.roots.clone();
                let usual =
                    WebPkiServerVerifier::builder_with_provider(roots, CRYPTOGRAPHY.clone());
                let usual: Arc<dyn ServerCertVerifier> = usual.build().map_err(refuse)?;
                Arc::new(Verifier { truststore, usual })
            }
            None => SYSTEM.clone().map_err(refuse)?,
        };
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(match self.identity.clone() {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        })
    }

    /// For a server.
    pub fn server(&self, clients: ClientCertificates) -> Result<ServerConfig, ProcessError> {
        let key = self.identity.clone().ok_or_else(|| refuse("a server needs a keystore"))?;
        let builder = ServerConfig::builder_with_provider(CRYPTOGRAPHY.clone());
        let builder = builder.with_protocol_versions(&self.versions).map_err(refuse)?;
        let builder = if clients == ClientCertificates::Ignored {
            builder.with_no_client_auth()
        } else {
            let truststore = self
                .truststore
                .clone()
                .ok_or_else(|| refuse("checking clients needs a truststore"))?;
            let mut verifier = WebPkiClientVerifier::builder_with_provider(
                truststore.roots.clone(),
                CRYPTOGRAPHY.clone(),
            );
            if clients == ClientCertificates::Wanted {
                verifier = verifier.allow_unauthenticated();
            }
            let usual = verifier.build().map_err(refuse)?;
            builder.with_client_cert_verifier(Arc::new(Verifier { truststore, usual }))
        };
        Ok(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(key))))
    }
}
