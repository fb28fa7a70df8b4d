//! Consent, code exchange, refresh and revocation.

use std::time::{Duration, Instant};

use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    GoogleError,
    store::{Grant, Store},
};
use crate::{
    GOOGLE_CLIENT_ID, GOOGLE_CLIENT_SECRET, Reply,
    http::{Answer, Params, Request},
};

const CALENDAR_SCOPE: &str = "https://www.googleapis.com/auth/calendar.app.created";
const EMAIL_SCOPE: &str = "https://www.googleapis.com/auth/userinfo.email";
const CODE_LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Code {
    grant: Grant,
    redirect_uri: String,
    /// The PKCE challenge, and whether it is hashed.
    challenge: Option<(String, bool)>,
    nonce: Option<String>,
    yields_refresh_token: bool,
    issued: Instant,
}

pub(super) fn email(account: &str) -> String {
    if account.contains('@') { account.into() } else { format!("{account}@example.com") }
}

fn fresh(prefix: &str) -> String {
    format!("{prefix}{}", Uuid::new_v4().simple())
}

fn malformed(error: &str, description: &str) -> Reply {
    GoogleError::oauth(400, error, description).violation(description)
}

fn required<'a>(params: &'a Params, name: &str) -> Answer<&'a str> {
    params
        .get(name)
        .ok_or_else(|| malformed("invalid_request", &format!("Missing required parameter: {name}")))
}

fn is_verifier(text: &str) -> bool {
    (43..=128).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
}

fn bearer(request: &Request) -> Option<&str> {
    request.header("authorization")?.strip_prefix("Bearer ")
}

/// The grant behind a refresh token or an access token, standing or not.
fn grant_of(store: &Store, token: &str) -> Option<Grant> {
    refresh_grant(store, token).or_else(|| Some(store.access_tokens.get(token)?.0.clone()))
}

fn refresh_grant(store: &Store, token: &str) -> Option<Grant> {
    let first = || Grant {
        account: token.into(),
        generation: 0,
        scope: format!("openid {EMAIL_SCOPE} {CALENDAR_SCOPE}"),
    };
    token.starts_with("ok-").then(first).or_else(|| store.refresh_tokens.get(token).cloned())
}

/// Whose token or code a request carries.
pub(super) fn account_of(store: &Store, request: &Request) -> Option<String> {
    if let Some(token) = bearer(request) {
        return Some(grant_of(store, token)?.account);
    }
    let form = Params::parse(&request.body);
    match form.get("refresh_token").or(form.get("token")).or(request.query.get("token")) {
        Some(token) => Some(grant_of(store, token)?.account),
        None => Some(store.codes.get(form.get("code")?)?.grant.account.clone()),
    }
}

pub(super) fn authenticate(store: &Store, request: &Request) -> Answer<Grant> {
    let token = bearer(request)
        .ok_or_else(|| GoogleError::login_required().violation("no Bearer token"))?;
    match store.access_tokens.get(token) {
        Some((grant, expires)) if *expires > Instant::now() && store.stands(grant) => {
            Ok(grant.clone())
        }
        _ => Err(GoogleError::auth_error()),
    }
}

pub(super) fn allows_calendar(grant: &Grant) -> bool {
    grant.scope.split(' ').any(|scope| scope == CALENDAR_SCOPE)
}

/// Errors here stay on Google's own page: no callback comes.
pub(super) fn authorize(store: &mut Store, request: &Request) -> Answer {
    let query = &request.query;
    if required(query, "client_id")? != GOOGLE_CLIENT_ID {
        return Err(GoogleError::oauth(401, "invalid_client", "The OAuth client was not found."));
    }
    if required(query, "response_type")? != "code" {
        return Err(malformed("unsupported_response_type", "response_type must be code"));
    }
    let redirect_uri = required(query, "redirect_uri")?;
    let mut callback = url::Url::parse(redirect_uri)
        .map_err(|_| malformed("invalid_request", "Invalid redirect_uri"))?;
    let challenge = match (query.get("code_challenge"), query.get("code_challenge_method")) {
        (None, None) => None,
        (Some(text), method @ (None | Some("plain" | "S256"))) if is_verifier(text) => {
            Some((text.into(), method == Some("S256")))
        }
        _ => return Err(malformed("invalid_request", "Invalid code challenge or method")),
    };
    let mut scopes = Vec::new();
    // Reversed, since Google does not keep the order either.
    for scope in required(query, "scope")?.rsplit(' ') {
        scopes.push(match scope {
            "email" => EMAIL_SCOPE,
            "openid" | "profile" => scope,
            _ if scope.starts_with("https://www.googleapis.com/auth/") => scope,
            _ => {
                return Err(malformed(
                    "invalid_scope",
                    &format!("Some requested scopes were invalid: {scope:?}"),
                ));
            }
        });
    }

    let consent = store.consents.pop_front().unwrap_or_default();
    if consent.refuse {
        callback.query_pairs_mut().append_pair("error", "access_denied");
    } else {
        scopes.retain(|scope| !(consent.untick_calendar && scope.contains("/auth/calendar")));
        let account = consent.account.or(query.get("login_hint").map(String::from));
        let account = account.unwrap_or_else(|| format!("guest-{}", store.users.len() + 1));
        let user = store.user(&account);
        user.revoked = false;
        let prompted = query
            .get("prompt")
            .is_some_and(|prompt| prompt.split(' ').any(|word| word == "consent"));
        let offline = query.get("access_type") == Some("offline");
        let code = Code {
            yields_refresh_token: offline
                && (prompted || !user.offline)
                && !consent.withhold_refresh_token,
            grant: Grant { generation: user.generation, account, scope: scopes.join(" ") },
            redirect_uri: redirect_uri.into(),
            challenge,
            nonce: query.get("nonce").map(String::from),
            issued: Instant::now(),
        };
        let name = fresh("4/");
        callback
            .query_pairs_mut()
            .append_pair("code", &name)
            .append_pair("scope", &code.grant.scope);
        store.codes.insert(name, code);
    }
    callback.query_pairs_mut().extend_pairs(query.get("state").map(|state| ("state", state)));
    Ok(Reply::new(302, "").header("location", callback))
}

