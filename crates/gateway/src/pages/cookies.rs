//! The two cookies. Each holds a secret, which no script can read.

use axum::http::{HeaderMap, HeaderName, header};
use data_encoding::HEXLOWER;
use headers::HeaderMapExt;
use sha2::{Digest, Sha256};
use url::Url;
use uuid::Uuid;

/// As long as the database keeps a session.
const SECONDS: u32 = 180 * 24 * 3600;

#[derive(Clone, Copy)]
pub enum Cookie {
    Session,
    /// Ties the forms of signing in, and a provider's answer, to the browser that began.
    Browser,
}

pub struct Cookies {
    is_secure: bool,
}

impl Cookies {
    pub fn new(url: &Url) -> Self {
        Self { is_secure: url.scheme() == "https" }
    }

    /// With the prefix, another site of the college cannot set it.
    fn name(&self, cookie: Cookie) -> String {
        let prefix = if self.is_secure { "__Host-" } else { "" };
        match cookie {
            Cookie::Session => format!("{prefix}attendrix-session"),
            Cookie::Browser => format!("{prefix}attendrix-browser"),
        }
    }

    pub fn read(&self, cookie: Cookie, headers: &HeaderMap) -> Option<String> {
        let all: headers::Cookie = headers.typed_get()?;
        all.get(&self.name(cookie)).filter(|value| is_secret(value)).map(str::to_owned)
    }

    /// With no secret, it is removed.
    pub fn set(&self, cookie: Cookie, secret: Option<&str>) -> [(HeaderName, String); 1] {
        let (name, seconds) = (self.name(cookie), if secret.is_some() { SECONDS } else { 0 });
        let (secret, secure) =
            (secret.unwrap_or_default(), if self.is_secure { "; Secure" } else { "" });
        let line =
            format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        [(header::SET_COOKIE, line)]
    }
}

pub fn is_secret(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn new_secret() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// A secret for one purpose, which does not give away the one that it comes from.
pub fn derived(purpose: &str, secret: &str) -> String {
    HEXLOWER.encode(&Sha256::digest(format!("{purpose} {secret}")))
}

/// Hashed first, so that the time taken says nothing of where they differ.
pub fn are_equal(one: &str, other: &str) -> bool {
    Sha256::digest(one) == Sha256::digest(other)
}
