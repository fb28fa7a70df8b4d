//! A push service at `POST /push/ID`, as strict as Apple's, and the browsers behind it. Like a real
//! one it cannot read what it carries: a browser opens a message when it is asked what it got.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::time::SystemTime;

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::{PublicKey, SecretKey};
use parking_lot::Mutex;
use ring::{aead, hmac, signature};
use serde_json::{Value, json};

use super::{Jwt, Received, base64url, text};
use crate::{
    Reply, VAPID_PUBLIC_KEY,
    http::{Answer, Request},
};

/// The salt, the record size, the key's length and the key.
const HEADER_BYTES: usize = 16 + 4 + 1 + 65;

#[derive(Default)]
pub struct PushService {
    origin: OnceLock<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the last part of the endpoint.
    browsers: HashMap<String, Browser>,
    by_student: HashMap<String, Vec<String>>,
    /// `Authorization` headers whose signatures have been verified.
    verified: HashSet<String>,
    salts: HashSet<Bytes>,
    accepted: u64,
}

struct Browser {
    key: SecretKey,
    public: Vec<u8>,
    auth: [u8; 16],
    server_key: String,
    is_subscribed: bool,
    messages: Vec<(SystemTime, Bytes)>,
}

impl PushService {
    pub(crate) fn serve_at(&self, origin: &str) {
        self.origin.get_or_init(|| origin.to_owned());
    }

    /// A new browser of this student's, and what its `subscription.toJSON()` gives.
    pub fn subscribe(&self, student: impl ToString) -> Value {
        self.subscribe_with(student, VAPID_PUBLIC_KEY)
    }

    /// The same with another `applicationServerKey` than the sandbox's.
    pub fn subscribe_with(&self, student: impl ToString, server_key: &str) -> Value {
        let random = || std::array::from_fn::<u8, 32, _>(|_| fastrand::u8(..));
        let key = std::iter::repeat_with(random).find_map(|it| SecretKey::from_slice(&it).ok());
        let key = key.expect("nearly any bytes are a key");
        let public = key.public_key().to_sec1_point(false).as_bytes().to_vec();
        let (id, auth) =
            (uuid::Uuid::new_v4().simple().to_string(), fastrand::u128(..).to_be_bytes());
        let subscription = json!({
            "endpoint": self.endpoint(&id),
            "expirationTime": null,
            "keys": {"p256dh": BASE64URL_NOPAD.encode(&public), "auth": BASE64URL_NOPAD.encode(&auth)},
        });
        let (server_key, messages) = (server_key.to_owned(), Vec::new());
        let state = &mut *self.state.lock();
        state.by_student.entry(student.to_string()).or_default().push(id.clone());
        state
            .browsers
            .insert(id, Browser { key, public, auth, server_key, is_subscribed: true, messages });
        subscription
    }

    fn endpoint(&self, id: &str) -> String {
        format!("{}/push/{id}", self.origin.get().expect("the server has started"))
    }

    /// The service answers 410 from now on. False if the subscription is not ours.
    pub fn unsubscribe(&self, subscription: &Value) -> bool {
        let endpoint = text(&subscription["endpoint"]);
        let id = endpoint.rsplit('/').next().unwrap_or_default();
        self.state
            .lock()
            .browsers
            .get_mut(id)
            .map(|browser| browser.is_subscribed = false)
            .is_some()
    }

    /// The private key of the browser with this subscription, for another program to decrypt with.
    pub fn private_key(&self, subscription: &Value) -> Option<Vec<u8>> {
        let id = subscription["endpoint"].as_str()?.rsplit('/').next()?;
        Some(self.state.lock().browsers.get(id)?.key.to_bytes().to_vec())
    }

    /// Cheap enough to poll.
    pub fn accepted(&self) -> u64 {
        self.state.lock().accepted
    }

    /// Frees the messages, as between a benchmark's rounds.
    pub fn forget(&self) {
        let state = &mut *self.state.lock();
        state.browsers.values_mut().for_each(|browser| browser.messages.clear());
        (state.verified, state.salts) = Default::default();
    }

    /// A message that cannot be opened has this for its body.
    pub const UNREADABLE: &str = "(the browser could not open this message)";

    pub fn received(&self, student: &str) -> Vec<Received> {
        let state = self.state.lock();
        let of_browser = |id: &String| {
            let browser = &state.browsers[id];
            let read = |(arrived, message): &(SystemTime, Bytes)| {
                let opened = browser.open(message).and_then(|it| serde_json::from_slice(&it).ok());
                let mut opened: Value =
                    opened.unwrap_or_else(|| json!({"notification": {"body": Self::UNREADABLE}}));
                let shown = opened["notification"].take();
                Received {
                    arrived: *arrived,
                    channel: "webpush",
                    device: self.endpoint(id),
                    kind: text(&shown["data"]["type"]),
                    title: text(&shown["title"]),
                    body: text(&shown["body"]),
                    tag: text(&shown["tag"]),
                    data: shown["data"].clone(),
                }
            };
            browser.messages.iter().map(read).collect::<Vec<_>>()
        };
        state.by_student.get(student).into_iter().flatten().flat_map(of_browser).collect()
    }

