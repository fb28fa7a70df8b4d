//! A timetable as a list: dated rows, weekly slots, or FET's export.

use std::collections::HashMap;

use chrono::Weekday;

use super::periods::Periods;
use super::when::{Days, Span, When};
use crate::problem::{Findings, Problem};
use crate::schedule::{Lesson, Meeting, Schedule, is_break, without_cancellation};
use crate::table::{Row, Table, check_unchanged};
use crate::term::Calendar;
use crate::text::{fold, is_undecided, plain};
use crate::values::Reading;
use crate::{Field, limits};

/// In FET, an activity with no students is for its teachers alone.
pub const STAFF: &str = "Staff";

struct Slot {
    lesson: usize,
    days: Days,
    spans: Vec<(Weekday, Span)>,
}

pub fn read(
    table: &Table,
    periods: &Periods,
    calendar: Calendar,
    schedule: &mut Schedule,
    found: &mut Findings,
) {
    let (origin, when) = (&table.origin, When::of(table, periods, calendar, found));
    let name = origin.name();
    let file = schedule.add_file(name.clone());
    // FET gives each period of a lesson a row.
    let is_fet = origin.has(Field::Activity) && !origin.has(Field::Start);
    if origin.column(Field::Weeks).is_some_and(|column| fold(&column.heading) == "week")
        && table.distinct(&[Field::Weeks]) == ["1", "2"]
        && calendar.last_week() > 2
    {
        found.refuse(origin.problem(
            "its weeks are only 1 and 2; for a rota write odd and even, and for the term's first \
             two weeks head the column Weeks",
        ));
    }
    let (mut activities, mut untimed) = (HashMap::new(), Vec::new());
    let (mut slots, mut breaks, mut count) = (Vec::<Slot>::new(), Vec::new(), 0);
    for row in table.rows() {
        let activity = Some(row.get(Field::Activity)).filter(|id| is_fet && !id.is_empty());
        let activity = activity.map(|id| (id, row.get(Field::Day), row.get(Field::Room)));
        if is_break(row.get(Field::Course)) {
            let is_new =
                activity.is_none_or(|known| activities.insert(known, usize::MAX).is_none());
            schedule.breaks += usize::from(is_new);
            breaks.push(row.number);
            continue;
        }
        let is_open = |field| is_undecided(row.get(field));
        if [Field::Day, Field::Date, Field::Start, Field::Period].into_iter().any(is_open) {
            untimed.push(row.number);
            continue;
        }
        let lesson = lesson(&row, file, found);
        let days = found.keep(when.days(&row));
        let mut spans = Vec::new();
        for weekday in days.as_ref().map_or(vec![Weekday::Mon], Days::weekdays) {
            let Some(own) = found.keep(when.spans(&row, weekday)) else { break };
            spans.extend(own.into_iter().map(|span| (weekday, span)));
        }
        let (Some(mut lesson), Some(days)) = (lesson, days) else { continue };
        let at = activity.map_or(slots.len(), |id| *activities.entry(id).or_insert(slots.len()));
        if let Some(slot) = slots.get_mut(at) {
            for ((_, whole), (_, part)) in slot.spans.iter_mut().zip(spans) {
                *whole = (whole.0.min(part.0), whole.1.max(part.1));
            }
            continue;
        }
        if is_fet && lesson.groups.is_empty() {
            lesson.groups.push(STAFF.into());
        }
        count += spans.len().max(1);
        if count > limits::CLASSES {
            return found.refuse(Schedule::too_many());
        }
        slots.push(Slot { lesson: schedule.add_lesson(lesson), days, spans });
    }
    found.note_rows(&name, &breaks, "a break, and so no class");
    found.note_rows(&name, &untimed, "still to be arranged, and so no class");
    if let Some(minutes) = when.period_length {
        found.note(format!(
            "{name} gives only each period's start, so each is taken to last {minutes} minutes, \
             the shortest gap; --periods can say otherwise"
        ));
    }
    let expanded = expand(&name, &slots, calendar, schedule, found);
    found.keep(expanded);
}

