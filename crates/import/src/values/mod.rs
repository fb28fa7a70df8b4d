//! One cell's text as a value. An error completes a message about that cell.

pub mod dates;
pub mod days;
pub mod times;
pub mod weeks;

use regex::Regex;

pub type Reading<T> = Result<T, String>;

fn expected<T>(what: &str) -> Reading<T> {
    Err(format!("expected {what}"))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// In lower case, without accents, and with one kind of dash.
fn normal(text: &str) -> String {
    crate::text::plain(text).replace(['–', '—', '−', '‐', '~'], "-")
}
