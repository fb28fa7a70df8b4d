//! How the demo looks.

use std::fmt::Display;

use attendrix_standins::{Event, Push};
use chrono_tz::Asia::Kolkata;
use console::style;

pub fn heading(number: u32, title: &str) {
    println!("\n{}\n", style(format!("{number}. {title}")).bold());
}

pub fn line(text: impl Display) {
    println!("   {text}");
}

pub fn sql(statement: &str) {
    for (index, text) in statement.lines().enumerate() {
        line(format!(
            "{} {}",
            style(if index == 0 { "=#" } else { "-#" }).dim(),
            style(text).cyan()
        ));
    }
    println!();
}

pub fn checked(what: impl Display) {
    line(format!("{} {what}", style("✓").green()));
}

pub fn push(name: &str, tone: &str, push: &Push) {
    line(format!("  {:<22} {}", format!("{name} ({tone})"), style(&push.title).bold()));
    push.body.lines().for_each(|text| line(format!("  {:<22} {text}", "")));
}

/// An event in the example's time zone.
pub fn event(event: &Event) -> String {
    let (start, end) = (event.start.with_timezone(&Kolkata), event.end.with_timezone(&Kolkata));
    let when = match event.all_day {
        true => format!("{} all day    ", event.start.format("%a %d %b")),
        false => format!("{}-{}", start.format("%a %d %b %H:%M"), end.format("%H:%M")),
    };
    let place = event.location.as_ref().map(|place| format!(", {place}")).unwrap_or_default();
    format!("{when}  {}{place}", event.summary)
}
