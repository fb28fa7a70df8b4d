//! One reader's attendance report, as `attendrix.report()` gives it, and the forms that it is
//! written in. The gateway and the job worker share it. It works out no figure of its own.
//! The mails that carry a push or a link to sign in are written here too.

mod documents;
mod news;
mod sign_in;
pub mod spreadsheet;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

pub use documents::{Cover, Error, Next, notice};
pub use news::{NewsFacts, NewsMail};
pub use sign_in::sign_in_mail;

#[derive(Deserialize, Serialize)]
pub struct Report {
    pub period_key: String,
    pub period_name: String,
    pub reader: Option<String>,
    pub reader_number: Option<String>,
    /// The report is of whole batches, not of the reader's own attendance.
    pub is_coordinator: bool,
    /// Reports could be mailed to the reader, and are not.
    pub offers_email: bool,
    pub gets_email: bool,
    pub email_address: Option<String>,
    pub attended: u64,
    pub held: u64,
    pub percent: f64,
    pub batches: Vec<Batch>,
    pub missing_batches: Vec<MissingBatch>,
}

/// A batch of the coordinator's that has no part in the report.
#[derive(Deserialize, Serialize)]
pub struct MissingBatch {
    pub id: String,
    /// It had a run of this period, which gave the reader no figures.
    pub is_counted: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Batch {
    pub id: String,
    pub name: Option<String>,
    pub period_name: String,
    /// Such as `1 Apr 2025 to 30 Jun 2025`.
    pub dates: String,
    pub counted_on: NaiveDate,
    pub previous_name: Option<String>,
    pub attended: u64,
    pub held: u64,
    pub percent: f64,
    pub previous: Option<f64>,
    pub students: u64,
    pub students_below: u64,
    pub courses: Vec<Course>,
    /// Lowest first. Unless the whole report was asked for, only those below their target.
    pub lines: Vec<Line>,
}

/// A batch's attendance in a course, or a student's own.
#[derive(Deserialize, Serialize)]
pub struct Course {
    pub id: String,
    pub name: String,
    pub attended: u64,
    pub held: u64,
    /// None if every class was cancelled.
    pub percent: Option<f64>,
    pub previous: Option<f64>,
    /// How many students are below their target: for a student, 0 or 1.
    pub below: u64,
    /// Only a student has these three.
    pub target: Option<i32>,
    pub required: Option<i32>,
    pub left_on: Option<NaiveDate>,
    /// Only a batch has these two.
    pub classes_held: Option<u64>,
    pub classes_cancelled: Option<u64>,
}

/// One student's attendance in one course.
#[derive(Deserialize, Serialize)]
pub struct Line {
    pub student_id: String,
    pub student: Option<String>,
    pub student_number: Option<String>,
    pub course_id: String,
    pub course: String,
    pub attended: u64,
    pub held: u64,
    pub percent: f64,
    pub previous: Option<f64>,
    pub target: i32,
    pub below_target: bool,
    /// When they left the course, if it went on without them.
    pub left_on: Option<NaiveDate>,
}

/// A name with a line break in it must not pass for a row of its own.
fn on_one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
