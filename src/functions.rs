//! SQL functions that belong to no one feature.

use attendrix_rules::push::route::ChannelKind;
use attendrix_rules::{enrolment, retry};
use pgrx::JsonB;
use pgrx::datetime::{Timestamp, TimestampWithTimeZone};
use pgrx::prelude::*;
use serde_json::json;

use crate::credentials::{self, Credentials};
use crate::datum::{naive, timestamptz};
use crate::error::{Error, Result, boundary};
use crate::jsonb::{Cost, Jsonb};
use crate::worker::shared;
use crate::{settings, zone};

#[pg_extern(sql = false)]
fn backoff_vt(read_ct: i32) -> i32 {
    boundary(|| {
        let count = u32::try_from(read_ct).map_err(|_| {
            Error::invalid(format!("read_ct must not be negative, but is {read_ct}"))
        })?;
        Ok(retry::backoff_seconds(count) as i32)
    })
}

#[pg_extern(sql = false)]
fn is_time_zone(name: &str) -> bool {
    zone::parse(name).is_ok()
}

#[pg_extern(sql = false)]
fn local_instant(local: Timestamp, time_zone: Option<&str>) -> TimestampWithTimeZone {
    boundary(|| {
        let zone = time_zone
            .and_then(|name| zone::parse(name).ok())
            .map_or_else(settings::default_zone, Ok)?;
        timestamptz(zone.instant(naive(local)?))
    })
}

#[pg_extern(sql = false)]
fn fits(value: Jsonb, bytes: i32) -> bool {
    value.fits(bytes.max(0) as usize, Cost::TREE)
}

#[pg_extern(sql = false)]
fn read_enrolment(enrolled_courses: Option<&str>) -> JsonB {
    JsonB(json!(enrolled_courses.map(enrolment::read).unwrap_or_default()))
}

#[pg_extern(sql = false)]
fn wake(queue: &str) {
    shared::wake_at_commit(queue);
}

#[pg_extern(sql = false)]
fn worker_status() -> JsonB {
    JsonB(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "preloaded": shared::is_preloaded(),
        "workers": shared::statuses(),
    }))
}

#[pg_extern(sql = false)]
fn configuration_faults() -> JsonB {
    fn fault<T>(result: Result<T>) -> Option<String> {
        result.err().map(|error| error.to_string())
    }
    let credentials = Credentials::read();
    let http = credentials::http(settings::REQUEST_TIMEOUT.get(), 1);
    let in_use = settings::CHANNELS.list(ChannelKind::list);
    JsonB(json!({
        "secrets_file": fault(credentials.secrets()),
        "google": fault(http.clone().and_then(|http| credentials.google(http))),
        "channel_list": fault(in_use.clone()),
        "channels": Vec::from_iter(in_use.into_iter().flatten().map(|kind| {
            json!({"name": kind, "fault": fault(credentials.channel(kind))})
        })),
        "smtp": fault(http.and_then(|http| credentials.smtp(http, Default::default()))),
        "token_key": fault(credentials.keyring()),
        "redirect_uri": fault(settings::GOOGLE_REDIRECT_URI.url()),
        "time_zone": fault(settings::default_zone()),
    }))
}
