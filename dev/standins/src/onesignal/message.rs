//! Reads and validates the body of a create call.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{OneSignal, Push, PushOutcome};
use crate::{
    ONESIGNAL_API_KEY, ONESIGNAL_APP_ID, Reply,
    http::{Answer, Request},
};

/// The lower of the two published limits.
const MAX_RECIPIENTS: usize = 2000;
const MAX_DATA: usize = 2048;
const MAX_PAYLOAD: usize = 4096;
const MAX_TTL: u32 = 2_419_200;
const ACCESS_DENIED: &str = "Access denied.  Please include an 'Authorization: ...' header with a valid API key \
    (https://documentation.onesignal.com/docs/en/keys-and-ids#api-keys).";

type Texts = BTreeMap<String, String>;

/// OneSignal ignores a misspelt field. Refusing it is what lets a test notice.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Body {
    app_id: String,
    include_aliases: Option<BTreeMap<String, Vec<String>>>,
    include_subscription_ids: Option<Vec<String>>,
    target_channel: Option<String>,
    contents: Texts,
    headings: Texts,
    subtitle: Texts,
    data: Option<Map<String, Value>>,
    url: Option<String>,
    app_url: Option<String>,
    web_url: Option<String>,
    big_picture: Option<String>,
    ios_attachments: Texts,
    small_icon: Option<String>,
    android_channel_id: Option<String>,
    existing_android_channel_id: Option<String>,
    collapse_id: Option<String>,
    ttl: Option<u32>,
    priority: Option<u8>,
    ios_interruption_level: Option<String>,
    send_after: Option<chrono::DateTime<chrono::Utc>>,
    name: Option<String>,
    #[serde(rename = "enable_frequency_cap")]
    _enable_frequency_cap: Option<bool>,
    idempotency_key: Option<String>,
}

pub(super) struct Call {
    pub push: Push,
    pub key: Option<Uuid>,
    pub dashboard_channel: Option<String>,
    /// A mistake that OneSignal accepts without a word.
    pub violation: Option<String>,
}

fn malformed(why: &str) -> Reply {
    OneSignal::error(400, why).violation(why)
}

fn require(holds: bool, why: &str) -> Answer<()> {
    if holds { Ok(()) } else { Err(malformed(why)) }
}

fn uuid(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text).ok().filter(|_| text.len() == 36)
}

/// Whether any user can have this external id.
pub(super) fn is_assignable(id: &str) -> bool {
    const RESERVED: [&str; 18] = [
        "NA",
        "NULL",
        "null",
        "none",
        "not set",
        "unknown",
        "undefined",
        "0",
        "1",
        "-1",
        "NaN",
        "00000000-0000-0000-0000-000000000000",
        "-",
        "ok",
        "all",
        "123ABC",
        "UNQUALIFIED",
        "INVALID_USER",
    ];
    (1..=128).contains(&id.len())
        && !id.contains(|c: char| {
            matches!(c, '/' | '?' | '#' | '&' | '=') || c.is_whitespace() || c.is_control()
        })
        && !id.contains("..")
        && !RESERVED.contains(&id)
}

pub(super) fn read(request: &Request) -> Answer<Call> {
    match request.header("authorization").and_then(|value| value.strip_prefix("Key ")) {
        Some(ONESIGNAL_API_KEY) => {}
        Some(_) => return Err(OneSignal::error(403, ACCESS_DENIED)),
        None => {
            return Err(
                OneSignal::error(401, ACCESS_DENIED).violation("no `Authorization: Key` header")
            );
        }
    }
    let mut body: Body =
        request.json().map_err(|why| malformed(&format!("Request is malformed: {why}")))?;
    // A wrong app id is the operator's mistake, not the client's.
    if uuid(&body.app_id).is_none() {
        let refusal =
            OneSignal::error(400, "Request is malformed: Failed to parse app_id from request");
        return Err(if body.app_id.is_empty() { refusal.violation("no app_id") } else { refusal });
    }
    if body.app_id != ONESIGNAL_APP_ID {
        return Err(OneSignal::error(403, ACCESS_DENIED));
    }
    body.check_targets()?;
    body.check_content()?;
    let key = body.idempotency_key.as_deref().map(|key| {
        let is_rfc = |key: &Uuid| {
            key.get_variant() == uuid::Variant::RFC4122 && (1..=8).contains(&key.get_version_num())
        };
        uuid(key)
            .filter(is_rfc)
            .ok_or_else(|| malformed("idempotency_key must be an RFC 9562 UUID"))
    });

    Ok(Call {
        key: key.transpose()?,
        violation: body.silent_mistake(),
        dashboard_channel: body.android_channel_id.clone(),
        push: Push {
            arrived: request.arrived,
            recipients: body
                .include_aliases
                .and_then(|mut labels| labels.remove("external_id"))
                .unwrap_or_default(),
            title: body.headings.remove("en").unwrap_or_default(),
            body: body.contents.remove("en").unwrap_or_default(),
            url: body.app_url.or(body.url).or(body.web_url),
            data: body.data.map_or(Value::Null, Value::Object),
            ttl: body.ttl,
            priority: body.priority,
            collapse_id: body.collapse_id,
            key: body.idempotency_key,
            image: body.big_picture,
            channel: body.android_channel_id.or(body.existing_android_channel_id),
            outcome: PushOutcome::Created,
        },
    })
}

