//! XLSX, XLS and ODS.

use std::io::{self, Cursor, Read};

use calamine::{Data, Dimensions, Ods, Range, Reader, SheetType, SheetVisible};
use calamine::{Xls, XlsOptions, Xlsx};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::{Line, Lines, Sheet, ods, too_much_text};
use crate::limits;
use crate::text::{clean, tokens};

type Bytes<'a> = Cursor<&'a [u8]>;

pub(super) fn damaged(error: impl std::fmt::Display) -> String {
    format!("it cannot be read as a workbook ({error}); save it again as XLSX or CSV")
}

/// The name of its format, and its sheets.
pub fn read(bytes: &[u8]) -> Result<(&'static str, Vec<Sheet>), String> {
    let read = || {
        if !bytes.starts_with(b"PK") {
            return Ok(("XLS", xls(bytes)?));
        }
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        check_unpacked_size(&mut archive)?;
        match archive.by_name("content.xml") {
            Ok(content) => {
                let merges = ods::survey(content)?;
                let book = Ods::new(Cursor::new(bytes)).map_err(damaged)?;
                Ok(("ODS", dense(book, |_, at| merges.get(at).cloned().unwrap_or_default())?))
            }
            Err(_) => Ok(("XLSX", xlsx(bytes)?)),
        }
    };
    // calamine indexes by what a file says.
    std::panic::catch_unwind(read).unwrap_or_else(|_| Err(damaged("it is damaged")))
}

/// Counts the tags of XML.
struct Tags(usize);

impl io::Write for Tags {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.iter().filter(|byte| **byte == b'<').count();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// By unpacking, since the sizes that an archive declares may be false.
fn check_unpacked_size(archive: &mut zip::ZipArchive<Bytes>) -> Result<(), String> {
    let mut left = limits::UNPACKED_BYTES;
    for at in 0..archive.len() {
        let (mut part, mut tags) = (archive.by_index(at).map_err(damaged)?, Tags(0));
        let size = io::copy(&mut part.by_ref().take(left + 1), &mut tags).map_err(damaged)?;
        left = left.checked_sub(size).ok_or_else(|| {
            format!("it unpacks to over {} MB, the limit", limits::UNPACKED_BYTES >> 20)
        })?;
        // These are held whole, and take far more than their text.
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        for (what, most) in limits::WORKBOOK_TAGS {
            if name.contains(what) && tags.0 > most {
                return Err(format!("its {what} have over {most} tags, the limit; save it as CSV"));
            }
        }
    }
    Ok(())
}

/// The place and name of each, and whether it is hidden.
fn worksheets<'a>(book: &impl Reader<Bytes<'a>>) -> Result<Vec<(usize, String, bool)>, String> {
    if book.sheets_metadata().len() > limits::SHEETS {
        return Err(format!("it has over {} sheets, the limit", limits::SHEETS));
    }
    let sheets = book.sheets_metadata().iter().enumerate();
    let sheets = sheets.filter(|(_, sheet)| sheet.typ == SheetType::WorkSheet);
    Ok(sheets.map(|(at, s)| (at, s.name.clone(), s.visible != SheetVisible::Visible)).collect())
}

fn xlsx(bytes: &[u8]) -> Result<Vec<Sheet>, String> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let (mut sheets, mut lines) = (Vec::new(), Lines::default());
    for (_, name, is_hidden) in worksheets(&book)? {
        let mut cells = book.worksheet_cells_reader(&name).map_err(damaged)?;
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            let (row, column) = cell.get_position();
            let text = shown(&cell.get_value().clone().into());
            lines.put(row.saturating_add(1), column as usize, &text)?;
        }
        drop(cells);
        let merges = book.merge_cells_by_sheet_name(&name).map_err(damaged)?;
        sheets.push(Sheet {
            name: Some(clean(&name)),
            is_hidden,
            lines: fill(&mut lines, &merges)?,
        });
    }
    Ok(sheets)
}

