//! Links between nodes that each have their own certificate, in NiFi's key and trust stores.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::Error;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use stoplog_framework::cluster::ClusterError;
use stoplog_framework::{SecretSetting, Settings};
use stoplog_keystore::{KeystoreError, Store, Truststore, Verifier};

use super::{Ends, cryptography, ends};

const KEYSTORE: &str = "nifi.security.keystore";
const TRUSTSTORE: &str = "nifi.security.truststore";

fn refusal(problem: String) -> ClusterError {
    ClusterError::Refused(format!(
        "{problem}; without stoplog.cluster.secret, the links between nodes need the key and \
         trust stores"
    ))
}

fn password(setting: &Option<SecretSetting>) -> Option<&str> {
    setting.as_ref().map(SecretSetting::expose)
}

/// Reads the file that a setting names, and makes something of it.
fn read<T>(
    settings: &Settings,
    (key, path): (&str, &Option<PathBuf>),
    make: impl FnOnce(&Path) -> Result<T, KeystoreError>,
) -> Result<T, ClusterError> {
    let path = path.as_ref().ok_or_else(|| refusal(format!("{key} is not set")))?;
    let path: PathBuf = settings.data_directory.join(path).components().collect();
    make(&path).map_err(|problem| refusal(format!("{key}: {} {problem}", path.display())))
}

fn identity(settings: &Settings) -> Result<CertifiedKey, ClusterError> {
    if settings.certificate_file.is_none() {
        let of_store = password(&settings.keystore_password).unwrap_or_default();
        let of_key = password(&settings.key_password).unwrap_or(of_store);
        return read(settings, (KEYSTORE, &settings.keystore), |path| {
            Store::read(path, of_store, Some(of_key))?.identity()
        });
    }
    let chain = ("nifi.security.keystore.certificate", &settings.certificate_file);
    let chain = read(settings, chain, |path| Store::read(path, "", None))?;
    read(settings, ("nifi.security.keystore.privateKey", &settings.private_key_file), |path| {
        Store::read(path, "", None)?.with_chain_of(chain).identity()
    })
}

fn truststore(settings: &Settings) -> Result<Truststore, ClusterError> {
    let file = match &settings.trusted_certificates_file {
        pem @ Some(_) => ("nifi.security.truststore.certificate", pem),
        None => (TRUSTSTORE, &settings.truststore),
    };
    let password = password(&settings.truststore_password).unwrap_or_default();
    read(settings, file, |path| Store::read(path, password, None)?.truststore())
}

/// TLS 1.3 in which each end has a trusted certificate, and the one that listens has it for its host.
pub(super) fn tls(settings: &Settings) -> Result<Ends, ClusterError> {
    let (identity, truststore, host) =
        (identity(settings)?, Arc::new(truststore(settings)?), settings.cluster_host());
    let roots = Arc::clone(&truststore.roots);
    let unfit = |cause: &dyn std::fmt::Display| {
        refusal(format!(
            "the other nodes would not accept the certificate of {KEYSTORE}, which must be trusted \
             by {TRUSTSTORE}, be for {host}, and serve for both ends of TLS: {cause}"
        ))
    };
    let servers = WebPkiServerVerifier::builder_with_provider(roots.clone(), cryptography());
    let clients = WebPkiClientVerifier::builder_with_provider(roots, cryptography());
    let usual: Arc<dyn ServerCertVerifier> = servers.build().map_err(|cause| unfit(&cause))?;
    let servers = Arc::new(Verifier { truststore: Arc::clone(&truststore), usual });
    let usual: Arc<dyn ClientCertVerifier> = clients.build().map_err(|cause| unfit(&cause))?;
    let clients = Arc::new(Verifier { truststore, usual });
    let name = ServerName::try_from(host).map_err(|cause| unfit(&cause))?;

    // Or it would join, and own keys that can never be sent to it.
    let check = || {
        let (own, chain) = identity.cert.split_first().ok_or(Error::NoCertificatesPresented)?;
        servers.verify_server_cert(own, chain, &name, &[], UnixTime::now())?;
        clients.verify_client_cert(own, chain, UnixTime::now())
    };
    check().map_err(|cause| unfit(&cause))?;
    let key = Arc::new(SingleCertAndKey::from(identity));
    ends((key.clone(), servers), (key, clients)).map_err(|cause| unfit(&cause))
}