fn expand(
    name: &str,
    slots: &[Slot],
    calendar: Calendar,
    schedule: &mut Schedule,
    found: &mut Findings,
) -> Result<(), Problem> {
    let (mut never, mut outside, mut at_night) = (Vec::new(), Vec::new(), Vec::new());
    for Slot { lesson, days, spans } in slots {
        let (row, before) = (schedule.lessons[*lesson].row, schedule.meetings.len());
        let mut is_outside = false;
        for (weekday, (start, end)) in spans {
            for date in days.dates_on(*weekday, calendar) {
                let starts_at = calendar.instant(date, *start);
                // The clocks may skip the whole of it.
                let ends_at = Some(calendar.instant(date, *end)).filter(|end| *end > starts_at);
                let ends_at =
                    ends_at.unwrap_or(starts_at + chrono::TimeDelta::minutes((end - start).into()));
                let recurs = matches!(days, Days::Weekly { .. });
                schedule.add(Meeting { lesson: *lesson, starts_at, ends_at, recurs })?;
                is_outside |= calendar.term.is_some_and(|term| !term.has(date));
            }
        }
        never.extend((schedule.meetings.len() == before).then_some(row));
        outside.extend(is_outside.then_some(row));
        at_night.extend(spans.iter().any(|(_, (start, _))| *start < 6 * 60).then_some(row));
    }
    found.note_rows(name, &never, "no day of it is in the term");
    found.note_rows(name, &outside, "outside the term, and imported all the same");
    found.note_rows(name, &at_night, "it starts between midnight and 06:00");
    Ok(())
}

fn lesson(row: &Row, file: usize, found: &mut Findings) -> Option<Lesson> {
    let course =
        found.keep(row.name(Field::Course).and_then(|course| match without_cancellation(course) {
            ("", _) => Err(row.problem(Field::Course, "expected a course")),
            marked => Ok(marked),
        }));
    let groups = found.keep(row.groups());
    let room = found.keep(row.read(Field::Room, check_unchanged));
    let link = found.keep(row.read(Field::Link, |link| match link.len() {
        ..=limits::LINK_BYTES => Ok(link),
        _ => Err(format!("expected a link of at most {} bytes", limits::LINK_BYTES)),
    }));
    let flagged = found.keep(row.read(Field::Cancelled, |cell| is_cancelled(cell, true)));
    let stated = found.keep(row.read(Field::Status, |cell| is_cancelled(cell, false)));
    let ((course, is_marked), room) = (course?, room.map(|_| row.text(Field::Room))?);
    let (room, has_no_room) = without_cancellation(&room);
    Some(Lesson {
        file,
        row: row.number,
        course: course.replace('\n', " "),
        name: row.text(Field::Name),
        groups: groups?,
        title: row.text(Field::Type),
        room: room.to_owned(),
        teachers: row.list(Field::Teacher),
        link: link?.to_owned(),
        note: row.text(Field::Note),
        is_cancelled: flagged? || stated? || is_marked || has_no_room,
    })
}

/// `is_flag` is for a column that is headed Cancelled, in which a yes means that.
fn is_cancelled(cell: &str, is_flag: bool) -> Reading<bool> {
    const ON: &str = "confirmed scheduled planned active open running tentative provisional \
        published approved booked ok on new changed moved rescheduled extra completed held";
    match &*plain(cell) {
        "" => Ok(false),
        "cancelled" | "canceled" | "cancel" | "called off" | "off" => Ok(true),
        "yes" | "y" | "x" | "true" | "1" if is_flag => Ok(true),
        "no" | "n" | "false" | "0" if is_flag => Ok(false),
        word if ON.split(' ').any(|on| on == word) => Ok(false),
        _ if is_flag => Err("expected yes or no".into()),
        _ => {
            Err("expected cancelled, confirmed or nothing; if the column is about something else, \
                  leave it out with --column ignore=Status"
                .into())
        }
    }
}
