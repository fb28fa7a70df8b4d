//! What a person should see of an import before it is applied.

mod agendas;
mod alarms;
mod changes;
mod clashes;
mod edits;

use std::collections::{BTreeSet, HashSet};
use std::panic::resume_unwind;
use std::thread;

use attendrix_rules::Instant;
use serde::Serialize;
use uuid::Uuid;

use self::agendas::Agendas;
use crate::college::{College, Person, Role};
use crate::memory::split_id;
use crate::merge::{Outcome, Step};
use crate::{Origin, Problem, Term, Text};

pub use changes::{Change, Verb};
pub use clashes::Clash;
pub use edits::Edit;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub is_first: bool,
    /// It only brings a new term, which like the first is no news.
    pub is_new_term: bool,
    /// Those that were given this time.
    pub files: Vec<Origin>,
    pub time_zone: String,
    pub term: Option<Term>,
    /// Terms that are not over, and have timetables of their own.
    pub other_terms: Vec<Term>,
    pub totals: Totals,
    pub counts: Counts,
    pub changes: Vec<Change>,
    /// Of people, seats, courses and holidays. The first import lists none.
    pub edits: Vec<Edit>,
    /// Those whose coming classes differ. First comes one of each kind of difference.
    pub affected: Vec<Affected>,
    pub clashes: Vec<Clash>,
    pub courses_without_students: Vec<String>,
    pub courses_without_classes: Vec<String>,
    pub students_without_classes: Vec<String>,
    /// Their names are shown, but they have no calendar.
    pub teachers_not_among_people: Vec<Text>,
    pub notes: Vec<String>,
    /// Why the import needs `force`.
    #[serde(skip)]
    pub alarms: Vec<Problem>,
}

/// Of the import's own term.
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
}

#[derive(Debug, Serialize)]
pub struct Affected {
    pub user_id: Uuid,
    pub id: Option<String>,
    pub name: String,
    /// They had no classes to come, or have left. Neither is news.
    pub joins_or_leaves: bool,
}

pub(crate) fn review(before: &College, after: &College, outcome: Outcome, now: Instant) -> Report {
    let (is_first, season) = (before.memory.is_empty(), &outcome.season);
    // An office waits for this, and at a university each half takes a quarter of a second.
    let ((changes, clashes), [old, new], edits) = thread::scope(|scope| {
        let of_classes = scope.spawn(|| {
            (changes::list(before, after, &outcome), clashes::find(after, &outcome, now))
        });
        let agendas = [before, after].map(|college| Agendas::of(college, season, now));
        let edits = if is_first { Vec::new() } else { edits::list(before, after, season) };
        (of_classes.join().unwrap_or_else(|panic| resume_unwind(panic)), agendas, edits)
    });
    let own_classes = after.classes.iter().filter(|class| season.has(&class.course_id));
    let counted: Vec<_> = own_classes.filter(|class| class.is_coming(now) || is_first).collect();
    let own_seats =
        after.seats.iter().filter(|seat| !seat.is_teacher && season.has(&seat.course_id));
    let mut seats: Vec<_> =
        own_seats.clone().map(|seat| (seat.person_id, &*seat.course_id)).collect();
    seats.dedup();
    let totals = Totals {
        lessons: outcome.schedule.listed,
        breaks: outcome.schedule.breaks,
        classes: counted.len(),
        courses: counted.iter().map(|class| &class.course_id).collect::<HashSet<_>>().len(),
        people: season.roll.len(),
        seats: seats.len(),
        holidays: after.holidays.len(),
    };
    let of = |verb| changes.iter().filter(|c| c.change == verb).map(|c| c.classes).sum();
    let counts = Counts {
        classes_added: of(Verb::Added),
        classes_moved: of(Verb::Moved),
        classes_lost: of(Verb::Lost),
        classes_edited: of(Verb::Edited),
    };

    let is_known: HashSet<_> = after.courses.iter().map(|course| &course.id).collect();
    let untaught = own_seats.filter(|seat| seat.is_listed && !is_known.contains(&seat.course_id));
    let untaught: BTreeSet<_> = untaught.map(|seat| split_id(&seat.course_id).0).collect();
    let is_idle = |person: &&Person| {
        person.role == Role::Student
            && season.roll.contains_key(&person.id)
            && !new.has_classes(person.id)
    };
    let teachers = outcome.casts.iter().flat_map(|cast| &cast.teachers);
    let strangers: BTreeSet<_> =
        teachers.filter(|one| one.id.is_none()).map(|one| &one.name).collect();
    let alarms = alarms::find([before, after], [&old, &new], &outcome, now);
    let is_own_gain = |step: &Step| {
        step.was.is_none()
            && step.becomes.is_some_and(|at| season.has(&after.classes[at].course_id))
    };
    let is_new = !is_first && before.memory.version_of(season).is_none();
    Report {
        is_first,
        is_new_term: is_new && outcome.steps.iter().all(is_own_gain),
        time_zone: outcome.calendar.zone.name().to_owned(),
        term: season.term,
        other_terms: after
            .memory
            .seasons
            .iter()
            .filter_map(|other| other.term)
            .filter(|term| Some(*term) != season.term)
            .collect(),
        totals,
        counts,
        changes,
        edits,
        affected: old.affected_in(&new, &after.people),
        clashes,
        courses_without_students: new
            .unattended(&seats.iter().map(|(_, course)| *course).collect()),
        courses_without_classes: untaught.into_iter().map(str::to_owned).collect(),
        students_without_classes: after.people.iter().filter(is_idle).map(shown).collect(),
        teachers_not_among_people: strangers.into_iter().cloned().collect(),
        alarms: outcome.replaced_people.iter().cloned().chain(alarms).collect(),
        ..Report::default()
    }
}

fn shown(person: &Person) -> String {
    let id = person.number.as_ref().or(person.email.as_ref());
    id.map_or_else(|| person.name.clone(), |id| format!("{} ({id})", person.name))
}
