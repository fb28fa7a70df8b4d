//! The SQL functions about devices and channels that are written in Rust.

use attendrix_clients::channels::web_push::vapid::VapidKey;
use attendrix_rules::push::device::{Hosts, NewDevice};
use attendrix_rules::push::route::ChannelKind;
use pgrx::JsonB;
use pgrx::prelude::*;
use serde_json::json;

use crate::credentials::Credentials;
use crate::error::{Error, boundary};
use crate::jsonb::{Cost, Jsonb};
use crate::settings;

const MOST_ADDRESS_BYTES: usize = 64 * 1024;

#[pg_extern(sql = false)]
fn read_device(channel: &str, address: Jsonb) -> JsonB {
    boundary(|| {
        let text = address.text_within(MOST_ADDRESS_BYTES, Cost::TEXT);
        let given = text.and_then(|text| serde_json::from_str(&text).ok());
        let given = given.ok_or_else(|| Error::invalid("the address is too large or too deep"))?;
        let hosts = settings::WEB_PUSH_HOSTS.list(Hosts::parse)?;
        Ok(JsonB(json!(NewDevice::read(channel, &given, &hosts).map_err(Error::invalid)?)))
    })
}

#[pg_extern(sql = false)]
fn channel_list(names: &str) -> Vec<String> {
    let kinds = boundary(|| ChannelKind::list(names).map_err(Error::invalid));
    kinds.into_iter().map(|kind| kind.name().to_owned()).collect()
}

/// None are in use while the setting cannot be read.
#[pg_extern(sql = false)]
fn channels_in_use() -> Vec<String> {
    let kinds = settings::CHANNELS.list(ChannelKind::list).unwrap_or_default();
    kinds.into_iter().map(|kind| kind.name().to_owned()).collect()
}

#[pg_extern(sql = false)]
fn generate_vapid_keys()
-> TableIterator<'static, (name!(private_key, String), name!(public_key, String))> {
    TableIterator::once(boundary(|| {
        let private = VapidKey::generate().map_err(Error::not_ready)?;
        let public = VapidKey::parse(&private).map_err(Error::not_ready)?.public();
        Ok((private.expose().to_owned(), public))
    }))
}

#[pg_extern(sql = false)]
fn web_push_key() -> Option<String> {
    Some(Credentials::read().vapid_key().ok()?.public())
}
