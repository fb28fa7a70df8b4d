//! Verifying Supabase's JWTs. A reason for a refusal goes to the log, so it quotes no token.

use std::sync::{PoisonError, RwLock};

use anyhow::Result;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header};
use uuid::Uuid;

use crate::keys::{self, Key};
use crate::options::Options;
use crate::refusal::Refusal;

pub struct Tokens {
    keys: RwLock<Vec<Key>>,
    role: String,
}

#[derive(serde::Deserialize)]
struct Claims {
    sub: Option<String>,
    role: Option<String>,
}

impl Tokens {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { keys: RwLock::new(keys::read(options)?), role: options.jwt_role.clone() })
    }

    pub fn reload(&self, options: &Options) -> Result<()> {
        let keys = keys::read(options)?;
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        Ok(())
    }

    /// The student that `token` was issued to.
    pub fn student(&self, token: &str) -> Result<Uuid, Refusal> {
        let claims = self.verified(token)?;
        if claims.role.as_ref() != Some(&self.role) {
            return Err(bad("its role is not --jwt-role"));
        }
        claims.sub.and_then(|sub| sub.parse().ok()).ok_or_else(|| bad("its sub is not a uuid"))
    }

    fn verified(&self, token: &str) -> Result<Claims, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| bad("it is not a JWT"))?;
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        for key in keys.iter().filter(|key| key.has_algorithm(&header) && key.has_id(&header)) {
            match jsonwebtoken::decode(token, &key.material, &key.rules) {
                Ok(token) => return Ok(token.claims),
                Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {}
                Err(error) => return Err(refusal(error.kind())),
            }
        }
        Err(no_key_fits(&keys, &header))
    }
}

fn bad(why: impl Into<String>) -> Refusal {
    Refusal::BadToken(why.into())
}

fn no_key_fits(keys: &[Key], header: &Header) -> Refusal {
    let algorithm = header.alg;
    let is_shared = AlgorithmFamily::Hmac.algorithms().contains(&algorithm);
    let option = if is_shared { "the JWT secret" } else { "--jwks-file" };
    let mut of_its_kind = keys.iter().filter(|key| key.has_algorithm(header)).peekable();
    bad(if of_its_kind.peek().is_none() {
        format!("it is signed with {algorithm:?}, and no key is for that; see {option}")
    } else if of_its_kind.any(|key| key.has_id(header)) {
        format!("its {algorithm:?} signature is not from our key; see {option}")
    } else {
        "no key has its kid; bring --jwks-file up to date and send SIGHUP".to_owned()
    })
}

fn refusal(error: &ErrorKind) -> Refusal {
    match error {
        ErrorKind::ExpiredSignature => Refusal::ExpiredToken,
        ErrorKind::ImmatureSignature => bad("its nbf is still to come; see the clocks"),
        ErrorKind::InvalidAudience => bad("its aud is not --jwt-audience"),
        ErrorKind::InvalidIssuer => bad("its iss is not --jwt-issuer"),
        ErrorKind::MissingRequiredClaim(name) if name == "aud" || name == "sub" => {
            bad("it lacks aud or sub, as the anon and service keys do")
        }
        ErrorKind::MissingRequiredClaim(name) => bad(format!("it has no usable {name}")),
        ErrorKind::InvalidClaimFormat(name) => bad(format!("it has no usable {name}")),
        _ => bad("its claims or its signature cannot be read"),
    }
}
