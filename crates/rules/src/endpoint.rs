//! Which addresses may be sent credentials.

use url::{Host, Url};

/// Accepts https, or http to this machine.
pub fn check(address: &str) -> Result<(), String> {
    let url = Url::parse(address).map_err(|error| format!("not a URL: {error}"))?;
    // This parser mends what the HTTP client's does not, so the two could see different hosts.
    let after_scheme = address.split_once("://").map(|(_, rest)| rest);
    if after_scheme.is_none_or(|rest| rest.starts_with('/'))
        || !address.chars().all(|c| c.is_ascii_graphic() && c != '\\')
    {
        return Err("not a URL such as https://example.com, in ASCII and without spaces".into());
    }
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

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn https_and_plain_http_to_loopback_are_accepted() {
        for address in [
            "https://api.example.com",
            "HTTPS://API.EXAMPLE.COM:8443/v1/?a=b",
            "http://localhost:4010",
            "http://LOCALHOST",
            "http://127.0.0.2:4010/",
            "http://[::1]:4010",
        ] {
            assert_eq!(check(address), Ok(()), "{address}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        for (address, reason) in [
            ("http://api.example.com", "must be https"),
            ("http://192.0.2.1", "must be https"),
            ("http://localhost.example.com", "must be https"),
            ("http://127.0.0.1.example.com", "must be https"),
            ("ftp://localhost", "must be https"),
            ("https://user:word@api.example.com", "credentials"),
            ("http://localhost@api.example.com", "credentials"),
            ("api.example.com", "not a URL"),
            ("localhost:4010", "not a URL"),
            ("https:/api.example.com", "not a URL"),
            ("https:///api.example.com", "not a URL"),
            ("https://api.example.com/my path", "not a URL"),
            ("http://localhost\\@api.example.com", "not a URL"),
        ] {
            let refusal = check(address).unwrap_err();
            assert!(refusal.contains(reason), "{address}: {refusal}");
        }
    }
}
