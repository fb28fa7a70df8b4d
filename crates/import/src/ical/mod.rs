//! iCalendar: its events as classes, or its whole days as holidays.

mod event;
mod lines;
mod recurrence;
mod zones;

use std::collections::{BTreeMap, HashSet};

use chrono::Days;

use self::event::{Event, Moment};
use self::recurrence::Budget;
use crate::college::Holiday;
use crate::problem::{Findings, Problem};
use crate::schedule::{Lesson, Meeting, Schedule, is_break};
use crate::table::Origin;
use crate::term::{Calendar, Term};
use crate::{limits, text};

pub use lines::{as_calendar, count_events};

/// Gives `take` each occurrence of the events that `is_wanted`, with its start, and
/// whether it comes of a rule. Returns the rows of the other events.
fn occurrences(
    origin: &Origin,
    text: &str,
    calendar: Calendar,
    found: &mut Findings,
    is_wanted: fn(&Event) -> bool,
    mut take: impl FnMut(&Event, Moment, bool) -> Result<(), Problem>,
) -> Vec<u32> {
    let mut series: BTreeMap<String, Vec<Event>> = BTreeMap::new();
    let events = event::read_all(origin, text, calendar.zone, found);
    // Some timetables mark every event private.
    let is_mixed = events.iter().any(|event| !event.is_private);
    for event in events {
        let key = event.uid.clone().unwrap_or_else(|| format!("\n{}", event.row));
        series.entry(key).or_default().push(event);
    }
    let (mut budget, mut others, mut unmatched) = (Budget::default(), Vec::new(), Vec::new());
    for mut events in series.into_values() {
        // Of an event that is listed twice, the later version counts.
        let id = |event: &Event| event.replaces.map(Moment::instant);
        events.sort_by_key(|event| (id(event), std::cmp::Reverse(event.sequence)));
        events.dedup_by(|older, kept| id(older) == id(kept) && older.sequence < kept.sequence);
        let replaced: Vec<_> = events.iter().filter_map(|event| event.replaces).collect();
        let is_off = events.iter().any(|event| event.replaces.is_none() && event.is_cancelled);
        let (mut matched, mut excluded) = (HashSet::new(), HashSet::new());
        for mut event in events {
            if !is_wanted(&event) || event.is_private && is_mixed {
                others.push(event.row);
                continue;
            } else if let Some(id) = event.replaces {
                if excluded.contains(&id.instant()) {
                    continue;
                }
                let is_in_term = calendar.term.is_none_or(|term| term.has(id.local.date()));
                let is_lone = !matched.contains(&id.instant()) && is_in_term;
                unmatched.extend(is_lone.then_some(event.row));
                event.is_cancelled |= is_off;
            }
            let replaced = if event.replaces.is_none() { &replaced[..] } else { &[] };
            let expanded = recurrence::expand(&event, replaced, calendar, &mut budget);
            let Some(expanded) = found.keep(expanded.map_err(|why| event.problem(origin, why)))
            else {
                if budget.is_spent() || found.is_full() {
                    return others;
                }
                continue;
            };
            matched.extend(expanded.replaced);
            excluded.extend(event.exceptions.iter().map(|at| at.instant()));
            unmatched.extend(expanded.has_idle_exception.then_some(event.row));
            let mut each = expanded.starts.into_iter();
            if found.keep(each.try_for_each(|(at, recurs)| take(&event, at, recurs))).is_none() {
                return others;
            }
        }
    }
    unmatched.sort_unstable();
    others.sort_unstable();
    found.note_rows(&origin.name(), &unmatched, "an exception that matches no occurrence");
    others
}

pub fn classes(
    origin: &Origin,
    text: &str,
    group: Option<&str>,
    calendar: Calendar,
    schedule: &mut Schedule,
    found: &mut Findings,
) {
    let file = schedule.add_file(origin.name());
    let groups = text::split(group.unwrap_or_default(), text::LIST);
    let groups: Vec<_> = groups.into_iter().map(text::clean).collect();
    let is_class = |event: &Event| {
        let is_timed = !event.start.is_date && (1..=24 * 60).contains(&event.length.num_minutes());
        is_timed && !is_break(&event.summary)
    };
    let take = |event: &Event, start: Moment, recurs| {
        if schedule.lessons.last().is_none_or(|last| (last.file, last.row) != (file, event.row)) {
            if event.summary.is_empty() {
                let problem = origin.problem("expected the course's name").at_row(event.row);
                return Err(problem.of_cell("SUMMARY".into(), ""));
            }
            schedule.add_lesson(Lesson {
                file,
                row: event.row,
                course: attendrix_rules::text::cut(&event.summary, limits::NAME_BYTES),
                groups: groups.clone(),
                room: event.location.clone(),
                link: Some(event.url.clone())
                    .filter(|url| url.len() <= limits::LINK_BYTES)
                    .unwrap_or_default(),
                note: event.description.clone(),
                is_cancelled: event.is_cancelled,
                ..Lesson::default()
            });
        }
        let (lesson, starts_at) = (schedule.lessons.len() - 1, start.instant());
        let ends_at = Moment { local: start.local + event.length, ..start }.instant();
        let ends_at = if ends_at > starts_at { ends_at } else { starts_at + event.length };
        schedule.add(Meeting { lesson, starts_at, ends_at, recurs })
    };
    let others = occurrences(origin, text, calendar, found, is_class, take);
    let what = "private, a break, of no length, or of a whole day or more, and so no class";
    found.note_rows(&origin.name(), &others, what);
}

pub fn holidays(
    origin: &Origin,
    text: &str,
    calendar: Calendar,
    found: &mut Findings,
) -> Vec<Holiday> {
    // One may have begun before the term.
    let widened = |term: Term| Term { first: term.first - Days::new(60), ..term };
    let calendar = Calendar { term: calendar.term.map(widened), ..calendar };
    let mut holidays = Vec::new();
    let take = |event: &Event, start: Moment, _| {
        let (first, more) = (start.local.date(), event.length.num_days().max(1) as u64 - 1);
        let days = Term::between(first, first + Days::new(more));
        let days = days.map_err(|why| origin.problem(why).at_row(event.row))?;
        holidays.push(crate::sheets::holidays::named(&event.summary, days));
        Ok(())
    };
    let is_holiday = |event: &Event| event.start.is_date && !event.is_cancelled;
    let others = occurrences(origin, text, calendar, found, is_holiday, take);
    found.note_rows(
        &origin.name(),
        &others,
        "private, cancelled or not a whole day, and so no holiday",
    );
    holidays
}
