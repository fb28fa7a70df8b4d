//! The college as it should be, from what is stored and what the files say.

mod audiences;
mod classes;
pub mod people;
mod planned;
pub mod seats;

use std::collections::{HashMap, HashSet};

use attendrix_rules::Instant;
use uuid::Uuid;

use crate::college::{Audience, Class, College, Holiday, Memory};
use crate::problem::{Findings, Problem};
use crate::schedule::Schedule;
use crate::sources::Read;
use crate::term::Calendar;
use crate::text::{Spellings, Text, fold};

pub use classes::{Step, hash};

/// What the review needs beyond the two colleges.
pub struct Outcome {
    pub calendar: Calendar,
    pub schedule: Schedule,
    /// For each class of the new college, its lesson, if it has one.
    pub lessons: Vec<Option<usize>>,
    pub steps: Vec<Step>,
    /// Each lesson's groups and teachers, by name.
    pub casts: Vec<audiences::Cast>,
    pub unknown_teachers: Vec<Text>,
    pub replaced_people: Vec<Problem>,
}

/// Courses and groups keep the spelling that they first had.
#[derive(Default)]
struct Names {
    courses: Spellings,
    groups: Spellings,
}

impl Names {
    fn of(college: &College) -> Self {
        let mut names = Self::default();
        college.courses.iter().for_each(|course| drop(names.courses.of(&course.id)));
        for seat in college.seats.iter().filter(|seat| seat.is_listed) {
            names.courses.of(&seat.course_id);
            names.groups.of(&seat.lab_group);
        }
        let of_classes = college.memory.audiences.iter().flat_map(|audience| &audience.groups);
        of_classes.for_each(|group| drop(names.groups.of(group)));
        names
    }
}

pub fn apply(
    read: Read,
    before: &College,
    mut memory: Memory,
    now: Instant,
    found: &mut Findings,
) -> Result<(College, Outcome), Problem> {
    let Read { calendar, schedule, mut people, replaced, enrolments, holidays } = read;
    let mut names = Names::of(before);
    let is_of_other_term = |day| memory.other_terms().any(|term| term.has(day));
    let holidays = merge_holidays(&before.holidays, holidays, &memory, calendar);
    let mut planned = planned::plan(&schedule, &people, &holidays, calendar, &mut names, found);
    people::respell_groups(&mut people, &mut names.groups);

    let is_first = before.memory.zone.is_none();
    let is_open = |at: Instant| (at > now || is_first) && !is_of_other_term(calendar.day_of(at));
    let elsewhere = planned.classes.iter().filter(|(class, _)| class.starts_at > now);
    let elsewhere = elsewhere.filter(|(class, _)| !is_open(class.starts_at)).count();
    if elsewhere > 0 {
        found.note(format!("{elsewhere} classes fall in another term, and are left out"));
    }
    planned.classes.retain(|(class, _)| is_open(class.starts_at));
    let courses = planned::merge_courses(&before.courses, planned.courses);
    let merged = classes::merge(before, planned.classes, &courses, calendar, now, &is_open);
    if merged.overruled > 0 {
        let count = merged.overruled;
        found.note(format!(
            "{count} edits by hand give way, since the sheet has changed their slot"
        ));
    }

    let taught: HashSet<&Text> = planned.audiences.iter().map(|one| &one.course_id).collect();
    let is_untaught = |class: &&Class| class.starts_at > now && !taught.contains(&class.course_id);
    let of_other_terms: HashSet<_> =
        merged.classes.iter().filter(is_untaught).map(|class| class.course_id.clone()).collect();
    let is_new_term = (before.memory.current.term.zip(calendar.term))
        .is_some_and(|(last, this)| !last.overlaps(this));
    let relabelled: HashSet<_> = (merged.steps.iter())
        .filter_map(|step| step.was.zip(step.becomes))
        .map(|(was, becomes)| (&before.classes[was], &merged.classes[becomes]))
        .filter(|(was, becomes)| was.lab_group != becomes.lab_group)
        .filter_map(|(was, _)| Some((was.course_id.clone(), was.lab_group.clone()?)))
        .collect();
    let in_use: HashSet<_> = (merged.classes.iter().filter(|class| class.starts_at > now))
        .map(|class| (&class.course_id, class.lab_group.as_deref().unwrap_or_default()))
        .collect();
    let mut kept = std::mem::take(&mut memory.audiences);
    kept.retain_mut(|audience| {
        let is_used = in_use.contains(&(&audience.course_id, &audience.label));
        // A further teacher whose class goes on without them must not hear that it is cancelled.
        if !is_used && relabelled.contains(&(audience.course_id.clone(), audience.label.clone())) {
            audience.teachers.clear();
        }
        is_used || !is_new_term
    });
    let key = |audience: &Audience| (audience.course_id.clone(), audience.label.clone());
    let all: HashMap<_, _> =
        kept.into_iter().chain(planned.audiences).map(|a| (key(&a), a)).collect();
    memory.audiences = all.into_values().collect();
    memory.audiences.sort_unstable();

    let listed = seats::listed(before, enrolments, &mut names);
    let seats = seats::seats(before, &people, listed, &memory, &of_other_terms, &mut names.groups)?;
    let college = College { memory, people, courses, classes: merged.classes, seats, holidays };
    let outcome = Outcome {
        calendar,
        schedule,
        lessons: merged.lessons,
        steps: merged.steps,
        casts: planned.casts,
        unknown_teachers: planned.unknown_teachers,
        replaced_people: replaced,
    };
    Ok((college, outcome))
}

/// Past ones stay, and so do those of another term of which the file has none.
fn merge_holidays(
    before: &[Holiday],
    given: Option<Vec<Holiday>>,
    memory: &Memory,
    calendar: Calendar,
) -> Vec<Holiday> {
    let Some(given) = given else { return before.to_vec() };
    let is_unnamed = |term: &crate::Term| !given.iter().any(|holiday| term.has(holiday.first_day));
    let unnamed: Vec<_> = memory.other_terms().filter(is_unnamed).collect();
    let stays = |holiday: &&Holiday| {
        holiday.last_day < calendar.today || unnamed.iter().any(|term| term.has(holiday.first_day))
    };
    let key = |holiday: &Holiday| (holiday.first_day, fold(&holiday.name));
    let ids: HashMap<_, _> = before.iter().map(|holiday| (key(holiday), holiday.id)).collect();
    let mut holidays: Vec<_> = given.iter().chain(before.iter().filter(stays)).cloned().collect();
    holidays.sort_by_cached_key(key);
    holidays.dedup_by_key(|holiday| key(holiday));
    for holiday in &mut holidays {
        holiday.id = ids.get(&key(holiday)).copied().unwrap_or_else(Uuid::new_v4);
    }
    holidays
}
