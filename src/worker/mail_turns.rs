//! Two workers send mail through one account with one `attendrix.email_rate`, and take turns.
//! Links to sign in go first, then news, then reports. Anyone can ask for a link, so while news
//! waits, links get only every other turn.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use chrono::Utc;

use super::shared;
use crate::settings;

const MINUTE_IN_MICROS: i64 = 60_000_000;
/// How long a free turn is kept for a mail that may wait for it, in microseconds.
const KEPT: i64 = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub enum MailKind {
    SignIn,
    News,
    Report,
}

/// How long until such a mail may leave, for which that turn is then kept. None if pacing is lifted.
pub fn wait_for_turn(kind: MailKind) -> Option<Duration> {
    let gap = MINUTE_IN_MICROS.checked_div(settings::EMAIL_RATE.get() as i64)?;
    let times = shared::mail_times();
    let (for_link, for_news) = (&times.kept_for_link_until, &times.kept_for_news_until);
    let was_link = times.last_was_link.load(SeqCst);
    let kept_until = match kind {
        MailKind::SignIn if was_link => for_news.load(SeqCst),
        MailKind::News if !was_link => for_link.load(SeqCst),
        MailKind::Report => for_link.load(SeqCst).max(for_news.load(SeqCst)),
        _ => 0,
    };
    let now = Utc::now().timestamp_micros();
    let wait = kept_until.max(times.last_mail_at.load(SeqCst) + gap) - now;
    // A longer wait than the lowest rate gives can only come of a clock that was put back.
    let wait = if wait > MINUTE_IN_MICROS + 2 * KEPT { 0 } else { wait.max(0) };
    match kind {
        MailKind::SignIn if wait > 0 => for_link.store(now + wait + KEPT, SeqCst),
        MailKind::News if wait > 0 => for_news.store(now + wait + KEPT, SeqCst),
        _ => {}
    }
    Some(Duration::from_micros(wait.unsigned_abs()))
}

pub fn note_mail(kind: MailKind) {
    let times = shared::mail_times();
    times.last_mail_at.store(Utc::now().timestamp_micros(), SeqCst);
    times.last_was_link.store(kind == MailKind::SignIn, SeqCst);
    match kind {
        MailKind::SignIn => times.kept_for_link_until.store(0, SeqCst),
        // More news may wait behind it, so the next turn is kept for that.
        MailKind::News => drop(wait_for_turn(kind)),
        MailKind::Report => {}
    }
}
