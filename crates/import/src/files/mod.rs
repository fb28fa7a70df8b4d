//! From a file's bytes to rows of text. A workbook's numbers, dates and times become text too, so
//! that one reader serves every format.

mod delimited;
mod ods;
mod workbook;

use crate::limits;
use crate::text::clean;

pub use delimited::{SEPARATORS, decode, read as read_delimited};
pub use workbook::read as read_workbook;

/// A row that is not empty: its number, and its cells with a tab between them.
pub type Line = (u32, Box<str>);

pub struct Sheet {
    pub name: Option<String>,
    pub is_hidden: bool,
    pub lines: Vec<Line>,
}

pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xD0\xCF\x11\xE0")
}

/// Gathers a file's cells, row by row, within the limits.
#[derive(Default)]
struct Lines {
    done: Vec<Line>,
    row: u32,
    cells: Vec<String>,
    /// Of all the file's sheets.
    rows: usize,
    bytes: usize,
}

impl Lines {
    /// Rows are numbered from 1, and columns from 0.
    fn put(&mut self, row: u32, column: usize, text: &str) -> Result<(), String> {
        if row != self.row {
            self.end_row();
            self.row = row;
        }
        self.bytes += text.len();
        if self.bytes > limits::TEXT_BYTES {
            return Err(too_much_text());
        }
        let text = clean(text);
        if text.is_empty() {
            return Ok(());
        } else if column >= limits::COLUMNS {
            return Err(format!("row {row} has over {} columns, the limit", limits::COLUMNS));
        } else if self.rows >= limits::ROWS {
            return Err(format!("it has over {} rows, the limit", limits::ROWS));
        }
        if column >= self.cells.len() {
            self.bytes += column + 1 - self.cells.len();
            self.cells.resize(column + 1, String::new());
        }
        self.cells[column] = text;
        Ok(())
    }

    /// Keeps a row's empty cells at its end, since their number can show a stray separator.
    fn pad(&mut self, width: usize) {
        if !self.cells.is_empty() {
            self.bytes += width;
            self.cells.resize(width.min(limits::COLUMNS), String::new());
        }
    }

    fn end_row(&mut self) {
        if !self.cells.is_empty() {
            self.done.push((self.row, self.cells.join("\t").into()));
            self.cells.clear();
            self.rows += 1;
        }
    }

    /// Ends a sheet.
    fn take(&mut self) -> Vec<Line> {
        self.end_row();
        std::mem::take(&mut self.done)
    }
}

pub fn too_much_text() -> String {
    format!("its cells hold over {} MB of text, the limit", limits::TEXT_BYTES >> 20)
}
