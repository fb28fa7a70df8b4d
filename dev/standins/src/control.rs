//! The routes that belong to no provider, the page apart: `/state` and `/control/`.

use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Effect, Fault, Provider, Reply, Route,
    http::{Answer, Request},
    page,
    world::World,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LatencyOrder {
    provider: Provider,
    ms: u64,
    per_event_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceOrder {
    student: String,
    channel: String,
    /// A browser's `applicationServerKey`, if not the sandbox's.
    key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum EffectOrder {
    Status(u16),
    DelayMs(u64),
    Hang,
    HangAfter,
    DropBefore,
    DropAfter,
    RubbishBefore,
    RubbishAfter,
    Trickle,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FaultOrder {
    provider: Provider,
    effect: EffectOrder,
    #[serde(default)]
    body: String,
    route: Option<Route>,
    times: Option<u64>,
    probability: Option<f64>,
    #[serde(default)]
    seed: u64,
}

impl FaultOrder {
    fn fault(self) -> Answer<Fault> {
        let effect = match self.effect {
            EffectOrder::Status(status @ 200..600) => Reply::new(status, self.body).into(),
            EffectOrder::Status(status) => {
                return Err(refuse(format!("status {status} is not in 200 to 599")));
            }
            EffectOrder::DelayMs(ms) => Effect::Delay(Duration::from_millis(ms)),
            EffectOrder::Hang => Effect::Hang,
            EffectOrder::HangAfter => Effect::HangAfter,
            EffectOrder::DropBefore => Effect::DropBefore,
            EffectOrder::DropAfter => Effect::DropAfter,
            EffectOrder::RubbishBefore => Effect::RubbishBefore,
            EffectOrder::RubbishAfter => Effect::RubbishAfter,
            EffectOrder::Trickle => Effect::Trickle,
        };
        let fault = Fault::new(self.provider, effect)
            .times(self.times.unwrap_or(u64::MAX))
            .probability(self.probability.unwrap_or(1.0), self.seed);
        Ok(match self.route {
            Some(route) => fault.route(route),
            None => fault,
        })
    }
}

fn refuse(why: String) -> Reply {
    Reply::json(400, &json!({"error": why}))
}

/// Demanding the JSON media type also keeps other sites' forms from posting here.
fn order<T: DeserializeOwned>(request: &Request) -> Answer<T> {
    request.json().map_err(refuse)
}

pub(crate) fn answer(world: &World, request: &Request) -> Answer {
    let segments: Vec<&str> = request.segments.iter().map(String::as_str).collect();
    let body = match (request.method.as_str(), &segments[..]) {
        ("GET", ["favicon.ico"]) => return Ok(Reply::new(204, "")),
        ("GET", ["state"]) => {
            let crate::Counts { google, onesignal, .. } = world.counts();
            json!({
                "google": {
                    "calendars": google.calendars, "events": google.events,
                    "writes": google.writes, "requests": google.requests,
                },
                "onesignal": {
                    "calls": onesignal.calls, "deliveries": onesignal.deliveries,
                    "duplicates": onesignal.duplicates,
                },
            })
        }
        ("GET", ["control", "counts"]) => json!(world.counts()),
        ("GET", ["control", "violations"]) => json!(*world.journal.violations.lock()),
        ("GET", ["control", "students", id]) => {
            let (account, pushes) = (page::account_of(world, id), world.onesignal.deliveries(id));
            let pushes: Vec<_> = pushes.iter().map(AsRef::as_ref).collect();
            json!({
                "calendars": account.calendars(), "events": account.events(),
                "revoked": account.is_revoked(), "pushes": pushes, "received": world.received(id),
            })
        }
        ("GET", ["control", "mails"]) => json!(*world.mails.lock()),
        ("POST", ["control", "devices"]) => {
            let DeviceOrder { student, channel, key } = order(request)?;
            match channel.as_str() {
                "fcm" => world.fcm.register(student),
                "webpush" => {
                    let key = key.as_deref().unwrap_or(crate::VAPID_PUBLIC_KEY);
                    world.push_service.subscribe_with(student, key)
                }
                _ => return Err(refuse("channel must be fcm or webpush".into())),
            }
        }
        ("DELETE", ["control", "devices"]) => {
            let address: serde_json::Value = order(request)?;
            if !world.push_service.unsubscribe(&address)
                && !world.fcm.refuse(&address, "UNREGISTERED")
            {
                return Err(refuse("no device of the stand-ins has this address".into()));
            }
            json!({})
        }
        ("POST", ["control", "latency"]) => {
            let order: LatencyOrder = order(request)?;
            let mut latency = world.latency.lock();
            latency.per_request[order.provider as usize] = Duration::from_millis(order.ms);
            latency.per_event = order.per_event_ms.map_or(latency.per_event, Duration::from_millis);
            json!({})
        }
        ("POST", ["control", "consent"]) => {
            world.google.next_consent(order(request)?);
            json!({})
        }
        ("POST", ["control", "faults"]) => {
            world.script.add(order::<FaultOrder>(request)?.fault()?);
            json!({})
        }
        ("DELETE", ["control", "faults"]) => {
            world.script.clear(None);
            json!({})
        }
        (_, ["control", ..]) => return Err(Reply::json(404, &json!({"error": "no such control"}))),
        _ => return Err(Reply::new(404, "Not Found").violation("no provider has this route")),
    };
    Ok(Reply::json(200, &body))
}
