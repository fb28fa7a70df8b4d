//! Verifying Supabase's JWTs.

use std::fs;
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, bail, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, JwkSet, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use uuid::Uuid;

use crate::options::{self, JWT_SECRET, Options};
use crate::refusal::Refusal;

/// RFC 7518 asks for a key as long as the hash, and so does Supabase.
const MIN_SECRET_BYTES: usize = 32;
const CLOCK_SKEW_SECONDS: u64 = 5;

pub struct Tokens {
    keys: RwLock<Vec<Key>>,
    role: String,
}

/// A key has exactly one algorithm, fixed here, so a token's header never chooses it.
struct Key {
    id: Option<String>,
    material: DecodingKey,
    rules: Validation,
}

#[derive(serde::Deserialize)]
struct Claims {
    sub: Uuid,
    role: String,
}

impl Tokens {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { keys: RwLock::new(read_keys(options)?), role: options.jwt_role.clone() })
    }

    pub fn reload(&self, options: &Options) -> Result<()> {
        let keys = read_keys(options)?;
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        Ok(())
    }

    /// The student that `token` was issued to.
    pub fn student(&self, token: &str) -> Result<Uuid, Refusal> {
        let named = jsonwebtoken::decode_header(token).map_err(|_| Refusal::BadToken)?.kid;
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        for key in keys.iter().filter(|key| key.id.is_none() || named.is_none() || key.id == named)
        {
            match jsonwebtoken::decode::<Claims>(token, &key.material, &key.rules) {
                Ok(token) if token.claims.role == self.role => return Ok(token.claims.sub),
                Err(error) if matches!(error.kind(), ErrorKind::ExpiredSignature) => {
                    return Err(Refusal::ExpiredToken);
                }
                _ => {}
            }
        }
        Err(Refusal::BadToken)
    }
}

fn read_keys(options: &Options) -> Result<Vec<Key>> {
    let mut keys = match &options.jwks_file {
        Some(path) => key_set(path, options).with_context(|| format!("{}", path.display()))?,
        None => Vec::new(),
    };
    if let Some(secret) = options::secret(JWT_SECRET, options.jwt_secret_file.as_deref())? {
        long_enough(secret.as_bytes())?;
        let material = DecodingKey::from_secret(secret.as_bytes())?;
        keys.push(Key { id: None, material, rules: rules(Algorithm::HS256, options) });
    }
    ensure!(!keys.is_empty(), "set {JWT_SECRET}, --jwt-secret-file or --jwks-file");
    Ok(keys)
}

fn key_set(path: &Path, options: &Options) -> Result<Vec<Key>> {
    // The parser's own message may quote the file, which may hold a secret.
    let set: JwkSet = serde_json::from_slice(&fs::read(path)?)
        .map_err(|error| anyhow::anyhow!("not a JSON Web Key Set (line {})", error.line()))?;
    let signs = |jwk: &&Jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
    let mut keys = Vec::new();
    for (jwk, number) in set.keys.iter().zip(1..).filter(|(jwk, _)| signs(jwk)) {
        keys.push(key(jwk, options).with_context(|| format!("key {number}"))?);
    }
    ensure!(!keys.is_empty(), "the set has no signing key");
    Ok(keys)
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
