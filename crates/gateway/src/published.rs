//! The keys that `--jwks-url` publishes. One task fetches them, so that no number of requests
//! makes more than one fetch at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use attendrix_clients::http::{Http, Request};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::keys::{self, Key};
use crate::options::Options;

/// Anyone can cause a fetch by inventing a token, so fetches are at least this far apart.
const REST: Duration = Duration::from_secs(2);

pub struct Published {
    url: String,
    http: Http,
    patience: Duration,
    wanted: Notify,
    cache: watch::Sender<Cache>,
}

#[derive(Default)]
struct Cache {
    keys: Arc<[Key]>,
    /// When the last finished fetch began.
    tried_at: Option<Instant>,
    failed: bool,
}

impl Published {
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let http = Http::new(options.timeout, 1, options.jwks_ca_file.as_deref());
        Ok(Self {
            url: url.to_owned(),
            http: http.map_err(|why| anyhow!(why))?,
            patience: REST + options.timeout,
            wanted: Notify::new(),
            cache: watch::Sender::default(),
        })
    }

    pub fn cached(&self) -> Arc<[Key]> {
        self.cache.borrow().keys.clone()
    }

    /// The keys of a fetch that begins after this call, or `None` if that fails.
    pub async fn fresh(&self) -> Option<Arc<[Key]>> {
        let (asked_at, mut cache) = (Instant::now(), self.cache.subscribe());
        self.fetch_soon();
        let fetched = cache.wait_for(|cache| cache.tried_at >= Some(asked_at));
        let cache = timeout(self.patience, fetched).await.ok()?.ok()?;
        (!cache.failed).then(|| cache.keys.clone())
    }

    pub fn fetch_soon(&self) {
        self.wanted.notify_one();
    }

    /// Never returns. The log gets a line when what the address serves changes, or how it fails.
    pub async fn follow(&self, options: &Options) {
        let (mut served, mut trouble) = (None, None);
        loop {
            let began = Instant::now();
            let outcome = self.fetch().await.and_then(|body| {
                if served.as_ref() != Some(&body) || trouble.is_some() {
                    self.adopt(&body, options)?;
                    served = Some(body);
                }
                Ok(())
            });
            let cause = outcome.err().map(|error| format!("{error:#}"));
            if let Some(cause) = cause.as_ref().filter(|_| cause != trouble) {
                warn!("keeping the {} keys last seen at --jwks-url: {cause}", self.cached().len());
            }
            trouble = cause;
            self.cache.send_modify(|cache| {
                cache.tried_at = Some(began);
                cache.failed = trouble.is_some();
            });
            sleep(REST).await;
            if trouble.is_none() {
                let _ = timeout(options.jwks_refresh.saturating_sub(REST), self.wanted.notified())
                    .await;
            }
        }
    }

    async fn fetch(&self) -> Result<Vec<u8>> {
        let request = Request::get(&self.url).header("accept", "application/json");
        let http = self.http.clone();
        let reply = spawn_blocking(move || http.send("it", request, None)).await?;
        let reply = reply.map_err(|error| anyhow!("{}", error.reason()))?;
        ensure!(reply.status == 200, "it answered {}", reply.status);
        Ok(reply.body)
    }

    fn adopt(&self, body: &[u8], options: &Options) -> Result<()> {
        let text = str::from_utf8(body).ok().context("its reply is not UTF-8 text")?;
        let mut keys = Vec::new();
        // RFC 7517 has a reader pass over the keys that it cannot use.
        for key in keys::public_set(text, options)? {
            match key {
                Ok(key) => keys.push(key),
                Err(error) => warn!("ignoring a key at --jwks-url: {error:#}"),
            }
        }
        let count = keys.len();
        self.cache.send_modify(|cache| cache.keys = keys.into());
        info!("--jwks-url has {count} signing keys");
        Ok(())
    }
}
