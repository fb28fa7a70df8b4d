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

const PUSHES_THAT_WAIT_FOR_ANOTHER: &str = "outcome = 'held' AND reason ~ 'is on its way$'";

/// Counts the work that is due, claimed or waiting for a retry. What was added with a delay and
/// never tried is for later, and so is a held push, unless it only waits for another. A write to
/// the app counts only until it first fails, and on a companion not at all.
pub fn outstanding(db: &mut Client) -> Result<i64> {
    count_work(db, PUSHES_THAT_WAIT_FOR_ANOTHER)
}

/// As [`outstanding`], but a push that waits, for whatever, counts only if it is due this soon.
pub fn due_within(db: &mut Client, span: Duration) -> Result<i64> {
    count_work(db, &format!("due_at <= now() + '{} ms'", span.as_millis()))
}

fn count_work(db: &mut Client, later_pushes: &str) -> Result<i64> {
    // These functions take snapshots of their own, so they are asked before what they turn into.
    let touched = format!("SELECT {UNPUBLISHED} + cardinality(attendrix_impl.due_accounts())");
    let touched: i32 = db.query_one(&touched, &[])?.get(0);
    let count = format!("SELECT count(*) FROM {}", work(later_pushes));
    Ok(db.query_one(&count, &[])?.get::<_, i64>(0).max(touched.into()))
}

/// A subquery with a row for each piece of work, whose column `what` describes it.
fn work(later_pushes: &str) -> String {
    // now() is older than the snapshot, so by it work that was queued in between is not yet due.
    let now = "(SELECT clock_timestamp())";
    let messages = QUEUES.map(|queue| {
        format!("SELECT message::text FROM pgmq.q_{queue} WHERE vt <= {now} OR read_ct > 0")
    });
    // One statement, hence one snapshot: work that moves from a queue to the log is never missed.
    format!(
        "({}
          UNION ALL SELECT concat_ws(': ', dedup_key, outcome, reason) FROM attendrix.notification_log
              WHERE outcome = 'sending' OR due_at <= {now} OR {later_pushes}
          UNION ALL SELECT 'a call that has reached some devices' FROM attendrix_impl.push_call
              WHERE reached_devices <> '{{}}' AND due_at IS NOT NULL AND tried_at <> 'epoch'
          UNION ALL SELECT concat_ws(': ', kind, last_error)
              FROM attendrix_impl.job JOIN attendrix_impl.job_kinds() USING (kind)
              WHERE CASE WHEN is_write AND attendrix_impl.is_following() THEN false
                         WHEN is_write OR kind = 'send_announcement'
                         THEN last_error IS NULL AND (due_at <= {now} OR claim IS NOT NULL)
                         ELSE due_at <= {now} OR runs > 0 END
          UNION ALL SELECT unnest(attendrix_impl.due_sources())
          UNION ALL SELECT 'news to log' FROM attendrix_impl.publishing
              WHERE change > attendrix_impl.news_logged_through()
          UNION ALL SELECT unnest(attendrix_impl.due_accounts())) AS work (what)",
        messages.join(" UNION ALL ")
    )
}

pub fn wait_until_idle(db: &mut Client, limit: Duration) -> Result<()> {
    until("the workers are idle", limit, || Ok(outstanding(db)? == 0)).with_context(|| {
        let list = format!(
            "SELECT format('%s outstanding, among them %s', count(*), (array_agg(what))[:10]) FROM {}",
            work(PUSHES_THAT_WAIT_FOR_ANOTHER)
        );
        db.query_one(&list, &[]).map_or_else(|error| error.to_string(), |row| row.get(0))
    })
}
