//! The key and the certificate for HTTPS: from PEM files, from a keystore, or self-signed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::sign::SingleCertAndKey;
use stoplog_framework::Settings;
use stoplog_keystore::{KeystoreError, Store};

use super::files;
use super::hosts::{configured_names, machine_name};
use crate::ServerError;

const KEYSTORE: &str = "nifi.security.keystore";
const CERTIFICATE: &str = "nifi.security.keystore.certificate";
const PRIVATE_KEY: &str = "nifi.security.keystore.privateKey";

pub(super) struct Tls {
    pub(super) config: Arc<ServerConfig>,
    pub(super) certificate: CertificateDer<'static>,
}

/// The file that a setting names.
struct Source {
    key: &'static str,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Source {
    fn read(settings: &Settings, key: &'static str, path: &Path) -> Result<Self, ServerError> {
        let path: PathBuf = settings.data_directory.join(path).components().collect();
        let bytes = files::read(&path)?.ok_or_else(|| {
            let advice = "give its full path, or leave the key blank for a self-signed certificate";
            ServerError::new(key, format!("there is no file {}; {advice}", path.display()))
        })?;
        Ok(Self { key, path, bytes })
    }

    fn refuse(&self, problem: impl std::fmt::Display) -> ServerError {
        ServerError::new(self.key, format!("{} {problem}", self.path.display()))
    }

    fn store(&self, password: &str, key_password: Option<&str>) -> Result<Store, ServerError> {
        Store::parse(&self.bytes, password, key_password).map_err(|cause| self.refuse(cause))
    }
}

impl Tls {
    /// What the settings give; `None` if they leave it to the node.
    pub(super) fn configured(settings: &Settings) -> Result<Option<Self>, ServerError> {
        if let (Some(chain), Some(key)) = (&settings.certificate_file, &settings.private_key_file) {
            let chain = Source::read(settings, CERTIFICATE, chain)?;
            return Self::from_pem(&chain, &Source::read(settings, PRIVATE_KEY, key)?).map(Some);
        }
        let Some(path) = &settings.keystore else { return Ok(None) };
        let password = settings.keystore_password.as_ref().map(|password| password.expose());
        // NiFi's own file names this one, and NiFi makes it with a self-signed certificate.
        let is_as_shipped = password.is_none() && path == Path::new("./conf/keystore.p12");
        if is_as_shipped && !settings.data_directory.join(path).exists() {
            return Ok(None);
        }
        let (source, password) =
            (Source::read(settings, KEYSTORE, path)?, password.unwrap_or_default());
        let of_key = settings.key_password.as_ref().map_or(password, |password| password.expose());
        Self::new(source.store(password, Some(of_key))?, &source).map(Some)
    }

    /// Keeps its certificate until the configured names change, as clients have been told to trust it.
    pub(super) fn self_signed(settings: &Settings) -> Result<Self, ServerError> {
        let mut names = configured_names(settings);
        let heading = format!("Self-signed for {}\n", names.join(" "));
        let path = settings.secrets_path().join("https.pem");
        let bytes = match files::read(&path)?.filter(|it| it.starts_with(heading.as_bytes())) {
            Some(stored) => stored,
            None => {
                names.extend(Some(machine_name()).filter(|it| it.is_ascii() && !it.is_empty()));
                let pem = sign(names).map_err(|cause| ServerError::new(heading.trim(), cause))?;
                let text = heading + &pem;
                files::write(&path, &text, files::PRIVATE, "the certificate will change")?;
                text.into_bytes()
            }
        };
        let source = Source { key: "the self-signed certificate", path, bytes };
        let tls = Self::from_pem(&source, &source)?;
        let public = settings.data_directory.join("certificate.pem");
        let text = pem_of(&tls.certificate);
        if files::read(&public)?.as_deref() != Some(text.as_bytes()) {
            files::write(&public, &text, files::PUBLIC, "clients cannot take it from there")?;
        }
        tracing::info!("the certificate is self-signed: have clients trust {}", public.display());
        Ok(tls)
    }

    fn from_pem(chain: &Source, key: &Source) -> Result<Self, ServerError> {
        Self::new(key.store("", None)?.with_chain_of(chain.store("", None)?), key)
    }

    fn new(store: Store, source: &Source) -> Result<Self, ServerError> {
        let identity = store.identity().map_err(|cause| source.refuse(cause))?;
        let unusable = |cause| source.refuse(KeystoreError::Unusable(cause));
        let certificate = identity.end_entity_cert().map_err(unusable)?.clone().into_owned();
        let config = ServerConfig::builder_with_provider(cryptography().into())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        Ok(Self { config: config.into(), certificate })
    }
}

/// What TLS is done with, here and in clients.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn sign(names: Vec<String>) -> Result<String, rcgen::Error> {
    let (key, mut params) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::new(names)?);
    // Clients find a certificate by its subject, and may trust those of several nodes.
    let subject = format!("Stoplog {}", uuid::Uuid::new_v4());
    params.distinguished_name.push(rcgen::DnType::CommonName, subject);
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
}

fn pem_of(certificate: &[u8]) -> String {
    use base64::Engine;
    let lines =
        certificate.chunks(48).map(|line| base64::prelude::BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", lines.collect::<String>())
}
