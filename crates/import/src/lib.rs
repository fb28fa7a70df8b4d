//! Reads the files that a college keeps its timetable in, and works out what importing them would
//! change. It knows no database and no network: [`plan`] takes the [`College`] as it is stored, and
//! returns it as it should be.
//!
//! Data flows one way: `files` makes rows of text, `header` finds a table in them, `sheets` and
//! `ical` read that with the help of `values`, `merge` applies it, and `review` describes the result.

mod body;
mod college;
pub mod columns;
mod exceptions;
mod files;
mod header;
mod ical;
pub mod limits;
mod memory;
mod merge;
mod problem;
mod review;
mod samples;
mod schedule;
mod sheets;
mod sources;
pub mod stored;
mod table;
mod term;
mod text;
pub mod values;

use attendrix_rules::Instant;
use attendrix_rules::zone::Zone;
use chrono::{NaiveDate, Weekday};
use serde::{Deserialize, Serialize};

pub use college::{Class, College, Course, Holiday, Person, Role, Seat};
pub use columns::{Field, Kind, Mapping};
pub use encoding_rs::Encoding;
pub use memory::Memory;
pub use merge::people::id;
pub use problem::{Problem, Refusal, some_of};
pub use review::{Affected, Change, Clash, Edit, Report, Verb};
pub use samples::Message;
pub use table::{Column, Origin};
pub use term::Term;
pub use text::Text;
pub use values::dates::DateOrder;
pub use values::times::Dial;

use problem::Findings;
use sources::Sources;

pub struct File {
    pub kind: Kind,
    /// As messages name it.
    pub name: String,
    /// Of a workbook, the sheet, or `*` for all. Of a calendar, the group that it is for.
    pub part: Option<String>,
    pub bytes: Vec<u8>,
}

/// The user's word on what a sheet may leave open.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Spelling {
    pub date_order: Option<DateOrder>,
    pub dial: Option<Dial>,
    /// The day that a 1 means.
    pub first_day: Option<Weekday>,
}

/// What is left out is as the last import had it.
#[derive(Default)]
pub struct Request {
    pub files: Vec<File>,
    pub term: Option<Term>,
    /// A day of the week that the sheets call 1, if that is not the term's first.
    pub week_one: Option<NaiveDate>,
    pub zone: Option<Zone>,
    pub mappings: Vec<Mapping>,
    pub spelling: Spelling,
    pub encoding: Option<&'static Encoding>,
    /// Accepts what looks like a mistake.
    pub force: bool,
}

pub struct Plan {
    pub college: College,
    pub report: Report,
}

/// `before` needs no class that began by `now`, unless it was edited by hand.
pub fn plan(request: &Request, before: &College, now: Instant) -> Result<Plan, Refusal> {
    let mut found = Findings::default();
    let (mut memory, zone) = Memory::for_request(request, before, now)?;
    let sources = Sources::open(request, before, &mut memory, &mut found);
    let read = sources.read(&mut memory, before, zone, now, &mut found);
    found.check()?;
    let (college, outcome) = merge::apply(read, before, memory, now, &mut found)?;
    let mut report = review::review(before, &college, outcome, now);
    report.alarms.splice(..0, sources.empty_files());
    if !request.force {
        report.alarms.drain(..).for_each(|why| found.refuse(why));
        found.check()?;
    }
    report.files = sources.origins;
    report.notes = found.notes;
    Ok(Plan { college, report })
}
