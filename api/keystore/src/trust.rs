//! Judging a peer's certificate by a truststore.
//!
//! As in Java, one that is itself in the truststore needs no chain. rustls alone would refuse it
//! if it says that it is an authority's, as those from `openssl req -x509` do.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};
use x509_parser::prelude::{FromDer, X509Certificate};

/// The certificates that are trusted.
#[derive(Debug)]
pub struct Truststore {
    /// As the starts of chains.
    pub roots: Arc<RootCertStore>,
    /// As they are in the file.
    pub certificates: Vec<CertificateDer<'static>>,
}

impl Truststore {
    /// Whether it has this very certificate as an authority's, which must then be in force.
    fn has_authority(&self, shown: &CertificateDer<'_>, now: UnixTime) -> Result<bool, Error> {
        if !self.certificates.iter().any(|known| known[..] == shown[..]) {
            return Ok(false);
        }
        let (_, certificate) =
            X509Certificate::from_der(shown).map_err(|_| CertificateError::BadEncoding)?;
        let (validity, now) = (certificate.validity(), now.as_secs() as i64);
        match certificate.is_ca() {
            true if now < validity.not_before.timestamp() => {
                Err(CertificateError::NotValidYet.into())
            }
            true if now > validity.not_after.timestamp() => Err(CertificateError::Expired.into()),
            is_authority => Ok(is_authority),
        }
    }
}

/// Accepts the authorities' certificates that are themselves in a truststore.
#[derive(Debug)]
pub struct Verifier<V: ?Sized> {
    /// That truststore.
    pub truststore: Arc<Truststore>,
    /// Judges every other certificate, and checks that the peer has the key.
    pub usual: Arc<V>,
}

macro_rules! usual_signatures {
    () => {
        usual_signatures!(verify_tls12_signature);
        usual_signatures!(verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.usual.supported_verify_schemes()
        }
    };
    ($verify:ident) => {
        fn $verify(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.usual.$verify(message, certificate, signature)
        }
    };
}

impl ServerCertVerifier for Verifier<dyn ServerCertVerifier> {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.truststore.has_authority(shown, now)? {
            return self.usual.verify_server_cert(shown, chain, name, ocsp, now);
        }
        rustls::client::verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    usual_signatures!();
}

impl ClientCertVerifier for Verifier<dyn ClientCertVerifier> {
    fn client_auth_mandatory(&self) -> bool {
        self.usual.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.usual.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match self.truststore.has_authority(shown, now)? {
            true => Ok(ClientCertVerified::assertion()),
            false => self.usual.verify_client_cert(shown, chain, now),
        }
    }

    usual_signatures!();
}
