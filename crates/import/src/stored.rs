//! The college as JSON, on its way from and to `crates/cli/sql/storing.sql`.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Class, College, Course, Holiday, Memory, Person, Seat, Text};

/// Of `crates/cli/sql/tables.sql`.
pub const FORMAT: &str = "0.3.0";
/// What `load()` is asked for. Apart, they can be fetched side by side.
pub const PARTS: [&str; 3] = ["classes", "seats", "rest"];

#[derive(Deserialize)]
struct Rest {
    format: String,
    memory: Memory,
    people: Vec<Person>,
    courses: Vec<Course>,
    holidays: Vec<Holiday>,
}

impl College {
    /// Takes in what `load()` gave for one of [`PARTS`].
    pub fn read(&mut self, part: &str, json: &str) -> Result<(), String> {
        let unread = |why| format!("the {part} of attendrix_timetable cannot be read: {why}");
        match part {
            "classes" => {
                self.classes = serde_json::from_str(json).map_err(unread)?;
                self.classes.sort_unstable_by_key(|class| class.id);
            }
            "seats" => {
                self.seats = serde_json::from_str(json).map_err(unread)?;
                self.seats.sort_unstable_by(|a, b| a.key().cmp(&b.key()));
            }
            _ if json == "[]" => return Err("attendrix_timetable.college has lost its row".into()),
            _ => {
                let rest: Rest = serde_json::from_str(json).map_err(unread)?;
                if rest.format != FORMAT {
                    let format = rest.format;
                    return Err(format!(
                        "the tables are of attendrix {format}; update this program"
                    ));
                }
                (self.memory, self.people) = (rest.memory, rest.people);
                (self.courses, self.holidays) = (rest.courses, rest.holidays);
                self.people.sort_unstable_by_key(|person| person.id);
                self.courses.sort_unstable_by(|a, b| a.id.cmp(&b.id));
                self.holidays.sort_unstable_by_key(|holiday| holiday.id);
            }
        }
        Ok(())
    }
}

/// The rows that differ, as `save()` takes them. No person or course is ever deleted.
#[derive(Default, PartialEq, Serialize)]
pub struct Changes<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<&'a Memory>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    people: Vec<&'a Person>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    courses: Vec<&'a Course>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    classes: Vec<&'a Class>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    seats: Vec<&'a Seat>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    holidays: Vec<&'a Holiday>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gone_classes: Vec<Uuid>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gone_seats: Vec<&'a Seat>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gone_holidays: Vec<Uuid>,
}

/// Those that are new or changed, and those that are gone.
fn differing<'a, Row: PartialEq, Key: Eq + Hash>(
    [before, after]: [impl Iterator<Item = &'a Row>; 2],
    key: impl Fn(&'a Row) -> Key,
) -> (Vec<&'a Row>, Vec<&'a Row>) {
    let mut old: HashMap<_, _> = before.map(|row| (key(row), row)).collect();
    let put = after.filter(|row| old.remove(&key(row)) != Some(row)).collect();
    (put, old.into_values().collect())
}

impl<'a> Changes<'a> {
    pub fn between(before: &'a College, after: &'a College) -> Self {
        let memory = Some(&after.memory).filter(|memory| **memory != before.memory);
        Self { memory, ..Self::among([before, after], |_| true, |_| true, |_| true) }
    }

    /// Just enough of them to word these people's news, which is quick however large the import.
    pub fn concerning(people: &[Uuid], before: &'a College, after: &'a College) -> Self {
        let both = [before, after];
        let seats = both.iter().flat_map(|college| &college.seats);
        let seats = seats.filter(|seat| people.contains(&seat.person_id));
        let classes = || both.into_iter().flat_map(|college| &college.classes);
        let taught =
            classes().filter(|class| class.teacher_id.is_some_and(|t| people.contains(&t)));
        let courses: HashSet<&Text> =
            seats.map(|seat| &seat.course_id).chain(taught.map(|class| &class.course_id)).collect();
        // A class may have gone to another course, which must then be there too.
        let ids: HashSet<Uuid> =
            classes().filter(|class| courses.contains(&class.course_id)).map(|c| c.id).collect();
        let named = classes().filter(|class| ids.contains(&class.id));
        let teachers: HashSet<Uuid> = named.filter_map(|class| class.teacher_id).collect();
        Self::among(
            both,
            |person| people.contains(&person.id) || teachers.contains(&person.id),
            |class| ids.contains(&class.id),
            |seat| people.contains(&seat.person_id),
        )
    }

    fn among(
        both: [&'a College; 2],
        has_person: impl Fn(&&Person) -> bool,
        has_class: impl Fn(&&Class) -> bool,
        has_seat: impl Fn(&&Seat) -> bool,
    ) -> Self {
        let (people, _) = differing(both.map(|c| c.people.iter().filter(&has_person)), |p| p.id);
        let (courses, _) = differing(both.map(|c| c.courses.iter()), |course| &course.id);
        let (classes, lost) =
            differing(both.map(|c| c.classes.iter().filter(&has_class)), |c| c.id);
        let (seats, gone_seats) =
            differing(both.map(|c| c.seats.iter().filter(&has_seat)), Seat::key);
        let (holidays, gone) = differing(both.map(|c| c.holidays.iter()), |holiday| holiday.id);
        Self {
            gone_classes: lost.iter().map(|class| class.id).collect(),
            gone_holidays: gone.iter().map(|holiday| holiday.id).collect(),
            memory: None,
            people,
            courses,
            classes,
            seats,
            holidays,
            gone_seats,
        }
    }

    /// Whether any row differs, beside what is only remembered.
    pub fn has_rows(&self) -> bool {
        *self != Self { memory: self.memory, ..Self::default() }
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("all keys are text")
    }
}
