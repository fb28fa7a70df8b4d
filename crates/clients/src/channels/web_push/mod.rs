//! Web Push (RFC 8030), to the service that each browser's subscription names.

mod encryption;
mod services;
pub mod vapid;

use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::breaker::Health;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::device::{Address, Device, Hosts, key_bytes};
use attendrix_rules::retry::Failure;
use attendrix_rules::secrets::Secret;
use chrono::{TimeDelta, Utc};
use data_encoding::HEXLOWER;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::services::{Service, Services};
use self::vapid::VapidKey;
use super::devices::{Delivery, send_to_each};
use super::{Attempt, Channel, Parcel, data, fitted, tag, ttl};
use crate::CallError;
use crate::http::{Http, Reply, Request};

/// Half of the longest that a token may last, which allows for a clock that is hours off.
const TOKEN_LIFETIME: TimeDelta = TimeDelta::hours(12);
/// Apple asks for no more than one new token an hour.
const TOKEN_REUSE: TimeDelta = TimeDelta::hours(1);

pub struct WebPush {
    pub http: Http,
    pub key: VapidKey,
    pub contact: String,
    pub hosts: Hosts,
    /// Where a tap leads if the push's own link is not a web address.
    pub home_url: Option<String>,
    pub max_wait: Duration,
    pub services: Services,
}

impl Channel for WebPush {
    fn send(&self, Parcel { call, .. }: &Parcel, now: Instant) -> Attempt {
        let payload = self.payload(call);
        send_to_each(call, host_of, |device| self.send_to(device, call, &payload, now))
    }
}

impl WebPush {
    /// With a place to go, it is in the form that Safari shows with no service worker.
    fn payload(&self, call: &Call) -> String {
        let text = &call.content.text;
        let navigate = text.deep_link.iter().chain(&self.home_url);
        let navigate = navigate.into_iter().find(|url| url.starts_with("https://"));
        fitted(&text.body, encryption::MAX_PLAINTEXT_BYTES, |body| {
            let mut message = json!({"notification": {
                "title": text.title, "body": body, "tag": tag(call), "data": data(call),
            }});
            if let Some(url) = navigate {
                message["web_push"] = 8030.into();
                message["notification"]["navigate"] = url.as_str().into();
            }
            message.to_string()
        })
    }

    fn send_to(&self, device: &Device, call: &Call, payload: &str, now: Instant) -> Delivery {
        let Address::Subscription { endpoint, p256dh, auth } = &device.address else {
            return Delivery::Unusable("it is not a browser's subscription".into());
        };
        // The list of hosts may have changed since the device was added.
        let url = match self.hosts.check(endpoint.expose()) {
            Ok(url) => url,
            Err(why) => return Delivery::Unusable(why),
        };
        let origin = url.origin().ascii_serialization();
        let admit = |service: &mut Service| {
            let authorization = self.authorization(service, &origin, now)?;
            service.admit(now).map(|()| authorization)
        };
        let authorization = match self.services.with(&origin, admit) {
            Ok(authorization) => authorization,
            Err(failure) => return Delivery::Failed(failure, Health::Unknown),
        };
        let body = key_bytes(p256dh).zip(key_bytes(auth.expose()));
        let Some(body) =
            body.and_then(|(key, auth)| encryption::encrypt(payload.as_bytes(), &key, &auth).ok())
        else {
            self.services.with(&origin, Service::end_probe);
            return Delivery::Unusable("nothing can be encrypted for its keys".into());
        };
        let mut request = Request::post(url.as_str())
            .header("authorization", authorization.expose())
            .header("content-encoding", "aes128gcm")
            .header("content-type", "application/octet-stream")
            .header("ttl", ttl(call, now))
            .header("urgency", if call.content.urgent { "high" } else { "normal" });
        if call.content.collapses {
            // Apple refuses some lengths, and a type's name may be too long.
            let hash = Sha256::digest(&call.content.notification_type);
            request = request.header("topic", HEXLOWER.encode(&hash[..16]));
        }
        let name = format!("the push service at {}", url.host_str().unwrap_or_default());
        let path = Secret::new(&url[url::Position::BeforePath..][1..]);
        let reply = self.http.send(&name, request, Some(&body));
        let delivery = reply.map_or_else(Delivery::from, |reply| {
            let worked_at = || self.services.with(&origin, |service| service.worked_at());
            read(&reply, (call, device), worked_at, || {
                reply.describe(&name, &[&path, &authorization])
            })
        });
        self.services.with(&origin, |service| self.note(service, delivery))
    }

    fn authorization(
        &self,
        service: &mut Service,
        origin: &str,
        now: Instant,
    ) -> Result<Secret, Failure> {
        if let Some((header, _)) = service.authorization.as_ref().filter(|(_, until)| *until > now)
        {
            return Ok(header.clone());
        }
        let header = self.key.authorization(origin, &self.contact, now + TOKEN_LIFETIME);
        let header = header.ok_or_else(|| Failure::wait("no VAPID token could be signed"))?;
        service.authorization = Some((header.clone(), now + TOKEN_REUSE));
        Ok(header)
    }

    fn note(&self, service: &mut Service, delivery: Delivery) -> Delivery {
        let now = Utc::now();
        service.end_probe();
        match delivery {
            Delivery::Accepted => service.record(&Health::Up, now, self.max_wait),
            // That a service says no shows nothing of whether it takes our key.
            Delivery::Failed(failure, health) if health != Health::Up => {
                service.record(&health, now, self.max_wait);
                return Delivery::Failed(service.prolong(failure, now), health);
            }
            _ => {}
        }
        delivery
    }
}

fn host_of(device: &Device) -> Option<&str> {
    let Address::Subscription { endpoint, .. } = &device.address else { return None };
    endpoint.expose().split('/').nth(2)
}

fn read(
    reply: &Reply,
    sent: (&Call, &Device),
    worked_at: impl FnOnce() -> Option<Instant>,
    describe: impl Fn() -> String,
) -> Delivery {
    match reply.status {
        200..=299 => Delivery::Accepted,
        404 | 410 => Delivery::Dead(describe()),
        300..=399 | 401 | 403 | 405 => {
            Delivery::of_refusal(describe(), sent, worked_at(), Health::Refused(describe()))
        }
        // Microsoft's word for too many.
        406 => CallError::from_status(429, reply.retry_after(), describe()).into(),
        // Whether the channel's other services work says nothing of this one's 500.
        500 | 501 => CallError::Outage(describe()).into(),
        408 | 429 | 502..=599 => {
            CallError::from_status(reply.status, reply.retry_after(), describe()).into()
        }
        _ => CallError::Rejected(describe()).into(),
    }
}
