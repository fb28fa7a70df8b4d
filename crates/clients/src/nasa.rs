//! Lists entries of NASA's Astronomy Picture of the Day.

use std::ops::RangeInclusive;

use attendrix_rules::apod::{Api, DAYS_PER_REQUEST};
use attendrix_rules::secrets::Secret;
use chrono::NaiveDate;
use serde_json::Value;

use crate::http::{Http, Request};
use crate::{CallError, Provider};

const NAME: &str = "NASA";

pub struct Nasa {
    pub http: Http,
    pub url: String,
    /// Selects the legacy API; the current one has no key.
    pub legacy_key: Option<Secret>,
}

impl Nasa {
    pub fn api(&self) -> Api {
        if self.legacy_key.is_some() { Api::Legacy } else { Api::Current }
    }
}

impl Provider for Nasa {
    const NAME: &'static str = "nasa";
    type Request<'a> = &'a RangeInclusive<NaiveDate>;
    /// The entries that NASA gives for those days, which may be dated otherwise.
    type Answer = Vec<Value>;

    fn call(&self, days: &RangeInclusive<NaiveDate>) -> Result<Vec<Value>, CallError> {
        let (url, first, last) = (&self.url, days.start(), days.end());
        let request = match &self.legacy_key {
            // In a header the key stays out of logged addresses.
            Some(key) => Request::get(format!(
                "{url}/planetary/apod?start_date={first}&end_date={last}&thumbs=true"
            ))
            .header("x-api-key", key.expose()),
            None => Request::get(format!(
                "{url}/wp-json/wp/v2/apod-basic?date_from={}&date_to={}&per_page={DAYS_PER_REQUEST}",
                first.format("%y%m%d"),
                last.format("%y%m%d"),
            )),
        };
        let reply = self.http.send(NAME, request.header("accept", "application/json"), None)?;
        match (reply.status, reply.json::<Value>()) {
            (200, Some(Value::Array(entries))) => Ok(entries),
            (200, Some(entry)) if entry["date"].is_string() => Ok(vec![entry]),
            // Any other 404 means that the API is not at this address.
            (404, Some(error)) if error["code"] == "apod_basic_not_found" => Ok(Vec::new()),
            (404, Some(error)) if error["service_version"].is_string() => Ok(Vec::new()),
            _ => Err(reply.error(NAME, &Vec::from_iter(&self.legacy_key))),
        }
    }
}
