//! Verifying Supabase's JWTs. A reason for a refusal goes to the log, so it quotes no token.

use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header};
use uuid::Uuid;

use crate::keys::{self, Key};
use crate::options::Options;
use crate::published::Published;
use crate::refusal::Refusal;

pub struct Tokens {
    /// From files and the environment.
    saved: RwLock<Arc<[Key]>>,
    pub published: Option<Published>,
    role: String,
}

#[derive(serde::Deserialize)]
struct Claims {
    sub: Option<String>,
    role: Option<String>,
}

impl Tokens {
    pub fn new(options: &Options) -> Result<Self> {
        let published = options.jwks_url.as_ref().map(|url| Published::new(url, options));
        Ok(Self {
            saved: RwLock::new(keys::read(options)?.into()),
            published: published.transpose()?,
            role: options.jwt_role.clone(),
        })
    }

    pub fn reload(&self, options: &Options) -> Result<()> {
        if let Some(published) = &self.published {
            published.fetch_soon();
        }
        let keys = keys::read(options)?;
        *self.saved.write().unwrap_or_else(PoisonError::into_inner) = keys.into();
        Ok(())
    }

    /// The student that `token` was issued to.
    pub async fn student(&self, token: &str) -> Result<Uuid, Refusal> {
        let claims = self.verified(token).await?;
        if claims.role.as_ref() != Some(&self.role) {
            return Err(bad("its role is not --jwt-role"));
        }
        claims.sub.and_then(|sub| sub.parse().ok()).ok_or_else(|| bad("its sub is not a uuid"))
    }

    async fn verified(&self, token: &str) -> Result<Claims, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| bad("it is not a JWT"))?;
        let saved = self.saved.read().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(verdict) = verdict(&saved, token, &header) {
            return verdict;
        }
        if AlgorithmFamily::Hmac.algorithms().contains(&header.alg) {
            return Err(no_key_fits(&saved, &header, "the JWT secret"));
        }
        let Some(published) = &self.published else {
            return Err(no_key_fits(&saved, &header, "--jwks-file"));
        };
        if let Some(verdict) = verdict(&published.cached(), token, &header) {
            return verdict;
        }
        // Its key may be new. While we cannot find out, a 401 would tell a student to sign in again.
        let fresh = published.fresh().await.ok_or(Refusal::Unavailable)?;
        verdict(&fresh, token, &header)
            .unwrap_or_else(|| Err(no_key_fits(&fresh, &header, "--jwks-url")))
    }
}

/// `None` if none of these keys signed it.
fn verdict(keys: &[Key], token: &str, header: &Header) -> Option<Result<Claims, Refusal>> {
    for key in keys.iter().filter(|key| key.has_algorithm(header) && key.has_id(header)) {
        match jsonwebtoken::decode(token, &key.material, &key.rules) {
            Ok(token) => return Some(Ok(token.claims)),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {}
            Err(error) => return Some(Err(refusal(error.kind()))),
        }
    }
    None
}

fn bad(why: impl Into<String>) -> Refusal {
    Refusal::BadToken(why.into())
}

/// `option` is where such a key would come from.
fn no_key_fits(keys: &[Key], header: &Header, option: &str) -> Refusal {
    let algorithm = header.alg;
    let mut of_its_kind = keys.iter().filter(|key| key.has_algorithm(header)).peekable();
    bad(if of_its_kind.peek().is_none() {
        format!("it is signed with {algorithm:?}, and no key is for that; see {option}")
    } else if of_its_kind.any(|key| key.has_id(header)) {
        format!("its {algorithm:?} signature is not from our key; see {option}")
    } else {
        format!("no key has its kid; see {option}, and send SIGHUP after changing a file")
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
