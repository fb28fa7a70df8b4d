//! A report as a page and as the two bodies of a mail.

use std::collections::{HashMap, HashSet};

use chrono::NaiveDate;
pub use minijinja::Error;
use minijinja::{Environment, Value, context};
use serde::Serialize;

use crate::{Report, on_one_line};

/// Of each batch's lines below target. Mail programs cut a long message short.
const LINES_IN_A_MAIL: usize = 50;

/// What a mail has around its report.
#[derive(Serialize)]
pub struct Cover<'a> {
    pub opening: &'a str,
    pub report_url: &'a str,
    pub unsubscribe_url: &'a str,
}

impl Report {
    pub fn page(&self, csv_url: &str) -> Result<String, Error> {
        render("report.html", include_str!("report.html"), context! { csv_url, ..self.figures() })
    }

    /// The page without its chart, since few mail programs draw SVG.
    pub fn mail_html(&self, cover: &Cover<'_>) -> Result<String, Error> {
        render("report.html", include_str!("report.html"), self.under(cover))
    }

    pub fn mail_text(&self, cover: &Cover<'_>) -> Result<String, Error> {
        render("report.txt", include_str!("report.txt"), self.under(cover))
    }

    fn under(&self, cover: &Cover<'_>) -> Value {
        context! { mail => cover, most_lines => LINES_IN_A_MAIL, ..self.figures() }
    }

    fn figures(&self) -> Value {
        context! { report => self, numbers => self.numbers() }
    }

    /// By id, what stands beside a student's name: their number or, for one of two who are listed
    /// under one name, the beginning of the id that the CSV has.
    fn numbers(&self) -> HashMap<&str, &str> {
        let lines = || self.batches.iter().flat_map(|batch| &batch.lines);
        let mut bearers: HashMap<_, HashSet<_>> = HashMap::new();
        for line in lines() {
            bearers.entry(&line.student).or_default().insert(&line.student_id);
        }
        lines()
            .filter_map(|line| {
                let id = line.student_id.as_str();
                let short = id.get(..8).filter(|_| bearers[&line.student].len() > 1);
                Some((id, line.student_number.as_deref().or(short)?))
            })
            .collect()
    }
}

/// What a page with one thing to say offers next.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Next<'a> {
    Nothing,
    /// One with these words, which posts to the page's own address.
    Button(&'a str),
    /// The same, with a field `undo`.
    Undo(&'a str),
    /// A link to the page's own address, for the answer to a report's form.
    Report,
}

pub fn notice(title: &str, text: &str, next: Next<'_>) -> Result<String, Error> {
    render("notice.html", include_str!("notice.html"), context! { title, text, next })
}

/// A name that ends in `.html` switches escaping on.
pub(crate) fn render(name: &str, source: &str, context: Value) -> Result<String, Error> {
    let mut env = Environment::new();
    env.set_trim_blocks(true);
    env.set_lstrip_blocks(true);
    env.add_global("style", Value::from_safe_string(include_str!("style.css").to_owned()));
    env.add_filter("line", |text: Option<&str>| on_one_line(text.unwrap_or_default()));
    env.add_filter("percent", |percent: Option<f64>| match percent {
        Some(percent) => format!("{percent:.1}%"),
        None => "–".to_owned(),
    });
    env.add_filter("day", |day: &str| {
        day.parse()
            .map_or_else(|_| day.into(), |day: NaiveDate| day.format("%-d %b %Y").to_string())
    });
    env.render_named_str(name, source, context)
}
