//! When an event takes place. Rules run on its own clocks, so it keeps its local time.

use std::collections::{BTreeMap, HashSet};

use attendrix_rules::Instant;
use chrono::{NaiveDate, TimeZone};
use rrule::{Frequency, RRule, Tz, Unvalidated};

use super::event::{Event, Fault, Moment};
use crate::limits;
use crate::term::Calendar;

/// The occurrences that a file's rules have given, wanted or not.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.0 > limits::OCCURRENCES
    }
}

pub struct Expanded {
    /// Each in the term, and whether it comes of a rule.
    pub starts: Vec<(Moment, bool)>,
    /// The replacements that found their occurrence.
    pub replaced: Vec<Instant>,
    pub has_idle_exception: bool,
}

pub fn expand(
    event: &Event,
    replaced: &[Moment],
    calendar: Calendar,
    budget: &mut Budget,
) -> Result<Expanded, Fault> {
    let rules = if event.replaces.is_none() { &event.rules[..] } else { &[] };
    let day = |at: Moment| if at.is_date { at.local.date() } else { calendar.day_of(at.instant()) };
    let is_wanted = |at: Moment| calendar.term.is_none_or(|term| term.has(day(at)));
    let mut starts = BTreeMap::new();
    let mut add = |at: Moment, recurs| {
        if is_wanted(at) {
            starts.entry(at.instant()).or_insert((at, recurs));
        }
    };
    for at in &event.additions {
        let local = at.local.date().and_time(event.start.local.time());
        add(if at.is_date { Moment { local, ..event.start } } else { *at }, false);
    }
    add(event.start, !rules.is_empty());
    for rule in rules {
        let last = calendar.term.map(|term| term.last);
        follow(rule, event.start, last, budget, |at| add(at, true))
            .map_err(|why| Fault("RRULE", rule.clone(), why))?;
    }

    let mut by_day: BTreeMap<NaiveDate, Vec<Instant>> = BTreeMap::new();
    starts
        .iter()
        .for_each(|(at, (start, _))| by_day.entry(start.local.date()).or_default().push(*at));
    budget.0 += replaced.len();
    let mut struck = HashSet::new();
    // One that is only a date means that day's occurrences.
    let mut strike = |at: &Moment| {
        let meant =
            if at.is_date { by_day.remove(&at.local.date()) } else { Some(vec![at.instant()]) };
        let count = meant.into_iter().flatten().filter(|at| starts.remove(at).is_some()).count();
        struck.extend((count > 0).then(|| at.instant()));
        struck.contains(&at.instant())
    };
    let replaced = replaced.iter().filter(|at| strike(at)).map(|at| at.instant()).collect();
    let idle = event.exceptions.iter().filter(|at| !strike(at) && is_wanted(**at)).count();
    if budget.is_spent() {
        return Err(Fault("UID", event.uid.clone().unwrap_or_default(), too_many()));
    }
    Ok(Expanded { starts: starts.into_values().collect(), replaced, has_idle_exception: idle > 0 })
}

fn too_many() -> String {
    format!("the calendar has over {} occurrences, the limit", limits::OCCURRENCES)
}

fn follow(
    rule: &str,
    start: Moment,
    last_day: Option<NaiveDate>,
    budget: &mut Budget,
    mut add: impl FnMut(Moment),
) -> Result<(), String> {
    let (ends, parts): (Vec<_>, Vec<_>) = rule
        .split(';')
        .filter(|part| !part.is_empty())
        .partition(|part| part.starts_with("UNTIL="));
    let until = ends.first().map(|end| {
        Moment::parse(&end["UNTIL=".len()..], start.zone)
            .ok_or("expected UNTIL as in 20270423T235959Z")
    });
    let until = until.transpose()?;
    let invalid = |error: rrule::RRuleError| format!("expected a rule of RFC 5545: {error}");
    let rule: RRule<Unvalidated> = parts.join(";").parse().map_err(invalid)?;
    let times = [rule.get_by_minute(), rule.get_by_second()];
    if rule.get_freq() > Frequency::Daily || times.iter().any(|list| list.len() > 1) {
        return Err("expected a rule that is daily or rarer".into());
    } else if until.is_none() && rule.get_count().is_none() && last_day.is_none() {
        return Err("it never ends; give the term, as in --term 2027-01-04..2027-04-23".into());
    } else if rule.get_count() == Some(0) || rule.get_interval() == 0 {
        return Err("expected a COUNT and an INTERVAL of at least 1".into());
    }
    let set = rule.build(Tz::UTC.from_utc_datetime(&start.local)).map_err(invalid)?.limit();
    let mut has_any = false;
    for at in &set {
        let at = Moment { local: at.naive_utc(), ..start };
        let is_over = until.is_some_and(|until| match until.is_date {
            true => at.local.date() > until.local.date(),
            false => at.instant() > until.instant(),
        });
        has_any = true;
        budget.0 += 1;
        if budget.is_spent() {
            return Err(too_many());
        } else if is_over || last_day.is_some_and(|last| (at.local.date() - last).num_days() > 1) {
            break;
        }
        add(at);
    }
    if has_any { Ok(()) } else { Err("no day fits this rule".into()) }
}
