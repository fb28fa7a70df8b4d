//! A room, a teacher or a group that is in two places at once.

use std::collections::{HashMap, HashSet};

use attendrix_rules::Instant;
use chrono::NaiveDate;
use serde::Serialize;

use super::changes::slot;
use crate::college::{Class, College};
use crate::merge::Outcome;
use crate::sheets::timetable::STAFF;
use crate::text::{Spellings, Text, fold, is_undecided};

const NO_ROOM: [&str; 6] = ["online", "remote", "virtual", "zoom", "teams", "various"];

#[derive(Debug, Serialize)]
pub struct Clash {
    /// "room", "teacher" or "group".
    pub of: &'static str,
    pub name: Text,
    /// Each with its course, time and row.
    pub between: [String; 2],
    pub times: usize,
    pub first_day: NaiveDate,
}

pub fn find(college: &College, outcome: &Outcome, now: Instant) -> Vec<Clash> {
    let mut classes: Vec<_> = college.classes.iter().zip(&outcome.lessons).collect();
    classes.retain(|(class, _)| class.is_coming(now) && outcome.season.has(&class.course_id));
    classes.sort_by_key(|(class, lesson)| (class.starts_at, **lesson));
    // With enrolments, group A of one course is not group A of another, unless people are in it.
    let cohorts: HashSet<_> =
        outcome.season.roll.values().flatten().map(|group| &**group).collect();
    let is_cohort = |group: &str| !outcome.season.has_enrolments || cohorts.contains(group);
    let describe = |(class, lesson): (&Class, &Option<usize>)| {
        let place = lesson.map_or("not in the sheet".into(), |at| outcome.schedule.place_of(at));
        format!(
            "{} {} ({place})",
            crate::memory::split_id(&class.course_id).0,
            slot(class, outcome.calendar)
        )
    };

    let (mut rooms, mut is_real) = (Spellings::default(), HashMap::new());
    // For each, the class that ends last of those that have begun.
    let mut busy = HashMap::new();
    let (mut clashes, mut places) = (Vec::<Clash>::new(), HashMap::new());
    for (class, lesson) in classes {
        let cast = lesson.map(|at| &outcome.casts[at]);
        let room = class.room.as_ref().filter(|room| {
            *is_real
                .entry(*room)
                .or_insert_with(|| !NO_ROOM.contains(&&*fold(room)) && !is_undecided(room))
        });
        let room = room.map(|room| ("room", rooms.of(room), None));
        let teachers = cast.iter().flat_map(|cast| &cast.teachers);
        let teachers = teachers.map(|teacher| ("teacher", teacher.name.clone(), None));
        let groups = cast.iter().flat_map(|cast| &cast.groups).filter(|group| &***group != STAFF);
        let groups =
            groups.map(|g| ("group", g.clone(), (!is_cohort(g)).then_some(&class.course_id)));
        for key in room.into_iter().chain(teachers).chain(groups) {
            let (of, name) = (key.0, key.1.clone());
            let last = busy.entry(key).or_insert((class, lesson));
            let other = last.0;
            // One teacher may take two courses together.
            let is_joint = of != "group"
                && class.teacher_name.is_some()
                && class.room.is_some()
                && (class.starts_at, &class.room, &class.teacher_name)
                    == (other.starts_at, &other.room, &other.teacher_name);
            if other.id != class.id && other.ends_at > class.starts_at && !is_joint {
                let at = *places.entry((of, name.clone(), *last.1, *lesson)).or_insert_with(|| {
                    let first_day = outcome.calendar.day_of(class.starts_at);
                    let between = [describe(*last), describe((class, lesson))];
                    clashes.push(Clash { of, name, between, times: 0, first_day });
                    clashes.len() - 1
                });
                clashes[at].times += 1;
            }
            if class.ends_at > other.ends_at {
                *last = (class, lesson);
            }
        }
    }
    clashes
}
