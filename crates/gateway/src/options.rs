//! The command line. Secrets come from the environment or a file, since arguments show in `ps`.

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use attendrix_rules::endpoint;
use clap::builder::BoolishValueParser;
use url::Url;

use crate::paths;

pub const DATABASE_URL: &str = "GATEWAY_DATABASE_URL";
pub const JWT_SECRET: &str = "GATEWAY_JWT_SECRET";
pub const OIDC_CLIENT_SECRET: &str = "GATEWAY_OIDC_CLIENT_SECRET";

#[derive(clap::Parser)]
#[command(
    version,
    about,
    after_help = "Secrets are never arguments. Set GATEWAY_DATABASE_URL, GATEWAY_JWT_SECRET and \
                  GATEWAY_OIDC_CLIENT_SECRET, or name files that hold them."
)]
pub struct Options {
    /// The address to serve plain HTTP on
    #[arg(long, env = "GATEWAY_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8787")]
    pub listen: SocketAddr,

    /// A second address that serves /metrics, with no authentication
    #[arg(long, env = "GATEWAY_METRICS_LISTEN", value_name = "IP:PORT")]
    pub metrics_listen: Option<SocketAddr>,

    /// The gateway's address as calendar apps reach it; without it, no feed can be made
    #[arg(long, env = "GATEWAY_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,

    /// Serve the pages of students, teachers and the office; no JWT key is then needed
    #[arg(long, env = "GATEWAY_PAGES", value_parser = BoolishValueParser::new())]
    pub pages: bool,

    /// The OpenID Connect provider that the pages offer to sign in with
    #[arg(long, env = "GATEWAY_OIDC_ISSUER", value_name = "URL", value_parser = trusted_url)]
    #[arg(requires = "oidc_client_id")]
    pub oidc_issuer: Option<String>,

    /// The client that is registered there, with PUBLIC_URL/sign-in/oidc/back as its redirect URI
    #[arg(long, env = "GATEWAY_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    pub oidc_client_id: Option<String>,

    /// A file that holds that client's secret, in place of GATEWAY_OIDC_CLIENT_SECRET
    #[arg(long, env = "GATEWAY_OIDC_CLIENT_SECRET_FILE", value_name = "FILE")]
    pub oidc_client_secret_file: Option<PathBuf>,

    /// PEM certificates to trust for that provider, in place of the public authorities
    #[arg(long, env = "GATEWAY_OIDC_CA_FILE", value_name = "FILE", requires = "oidc_issuer")]
    pub oidc_ca_file: Option<PathBuf>,

    /// Believe an address that comes with no email_verified, from a provider where only the college sets it
    #[arg(long, env = "GATEWAY_OIDC_ASSUME_VERIFIED", value_parser = BoolishValueParser::new())]
    pub oidc_assume_verified: bool,

    /// An origin of the web app, allowed by CORS and as a landing address (repeat, or use commas)
    #[arg(long = "origin", env = "GATEWAY_ORIGINS", value_name = "ORIGIN")]
    #[arg(value_delimiter = ',', value_parser = origin)]
    pub origins: Vec<String>,

    /// The path of attendrix.google_redirect_uri
    #[arg(long, env = "GATEWAY_CALLBACK_PATH", value_name = "PATH", value_parser = callback_path)]
    #[arg(default_value = "/functions/v1/google-calendar-callback")]
    pub callback_path: String,

    /// A file that holds the connection string, in place of GATEWAY_DATABASE_URL
    #[arg(long, env = "GATEWAY_DATABASE_URL_FILE", value_name = "FILE")]
    pub database_url_file: Option<PathBuf>,

    /// PEM certificates to trust for the database, in place of the public authorities
    #[arg(long, env = "GATEWAY_DATABASE_CA_FILE", value_name = "FILE")]
    pub database_ca_file: Option<PathBuf>,

    /// The most connections to the database
    #[arg(long, env = "GATEWAY_POOL_SIZE", value_name = "N", default_value = "8")]
    pub pool_size: NonZeroU16,

    /// A file that holds the HS256 secret, in place of GATEWAY_JWT_SECRET
    #[arg(long, env = "GATEWAY_JWT_SECRET_FILE", value_name = "FILE")]
    pub jwt_secret_file: Option<PathBuf>,

