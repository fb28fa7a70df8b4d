//! OneSignal's `POST /notifications`, and the phones behind it.

mod message;

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    OneSignalCounts, Received, Reply,
    http::{Request, Window},
};

/// One well-formed call that no fault kept from being applied.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Push {
    #[serde(skip)]
    pub arrived: SystemTime,
    /// External ids, as sent.
    pub recipients: Vec<String>,
    pub title: String,
    pub body: String,
    /// `app_url`, or else `url` or `web_url`.
    pub url: Option<String>,
    /// Null if there was none.
    pub data: Value,
    pub ttl: Option<u32>,
    pub priority: Option<u8>,
    pub collapse_id: Option<String>,
    /// The idempotency key.
    pub key: Option<String>,
    /// `big_picture`.
    pub image: Option<String>,
    /// `android_channel_id`, or else `existing_android_channel_id`.
    pub channel: Option<String>,
    pub outcome: PushOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PushOutcome {
    Created,
    Replayed,
    NobodySubscribed,
    RateLimited,
}

impl Push {
    /// What another channel has brought, in the same form.
    pub fn of(received: &Received) -> Self {
        Self {
            arrived: received.arrived,
            recipients: Vec::new(),
            title: received.title.clone(),
            body: received.body.clone(),
            url: received.data["deep_link"].as_str().map(Into::into),
            data: json!({"type": received.kind, "id": received.data["id"]}),
            ttl: None,
            priority: None,
            collapse_id: None,
            key: received
                .tag
                .trim_start_matches("msg_")
                .parse()
                .ok()
                .map(|key: Uuid| key.to_string()),
            image: None,
            channel: None,
            outcome: PushOutcome::Created,
        }
    }

