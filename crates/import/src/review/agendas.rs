//! Each person's coming classes, as a count and a sum of hashes. That tells whose differ without
//! listing them.

use std::collections::{BTreeSet, HashMap, HashSet};

use attendrix_rules::Instant;
use uuid::Uuid;

use super::Affected;
use crate::college::{Class, College, Person};
use crate::memory::{Season, split_id};
use crate::merge::{groups_of, hash};
use crate::text::fold;

#[derive(Clone, Copy, Default, PartialEq)]
struct Agenda {
    classes: usize,
    /// Those of the import's own term.
    own: usize,
    sum: u64,
}

impl Agenda {
    fn add(&mut self, other: Self) {
        self.classes += other.classes;
        self.own += other.own;
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

pub struct Agendas<'a> {
    of_people: HashMap<Uuid, Agenda>,
    /// The term's courses and groups that have classes and no student.
    unattended: BTreeSet<(&'a str, Option<&'a str>)>,
}

fn audience(class: &Class) -> (&str, Option<&str>) {
    (&class.course_id, class.lab_group.as_deref().filter(|group| !group.is_empty()))
}

impl<'a> Agendas<'a> {
    pub fn of(college: &'a College, season: &Season, now: Instant) -> Self {
        let names: HashMap<_, _> = college.courses.iter().map(|c| (&c.id, fold(&c.name))).collect();
        let mut of_groups: HashMap<_, (Agenda, bool)> = HashMap::new();
        let mut of_people: HashMap<Uuid, Agenda> = HashMap::new();
        let mut folded = HashMap::new();
        for class in college.classes.iter().filter(|class| class.is_coming(now)) {
            let [room, teacher] = [&class.room, &class.teacher_name]
                .map(|text| *folded.entry(text).or_insert_with(|| hash(text.as_deref().map(fold))));
            let sum =
                hash((names.get(&class.course_id), class.starts_at, class.ends_at, room, teacher));
            let one = Agenda { classes: 1, own: season.has(&class.course_id).into(), sum };
            of_groups.entry(audience(class)).or_default().0.add(one);
            class.teacher_id.into_iter().for_each(|id| of_people.entry(id).or_default().add(one));
        }
        for of_person in college.seats.chunk_by(|a, b| a.person_id == b.person_id) {
            let (agenda, mut seated) = (of_people.entry(of_person[0].person_id).or_default(), None);
            for seat in of_person {
                let course = &*seat.course_id;
                let is_first = !seat.is_teacher && seated.replace(course) != Some(course);
                let own = (!seat.lab_group.is_empty()).then_some(Some(&*seat.lab_group));
                for group in own.into_iter().chain(is_first.then_some(None)) {
                    if let Some((classes, has_students)) = of_groups.get_mut(&(course, group)) {
                        agenda.add(*classes);
                        *has_students |= !seat.is_teacher;
                    }
                }
            }
        }
        let unattended = of_groups
            .into_iter()
            .filter(|(_, (agenda, has_students))| agenda.own > 0 && !has_students);
        Self { of_people, unattended: unattended.map(|(key, _)| key).collect() }
    }

    fn of_person(&self, id: Uuid) -> Agenda {
        self.of_people.get(&id).copied().unwrap_or_default()
    }

    pub fn has_classes(&self, id: Uuid) -> bool {
        self.of_person(id).own > 0
    }

    pub fn is_unattended(&self, class: &Class) -> bool {
        self.unattended.contains(&audience(class))
    }

    /// A place is one person in one class.
    pub fn places(&self) -> usize {
        self.of_people.values().map(|agenda| agenda.own).sum()
    }

    pub fn places_lost_in(&self, later: &Self) -> usize {
        let lost = |(id, own): (&Uuid, &Agenda)| own.own.saturating_sub(later.of_person(*id).own);
        self.of_people.iter().map(lost).sum()
    }

    /// One for each kind of difference comes first, and the commonest kind before the others.
    pub fn affected_in(&self, later: &Self, people: &[Person]) -> Vec<Affected> {
        let mut kinds: HashMap<u64, usize> = HashMap::new();
        let mut affected = Vec::new();
        for person in people {
            let (old, new) = (self.of_person(person.id), later.of_person(person.id));
            if old != new {
                let kind = new.sum.wrapping_sub(old.sum);
                let count = kinds.entry(kind).or_default();
                affected.push((*count > 0, old.classes == 0 || person.has_left, kind, person));
                *count += 1;
            }
        }
        // Joining and leaving are silent, so they make poor examples.
        affected.sort_by_key(|(is_repeat, is_silent, kind, _)| {
            (*is_repeat, *is_silent, std::cmp::Reverse(if *is_repeat { 0 } else { kinds[kind] }))
        });
        let named = |(_, joins_or_leaves, _, person): (bool, bool, u64, &Person)| Affected {
            joins_or_leaves,
            user_id: person.id,
            id: person.number.clone(),
            name: person.name.clone(),
        };
        affected.into_iter().map(named).collect()
    }

    /// `attended` are the courses that have any student. Of those, only the empty groups are named.
    pub fn unattended(&self, attended: &HashSet<&str>) -> Vec<String> {
        let name = |(course, group): &(&str, Option<&str>)| match attended.contains(course) {
            true => {
                format!("{} group {}", split_id(course).0, groups_of(group.unwrap_or_default()))
            }
            false => split_id(course).0.to_owned(),
        };
        let mut names: Vec<_> = self.unattended.iter().map(name).collect();
        names.dedup();
        names
    }
}
