//! A receiver of Standard Webhooks, at `POST /webhook`. It drops a repeat by its id, as one should.

use std::collections::HashMap;

use data_encoding::BASE64;
use parking_lot::Mutex;
use ring::hmac;
use serde_json::Value;

use super::{Received, text};
use crate::{
    Reply, WEBHOOK_SECRET,
    http::{Answer, Request},
};

#[derive(Default)]
pub struct Receiver(Mutex<State>);

#[derive(Default)]
struct State {
    by_student: HashMap<String, Vec<Received>>,
    /// The body that each id came with.
    bodies: HashMap<String, Value>,
    replays: u64,
}

impl Receiver {
    pub fn received(&self, student: &str) -> Vec<Received> {
        self.0.lock().by_student.get(student).cloned().unwrap_or_default()
    }

    /// Requests whose id it had seen.
    pub fn replays(&self) -> u64 {
        self.0.lock().replays
    }

    pub fn students(&self) -> Vec<String> {
        self.0.lock().by_student.keys().cloned().collect()
    }

    pub(crate) fn receive(&self, request: &Request) -> Answer {
        let malformed = |why: &str| Reply::new(400, why).violation(why);
        let header = |name| request.header(name).ok_or_else(|| malformed(&format!("no {name}")));
        let (id, timestamp) = (header("webhook-id")?, header("webhook-timestamp")?);
        let age = timestamp.parse().map(|at: i64| chrono::Utc::now().timestamp() - at);
        if id.contains('.') || !age.is_ok_and(|age| age.abs() <= 300) {
            return Err(malformed("the id has a dot, or the timestamp is over five minutes off"));
        }
        let secret = BASE64.decode(&WEBHOOK_SECRET.as_bytes()["whsec_".len()..]).expect("base64");
        let key = hmac::Key::new(hmac::HMAC_SHA256, &secret);
        let signed = [format!("{id}.{timestamp}.").as_bytes(), &request.body].concat();
        let mut signatures = header("webhook-signature")?
            .split(' ')
            .filter_map(|one| BASE64.decode(one.strip_prefix("v1,")?.as_bytes()).ok());
        if !signatures.any(|signature| hmac::verify(&key, &signed, &signature).is_ok()) {
            return Err(Reply::new(401, "no signature is ours"));
        }

        let body: Value = request.json().map_err(|why| malformed(&why))?;
        let data = &body["data"];
        let has_texts = [&body["type"], &data["user_id"], &data["title"], &data["body"]];
        if !has_texts.iter().all(|field| field.is_string())
            || chrono::DateTime::parse_from_rfc3339(&text(&body["timestamp"])).is_err()
        {
            return Err(malformed(
                "it needs type, timestamp, and data with user_id, title and body",
            ));
        }
        let state = &mut *self.0.lock();
        if let Some(first) = state.bodies.get(id) {
            state.replays += 1;
            return match *first == body {
                true => Ok(Reply::new(204, "")),
                false => Err(malformed("an id came again with another body")),
            };
        }
        state.by_student.entry(text(&data["user_id"])).or_default().push(Received {
            arrived: request.arrived,
            channel: "webhook",
            device: String::new(),
            kind: text(&body["type"]),
            title: text(&data["title"]),
            body: text(&data["body"]),
            tag: id.to_owned(),
            data: data.clone(),
        });
        state.bodies.insert(id.to_owned(), body);
        Ok(Reply::new(204, ""))
    }
}