fn form(request: &Request) -> Answer<Params> {
    if !request.body.is_empty() && !request.has_type("application/x-www-form-urlencoded") {
        return Err(malformed(
            "invalid_request",
            "The body must be application/x-www-form-urlencoded",
        ));
    }
    Ok(Params::parse(&request.body))
}

pub(super) fn token(store: &mut Store, request: &Request) -> Answer {
    let form = form(request)?;
    match form.get("client_id") {
        Some(GOOGLE_CLIENT_ID) => {}
        Some(_) => {
            return Err(GoogleError::oauth(
                401,
                "invalid_client",
                "The OAuth client was not found.",
            ));
        }
        None => {
            return Err(malformed(
                "invalid_request",
                "Could not determine client ID from request.",
            ));
        }
    }
    if required(&form, "client_secret")? != GOOGLE_CLIENT_SECRET {
        return Err(GoogleError::invalid_client());
    }
    let body = match required(&form, "grant_type")? {
        "authorization_code" => exchange(store, &form)?,
        "refresh_token" => {
            let grant = refresh_grant(store, required(&form, "refresh_token")?)
                .filter(|grant| store.stands(grant));
            let grant = grant.ok_or_else(GoogleError::invalid_grant)?;
            store.user(&grant.account).offline = true;
            issue(store, grant, None)
        }
        other => {
            return Err(malformed(
                "unsupported_grant_type",
                &format!("Invalid grant_type: {other}"),
            ));
        }
    };
    Ok(Reply::json(200, &body))
}

fn exchange(store: &mut Store, form: &Params) -> Answer<Value> {
    let code = store.codes.remove(required(form, "code")?);
    let code =
        code.filter(|code| code.issued.elapsed() < CODE_LIFETIME && store.stands(&code.grant));
    let code = code.ok_or_else(|| GoogleError::oauth(400, "invalid_grant", "Bad Request"))?;
    if required(form, "redirect_uri")? != code.redirect_uri {
        return Err(GoogleError::redirect_uri_mismatch());
    }
    match (&code.challenge, form.get("code_verifier")) {
        (None, None) => {}
        (Some(_), None) => return Err(malformed("invalid_grant", "Missing code verifier.")),
        (None, Some(_)) => {
            return Err(malformed("invalid_grant", "code_verifier or verifier is not needed"));
        }
        (Some((challenge, hashed)), Some(verifier)) => {
            let derived = if *hashed {
                BASE64URL_NOPAD.encode(&Sha256::digest(verifier))
            } else {
                verifier.into()
            };
            if !is_verifier(verifier) {
                return Err(malformed("invalid_grant", "Invalid code verifier"));
            }
            // Not the client's fault: the code may have come from somebody else's attempt.
            if derived != *challenge {
                return Err(GoogleError::oauth(400, "invalid_grant", "Invalid code verifier"));
            }
        }
    }
    let mut body = issue(store, code.grant.clone(), code.nonce);
    if code.yields_refresh_token {
        let token = fresh("1//");
        body["refresh_token"] = json!(token);
        store.user(&code.grant.account).offline = true;
        store.refresh_tokens.insert(token, code.grant);
    }
    Ok(body)
}

fn issue(store: &mut Store, grant: Grant, nonce: Option<String>) -> Value {
    let (token, lifetime) = (fresh("ya29."), store.options.token_lifetime.unwrap_or(3599));
    let mut body = json!({"access_token": token, "expires_in": lifetime, "scope": grant.scope, "token_type": "Bearer"});
    if grant.scope.split(' ').any(|scope| scope == "openid") {
        body["id_token"] = json!(id_token(&grant, nonce));
    }
    store.access_tokens.insert(token, (grant, Instant::now() + Duration::from_secs(lifetime)));
    body
}

/// The signature is filler: a token that comes straight from `/token` need not be verified.
fn id_token(grant: &Grant, nonce: Option<String>) -> String {
    let now = chrono::Utc::now().timestamp();
    let sub: String = Sha256::digest(&grant.account)[..21]
        .iter()
        .map(|byte| char::from(b'0' + byte % 10))
        .collect();
    let mut claims = json!({"iss": "https://accounts.google.com", "aud": GOOGLE_CLIENT_ID, "sub": sub, "iat": now, "exp": now + 3600});
    if grant.scope.contains(EMAIL_SCOPE) {
        claims["email"] = json!(email(&grant.account));
        claims["email_verified"] = json!(true);
    }
    if let Some(nonce) = nonce {
        claims["nonce"] = json!(nonce);
    }
    let segments = [r#"{"alg":"RS256","typ":"JWT"}"#, &claims.to_string(), "unsigned"];
    segments.map(|segment| BASE64URL_NOPAD.encode(segment.as_bytes())).join(".")
}

pub(super) fn revoke(store: &mut Store, request: &Request) -> Answer {
    let form = form(request)?;
    let token = request.query.get("token").map_or_else(|| required(&form, "token"), Ok)?;
    let expired =
        store.access_tokens.get(token).is_some_and(|(_, expires)| *expires <= Instant::now());
    let grant = grant_of(store, token).filter(|grant| !expired && store.stands(grant));
    store.user(&grant.ok_or_else(GoogleError::invalid_token)?.account).revoke();
    Ok(Reply::json(200, &json!({})))
}
