//! Who has a seat in which classes.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::Names;
use crate::college::{Audience, College, Memory, Person, Role, Seat};
use crate::limits;
use crate::problem::Problem;
use crate::sheets::enrolments::Enrolment;
use crate::text::{Spellings, Text};

pub fn too_many() -> Problem {
    Problem::new(format!("the people have over {} seats, the limit", limits::SEATS))
}

fn seat(person_id: Uuid, course_id: &Text, lab_group: &Text) -> Seat {
    let (course_id, lab_group) = (course_id.clone(), lab_group.clone());
    Seat { person_id, course_id, lab_group, is_teacher: false, is_listed: false }
}

/// The rows of the enrolments, as they are given or else as they were.
pub(super) fn listed(
    before: &College,
    given: Option<Vec<Enrolment>>,
    names: &mut Names,
) -> Vec<Seat> {
    let Some(given) = given else {
        return before.seats.iter().filter(|seat| seat.is_listed).cloned().collect();
    };
    let listed = |Enrolment { person_id, course, group }| Seat {
        is_listed: true,
        ..seat(person_id, &names.courses.of(&course), &names.groups.of(&group))
    };
    given.into_iter().map(listed).collect()
}

/// `frozen` are the courses whose coming classes are all of other terms. The files are not about
/// them, so their seats stay unless the enrolments name them.
pub(super) fn seats(
    before: &College,
    people: &[Person],
    mut listed: Vec<Seat>,
    memory: &Memory,
    frozen: &HashSet<Text>,
    groups: &mut Spellings,
) -> Result<Vec<Seat>, Problem> {
    let present = people.iter().filter(|person| !person.has_left);
    let own_groups: HashMap<Uuid, Vec<Text>> = (present.clone())
        .map(|person| (person.id, person.groups().map(|group| groups.of(group)).collect()))
        .collect();
    listed.retain(|seat| own_groups.contains_key(&seat.person_id));
    let named: HashSet<_> = listed.iter().map(|seat| seat.course_id.clone()).collect();
    let is_frozen = |course: &Text| frozen.contains(course) && !named.contains(course);

    // By course and group, the people in it. The empty group has all of the course's.
    let (none, mut members) = (Text::from(""), HashMap::<(&Text, &Text), Vec<Uuid>>::new());
    let mut everywhere: HashMap<&Text, Vec<Uuid>> = HashMap::new();
    for seat in &listed {
        let groups = match &seat.lab_group {
            group if group.is_empty() => &own_groups[&seat.person_id],
            group => std::slice::from_ref(group),
        };
        for group in groups.iter().chain([&none]) {
            members.entry((&seat.course_id, group)).or_default().push(seat.person_id);
        }
    }
    for person in present.clone().filter(|_| !memory.has_enrolments) {
        own_groups[&person.id]
            .iter()
            .for_each(|g| everywhere.entry(g).or_default().push(person.id));
    }
    let students: Vec<_> = present.filter(|p| p.role == Role::Student).map(|p| p.id).collect();

    let mut seats = Vec::new();
    for course in memory.audiences.chunk_by(|a, b| a.course_id == b.course_id) {
        let course_id = &course[0].course_id;
        let of_group = |group| {
            let found = members.get(&(course_id, group)).or_else(|| everywhere.get(group));
            found.map_or(&[][..], Vec::as_slice)
        };
        let mut grouped: Vec<_> = course.iter().flat_map(|audience| &audience.groups).collect();
        grouped.sort_unstable();
        grouped.dedup();
        for Audience { label, groups, is_for_all, teachers, .. } in course {
            let holders: Vec<&[Uuid]> = match (groups.is_empty(), memory.has_enrolments) {
                _ if is_frozen(course_id) => continue,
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
            let teachers = teachers.iter().filter(|id| own_groups.contains_key(id));
            seats.extend(
                teachers.map(|id| Seat { is_teacher: true, ..seat(*id, course_id, label) }),
            );
        }
    }
    drop(members);
    let stays =
        |seat: &&Seat| is_frozen(&seat.course_id) && own_groups.contains_key(&seat.person_id);
    seats.extend(before.seats.iter().filter(stays).cloned());
    seats.append(&mut listed);
    seats.sort_unstable_by(|a, b| {
        a.key().cmp(&b.key()).then((!a.is_listed, a.is_teacher).cmp(&(!b.is_listed, b.is_teacher)))
    });
    seats.dedup_by(|a, b| a.key() == b.key());
    Ok(seats)
}