    /// A JSON Web Key Set to verify tokens with; SIGHUP reads it again
    #[arg(long, env = "GATEWAY_JWKS_FILE", value_name = "FILE")]
    pub jwks_file: Option<PathBuf>,

    /// An address that publishes a JSON Web Key Set; its keys are cached, and followed as they change
    #[arg(long, env = "GATEWAY_JWKS_URL", value_name = "URL", value_parser = trusted_url)]
    pub jwks_url: Option<String>,

    /// How often that address is read again, and so how long a withdrawn key is still believed
    #[arg(long, env = "GATEWAY_JWKS_REFRESH", value_name = "TIME", default_value = "5m")]
    #[arg(value_parser = duration)]
    pub jwks_refresh: Duration,

    /// PEM certificates to trust for that address, in place of the public authorities
    #[arg(long, env = "GATEWAY_JWKS_CA_FILE", value_name = "FILE", requires = "jwks_url")]
    pub jwks_ca_file: Option<PathBuf>,

    /// The `aud` that a token must have
    #[arg(long, env = "GATEWAY_JWT_AUDIENCE", value_name = "AUD", default_value = "authenticated")]
    pub jwt_audience: String,

    /// The `role` that a token must have
    #[arg(long, env = "GATEWAY_JWT_ROLE", value_name = "ROLE", default_value = "authenticated")]
    pub jwt_role: String,

    /// The `iss` that a token must have; any, if not given
    #[arg(long, env = "GATEWAY_JWT_ISSUER", value_name = "ISS")]
    pub jwt_issuer: Option<String>,

    /// Requests a minute for one student, and for one feed
    #[arg(long, env = "GATEWAY_STUDENT_RATE", value_name = "N", default_value = "30")]
    pub student_rate: NonZeroU32,

    /// Requests a minute under /me/ for one student, and as many pages for one browser
    #[arg(long, env = "GATEWAY_ME_RATE", value_name = "N", default_value = "120")]
    pub me_rate: NonZeroU32,

    /// Callbacks a minute from one network address, and as many feed requests
    #[arg(long, env = "GATEWAY_ADDRESS_RATE", value_name = "N", default_value = "3000")]
    pub address_rate: NonZeroU32,

    /// How many proxies in front add to X-Forwarded-For; with 0 the header is ignored
    #[arg(long, env = "GATEWAY_PROXY_HOPS", value_name = "N", default_value = "0")]
    pub proxy_hops: u8,

    /// The most open HTTP connections; more wait their turn
    #[arg(long, env = "GATEWAY_MAX_CONNECTIONS", value_name = "N", default_value = "900")]
    pub max_connections: NonZeroU16,

    /// The time limit for a request's headers, its body, a call to the database, and a feed
    #[arg(long, env = "GATEWAY_TIMEOUT", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = duration)]
    pub timeout: Duration,

    /// How long Google's callback waits for the worker to finish connecting
    #[arg(long, env = "GATEWAY_CONNECT_WAIT", value_name = "TIME", default_value = "20s")]
    #[arg(value_parser = duration)]
    pub connect_wait: Duration,
}

fn web_url(text: &str) -> Result<Url> {
    const FORM: &str = "expected an address like https://app.example.edu";
    let url = Url::parse(text.trim()).context(FORM)?;
    ensure!(matches!(url.scheme(), "http" | "https"), FORM);
    let bare = url.username().is_empty() && url.password().is_none();
    ensure!(bare && url.query().is_none() && url.fragment().is_none(), FORM);
    Ok(url)
}

/// Whoever could change the reply on its way could sign in as anyone.
fn trusted_url(text: &str) -> Result<String, String> {
    endpoint::check(text.trim()).map(|()| text.trim().to_owned())
}

/// In the form that a browser sends: lower case, with no default port and no final slash.
fn origin(text: &str) -> Result<String> {
    let url = web_url(text)?;
    ensure!(url.path() == "/", "an origin has no path");
    ensure!(!text.contains('*'), "wildcards are not supported; name each origin");
    Ok(url.origin().ascii_serialization())
}

fn callback_path(text: &str) -> Result<String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
    ensure!(text.starts_with('/') && text.chars().all(plain), "expected a path like /google/back");
    ensure!(!paths::is_taken(text), "another route has this path");
    Ok(text.to_owned())
}

fn duration(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(!time.is_zero() && time <= Duration::from_secs(600), "must be above 0 and at most 10m");
    Ok(time)
}
