//! Making a feed or a report, so that no number of slow or large ones holds up another kind of
//! request.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use crate::options::Options;
use crate::refusal::Refusal;
use crate::state::Gateway;

/// Together they take at most half of the database's connections, and as many threads.
pub struct Turns(Arc<Semaphore>);

impl Turns {
    pub fn new(options: &Options) -> Self {
        Self(Arc::new(Semaphore::new(options.pool_size.get().div_ceil(2).into())))
    }
}

/// One time limit covers the wait for a turn, the statement and the writing.
pub async fn take<Row, Reading, Made>(
    gateway: Arc<Gateway>,
    what: &str,
    read: impl FnOnce(Arc<Gateway>, Instant) -> Reading,
    write: impl FnOnce(Row) -> Result<Made, Refusal> + Send + 'static,
) -> Result<Made, Refusal>
where
    Row: Send + 'static,
    Reading: Future<Output = Result<Row, Refusal>> + Send + 'static,
    Made: Send + 'static,
{
    let deadline = Instant::now() + gateway.options.timeout;
    let turns = gateway.turns.0.clone();
    let reading = read(gateway, deadline);
    let making = async {
        let turn = turns.acquire_owned().await.map_err(|_| Refusal::Internal)?;
        // A task of its own, so that the turn lasts as long as the work even if the client hangs up.
        let work = tokio::spawn(async move {
            let row = reading.await?;
            let made = spawn_blocking(move || write(row)).await;
            drop(turn);
            made.map_err(|_| Refusal::Internal)?
        });
        work.await.map_err(|_| Refusal::Internal)?
    };
    timeout_at(deadline, making).await.unwrap_or_else(|_| {
        warn!("{what} was not made within the time limit");
        Err(Refusal::Unavailable)
    })
}