    pub(crate) fn push(&self, request: &Request) -> Answer {
        let refuse = |status, why: &str| Reply::json(status, &json!({"reason": why}));
        let malformed = |status, why| refuse(status, why).violation(why);
        check_form(request).map_err(|(status, why)| malformed(status, why))?;
        let authorization = request.header("authorization").unwrap_or_default();
        let state = &mut *self.state.lock();
        let is_known = state.verified.contains(authorization);
        let key =
            self.signer(authorization, is_known).ok_or_else(|| malformed(403, "BadJwtToken"))?;
        state.verified.insert(authorization.to_owned());
        let browser = state.browsers.get_mut(&request.segments[1]);
        let browser = browser.ok_or_else(|| refuse(404, "BadPath"))?;
        if !browser.is_subscribed {
            return Err(refuse(410, "Unregistered"));
        } else if browser.server_key != key {
            return Err(refuse(403, "VapidPkHashMismatch"));
        } else if !state.salts.insert(Bytes::copy_from_slice(&request.body[..16])) {
            return Err(malformed(400, "a salt was used twice"));
        }
        browser.messages.push((request.arrived, Bytes::copy_from_slice(&request.body)));
        state.accepted += 1;
        Ok(Reply::new(201, ""))
    }

    /// The key that signed a valid token.
    fn signer<'a>(&self, authorization: &'a str, is_verified: bool) -> Option<&'a str> {
        let (token, key) = authorization.strip_prefix("vapid t=")?.split_once(',')?;
        let (token, key) = (Jwt::read(token)?, key.trim_start().strip_prefix("k=")?);
        let subject = token.claims["sub"].as_str()?;
        let public =
            signature::UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, base64url(key)?);
        let is_valid = token.algorithm == "ES256"
            && token.claims["aud"] == **self.origin.get()?
            && (1..=86_400).contains(&token.seconds_until("exp")?)
            && (subject.starts_with("mailto:") || subject.starts_with("https://"))
            && !subject.contains("localhost")
            && (is_verified || public.verify(token.signed, &token.signature).is_ok());
        is_valid.then_some(key)
    }
}

fn check_form(request: &Request) -> Result<(), (u16, &'static str)> {
    let require = |holds: bool, status, why| if holds { Ok(()) } else { Err((status, why)) };
    let is_topic = |topic: &str| {
        let is_safe = topic.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c));
        is_safe && (1..=32).contains(&topic.len()) && topic.len() % 4 != 1
    };
    let is_urgency = |urgency| ["very-low", "low", "normal", "high"].contains(&urgency);
    let body = &request.body;
    require(request.header("ttl").is_some_and(|ttl| ttl.parse::<u32>().is_ok()), 400, "BadTtl")?;
    require(request.header("urgency").is_none_or(is_urgency), 400, "BadUrgency")?;
    require(request.header("topic").is_none_or(is_topic), 400, "BadWebPushTopic")?;
    require(request.header("content-encoding") == Some("aes128gcm"), 400, "BadWebPushRequest")?;
    require(body.len() <= 4096, 413, "PayloadTooLarge")?;
    require(body.len() > HEADER_BYTES + 16 && body[20] == 65, 400, "BadWebPushRequest")?;
    let record_size = u32::from_be_bytes([body[16], body[17], body[18], body[19]]);
    require(record_size as usize >= body.len() - HEADER_BYTES, 400, "there are several records")
}

impl Browser {
    /// RFC 8291, by the HMACs of its section 3.4.
    fn open(&self, message: &[u8]) -> Option<Vec<u8>> {
        let mac = |key: &[u8], parts: &[&[u8]]| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &parts.concat()).as_ref().to_vec()
        };
        let (salt, sender) = (&message[..16], &message[21..HEADER_BYTES]);
        let shared = self.key.diffie_hellman(&PublicKey::from_sec1_bytes(sender).ok()?);
        let key = mac(&self.auth, &[shared.raw_secret_bytes()]);
        let material = mac(&key, &[b"WebPush: info\0", &self.public, sender, &[1]]);
        let secret = mac(salt, &[&material]);
        let key = mac(&secret, &[b"Content-Encoding: aes128gcm\0\x01"]);
        let nonce = mac(&secret, &[b"Content-Encoding: nonce\0\x01"]);
        let key =
            aead::LessSafeKey::new(aead::UnboundKey::new(&aead::AES_128_GCM, &key[..16]).ok()?);
        let nonce = aead::Nonce::try_assume_unique_for_key(&nonce[..12]).ok()?;
        let mut record = message[HEADER_BYTES..].to_vec();
        let padded = key.open_in_place(nonce, aead::Aad::empty(), &mut record).ok()?;
        let end = padded.iter().rposition(|byte| *byte != 0).filter(|at| padded[*at] == 2)?;
        Some(padded[..end].to_vec())
    }
}
