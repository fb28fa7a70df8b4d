//! `cargo xtask demo`: the main job, scene by scene, each checked against the timetable.

mod class_changes;
mod first_sync;
mod picture;
mod quiet_hours;
mod reload;
mod reminder;
mod show;
mod summary;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Options, Sandbox, oracle, queues};
use attendrix_standins::Push;
use postgres::Client;
use uuid::Uuid;
use xtask::prepare;

type Scene = fn(&mut Demo) -> Result<()>;

/// In order; each finds the database as the one before left it.
const SCENES: &[(&str, Scene)] = &[
    ("An app with a timetable installs attendrix", first_sync::install),
    ("The students connect Google Calendar", first_sync::connect),
    ("A class is cancelled", class_changes::cancel),
    ("It is back on", class_changes::restore),
    ("It moves to another time and room", class_changes::reschedule),
    ("The whole timetable is loaded again", reload::with_two_differences),
    ("A class is about to begin", reminder::in_four_tones),
    ("A task is published during one student's quiet hours", quiet_hours::hold),
    ("A quarter is summarised", summary::last_quarter),
    ("NASA's picture of the day arrives", picture::fetch),
];

const LIFTED: [&str; 2] = ["attendrix.push_cap", "attendrix.change_window"];

struct Demo<'a> {
    sandbox: &'a Sandbox,
    db: Client,
    students: Vec<Uuid>,
}

pub fn run(pg_config: Option<&Path>, build: &prepare::Build) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    let prefix = prepare::stage(&pg, &build.extension(&pg)?)?;
    let settings = LIFTED.map(|name| (name.to_owned(), "0".to_owned())).into();
    let sandbox = Sandbox::start(&prefix, &Options { settings, ..Options::default() })?;
    println!("\nA private server is running. Local stand-ins play Google, OneSignal and NASA.");
    println!("A week's news comes in seconds here, so the cap and the wait in a burst are lifted.");

    play(&sandbox).inspect_err(|_| {
        eprintln!("\nThe end of the server's log:\n{}\n", sandbox.server.log_tail(30));
    })?;
    println!("\nThat is all, and nothing is left behind. To try your own changes: cargo xtask up");
    Ok(())
}

fn play(sandbox: &Sandbox) -> Result<()> {
    let mut demo = Demo { sandbox, db: sandbox.server.connect()?, students: Vec::new() };
    for (number, (title, scene)) in (1..).zip(SCENES) {
        show::heading(number, title);
        scene(&mut demo)?;
    }
    let problems = [sandbox.standins.violations(), sandbox.server.crashes()].concat();
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

impl Demo<'_> {
    /// Shows a statement and runs it.
    fn sql(&mut self, statement: &str) -> Result<()> {
        show::sql(statement);
        Ok(self.db.batch_execute(statement)?)
    }

    fn wait_until_idle(&mut self) -> Result<()> {
        queues::wait_until_idle(&mut self.db, PATIENCE)
    }

    fn check_calendars(&mut self) -> Result<()> {
        oracle::check_calendars(&mut self.db, &self.sandbox.standins, &self.students)?;
        show::checked(format!(
            "all {} calendars hold the timetable's classes",
            self.students.len()
        ));
        Ok(())
    }

    /// What a student got about one thing. The cron jobs are live, so other pushes come and go.
    fn pushes(&self, student: Uuid, about: impl ToString) -> Vec<Arc<Push>> {
        let mut pushes = self.sandbox.standins.onesignal().deliveries(student);
        pushes.retain(|push| push.data["id"] == about.to_string());
        pushes
    }

    /// A student's first name and tone.
    fn who(&mut self, student: Uuid) -> Result<(String, String)> {
        let row = self.db.query_one(
            "SELECT split_part(full_name, ' ', 1), action_tone
             FROM users JOIN user_preferences ON user_id = id WHERE id = $1",
            &[&student],
        )?;
        Ok((row.get(0), row.get(1)))
    }
}
