//! Making a feed, so that no number of slow or large ones holds up another kind of request.

use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use crate::database::FeedRow;
use crate::ical;
use crate::options::Options;
use crate::refusal::Refusal;
use crate::state::Gateway;

/// Feeds take at most half of the database's connections, and as many threads.
pub struct Turns(Arc<Semaphore>);

pub struct Feed {
    pub body: String,
    pub etag: String,
}

impl Turns {
    pub fn new(options: &Options) -> Self {
        Self(Arc::new(Semaphore::new(options.pool_size.get().div_ceil(2).into())))
    }
}

/// One time limit covers the wait for a turn, the statement and the writing.
pub async fn make(gateway: Arc<Gateway>, secret: String) -> Result<Feed, Refusal> {
    let deadline = Instant::now() + gateway.options.timeout;
    let making = async {
        let turns = gateway.feed_turns.0.clone();
        let turn = turns.acquire_owned().await.map_err(|_| Refusal::Internal)?;
        // A task of its own, so that the turn lasts as long as the work even if the client hangs up.
        let work = tokio::spawn(async move {
            let row = gateway.database.feed(&secret, deadline).await?;
            let feed = spawn_blocking(move || write(&row)).await;
            drop(turn);
            feed.map_err(|_| Refusal::Internal)?
        });
        work.await.map_err(|_| Refusal::Internal)?
    };
    timeout_at(deadline, making).await.unwrap_or_else(|_| {
        warn!("a feed was not made within the time limit");
        Err(Refusal::Unavailable)
    })
}

fn write(row: &FeedRow) -> Result<Feed, Refusal> {
    let body = ical::render(&row.events()?.ok_or(Refusal::NotFound)?);
    Ok(Feed { etag: format!("\"{}\"", BASE64URL_NOPAD.encode(&Sha256::digest(&body))), body })
}
