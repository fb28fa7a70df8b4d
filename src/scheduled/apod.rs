//! One fetch of the picture of the day. `sql/code/scheduled/apod.sql` is its other half.

use std::ops::RangeInclusive;
use std::time::Duration;

use attendrix_clients::Provider;
use attendrix_clients::nasa::Nasa;
use attendrix_rules::apod;
use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;
use chrono::{NaiveDate, Utc};

use super::{Scheduled, ScheduledAnswer, ScheduledCall, store};
use crate::error::{Error, Result};
use crate::settings;
use crate::worker::{CallResult, Turn, transaction};

const ASK_AGAIN: Duration = Duration::from_secs(15 * 60);

pub struct Fetch {
    nasa: Nasa,
    today: NaiveDate,
    days: Vec<RangeInclusive<NaiveDate>>,
    /// Whether the fetch is unfinished without today's entry.
    awaits_today: bool,
}

pub(super) fn start(turn: &mut Turn<Scheduled>, day: Option<NaiveDate>) -> Result<ScheduledCall> {
    let (url, legacy_key) = match settings::APOD_API.require()?.to_ascii_lowercase().as_str() {
        "current" => (settings::APOD_URL.url()?, None),
        "legacy" => {
            (settings::APOD_LEGACY_URL.url()?, Some(turn.credentials.require("NASA_API_KEY")?))
        }
        _ => return Err(Error::not_ready("attendrix.apod_api must be current or legacy")),
    };
    let today = apod::today(Utc::now());
    let newest = transaction::run("looking for missed pictures", || store::newest_picture(today))?;
    let fetch = Fetch {
        nasa: Nasa { http: turn.http()?, url, legacy_key },
        today,
        days: apod::days_to_fetch(today, newest),
        awaits_today: day == Some(today) && newest != Some(today),
    };
    Ok(ScheduledCall::Apod(fetch))
}

impl Fetch {
    pub(super) fn run(&self) -> CallResult<ScheduledAnswer> {
        let (mut pictures, mut refusals) = (Vec::new(), Vec::new());
        for days in &self.days {
            // All or nothing: once newer days are stored, older ones no longer count as missed.
            let entries = match self.nasa.call(days) {
                Ok(entries) => entries,
                Err(error) => return Err(error).into(),
            };
            for entry in entries {
                match apod::read(self.nasa.api(), &entry, self.today) {
                    Ok(picture) => pictures.push(picture),
                    Err(why) => refusals.push(why),
                }
            }
        }
        let published = pictures.iter().any(|picture| picture.apod_date >= self.today);
        let failure = (self.awaits_today && !published).then(|| {
            let refused = refusals.last().map(|why| format!("; {why}")).unwrap_or_default();
            let reason = format!("NASA has not published {} yet{refused}", self.today);
            Failure::Wait { reason, at_least: ASK_AGAIN }
        });
        let answer = Some(ScheduledAnswer::Apod { pictures, refusals });
        CallResult { answer, failure, progressed: true, health: Health::Up }
    }
}
