//! A report as a page and as the two bodies of a mail.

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
        render("report.html", include_str!("report.html"), context! { report => self, csv_url })
    }

    /// The page without its chart, since few mail programs draw SVG.
    pub fn mail_html(&self, cover: &Cover<'_>) -> Result<String, Error> {
        render("report.html", include_str!("report.html"), self.under(cover))
    }

    pub fn mail_text(&self, cover: &Cover<'_>) -> Result<String, Error> {
        render("report.txt", include_str!("report.txt"), self.under(cover))
    }

    fn under(&self, cover: &Cover<'_>) -> Value {
        context! { report => self, mail => cover, most_lines => LINES_IN_A_MAIL }
    }
}

/// A page with one thing to say, and perhaps a button that posts to its own address.
pub fn notice(title: &str, text: &str, button: Option<&str>) -> Result<String, Error> {
    render("notice.html", include_str!("notice.html"), context! { title, text, button })
}

/// A name that ends in `.html` switches escaping on.
fn render(name: &str, source: &str, context: Value) -> Result<String, Error> {
    let mut env = Environment::new();
    env.set_trim_blocks(true);
    env.set_lstrip_blocks(true);
    env.add_global("style", Value::from_safe_string(include_str!("style.css").to_owned()));
    env.add_filter("line", |text: Option<&str>| on_one_line(text.unwrap_or_default()));
    env.add_filter("percent", |percent: Option<f64>| match percent {
        Some(percent) => format!("{percent:.1}%"),
        None => "–".to_owned(),
    });
    env.render_named_str(name, source, context)
}
