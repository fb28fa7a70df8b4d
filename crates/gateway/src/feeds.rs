//! Making a feed.

use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use sha2::{Digest, Sha256};

use crate::database::Document;
use crate::ical::{self, Event};
use crate::refusal::Refusal;
use crate::state::Gateway;
use crate::turns;

pub struct Feed {
    pub body: String,
    pub etag: String,
}

pub async fn make(gateway: Arc<Gateway>, secret: String) -> Result<Feed, Refusal> {
    let read = |gateway: Arc<Gateway>, by| async move { gateway.database.feed(&secret, by).await };
    turns::take(gateway, "a feed", read, write).await
}

fn write(events: Document) -> Result<Feed, Refusal> {
    let body = ical::render(&events.read::<Vec<Event>>()?);
    Ok(Feed { etag: format!("\"{}\"", BASE64URL_NOPAD.encode(&Sha256::digest(&body))), body })
}
