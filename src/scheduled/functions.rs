//! The SQL functions of the scheduled jobs that are written in Rust.

use attendrix_rules::summary::{Period, PeriodType, Schedule};
use attendrix_rules::zone::Zone;
use attendrix_rules::{apod, endpoint};
use chrono::Utc;
use pgrx::datetime::TimestampWithTimeZone as Timestamptz;
use pgrx::prelude::*;

use crate::datum::{instant, timestamptz};
use crate::error::{Error, Result, boundary};
use crate::{settings, zone};

/// How far back a missed run is still caught up.
const YEARS_CAUGHT_UP: i32 = 2;

fn kind(period_type: &str) -> Result<PeriodType> {
    period_type.parse().map_err(|why| Error::invalid(why).hint("Use half_year or quarterly."))
}

fn schedule(cron_expression: &str) -> Result<Schedule> {
    Schedule::parse(cron_expression).map_err(|why| {
        Error::invalid(why).hint("Give minute, hour, day, month and weekday, as in 0 0 1 1,7 *.")
    })
}

fn describe(period: Period, zone: Zone) -> Result<(String, Timestamptz, Timestamptz)> {
    Ok((period.to_string(), timestamptz(period.start(zone))?, timestamptz(period.end(zone))?))
}

#[pg_extern(sql = false)]
fn summary_period(
    period_type: &str,
    at: Timestamptz,
    time_zone: &str,
) -> TableIterator<'static, (name!(key, String), name!(from, Timestamptz), name!(to, Timestamptz))>
{
    TableIterator::once(boundary(|| {
        let zone = zone::parse(time_zone)?;
        let period = Period::last_ended(kind(period_type)?, instant(at)?, zone);
        describe(period.map_err(Error::invalid)?, zone)
    }))
}

#[pg_extern(sql = false)]
fn named_period(
    period_type: &str,
    period_key: &str,
    time_zone: &str,
) -> TableIterator<'static, (name!(key, String), name!(from, Timestamptz), name!(to, Timestamptz))>
{
    TableIterator::once(boundary(|| {
        let period = Period::named(kind(period_type)?, period_key).map_err(Error::invalid)?;
        describe(period, zone::parse(time_zone)?)
    }))
}

#[pg_extern(sql = false)]
fn scheduled_runs(
    period_type: &str,
    cron_expression: &str,
    time_zone: &str,
    at: Timestamptz,
    upcoming: i32,
) -> TableIterator<'static, (name!(key, String), name!(due_at, Timestamptz))> {
    TableIterator::new(boundary(|| {
        let (kind, zone, at) = (kind(period_type)?, zone::parse(time_zone)?, instant(at)?);
        let schedule = schedule(cron_expression)?;
        let last = Period::last_ended(kind, at, zone).map_err(Error::invalid)?;
        let past = (0..YEARS_CAUGHT_UP * kind.per_year())
            .filter_map(|back| schedule.run_of(last.plus(-back), zone))
            .filter(|run| run.due_at <= at);
        let future = schedule.runs_from(last, zone).filter(|run| run.due_at > at);
        past.chain(future.take(upcoming.max(0) as usize))
            .map(|run| Ok((run.period.to_string(), timestamptz(run.due_at)?)))
            .collect::<Result<Vec<_>>>()
    }))
}

#[pg_extern(sql = false)]
fn checked_period_type(period_type: &str) -> &'static str {
    if period_type.trim().eq_ignore_ascii_case("semester") {
        return "semester";
    }
    let hint = "Use half_year, quarterly or semester.";
    boundary(|| kind(period_type).map(PeriodType::name).map_err(|error| error.hint(hint)))
}

#[pg_extern(sql = false)]
fn first_run(cron_expression: &str, start: Timestamptz, time_zone: &str) -> Option<Timestamptz> {
    boundary(|| {
        let run = schedule(cron_expression)?.first_run(instant(start)?, zone::parse(time_zone)?);
        run.map(timestamptz).transpose()
    })
}

#[pg_extern(sql = false)]
fn checked_cron(cron_expression: &str) -> String {
    let fields: Vec<_> = cron_expression.split_whitespace().collect();
    boundary(|| schedule(cron_expression).map(|_| fields.join(" ")))
}

#[pg_extern(sql = false)]
fn checked_zone(time_zone: Option<&str>) -> String {
    boundary(|| {
        let zone = time_zone.map_or_else(settings::default_zone, |name| Ok(zone::parse(name)?))?;
        Ok(zone.name().to_owned())
    })
}

#[pg_extern(sql = false)]
fn checked_url(url: &str) -> String {
    boundary(|| endpoint::check(url).map(|()| url.trim().to_owned()).map_err(Error::invalid))
}

#[pg_extern(sql = false)]
fn local_clock(at: Timestamptz, time_zone: &str) -> String {
    boundary(|| Ok(zone::parse(time_zone)?.local(instant(at)?).to_string()))
}

#[pg_extern(sql = false)]
fn apod_today() -> String {
    apod::today(Utc::now()).to_string()
}
