//! What looks like a mistake, and so needs `force`.

use std::collections::{BTreeSet, HashMap, HashSet};

use attendrix_rules::Instant;

use super::agendas::Agendas;
use crate::college::{Class, College};
use crate::memory::{Season, split_id};
use crate::merge::{Outcome, groups_of};
use crate::problem::{Problem, some_of};

pub fn find(
    colleges: [&College; 2],
    agendas: [&Agendas; 2],
    outcome: &Outcome,
    now: Instant,
) -> Option<Problem> {
    let [before, after] = colleges;
    let zones = before.memory.zone.as_ref().zip(after.memory.zone.as_ref());
    let rezoned = zones.filter(|(old, new)| old != new && !outcome.steps.is_empty());
    let why =
        rezoned.map(|(old, new)| format!("the classes would move from the zone {old} to {new}"));
    let why = why.or_else(|| half_renamed(colleges, agendas, &outcome.season, now));
    let why = why.or_else(|| large_loss(colleges, agendas, outcome, now))?;
    Some(Problem::new(format!(
        "{why}; see more with --dry-run --force, and if it is right, import with --force"
    )))
}

fn large_loss(
    [before, after]: [&College; 2],
    [old, new]: [&Agendas; 2],
    Outcome { season, steps, .. }: &Outcome,
    now: Instant,
) -> Option<String> {
    let counts = |class: &Class| class.is_coming(now) && season.has(&class.course_id);
    let lost = steps.iter().filter(|step| {
        let is_on = step.becomes.is_some_and(|at| !after.classes[at].is_cancelled);
        !is_on && step.was.is_some_and(|at| counts(&before.classes[at]))
    });
    let earlier = before.memory.version_of(season).into_iter();
    let roll: Vec<_> = earlier.flat_map(|known| known.roll.keys()).collect();
    let left = roll.iter().filter(|id| !season.roll.contains_key(id)).count();
    let addressed: HashSet<_> = (before.people.iter())
        .filter_map(|person| (person.email.is_some() && !person.has_left).then_some(person.id))
        .collect();
    let unaddressed = after.people.iter().filter(|person| person.email.is_none());
    let losses = [
        (
            lost.count(),
            before.classes.iter().filter(|c| counts(c)).count(),
            "coming classes would be lost",
        ),
        (left, roll.len(), "people would leave"),
        (
            unaddressed.filter(|person| !person.has_left && addressed.contains(&person.id)).count(),
            addressed.len(),
            "people would lose their address",
        ),
        (old.places_lost_in(new), old.places(), "places in coming classes would be lost"),
    ];
    let (lost, of, what) = losses.into_iter().find(|(lost, of, _)| 4 * lost > *of)?;
    Some(format!("{lost} of {of} {what}, which is over a quarter"))
}

/// A group or a course that has a new name in one file and not yet in the other. Its students would
/// be told that their classes are off, and later that they are back.
fn half_renamed(
    [before, after]: [&College; 2],
    [old, new]: [&Agendas; 2],
    season: &Season,
    now: Instant,
) -> Option<String> {
    let counts = |class: &&Class| class.is_coming(now) && season.has(&class.course_id);
    let emptied: Vec<_> =
        after.classes.iter().filter(counts).filter(|c| new.is_unattended(c)).collect();
    emptied.first()?;
    let place = |class: &Class| (class.starts_at, class.room.clone());
    let kept: HashSet<_> = after.classes.iter().map(|class| class.id).collect();
    let attended = before.classes.iter().filter(counts).filter(|class| !old.is_unattended(class));
    let by_id: HashMap<_, _> = attended.clone().map(|class| (class.id, class)).collect();
    let replaced = attended.filter(|class| !kept.contains(&class.id));
    let by_place: HashMap<_, _> = replaced.map(|class| (place(class), class)).collect();

    let strays = Vec::from_iter(&unused_names(after, season) - &unused_names(before, season));
    let name = |class: &Class| {
        let group = class.lab_group.as_deref().map(|label| format!(" group {}", groups_of(label)));
        format!("{}{}", split_id(&class.course_id).0, group.unwrap_or_default())
    };
    let is_stranded = |class: &&Class| {
        let was = by_id.get(&class.id).or_else(|| by_place.get(&place(class)));
        was.is_some_and(|was| name(was) != name(class) || !strays.is_empty())
    };
    let stranded: BTreeSet<_> = emptied.into_iter().filter(is_stranded).map(name).collect();
    let others = match strays.is_empty() {
        true => String::new(),
        false => format!(", and {} would have no class", some_of(&strays, 5)),
    };
    (!stranded.is_empty()).then(|| {
        format!(
            "{} would have none of its students{others}; rename a group or a course in all files at once",
            some_of(&Vec::from_iter(stranded), 5)
        )
    })
}

/// The groups and courses that people are in, and that no coming class is for.
fn unused_names<'a>(college: &'a College, season: &Season) -> BTreeSet<&'a str> {
    let own = college.memory.version_of(season).into_iter();
    let groups = own.flat_map(|known| known.roll.values().flatten()).map(|group| &**group);
    let listed = college.seats.iter().filter(|seat| seat.is_listed && season.has(&seat.course_id));
    let listed = listed.flat_map(|seat| [split_id(&seat.course_id).0, &seat.lab_group]);
    let mut names: HashSet<_> = groups.chain(listed).collect();
    names.remove("");
    for class in college.classes.iter().filter(|class| season.has(&class.course_id)) {
        let label = groups_of(class.lab_group.as_deref().unwrap_or_default());
        for name in label.split(" + ").chain([split_id(&class.course_id).0]) {
            names.remove(name);
        }
    }
    BTreeSet::from_iter(names)
}
