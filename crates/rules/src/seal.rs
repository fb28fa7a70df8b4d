//! Encrypts tokens for storage.

use chacha20poly1305::aead::{Aead, AeadCore, KeyInit, OsRng, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use data_encoding::{BASE64, HEXLOWER};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::secrets::{Secret, Secrets};

const CURRENT: &str = "TOKEN_ENCRYPTION_KEY";
const OLD: &str = "TOKEN_ENCRYPTION_KEY_OLD";
const NONCE_BYTES: usize = 24;

/// The current key, and the one before it while a rotation is under way.
pub struct Keyring(Vec<Key>);

struct Key {
    /// `1.<fingerprint>.`: the format's version and which key sealed the value.
    prefix: String,
    cipher: XChaCha20Poly1305,
}

impl Key {
    fn read(name: &str, secret: &Secret) -> Result<Self, String> {
        let fault =
            || format!("{name} must be 32 bytes in base64, as `openssl rand -base64 32` prints");
        let bytes = BASE64.decode(secret.expose().as_bytes()).map_err(|_| fault())?;
        let cipher = XChaCha20Poly1305::new_from_slice(&bytes).map_err(|_| fault())?;
        Ok(Self { prefix: format!("1.{}.", HEXLOWER.encode(&Sha256::digest(&bytes)[..4])), cipher })
    }
}

impl Keyring {
    pub fn new(secrets: &Secrets) -> Result<Self, String> {
        let mut keys = vec![Key::read(CURRENT, &secrets.require(CURRENT)?)?];
        keys.extend(secrets.get(OLD).map(|old| Key::read(OLD, old)).transpose()?);
        Ok(Self(keys))
    }

    /// How values sealed with each key begin, the current key first.
    pub fn prefixes(&self) -> Vec<String> {
        self.0.iter().map(|key| key.prefix.clone()).collect()
    }

    /// The result opens only for the same `owner`, so a row copied to another student is useless.
    pub fn seal(&self, owner: Uuid, secret: &Secret) -> String {
        let key = &self.0[0];
        let nonce = XChaCha20Poly1305::generate_nonce(&mut OsRng);
        let payload = Payload { msg: secret.expose().as_bytes(), aad: owner.as_bytes() };
        let sealed = key
            .cipher
            .encrypt(&nonce, payload)
            .expect("a token is far below the cipher's size limit");
        format!("{}{}", key.prefix, BASE64.encode(&[&nonce[..], &sealed].concat()))
    }

    pub fn open(&self, owner: Uuid, sealed: &str) -> Result<Secret, String> {
        let (key, encoded) = self
            .0
            .iter()
            .find_map(|key| Some((key, sealed.strip_prefix(&key.prefix)?)))
            .ok_or_else(|| {
                format!(
                    "the stored token was encrypted with a key that is neither {CURRENT} nor {OLD}"
                )
            })?;
        let open = || {
            let bytes = BASE64.decode(encoded.as_bytes()).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            let plain = key
                .cipher
                .decrypt(&XNonce::from(*nonce), Payload { msg, aad: owner.as_bytes() })
                .ok()?;
            String::from_utf8(plain).ok()
        };
        open()
            .map(Secret::new)
            .ok_or_else(|| "the stored token is damaged or belongs to another student".into())
    }
}

#[cfg(test)]
mod tests;
