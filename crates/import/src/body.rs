//! The rows of data below a table's headings.

use crate::columns::{Field, Kind, letter};
use crate::files::{self, Line};
use crate::limits;
use crate::problem::Findings;
use crate::table::Origin;
use crate::text::{plain, tokens};

const FORMULA_ERRORS: [&str; 7] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];
const DITTO: [&str; 7] = ["\"", "''", "”", "〃", ",,", "ditto", "-do-"];

pub fn filled_cells(line: &str) -> usize {
    line.split('\t').filter(|cell| !cell.is_empty()).count()
}

/// With only the cells at `places`.
pub fn rows(
    origin: &Origin,
    headings: &str,
    places: &[usize],
    mut lines: Vec<Line>,
    found: &mut Findings,
) -> Vec<Line> {
    let width = headings.split('\t').count();
    let is_lone = |line: &str| filled_cells(headings) > 1 && filled_cells(line) == 1;
    // A holiday may be only a date.
    let is_date = |line: &str| {
        let mut dates = origin.columns.iter().zip(places).filter(|(c, _)| c.field != Field::Name);
        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        origin.kind == Kind::Holidays
            && dates.any(|(_, at)| line.split('\t').nth(*at).is_some_and(has_digit))
    };
    let is_total = |line: &str| {
        let first = line.trim_start().split('\t').next().unwrap_or_default();
        matches!(
            tokens(&plain(first))[..],
            ["total" | "totals"] | ["total", _] | ["grand", "total"]
        ) && filled_cells(line) <= 3
    };
    let is_footer = |line: &str| is_lone(line) && !is_date(line) || is_total(line);
    let last = lines.iter().rposition(|(_, line)| !is_footer(line));
    let footer = lines.split_off(last.map_or(lines.len(), |last| last + 1));
    let footer: Vec<_> = footer.into_iter().map(|(row, _)| row).collect();
    found.note_rows(&origin.name(), &footer, "taken for a footer, and not read");

    let is_named: Vec<_> = headings.split('\t').map(|heading| !heading.is_empty()).collect();
    let mut widths: Vec<_> = lines.iter().map(|(_, line)| line.split('\t').count()).collect();
    widths.sort_unstable();
    // Some programs end every row but the headings with a separator.
    let usual_width = if widths.len() > 2 { width.max(widths[widths.len() / 3]) } else { width };
    let (mut strays, mut above, mut bytes) = (Vec::new(), String::new(), 0);
    lines.retain_mut(|(row, line)| {
        let cells: Vec<_> = line.split('\t').collect();
        let problem = |message: &str, at: usize| {
            let heading = headings.split('\t').nth(at).map(|heading| format!(" \"{heading}\""));
            let column = letter(at) + &heading.unwrap_or_default();
            origin.problem(message).at_row(*row).of_cell(column, cells[at])
        };
        let mut filled = (0..cells.len()).filter(|at| !cells[*at].is_empty());
        let last = filled.clone().next_back().unwrap_or_default();
        if origin.sheet.is_none() && (last >= width || cells.len() > usual_width) {
            let fix = format!(
                "expected {width} cells in this row, not {}; put quotes around a value that holds \
                 the separator",
                cells.len()
            );
            found.refuse(problem(&fix, last));
            return false;
        }
        strays.extend(filled.any(|at| is_named.get(at) != Some(&true)).then_some(*row));
        let mut kept =
            Vec::from_iter(places.iter().map(|at| cells.get(*at).copied().unwrap_or("")));
        for (cell, upper) in kept.iter_mut().zip(above.split('\t')) {
            if DITTO.iter().any(|mark| cell.eq_ignore_ascii_case(mark)) {
                *cell = upper;
            }
        }
        bytes += kept.iter().map(|cell| cell.len()).sum::<usize>();
        if bytes > limits::TEXT_BYTES {
            found.refuse(origin.problem(files::too_much_text()));
            return false;
        }
        let fault = kept.iter().zip(places).find_map(|(cell, at)| match cell {
            _ if cell.len() > limits::CELL_BYTES => {
                Some(problem(&format!("expected at most {} bytes", limits::CELL_BYTES), *at))
            }
            _ if FORMULA_ERRORS.contains(cell) => Some(problem("its formula has failed", *at)),
            _ => None,
        });
        // Printed sheets repeat their headings on each page.
        let is_data = **line != *headings && kept.iter().any(|cell| !cell.is_empty());
        above = kept.join("\t");
        *line = above.as_str().into();
        fault.map(|fault| found.refuse(fault)).is_none() && is_data
    });
    found.note_rows(&origin.name(), &strays, "a cell under no heading is not read");
    lines
}
