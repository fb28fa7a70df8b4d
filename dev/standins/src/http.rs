//! Requests and replies as plain values, the same for a whole request and a part of a batch.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;

use crate::Route;

/// A query string or a form.
pub(crate) struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Params(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

pub(crate) struct Request {
    pub arrived: SystemTime,
    pub route: Option<Route>,
    pub in_batch: bool,
    pub method: String,
    pub path: String,
    /// The path's segments, decoded.
    pub segments: Vec<String>,
    pub query: Params,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn new(method: &str, target: &str, headers: HeaderMap, body: Bytes) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let decode = |segment| {
            percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
        };
        let segments: Vec<String> = path.split('/').skip(1).map(decode).collect();
        Request {
            arrived: SystemTime::now(),
            route: Route::of(method, &segments),
            in_batch: false,
            method: method.into(),
            path: path.into(),
            segments,
            query: Params::parse(query.as_bytes()),
            headers,
            body,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn has_type(&self, media_type: &str) -> bool {
        let sent = self.header("content-type").and_then(|value| value.split(';').next());
        sent.is_some_and(|sent| sent.trim().eq_ignore_ascii_case(media_type))
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T, String> {
        if !self.has_type("application/json") {
            return Err("Content-Type must be application/json".into());
        }
        serde_json::from_slice(&self.body).map_err(|error| error.to_string())
    }

    /// The event that a Calendar call is about.
    pub fn event_id(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Insert {
            id: String,
        }
        match self.route? {
            Route::EventInsert => self.json::<Insert>().ok().map(|event| event.id),
            route if route.is_event() => self.segments.last().cloned(),
            _ => None,
        }
    }
}

/// An HTTP reply, as a fault script gives it.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
    /// Why the request that earned this reply was one that no correct client sends.
    pub(crate) violation: Option<String>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Reply { status, headers: Vec::new(), body: body.into().into(), violation: None }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::json_bytes(status, serde_json::to_vec(body).expect("a value serialises").into())
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub(crate) fn json_bytes(status: u16, body: Bytes) -> Self {
        Reply { body, ..Self::new(status, "") }
            .header("content-type", "application/json; charset=UTF-8")
    }

    pub(crate) fn violation(self, why: impl Into<String>) -> Self {
        Reply { violation: Some(why.into()), ..self }
    }
}

/// A refusal is a reply too; it is the error so that `?` can return it.
pub(crate) type Answer<T = Reply> = Result<T, Reply>;

pub(crate) enum Outcome {
    Reply(Reply),
    Drop,
    Trickle,
}

/// The calls of a sliding window. A rate-limiting crate would give a token bucket, which admits
/// bursts that the providers refuse.
#[derive(Default)]
pub(crate) struct Window(VecDeque<Instant>);

impl Window {
    pub fn has_room(&mut self, cost: usize, limit: usize, length: Duration) -> bool {
        while self.0.pop_front_if(|call| call.elapsed() >= length).is_some() {}
        self.0.len() + cost <= limit
    }

    pub fn spend(&mut self, cost: usize) {
        self.0.extend(std::iter::repeat_n(Instant::now(), cost));
    }
}
