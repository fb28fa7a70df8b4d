//! Whom a class is for: its groups and its teachers.

use std::collections::{BTreeSet, HashMap, HashSet};

use attendrix_rules::text::cut;
use uuid::Uuid;

use super::people::{Register, id};
use crate::college::{Audience, Person, Role};
use crate::limits;
use crate::memory::Season;
use crate::schedule::Schedule;
use crate::text::{self, Spellings, Text, fold, plain, tokens};

/// Stands between a label's groups and its further teachers. No group has a comma.
const WITH: &str = ", with ";

/// A label without its further teachers.
pub fn groups_of(label: &str) -> &str {
    label.split_once(WITH).map_or(label, |(groups, _)| groups)
}

/// Whether a class with the one label is for all the groups of the other.
pub fn covers(whole: &Option<Text>, part: &Option<Text>) -> bool {
    let [whole, part] = [whole, part].map(|label| {
        let groups = label.as_deref().map(groups_of).filter(|groups| *groups != "all");
        groups.map(|groups| BTreeSet::from_iter(groups.split(" + ")))
    });
    whole.is_none_or(|whole| part.is_some_and(|part| part.is_subset(&whole)))
}

/// A teacher's name as it is shown, and who that is among the people.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Teacher {
    pub name: Text,
    pub id: Option<Uuid>,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Cast {
    /// None means everyone in the course.
    pub groups: BTreeSet<Text>,
    pub is_for_all: bool,
    pub teachers: BTreeSet<Teacher>,
}

impl Cast {
    /// For one class that two rows list.
    pub fn join(&mut self, other: &Self) {
        self.is_for_all |= other.is_for_all;
        self.teachers.extend(other.teachers.iter().cloned());
        if self.groups.is_empty() || other.groups.is_empty() {
            self.groups.clear();
        } else {
            self.groups.extend(other.groups.iter().cloned());
        }
    }

    pub fn teacher_name(&self) -> Option<Text> {
        let names: Vec<_> = self.teachers.iter().map(|teacher| &*teacher.name).collect();
        (!names.is_empty()).then(|| names.join(", ").into())
    }

    /// With the teacher whom the class itself names.
    pub fn audience(&self, course_id: Text) -> (Audience, Option<Uuid>) {
        let mut known = self.teachers.iter().filter_map(|one| Some((one.id?, &*one.name)));
        let first = known.next().map(|(id, _)| id);
        let (teachers, names): (Vec<_>, Vec<_>) = known.unzip();
        let groups: Vec<_> = self.groups.iter().cloned().collect();
        let mut label = groups.join(" + ");
        if !names.is_empty() {
            let groups = if groups.is_empty() { "all" } else { &label };
            label = format!("{groups}{WITH}{}", names.join(" and "));
        }
        if label.len() > limits::NAME_BYTES {
            label = format!("{} {:.8}", cut(&label, limits::NAME_BYTES), id(&label).to_string());
        }
        let is_for_all = self.is_for_all;
        (Audience { course_id, label: label.into(), groups, is_for_all, teachers }, first)
    }
}

/// Finds the teachers that cells name. A student is found only by address, so that nobody gets the
/// classes of a namesake.
struct Staff<'a> {
    register: Register<'a>,
    by_name: HashMap<String, Vec<&'a Person>>,
    spellings: Spellings,
}

/// Without titles, and in any order.
fn name_key(name: &str) -> String {
    let name = plain(name);
    let mut words = tokens(&name);
    words.retain(|word| !["dr", "prof", "professor", "mr", "mrs", "ms", "miss"].contains(word));
    words.sort_unstable();
    words.join(" ")
}

impl<'a> Staff<'a> {
    fn of(people: &'a [Person]) -> Self {
        let present = people.iter().filter(|person| !person.has_left);
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for person in present.clone().filter(|person| person.role == Role::Teacher) {
            by_name.entry(name_key(&person.name)).or_default().push(person);
        }
        Self { register: Register::of(present), by_name, spellings: Spellings::default() }
    }

