//! The classes that the files ask for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::NaiveDate;
use uuid::Uuid;

use super::Names;
use super::audiences::Cast;
use crate::college::{Audience, Class, Course, Holiday};
use crate::problem::some_of;
use crate::schedule::{Meeting, Schedule};
use crate::term::Calendar;
use crate::text::{Text, fold};

pub struct Planned {
    /// Each with its lesson. They have no ids yet.
    pub classes: Vec<(Class, usize)>,
    pub courses: Vec<Course>,
    pub audiences: Vec<Audience>,
    pub notes: Vec<String>,
}

/// What all of a lesson's classes share.
struct Pattern {
    course_id: Text,
    /// Its course, type and room, as a number that lessons of the same share.
    likeness: usize,
    room: Option<Text>,
    title: Option<Text>,
    link: Option<Text>,
    note: Option<Text>,
}

pub fn plan(
    schedule: &Schedule,
    casts: &[Cast],
    holidays: &[Holiday],
    calendar: Calendar,
    names: &mut Names,
) -> Planned {
    let patterns = patterns(schedule, names);
    let closed = closed_days(holidays);
    let why_off = |meeting: &Meeting| match schedule.lessons[meeting.lesson].is_cancelled {
        true => Some(patterns[meeting.lesson].note.clone()),
        false if meeting.recurs => {
            closed.get(&calendar.day_of(meeting.starts_at)).cloned().map(Some)
        }
        false => None,
    };
    let mut meetings: Vec<_> = schedule.meetings.iter().map(|one| (one, why_off(one))).collect();
    let key = |(meeting, _): &(&Meeting, _)| {
        (meeting.starts_at, meeting.ends_at, patterns[meeting.lesson].likeness)
    };
    meetings.sort_by_key(key);

    let mut audiences = HashMap::<(Text, Cast), _>::new();
    let (mut classes, mut repeats) = (Vec::with_capacity(meetings.len()), BTreeSet::new());
    for alike in meetings.chunk_by(|a, b| key(a) == key(b)) {
        // Rows of one course, time and room are one class. With no room, their groups must agree.
        let mut joined: BTreeMap<_, (&Meeting, &Option<Option<Text>>, Cast)> = BTreeMap::new();
        for (meeting, off) in alike {
            let (cast, has_room) =
                (&casts[meeting.lesson], patterns[meeting.lesson].room.is_some());
            let key = (off.is_some(), Some(&cast.groups).filter(|_| !has_room));
            if let Some((_, _, whole)) = joined.get_mut(&key) {
                whole.join(cast);
                repeats.insert(meeting.lesson);
            } else {
                joined.insert(key, (meeting, off, cast.clone()));
            }
        }
        for (meeting, off, cast) in joined.into_values() {
            let Pattern { course_id, room, title, link, note, .. } = &patterns[meeting.lesson];
            let (audience, teacher_id, teacher_name) = audiences
                .entry((course_id.clone(), cast))
                .or_insert_with_key(|(course_id, cast)| {
                    let (audience, teacher_id) = cast.audience(course_id.clone());
                    (audience, teacher_id, cast.teacher_name())
                });
            let class = Class {
                id: Uuid::nil(),
                course_id: course_id.clone(),
                lab_group: Some(audience.label.clone()).filter(|label| !label.is_empty()),
                starts_at: meeting.starts_at,
                ends_at: meeting.ends_at,
                room: room.clone(),
                title: title.clone(),
                teacher_id: *teacher_id,
                teacher_name: teacher_name.clone(),
                link: link.clone(),
                note: note.clone(),
                is_cancelled: off.is_some(),
                reason: off.clone().flatten(),
                is_imported: true,
                as_imported: None,
            };
            classes.push((class, meeting.lesson));
        }
    }
    let is_on_holiday = |one: &&Meeting| {
        let is_on = !one.recurs && !schedule.lessons[one.lesson].is_cancelled;
        is_on && closed.contains_key(&calendar.day_of(one.starts_at))
    };
    let on_holidays =
        schedule.meetings.iter().filter(is_on_holiday).map(|one| one.lesson).collect();
    let notes = [
        schedule
            .note_on(repeats, "the course, time and room of an earlier row, and so the same class"),
        schedule.note_on(on_holidays, "on a holiday, and goes ahead since it has a date"),
    ];
    let mut notes: Vec<_> = notes.into_iter().flatten().collect();
    let mut audiences: Vec<_> = audiences.into_values().map(|(audience, ..)| audience).collect();
    audiences.sort_unstable();
    audiences.dedup();
    let courses = courses(schedule, &patterns, &mut notes);
    Planned { classes, courses, audiences, notes }
}

fn patterns(schedule: &Schedule, names: &mut Names) -> Vec<Pattern> {
    let (mut texts, mut likenesses) = (HashMap::<&str, Text>::new(), HashMap::new());
    let mut patterns = Vec::new();
    for lesson in &schedule.lessons {
        let [room, title, link, note] = [&lesson.room, &lesson.title, &lesson.link, &lesson.note]
            .map(|text| {
                let shared = texts.entry(text).or_insert_with(|| text.as_str().into());
                (!text.is_empty()).then(|| shared.clone())
            });
        let (course_id, next) = (names.course_id(&lesson.course), likenesses.len());
        let key = (course_id.clone(), fold(&lesson.title), fold(&lesson.room));
        let likeness = *likenesses.entry(key).or_insert(next);
        patterns.push(Pattern { course_id, likeness, room, title, link, note });
    }
    patterns
}

pub fn closed_days(holidays: &[Holiday]) -> HashMap<NaiveDate, Text> {
    let mut days = HashMap::new();
    // They are in order, so each day is visited once.
    let mut next = NaiveDate::MIN;
    let mut ordered: Vec<_> = holidays.iter().collect();
    ordered.sort_by_key(|holiday| (holiday.first_day, &holiday.name));
    for holiday in ordered {
        let own =
            holiday.first_day.max(next).iter_days().take_while(|day| *day <= holiday.last_day);
        days.extend(own.map(|day| (day, holiday.name.clone())));
        next = next.max(holiday.last_day.succ_opt().unwrap_or(next));
    }
    days
}

/// A course has one name: the one that most of its rows give.
fn courses(schedule: &Schedule, patterns: &[Pattern], notes: &mut Vec<String>) -> Vec<Course> {
    let mut votes: BTreeMap<&Text, BTreeMap<&str, usize>> = BTreeMap::new();
    for (lesson, pattern) in schedule.lessons.iter().zip(patterns) {
        let names = votes.entry(&pattern.course_id).or_default();
        if !lesson.name.is_empty() {
            *names.entry(&lesson.name).or_default() += 1;
        }
    }
    let (mut courses, mut split) = (Vec::new(), Vec::new());
    for (id, names) in votes {
        let code = crate::memory::split_id(id).0;
        let name = names.iter().max_by_key(|(_, count)| **count).map_or(code, |(name, _)| name);
        split.extend(names.keys().any(|other| fold(other) != fold(name)).then_some(code));
        courses.push(Course { id: id.clone(), code: code.into(), name: name.into() });
    }
    if !split.is_empty() {
        let split = some_of(&split, 5);
        notes.push(format!("the rows of {split} differ in its name, and the commonest is used"));
    }
    courses
}
