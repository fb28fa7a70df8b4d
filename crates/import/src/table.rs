//! The columns of a sheet that an import reads.

use serde::{Deserialize, Serialize};

use crate::columns::{Field, Kind};
use crate::files::Line;
use crate::problem::Problem;
use crate::values::Reading;
use crate::values::dates::is_iso;
use crate::{File, Spelling, limits, text};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Column {
    pub field: Field,
    pub letter: String,
    pub heading: String,
}

/// Where rows came from, and what their columns were taken for.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Origin {
    pub kind: Kind,
    pub file: String,
    pub sheet: Option<String>,
    pub format: String,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// The headings that stand for no field.
    pub unplaced: Vec<String>,
}

impl Origin {
    pub(crate) fn of(file: &File, sheet: Option<String>, format: &str) -> Self {
        let (kind, file, format) = (file.kind, file.name.clone(), format.to_owned());
        Self { kind, file, sheet, format, rows: 0, columns: Vec::new(), unplaced: Vec::new() }
    }

    pub fn name(&self) -> String {
        let sheet = self.sheet.as_ref().map(|sheet| format!(", sheet \"{sheet}\""));
        self.file.clone() + &sheet.unwrap_or_default()
    }

    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { sheet: self.sheet.clone(), ..Problem::in_file(&self.file, message) }
    }

    pub(crate) fn column(&self, field: Field) -> Option<&Column> {
        self.columns.iter().find(|column| column.field == field)
    }

    pub(crate) fn has(&self, field: Field) -> bool {
        self.column(field).is_some()
    }

    /// For a file that has no column for any of these.
    pub(crate) fn lack(&self, fields: &[Field]) -> Problem {
        let names: Vec<_> = fields.iter().map(|field| format!("\"{field}\"")).collect();
        let unplaced: Vec<_> = self.unplaced.iter().map(|name| format!("\"{name}\"")).collect();
        let fix = match self.unplaced.first() {
            None => "`attendrix template` writes examples".to_owned(),
            Some(_) => format!(
                "if it is {}, say so with --column '{}=HEADING'",
                crate::some_of(&unplaced, 12).replace("\", \"", "\" or \""),
                fields[0]
            ),
        };
        self.problem(format!("expected a column {}; {fix}", names.join(" or ")))
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Table {
    pub origin: Origin,
    pub spelling: Spelling,
    /// With a cell for each of the origin's columns.
    pub lines: Vec<Line>,
}

impl Table {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (self.lines.iter()).map(|(number, line)| Row {
            origin: &self.origin,
            number: *number,
            cells: line.split('\t').collect(),
        })
    }

    /// The different texts that these fields hold, up to more than any real sheet has.
    pub fn distinct(&self, fields: &[Field]) -> Vec<&str> {
        let mut texts = std::collections::BTreeSet::new();
        for row in self.rows() {
            texts.extend(fields.iter().map(|field| row.get(*field)));
            if texts.len() > 20_000 {
                break;
            }
        }
        texts.into_iter().filter(|text| !text.is_empty()).collect()
    }
}

pub struct Row<'a> {
    pub origin: &'a Origin,
    pub number: u32,
    cells: Vec<&'a str>,
}

impl<'a> Row<'a> {
    /// The cells of all the columns that are mapped to a field.
    fn each(&self, field: Field) -> impl Iterator<Item = &'a str> {
        let cells = self.origin.columns.iter().zip(&self.cells);
        let cells = cells.filter(move |(column, _)| column.field == field).map(|(_, cell)| *cell);
        cells.filter(|cell| !is_blank(cell))
    }

    /// Empty where the sheet has no such column.
    pub fn get(&self, field: Field) -> &'a str {
        self.each(field).next().unwrap_or_default()
    }

    pub fn problem(&self, field: Field, message: impl Into<String>) -> Problem {
        let Some(at) = self.origin.columns.iter().position(|column| column.field == field) else {
            return self.origin.lack(&[field]);
        };
        let Column { letter, heading, .. } = &self.origin.columns[at];
        let value = self.cells.get(at).copied().unwrap_or_default();
        let problem = self.origin.problem(message).at_row(self.number);
        problem.of_cell(format!("{letter} \"{heading}\""), value)
    }

    pub fn read<T>(
        &self,
        field: Field,
        reader: impl FnOnce(&'a str) -> Reading<T>,
    ) -> Result<T, Problem> {
        reader(self.get(field)).map_err(|message| self.problem(field, message))
    }

    /// None for an empty cell.
    pub fn read_any<T>(
        &self,
        field: Field,
        reader: impl FnOnce(&'a str) -> Reading<T>,
    ) -> Result<Option<T>, Problem> {
        if self.get(field).is_empty() { Ok(None) } else { self.read(field, reader).map(Some) }
    }

    /// Its columns' text, on one line.
    pub fn text(&self, field: Field) -> String {
        self.each(field).collect::<Vec<_>>().join(", ").replace('\n', " ")
    }

    /// The same for names that may hold a comma.
    pub fn list(&self, field: Field) -> String {
        self.each(field).collect::<Vec<_>>().join("; ").replace('\n', "; ")
    }

    /// An id, a code or the like, which must be as it was typed.
    pub fn name(&self, field: Field) -> Result<&'a str, Problem> {
        self.read(field, check_name)
    }

    /// With a section beside it, a group is that section of it: "10 A".
    pub fn groups(&self) -> Result<Vec<String>, Problem> {
        let (groups, sections) = (self.names(Field::Group)?, self.names(Field::Section)?);
        if groups.is_empty() || sections.is_empty() {
            return Ok(groups.into_iter().chain(sections).map(str::to_owned).collect());
        } else if groups.len() * sections.len() > 1000 {
            return Err(self.problem(Field::Section, "expected at most 1000 sections"));
        }
        let of = |group| sections.iter().map(move |section| format!("{group} {section}"));
        Ok(groups.into_iter().flat_map(of).collect())
    }

    /// A list of such names.
    pub fn names(&self, field: Field) -> Result<Vec<&'a str>, Problem> {
        let names = self.each(field).flat_map(|cell| text::split(cell, text::LIST));
        self.each(field)
            .try_for_each(|cell| check_unchanged(cell).map(drop))
            .and_then(|()| names.map(check_name).collect())
            .map_err(|message| self.problem(field, message))
    }
}

fn is_blank(cell: &str) -> bool {
    cell.len() <= 4
        && ["", "-", "--", "–", "—", "n/a", "null"].iter().any(|b| cell.eq_ignore_ascii_case(b))
}

fn check_name(name: &str) -> Reading<&str> {
    if name.len() > limits::NAME_BYTES {
        return Err(format!("expected a name of at most {} bytes", limits::NAME_BYTES));
    }
    check_unchanged(name)
}

/// Refuses what a spreadsheet makes of a name such as 1-2, or of a long number.
pub fn check_unchanged(cell: &str) -> Reading<&str> {
    let is_rounded = cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok();
    let made = match cell {
        _ if is_iso(cell) => "a date",
        _ if is_rounded => "a rounded number",
        _ => return Ok(cell),
    };
    Err(format!("a spreadsheet has made {made} of it; format the column as text and type it again"))
}
