//! The bytes of a path or an address.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use attendrix_import::{File, Kind, Problem, limits};
use url::Url;

use crate::progress::Progress;

const TIMEOUT: Duration = Duration::from_secs(120);

pub fn file(kind: Kind, given: &str, progress: &Progress) -> Result<File, Problem> {
    let (place, part) = match given.rsplit_once('#') {
        // Google's links to a sheet end in #gid=0.
        Some((place, part)) if !Path::new(given).exists() => {
            (place, Some(part.to_owned()).filter(|part| !part.contains('=') && !part.is_empty()))
        }
        _ => (given, None),
    };
    let address = Url::parse(&place.replacen("webcal://", "https://", 1)).ok();
    let address = address.filter(|url| ["http", "https"].contains(&url.scheme()));
    // The rest of a calendar's address is often its only secret.
    let name = address
        .as_ref()
        .map_or(place.to_owned(), |url| format!("{}/…", url.origin().ascii_serialization()));
    progress.step(format!("reading {name}"));
    let bytes = match &address {
        Some(url) => download(url),
        None => std::fs::File::open(place).and_then(read_to_limit).map_err(Into::into),
    };
    let bytes =
        bytes.map_err(|why| Problem::in_file(&name, format!("it cannot be read: {why}")))?;
    Ok(File { kind, name, part, bytes })
}

/// One byte more than the limit, which the reader then refuses.
fn read_to_limit(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn download(url: &Url) -> Result<Vec<u8>> {
    let roots = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let agent = ureq::Agent::config_builder()
        .tls_config(attendrix_clients::http::tls(roots.as_deref()).map_err(|why| anyhow!(why))?)
        .timeout_global(Some(TIMEOUT))
        .https_only(url.scheme() == "https")
        .user_agent(concat!("attendrix/", env!("CARGO_PKG_VERSION")))
        .build()
        .new_agent();
    let reply = agent.get(url.as_str()).call().map_err(|error| match error {
        ureq::Error::StatusCode(status) => anyhow!("the server answered {status}"),
        // These quote the address.
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => {
            anyhow!("it leads to an address that is malformed, or is not https")
        }
        error => error.into(),
    })?;
    Ok(read_to_limit(reply.into_body().into_reader())?)
}
