//! Which addresses may be sent credentials.

use url::{Host, Url};

/// Accepts https, or http to this machine.
pub fn check(address: &str) -> Result<(), String> {
    let url = Url::parse(address).map_err(|error| format!("not a URL: {error}"))?;
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    };
    if !url.username().is_empty() || url.password().is_some() {
        Err("a URL must not hold credentials".into())
    } else if url.scheme() == "https" || (url.scheme() == "http" && loopback) {
        Ok(())
    } else {
        Err("a URL must be https, or http to a loopback address".into())
    }
}
