//! Who has a seat in which classes.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::Names;
use crate::college::{Audience, College, Person, Role, Seat};
use crate::limits;
use crate::memory::Season;
use crate::problem::Problem;
use crate::sheets::enrolments::Enrolment;
use crate::text::Text;

pub fn too_many() -> Problem {
    Problem::new(format!("the people have over {} seats, the limit", limits::SEATS))
}

fn seat(person_id: Uuid, course_id: &Text, lab_group: &Text) -> Seat {
    let (course_id, lab_group) = (course_id.clone(), lab_group.clone());
    Seat { person_id, course_id, lab_group, is_teacher: false, is_listed: false }
}

/// A season's enrolments, as they are given or else as they were, of those who are on its roll.
pub(super) fn listed(
    before: &College,
    given: Option<Vec<Enrolment>>,
    season: &mut Season,
    people: &[Person],
    names: &mut Names,
) -> Vec<Seat> {
    let mut listed = std::mem::take(&mut season.dormant);
    if let Some(given) = given {
        let row = |Enrolment { person_id, course, group }| Seat {
            is_listed: true,
            ..seat(person_id, &names.course_id(&course), &names.groups.of(&group))
        };
        return given.into_iter().map(row).collect();
    }
    let stored = before.seats.iter().filter(|seat| seat.is_listed && season.has(&seat.course_id));
    listed.extend(stored.cloned());
    let ids: HashSet<_> = people.iter().map(|person| person.id).collect();
    let away = listed.extract_if(.., |seat| !season.roll.contains_key(&seat.person_id));
    season.dormant = away.filter(|seat| ids.contains(&seat.person_id)).collect();
    listed
}

/// Adds a season's seats: those that are listed, and those that follow.
pub(super) fn add(
    seats: &mut Vec<Seat>,
    season: &Season,
    people: &[Person],
    mut listed: Vec<Seat>,
) -> Result<(), Problem> {
    let Season { roll, has_enrolments, audiences, .. } = season;
    // By course and group, the people in it. The empty group has all of the course's.
    let (none, mut members) = (Text::from(""), HashMap::<(&Text, &Text), Vec<Uuid>>::new());
    let mut everywhere: HashMap<&Text, Vec<Uuid>> = HashMap::new();
    for seat in &listed {
        let groups = match &seat.lab_group {
            group if group.is_empty() => &roll[&seat.person_id],
            group => std::slice::from_ref(group),
        };
        for group in groups.iter().chain([&none]) {
            members.entry((&seat.course_id, group)).or_default().push(seat.person_id);
        }
    }
    for (id, groups) in roll.iter().filter(|_| !has_enrolments) {
        groups.iter().for_each(|group| everywhere.entry(group).or_default().push(*id));
    }
    let students = people.iter().filter(|one| one.role == Role::Student).map(|one| one.id);
    let students: Vec<_> = students.filter(|id| roll.contains_key(id)).collect();
    let present: HashSet<_> = people.iter().filter(|one| !one.has_left).map(|one| one.id).collect();

    for course in audiences.chunk_by(|a, b| a.course_id == b.course_id) {
        let course_id = &course[0].course_id;
        let of_group = |group| {
            let found = members.get(&(course_id, group)).or_else(|| everywhere.get(group));
            found.map_or(&[][..], Vec::as_slice)
        };
        let mut grouped: Vec<_> = course.iter().flat_map(|audience| &audience.groups).collect();
        grouped.sort_unstable();
        grouped.dedup();
        for Audience { label, groups, is_for_all, teachers, .. } in course {
            let holders: Vec<&[Uuid]> = match (groups.is_empty(), has_enrolments) {
                (false, _) => groups.iter().map(of_group).collect(),
                (true, false) if *is_for_all && grouped.is_empty() => vec![&students],
                // Any seat in a course covers its classes that have no group.
                (true, _) if label.is_empty() => Vec::new(),
                (true, true) => vec![of_group(&none)],
                (true, false) => grouped.iter().map(|group| of_group(group)).collect(),
            };
            if seats.len() + holders.iter().map(|ids| ids.len()).sum::<usize>() > limits::SEATS {
                return Err(too_many());
            }
            seats.extend(holders.into_iter().flatten().map(|id| seat(*id, course_id, label)));
            let teachers = teachers.iter().filter(|id| present.contains(id));
            seats.extend(
                teachers.map(|id| Seat { is_teacher: true, ..seat(*id, course_id, label) }),
            );
        }
    }
    seats.append(&mut listed);
    Ok(())
}

/// Of two for one place, the listed one stays, or else the student's.
pub(super) fn put_in_order(seats: &mut Vec<Seat>) {
    let rank = |seat: &Seat| (!seat.is_listed, seat.is_teacher);
    seats.sort_unstable_by(|a, b| a.key().cmp(&b.key()).then(rank(a).cmp(&rank(b))));
    seats.dedup_by(|a, b| a.key() == b.key());
}
