//! The template variables of news. `docs/templates.md` lists them.

use serde_json::{Value, json};

use super::{Item, Kind, News, Stance};
use crate::Instant;
use crate::push::vars::Vars;

/// A digest names this many of its changes.
const NAMED: usize = 3;

/// The stance whose course, time and place the news is worded by.
pub fn subject<'a>(item: &'a Item, news: News<'a>) -> &'a Stance {
    match news {
        News::Off(told) => told,
        _ => &item.now,
    }
}

pub fn of_one(item: &Item, news: News<'_>, now: Instant) -> Vars {
    let stance = subject(item, news);
    let is_class = item.kind == Kind::Class;
    let start = if item.kind == Kind::Task { "due_at" } else { "start_at" };
    let is_off = matches!(news, News::Off(_));
    let mut vars = object(json!({
        if is_class { "class_id" } else { "task_id" }: item.app_id,
        if is_class { "cancelled" } else { "withdrawn" }: is_off,
        start: stance.starts_at,
        "end_at": stance.ends_at,
        "venue": stance.venue,
        "course_name": stance.course_name,
        "course_code": stance.course_code,
        "task_title": item.title,
        "task_type": item.task_type,
        "is_exam": item.kind == Kind::Exam,
        "reason": item.reason.as_ref().filter(|_| is_off),
        "minutes": stance.starts_at.map(|at| ((at - now).num_seconds() + 59).max(60) / 60),
        "restored": news == News::Back,
        "added": news == News::Added,
    }));
    if let News::Moved(old) = news
        && !old.is_vague
    {
        let length = |stance: &Stance| Some(stance.ends_at? - stance.starts_at?);
        vars.extend(object(json!({
            format!("old_{start}"): old.starts_at,
            "old_end_at": old.ends_at,
            "old_venue": old.venue,
            "time_changed": old.starts_at != stance.starts_at,
            "length_changed": length(old).zip(length(stance)).is_some_and(|(old, new)| old != new),
            "venue_changed": old.place != stance.place,
        })));
    }
    vars
}

/// `all` is in order of time. A template that knows no digest still tells of the soonest.
pub fn of_many(all: &[(&Item, News<'_>)], now: Instant) -> Vars {
    let classes = |which: fn(&News<'_>) -> bool| {
        all.iter().filter(|(item, news)| item.kind == Kind::Class && which(news)).count()
    };
    let named: Vec<Vars> =
        all.iter().take(NAMED).map(|(item, news)| of_one(item, *news, now)).collect();
    let mut vars = named.first().cloned().unwrap_or_default();
    vars.extend(object(json!({
        "count": all.len(),
        "cancelled": classes(|news| matches!(news, News::Off(_))),
        "moved": classes(|news| matches!(news, News::Moved(_))),
        "restored": classes(|news| *news == News::Back),
        "added": classes(|news| *news == News::Added),
        "tasks": all.len() - classes(|_| true),
        "more": all.len() - named.len(),
        "changes": named,
    })));
    vars
}

fn object(value: Value) -> Vars {
    if let Value::Object(fields) = value { fields } else { Vars::new() }
}
