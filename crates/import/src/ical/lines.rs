//! A calendar's text, cut into its events. Parsing one at a time bounds the memory, keeps deep
//! nesting from the parser, and tells at which line each begins.

use encoding_rs::Encoding;

use crate::files::decode;

/// Its text, if this is a calendar, with each folded line made whole and followed by an empty one
/// for each fold. A fold may fall within a character, so this comes before decoding.
pub fn as_calendar(bytes: &[u8], encoding: Option<&'static Encoding>) -> Option<String> {
    let (top, name) = decode(&bytes[..bytes.len().min(200)], encoding);
    top.trim_start().get(..15).filter(|top| top.eq_ignore_ascii_case("BEGIN:VCALENDAR"))?;
    let wide = name.starts_with("UTF-16").then(|| decode(bytes, encoding).0);
    let (mut whole, mut folds) = (Vec::with_capacity(bytes.len()), 0);
    for line in wide.as_ref().map_or(bytes, |text| text.as_bytes()).split(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if let [b' ' | b'\t', rest @ ..] = line {
            whole.extend(rest);
        } else {
            whole.extend(std::iter::repeat_n(b'\n', std::mem::take(&mut folds)));
            whole.extend(line);
        }
        folds += 1;
    }
    // Postgres stores no NUL.
    Some(decode(&whole, encoding.filter(|_| wide.is_none())).0.replace(['\r', '\0'], ""))
}

pub fn count_events(text: &str) -> usize {
    text.lines().filter(|line| line.trim().eq_ignore_ascii_case("BEGIN:VEVENT")).count()
}

/// A component directly in the calendar, or the calendar's own properties.
pub struct Block {
    pub name: String,
    pub row: u32,
    /// Its own lines, as the parser takes them. Those of a zone's parts count as its own.
    pub text: String,
}

/// An error for a file that stops half-way, which would look like the loss of its other events.
pub fn blocks(text: &str) -> Result<Vec<Block>, &'static str> {
    let new =
        |name: &str, row| Block { name: name.trim().to_uppercase(), row, text: String::new() };
    let (mut blocks, mut depth) = (vec![new("VCALENDAR", 1)], 0usize);
    for (line, row) in text.lines().zip(1..) {
        let Some((key, value)) = line.split_once(':') else { continue };
        if key.trim().eq_ignore_ascii_case("BEGIN") {
            depth += 1;
            blocks.extend((depth == 2).then(|| new(value, row)));
        } else if key.eq_ignore_ascii_case("END") {
            depth = depth.saturating_sub(1);
        } else {
            let at = if depth > 1 { blocks.len() - 1 } else { 0 };
            let name = key.split(';').next().unwrap_or_default().to_uppercase();
            let is_own = depth <= 2 || blocks[at].name == "VTIMEZONE";
            if is_own && READ.contains(&&*name) {
                blocks[at].text.extend([&name, line.get(name.len()..).unwrap_or(":"), "\r\n"]);
            }
        }
        if blocks.len() > crate::limits::CLASSES {
            return Err("it has more events than the limit on classes");
        }
    }
    if depth == 0 { Ok(blocks) } else { Err("it is cut short; expected END:VCALENDAR at its end") }
}

const READ: [&str; 19] = [
    "CLASS",
    "DESCRIPTION",
    "DTEND",
    "DTSTART",
    "DURATION",
    "EXDATE",
    "EXRULE",
    "LOCATION",
    "RDATE",
    "RECURRENCE-ID",
    "RRULE",
    "SEQUENCE",
    "STATUS",
    "SUMMARY",
    "TZID",
    "TZOFFSETTO",
    "UID",
    "URL",
    "X-WR-TIMEZONE",
];
