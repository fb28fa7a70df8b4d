//! The example app, connecting its students, and the example college.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use chrono::{Datelike, Days, NaiveDate, Utc};
use postgres::Client;
use uuid::Uuid;

use crate::command::output;
use crate::{Profile, Server, workspace};

/// Of the real semester, with 525 students.
pub const LARGEST_CLASS: Uuid = uuid::uuid!("459c417b-f47a-1294-ae54-ebdeb657e952");

/// The member of the example college's office.
pub const OFFICE: &str = "office@example.edu";

/// Imports the sheets in a folder, for twelve weeks from this Monday, and opens the office.
pub fn import_college(server: &Server, folder: &Path, monday: NaiveDate) -> Result<()> {
    let mut import = server.attendrix(Profile::Dev);
    import.args(["import", "--timetable=timetable.csv", "--people=people.csv"]).current_dir(folder);
    let term = format!("--term={monday}..{}", monday + Days::new(12 * 7 - 1));
    output(import.args([&term, "--time-zone=Europe/London"]))?;
    server.connect()?.execute("INSERT INTO attendrix.office_members VALUES ($1)", &[&OFFICE])?;
    Ok(())
}

pub fn create_tables(db: &mut Client) -> Result<()> {
    run(db, "example/schema.sql")
}

pub fn load_timetable(db: &mut Client) -> Result<()> {
    run(db, "example/timetable.sql")
}

/// Loads the app's own tables and a real semester, which begins on a Monday at least a week away.
pub fn load_semester(mut psql: Command) -> Result<()> {
    let today = Utc::now().date_naive();
    let monday = today + Days::new(14 - u64::from(today.weekday().num_days_from_monday()));
    psql.current_dir(workspace::outside_data().join("timetable"));
    psql.arg(format!("--set=monday={monday}"));
    output(psql.args(["--file=../app/schema.sql", "--file=load.sql", "--command=ANALYZE"]))
        .map(drop)
}

/// The refresh token that names a student's account at the Google stand-in.
pub fn refresh_token(student: Uuid) -> String {
    format!("ok-{student}")
}

/// Under the address that the stand-in gives the account, so that connecting again finds it the same.
pub fn connect_student(db: &mut Client, student: Uuid) -> Result<()> {
    db.query_one(
        "SELECT FROM attendrix.import_google_connection($1, $2 || '@example.com', $2)",
        &[&student, &refresh_token(student)],
    )?;
    Ok(())
}

/// Returns how many students there are.
pub fn connect_everyone(db: &mut Client) -> Result<u64> {
    let connect = "SELECT attendrix.import_google_connection(id, token || '@example.com', token)
                   FROM users, concat('ok-', id) token WHERE role = 'student'";
    Ok(db.execute(connect, &[])?)
}

fn run(db: &mut Client, file: &str) -> Result<()> {
    let sql = fs::read_to_string(workspace::root().join(file))?;
    db.batch_execute(&sql).with_context(|| format!("cannot load {file}"))
}
