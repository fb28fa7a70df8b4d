//! Builds the providers' clients from the settings and the secrets file.

use std::path::Path;
use std::sync::Arc;

use attendrix_clients::channels::Channel;
use attendrix_clients::channels::fcm::{Fcm, ServiceAccount};
use attendrix_clients::channels::onesignal::OneSignal;
use attendrix_clients::channels::web_push::WebPush;
use attendrix_clients::channels::web_push::vapid::{self, VapidKey};
use attendrix_clients::channels::webhook::{SigningKey, Webhook};
use attendrix_clients::google::Google;
use attendrix_clients::http::Http;
use attendrix_clients::smtp::login::{self, KeptToken, Login, OAuth, Proof};
use attendrix_clients::smtp::{self, Smtp};
use attendrix_rules::endpoint;
use attendrix_rules::push::device::Hosts;
use attendrix_rules::push::route::ChannelKind;
use attendrix_rules::seal::Keyring;
use attendrix_rules::secrets::{self, Secret, Secrets};

use crate::error::{Error, Result};
use crate::settings;

/// The secrets file and FCM's key file as they were when read, or why they could not be. Only work
/// that needs a secret is stopped by the latter.
#[derive(PartialEq)]
pub struct Credentials {
    secrets: Result<Secrets, String>,
    fcm_key: Option<Result<Secret, String>>,
}

impl Credentials {
    pub fn read() -> Self {
        let path = settings::SECRETS_FILE.require().map_err(|error| error.to_string());
        Self {
            secrets: path.and_then(|path| Secrets::read(Path::new(&path))),
            fcm_key: settings::FCM_KEY_FILE.get().map(|path| secrets::read_private(path.as_ref())),
        }
    }

    pub fn secrets(&self) -> Result<&Secrets> {
        self.secrets.as_ref().map_err(Error::not_ready)
    }

    pub fn require(&self, key: &str) -> Result<Secret> {
        self.secrets()?.require(key).map_err(Error::not_ready)
    }

    pub fn keyring(&self) -> Result<Keyring> {
        Keyring::new(self.secrets()?).map_err(Error::not_ready)
    }

    pub fn google(&self, http: Http) -> Result<Google> {
        Ok(Google {
            http,
            oauth_url: settings::GOOGLE_OAUTH_URL.url()?,
            api_url: settings::GOOGLE_API_URL.url()?,
            client_id: self.require("GOOGLE_CLIENT_ID")?.expose().to_owned(),
            client_secret: self.require("GOOGLE_CLIENT_SECRET")?,
        })
    }

    pub fn smtp(&self, http: Http, kept: KeptToken) -> Result<Smtp> {
        let server = settings::SMTP_URL.parse(endpoint::mail_server)?;
        let from = settings::EMAIL_FROM.parse(smtp::sender)?;
        // Every mail links to the gateway, to unsubscribe.
        settings::PUBLIC_URL.url()?;
        // The login is optional but the file is not, so that a restored copy mails nobody.
        let secrets = self.secrets()?;
        let proof = if settings::SMTP_TOKEN_URL.get().is_some() {
            let client = login::Client {
                token_url: settings::SMTP_TOKEN_URL.url()?,
                id: self.require("SMTP_CLIENT_ID")?,
                secret: self.require("SMTP_CLIENT_SECRET")?,
                refresh_token: secrets.get("SMTP_REFRESH_TOKEN").cloned(),
                scope: settings::SMTP_TOKEN_SCOPE.get(),
            };
            Some(Proof::OAuth(OAuth { http, client, kept }))
        } else if secrets.get("SMTP_USER").or(secrets.get("SMTP_PASSWORD")).is_some() {
            Some(Proof::Password(self.require("SMTP_PASSWORD")?))
        } else {
            None
        };
        let login = proof.map(|proof| self.require("SMTP_USER").map(|user| Login { user, proof }));
        let login = login.transpose()?;
        let (timeout, ca_file) = (settings::REQUEST_TIMEOUT.get(), settings::CA_FILE.get());
        Smtp::new(server, from, login, timeout, ca_file.as_deref().map(Path::new))
            .map_err(Error::not_ready)
    }

    /// With connections of its own.
    pub fn channel(&self, kind: ChannelKind) -> Result<Arc<dyn Channel>> {
        let http = http(settings::REQUEST_TIMEOUT.get(), settings::PUSH_CONCURRENCY.get())?;
        Ok(match kind {
            ChannelKind::OneSignal => Arc::new(self.onesignal(http)?),
            ChannelKind::Fcm => Arc::new(self.fcm(http)?),
            ChannelKind::WebPush => Arc::new(self.web_push(http)?),
            ChannelKind::Webhook => Arc::new(self.webhook(http)?),
            ChannelKind::Email => Arc::new(self.smtp(http, KeptToken::default())?),
        })
    }

    fn fcm(&self, http: Http) -> Result<Fcm> {
        let account = settings::FCM_KEY_FILE.parse(|path| {
            let file = self.fcm_key.clone().unwrap_or_else(|| Err("it was not read yet".into()));
            let account = file.and_then(|file| ServiceAccount::parse(&file));
            account.map_err(|why| format!("\"{path}\": {why}"))
        })?;
        let (url, small_icon) = (settings::FCM_URL.url()?, settings::ANDROID_ICON.get());
        Ok(Fcm { http, url, account, small_icon, worked_at: Default::default() })
    }

    pub fn vapid_key(&self) -> Result<VapidKey> {
        VapidKey::parse(&self.require("VAPID_PRIVATE_KEY")?).map_err(Error::not_ready)
    }

    fn web_push(&self, http: Http) -> Result<WebPush> {
        Ok(WebPush {
            http,
            key: self.vapid_key()?,
            contact: settings::WEB_PUSH_CONTACT.parse(vapid::contact)?,
            hosts: settings::WEB_PUSH_HOSTS.list(Hosts::parse)?,
            home_url: settings::PUBLIC_URL.url().ok(),
            max_wait: settings::MAX_WAIT.get(),
            services: Default::default(),
        })
    }

    fn webhook(&self, http: Http) -> Result<Webhook> {
        // Not `url()`: a receiver may tell a final slash from none.
        let url = settings::WEBHOOK_URL.parse(|url| endpoint::check(url).map(|()| url.into()))?;
        let key = |name| {
            SigningKey::parse(&self.require(name)?)
                .map_err(|why| Error::not_ready(format!("{name} {why}")))
        };
        let old = self.secrets()?.get("WEBHOOK_SECRET_OLD").map(|_| "WEBHOOK_SECRET_OLD");
        let keys = ["WEBHOOK_SECRET"].into_iter().chain(old).map(key).collect::<Result<_>>()?;
        Ok(Webhook { http, url, keys })
    }

    fn onesignal(&self, http: Http) -> Result<OneSignal> {
        let app_id = self.require("ONESIGNAL_APP_ID")?.expose().parse();
        Ok(OneSignal {
            http,
            url: settings::ONESIGNAL_URL.url()?,
            app_id: app_id.map_err(|_| {
                Error::not_ready("ONESIGNAL_APP_ID in the secrets file is not a UUID")
            })?,
            api_key: self.require("ONESIGNAL_API_KEY")?,
            small_icon: settings::ANDROID_ICON.get(),
            android_channel_id: settings::ANDROID_CHANNEL_ID.get(),
        })
    }
}

/// A new pool of up to `connections` to each host.
pub fn http(timeout: std::time::Duration, connections: usize) -> Result<Http> {
    Http::new(timeout, connections, settings::CA_FILE.get().as_deref().map(Path::new))
        .map_err(Error::not_ready)
}
