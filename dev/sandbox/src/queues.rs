//! What the workers have left to do. No other file in `dev/` names PGMQ's tables.

use std::time::Duration;

use anyhow::{Context, Result};
use postgres::Client;

use crate::wait::until;

pub const QUEUES: [&str; 3] = ["gcal_sync_queue", "notification_queue", "scheduled_job_queue"];

/// Of messages and of the jobs that they became. Cheap enough to ask while a measure runs.
pub fn is_empty(db: &mut Client, queue: &str) -> Result<bool> {
    let query = format!(
        "SELECT NOT EXISTS (SELECT FROM pgmq.q_{queue})
            AND NOT EXISTS (SELECT FROM attendrix.jobs WHERE queue = $1)"
    );
    Ok(db.query_one(&query, &[&queue])?.get(0))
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

/// Counts the work that is due, claimed or waiting for a retry. What was added with a delay and
/// never tried is for later, and so is a held push, unless it only waits for another. A write to
/// the app counts only until it first fails, and on a companion not at all.
pub fn outstanding(db: &mut Client) -> Result<i64> {
    count_work(db, "outcome = 'held' AND reason ~ 'is on its way$'")
}

/// As [`outstanding`], but a push that waits, for whatever, counts only if it is due this soon.
pub fn due_within(db: &mut Client, span: Duration) -> Result<i64> {
    count_work(db, &format!("due_at <= now() + '{} ms'", span.as_millis()))
}

fn count_work(db: &mut Client, later_pushes: &str) -> Result<i64> {
    // These functions take snapshots of their own, so they are asked before what they turn into.
    let touched = format!("SELECT {UNPUBLISHED} + cardinality(attendrix_impl.due_accounts())");
    let touched: i32 = db.query_one(&touched, &[])?.get(0);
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
             + (SELECT count(*) FROM attendrix_impl.push_call
                WHERE reached_devices <> '{{}}' AND due_at IS NOT NULL AND tried_at <> 'epoch')
             + (SELECT count(*) FROM attendrix_impl.job JOIN attendrix_impl.job_kinds() USING (kind)
                WHERE CASE WHEN is_write AND attendrix_impl.is_following() THEN false
                           WHEN is_write OR kind = 'send_announcement'
                           THEN last_error IS NULL AND (due_at <= {now} OR claim IS NOT NULL)
                           ELSE due_at <= {now} OR runs > 0 END)
             + {UNPUBLISHED}
             + (SELECT count(*) FROM attendrix_impl.publishing
                WHERE change > attendrix_impl.news_logged_through())
             + cardinality(attendrix_impl.due_accounts())"
    );
    Ok(db.query_one(&count, &[])?.get::<_, i64>(0).max(touched.into()))
}

pub fn wait_until_idle(db: &mut Client, limit: Duration) -> Result<()> {
    let mut left = 0;
    until("the workers are idle", limit, || {
        left = outstanding(db)?;
        Ok(left == 0)
    })
    .with_context(|| format!("{left} messages, jobs and pushes were outstanding"))
}
