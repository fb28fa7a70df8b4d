//! Learning someone's address from the one OpenID Connect provider. Each call blocks.
//!
//! Nothing is stored between leaving and coming back: the state is signed with the browser's own
//! secret, and the nonce and the PKCE verifier follow from both.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use attendrix_clients::http::{Http, Request};
use attendrix_rules::endpoint;
use attendrix_rules::text::one_line;
use chrono::Utc;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreProviderMetadata, CoreUserInfoClaims,
};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};

use super::cookies::{are_equal, derived, new_secret};
use crate::options::{OIDC_CLIENT_SECRET, Options};
use crate::secrets;

pub const BACK: &str = "/sign-in/oidc/back";
/// How long a provider's description and keys are kept, and how long someone may take to sign in.
const KEPT: Duration = Duration::from_secs(300);
const PATIENCE_SECONDS: i64 = 1800;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub enum Failure {
    NotBegunHere,
    Declined,
    Unverified,
    /// With the cause, which is for the log alone.
    Provider(String),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Provider(one_line(&format!("{:#}", error.into())))
    }
}

pub struct Oidc {
    issuer: IssuerUrl,
    id: ClientId,
    secret: Option<ClientSecret>,
    back: RedirectUrl,
    assumes_verified: bool,
    http: Http,
    known: Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

impl Oidc {
    /// Makes no call: the provider may come later.
    pub fn new(options: &Options, origin: &str) -> Result<Option<Self>> {
        let (Some(issuer), Some(id)) = (&options.oidc_issuer, &options.oidc_client_id) else {
            return Ok(None);
        };
        let secret =
            secrets::given(OIDC_CLIENT_SECRET, options.oidc_client_secret_file.as_deref())?;
        let http = Http::new(options.timeout, 4, options.oidc_ca_file.as_deref());
        Ok(Some(Self {
            issuer: IssuerUrl::new(issuer.clone())?,
            id: ClientId::new(id.clone()),
            secret: secret.map(|saved| ClientSecret::new(saved.value)),
            back: RedirectUrl::new(format!("{origin}{BACK}"))?,
            assumes_verified: options.oidc_assume_verified,
            http: http.map_err(|why| anyhow!(why))?,
            known: Mutex::default(),
        }))
    }

    /// Where to send the browser.
    pub fn begin(&self, browser: &str) -> Result<String, Failure> {
        let attempt = format!("{}-{}", Utc::now().timestamp(), &new_secret()[..16]);
        let [signature, nonce, verifier] = secrets_of(browser, &attempt);
        let state = move || CsrfToken::new(format!("{attempt}.{signature}"));
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier));
        let client = self.client(KEPT)?;
        let request =
            client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, state, || {
                Nonce::new(nonce)
            });
        Ok(request
            .add_scope(Scope::new("email".into()))
            .set_pkce_challenge(challenge)
            .url()
            .0
            .into())
    }

    /// The verified address of whoever has come back with this code.
    pub fn address(&self, browser: &str, state: &str, code: &str) -> Result<String, Failure> {
        let (attempt, signed) = state.split_once('.').ok_or(Failure::NotBegunHere)?;
        let [signature, nonce, verifier] = secrets_of(browser, attempt);
        let began = attempt.split('-').next().and_then(|seconds| seconds.parse::<i64>().ok());
        let is_recent = began.is_some_and(|at| at > Utc::now().timestamp() - PATIENCE_SECONDS);
        if !are_equal(&signature, signed) || !is_recent {
            return Err(Failure::NotBegunHere);
        } else if code.is_empty() {
            return Err(Failure::Declined);
        }
        let (mut client, http) = (self.client(KEPT)?, |request| self.send(request));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into()))?;
        let tokens = exchange.set_pkce_verifier(PkceCodeVerifier::new(verifier)).request(&http)?;
        let token = tokens.id_token().ok_or_else(|| anyhow!("it gave no ID token"))?;
        let nonce = Nonce::new(nonce);
        // Its key may be new.
        if token.claims(&client.id_token_verifier(), &nonce).is_err() {
            client = self.client(Duration::ZERO)?;
        }
        let claims = token.claims(&client.id_token_verifier(), &nonce)?;
        let (address, is_verified) = match claims.email() {
            Some(address) => (Some(address.clone()), claims.email_verified()),
            None => {
                let asked = client
                    .user_info(tokens.access_token().clone(), Some(claims.subject().clone()))?;
                let info: CoreUserInfoClaims = asked.request(&http)?;
                (info.email().cloned(), info.email_verified())
            }
        };
        let address = address.filter(|_| is_verified.unwrap_or(self.assumes_verified));
        address.map(Into::into).ok_or(Failure::Unverified)
    }

    fn client(&self, at_most: Duration) -> Result<Client, Failure> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known().clone().filter(|(at, _)| at.elapsed() < at_most);
        let provider = match kept {
            Some((_, provider)) => provider,
            None => {
                let found =
                    CoreProviderMetadata::discover(&self.issuer, &|request| self.send(request))?;
                known().insert((Instant::now(), found)).1.clone()
            }
        };
        let client =
            CoreClient::from_provider_metadata(provider, self.id.clone(), self.secret.clone());
        Ok(client.set_redirect_uri(self.back.clone()))
    }

    fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let (head, body) = request.into_parts();
        // The provider's description names its other addresses.
        let (host, path) = (head.uri.authority().map_or("", |host| host.as_str()), head.uri.path());
        let bare = format!("{}://{host}{path}", head.uri.scheme_str().unwrap_or_default());
        endpoint::check(&bare).map_err(io::Error::other)?;
        let mut request = Request::builder().method(head.method).uri(head.uri);
        for (name, value) in &head.headers {
            request = request.header(name, value);
        }
        let reply = self.http.send("it", request, Some(&body[..]).filter(|body| !body.is_empty()));
        let reply = reply.map_err(|error| io::Error::other(error.reason().to_owned()))?;
        let mut response = HttpResponse::new(reply.body);
        *response.status_mut() = reply.status.try_into().map_err(io::Error::other)?;
        *response.headers_mut() = reply.headers;
        Ok(response)
    }
}

/// An attempt's signature, nonce and verifier.
fn secrets_of(browser: &str, attempt: &str) -> [String; 3] {
    ["state", "nonce", "verifier"].map(|purpose| derived(&format!("{purpose} {attempt}"), browser))
}
