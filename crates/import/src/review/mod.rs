//! What a person should see of an import before it is applied.

mod agendas;
mod changes;
mod clashes;

use std::collections::{BTreeSet, HashMap, HashSet};

use attendrix_rules::Instant;
use serde::Serialize;
use uuid::Uuid;

use self::agendas::Agendas;
use crate::college::{Class, College, Person, Role};
use crate::merge::Outcome;
use crate::{Origin, Problem, Term, Text};

pub use changes::{Change, Verb};
pub use clashes::Clash;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub is_first: bool,
    /// Those that were given this time.
    pub files: Vec<Origin>,
    pub time_zone: String,
    pub term: Option<Term>,
    /// Terms whose classes stay as they are.
    pub other_terms: Vec<Term>,
    pub totals: Totals,
    pub counts: Counts,
    pub changes: Vec<Change>,
    /// Those whose coming classes differ. First comes one of each kind of difference.
    pub affected: Vec<Affected>,
    pub clashes: Vec<Clash>,
    pub courses_without_students: Vec<String>,
    pub courses_without_classes: Vec<Text>,
    pub students_without_classes: Vec<String>,
    /// Their names are shown, but they have no calendar.
    pub teachers_not_among_people: Vec<Text>,
    pub notes: Vec<String>,
    /// Why the import needs `force`.
    #[serde(skip)]
    pub(crate) alarms: Vec<Problem>,
}

#[derive(Debug, Default, Serialize)]
pub struct Totals {
    /// Rows of a sheet, activities of FET, or events of a calendar.
    pub lessons: usize,
    /// Lessons such as lunch, which are left out.
    pub breaks: usize,
    /// Those that are on and to come. Of the first import, the past ones too.
    pub classes: usize,
    pub courses: usize,
    pub people: usize,
    /// A student in a course.
    pub seats: usize,
    pub holidays: usize,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub classes_added: usize,
    pub classes_moved: usize,
    pub classes_lost: usize,
    /// In what they show, or in whom they are for.
    pub classes_edited: usize,
    pub people_added: usize,
    pub people_edited: usize,
    pub people_left: usize,
    pub seats_added: usize,
    pub seats_moved: usize,
    pub seats_ended: usize,
    pub courses_renamed: usize,
    pub holidays_changed: usize,
}

#[derive(Debug, Serialize)]
pub struct Affected {
    pub user_id: Uuid,
    pub id: Option<String>,
    pub name: String,
}

fn is_coming(class: &Class, now: Instant) -> bool {
    class.starts_at > now && !class.is_cancelled
}

fn present(college: &College) -> impl Iterator<Item = &Person> {
    college.people.iter().filter(|person| !person.has_left)
}