    fn content(&self) -> (&str, &str, &Option<String>, &Value) {
        (&self.title, &self.body, &self.url, &self.data)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unsubscribed {
    Wholly,
    Partly,
}

#[derive(Default)]
struct Records {
    calls: Vec<Arc<Push>>,
    inboxes: HashMap<String, Vec<Arc<Push>>>,
    /// The first call under each key, and its reply.
    keys: HashMap<Uuid, (Arc<Push>, bytes::Bytes)>,
    /// Hashes of user and content, so that finding a duplicate does not read the inbox.
    seen: HashSet<u64>,
    hasher: RandomState,
}

#[derive(Default)]
struct State {
    records: Records,
    unsubscribed: HashMap<String, Unsubscribed>,
    channels: HashSet<String>,
    rate_limit: Option<usize>,
    window: Window,
    counts: OneSignalCounts,
}

/// Every external id is a subscribed user until told otherwise.
#[derive(Default)]
pub struct OneSignal {
    state: Mutex<State>,
}

impl OneSignal {
    /// Oldest first, replays included.
    pub fn calls(&self) -> Vec<Arc<Push>> {
        self.state.lock().records.calls.clone()
    }

    /// What reached this user's phone, oldest first.
    pub fn deliveries(&self, external_id: impl ToString) -> Vec<Arc<Push>> {
        self.state.lock().records.inboxes.get(&external_id.to_string()).cloned().unwrap_or_default()
    }

    /// The users that anything has reached, sorted.
    pub fn users(&self) -> Vec<String> {
        let mut users: Vec<String> = self.state.lock().records.inboxes.keys().cloned().collect();
        users.sort();
        users
    }

    /// Nothing reaches this user, and replies list them under `invalid_aliases`.
    pub fn unsubscribe(&self, external_id: impl ToString) {
        self.state.lock().unsubscribed.insert(external_id.to_string(), Unsubscribed::Wholly);
    }

    /// Two of the user's devices are unsubscribed, so replies list them twice; a third is reached.
    pub fn unsubscribe_partly(&self, external_id: impl ToString) {
        self.state.lock().unsubscribed.insert(external_id.to_string(), Unsubscribed::Partly);
    }

    pub fn resubscribe(&self, external_id: impl ToString) {
        self.state.lock().unsubscribed.remove(&external_id.to_string());
    }

    /// Makes an `android_channel_id` known; any other is refused.
    pub fn add_channel(&self, id: impl ToString) {
        self.state.lock().channels.insert(id.to_string());
    }

    /// Calls a second, above which the answer is 429 with `Retry-After`.
    pub fn set_rate_limit(&self, per_second: Option<usize>) {
        self.state.lock().rate_limit = per_second;
    }

    /// Frees the calls, deliveries and keys, as between a benchmark's rounds. Counts carry on.
    pub fn forget(&self) {
        self.state.lock().records = Records::default();
    }

    /// An error in OneSignal's shape, for fault scripts.
    pub fn error(status: u16, text: &str) -> Reply {
        Reply::json(status, &json!({"errors": [text]}))
    }

    pub fn too_many_requests(retry_after_seconds: u64) -> Reply {
        Self::error(429, "API rate limit exceeded").header("retry-after", retry_after_seconds)
    }

    pub(crate) fn counts(&self) -> OneSignalCounts {
        self.state.lock().counts
    }

    pub(crate) fn concerns(request: &Request, external_id: &str) -> bool {
        message::read(request)
            .is_ok_and(|call| call.push.recipients.iter().any(|id| id == external_id))
    }

    pub(crate) fn answer(&self, request: &Request) -> Reply {
        match message::read(request) {
            Ok(mut call) => {
                let violation = call.violation.take();
                let mut reply = self.state.lock().send(call);
                reply.violation = reply.violation.or(violation);
                reply
            }
            Err(refusal) => refusal,
        }
    }
}

impl State {
    fn send(&mut self, call: message::Call) -> Reply {
        let message::Call { push, key, dashboard_channel, .. } = call;
        if let Some(limit) = self.rate_limit {
            if !self.window.has_room(1, limit, Duration::from_secs(1)) {
                self.counts.rate_limited += 1;
                self.keep(push, PushOutcome::RateLimited);
                return OneSignal::too_many_requests(1);
            }
            self.window.spend(1);
        }
        if let Some((first, body)) = key.and_then(|key| self.records.keys.get(&key)) {
            let mut reply =
                Reply::json_bytes(200, body.clone()).header("idempotent-replayed", "true");
            if first.recipients != push.recipients || first.content() != push.content() {
                reply = reply
                    .violation("an idempotency key was replayed with other recipients or text");
            }
            self.counts.replays += 1;
            self.keep(push, PushOutcome::Replayed);
            return reply;
        }
        if dashboard_channel.is_some_and(|id| !self.channels.contains(&id)) {
            return OneSignal::error(400, "Could not find android_channel_id");
        }
        if !push.recipients.iter().any(|id| self.reaches(id)) {
            self.keep(push, PushOutcome::NobodySubscribed);
            return Reply::json(
                200,
                &json!({"id": "", "errors": ["All included players are not subscribed"]}),
            );
        }

        let push = self.keep(push, PushOutcome::Created);
        let content = self.records.hasher.hash_one(push.content());
        let mut skipped = Vec::new();
        for id in &push.recipients {
            match self.unsubscribed.get(id) {
                Some(Unsubscribed::Wholly) => skipped.push(id),
                Some(Unsubscribed::Partly) => skipped.extend([id, id]),
                None => {}
            }
            if self.reaches(id) {
                self.deliver(id, &push, content);
            }
        }
        let mut body = json!({"id": Uuid::new_v4(), "external_id": push.key});
        if !skipped.is_empty() {
            body["errors"] = json!({"invalid_aliases": {"external_id": skipped}});
        }
        let reply = Reply::json(200, &body);
        if let Some(key) = key {
            self.records.keys.insert(key, (push, reply.body.clone()));
        }
        reply
    }

    fn reaches(&self, id: &str) -> bool {
        self.unsubscribed.get(id) != Some(&Unsubscribed::Wholly) && message::is_assignable(id)
    }

    fn keep(&mut self, push: Push, outcome: PushOutcome) -> Arc<Push> {
        let push = Arc::new(Push { outcome, ..push });
        self.records.calls.push(push.clone());
        push
    }

    fn deliver(&mut self, id: &str, push: &Arc<Push>, content: u64) {
        let Records { inboxes, seen, hasher, .. } = &mut self.records;
        let inbox = inboxes.entry(id.into()).or_default();
        // An id listed twice in one call is still one user.
        if !inbox.last().is_some_and(|last| Arc::ptr_eq(last, push)) {
            inbox.push(push.clone());
            self.counts.deliveries += 1;
            self.counts.duplicates += u64::from(!seen.insert(hasher.hash_one((id, content))));
        }
    }
}