    fn find(&self, name: &str) -> Option<&'a Person> {
        let only = |people: &[&'a Person]| if let [one] = people { Some(*one) } else { None };
        let by_number = self.register.by_number(name).filter(|one| one.role == Role::Teacher);
        by_number.or_else(|| only(self.register.by_address(&name.to_lowercase()))).or_else(|| {
            let namesakes = self.by_name.get(&name_key(name))?;
            let exact = namesakes.iter().copied().filter(|one| fold(&one.name) == fold(name));
            only(namesakes).or_else(|| only(&exact.collect::<Vec<_>>()))
        })
    }

    fn teachers(&mut self, cell: &str) -> BTreeSet<Teacher> {
        let mut names = text::split(cell, &['+', ';', '|', '&']);
        // These may also stand within one name.
        for separator in [",", "/", " and "] {
            let parts = |name| match Vec::from_iter(str::split(name, separator).map(str::trim)) {
                parts
                    if self.find(name).is_none()
                        && parts.iter().any(|p| self.find(p).is_some()) =>
                {
                    parts
                }
                _ => vec![name],
            };
            names = names.into_iter().flat_map(parts).collect();
        }
        names.retain(|name| !["", "staff"].contains(&&*fold(name)) && !text::is_undecided(name));
        let teacher = |name| match self.find(name) {
            Some(person) => Teacher { name: person.name.as_str().into(), id: Some(person.id) },
            None => Teacher { name: self.spellings.of(name), id: None },
        };
        names.into_iter().map(teacher).collect()
    }
}

/// Each lesson's groups and teachers. `known` are the folded groups that anyone is in.
pub fn cast(
    schedule: &Schedule,
    people: &[Person],
    known: &HashSet<String>,
    spellings: &mut Spellings,
) -> Vec<Cast> {
    let (mut staff, mut cells) = (Staff::of(people), HashMap::new());
    let everyone = ["all", "everyone", "allgroups", "allstudents", "*"];
    let mut casts = Vec::new();
    for lesson in &schedule.lessons {
        let teachers =
            cells.entry(&lesson.teachers).or_insert_with_key(|cell| staff.teachers(cell));
        let is_for_all = lesson.groups.iter().any(|group| everyone.contains(&&*fold(group)));
        let named = lesson.groups.iter().filter(|_| !is_for_all);
        let groups =
            named.flat_map(|name| text::known_parts(name, known)).map(|name| spellings.of(name));
        casts.push(Cast { groups: groups.collect(), is_for_all, teachers: teachers.clone() });
    }
    casts
}

/// Has the audiences whose classes have gone follow their groups to new names. Otherwise a course
/// that is dropped beside a rename would seem to have been left, which is no news.
pub(super) fn follow_renames(season: &mut Season, earlier: &Season, planned: &[Audience]) {
    let [old, new] =
        [earlier, season].map(|one| HashSet::<_>::from_iter(one.roll.values().flatten()));
    // For each group that has gone, the new ones that all of its people are in.
    let mut heirs: HashMap<&Text, Vec<&Text>> = HashMap::new();
    for (id, was) in &earlier.roll {
        let Some(now) = season.roll.get(id) else { continue };
        for group in was.iter().filter(|group| !new.contains(group)) {
            let fresh = || now.iter().filter(|group| !old.contains(group)).collect();
            heirs.entry(group).or_insert_with(fresh).retain(|heir| now.contains(heir));
        }
    }
    let taught =
        planned.iter().flat_map(|one| one.groups.iter().map(|group| (&one.course_id, group)));
    let taught: HashSet<_> = taught.collect();
    for Audience { course_id, groups, .. } in &mut season.audiences {
        for group in groups {
            if let Some(&[heir]) = heirs.get(group).map(Vec::as_slice)
                && !taught.contains(&(course_id, heir))
            {
                *group = heir.clone();
            }
        }
    }
}
