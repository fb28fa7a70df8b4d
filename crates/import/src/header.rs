//! Finding the table in a file: its sheet, its separator and its row of headings.

use std::collections::HashSet;

use crate::body::{self, filled_cells};
use crate::columns::{self, Field, Kind, Mapping, letter};
use crate::files::{self, Line, Sheet};
use crate::problem::{Findings, Problem, some_of};
use crate::table::{Column, Origin, Table};
use crate::text::{fold, plain, tokens};
use crate::values::days;
use crate::{File, Spelling};

/// How far down the headings may be, in rows that are not empty.
const TITLE_ROWS: usize = 30;
/// Several columns may make up one of these, as a building and a room do.
const JOINED: [Field; 6] =
    [Field::Group, Field::Room, Field::Teacher, Field::Note, Field::Type, Field::Name];

struct Header {
    at: usize,
    fields: Vec<Option<Field>>,
    is_whole: bool,
}

impl Header {
    fn score(&self) -> (bool, usize) {
        (self.is_whole, self.fields.iter().flatten().count())
    }
}

pub struct Finder<'a> {
    pub file: &'a File,
    pub mappings: &'a [Mapping],
    pub spelling: Spelling,
}

impl Finder<'_> {
    fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::in_file(&self.file.name, message)
    }

    /// The row that names the most fields.
    fn header(&self, lines: &[Line]) -> Option<Header> {
        let kind = self.file.kind;
        let each = lines.iter().take(TITLE_ROWS).enumerate().rev().map(|(at, (_, line))| {
            let short = |cell: &&str| cell.len() <= 200;
            let cells = line.split('\t').map(|cell| Some(cell).filter(short).unwrap_or_default());
            let fields = columns::place(kind, &cells.collect::<Vec<_>>(), self.mappings);
            let is_whole = kind.lack(|field| fields.contains(&Some(field))).is_none();
            Header { at, fields, is_whole }
        });
        each.max_by_key(Header::score).filter(|header| header.score().1 > 0)
    }

    pub fn in_text(&self, text: &str, encoding: &str, found: &mut Findings) -> Vec<Table> {
        let table = |found: &mut Findings| {
            if text.starts_with("%PDF") || text.trim_start().starts_with('<') {
                return Err(self.problem(
                    "this is a PDF or a web page; expected CSV, XLSX, XLS, ODS or iCalendar",
                ));
            }
            let score = |(separator, _): &&(u8, &str)| {
                let top = files::read_delimited(text, *separator, TITLE_ROWS).unwrap_or_default();
                let count = text.bytes().take(10_000).filter(|byte| byte == separator).count();
                (self.header(&top).map(|header| header.score()), count)
            };
            let (separator, name) = files::SEPARATORS.iter().rev().max_by_key(score).expect("some");
            let lines = files::read_delimited(text, *separator, usize::MAX)
                .map_err(|message| self.problem(message))?;
            let sheet = Sheet { name: None, is_hidden: false, lines };
            self.table(sheet, &format!("CSV with {name}, {encoding}"), found)
        };
        let table = table(found);
        Vec::from_iter(found.keep(table))
    }

    pub fn in_workbook(&self, found: &mut Findings) -> Vec<Table> {
        let book = files::read_workbook(&self.file.bytes).map_err(|message| self.problem(message));
        let Some((format, sheets)) = found.keep(book) else { return Vec::new() };
        let chosen = self.choose(sheets, found);
        let chosen = found.keep(chosen).unwrap_or_default();
        let tables: Vec<_> = chosen.into_iter().map(|s| self.table(s, format, found)).collect();
        tables.into_iter().filter_map(|table| found.keep(table)).collect()
    }

    /// The sheet that is asked for, or named for its kind, or else the only one that fits.
    fn choose(&self, mut sheets: Vec<Sheet>, found: &mut Findings) -> Result<Vec<Sheet>, Problem> {
        let name = |sheet: &Sheet| sheet.name.clone().unwrap_or_default();
        let names = |sheets: &[Sheet]| {
            some_of(&Vec::from_iter(sheets.iter().map(|s| format!("\"{}\"", name(s)))), 12)
        };
        let (file, part) = (&self.file.name, self.file.part.as_deref());
        if let Some(part) = part.filter(|part| *part != "*") {
            return match sheets.iter().position(|sheet| fold(&name(sheet)) == fold(part)) {
                Some(at) => Ok(vec![sheets.swap_remove(at)]),
                None => {
                    Err(self
                        .problem(format!("it has no sheet \"{part}\", only {}", names(&sheets))))
                }
            };
        }
        let shown = sheets.iter().filter(|sheet| !sheet.is_hidden && !sheet.lines.is_empty());
        if shown.count() > 0 {
            sheets.retain(|sheet| !sheet.is_hidden && !sheet.lines.is_empty());
        }
        let score = |sheet: &Sheet| self.header(&sheet.lines).map(|header| header.score());
        let (mut fitting, mut others): (Vec<_>, Vec<_>) =
            sheets.into_iter().partition(|sheet| score(sheet).is_some_and(|(whole, _)| whole));
        let is_of = |sheet: &Sheet, kind: Kind| fold(&name(sheet)) == kind.to_string();
        let is_ours = |sheet: &Sheet| is_of(sheet, self.file.kind);
        let is_anothers =
            |sheet: &Sheet| !is_ours(sheet) && Kind::ALL.iter().any(|k| is_of(sheet, *k));
        others.retain(|sheet| !is_anothers(sheet) || fitting.is_empty());
        if part.is_none() && fitting.iter().any(is_ours) {
            others.extend(fitting.extract_if(.., |sheet| !is_ours(sheet)));
            others.retain(|sheet| !is_anothers(sheet));
        } else if fitting.iter().any(|sheet| !is_anothers(sheet)) {
            fitting.retain(|sheet| !is_anothers(sheet));
        }
        if fitting.is_empty() {
            // The likeliest, whose faults are the ones to name.
            let best = others.into_iter().rev().max_by_key(|sheet| (is_ours(sheet), score(sheet)));
            return Ok(vec![best.ok_or_else(|| self.problem("it has no sheet"))?]);
        } else if fitting.len() > 1 && part.is_none() {
            return Err(self.problem(format!(
                "the sheets {} could each be the {}; name one as '{file}#{}', or all as '{file}#*'",
                names(&fitting),
                self.file.kind,
                name(&fitting[0])
            )));
        } else if !others.is_empty() {
            found.note(format!("{file}: not read for the {}: {}", self.file.kind, names(&others)));
        }
        Ok(fitting)
    }

    fn table(&self, sheet: Sheet, format: &str, found: &mut Findings) -> Result<Table, Problem> {
        let Sheet { name, mut lines, .. } = sheet;
        let (kind, mut origin) = (self.file.kind, Origin::of(self.file, name, format));
        if lines.is_empty() {
            return Ok(Table { origin, spelling: self.spelling, lines });
        }
        let header = self.header(&lines);
        let has_days = |header: &Header| {
            [Field::Day, Field::Date].iter().any(|field| header.fields.contains(&Some(*field)))
        };
        let is_list = header.as_ref().is_some_and(|header| header.is_whole && has_days(header));
        if let Some(row) = row_of_grid(&lines).filter(|_| kind == Kind::Timetable && !is_list) {
            return Err(origin.problem(GRID).at_row(row));
        }
        let Header { at, fields, .. } = header.unwrap_or_else(|| {
            let top = lines.iter().take(TITLE_ROWS).enumerate().rev();
            let widest = top.max_by_key(|(_, (_, line))| filled_cells(line));
            Header { at: widest.map_or(0, |(at, _)| at), fields: Vec::new(), is_whole: false }
        });
        let (header_row, headings) = lines.drain(..=at).next_back().expect("it was found");

        let mut places = Vec::new();
        for (at, heading) in headings.split('\t').enumerate() {
            let heading = attendrix_rules::text::cut(&heading.replace('\n', " "), 100);
            match fields.get(at).copied().flatten() {
                Some(Field::Ignore) => {}
                Some(field) if origin.has(field) && !JOINED.contains(&field) => {
                    let problem = origin.problem(format!("an earlier column is the {field} too"));
                    return Err(problem.at_row(header_row).of_cell(letter(at), &heading));
                }
                Some(field) => {
                    origin.columns.push(Column { field, letter: letter(at), heading });
                    places.push(at);
                }
                None => origin.unplaced.extend((!heading.is_empty()).then_some(heading)),
            }
        }
        if let Some(fields) = kind.lack(|field| origin.has(field)) {
            return Err(origin.lack(fields).at_row(header_row));
        }
        let lines = body::rows(&origin, &headings, &places, lines, found);
        origin.rows = lines.len();
        Ok(Table { origin, spelling: self.spelling, lines })
    }
}

