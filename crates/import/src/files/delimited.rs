//! CSV, whatever its separator.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use super::{Line, Lines};
use crate::limits;

pub const SEPARATORS: [(u8, &str); 4] =
    [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars")];

/// The text, and the name of its encoding.
pub fn decode<'a>(
    bytes: &'a [u8],
    given: Option<&'static Encoding>,
) -> (Cow<'a, str>, &'static str) {
    let encoding = given.unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        detector.guess(None, Utf8Detection::Allow)
    });
    let (text, encoding, _) = encoding.decode(bytes);
    (text, encoding.name())
}

/// The first `most` rows that are not empty.
pub fn read(text: &str, separator: u8, most: usize) -> Result<Vec<Line>, String> {
    let mut lines = Lines::default();
    let (mut rest, mut record, mut row) = (text.as_bytes(), Vec::new(), 0);
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    let mut numbers = Vec::new();
    while !rest.is_empty() && numbers.len() < most.min(limits::ROWS + 2) {
        row += 1;
        let length = record.len();
        rest = next_record(rest, separator, &mut record)
            .ok_or_else(|| format!("a quotation mark in row {row} is never closed"))?;
        if record.len() - length > limits::ROW_BYTES {
            return Err(format!("row {row} is over {} MB, the limit", limits::ROW_BYTES >> 20));
        } else if record[length..]
            .iter()
            .all(|byte| *byte == separator || byte.is_ascii_whitespace())
        {
            record.truncate(length);
        } else {
            record.push(b'\n');
            numbers.push(row);
        }
    }
    let mut reader = builder.from_reader(&record[..]);
    let mut cells = csv::StringRecord::new();
    for row in numbers {
        reader.read_record(&mut cells).map_err(|error| error.to_string())?;
        for (column, cell) in cells.iter().enumerate() {
            // Two ditto marks make one quoted cell of all that is between them.
            let mark = char::from(separator);
            if cell.starts_with(['\r', '\n', mark])
                && cell.contains(['\r', '\n'])
                && cell.contains(mark)
            {
                return Err(format!("a lone quotation mark in row {row} takes in the next row"));
            }
            // How exports keep a spreadsheet from dropping zeros.
            let guarded = cell.strip_prefix("=\"").and_then(|cell| cell.strip_suffix('"'));
            lines.put(row, column, guarded.unwrap_or(cell))?;
        }
        lines.pad(cells.len());
    }
    Ok(lines.take())
}

/// Copies one row to `record`, and returns the rest. The csv crate would skip an empty row without
/// counting it, take a quotation mark after a space for text, and let an open one swallow the file.
fn next_record<'a>(text: &'a [u8], separator: u8, record: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (mut is_quoted, mut may_quote, mut at_start) = (false, true, true);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'"' if is_quoted || may_quote => (is_quoted, may_quote) = (!is_quoted, true),
            _ if is_quoted => {}
            b'\r' | b'\n' => {
                return Some(&text[at + 1 + usize::from(text[at..].starts_with(b"\r\n"))..]);
            }
            b' ' if at_start => continue,
            _ => may_quote = byte == separator,
        }
        at_start = !is_quoted && byte == separator;
        record.push(byte);
    }
    (!is_quoted).then_some(&[])
}
