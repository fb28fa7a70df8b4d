//! Which listed person is which stored one.

use std::collections::{HashMap, HashSet};

use md5::{Digest, Md5};
use uuid::Uuid;

use crate::Field;
use crate::college::{Person, Role};
use crate::memory::Season;
use crate::problem::Problem;
use crate::sheets::people::Listed;
use crate::text::{Spellings, fold, is_number};

/// What `attendrix.id()` makes of an id, so that SQL finds a person by the id in the sheet.
pub fn id(number: &str) -> Uuid {
    let is_whole = is_number(number) && (number == "0" || !number.starts_with('0'));
    let padded = is_whole.then(|| format!("{number:0>32}"));
    let spelt = padded.as_deref().filter(|_| number.len() <= 32);
    let spelt = spelt.or((number.len() == 36).then_some(number));
    let hashed = || Uuid::from_bytes(Md5::digest(number).into());
    spelt.and_then(|text| text.parse().ok()).unwrap_or_else(hashed)
}

#[derive(Default)]
pub struct Register<'a> {
    by_number: HashMap<String, &'a Person>,
    by_address: HashMap<&'a str, Vec<&'a Person>>,
}

impl<'a> Register<'a> {
    pub fn of(people: impl Iterator<Item = &'a Person>) -> Self {
        let mut register = Self::default();
        for person in people {
            register.by_number.extend(person.number.as_deref().map(|n| (fold(n), person)));
            if let Some(address) = &person.email {
                register.by_address.entry(address).or_default().push(person);
            }
        }
        register
    }

    pub fn by_number(&self, number: &str) -> Option<&'a Person> {
        self.by_number.get(&fold(number)).copied()
    }

    pub fn by_address(&self, address: &str) -> &[&'a Person] {
        self.by_address.get(address).map_or(&[], Vec::as_slice)
    }

    pub fn has_numbers(&self) -> bool {
        !self.by_number.is_empty()
    }
}

/// Everyone, and the rows by which someone might get what is another's. Those who are listed make
/// up the first season's roll.
pub fn merge(
    before: &[Person],
    listed: Option<Vec<Listed>>,
    seasons: &mut [Season],
) -> (Vec<Person>, Vec<Problem>) {
    let (mut people, mut doubts) = (Vec::new(), Vec::new());
    if let Some(listed) = listed {
        (people, doubts) = identify(before, listed);
        let entry = |person: &Person| (person.id, person.groups().map(Into::into).collect());
        seasons[0].roll = people.iter().map(entry).collect();
    }
    let mut ids: HashSet<_> = people.iter().map(|person| person.id).collect();
    people.extend(before.iter().filter(|person| ids.insert(person.id)).cloned());
    // Someone may have been deleted by hand.
    seasons.iter_mut().for_each(|season| season.roll.retain(|id, _| ids.contains(id)));
    mark_leavers(&mut people, seasons);
    (people, doubts)
}

pub fn mark_leavers(people: &mut [Person], seasons: &[Season]) {
    for person in people {
        person.has_left = !seasons.iter().any(|season| season.roll.contains_key(&person.id));
    }
}

fn identify(before: &[Person], listed: Vec<Listed>) -> (Vec<Person>, Vec<Problem>) {
    let register = Register::of(before.iter());
    let by_number = |one: &Person| register.by_number(one.number.as_deref()?);
    // Those whom the file names by id, each with the address that it gives them.
    let named: HashSet<_> = listed
        .iter()
        .filter_map(|one| Some((by_number(&one.person)?.id, one.person.email.clone())))
        .collect();
    let mut taken: HashSet<_> = named.iter().map(|(id, _)| *id).collect();
    let mut used: HashSet<_> = before.iter().map(|person| person.id).collect();
    let (mut people, mut replaced) = (Vec::new(), Vec::new());
    for Listed { mut person, row } in listed {
        // An address may pass to someone new, so a changed id also needs the same name.
        let known = by_number(&person).or_else(|| {
            let mut owners = register.by_address(person.email.as_deref()?).iter().copied();
            let is_same = |known: &Person| {
                let has_no_id = known.number.is_none() || person.number.is_none();
                fold(&known.name) == fold(&person.name) || has_no_id && !known.has_left
            };
            owners.find(|known| is_same(known) && taken.insert(known.id))
        });
        if let Some(known) = known {
            let has_new_address = known.email.is_some() && known.email != person.email;
            let words = |name: &str| HashSet::<_>::from_iter(name.split(' ').map(fold));
            if has_new_address && words(&known.name) != words(&person.name) {
                let why = format!(
                    "this was the id of {}, with another address, and {} would get that person's \
                     calendar and inbox; --force takes them for one person",
                    known.name, person.name
                );
                replaced.push(row.problem(Field::Id, why));
            } else if let Some(address) =
                person.email.as_ref().filter(|_| known.email != person.email)
            {
                // As when one column was sorted without the others.
                let has_lost_it =
                    |one: &&&Person| !one.has_left && !named.contains(&(one.id, one.email.clone()));
                if let Some(owner) = register.by_address(address).iter().find(has_lost_it) {
                    let why = format!(
                        "this was the address of {}, who would get the mail of {}; --force takes it so",
                        owner.name, person.name
                    );
                    replaced.push(row.problem(Field::Email, why));
                }
            }
            if !row.origin.has(Field::Role) && known.role == Role::Teacher {
                person.role = Role::Teacher;
            }
            person.id = known.id;
            // With the zeros that a spreadsheet may have dropped since.
            if person.number.is_none() || by_number(&person).is_some() {
                person.number = known.number.clone();
            }
        } else {
            let own = person.number.as_deref().or(person.email.as_deref()).map(id);
            person.id = own.filter(|id| used.insert(*id)).unwrap_or_else(Uuid::new_v4);
        }
        people.push(person);
    }
    (people, replaced)
}

pub fn respell_groups(people: &mut [Person], spellings: &mut Spellings) {
    for person in people.iter_mut().filter(|person| person.groups.is_some()) {
        let groups: Vec<_> = person.groups().map(|group| spellings.of(group)).collect();
        person.groups = Some(groups.join(", "));
    }
}
