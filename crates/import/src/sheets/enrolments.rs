//! Who takes which course.

use std::collections::HashMap;

use uuid::Uuid;

use super::people::address;
use crate::Field;
use crate::college::Person;
use crate::merge::people::Register;
use crate::problem::{Findings, Problem};
use crate::schedule::Schedule;
use crate::table::{Row, Table};
use crate::text::{self, Spellings, Text, fold};

pub struct Enrolment {
    pub person_id: Uuid,
    pub course: Text,
    /// Empty for none.
    pub group: Text,
}

pub fn read(
    tables: &[&Table],
    people: &[&Person],
    schedule: &Schedule,
    found: &mut Findings,
) -> Vec<Enrolment> {
    if people.is_empty() && tables.iter().any(|table| table.origin.rows > 0) {
        found.refuse(tables[0].origin.problem("nobody is known yet; expected --people too"));
        return Vec::new();
    }
    let register = Register::of(people.iter().copied());
    let (mut courses, mut groups) = (Courses::of(schedule), Spellings::default());
    let mut enrolments = Vec::new();
    for row in tables.iter().flat_map(|table| table.rows()) {
        let person = found.keep(person(&row, &register));
        let taken = found.keep(courses.in_row(&row));
        let named = found.keep(row.groups());
        let (Some(person_id), Some(taken), Some(mut named)) = (person, taken, named) else {
            continue;
        };
        named.extend(named.is_empty().then(String::new));
        if enrolments.len() + taken.len() * named.len() > crate::limits::SEATS {
            found.refuse(crate::merge::seats::too_many());
            break;
        }
        for course in taken {
            let each = named.iter().map(|group| groups.of(group));
            enrolments.extend(each.map(|group| Enrolment {
                person_id,
                course: course.clone(),
                group,
            }));
        }
    }
    enrolments
}

fn person(row: &Row, register: &Register) -> Result<Uuid, Problem> {
    let by_address = |field| {
        row.read(field, |cell| match register.by_address(&address(cell)?) {
            [person] => Ok(person.id),
            [] => Err("nobody among the people has this address".into()),
            _ => Err("several people have this address; expected an id".into()),
        })
    };
    let number = row.name(Field::Id)?;
    match register.by_number(number) {
        Some(person) => Ok(person.id),
        None if number.contains('@') => by_address(Field::Id),
        None if !row.get(Field::Email).is_empty()
            && (number.is_empty() || !register.has_numbers()) =>
        {
            by_address(Field::Email)
        }
        None if row.origin.has(Field::Id) => {
            Err(row.problem(Field::Id, "expected the id of one of the people"))
        }
        None => Err(row.problem(Field::Email, "expected the address of one of the people")),
    }
}

/// The timetable's courses by code, or by a name that only one has.
struct Courses {
    codes: Spellings,
    by_name: HashMap<String, Option<Text>>,
    /// Those that it lacks.
    others: Spellings,
}

impl Courses {
    fn of(schedule: &Schedule) -> Self {
        let (mut codes, mut by_name) = (Spellings::default(), HashMap::new());
        for lesson in &schedule.lessons {
            let code = Some(codes.of(&lesson.course));
            let known = by_name.entry(fold(&lesson.name)).or_insert_with(|| code.clone());
            known.take_if(|known| Some(&*known) != code.as_ref());
        }
        Self { codes, by_name, others: Spellings::default() }
    }

    fn find(&self, name: &str) -> Option<Text> {
        self.codes.known(name).cloned().or_else(|| self.by_name.get(&fold(name))?.clone())
    }

    /// A cell may list several.
    fn in_row(&mut self, row: &Row) -> Result<Vec<Text>, Problem> {
        let cell = row.get(Field::Course);
        if cell.is_empty() {
            return Err(row.problem(Field::Course, "expected a course"));
        } else if let Some(course) = self.find(cell) {
            return Ok(vec![course]);
        }
        let is_list = text::split(cell, text::LIST).iter().any(|part| self.find(part).is_some());
        let names =
            if is_list { row.names(Field::Course)? } else { vec![row.name(Field::Course)?] };
        let course = |name| self.find(name).unwrap_or_else(|| self.others.of(name));
        Ok(names.into_iter().map(course).collect())
    }
}
