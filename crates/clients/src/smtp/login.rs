//! Logging in to a mail server, by a password or by XOAUTH2.

use attendrix_rules::secrets::Secret;
use url::form_urlencoded;

use crate::http::Http;
use crate::{CallError, access_token};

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

pub type KeptToken = access_token::KeptToken<Client>;

impl OAuth {
    pub(super) fn access_token(&self) -> Result<Secret, CallError> {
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
        let hidden: Vec<&Secret> = refresh_token.iter().chain([secret]).collect();
        let ask = || access_token::ask(&self.http, NAME, token_url, &form.finish(), &hidden);
        self.kept.get(&self.client, ask)
    }
}
