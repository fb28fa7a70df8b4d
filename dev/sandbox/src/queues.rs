//! What the workers have left to do. No other file in `dev/` names PGMQ's tables.

use std::time::Duration;

use anyhow::{Context, Result};
use postgres::Client;

use crate::wait::until;

pub const QUEUES: [&str; 3] = ["gcal_sync_queue", "notification_queue", "scheduled_job_queue"];

/// Cheap enough to ask while a measure runs.
pub fn is_empty(db: &mut Client, queue: &str) -> Result<bool> {
    Ok(db.query_one(&format!("SELECT NOT EXISTS (SELECT FROM pgmq.q_{queue})"), &[])?.get(0))
}

/// What waits at the door, or under a hold, is for later.
const UNPUBLISHED: &str = "cardinality(attendrix_impl.due_sources())";

/// Waits until the workers have published all that need not wait.
pub fn wait_until_published(db: &mut Client, limit: Duration) -> Result<()> {
    let query = format!(
        "SELECT {UNPUBLISHED} = 0 AND NOT EXISTS (
             SELECT FROM attendrix_impl.publishing
             WHERE change > attendrix_impl.news_logged_through())"
    );
    until("all is published", limit, || Ok(db.query_one(&query, &[])?.get(0)))
}

/// Counts the work that is due, claimed or waiting for a retry. A message that was sent with a
/// delay and never read is for later, and so is a held push, unless it only waits for another.
pub fn outstanding(db: &mut Client) -> Result<i64> {
    count_work(db, "outcome = 'held' AND reason ~ 'is on its way$'")
}

/// As [`outstanding`], but a push that waits, for whatever, counts only if it is due this soon.
pub fn due_within(db: &mut Client, span: Duration) -> Result<i64> {
    count_work(db, &format!("due_at <= now() + '{} ms'", span.as_millis()))
}

fn count_work(db: &mut Client, later_pushes: &str) -> Result<i64> {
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
                              WHERE outcome = 'sending' OR due_at <= {now} OR {later_pushes})
             + (SELECT count(*) FROM attendrix_impl.announcement WHERE due_at <= {now})
             + {UNPUBLISHED}
             + (SELECT count(*) FROM attendrix_impl.publishing
                WHERE change > attendrix_impl.news_logged_through())
             + cardinality(attendrix_impl.due_accounts())"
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