fn xls(bytes: &[u8]) -> Result<Vec<Sheet>, String> {
    let mut options = XlsOptions::default();
    options.max_cells = limits::DENSE_CELLS;
    let book =
        Xls::new_with_options(Cursor::new(bytes), options).map_err(|error| {
            match Xlsx::new(Cursor::new(bytes)) {
                Err(calamine::XlsxError::Password) => {
                    "it has a password; save it without".to_owned()
                }
                _ => damaged(error),
            }
        })?;
    dense(book, |book, at| book.merge_cells_by_sheet_id(at).unwrap_or_default())
}

fn dense<'a, Book: Reader<Bytes<'a>, Error: std::fmt::Display>>(
    mut book: Book,
    merges: impl Fn(&Book, usize) -> Vec<Dimensions>,
) -> Result<Vec<Sheet>, String> {
    let (mut sheets, mut lines) = (Vec::new(), Lines::default());
    for (at, name, is_hidden) in worksheets(&book)? {
        let range: Range<Data> = book.worksheet_range(&name).map_err(damaged)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, cell) in range.used_cells() {
            lines.put(top + row as u32 + 1, left as usize + column, &shown(cell))?;
        }
        let lines = fill(&mut lines, &merges(&book, at))?;
        sheets.push(Sheet { name: Some(clean(&name)), is_hidden, lines });
    }
    Ok(sheets)
}

/// Ends a sheet, and gives a cell that is merged down several rows to each of them.
fn fill(gathered: &mut Lines, merges: &[Dimensions]) -> Result<Vec<Line>, String> {
    let mut lines = gathered.take();
    for merge in merges.iter().filter(|merge| merge.end.0 > merge.start.0) {
        let column = merge.start.1 as usize;
        let first = lines.partition_point(|(row, _)| *row <= merge.start.0);
        let top = lines.get(first).filter(|(row, _)| row - 1 == merge.start.0);
        let Some(text) = top.and_then(|(_, line)| line.split('\t').nth(column)) else { continue };
        let text = text.to_owned();
        for (_, line) in lines[first + 1..].iter_mut().take_while(|(row, _)| row - 1 <= merge.end.0)
        {
            gathered.bytes += line.len() + column + text.len();
            if gathered.bytes > limits::TEXT_BYTES {
                return Err(too_much_text());
            }
            let mut cells: Vec<_> = line.split('\t').collect();
            cells.resize(cells.len().max(column + 1), "");
            cells[column] = &text;
            *line = cells.join("\t").into();
        }
    }
    Ok(lines)
}

/// A cell as someone would have typed it.
fn shown(cell: &Data) -> String {
    match cell {
        // Digits past the fifteenth are lost, or are the noise of a formula.
        Data::Float(number) if number.abs() >= 1e15 => format!("{number:E}").replace('E', "E+"),
        Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        Data::DateTime(moment) if moment.is_duration() || moment.as_f64() <= 1.0 => {
            time((moment.as_f64() * 24.0 * 60.0).round() as u32)
        }
        Data::DateTime(moment) => moment.as_datetime().map_or_else(|| cell.to_string(), stamp),
        Data::DateTimeIso(text) => text.parse().map_or_else(|_| text.clone(), stamp),
        Data::DurationIso(text) => match tokens(text)[..] {
            ["PT", hours, "H", minutes, "M", seconds, ..] => {
                let [hours, minutes, seconds] =
                    [hours, minutes, seconds].map(|digits| digits.parse().unwrap_or(u16::MAX));
                time(u32::from(hours) * 60 + u32::from(minutes) + u32::from(seconds >= 30))
            }
            _ => text.clone(),
        },
        _ => cell.to_string(),
    }
}

/// With no leading zero, since the cell does not say whether 2:00 was typed with one.
fn time(minutes: u32) -> String {
    format!("{}:{:02}", minutes / 60, minutes % 60)
}

fn stamp(moment: NaiveDateTime) -> String {
    let moment = moment.checked_add_signed(TimeDelta::seconds(30)).unwrap_or(moment);
    let minutes = moment.hour() * 60 + moment.minute();
    let first_day = NaiveDate::from_ymd_opt(1905, 1, 1).unwrap_or_default();
    match minutes {
        _ if moment < first_day.and_time(NaiveTime::MIN) => time(minutes),
        0 => moment.date().to_string(),
        _ => moment.format("%Y-%m-%d %H:%M").to_string(),
    }
}
