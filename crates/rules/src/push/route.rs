//! Which channel takes a push: the first in use that has an address for its student.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Catalogue;
use super::device::Device;
use super::group::MAX_RECIPIENTS;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    OneSignal,
    Fcm,
    WebPush,
    Webhook,
    Email,
}

impl ChannelKind {
    pub const ALL: [Self; 5] =
        [Self::OneSignal, Self::Fcm, Self::WebPush, Self::Webhook, Self::Email];
    /// In `attendrix.channels`, the log, `attendrix.providers` and the metrics.
    pub const NAMES: [&str; 5] = ["onesignal", "fcm", "webpush", "webhook", "email"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Reads names in any letter case, with commas or spaces between them. A repeat is left out.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let mut kinds = Vec::new();
        for word in crate::text::list_items(text) {
            let name = word.to_ascii_lowercase().replace(['-', '_'], "");
            let kind = Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
                let word = crate::text::cut(word, 50);
                format!("there is no channel \"{word}\"; use {}", Self::NAMES.join(", "))
            })?;
            kinds.extend(Some(kind).filter(|kind| !kinds.contains(kind)));
        }
        Ok(kinds)
    }

    /// How many students may share one call.
    pub fn most_recipients(self) -> usize {
        if self == Self::OneSignal { MAX_RECIPIENTS } else { 1 }
    }

    /// Whether the other side can tell a retry from a new push, and so drop it.
    pub fn has_idempotency_key(self) -> bool {
        matches!(self, Self::OneSignal | Self::Webhook)
    }
}

/// Where one student can be reached now: `attendrix_impl.addresses()`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Addresses {
    pub devices: Vec<Device>,
    /// None if they have none, or have unsubscribed.
    pub email: Option<String>,
    /// The app shows nobody's address at present, so their mail must wait for it.
    pub awaits_email: bool,
    /// For a webhook's variables.
    pub full_name: Option<String>,
}

pub struct Router<'a> {
    pub catalogue: &'a Catalogue,
    pub in_use: &'a [ChannelKind],
    pub addresses: HashMap<Uuid, Addresses>,
}

impl Router<'_> {
    /// The channels that may reach a student with a type, in order. Only a call shows whether
    /// OneSignal knows them, or whether a device is alive.
    pub fn route(
        &self,
        student: Uuid,
        notification_type: &str,
    ) -> impl Iterator<Item = ChannelKind> + Clone {
        let allowed = self.catalogue.types.get(notification_type).map(|kind| &kind.channels);
        let addresses = self.addresses.get(&student);
        self.in_use.iter().copied().filter(move |channel| {
            // A frozen push outlives its type.
            allowed.is_none_or(|allowed| allowed.contains(channel))
                && match (channel, addresses) {
                    (ChannelKind::OneSignal | ChannelKind::Webhook, _) => true,
                    (_, None) => false,
                    (ChannelKind::Email, Some(known)) => {
                        known.email.is_some() || known.awaits_email
                    }
                    (_, Some(known)) => known.devices.iter().any(|one| one.channel() == *channel),
                }
        })
    }

    /// What a call to this student by this channel is sent to.
    pub fn addresses_of(&self, student: Uuid, channel: Option<ChannelKind>) -> Addresses {
        let mut own = self.addresses.get(&student).cloned().unwrap_or_default();
        own.devices.retain(|device| Some(device.channel()) == channel);
        own
    }
}

#[cfg(test)]
mod tests {
    use super::ChannelKind::{self, Email, OneSignal, WebPush};

    #[test]
    fn a_list_is_read_as_it_is_typed() {
        for typed in [
            "webpush,onesignal,email",
            " WebPush, OneSignal , E-Mail, ",
            "web_push onesignal;email webpush",
            "{webpush,\"onesignal\",'email'}",
        ] {
            assert_eq!(ChannelKind::list(typed), Ok(vec![WebPush, OneSignal, Email]), "{typed}");
        }
        assert_eq!(ChannelKind::list(" "), Ok(vec![]));
        assert!(ChannelKind::list("email, sms").unwrap_err().contains("no channel \"sms\""));
    }
}
