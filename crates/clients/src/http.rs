//! One HTTP exchange, bounded in time and size.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use attendrix_rules::secrets::Secret;
use attendrix_rules::text::one_line;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{HeaderMap, request};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::transport::DefaultConnector;

pub use ureq::http::Request;

use crate::CallError;
use crate::resolver::CachingResolver;

const MAX_BODY_BYTES: u64 = 2 * 1024 * 1024;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A pool of connections. Clones share it.
#[derive(Clone)]
pub struct Http(Agent);

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Http {
    /// `ca_file` replaces the built-in roots of trust.
    pub fn new(
        timeout: Duration,
        connections: usize,
        ca_file: Option<&Path>,
    ) -> Result<Self, String> {
        let config = Agent::config_builder()
            .tls_config(tls(ca_file)?)
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            // A redirect or a proxy from the environment would take credentials somewhere unchecked.
            .max_redirects(0)
            .proxy(None)
            .max_idle_connections(2 * connections)
            .max_idle_connections_per_host(connections)
            .input_buffer_size(32 * 1024)
            .output_buffer_size(16 * 1024)
            .max_response_header_size(32 * 1024)
            .user_agent(concat!("attendrix/", env!("CARGO_PKG_VERSION")))
            .build();
        Ok(Self(Agent::with_parts(config, DefaultConnector::default(), CachingResolver::default())))
    }

    /// Any status is a reply; only getting none is an error. `provider` names it in the reason.
    pub fn send(
        &self,
        provider: &str,
        request: request::Builder,
        body: Option<&[u8]>,
    ) -> Result<Reply, CallError> {
        let exchange = || -> Result<Reply, ureq::Error> {
            let response = match body {
                Some(body) => self.0.run(request.body(body)?),
                None => self.0.run(request.body(())?),
            };
            let (head, body) = response?.into_parts();
            let body = body.into_with_config().limit(MAX_BODY_BYTES).read_to_vec()?;
            Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
        };
        exchange().map_err(|error| match error {
            ureq::Error::BodyExceedsLimit(_) => {
                CallError::Garbled(format!("{provider} sent a reply of over 2 MB"))
            }
            _ => CallError::Outage(one_line(&format!("{provider} could not be reached: {error}"))),
        })
    }
}

pub fn tls(ca_file: Option<&Path>) -> Result<TlsConfig, String> {
    #[expect(
        deprecated,
        reason = "only for lacking post-quantum key exchange; the alternative is a large C library"
    )]
    let crypto = rustls::crypto::ring::default_provider();
    let roots = ca_file.map(read_roots).transpose()?;
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(crypto))
        .root_certs(roots.as_deref().map_or(RootCerts::WebPki, RootCerts::new_with_certs))
        .build())
}

pub(crate) fn read_roots(path: &Path) -> Result<Vec<Certificate<'static>>, String> {
    let pem =
        std::fs::read(path).map_err(|error| format!("CA file \"{}\": {error}", path.display()))?;
    let roots: Vec<_> = parse_pem(&pem)
        .filter_map(
            |item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None },
        )
        .collect();
    if roots.is_empty() {
        return Err(format!("CA file \"{}\" holds no PEM certificate", path.display()));
    }
    Ok(roots)
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        Some(
            Duration::from_secs(self.header("retry-after")?.trim().parse().ok()?)
                .min(MAX_RETRY_AFTER),
        )
    }

    /// The status and the start of the body, for a log. Servers sometimes echo what they were
    /// sent, so the request's `secrets` are blanked.
    pub fn describe(&self, provider: &str, secrets: &[&Secret]) -> String {
        let mut body = String::from_utf8_lossy(&self.body).into_owned();
        for secret in secrets {
            body = secret.blank_in(&body);
        }
        let words: Vec<_> = body.split_whitespace().take(100).collect();
        one_line(&format!("{provider} answered {}: {}", self.status, words.join(" ")))
    }

    /// For a reply that the provider's client has no meaning of its own for.
    pub fn error(&self, provider: &str, secrets: &[&Secret]) -> CallError {
        CallError::from_status(self.status, self.retry_after(), self.describe(provider, secrets))
    }
}
