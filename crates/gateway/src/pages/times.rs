//! The templates' filters for days and times. Each takes a date or an instant as JSON spells it, and
//! goes by the page's `zone`.

use attendrix_rules::Instant;
use attendrix_rules::push::vars::Clock;
use attendrix_rules::zone::Zone;
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use minijinja::{Environment, State, Value};

fn zone(state: &State<'_, '_>) -> Zone {
    Zone::UTC.unless_named(state.lookup("zone").as_ref().and_then(Value::as_str))
}

fn local(state: &State<'_, '_>, at: &Value) -> Option<NaiveDateTime> {
    let text = at.as_str()?;
    let day = || text.parse().ok().map(|day: NaiveDate| day.into());
    text.parse().ok().map(|at: Instant| zone(state).local(at)).or_else(day)
}

fn written(state: &State<'_, '_>, at: &Value, form: &str) -> String {
    local(state, at).map(|at| at.format(form).to_string()).unwrap_or_default()
}

fn now(state: &State<'_, '_>) -> Option<NaiveDateTime> {
    local(state, &state.lookup("now")?)
}

/// As the person's messages have it. The office's is always of 24 hours, as its fields are.
fn time(state: &State<'_, '_>, at: &Value) -> String {
    let is_office =
        state.lookup("path").is_some_and(|path| path.to_string().starts_with("/office"));
    let chosen = state.lookup("visitor").and_then(|visitor| visitor.get_attr("time_format").ok());
    let chosen = if is_office { Some("24h") } else { chosen.as_ref().and_then(Value::as_str) };
    written(state, at, Clock::of(zone(state), chosen).pattern()).replace(' ', "\u{a0}")
}

fn date(state: &State<'_, '_>, at: &Value) -> String {
    let is_near = local(state, at)
        .zip(now(state))
        .is_some_and(|(at, now)| at.year() == now.year() || (at - now).num_days().abs() < 120);
    written(state, at, if is_near { "%a %-d %b" } else { "%a %-d %b %Y" })
}

/// Such as "in 25 min" or "tomorrow", and nothing for what is further off.
fn soon(state: &State<'_, '_>, at: &Value) -> Option<String> {
    let (at, now) = local(state, at).zip(now(state))?;
    match ((at.date() - now.date()).num_days(), (at - now).num_minutes()) {
        (0, minutes @ 0..90) => Some(format!("in {} min", minutes + 1)),
        (0, _) => Some("today".into()),
        (1, _) => Some("tomorrow".into()),
        _ => None,
    }
}

pub fn add_filters(env: &mut Environment<'_>) {
    env.add_filter("time", time);
    env.add_filter("date", date);
    env.add_filter("soon", soon);
    env.add_filter("moment", |state: &State<'_, '_>, at: &Value| {
        format!("{}, {}", date(state, at), time(state, at))
    });
    // What the fields of a form take.
    env.add_filter("clock", |state: &State<'_, '_>, at: &Value| written(state, at, "%H:%M"));
    env.add_filter("day", |state: &State<'_, '_>, at: &Value, later: Option<i32>| {
        let shift = TimeDelta::days(later.unwrap_or_default().into());
        local(state, at)
            .and_then(|at| at.date().checked_add_signed(shift))
            .map(|day| day.to_string())
    });
    env.add_filter("seconds_away", |state: &State<'_, '_>, at: &Value| {
        local(state, at).zip(now(state)).map(|(at, now)| (at - now).num_seconds().max(0) + 1)
    });
}
