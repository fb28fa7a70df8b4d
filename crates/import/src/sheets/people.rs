//! The list of people.

use std::collections::HashMap;

use uuid::Uuid;

use crate::college::{Person, Role};
use crate::problem::{Findings, Problem};
use crate::table::{Row, Table};
use crate::text::{fold, plain, tokens};
use crate::values::Reading;
use crate::{Field, limits};

/// A person who has no id of ours yet, and their row.
pub struct Listed<'a> {
    pub person: Person,
    pub row: Row<'a>,
}

pub fn read<'a>(tables: &[&'a Table], found: &mut Findings) -> Vec<Listed<'a>> {
    let mut people: Vec<Listed> = Vec::new();
    let mut places = HashMap::new();
    for row in tables.iter().flat_map(|table| table.rows()) {
        let Some(person) = person(&row, found) else { continue };
        let key = person.number.as_deref().or(person.email.as_deref()).map(fold);
        let at = *places.entry(key).or_insert(people.len());
        match people.get_mut(at) {
            None if at == limits::PEOPLE => {
                found.refuse(row.origin.problem(format!("it has over {at} people, the limit")));
                break;
            }
            None => people.push(Listed { person, row }),
            // Exports give a person a row for each of their groups.
            Some(first) if is_same(&first.person, &person) => {
                let groups = first.person.groups().chain(person.groups());
                first.person.groups = joined(groups.collect());
            }
            Some(first) => {
                let field = if person.number.is_some() { Field::Id } else { Field::Email };
                let (name, number) = (&first.person.name, first.row.number);
                let why =
                    format!("expected each person's own, but row {number} gives it to {name}");
                found.refuse(row.problem(field, why));
            }
        }
    }
    note_addresses(&people, found);
    people
}

fn is_same(one: &Person, other: &Person) -> bool {
    let known_by = |person: &Person| (fold(&person.name), person.email.as_deref().map(fold));
    known_by(one) == known_by(other) && one.role == other.role
}

fn joined(mut groups: Vec<&str>) -> Option<String> {
    groups.sort_by_cached_key(|group| fold(group));
    groups.dedup_by_key(|group| fold(group));
    (!groups.is_empty()).then(|| groups.join(", "))
}

/// With what could be read, so that their enrolments raise no errors of their own.
fn person(row: &Row, found: &mut Findings) -> Option<Person> {
    let number = Some(found.keep(row.name(Field::Id))?).filter(|number| !number.is_empty());
    let email = found.keep(row.read_any(Field::Email, address));
    if number.is_none() && email.as_ref()?.is_none() {
        let field = if row.origin.has(Field::Id) { Field::Id } else { Field::Email };
        found.refuse(row.problem(field, "expected an id, or else an e-mail address"));
        return None;
    }
    let heading = row.origin.column(Field::Id).map(|column| plain(&column.heading));
    let is_staff = heading.is_some_and(|id| id.starts_with("staff") || id.starts_with("employee"));
    let usual_role = if is_staff { Role::Teacher } else { Role::Student };
    Some(Person {
        id: Uuid::nil(),
        number: number.map(str::to_owned),
        name: found.keep(name(row)).unwrap_or_default(),
        email: email.flatten(),
        role: found.keep(row.read_any(Field::Role, role)).flatten().unwrap_or(usual_role),
        groups: found.keep(groups(row)).flatten(),
        has_left: false,
    })
}

/// Whoever is in section A of class 10 has the classes of "10 A", of 10 and of A.
fn groups(row: &Row) -> Result<Option<String>, Problem> {
    let (whole, parts) = (row.groups()?, [row.names(Field::Group)?, row.names(Field::Section)?]);
    Ok(joined(whole.iter().map(String::as_str).chain(parts.concat()).collect()))
}

fn name(row: &Row) -> Result<String, Problem> {
    let [whole, first, last] =
        [Field::Name, Field::FirstName, Field::LastName].map(|f| row.text(f));
    // Pushes greet by the first word, and registers put the surname first.
    let turned = whole.split_once(',').filter(|(_, given)| {
        let is_suffix =
            ["jr", "sr", "ii", "iii", "phd"].contains(&&*plain(given).replace([' ', '.'], ""));
        !given.contains(',') && !is_suffix
    });
    let parts = match turned {
        _ if !first.is_empty() && (!last.is_empty() || whole.is_empty()) => [&*first, &*last],
        Some((surname, given)) => [given, surname],
        None if whole.contains(&last) => [&*whole, ""],
        None => [&*whole, &*last],
    };
    let name = parts.map(str::trim).join(" ").trim().to_owned();
    if name.is_empty() {
        let fields = [Field::Name, Field::FirstName, Field::LastName];
        let field = fields.into_iter().find(|field| row.origin.has(*field)).unwrap_or(Field::Name);
        return Err(row.problem(field, "expected a name"));
    }
    Ok(name)
}

pub fn address(cell: &str) -> Reading<String> {
    let bare = cell.rsplit_once('<').map_or(cell, |(_, within)| within.trim_end_matches('>'));
    let bare = bare.trim_start_matches("mailto:").trim_end_matches([';', ',']).trim();
    let is_address = bare.split_once('@').is_some_and(|(name, domain)| {
        !name.is_empty() && domain.contains('.') && !domain.split('.').any(str::is_empty)
    });
    let is_one = cell.matches('@').count() == 1 && bare.len() <= 254;
    if !is_address || !is_one || bare.contains(|c: char| c.is_whitespace() || ",;<>\"".contains(c))
    {
        return Err("expected one e-mail address, or none".into());
    }
    Ok(bare.to_lowercase())
}

fn role(cell: &str) -> Reading<Role> {
    const STUDENTS: &str = "student students pupil learner undergraduate postgraduate ug pg";
    const TEACHERS: &str = "teacher teachers teaching lecturer professor prof tutor instructor \
        faculty staff ta demonstrator principal head dean admin administrator office";
    let cell = plain(cell);
    let is_of = |names: &str| tokens(&cell).iter().any(|w| names.split(' ').any(|name| name == *w));
    match (is_of(STUDENTS), is_of(TEACHERS)) {
        (_, true) => Ok(Role::Teacher),
        (true, _) => Ok(Role::Student),
        _ => Err("expected student or teacher".into()),
    }
}

fn note_addresses(people: &[Listed], found: &mut Findings) {
    let mut owners: HashMap<_, usize> = HashMap::new();
    people.iter().for_each(|one| *owners.entry(&one.person.email).or_default() += 1);
    for sheet in people.chunk_by(|a, b| std::ptr::eq(a.row.origin, b.row.origin)) {
        let rows = |is_so: &dyn Fn(&Option<String>) -> bool| -> Vec<u32> {
            sheet.iter().filter(|one| is_so(&one.person.email)).map(|one| one.row.number).collect()
        };
        let name = sheet[0].row.origin.name();
        found.note_rows(&name, &rows(&Option::is_none), "no e-mail address, so no mail");
        let shared = rows(&|email| email.is_some() && owners[email] > 1);
        found.note_rows(&name, &shared, "a shared e-mail address, which gets the mail of each");
    }
}
