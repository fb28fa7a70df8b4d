//! Two workers send mail, news and reports, through one account with one `attendrix.email_rate`.
//! They take turns, and news goes first.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use chrono::Utc;

use super::{WorkerKind, shared};
use crate::settings;

const MINUTE_IN_MICROS: i64 = 60_000_000;
/// How long a free turn is kept for news that may wait for it, in microseconds.
const KEPT: i64 = 250_000;

/// How long until this worker may send a mail. None if pacing is lifted.
pub fn time_until(worker: WorkerKind) -> Option<Duration> {
    let gap = MINUTE_IN_MICROS.checked_div(settings::EMAIL_RATE.get() as i64)?;
    let times = shared::mail_times();
    let mut free_at = times.last_mail_at.load(SeqCst) + gap;
    if worker != WorkerKind::Notify {
        free_at = free_at.max(times.kept_for_news_until.load(SeqCst));
    }
    // A longer wait than the lowest rate gives can only come of a clock that was put back.
    let wait = free_at - Utc::now().timestamp_micros();
    let wait = if wait > MINUTE_IN_MICROS + KEPT { 0 } else { wait.max(0) };
    Some(Duration::from_micros(wait.unsigned_abs()))
}

pub fn keep_for_news(wait: Duration) {
    let until = (Utc::now() + wait).timestamp_micros() + KEPT;
    shared::mail_times().kept_for_news_until.store(until, SeqCst);
}

/// More news may wait behind a mail of news, so the next turn is kept for it.
pub fn note_mail(worker: WorkerKind) {
    shared::mail_times().last_mail_at.store(Utc::now().timestamp_micros(), SeqCst);
    if worker == WorkerKind::Notify {
        keep_for_news(time_until(worker).unwrap_or_default());
    }
}
