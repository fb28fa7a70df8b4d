//! A Google service account's key file, and the access token that it earns.

use attendrix_rules::secrets::Secret;
use attendrix_rules::{Instant, endpoint};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::access_token::{self, KeptToken};
use crate::http::Http;
use crate::{CallError, jwt};

const NAME: &str = "Google's token service";
const SCOPE: &str = "https://www.googleapis.com/auth/firebase.messaging";
const AUDIENCE: &str = "https://oauth2.googleapis.com/token";

pub struct ServiceAccount {
    pub project: String,
    email: String,
    token_url: String,
    key: RsaKeyPair,
    pub(super) kept: KeptToken<()>,
}

impl ServiceAccount {
    /// No error quotes the file.
    pub fn parse(file: &Secret) -> Result<Self, String> {
        const WANTED: &str = "in the Firebase console, it is Project settings, Service accounts, \
                              Generate new private key";
        let file: Value = serde_json::from_str(file.expose().trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it is not JSON, from line {}; {WANTED}", error.line()))?;
        if file["type"] != "service_account" {
            let what = match file["project_info"].is_null() {
                true => "it is not a service account's key",
                false => "it is the app's google-services.json, not a service account's key",
            };
            return Err(format!("{what}; {WANTED}"));
        }
        let field = |name: &str| file[name].as_str().ok_or_else(|| format!("it has no {name}"));
        let key = PrivatePkcs8KeyDer::from_pem_slice(field("private_key")?.as_bytes()).ok();
        let key = key.and_then(|key| RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok());
        let (project, token_url) = (field("project_id")?, field("token_uri")?);
        endpoint::check(token_url).map_err(|why| format!("its token_uri is refused: {why}"))?;
        if !project.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c)) {
            return Err("its project_id is not the id of a project".into());
        }
        Ok(Self {
            project: project.into(),
            email: field("client_email")?.into(),
            token_url: token_url.into(),
            key: key.ok_or("its private_key is not a whole RSA key in PEM")?,
            kept: KeptToken::default(),
        })
    }

    pub(super) fn access_token(&self, http: &Http, now: Instant) -> Result<Secret, CallError> {
        self.kept.get(&(), || {
            let assertion = self.assertion(now.timestamp()).map(Secret::new);
            let assertion =
                assertion.ok_or_else(|| CallError::Refused("the FCM key cannot sign".into()))?;
            let form = form_urlencoded::Serializer::new(String::new())
                .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
                .append_pair("assertion", assertion.expose())
                .finish();
            access_token::ask(http, NAME, &self.token_url, &form, &[&assertion])
        })
    }

    fn assertion(&self, now: i64) -> Option<String> {
        let claims = json!({"iss": self.email, "scope": SCOPE, "aud": AUDIENCE, "iat": now, "exp": now + 3600});
        jwt::signed("RS256", &claims, |message| {
            let mut signature = vec![0; self.key.public().modulus_len()];
            self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).ok()?;
            Some(signature)
        })
    }
}