const GRID: &str = "this is a grid of days by periods, and each college fills those in its own \
    way; expected a list with a row for each class, such as `attendrix template` writes";

/// The row that shows a sheet to be a grid: one of days, or one of periods above a column of days.
fn row_of_grid(lines: &[Line]) -> Option<u32> {
    let top = &lines[..lines.len().min(2 * TITLE_ROWS)];
    let day = |cell: &str| days::named(tokens(&plain(cell)).first()?);
    let has_days = |cells: &mut dyn Iterator<Item = &str>| {
        cells.filter_map(day).collect::<HashSet<_>>().len() > 2
    };
    let across = top.iter().find(|(_, line)| has_days(&mut line.split('\t')));
    let numbered = |line: &str| {
        let cells = line.split('\t').filter(|cell| !cell.is_empty()).skip(1);
        let is_period = |cell: &&str| {
            crate::values::times::written(cell).is_ok()
                || matches!(tokens(&plain(cell))[..], ["p" | "period" | "hour" | "slot", _, ..])
                || cell.chars().all(|c| "IVX".contains(c))
        };
        cells.filter(is_period).count() > 2
    };
    let is_down = has_days(&mut top.iter().flat_map(|(_, line)| line.split('\t').take(2)));
    let above = top.iter().take_while(|(_, line)| !line.split('\t').any(|c| day(c).is_some()));
    let down = above.into_iter().find(|(_, line)| is_down && numbered(line));
    across.or(down).map(|(row, _)| *row)
}
