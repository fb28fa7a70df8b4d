//! The keys that tokens are verified with: a shared secret, a key set, or both.

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::Value;

use crate::options::{JWT_SECRET, Options};
use crate::secrets::{self, Saved};

/// RFC 7518 asks for a key as long as the hash, and so does Supabase.
const MIN_SECRET_BYTES: usize = 32;
const CLOCK_SKEW_SECONDS: u64 = 5;

/// A key has exactly one algorithm, fixed here, so a token's header never chooses it.
pub struct Key {
    id: Option<String>,
    pub material: DecodingKey,
    pub rules: Validation,
}

impl Key {
    pub fn has_algorithm(&self, header: &Header) -> bool {
        self.rules.algorithms.contains(&header.alg)
    }

    pub fn has_id(&self, header: &Header) -> bool {
        self.id.is_none() || header.kid.is_none() || self.id == header.kid
    }
}

pub fn read(options: &Options) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    if let Some(file) = &options.jwks_file {
        // Self-hosted Supabase has the public keys in JWT_JWKS, and the whole ones in JWT_KEYS.
        let Saved { value, source } = secrets::in_file(file, &["JWKS", "JWT_KEYS"])?;
        keys = key_set(&value, options).context(source)?;
    }
    let secret = secrets::given(JWT_SECRET, options.jwt_secret_file.as_deref())?;
    if let Some(Saved { value, source }) = secret {
        keys.push(shared_key(&value, options).context(source)?);
    }
    ensure!(
        !keys.is_empty() || options.jwks_url.is_some() || options.pages,
        "set {JWT_SECRET}, --jwt-secret-file, --jwks-file or --jwks-url, or with no app --pages"
    );
    Ok(keys)
}

/// Any text would do as a key, so a mistake would otherwise show only as a 401 for everyone.
fn shared_key(secret: &str, options: &Options) -> Result<Key> {
    let is_key_set = secret.starts_with("-----BEGIN") || secret.contains("\"kty\"");
    ensure!(!is_key_set, "it is a key and no shared secret; give a key set to --jwks-file");
    let is_api_key = secret.starts_with("sb_") || jsonwebtoken::decode_header(secret).is_ok();
    ensure!(!is_api_key, "it is an API key or a token, and not the secret that signs tokens");
    ensure!(!secret.contains(['\r', '\n']), "it has several lines, and none sets JWT_SECRET");
    ensure!(!secret.contains("JWT_SECRET"), "it names JWT_SECRET, but not as JWT_SECRET=value");
    let is_pasted = |c| matches!(c, '\u{2018}'..='\u{201f}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
    ensure!(!secret.contains(is_pasted), "it has a curly quote or an invisible character");
    long_enough(secret.as_bytes())?;
    let material = DecodingKey::from_secret(secret.as_bytes())?;
    Ok(Key { id: None, material, rules: rules(Algorithm::HS256, options) })
}

fn key_set(text: &str, options: &Options) -> Result<Vec<Key>> {
    let keys: Vec<Key> = signing_keys(text, options)?.into_iter().collect::<Result<_>>()?;
    ensure!(!keys.is_empty(), "the set has no signing key");
    Ok(keys)
}

/// The keys of a set that anyone can read, each with its own fault. There may be none.
pub fn public_set(text: &str, options: &Options) -> Result<Vec<Result<Key>>> {
    let public = |key: Key| {
        let is_shared = key.material.family() == AlgorithmFamily::Hmac;
        ensure!(!is_shared, "it is a shared secret, with which any reader could sign tokens");
        Ok(key)
    };
    Ok(signing_keys(text, options)?.into_iter().map(|key| key.and_then(public)).collect())
}

/// Reads a set, a bare array of keys, or one key.
fn signing_keys(text: &str, options: &Options) -> Result<Vec<Result<Key>>> {
    const NOT_A_SET: &str = "not a JSON Web Key Set";
    ensure!(!text.starts_with("-----BEGIN"), "{NOT_A_SET}, but PEM");
    ensure!(!text.starts_with("http"), "{NOT_A_SET}, but an address; give it to --jwks-url");
    // An error of syntax quotes nothing. One of shape may quote a secret, so it is not passed on.
    let json: Value = serde_json::from_str(text).map_err(|why| anyhow!("{NOT_A_SET}: {why}"))?;
    let members = match json.get("keys").unwrap_or(&json) {
        Value::Array(members) => members.as_slice(),
        one if one.get("kty").is_some() => std::slice::from_ref(one),
        _ => bail!("{NOT_A_SET}: it has no array \"keys\""),
    };
    let read = |(member, number): (&Value, usize)| {
        let key = match Jwk::deserialize(member) {
            Ok(jwk) if jwk.common.public_key_use == Some(PublicKeyUse::Encryption) => return None,
            Ok(jwk) => key(&jwk, options),
            Err(_) => Err(anyhow!("it lacks its kty, or a field of that type")),
        };
        Some(key.with_context(|| format!("key {number}")))
    };
    Ok(members.iter().zip(1..).filter_map(read).collect())
}

fn key(jwk: &Jwk, options: &Options) -> Result<Key> {
    let material = DecodingKey::from_jwk(jwk)?;
    let usual = match &jwk.algorithm {
        AlgorithmParameters::RSA(_) => Algorithm::RS256,
        AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => {
            Algorithm::ES256
        }
        AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => {
            Algorithm::ES384
        }
        AlgorithmParameters::OctetKeyPair(_) => Algorithm::EdDSA,
        AlgorithmParameters::OctetKey(_) => {
            long_enough(material.try_get_as_bytes()?)?;
            Algorithm::HS256
        }
        _ => bail!("its type or curve is not supported"),
    };
    let algorithm = match jwk.common.key_algorithm {
        Some(stated) => Algorithm::try_from(stated).context("its alg is not for signing")?,
        None => usual,
    };
    ensure!(material.family().algorithms().contains(&algorithm), "its alg does not fit its kty");
    Ok(Key { id: jwk.common.key_id.clone(), material, rules: rules(algorithm, options) })
}

fn long_enough(secret: &[u8]) -> Result<()> {
    ensure!(
        secret.len() >= MIN_SECRET_BYTES,
        "a JWT secret needs {MIN_SECRET_BYTES} bytes or more"
    );
    Ok(())
}

fn rules(algorithm: Algorithm, options: &Options) -> Validation {
    let mut rules = Validation::new(algorithm);
    rules.leeway = CLOCK_SKEW_SECONDS;
    rules.validate_nbf = true;
    rules.set_audience(&[&options.jwt_audience]);
    rules.set_required_spec_claims(&["exp", "aud", "sub"]);
    if let Some(issuer) = &options.jwt_issuer {
        rules.set_issuer(&[issuer]);
        rules.required_spec_claims.insert("iss".to_owned());
    }
    rules
}
