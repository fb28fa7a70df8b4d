//! A device's address as an app or a browser gives it, and where a subscription may point.

use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::route::ChannelKind;
use crate::endpoint;
use crate::secrets::Secret;
use crate::text::{cut, list_items};

/// Tokens are under 200 characters, and Microsoft's endpoints, the longest, under 1,000.
const MAX_ADDRESS_BYTES: usize = 2048;

#[derive(Clone, Debug, Deserialize)]
pub struct Device {
    pub id: i64,
    /// Why it could not have its last push.
    pub refusal: Option<String>,
    #[serde(flatten)]
    pub address: Address,
}

/// As `attendrix_impl.device` stores it. Whoever has one can reach the device, so it is a secret.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Address {
    Subscription {
        endpoint: Secret,
        p256dh: String,
        auth: Secret,
    },
    Token {
        token: Secret,
    },
    /// A Firebase installation id, which FCM takes in place of a token.
    Installation {
        fid: Secret,
    },
}

impl Device {
    pub fn channel(&self) -> ChannelKind {
        match self.address {
            Address::Subscription { .. } => ChannelKind::WebPush,
            Address::Token { .. } | Address::Installation { .. } => ChannelKind::Fcm,
        }
    }
}

/// An address that has been checked, for `attendrix.add_device()` to store.
#[derive(Debug, PartialEq, Serialize)]
pub struct NewDevice {
    pub channel: ChannelKind,
    /// What makes it the same address as another.
    pub identity: String,
    /// The push service's host, which is no secret.
    pub service: Option<String>,
    pub address: Value,
}

impl NewDevice {
    /// No error quotes the address.
    pub fn read(channel: &str, given: &Value, hosts: &Hosts) -> Result<Self, String> {
        match ChannelKind::list(channel).as_deref() {
            Ok([ChannelKind::Fcm]) => Self::of_app(given),
            Ok([ChannelKind::WebPush]) => Self::of_browser(given, hosts),
            _ => Err(format!("channel must be fcm or webpush, but is \"{}\"", cut(channel, 50))),
        }
    }

    fn of_app(given: &Value) -> Result<Self, String> {
        let name =
            if given["fid"].is_null() || !given["token"].is_null() { "token" } else { "fid" };
        let identity = field(&given[name], name, "{\"token\": …}")?;
        if !identity.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("the address's {name} must be ASCII, with no spaces"));
        }
        let address = serde_json::json!({ name: identity });
        Ok(Self { channel: ChannelKind::Fcm, identity: identity.into(), service: None, address })
    }

    fn of_browser(given: &Value, hosts: &Hosts) -> Result<Self, String> {
        const FORM: &str = "what the browser's subscription.toJSON() gives";
        let url = hosts.check(field(&given["endpoint"], "endpoint", FORM)?)?;
        let key = |name: &str, bytes: usize| {
            let name_in_full = format!("keys.{name}");
            key_bytes(field(&given["keys"][name], &name_in_full, FORM)?)
                .filter(|key| key.len() == bytes)
                .ok_or_else(|| {
                    format!("the address's {name_in_full} must be {bytes} bytes in base64url")
                })
        };
        let (p256dh, auth) = (key("p256dh", 65)?, key("auth", 16)?);
        if p256::PublicKey::from_sec1_bytes(&p256dh).is_err() {
            return Err("the address's keys.p256dh is not a point of the curve P-256".into());
        }
        let [p256dh, auth] = [p256dh, auth].map(|key| BASE64URL_NOPAD.encode(&key));
        Ok(Self {
            channel: ChannelKind::WebPush,
            service: url.host_str().map(str::to_owned),
            address: serde_json::json!({"endpoint": url.as_str(), "p256dh": p256dh, "auth": auth}),
            identity: url.into(),
        })
    }
}

fn field<'a>(value: &'a Value, name: &str, form: &str) -> Result<&'a str, String> {
    match value.as_str().map(str::trim) {
        None | Some("") => Err(format!("the address has no text \"{name}\"; pass {form}")),
        Some(text) if text.len() > MAX_ADDRESS_BYTES => {
            Err(format!("the address's {name} is too long: the limit is {MAX_ADDRESS_BYTES} bytes"))
        }
        Some(text) => Ok(text),
    }
}

/// Base64 of either alphabet, padded or not.
pub fn key_bytes(text: &str) -> Option<Vec<u8>> {
    let text = text.trim_end_matches('=').replace('+', "-").replace('/', "_");
    BASE64URL_NOPAD.decode(text.as_bytes()).ok()
}

/// `attendrix.web_push_hosts`. A student supplies the endpoint, so it may name only these.
#[derive(Clone, Debug)]
pub struct Hosts(Vec<Allowed>);

#[derive(Clone, Debug)]
struct Allowed {
    host: String,
    /// Any host below this one, and not itself.
    is_parent: bool,
    port: u16,
}

impl Hosts {
    /// Reads entries such as `push.example.com`, `*.example.com` and `127.0.0.1:4010`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let entry = |item: &str| {
            let bare = item.split_once("://").map_or(item, |(_, rest)| rest);
            let (is_parent, bare) = bare.strip_prefix("*.").map_or((false, bare), |it| (true, it));
            let url = Url::parse(&format!("https://{bare}")).ok();
            let url =
                url.filter(|url| url.path() == "/" && !bare.contains(['*', '@', '?', '#']))?;
            Some(Allowed {
                host: url.host_str()?.into(),
                is_parent,
                port: url.port().unwrap_or(443),
            })
        };
        let read = |item| {
            entry(item).ok_or_else(|| format!("\"{item}\" is not HOST, *.HOST or HOST:PORT"))
        };
        list_items(text).map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn check(&self, address: &str) -> Result<Url, String> {
        let refuse = |why: String| format!("the endpoint is refused: {why}");
        endpoint::check(address).map_err(refuse)?;
        let mut url = Url::parse(address).map_err(|error| refuse(error.to_string()))?;
        url.set_fragment(None);
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let names = |allowed: &Allowed| match host.strip_suffix(&allowed.host) {
            Some(rest) if allowed.is_parent => rest.len() > 1 && rest.ends_with('.'),
            rest => rest == Some(""),
        };
        if self.0.iter().any(|allowed| allowed.port == port && names(allowed)) {
            Ok(url)
        } else {
            Err(refuse(format!("{}:{port} is not in attendrix.web_push_hosts", cut(host, 100))))
        }
    }
}

#[cfg(test)]
mod tests;
