//! What differs in people, enrolments, courses and holidays.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::shown;
use crate::college::{College, Holiday, Person, Seat};
use crate::memory::{Season, split_id};

#[derive(Debug, PartialEq, Serialize)]
pub struct Edit {
    /// "people", "enrolments", "courses" or "holidays".
    pub of: &'static str,
    pub name: String,
    /// Such as "joins", or "groups A -> B".
    pub change: String,
}

fn arrow(what: &str, was: &str, now: &str) -> Option<String> {
    let [old, new] = [was, now].map(|text| if text.is_empty() { "none" } else { text });
    (was != now).then(|| format!("{what} {old} -> {new}"))
}

pub fn list(before: &College, after: &College, season: &Season) -> Vec<Edit> {
    let mut edits = people(before, after, season);
    edits.extend(enrolments(before, after, season));
    let names: HashMap<_, _> = before.courses.iter().map(|one| (&one.id, &one.name)).collect();
    edits.extend(after.courses.iter().filter(|one| season.has(&one.id)).filter_map(|course| {
        let change = arrow("name", names.get(&course.id)?, &course.name)?;
        Some(Edit { of: "courses", name: split_id(&course.id).0.to_owned(), change })
    }));
    let days = |holiday: &Holiday| match holiday.first_day == holiday.last_day {
        true => holiday.first_day.to_string(),
        false => format!("{} to {}", holiday.first_day, holiday.last_day),
    };
    for (these, those, verb) in [(before, after, "removed"), (after, before, "added")] {
        let known: HashMap<_, _> = those.holidays.iter().map(|one| (one.id, one)).collect();
        let differing = these.holidays.iter().filter(|one| known.get(&one.id) != Some(one));
        edits.extend(differing.map(|holiday| Edit {
            of: "holidays",
            name: holiday.name.to_string(),
            change: format!("{verb}, {}", days(holiday)),
        }));
    }
    edits
}

fn people(before: &College, after: &College, season: &Season) -> Vec<Edit> {
    // A new term is compared with the last.
    let earlier = before.memory.version_of(season).or(before.memory.seasons.first());
    let Some(Season { roll, .. }) = earlier else {
        return Vec::new();
    };
    let known: HashMap<_, _> = before.people.iter().map(|person| (person.id, person)).collect();
    let fields = |person: &Person| {
        let role = format!("{:?}", person.role).to_lowercase();
        [person.number.clone(), Some(person.name.clone()), person.email.clone(), Some(role)]
            .map(Option::unwrap_or_default)
    };
    let edit = |person: &Person| {
        let change = match (roll.get(&person.id), season.roll.get(&person.id)) {
            (None, None) => return None,
            (None, Some(_)) => "joins".to_owned(),
            (Some(_), None) if person.has_left => "leaves".to_owned(),
            (Some(_), None) => "leaves this term, and is still listed for another".to_owned(),
            (Some(was), Some(now)) => {
                let old = known.get(&person.id).filter(|old| **old != person || was != now)?;
                let each = ["id", "name", "address", "role"]
                    .into_iter()
                    .zip(fields(old))
                    .zip(fields(person));
                let each = each.filter_map(|((what, was), now)| arrow(what, &was, &now));
                let all: Vec<_> =
                    each.chain(arrow("groups", &was.join(", "), &now.join(", "))).collect();
                Some(all.join("; ")).filter(|all| !all.is_empty())?
            }
        };
        Some(Edit { of: "people", name: shown(person), change })
    };
    after.people.iter().filter_map(edit).collect()
}

/// Of those who were on the term's roll and still are.
fn enrolments(before: &College, after: &College, season: &Season) -> Vec<Edit> {
    let Some(earlier) = before.memory.version_of(season) else {
        return Vec::new();
    };
    let [old, new] = [before, after].map(|college| {
        Vec::from_iter(
            college.seats.iter().filter(|seat| seat.is_listed && season.has(&seat.course_id)),
        )
    });
    let mut differing: BTreeMap<_, [Vec<&str>; 2]> = BTreeMap::new();
    for (side, (these, those)) in [(&old, &new), (&new, &old)].into_iter().enumerate() {
        let mut those = those.iter().map(|seat| seat.key()).peekable();
        let is_missing = |seat: &&&Seat| {
            while those.next_if(|key| *key < seat.key()).is_some() {}
            those.next_if(|key| *key == seat.key()).is_none()
        };
        for seat in these.iter().filter(is_missing) {
            differing.entry((seat.person_id, &seat.course_id)).or_default()[side]
                .push(&seat.lab_group);
        }
    }
    let stays =
        |one: &&Person| earlier.roll.contains_key(&one.id) && season.roll.contains_key(&one.id);
    let people: HashMap<_, _> =
        after.people.iter().filter(stays).map(|one| (one.id, one)).collect();
    let edit = |((id, course), [was, now]): ((_, &crate::Text), [Vec<&str>; 2])| {
        let code = split_id(course).0;
        let change = match (was.is_empty(), now.is_empty()) {
            (true, _) => format!("joins {code} {}", now.join(", ")),
            (_, true) => format!("leaves {code} {}", was.join(", ")),
            _ => arrow(&format!("{code} group"), &was.join(", "), &now.join(", "))?,
        };
        Some(Edit {
            of: "enrolments",
            name: shown(people.get(&id)?),
            change: change.trim_end().into(),
        })
    };
    differing.into_iter().filter_map(edit).collect()
}
