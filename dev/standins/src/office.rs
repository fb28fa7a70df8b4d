//! The timetable office on the page. The stand-ins know no database, so whoever has one plays it.

use chrono::{DateTime, Datelike, NaiveDateTime, Utc};
use chrono_tz::Tz;
use uuid::Uuid;

use crate::http::Params;

/// Its methods may block. An error is shown on the page.
pub trait Office: Send + Sync {
    /// Each student's id and name.
    fn students(&self) -> Result<Vec<(String, String)>, String>;
    fn desk(
        &self,
        student: Option<Uuid>,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Result<Desk, String>;
    fn carry_out(&self, order: &Order) -> Result<(), String>;
}

/// What the office sees, with one student and one week in mind.
pub struct Desk {
    /// As the app has them, published or not.
    pub classes: Vec<Class>,
    pub is_held: bool,
    /// The soonest few.
    pub pending: Vec<Pending>,
    pub pending_count: i64,
    /// The title and body of the push that a release would give the student.
    pub preview: Option<(String, String)>,
    /// Why published news has not left for the student's phone, and when it will.
    pub delayed_push: Option<(String, DateTime<Utc>)>,
    /// A change has just left, and the workers are not done with it.
    pub is_delivering: bool,
}

pub struct Class {
    pub id: Uuid,
    pub course: String,
    pub start: DateTime<Utc>,
    pub venue: Option<String>,
    pub is_cancelled: bool,
}

pub struct Pending {
    /// The course, task or event; for seats, the student.
    pub name: String,
    pub is_seat: bool,
    pub change: String,
    /// As in `attendrix.pending_changes`.
    pub why: String,
    /// Its start and room; for seats, no start, and the courses with their groups.
    pub before: (Option<DateTime<Utc>>, Option<String>),
    pub after: (Option<DateTime<Utc>>, Option<String>),
    pub students: i64,
    pub publishes_at: Option<DateTime<Utc>>,
}

pub enum Order {
    Move(Move),
    /// Empty the table, then load it again under new ids, with this one difference.
    Reload(Move),
    Cancel(Uuid),
    Restore(Uuid),
    Hold,
    Release {
        announce: bool,
    },
}

/// The class keeps its length.
pub struct Move {
    pub class: Uuid,
    pub start: DateTime<Utc>,
    pub venue: Option<String>,
}

impl Order {
    /// From one of the page's forms.
    pub(crate) fn parse(form: &Params, zone: Tz) -> Result<Self, String> {
        let field = |name| form.get(name).unwrap_or_default().trim();
        let class = || {
            let id = field("class");
            id.parse().map_err(|_| format!("{id:?} is not a class's id"))
        };
        let moved = || -> Result<Move, String> {
            let venue = Some(field("room").to_owned()).filter(|room| !room.is_empty());
            Ok(Move { class: class()?, start: instant(field("start"), zone)?, venue })
        };
        Ok(match field("order") {
            "move" => Self::Move(moved()?),
            "reload" => Self::Reload(moved()?),
            "cancel" => Self::Cancel(class()?),
            "restore" => Self::Restore(class()?),
            "hold" => Self::Hold,
            "release" => Self::Release { announce: true },
            "release_silently" => Self::Release { announce: false },
            other => return Err(format!("{other:?} is not something that the office does")),
        })
    }
}

/// How a browser writes a local time.
pub(crate) const LOCAL_TIME: &str = "%Y-%m-%dT%H:%M";

fn instant(text: &str, zone: Tz) -> Result<DateTime<Utc>, String> {
    let local = NaiveDateTime::parse_from_str(text, LOCAL_TIME)
        .ok()
        .filter(|local| (1..=9999).contains(&local.year()))
        .ok_or_else(|| format!("{text:?} is not a time such as 2027-01-04T09:00"))?;
    let instant = local.and_local_timezone(zone).single();
    let instant = instant.ok_or_else(|| format!("the clocks of {zone} skip or repeat {text}"))?;
    Ok(instant.to_utc())
}
