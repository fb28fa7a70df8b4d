//! What the workers have left to do. No other file in `dev/` names PGMQ's tables.

use std::time::Duration;

use anyhow::{Context, Result};
use postgres::Client;

use crate::wait::until;

pub const QUEUES: [&str; 3] = ["gcal_sync_queue", "notification_queue", "scheduled_job_queue"];

/// How many messages a queue holds, due or not.
pub fn length(db: &mut Client, queue: &str) -> Result<i64> {
    Ok(db.query_one(&format!("SELECT count(*) FROM pgmq.q_{queue}"), &[])?.get(0))
}

/// Cheap enough to ask while a measure runs, which [`length`] is not.
pub fn is_empty(db: &mut Client, queue: &str) -> Result<bool> {
    Ok(db.query_one(&format!("SELECT NOT EXISTS (SELECT FROM pgmq.q_{queue})"), &[])?.get(0))
}

pub fn truncate(db: &mut Client, queue: &str) -> Result<()> {
    Ok(db.batch_execute(&format!("TRUNCATE pgmq.q_{queue}"))?)
}

/// Counts the work that is due, claimed or waiting for a retry. A message that was sent with a
/// delay and never read is for later, and so is a held push, unless it only waits for another.
pub fn outstanding(db: &mut Client) -> Result<i64> {
    // now() is older than the snapshot, so by it work that was queued in between is not yet due.
    let now = "(SELECT clock_timestamp())";
    let messages = QUEUES
        .map(|queue| {
            format!("(SELECT count(*) FROM pgmq.q_{queue} WHERE vt <= {now} OR read_ct > 0)")
        })
        .join(" + ");
    // One statement, hence one snapshot: work that moves from a queue to the log is never missed.
    let count = format!(
        "SELECT {messages} + (SELECT count(*) FROM attendrix.notification_log
                              WHERE outcome = 'sending' OR due_at <= {now}
                                 OR outcome = 'held' AND reason LIKE '%is on its way')"
    );
    Ok(db.query_one(&count, &[])?.get(0))
}

pub fn wait_until_idle(db: &mut Client, limit: Duration) -> Result<()> {
    let mut left = 0;
    until("the workers are idle", limit, || {
        left = outstanding(db)?;
        Ok(left == 0)
    })
    .with_context(|| format!("{left} messages and pushes were outstanding"))
}
