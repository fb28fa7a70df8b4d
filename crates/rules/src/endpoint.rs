//! Which addresses may be sent credentials.

use url::{Host, Url};

/// Accepts https, or http to this machine.
pub fn check(address: &str) -> Result<(), String> {
    let url = Url::parse(address).map_err(|error| format!("not a URL: {error}"))?;
    // This parser fixes what the HTTP client's does not, so the two could see different hosts.
    let after_scheme = address.split_once("://").map(|(_, rest)| rest);
    if after_scheme.is_none_or(|rest| rest.starts_with('/'))
        || !address.chars().all(|c| c.is_ascii_graphic() && c != '\\')
    {
        return Err("not a URL such as https://example.com, in ASCII and without spaces".into());
    }
    let loopback = url.host().is_some_and(|host| is_loopback(&host));
    if !url.username().is_empty() || url.password().is_some() {
        Err("a URL must not hold credentials".into())
    } else if url.scheme() == "https" || (url.scheme() == "http" && loopback) {
        Ok(())
    } else {
        Err("a URL must be https, or http to a loopback address".into())
    }
}

#[derive(Debug, PartialEq)]
pub struct MailServer {
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    pub security: Security,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Security {
    Tls,
    /// Required, not just tried.
    StartTls,
    Plain,
}

/// Reads `smtps://HOST` or `smtp://HOST`. The latter is plain only to this machine, and not even
/// there with `?tls=required`.
pub fn mail_server(address: &str) -> Result<MailServer, String> {
    let shape = || "not a URL such as smtps://mail.example.edu or smtp://mail.example.edu:587";
    let url = Url::parse(address).map_err(|_| shape())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL must not hold credentials; put them in the secrets file".into());
    }
    let host = url.host_str().and_then(|host| Host::parse(host).ok()).ok_or_else(shape)?;
    let (security, port) = match (url.scheme(), url.path(), url.query()) {
        ("smtps", "" | "/", None) => (Security::Tls, 465),
        ("smtp", "" | "/", None) if is_loopback(&host) => (Security::Plain, 25),
        ("smtp", "" | "/", None | Some("tls=required")) => (Security::StartTls, 587),
        _ => return Err(shape().into()),
    };
    let host = host.to_string().trim_matches(['[', ']']).to_owned();
    Ok(MailServer { host, port: url.port().unwrap_or(port), security })
}

fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(ip) => ip.is_loopback(),
        Host::Ipv6(ip) => ip.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use super::{MailServer, Security, check, mail_server};

    #[test]
    fn mail_is_encrypted_unless_it_stays_on_this_machine() {
        for (address, host, port, security) in [
            ("smtps://Mail.Example.edu", "mail.example.edu", 465, Security::Tls),
            ("SMTP://mail.example.edu/", "mail.example.edu", 587, Security::StartTls),
            ("smtp://localhost.example.edu:25", "localhost.example.edu", 25, Security::StartTls),
            ("smtp://LOCALHOST", "localhost", 25, Security::Plain),
            ("smtp://[::1]:2525", "::1", 2525, Security::Plain),
            ("smtp://127.0.0.1?tls=required", "127.0.0.1", 587, Security::StartTls),
        ] {
            assert_eq!(mail_server(address), Ok(MailServer { host: host.into(), port, security }));
        }
        for address in ["mail.example.edu:587", "smtp://", "smtp://a:b@c", "smtp://c?tls=none"] {
            assert!(mail_server(address).is_err(), "{address}");
        }
    }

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
