//! What is wrong with the files, and what else a person should know of how they were read.

use std::fmt;

use attendrix_rules::text::cut;
use serde::Serialize;

use crate::limits;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Problem {
    pub file: Option<String>,
    pub sheet: Option<String>,
    /// As a spreadsheet numbers it. Of a calendar, the line at which the event begins.
    pub row: Option<u32>,
    pub column: Option<String>,
    pub value: Option<Box<str>>,
    pub message: String,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn in_file(file: &str, message: impl Into<String>) -> Self {
        Self { file: Some(file.to_owned()), ..Self::new(message) }
    }

    pub(crate) fn at_row(self, row: u32) -> Self {
        Self { row: Some(row), ..self }
    }

    pub(crate) fn of_cell(self, column: String, value: &str) -> Self {
        Self { column: Some(column), value: Some(cut(value, 80).replace('\n', " ").into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.file.clone(),
            self.sheet.as_ref().map(|sheet| format!("sheet \"{sheet}\"")),
            self.row.map(|row| format!("row {row}")),
            self.column.as_ref().map(|column| format!("column {column}")),
            self.value.as_deref().map(|value| match value {
                "" => "which is empty".to_owned(),
                value => format!("value \"{value}\""),
            }),
        ];
        let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
        write!(out, "{place}{}{}", if place.is_empty() { "" } else { ": " }, self.message)
    }
}

/// Why nothing was imported.
#[derive(Debug, Default, Serialize)]
pub struct Refusal {
    pub problems: Vec<Problem>,
    /// How many more there are.
    pub unlisted: usize,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], unlisted: 0 }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems.iter().try_for_each(|problem| writeln!(out, "error: {problem}"))?;
        if self.unlisted > 0 {
            writeln!(out, "error: and {} more", self.unlisted)?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}

#[derive(Default)]
pub(crate) struct Findings {
    refusal: Refusal,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn refuse(&mut self, problem: Problem) {
        if self.is_full() {
            self.refusal.unlisted += 1;
        } else if !self.refusal.problems.contains(&problem) {
            self.refusal.problems.push(problem);
        }
    }

    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.refuse(problem)).ok()
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Notes what is so of some rows, if of any.
    pub fn note_rows(&mut self, of: &str, rows: &[u32], what: &str) {
        if !rows.is_empty() {
            let noun = if rows.len() == 1 { "row" } else { "rows" };
            self.note(format!("{of}, {noun} {}: {what}", some_of(rows, 5)));
        }
    }

    pub fn count(&self) -> usize {
        self.refusal.problems.len() + self.refusal.unlisted
    }

    pub fn is_full(&self) -> bool {
        self.refusal.problems.len() == limits::PROBLEMS
    }

    pub fn check(&mut self) -> Result<(), Refusal> {
        if self.count() == 0 { Ok(()) } else { Err(std::mem::take(&mut self.refusal)) }
    }
}

/// The first few of a list, and how many more it has.
pub fn some_of(items: &[impl ToString], most: usize) -> String {
    let named: Vec<_> = items.iter().take(most).map(ToString::to_string).collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
