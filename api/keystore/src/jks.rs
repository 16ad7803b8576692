//! Java's own keystore format, which most of NiFi's flows name.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY as SHA1};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use x509_parser::asn1_rs::{Any, FromDer};

use super::{KeystoreError, Store};

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DIGEST: usize = 20;
/// What the format puts between the password and the file to make its checksum.
const CHECKSUM_WORDS: &[u8] = b"Mighty Aphrodite";
const KEY_ENTRY: usize = 1;

fn digest(password: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut sha1 = Context::new(&SHA1);
    password.encode_utf16().for_each(|unit| sha1.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| sha1.update(part));
    sha1.finish().as_ref().to_vec()
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.0.split_off(..width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    /// Bytes after their length.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.0.split_off(..length)
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _kind = self.counted(2)?;
        Some(self.counted(4)?.to_vec().into())
    }
}

/// The key is a salt, the PKCS #8 bytes under a chain of digests, and their digest.
fn unlock(sealed: &[u8], password: &str) -> Option<Vec<u8>> {
    let (_, envelope) = Any::from_der(sealed).ok()?;
    let (after_algorithm, _) = Any::from_der(envelope.data).ok()?;
    let (salt, rest) = Any::from_der(after_algorithm).ok()?.1.data.split_first_chunk::<DIGEST>()?;
    let (hidden, checksum) = rest.split_last_chunk::<DIGEST>()?;
    let (mut pad, mut key) = (salt.to_vec(), Vec::new());
    for block in hidden.chunks(DIGEST) {
        pad = digest(password, &[&pad]);
        key.extend(block.iter().zip(&pad).map(|(byte, pad)| byte ^ pad));
    }
    (digest(password, &[&key]) == checksum).then_some(key)
}

/// As in Java, the checksum is not checked if there is no password.
pub(super) fn read(
    bytes: &[u8],
    password: &str,
    key_password: Option<&str>,
) -> Result<Store, KeystoreError> {
    let malformed = || KeystoreError::Malformed("JKS");
    let (body, checksum) = bytes.split_last_chunk::<DIGEST>().ok_or_else(malformed)?;
    if !password.is_empty() && digest(password, &[CHECKSUM_WORDS, body]) != checksum {
        return Err(KeystoreError::WrongPassword);
    }
    let (mut input, mut store, mut first_key) = (Input(body), Store::default(), None);
    let mut entries = || {
        let (_magic, 2) = (input.number(4)?, input.number(4)?) else { return None };
        for _ in 0..input.number(4)? {
            let (kind, _alias, _date) =
                (input.number(4)?, input.counted(2)?, input.0.split_off(..8)?);
            if kind == KEY_ENTRY {
                let sealed = input.counted(4)?;
                let chain: Vec<_> =
                    (0..input.number(4)?).map(|_| input.certificate()).collect::<Option<_>>()?;
                store.trusted.extend(chain.first().cloned());
                first_key.get_or_insert((sealed, chain));
            } else {
                store.trusted.push(input.certificate()?);
            }
        }
        Some(())
    };
    entries().ok_or_else(malformed)?;
    if let Some(((sealed, chain), password)) = first_key.zip(key_password) {
        let key = unlock(sealed, password).ok_or(KeystoreError::WrongKeyPassword)?;
        store.key = Some((PrivatePkcs8KeyDer::from(key).into(), chain));
    }
    Ok(store)
}
