//! Consent, tokens and revocation.

use std::time::{Duration, Instant};

use attendrix_rules::secrets::Secret;
use attendrix_rules::text::one_line;
use data_encoding::BASE64URL_NOPAD;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use super::{Google, NAME, Stop};
use crate::CallError;
use crate::http::{Reply, Request};

/// Lets us make calendars and manage those, and nothing else of the student's.
const CALENDAR_SCOPE: &str = "https://www.googleapis.com/auth/calendar.app.created";
/// Covers the one above, and an account that once granted it may be given it again.
const WHOLE_CALENDAR_SCOPE: &str = "https://www.googleapis.com/auth/calendar";

/// Where to send the student's browser.
pub fn authorization_url(
    page: &str,
    client_id: &str,
    redirect_uri: &str,
    state: &str,
    verifier: &Secret,
) -> Result<String, url::ParseError> {
    let parameters = [
        ("client_id", client_id),
        ("redirect_uri", redirect_uri),
        ("response_type", "code"),
        ("scope", &format!("openid email {CALENDAR_SCOPE}")),
        ("access_type", "offline"),
        // Without it, a returning student's exchange brings no refresh token.
        ("prompt", "consent"),
        ("state", state),
        ("code_challenge", &BASE64URL_NOPAD.encode(&Sha256::digest(verifier.expose()))),
        ("code_challenge_method", "S256"),
    ];
    Url::parse_with_params(page, parameters).map(String::from)
}

#[derive(Clone, Debug)]
pub struct AccessToken {
    pub token: Secret,
    pub good_until: Instant,
}

#[derive(Debug)]
pub struct Grant {
    pub refresh_token: Secret,
    /// Google's id for the account, which outlasts a change of address.
    pub subject: String,
    pub email: String,
}

/// An error from the token endpoint that need not be everyone's.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub cause: Cause,
    /// Google's own words.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The token or the code is spent, revoked or expired.
    DeadGrant,
    /// The account's administrator or its Advanced Protection keeps apps like ours out.
    Restricted,
    /// The grant is not this OAuth client's: a wrong client id, or a token imported from another.
    OtherClient,
    Unknown,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: Secret,
    expires_in: Option<u32>,
    refresh_token: Option<Secret>,
    #[serde(default)]
    scope: String,
    id_token: Option<Secret>,
}

#[derive(Deserialize)]
struct Identity {
    sub: String,
    email: String,
}

impl Google {
    /// An access token, and a new refresh token in the rare case that Google sends one.
    pub fn refresh(&self, refresh_token: &Secret) -> Result<(AccessToken, Option<Secret>), Stop> {
        let answer = self.token_call("refresh_token", &[("refresh_token", refresh_token)], &[])?;
        let tokens = answer.map_err(|refusal| match refusal.cause {
            Cause::DeadGrant => {
                Stop::GrantLost("Google access was revoked or has expired. Connect again.")
            }
            _ => Stop::NoToken(refusal),
        })?;
        let lifetime = Duration::from_secs(tokens.expires_in.unwrap_or(300).into()).mul_f64(0.9);
        Ok((
            AccessToken { token: tokens.access_token, good_until: Instant::now() + lifetime },
            tokens.refresh_token,
        ))
    }

    /// Trades a code for a grant, or gives a short code for why there is none.
    pub fn exchange(
        &self,
        code: &Secret,
        verifier: &Secret,
        redirect_uri: &str,
    ) -> Result<Result<Grant, &'static str>, CallError> {
        let secrets = [("code", code), ("code_verifier", verifier)];
        let plain = [("redirect_uri", redirect_uri)];
        let tokens = match self.token_call("authorization_code", &secrets, &plain)? {
            Ok(tokens) => tokens,
            Err(Refusal { cause, text }) => {
                return match cause {
                    Cause::DeadGrant => Ok(Err("invalid_code")),
                    Cause::Restricted => Ok(Err("account_restricted")),
                    Cause::Unknown => Ok(Err("google_refused")),
                    // A code is always for the client that we named a moment ago.
                    Cause::OtherClient => Err(CallError::Refused(text)),
                };
            }
        };
        let may_write = tokens
            .scope
            .split(' ')
            .any(|scope| [CALENDAR_SCOPE, WHOLE_CALENDAR_SCOPE].contains(&scope));
        Ok(match (tokens.refresh_token, tokens.id_token.as_ref().and_then(identity)) {
            _ if !may_write => Err("calendar_permission_missing"),
            (None, _) => Err("no_refresh_token"),
            (_, None) => Err("no_account_email"),
            (Some(refresh_token), Some(who)) => Ok(Grant {
                refresh_token,
                subject: one_line(&who.sub),
                email: one_line(&who.email),
            }),
        })
    }

    /// Ends the account's whole grant to us. A token that is already dead counts as done.
    pub fn revoke(&self, token: &Secret) -> Result<(), CallError> {
        let reply = self.post_form("revoke", [("token", token.expose())])?;
        match (reply.status, error_code(&reply).as_deref()) {
            (200, _) | (400, Some("invalid_token")) => Ok(()),
            _ => Err(reply.error(NAME, &[token])),
        }
    }

    /// The outer error is trouble for all students.
    fn token_call(
        &self,
        grant_type: &str,
        secrets: &[(&str, &Secret)],
        plain: &[(&str, &str)],
    ) -> Result<Result<Tokens, Refusal>, CallError> {
        let secrets = [secrets, &[("client_secret", &self.client_secret)]].concat();
        let fields = [("grant_type", grant_type), ("client_id", &self.client_id)]
            .into_iter()
            .chain(plain.iter().copied())
            .chain(secrets.iter().map(|(name, secret)| (*name, secret.expose())));
        let reply = self.post_form("token", fields)?;
        let hidden: Vec<_> = secrets.iter().map(|(_, secret)| *secret).collect();
        match (reply.status, error_code(&reply).as_deref()) {
            // This body holds tokens, so it is never quoted.
            (200, _) => reply
                .json()
                .map(Ok)
                .ok_or_else(|| CallError::Garbled("Google sent an unreadable token reply".into())),
            (400 | 401 | 403, Some(code)) => {
                let text = reply.describe(NAME, &hidden);
                let cause = match code {
                    "invalid_grant" => Cause::DeadGrant,
                    "access_denied"
                    | "access_not_configured"
                    | "admin_policy_enforced"
                    | "policy_enforced"
                    | "org_internal" => Cause::Restricted,
                    "unauthorized_client" => Cause::OtherClient,
                    "invalid_client"
                    | "deleted_client"
                    | "disabled_client"
                    | "redirect_uri_mismatch"
                    | "unsupported_grant_type" => {
                        return Err(CallError::Refused(text));
                    }
                    _ => Cause::Unknown,
                };
                Ok(Err(Refusal { cause, text }))
            }
            _ => Err(reply.error(NAME, &hidden)),
        }
    }

    fn post_form<'a>(
        &self,
        route: &str,
        fields: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Reply, CallError> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = Request::post(format!("{}/{route}", self.oauth_url))
            .header("content-type", "application/x-www-form-urlencoded");
        self.http.send(NAME, request, Some(form.as_bytes()))
    }
}

fn error_code(reply: &Reply) -> Option<String> {
    Some(reply.json::<serde_json::Value>()?["error"].as_str()?.to_owned())
}

/// The token came straight from Google over TLS, so its signature adds nothing.
fn identity(id_token: &Secret) -> Option<Identity> {
    serde_json::from_slice(
        &BASE64URL_NOPAD.decode(id_token.expose().split('.').nth(1)?.as_bytes()).ok()?,
    )
    .ok()
}
