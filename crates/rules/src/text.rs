//! Cutting text to size.

use unicode_segmentation::UnicodeSegmentation;

/// `text` in at most `bytes` bytes. A cut falls between characters as a reader sees them, and is
/// marked with an ellipsis.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let room = bytes.saturating_sub('…'.len_utf8());
    let end = text
        .grapheme_indices(true)
        .map(|(at, _)| at)
        .take_while(|at| *at <= room)
        .last()
        .unwrap_or(0);
    format!("{}…", text[..end].trim_end())
}

/// Foreign text made fit for a log line or a `text` column: short, and with no control characters.
pub fn one_line(text: &str) -> String {
    cut(text.trim(), 500).replace(char::is_control, " ")
}

/// The items of a setting that is a list, however they are separated, quoted or bracketed.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;{}\"'".contains(c)).filter(|item| !item.is_empty())
}
