//! The times that periods stand for.

use std::collections::HashMap;

use chrono::Weekday;

use super::when::{Span, Times};
use crate::Field;
use crate::problem::{Findings, Problem};
use crate::table::{Row, Table};
use crate::text::{self, fold, is_number, plain, tokens};
use crate::values::Reading;
use crate::values::days::DayNames;
use crate::values::weeks::Weeks;

const MOST: usize = 1000;

struct Period {
    key: String,
    /// Empty for every day that has no row of its own.
    days: Vec<Weekday>,
    span: Span,
}

/// In the order of their rows.
#[derive(Default)]
pub struct Periods {
    rows: Vec<Period>,
    by_key: HashMap<String, Vec<usize>>,
}

/// "Period 1", "P1", "1st" and "1" are one period.
fn key(label: &str) -> String {
    let label = plain(label);
    let mut words = tokens(&label);
    let fillers = ["p", "pd", "period", "hour", "slot", "lesson", "st", "nd", "rd", "th", "o"];
    words.retain(|word| !fillers.contains(word));
    match words[..] {
        [number] if is_number(number) => fold(number),
        _ => fold(&label),
    }
}

impl Periods {
    pub fn read(tables: &[Table], found: &mut Findings) -> Self {
        let mut periods = Self::default();
        for table in tables {
            if table.origin.rows > MOST {
                found
                    .refuse(table.origin.problem(format!("it has over {MOST} periods, the limit")));
                continue;
            }
            let times = Times::of(table, &table.distinct(&[Field::Start, Field::End]));
            let days = DayNames::of(&table.distinct(&[Field::Day]), table.spelling.first_day);
            for row in table.rows() {
                found.keep(periods.add(&row, times, days));
            }
        }
        periods
    }

    fn add(&mut self, row: &Row, times: Times, days: DayNames) -> Result<(), Problem> {
        let key = row.read_any(Field::Period, |label| Ok(key(label)))?;
        let key = key.ok_or_else(|| row.problem(Field::Period, "expected a period's name"))?;
        let days = row.read_any(Field::Day, |cell| days.read(cell))?.unwrap_or_default();
        let span = times.span(row, Field::Start, row.get(Field::Start), row.get(Field::End))?;
        let namesakes = self.by_key.entry(key.clone()).or_default();
        let clashes =
            |other: &Period| other.days == days || days.iter().any(|d| other.days.contains(d));
        // Several rows may be called Break.
        if namesakes.iter().any(|at| clashes(&self.rows[*at])) && !crate::schedule::is_break(&key) {
            return Err(row.problem(Field::Period, "an earlier row has this period too"));
        }
        namesakes.push(self.rows.len());
        self.rows.push(Period { key, days, span });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn find(&self, key: &str, day: Weekday) -> Option<Span> {
        let namesakes = self.by_key.get(key)?.iter().map(|at| &self.rows[*at]);
        let own = namesakes.clone().find(|period| period.days.contains(&day));
        Some(own.or_else(|| namesakes.into_iter().find(|period| period.days.is_empty()))?.span)
    }

    /// A day's periods, in order of time.
    fn of_day(&self, day: Weekday) -> Vec<Span> {
        let lessons = self.rows.iter().filter(|period| !crate::schedule::is_break(&period.key));
        let mut spans: Vec<_> = lessons.filter_map(|period| self.find(&period.key, day)).collect();
        spans.sort_unstable();
        spans.dedup();
        spans
    }

    /// The times of a period, a range or a list. Neighbours make one class. `count` is a length in
    /// periods.
    pub fn spans(&self, cell: &str, day: Weekday, count: usize, year: i32) -> Reading<Vec<Span>> {
        let unknown = || format!("expected one of the periods that --periods gives for {day}");
        let one = |label: &str| self.find(&key(label), day);
        let all = self.of_day(day);
        let place = |label: &str| all.binary_search(&one(label)?).ok();
        let mut places = Vec::new();
        if let Some(first) = place(cell) {
            places.extend(first..first + count);
        } else if let Ok(numbers) = Weeks::read(cell, 0, year).and_then(Weeks::listed) {
            for number in numbers {
                places.push(place(&number.to_string()).ok_or_else(unknown)?);
            }
        } else {
            for part in text::split(cell, &[',', ';', '+', '&', '/', '\n']) {
                let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
                let range = place(first).zip(place(last)).filter(|(first, last)| first <= last);
                places.extend(range.map(|(first, last)| first..=last).ok_or_else(unknown)?);
            }
        }
        places.sort_unstable();
        places.dedup();
        let span = |run: &[usize]| Some((all.get(run[0])?.0, all.get(run[run.len() - 1])?.1));
        let spans: Option<Vec<_>> = places.chunk_by(|a, b| a + 1 == *b).map(span).collect();
        spans.filter(|spans| !spans.is_empty()).ok_or_else(unknown)
    }
}
