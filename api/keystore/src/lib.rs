#![doc = include_str!("../README.md")]

mod error;
mod jks;
mod trust;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;

pub use error::KeystoreError;
pub use trust::{Truststore, Verifier};

const LARGEST: u64 = 4 << 20;

/// What one file holds.
#[derive(Default)]
pub struct Store {
    /// The first key, and its chain.
    pub key: Option<(PrivateKeyDer<'static>, Vec<CertificateDer<'static>>)>,
    /// The certificates that it vouches for.
    pub trusted: Vec<CertificateDer<'static>>,
}

impl Store {
    /// The file's content tells its format. Without `key_password`, a key may be left out.
    pub fn read(
        path: impl AsRef<Path>,
        password: &str,
        key_password: Option<&str>,
    ) -> Result<Self, KeystoreError> {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(LARGEST + 1).read_to_end(&mut bytes));
        if read.map_err(KeystoreError::Unreadable)? as u64 > LARGEST {
            return Err(KeystoreError::TooLarge(LARGEST));
        }
        Self::parse(&bytes, password, key_password)
    }

    /// Like [`read`](Self::read), for a file's bytes.
    pub fn parse(
        bytes: &[u8],
        password: &str,
        key_password: Option<&str>,
    ) -> Result<Self, KeystoreError> {
        if bytes.starts_with(&jks::MAGIC) {
            jks::read(bytes, password, key_password)
        } else if memchr::memmem::find(bytes, b"-----BEGIN ").is_some() {
            Self::from_pem(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
        } else {
            Self::from_pkcs12(bytes, password)
        }
    }

    fn from_pem(text: &[u8]) -> Result<Self, KeystoreError> {
        let trusted = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>();
        let trusted = trusted.map_err(|_| KeystoreError::Malformed("PEM"))?;
        Ok(Self {
            key: PrivateKeyDer::from_pem_slice(text).ok().map(|key| (key, trusted.clone())),
            trusted,
        })
    }

    fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Self, KeystoreError> {
        let store = KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Relaxed);
        let store = store.map_err(|cause| match cause {
            p12_keystore::error::Error::MacError(_) => KeystoreError::WrongPassword,
            cause => KeystoreError::UnknownFormat(cause.into()),
        })?;
        let der = |it: &p12_keystore::Certificate| CertificateDer::from(it.as_der().to_vec());
        let key = store.private_key_chain().map(|(_, entry)| {
            let key = PrivatePkcs8KeyDer::from(entry.key().as_der().to_vec());
            (key.into(), entry.certs().iter().map(der).collect())
        });
        let trusted = store.entries().filter_map(|(_, entry)| match entry {
            KeyStoreEntry::Certificate(certificate) => Some(der(certificate)),
            KeyStoreEntry::PrivateKeyChain(entry) => entry.certs().first().map(der),
            KeyStoreEntry::Secret(_) => None,
        });
        Ok(Self { key, trusted: trusted.collect() })
    }

    /// Gives its key the certificates of another file.
    pub fn with_chain_of(self, other: Self) -> Self {
        Self { key: self.key.map(|(key, _)| (key, other.trusted)), ..self }
    }

    /// Its first key, with the chain of that.
    pub fn identity(self) -> Result<CertifiedKey, KeystoreError> {
        let (key, chain) = self.key.ok_or(KeystoreError::NoKey)?;
        if chain.is_empty() {
            return Err(KeystoreError::NoCertificate);
        }
        #[allow(deprecated, reason = "it only reads the key, and ring needs only a C compiler")]
        let provider = rustls::crypto::ring::default_provider();
        CertifiedKey::from_der(chain, key, &provider).map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => KeystoreError::OtherKey,
            cause => KeystoreError::Unusable(cause),
        })
    }

    /// Its certificates, as those to trust.
    pub fn truststore(self) -> Result<Truststore, KeystoreError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted.iter().cloned());
        if roots.is_empty() {
            return Err(KeystoreError::NoCertificate);
        }
        Ok(Truststore { roots: Arc::new(roots), certificates: self.trusted })
    }
}
