//! The days without weekly classes.

use uuid::Uuid;

use super::when::dates_of;
use crate::Field;
use crate::college::Holiday;
use crate::problem::{Findings, Problem};
use crate::table::{Row, Table};
use crate::term::{Calendar, Term};
use crate::values::dates::{Dates, split_stamp};

pub fn read(table: &Table, calendar: Calendar, found: &mut Findings) -> Vec<Holiday> {
    let cells = table.distinct(&[Field::Date, Field::From, Field::To]);
    let cells = cells.into_iter().flat_map(|cell| <[_; 2]>::from(ends(cell))).map(|c| (c, None));
    let dates = dates_of(table, calendar, cells.collect(), found);
    table.rows().filter_map(|row| found.keep(holiday(&row, dates))).collect()
}

/// The first and the last day of a cell that may hold a range.
fn ends(cell: &str) -> (&str, &str) {
    let marks = [" to ", " - ", " – ", "–", ".."];
    marks.iter().find_map(|mark| cell.split_once(mark)).unwrap_or((cell, cell))
}

fn holiday(row: &Row, dates: Dates) -> Result<Holiday, Problem> {
    let has_from = !row.get(Field::From).is_empty() || !row.origin.has(Field::Date);
    let from = if has_from { Field::From } else { Field::Date };
    let to = if row.get(Field::To).is_empty() { from } else { Field::To };
    for field in [from, to] {
        let (_, time) = split_stamp(row.get(field));
        let is_whole_day =
            ["00:00", "0:00", "12:00:00 AM", "23:59"].iter().any(|t| time.starts_with(t));
        if !time.is_empty() && !is_whole_day {
            let why = "expected a whole day; for part of one, cancel its classes in the timetable";
            return Err(row.problem(field, why));
        }
    }
    let first = row.read(from, |cell| dates.read(ends(cell).0))?;
    let days = row.read(to, |cell| Term::between(first, dates.read(ends(cell).1)?))?;
    Ok(named(&row.text(Field::Name), days))
}

pub fn named(name: &str, days: Term) -> Holiday {
    let name = if name.is_empty() { "Holiday" } else { name }.into();
    Holiday { id: Uuid::nil(), name, first_day: days.first, last_day: days.last }
}
