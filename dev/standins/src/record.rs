//! What the stand-ins saw: counts, raw requests and violations.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::SystemTime,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::{Provider, Route, http::Request, route::PROVIDERS};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub google: GoogleCounts,
    pub onesignal: OneSignalCounts,
    pub nasa: Traffic,
    pub summary: Traffic,
    pub fcm: Traffic,
    pub web_push: Traffic,
    pub webhook: Traffic,
    pub mail: Traffic,
    /// Scripted faults that fired.
    pub faults: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GoogleCounts {
    /// Live calendars.
    pub calendars: u64,
    /// Live events in them.
    pub events: u64,
    /// `inserts + updates + deletes`: the event writes that took effect through the API.
    pub writes: u64,
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
    /// Every HTTP request, failed ones too; a batch is one.
    pub requests: u64,
    pub batch_requests: u64,
    pub token_requests: u64,
    /// Calendar calls refused by a quota of `GoogleOptions`.
    pub over_quota: u64,
    pub in_flight: u64,
    pub peak_in_flight: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OneSignalCounts {
    /// Every HTTP request, failed ones too.
    pub calls: u64,
    /// One for each user that a created message reached.
    pub deliveries: u64,
    /// Deliveries of a title, body, link and data that the user already had under another key.
    pub duplicates: u64,
    pub replays: u64,
    pub rate_limited: u64,
    pub in_flight: u64,
    pub peak_in_flight: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub in_flight: u64,
    pub peak_in_flight: u64,
}

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub arrived: SystemTime,
    pub route: Route,
    /// A part of a batch, with the outer headers and query merged in.
    pub in_batch: bool,
    pub method: String,
    /// As sent, still percent-encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// The JSON body, or null if there is none or it is not JSON.
    pub body: Value,
    pub bytes: Vec<u8>,
}

impl RecordedRequest {
    pub(crate) fn new(route: Route, request: &Request) -> Self {
        let headers = request.headers.iter();
        RecordedRequest {
            arrived: request.arrived,
            route,
            in_batch: request.in_batch,
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.query.0.clone(),
            headers: headers
                .map(|(name, value)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
                })
                .collect(),
            body: serde_json::from_slice(&request.body).unwrap_or_default(),
            bytes: request.body.to_vec(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub providers: [Traffic; PROVIDERS],
    pub batches: u64,
    pub tokens: u64,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub tally: Mutex<Tally>,
    pub violations: Mutex<Vec<String>>,
    pub requests: Mutex<Vec<RecordedRequest>>,
    /// When each request arrived that met a scripted fault.
    pub faulted: Mutex<Vec<SystemTime>>,
    recording: AtomicBool,
}

impl Journal {
    pub fn set_recording(&self, on: bool) {
        self.recording.store(on, Relaxed);
    }

    pub fn record(&self, route: Route, request: &Request) {
        if self.recording.load(Relaxed) {
            self.requests.lock().push(RecordedRequest::new(route, request));
        }
    }

    pub fn violation(&self, request: &Request, why: &str) {
        self.violations.lock().push(format!("{} {}: {why}", request.method, request.path));
    }

    /// Counts a request, as in flight until the guard is dropped.
    pub fn arrive(&self, route: Route) -> InFlight<'_> {
        let mut tally = self.tally.lock();
        tally.batches += u64::from(route == Route::Batch);
        tally.tokens += u64::from(route == Route::Token);
        let traffic = &mut tally.providers[route.provider() as usize];
        traffic.requests += 1;
        traffic.in_flight += 1;
        traffic.peak_in_flight = traffic.peak_in_flight.max(traffic.in_flight);
        InFlight(self, route.provider())
    }
}

pub(crate) struct InFlight<'a>(&'a Journal, Provider);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.tally.lock().providers[self.1 as usize].in_flight -= 1;
    }
}
