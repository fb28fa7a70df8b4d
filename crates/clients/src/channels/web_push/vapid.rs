//! RFC 8292: the key that subscriptions are tied to, and the token that proves it to a service.

use attendrix_rules::Instant;
use attendrix_rules::push::device::key_bytes;
use attendrix_rules::secrets::Secret;
use data_encoding::BASE64URL_NOPAD;
use p256::SecretKey;
use p256::elliptic_curve::sec1::ToSec1Point;
use ring::rand::{SystemRandom, generate};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::json;
use url::Url;

use crate::jwt;

pub struct VapidKey(EcdsaKeyPair);

impl VapidKey {
    /// A new private key, as the secrets file holds it.
    pub fn generate() -> Result<Secret, String> {
        let bytes: [u8; 32] =
            generate(&SystemRandom::new()).map_err(|_| "no random numbers are to be had")?.expose();
        Ok(Secret::new(BASE64URL_NOPAD.encode(&bytes)))
    }

    pub fn parse(private: &Secret) -> Result<Self, String> {
        let bytes = key_bytes(private.expose()).filter(|bytes| bytes.len() == 32);
        let pair = bytes.and_then(|bytes| {
            EcdsaKeyPair::from_private_key_and_public_key(
                &ECDSA_P256_SHA256_FIXED_SIGNING,
                &bytes,
                &public_key(&SecretKey::from_slice(&bytes).ok()?),
                &SystemRandom::new(),
            )
            .ok()
        });
        pair.map(Self).ok_or_else(|| {
            "VAPID_PRIVATE_KEY must be a private key of 43 characters in base64url; \
             attendrix.generate_vapid_keys() makes one"
                .into()
        })
    }

    /// What a browser subscribes with, as `applicationServerKey`.
    pub fn public(&self) -> String {
        BASE64URL_NOPAD.encode(self.0.public_key().as_ref())
    }

    /// The `Authorization` header for one origin.
    pub(super) fn authorization(
        &self,
        origin: &str,
        contact: &str,
        until: Instant,
    ) -> Option<Secret> {
        let claims = json!({"aud": origin, "exp": until.timestamp(), "sub": contact});
        let token = jwt::signed("ES256", &claims, |message| {
            Some(self.0.sign(&SystemRandom::new(), message).ok()?.as_ref().to_vec())
        })?;
        Some(Secret::new(format!("vapid t={token}, k={}", self.public())))
    }
}

pub(super) fn public_key(private: &SecretKey) -> Vec<u8> {
    private.public_key().to_sec1_point(false).as_bytes().to_vec()
}

/// A token's `sub`, from an e-mail address or a page. Apple refuses any other form, and localhost.
pub fn contact(typed: &str) -> Result<String, String> {
    let address = typed.strip_prefix("mailto:").unwrap_or(typed);
    let (contact, host) = match (Url::parse(typed), crate::smtp::address(address)) {
        (Ok(url), _) if url.scheme() == "https" => (typed.into(), url.host_str().map(Into::into)),
        (_, Ok(address)) => (format!("mailto:{address}"), Some(address.domain().to_owned())),
        _ => return Err("it must be an e-mail address, or an https address".into()),
    };
    match host.is_some_and(|host: String| host.contains('.')) {
        true => Ok(contact),
        false => Err("it must be at a public domain, since Apple refuses localhost".into()),
    }
}
