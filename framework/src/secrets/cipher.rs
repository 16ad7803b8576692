//! NiFi's encryption of one sensitive value: `enc{hex(IV, ciphertext, tag)}` in AES-256-GCM.

use aes_gcm::aead::consts::U16;
use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use argon2::{Argon2, Params, Version};

use super::SecretsError;
use crate::settings::SensitiveAlgorithm;

const SALT: &[u8] = b"NiFi Static Salt";
const PBKDF2_ROUNDS: u32 = 160_000;
/// Kilobytes of memory, passes and lanes.
const ARGON2_COSTS: (u32, u32, u32) = (65_536, 5, 8);
const IV_LENGTH: usize = 16;

pub(super) struct Cipher(AesGcm<Aes256, U16>);

impl Cipher {
    /// Slow by design.
    pub(super) fn derive(
        password: &str,
        algorithm: SensitiveAlgorithm,
    ) -> Result<Self, SecretsError> {
        let (password, mut key) = (password.as_bytes(), [0; 32]);
        match algorithm {
            SensitiveAlgorithm::Pbkdf2 => {
                pbkdf2::pbkdf2_hmac::<sha2::Sha512>(password, SALT, PBKDF2_ROUNDS, &mut key);
            }
            SensitiveAlgorithm::Argon2 => {
                let (memory, passes, lanes) = ARGON2_COSTS;
                let costs =
                    Params::new(memory, passes, lanes, None).map_err(SecretsError::cipher)?;
                let argon2 = Argon2::new(argon2::Algorithm::Argon2id, Version::V0x13, costs);
                argon2
                    .hash_password_into(password, SALT, &mut key)
                    .map_err(SecretsError::cipher)?;
            }
        }
        Ok(Self(AesGcm::new(&key.into())))
    }

    pub(super) fn seal(&self, plain: &str) -> Result<String, SecretsError> {
        let iv = random::<IV_LENGTH>()?;
        let sealed = self.0.encrypt(&iv.into(), plain.as_bytes()).map_err(SecretsError::cipher)?;
        Ok(format!("enc{{{}{}}}", hex::encode(iv), hex::encode(sealed)))
    }

    /// `None` unless this key sealed it.
    pub(super) fn open(&self, sealed: &str) -> Option<String> {
        let bytes = hex::decode(sealed.strip_prefix("enc{")?.strip_suffix('}')?).ok()?;
        let (iv, rest) = bytes.split_first_chunk::<IV_LENGTH>()?;
        String::from_utf8(self.0.decrypt(&Nonce::from(*iv), rest).ok()?).ok()
    }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], SecretsError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(SecretsError::cipher)?;
    Ok(bytes)
}