pub(crate) fn review(before: &College, after: &College, outcome: Outcome, now: Instant) -> Report {
    let is_first = before.memory.zone.is_none();
    let changes = changes::list(before, after, &outcome);
    let (old, new) = (Agendas::of(before, now), Agendas::of(after, now));
    let (old_seats, new_seats) = (groups_by_seat(before), groups_by_seat(after));
    let is_counted = |class: &&Class| is_coming(class, now) || is_first;
    let counted = || after.classes.iter().filter(is_counted);
    let taught: HashSet<_> = counted().map(|class| &class.course_id).collect();
    let totals = Totals {
        lessons: outcome.schedule.lessons.len(),
        breaks: outcome.schedule.breaks,
        classes: counted().count(),
        courses: taught.len(),
        people: present(after).count(),
        seats: new_seats.len(),
        holidays: after.holidays.len(),
    };

    let of = |verb| changes.iter().filter(|c| c.change == verb).map(|c| c.classes).sum();
    let known: HashMap<_, _> = present(before).map(|person| (person.id, person)).collect();
    let people_added = present(after).filter(|person| !known.contains_key(&person.id)).count();
    let seats_added = new_seats.keys().filter(|seat| !old_seats.contains_key(seat)).count();
    let is_moved =
        |(seat, groups): &(_, &u64)| old_seats.get(seat).is_some_and(|old| old != *groups);
    let names: HashMap<_, _> = before.courses.iter().map(|c| (&c.id, &c.name)).collect();
    let holidays = before.holidays.iter().map(|h| (h.id, &h.name, h.last_day));
    let holidays = HashSet::<_>::from_iter(holidays);
    let new_holidays =
        HashSet::from_iter(after.holidays.iter().map(|h| (h.id, &h.name, h.last_day)));
    let counts = Counts {
        classes_added: of(Verb::Added),
        classes_moved: of(Verb::Moved),
        classes_lost: of(Verb::Lost),
        classes_edited: of(Verb::Edited),
        people_added,
        people_edited: present(after).filter(|p| known.get(&p.id).is_some_and(|k| k != p)).count(),
        people_left: known.len() + people_added - totals.people,
        seats_added,
        seats_moved: new_seats
            .iter()
            .map(|(seat, groups)| (*seat, groups))
            .filter(is_moved)
            .count(),
        seats_ended: old_seats.len() + seats_added - totals.seats,
        courses_renamed: (after.courses.iter())
            .filter(|course| names.get(&course.id).is_some_and(|name| **name != course.name))
            .count(),
        holidays_changed: (holidays.symmetric_difference(&new_holidays).map(|(id, ..)| id))
            .collect::<HashSet<_>>()
            .len(),
    };

    let coming = before.classes.iter().filter(|class| is_coming(class, now)).count();
    let losses = [
        (counts.classes_lost, coming, "coming classes would be lost"),
        (counts.people_left, known.len(), "people would leave"),
        (old.places_lost_in(&new), old.places(), "places in coming classes would be lost"),
    ];
    let alarm = losses.into_iter().find(|(lost, of, _)| 4 * lost > *of).map(|(lost, of, what)| {
        Problem::new(format!(
            "{lost} of {of} {what}, which is over a quarter; see which with --dry-run --force, \
             and if that is right, import with --force"
        ))
    });

    let has_seats = new_seats.keys().map(|(_, course)| *course).collect::<HashSet<_>>();
    let listed = after.seats.iter().filter(|seat| seat.is_listed).map(|seat| &seat.course_id);
    let is_known: HashSet<_> = after.courses.iter().map(|course| &course.id).collect();
    let unknown: BTreeSet<_> =
        listed.filter(|course| !is_known.contains(course)).cloned().collect();
    let is_idle = |person: &&Person| person.role == Role::Student && !new.has_classes(person.id);
    Report {
        is_first,
        time_zone: outcome.calendar.zone.name().to_owned(),
        term: outcome.calendar.term,
        other_terms: after.memory.other_terms().collect(),
        totals,
        counts,
        affected: old.affected_in(&new, &after.people),
        clashes: clashes::find(after, &outcome, now),
        courses_without_students: new.unattended(&has_seats),
        courses_without_classes: Vec::from_iter(unknown),
        students_without_classes: present(after).filter(is_idle).map(shown).collect(),
        teachers_not_among_people: outcome.unknown_teachers,
        alarms: outcome.replaced_people.into_iter().chain(alarm).collect(),
        changes,
        ..Report::default()
    }
}

fn shown(person: &Person) -> String {
    let id = person.number.as_ref().or(person.email.as_ref());
    id.map_or_else(|| person.name.clone(), |id| format!("{} ({id})", person.name))
}

/// For each student and course, a hash of their groups in it, but for those that only join others.
fn groups_by_seat(college: &College) -> HashMap<(Uuid, &str), u64> {
    let mut seats = HashMap::with_capacity(college.seats.len());
    for seat in college.seats.iter().filter(|seat| !seat.is_teacher) {
        let groups: &mut u64 = seats.entry((seat.person_id, &*seat.course_id)).or_default();
        if !seat.lab_group.is_empty() && !seat.lab_group.contains([',', '+']) {
            *groups = groups.wrapping_add(crate::merge::hash(&seat.lab_group));
        }
    }
    seats
}
