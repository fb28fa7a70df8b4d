//! One fetch of the picture of the day. `sql/code/jobs/apod.sql` is its other half.

use std::ops::RangeInclusive;
use std::time::Duration;

use attendrix_clients::nasa::Nasa;
use attendrix_rules::apod;
use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Setback;
use chrono::{NaiveDate, Utc};

use super::{Call, Jobs, NASA, Outcome, store};
use crate::error::{Error, Result};
use crate::settings;
use crate::worker::claims::Ticket;
use crate::worker::{Job, Report, Turn, transaction};

const ASK_AGAIN: Duration = Duration::from_secs(15 * 60);

pub struct Fetch {
    nasa: Nasa,
    today: NaiveDate,
    days: Vec<RangeInclusive<NaiveDate>>,
    /// Whether the fetch is unfinished without today's entry.
    awaits_today: bool,
}

pub(super) fn start(turn: &mut Turn<Jobs>, ticket: &Ticket, day: Option<NaiveDate>) -> Result<()> {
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
    let call = Call::Apod(fetch);
    turn.submit([Job { ticket: ticket.clone(), provider: NASA, urgent: false, call }]);
    Ok(())
}

impl Fetch {
    pub(super) fn run(&self) -> Report<Outcome> {
        let (mut pictures, mut refusals) = (Vec::new(), Vec::new());
        for days in &self.days {
            // All or nothing: once newer days are stored, older ones no longer count as missed.
            let entries = match self.nasa.entries(days) {
                Ok(entries) => entries,
                Err(trouble) => return trouble.into(),
            };
            for entry in entries {
                match apod::read(self.nasa.api(), &entry, self.today) {
                    Ok(picture) => pictures.push(picture),
                    Err(why) => refusals.push(why),
                }
            }
        }
        let published = pictures.iter().any(|picture| picture.apod_date >= self.today);
        let setback = (self.awaits_today && !published).then(|| {
            let refused = refusals.last().map(|why| format!("; {why}")).unwrap_or_default();
            let reason = format!("NASA has not published {} yet{refused}", self.today);
            Setback::Wait { reason, at_least: ASK_AGAIN }
        });
        let outcome = Some(Outcome::Apod { pictures, refusals });
        Report { outcome, setback, progressed: true, health: Health::Up }
    }
}
