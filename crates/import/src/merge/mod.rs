//! The college as it should be, from what is stored and what the files say.

mod audiences;
mod classes;
mod edits;
pub mod people;
mod planned;
pub mod seats;

use std::collections::{BTreeMap, HashMap, HashSet};

use attendrix_rules::Instant;
use uuid::Uuid;

use crate::college::{Audience, Class, College, Course, Holiday};
use crate::memory::{Memory, Season, split_id};
use crate::problem::{Findings, Problem, some_of};
use crate::schedule::Schedule;
use crate::sources::Read;
use crate::term::Calendar;
use crate::text::{Spellings, Text, fold};

pub use audiences::{Cast, groups_of};
pub use classes::{Step, hash};

/// What the review needs beyond the two colleges. But for the steps, it is of the import's term.
pub struct Outcome {
    pub season: Season,
    pub calendar: Calendar,
    pub schedule: Schedule,
    /// For each class of the new college, its lesson, if it has one.
    pub lessons: Vec<Option<usize>>,
    pub steps: Vec<Step>,
    /// Each lesson's groups and teachers, by name.
    pub casts: Vec<Cast>,
    pub replaced_people: Vec<Problem>,
}

/// Courses and groups keep the spelling that they first had.
#[derive(Default)]
struct Names {
    codes: Spellings,
    ids: HashMap<Text, Text>,
    suffix: String,
    groups: Spellings,
}

impl Names {
    fn of(college: &College) -> Self {
        let mut names = Self::default();
        college.courses.iter().for_each(|course| drop(names.codes.of(split_id(&course.id).0)));
        for seat in college.seats.iter().filter(|seat| seat.is_listed) {
            names.codes.of(split_id(&seat.course_id).0);
            names.groups.of(&seat.lab_group);
        }
        for season in &college.memory.seasons {
            let of_classes = season.audiences.iter().flat_map(|audience| &audience.groups);
            of_classes.chain(season.roll.values().flatten()).for_each(|g| drop(names.groups.of(g)));
        }
        names
    }

    fn turn_to(&mut self, season: &Season) {
        self.suffix.clone_from(&season.suffix);
        self.ids.clear();
    }

    fn course_id(&mut self, typed: &str) -> Text {
        let code = self.codes.of(typed);
        self.ids
            .entry(code)
            .or_insert_with_key(|code| format!("{code}{}", self.suffix).into())
            .clone()
    }
}

/// Every season is worked out afresh, since holidays and people are those of all.
pub fn apply(
    read: Read,
    before: &College,
    mut memory: Memory,
    now: Instant,
    found: &mut Findings,
) -> Result<(College, Outcome), Problem> {
    let Read { schedules, mut people, replaced, mut enrolments, holidays } = read;
    let calendar = schedules[0].0;
    let holidays = merge_holidays(&before.holidays, holidays, &memory, calendar);
    let mut names = Names::of(before);
    let (mut classes, mut courses, mut seats, mut own) = (Vec::new(), Vec::new(), Vec::new(), None);
    for (season, (calendar, schedule)) in memory.seasons.iter_mut().zip(schedules) {
        names.turn_to(season);
        let listed = seats::listed(before, enrolments.take(), season, &people, &mut names);
        let named = season.roll.values().flatten().chain(listed.iter().map(|seat| &seat.lab_group));
        let known = HashSet::<_>::from_iter(named).into_iter().map(|group| fold(group)).collect();
        let casts = audiences::cast(&schedule, &people, &known, &mut names.groups);
        let planned = planned::plan(&schedule, &casts, &holidays, calendar, &mut names);
        season.roll.values_mut().flatten().for_each(|group| *group = names.groups.of(group));
        if let Some(earlier) = before.memory.version_of(season) {
            audiences::follow_renames(season, earlier, &planned.audiences);
        }
        let key = |one: Audience| ((one.course_id.clone(), one.label.clone()), one);
        let all: BTreeMap<_, _> =
            season.audiences.drain(..).chain(planned.audiences).map(key).collect();
        season.audiences = all.into_values().collect();
        seats::add(&mut seats, season, &people, listed)?;

        classes.push(planned.classes);
        courses.extend(planned.courses);
        if own.is_none() {
            found.notes.extend(planned.notes);
            own = Some((schedule, casts));
        }
    }
    let (schedule, casts) = own.expect("there is always a season");
    people::respell_groups(&mut people, &mut names.groups);
    let taught: HashSet<_> = courses.iter().map(|course| course.id.clone()).collect();
    let courses = merge_courses(&before.courses, courses);
    let closed = planned::closed_days(&holidays);
    let merged = classes::merge(before, classes, &courses, &closed, &mut memory, calendar, now);
    let is_on_holiday = |class: &&Class| {
        let is_by_hand = !class.is_imported || class.as_imported.is_some();
        is_by_hand && class.is_coming(now) && closed.contains_key(&calendar.day_of(class.starts_at))
    };
    let is_left_over = |class: &&Class| {
        !class.is_imported && class.is_coming(now) && !taught.contains(&class.course_id)
    };
    for (what, classes) in [
        (
            "edits by hand give way where the sheet has changed their slot or room",
            Vec::from_iter(&merged.overruled),
        ),
        (
            "edits by hand now also hold for a group that the sheet has added to their class",
            Vec::from_iter(&merged.widened),
        ),
        (
            "classes that were added by hand go ahead, though their course is in no sheet",
            merged.classes.iter().filter(is_left_over).collect(),
        ),
        (
            "classes that were placed by hand go ahead on a holiday",
            merged.classes.iter().filter(is_on_holiday).collect(),
        ),
    ] {
        let name = |class: &&Class| {
            format!("{} on {}", split_id(&class.course_id).0, calendar.day_of(class.starts_at))
        };
        let names: Vec<_> = classes.iter().map(name).collect();
        found.notes.extend((!names.is_empty()).then(|| format!("{what}: {}", some_of(&names, 10))));
    }
    if calendar.term.is_some_and(|term| term.last < calendar.today) {
        found.note("the term is over; give the next with --term".into());
    }

    let season = memory.seasons[0].clone();
    // An empty timetable withdraws a term.
    if schedule.lessons.is_empty() && memory.seasons.len() > 1 {
        memory.seasons.remove(0);
        seats.retain(|seat| !season.has(&seat.course_id));
        people::mark_leavers(&mut people, &memory.seasons);
    }
    seats::put_in_order(&mut seats);
    let college = College { memory, people, courses, classes: merged.classes, seats, holidays };
    let (lessons, steps) = (merged.lessons, merged.steps);
    let outcome =
        Outcome { season, calendar, schedule, lessons, steps, casts, replaced_people: replaced };
    Ok((college, outcome))
}

/// None is dropped, since past classes name them. The extension knows one name for a code, so a
/// course that a later term names otherwise shows its whole id.
fn merge_courses(before: &[Course], planned: Vec<Course>) -> Vec<Course> {
    let all = before.iter().cloned().chain(planned).map(|course| (course.id.clone(), course));
    let (mut courses, mut names) =
        (Vec::from_iter(BTreeMap::from_iter(all).into_values()), HashMap::new());
    for course in &mut courses {
        let code = Text::from(split_id(&course.id).0);
        let first = names.entry(code.clone()).or_insert_with(|| course.name.clone());
        course.code = if *first == course.name { code } else { course.id.clone() };
    }
    courses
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
