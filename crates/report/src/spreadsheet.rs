//! A report as CSV, and CSV that a spreadsheet opens safely.

use crate::{Report, on_one_line};

const COLUMNS: [&str; 15] = [
    "period",
    "batch",
    "student_id",
    "student",
    "course_id",
    "course",
    "attended",
    "held",
    "percent",
    "previous_percent",
    "target",
    "below_target",
    "student_number",
    "left_on",
    "counted_on",
];

impl Report {
    /// Fit for a header as it is.
    pub fn file_name(&self) -> String {
        let key = self.period_key.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("attendance-{key}.csv")
    }

    /// A row for each line of each batch.
    pub fn csv(&self) -> std::io::Result<Vec<u8>> {
        let mut out = writer();
        out.write_record(COLUMNS)?;
        for batch in &self.batches {
            for line in &batch.lines {
                out.serialize((
                    inert(&self.period_key),
                    inert(&batch.id),
                    &line.student_id,
                    line.student.as_deref().map(inert),
                    inert(&line.course_id),
                    inert(&line.course),
                    line.attended,
                    line.held,
                    line.percent,
                    line.previous,
                    line.target,
                    line.below_target,
                    line.student_number.as_deref().map(inert),
                    line.left_on,
                    batch.counted_on,
                ))?;
            }
        }
        out.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

/// Without the byte order mark, Excel reads names in the computer's own code page.
pub fn writer() -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{feff}"))
}

/// Text that no spreadsheet takes for a formula. Where the list separator is a semicolon, a cell
/// also begins after one.
pub fn inert(text: &str) -> String {
    let guarded = |cell: &str| match cell.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@') => format!("'{cell}"),
        _ => cell.to_owned(),
    };
    on_one_line(text).split(';').map(guarded).collect::<Vec<_>>().join(";")
}
