//! FCM's `messages:send`, its token service at `POST /fcm/token`, and the phones behind it.

use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;
use ring::signature::{self, KeyPair};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_rustls::rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};

use super::{Jwt, Received, text};
use crate::{
    Reply,
    http::{Answer, Params, Request},
};

const PROJECT: &str = "standin-project";
const ACCOUNT: &str = "attendrix@standin-project.iam.gserviceaccount.com";
/// Made for this stand-in, and known to nothing else.
const KEY: &str = include_str!("fcm_account.pem");
const MAX_TTL: u32 = 2_419_200;

type Texts = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    message: Message,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Message {
    token: Option<String>,
    fid: Option<String>,
    notification: Notification,
    data: Texts,
    android: Android,
    apns: Apns,
    webpush: Webpush,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Notification {
    title: String,
    body: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Android {
    priority: Option<String>,
    ttl: Option<String>,
    collapse_key: Option<String>,
    notification: Texts,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Apns {
    headers: Texts,
    payload: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Webpush {
    headers: Texts,
    notification: Map<String, Value>,
}

#[derive(Default)]
pub struct Fcm(Mutex<State>);

#[derive(Default)]
struct State {
    access_tokens: HashSet<String>,
    /// The student of each token, and the error code that it gets instead of a push.
    phones: HashMap<String, (String, Option<&'static str>)>,
    by_student: HashMap<String, Vec<Received>>,
}

impl Fcm {
    /// The key file of a service account, for stand-ins at this address.
    pub fn key_file(url: &str) -> Value {
        json!({
            "type": "service_account", "project_id": PROJECT, "private_key_id": "1",
            "private_key": KEY, "client_email": ACCOUNT, "token_uri": format!("{url}/fcm/token"),
        })
    }

    /// A new phone of this student's, as the address that `add_device()` takes.
    pub fn register(&self, student: impl ToString) -> Value {
        let token = format!("standin:{}", uuid::Uuid::new_v4().simple());
        self.0.lock().phones.insert(token.clone(), (student.to_string(), None));
        json!({"token": token})
    }

    /// Has a phone's pushes refused, as with `UNREGISTERED` or `SENDER_ID_MISMATCH`. False if
    /// it is not ours.
    pub fn refuse(&self, address: &Value, code: &'static str) -> bool {
        self.0
            .lock()
            .phones
            .get_mut(&text(&address["token"]))
            .map(|phone| phone.1 = Some(code))
            .is_some()
    }

    pub fn expire_access_tokens(&self) {
        self.0.lock().access_tokens.clear();
    }

    pub fn received(&self, student: &str) -> Vec<Received> {
        self.0.lock().by_student.get(student).cloned().unwrap_or_default()
    }

    /// An error with an `FcmError` for its detail.
    pub fn error(code: &str, message: &str) -> Reply {
        let status = match code {
            "INVALID_ARGUMENT" => 400,
            "THIRD_PARTY_AUTH_ERROR" => 401,
            "SENDER_ID_MISMATCH" => 403,
            "UNREGISTERED" => 404,
            "QUOTA_EXCEEDED" => 429,
            "UNAVAILABLE" => 503,
            _ => 500,
        };
        let kind = "type.googleapis.com/google.firebase.fcm.v1.FcmError";
        failure(status, message, &[json!({"@type": kind, "errorCode": code})])
    }

    pub(crate) fn token(&self, request: &Request) -> Answer {
        let refuse = |why: &str| {
            Reply::json(400, &json!({"error": "invalid_grant", "error_description": why}))
        };
        let form = Params::parse(&request.body);
        let is_right = |token: &Jwt<'_>| {
            let (issued, expires) = (token.seconds_until("iat"), token.seconds_until("exp"));
            request.has_type("application/x-www-form-urlencoded")
                && form.get("grant_type") == Some("urn:ietf:params:oauth:grant-type:jwt-bearer")
                && token.algorithm == "RS256"
                && token.claims["aud"] == "https://oauth2.googleapis.com/token"
                && token.claims["scope"] == "https://www.googleapis.com/auth/firebase.messaging"
                && issued
                    .zip(expires)
                    .is_some_and(|(from, to)| from <= 0 && to > 0 && to - from <= 3601)
        };
        let token = form.get("assertion").and_then(Jwt::read).filter(is_right);
        let token =
            token.ok_or_else(|| refuse("Invalid JWT").violation("a malformed assertion"))?;
        let key = PrivatePkcs8KeyDer::from_pem_slice(KEY.as_bytes()).expect("PEM");
        let key = signature::RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).expect("an RSA key");
        let public = signature::UnparsedPublicKey::new(
            &signature::RSA_PKCS1_2048_8192_SHA256,
            key.public_key(),
        );
        if token.claims["iss"] != ACCOUNT || public.verify(token.signed, &token.signature).is_err()
        {
            return Err(refuse("Invalid JWT Signature."));
        }
        let access = format!("ya29.fcm-{}", uuid::Uuid::new_v4().simple());
        self.0.lock().access_tokens.insert(access.clone());
        Ok(Reply::json(
            200,
            &json!({"access_token": access, "expires_in": 3599, "token_type": "Bearer"}),
        ))
    }

    pub(crate) fn send(&self, request: &Request) -> Answer {
        let state = &mut *self.0.lock();
        let access = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        if !access.is_some_and(|access| state.access_tokens.contains(access)) {
            return Err(failure(401, "Request had invalid authentication credentials.", &[]));
        } else if request.segments[2] != PROJECT {
            return Err(failure(403, "Permission 'cloudmessaging.messages.create' denied", &[]));
        }
        let malformed = |why: String| {
            let kind = "type.googleapis.com/google.rpc.BadRequest";
            let violations = [json!({"field": "message", "description": why})];
            failure(400, &why, &[json!({"@type": kind, "fieldViolations": violations})])
                .violation(why)
        };
        let Body { message } = request.json().map_err(malformed)?;
        let target = message.check().map_err(|why| malformed(why.into()))?;
        if message.size() > 4096 {
            let why = "Android message is too big";
            return Err(Self::error("INVALID_ARGUMENT", why).violation(why));
        }
        let student = match state.phones.get(target) {
            Some((student, None)) => student.clone(),
            Some((_, Some(code))) => return Err(Self::error(code, "It cannot be sent to.")),
            None => {
                let why = "The registration token is not a valid FCM registration token";
                return Err(Self::error("INVALID_ARGUMENT", why));
            }
        };
        state.by_student.entry(student).or_default().push(Received {
            arrived: request.arrived,
            channel: "fcm",
            device: target.to_owned(),
            kind: message.data.get("type").cloned().unwrap_or_default(),
            tag: message.android.notification.get("tag").cloned().unwrap_or_default(),
            title: message.notification.title,
            body: message.notification.body,
            data: json!(message.data),
        });
        Ok(Reply::json(200, &json!({"name": format!("projects/{PROJECT}/messages/0:1")})))
    }
}

impl Message {
    /// Gives its target.
    fn check(&self) -> Result<&str, &'static str> {
        let require = |holds: bool, why| if holds { Ok(()) } else { Err(why) };
        let is_reserved = |key: &String| {
            ["from", "message_type"].contains(&key.as_str())
                || ["google.", "gcm.notification."].iter().any(|start| key.starts_with(start))
        };
        let is_ttl = |ttl: &str| {
            ttl.strip_suffix('s')
                .and_then(|it| it.parse().ok())
                .is_some_and(|ttl: u32| ttl <= MAX_TTL)
        };
        let Self { android, apns, webpush, .. } = self;
        let apns_header = |name| apns.headers.get(name).map(String::as_str);
        require(!self.data.keys().any(is_reserved), "a key of data is reserved")?;
        require(
            android.ttl.as_deref().is_none_or(is_ttl),
            "android.ttl is no duration of 4 weeks or less",
        )?;
        require(
            matches!(android.priority.as_deref(), None | Some("NORMAL" | "HIGH")),
            "android.priority is unknown",
        )?;
        require(
            android.collapse_key.as_ref().is_none_or(|key| !key.is_empty()),
            "android.collapseKey is empty",
        )?;
        require(
            matches!(apns_header("apns-priority"), None | Some("5" | "10")),
            "apns-priority is unknown",
        )?;
        require(
            apns_header("apns-collapse-id").is_none_or(|id| id.len() <= 64),
            "apns-collapse-id is too long",
        )?;
        require(
            webpush.headers.get("TTL").is_none_or(|ttl| ttl.parse::<u32>().is_ok()),
            "webpush's TTL is no number",
        )?;
        self.token.as_deref().xor(self.fid.as_deref()).ok_or("it needs exactly one target")
    }

    fn size(&self) -> usize {
        let Self { notification: Notification { title, body }, data, apns, webpush, .. } = self;
        json!([title, body, data, apns.payload, webpush.notification]).to_string().len()
    }
}

fn failure(status: u16, message: &str, details: &[Value]) -> Reply {
    Reply::json(status, &json!({"error": {"code": status, "message": message, "details": details}}))
}
