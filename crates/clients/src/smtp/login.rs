//! Logging in to a mail server, by a password or by XOAUTH2.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use attendrix_rules::secrets::Secret;
use serde::Deserialize;
use url::form_urlencoded;

use crate::CallError;
use crate::http::{Http, Request};

const NAME: &str = "the mail server's token service";

pub struct Login {
    pub user: Secret,
    pub proof: Proof,
}

pub enum Proof {
    Password(Secret),
    OAuth(OAuth),
}

pub struct OAuth {
    pub http: Http,
    pub client: Client,
    pub kept: KeptToken,
}

#[derive(Clone, PartialEq)]
pub struct Client {
    pub token_url: String,
    pub id: Secret,
    pub secret: Secret,
    /// Without one, the client logs in as itself, for `scope`.
    pub refresh_token: Option<Secret>,
    pub scope: Option<String>,
}

/// The last access token, from one mail to the next. It is never stored.
#[derive(Clone, Default)]
pub struct KeptToken(Arc<Mutex<Option<(Client, Secret, Instant)>>>);

impl OAuth {
    pub(super) fn access_token(&self) -> Result<Secret, CallError> {
        let mut kept = self.kept.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some((client, token, until)) if *client == self.client && *until > Instant::now() => {
                Ok(token.clone())
            }
            _ => {
                let (token, lifetime) = self.ask()?;
                *kept = Some((self.client.clone(), token.clone(), Instant::now() + lifetime));
                Ok(token)
            }
        }
    }

    pub(super) fn forget_token(&self) {
        self.kept.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn ask(&self) -> Result<(Secret, Duration), CallError> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: Secret,
            expires_in: Option<u32>,
        }
        let Client { token_url, id, secret, refresh_token, scope } = &self.client;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("client_id", id.expose()), ("client_secret", secret.expose())]);
        match refresh_token {
            Some(token) => form
                .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token.expose())]),
            None => form
                .append_pair("grant_type", "client_credentials")
                .extend_pairs(scope.iter().map(|scope| ("scope", scope))),
        };
        let request =
            Request::post(token_url).header("content-type", "application/x-www-form-urlencoded");
        let reply = self.http.send(NAME, request, Some(form.finish().as_bytes()))?;
        let hidden: Vec<&Secret> = refresh_token.iter().chain([secret]).collect();
        match reply.status {
            // This body holds a token, so it is never quoted.
            200 => {
                let unreadable = || CallError::Outage(format!("{NAME} sent an unreadable reply"));
                let issued: Issued = reply.json().ok_or_else(unreadable)?;
                let lifetime = Duration::from_secs(issued.expires_in.unwrap_or(300).into());
                Ok((issued.access_token, lifetime.mul_f64(0.9)))
            }
            400 => Err(CallError::Refused(reply.describe(NAME, &hidden))),
            _ => Err(reply.error(NAME, &hidden)),
        }
    }
}
