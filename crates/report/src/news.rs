//! A push as a mail. A digest's text has room for a few lines, and the mail lists every change.

use attendrix_rules::Instant;
use attendrix_rules::news::{Kind, Verb};
use attendrix_rules::push::vars::Clock;
use attendrix_rules::text::cut;
use attendrix_rules::zone::Zone;
use chrono::{Datelike, NaiveDateTime, TimeDelta, Utc};
use minijinja::context;
use serde::{Deserialize, Serialize};

use crate::documents::render;
use crate::{Error, on_one_line};

/// What a mail has beside its push's words: `attendrix_impl.news_mail()`.
#[derive(Deserialize)]
pub struct NewsFacts {
    unsubscribe_url: String,
    time_zone: Option<String>,
    time_format: Option<String>,
    /// In order of time.
    changes: Vec<Change>,
}

/// The same in the student's own time. Only a worker's main thread may ask a zone, and any thread
/// may write this.
pub struct NewsMail {
    pub unsubscribe_url: String,
    /// None if the mail tells of no change, and so of no time.
    zone: Option<&'static str>,
    rows: Vec<Row>,
}

/// A row of `attendrix.notification_changes`.
#[derive(Deserialize)]
struct Change {
    change: Verb,
    kind: Kind,
    course_name: Option<String>,
    title: Option<String>,
    old_starts_at: Option<Instant>,
    old_ends_at: Option<Instant>,
    old_venue: Option<String>,
    old_teacher_name: Option<String>,
    starts_at: Option<Instant>,
    ends_at: Option<Instant>,
    venue: Option<String>,
    teacher_name: Option<String>,
    reassigned: bool,
}

#[derive(Serialize)]
struct Row {
    verb: &'static str,
    name: String,
    was: String,
    now: String,
}

pub struct Written {
    pub subject: String,
    pub text: String,
    pub html: String,
}

impl NewsMail {
    pub fn write(&self, title: &str, body: &str, link: Option<&str>) -> Result<Written, Error> {
        let subject = if title.is_empty() { cut(&on_one_line(body), 80) } else { title.into() };
        let context = context! {
            subject, title,
            paragraphs => body.lines().collect::<Vec<_>>(),
            rows => self.rows,
            zone => self.zone,
            // Mail programs follow no link into an app.
            link => link.filter(|link| link.starts_with("https://")),
            unsubscribe_url => self.unsubscribe_url,
        };
        Ok(Written {
            text: render("news.txt", include_str!("news.txt"), context.clone())?,
            html: render("news.html", include_str!("news.html"), context)?,
            subject,
        })
    }
}

impl NewsFacts {
    pub fn in_local_time(self, default_zone: Zone) -> NewsMail {
        let zone = default_zone.unless_named(self.time_zone.as_deref());
        // The push's own words say all there is of a lone change.
        let listed = self.changes.iter().filter(|_| self.changes.len() > 1);
        let rows = listed.map(|change| self.row(change, zone)).collect();
        let zone = self.changes.first().map(|_| zone.name());
        NewsMail { unsubscribe_url: self.unsubscribe_url, zone, rows }
    }

    fn row(&self, one: &Change, zone: Zone) -> Row {
        let is_handed_over = one.change == Verb::Moved && one.old_teacher_name != one.teacher_name;
        let side = |start, end, venue: &Option<String>, teacher: &Option<String>| {
            let teacher = teacher.as_ref().filter(|_| is_handed_over);
            let parts = [
                self.span(one.kind, start, end, zone),
                venue.clone(),
                teacher.map(|name| format!("with {name}")),
            ];
            on_one_line(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
        };
        let name = match (&one.title, &one.course_name) {
            (Some(title), Some(course)) => format!("{title} ({course})"),
            (title, course) => title.clone().or(course.clone()).unwrap_or_default(),
        };
        Row {
            verb: match (one.change, one.kind) {
                (Verb::Cancelled, Kind::Task) => "Withdrawn",
                (Verb::Cancelled, _) if one.reassigned => "No longer yours",
                (Verb::Cancelled, _) => "Cancelled",
                (Verb::Moved, _)
                    if (one.old_starts_at, &one.old_venue) == (one.starts_at, &one.venue) =>
                {
                    "Changed"
                }
                (Verb::Moved, _) => "Moved",
                (Verb::Added, _) => "New",
                (Verb::Restored, _) => "Back on",
            },
            name: on_one_line(&name),
            was: side(one.old_starts_at, one.old_ends_at, &one.old_venue, &one.old_teacher_name),
            now: side(one.starts_at, one.ends_at, &one.venue, &one.teacher_name),
        }
    }

    /// Such as `Mon 11 Jan, 9:00 AM to 9:50 AM`.
    fn span(
        &self,
        kind: Kind,
        start: Option<Instant>,
        end: Option<Instant>,
        zone: Zone,
    ) -> Option<String> {
        let this_year = zone.local(Utc::now()).year();
        let day = |at: NaiveDateTime| {
            at.format(if at.year() == this_year { "%a %-d %b" } else { "%a %-d %b %Y" }).to_string()
        };
        let clock = Clock::of(zone, self.time_format.as_deref());
        let time = |at: NaiveDateTime| at.format(clock.pattern());
        if kind == Kind::AcademicEvent {
            // It runs between midnights UTC, and has the same days in every zone.
            let [first, last] = [start?, end? - TimeDelta::days(1)].map(|at| day(at.naive_utc()));
            return Some(if first == last { first } else { format!("{first} to {last}") });
        }
        let start = zone.local(start?);
        let from = format!("{}, {}", day(start), time(start));
        Some(match end.map(|end| zone.local(end)) {
            _ if kind == Kind::Task => format!("due {from}"),
            Some(end) if end.date() == start.date() => format!("{from} to {}", time(end)),
            Some(end) => format!("{from} to {}, {}", day(end), time(end)),
            None => from,
        })
    }
}