impl Body {
    fn check_targets(&self) -> Answer<()> {
        let count = match (&self.include_aliases, &self.include_subscription_ids) {
            (Some(_), Some(_)) => {
                return Err(malformed("Aliases and subscription ids cannot be mixed"));
            }
            (Some(labels), None) => {
                require(
                    self.target_channel.as_deref() == Some("push"),
                    "include_aliases needs target_channel push",
                )?;
                labels.values().map(Vec::len).sum()
            }
            (None, Some(ids)) if ids.iter().all(|id| uuid(id).is_some()) => ids.len(),
            (None, Some(ids)) => {
                let why = "Incorrect subscription_id format in include_subscription_ids (not a valid UUID):";
                return Err(malformed(&format!("{why} {}", ids.join(", "))));
            }
            (None, None) => 0,
        };
        let nobody = "You must include which players, segments, or tags you wish to send this notification to.";
        require(count > 0, nobody)?;
        require(count <= MAX_RECIPIENTS, "A call takes at most 2000 recipients")
    }

    fn check_content(&self) -> Answer<()> {
        let english = self.contents.get("en").is_some_and(|text| !text.trim().is_empty());
        require(english, "Message Notifications must have English language content")?;
        let same_languages =
            self.headings.is_empty() || self.headings.keys().eq(self.contents.keys());
        require(same_languages, "headings must have the same languages as contents")?;

        let data = self
            .data
            .as_ref()
            .map_or(0, |data| serde_json::to_vec(data).map_or(0, |bytes| bytes.len()));
        require(data <= MAX_DATA, "Data Data must be no more than 2048 bytes long")?;
        let shown = [&self.headings, &self.subtitle, &self.contents]
            .into_iter()
            .filter_map(|texts| texts.get("en"));
        let payload = data + shown.chain(self.addresses()).map(String::len).sum::<usize>();
        require(payload <= MAX_PAYLOAD, "The push is larger than the 4 KB that phones accept")?;

        let alone = self.url.is_none() || (self.app_url.is_none() && self.web_url.is_none());
        require(alone, "url must be left out when app_url or web_url is set")?;
        let https = self.url.iter().chain(&self.web_url).all(|url| url.starts_with("https://"));
        require(https, "url and web_url must be https addresses")?;
        require(
            self.app_url.iter().all(|url| url.contains("://")),
            "app_url must begin with a scheme",
        )?;
        require(
            self.small_icon.iter().all(|icon| !icon.contains("://")),
            "small_icon is a resource name, not a URL",
        )?;

        require(self.ttl.is_none_or(|ttl| ttl <= MAX_TTL), "ttl must be between 0 and 2419200")?;
        require(matches!(self.priority, None | Some(5 | 10)), "priority must be 5 or 10")?;
        require(
            self.collapse_id.iter().all(|id| id.len() <= 64),
            "collapse_id must be at most 64 bytes",
        )?;
        require(
            self.name.iter().all(|name| name.chars().count() <= 128),
            "name must be at most 128 characters",
        )?;
        let level = self.ios_interruption_level.as_deref();
        let known =
            matches!(level, None | Some("active" | "passive" | "time_sensitive" | "critical"));
        require(known, "ios_interruption_level is not a known level")?;
        let soon = self.send_after.is_none_or(|at| (at - chrono::Utc::now()).num_days() < 30);
        require(soon, "send_after must be at most 30 days ahead")
    }

    fn addresses(&self) -> impl Iterator<Item = &String> {
        [&self.url, &self.app_url, &self.web_url, &self.big_picture].into_iter().flatten()
    }

    fn silent_mistake(&self) -> Option<String> {
        let texts = [&self.headings, &self.subtitle, &self.contents, &self.ios_attachments];
        let mut evaluated = texts.into_iter().flat_map(Texts::values).chain(self.addresses());
        if let Some(text) = evaluated.find(|text| text.contains("{{") || text.contains("{%")) {
            return Some(format!("Liquid syntax in an evaluated field: {text:?}"));
        }
        let label = self
            .include_aliases
            .iter()
            .flat_map(BTreeMap::keys)
            .find(|label| *label != "external_id")?;
        Some(format!("the alias label {label:?} matches nobody"))
    }
}
