//! `cargo xtask demo`: the main job, scene by scene, each checked against the timetable.

mod channels;
mod class_changes;
mod door;
mod first_sync;
mod hosted;
mod picture;
mod quiet_hours;
mod reload;
mod reminder;
mod replacement;
mod report;
mod show;
mod summary;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Gateway, Options, Profile, Sandbox, Source, oracle, queues, source};
use attendrix_standins::Push;
use postgres::Client;
use uuid::Uuid;
use xtask::lab::SandboxArgs;
use xtask::prepare;

type Scene = fn(&mut Demo) -> Result<()>;

/// In order; each finds the database as the one before left it.
const SCENES: &[(&str, Scene)] = &[
    ("An app with a timetable installs attendrix", first_sync::install),
    ("The students connect Google Calendar", first_sync::connect),
    ("A class is cancelled", class_changes::cancel),
    ("It is back on", class_changes::restore),
    ("It moves to another time and room", class_changes::reschedule),
    ("A class is replaced by another row", replacement::new_row_first),
    ("The whole timetable is loaded again", reload::with_two_differences),
    ("A class is about to begin", reminder::in_four_tones),
    ("A task is published during one student's quiet hours", quiet_hours::hold),
    ("NASA's picture of the day arrives", picture::fetch),
    ("A quarter is summarised", summary::last_quarter),
    ("Its reports are delivered", report::deliver),
    ("Students without the app hear of a change too", channels::reach_everyone),
];

const NEWS: [&str; 4] =
    ["class_cancelled", "class_rescheduled", "extra_class_added", "timetable_changed"];

struct Demo<'a> {
    sandbox: &'a Sandbox,
    source: Option<&'a Source>,
    /// Where attendrix is, and where the app's tables are.
    db: Client,
    app: Client,
    students: Vec<Uuid>,
}

pub fn run(pg_config: Option<&Path>, args: &SandboxArgs) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    let prefix = prepare::stage(&pg, &args.build.extension(&pg)?)?;
    prepare::programs(Profile::Dev)?;
    let settings = vec![("attendrix.push_cap".to_owned(), "0".to_owned())];
    let sandbox = Sandbox::start(&prefix, &Options { settings, ..Options::default() })?;
    let source = args.hosted.then(|| Source::start(&prefix, true)).transpose()?;
    println!("\nA private server is running. Local stand-ins play Google, the channels and NASA.");
    println!("A week's news comes in seconds here, so the cap on pushes is lifted.");

    play(&sandbox, source.as_ref()).inspect_err(|_| {
        eprintln!("\nThe end of the server's log:\n{}\n", sandbox.server.log_tail(30));
    })?;
    println!("\nThat is all, and nothing is left running. To try your own changes: cargo xtask up");
    Ok(())
}

fn play(sandbox: &Sandbox, source: Option<&Source>) -> Result<()> {
    let gateway = Gateway::start(&sandbox.server, &[])?;
    sandbox.deliver_reports(&gateway)?;
    let app = source.map_or_else(|| sandbox.server.connect(), Source::connect)?;
    let mut demo =
        Demo { sandbox, source, db: sandbox.server.connect()?, app, students: Vec::new() };
    for (number, (title, scene)) in
        (1..).zip(if source.is_some() { hosted::SCENES } else { SCENES })
    {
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

    /// The same for a statement of the app's.
    fn edit(&mut self, statement: &str) -> Result<()> {
        show::sql(statement);
        Ok(self.app.batch_execute(statement)?)
    }

    fn wait_until_idle(&mut self) -> Result<()> {
        match self.source {
            Some(_) => source::wait_until_idle(&mut self.db, PATIENCE),
            None => queues::wait_until_idle(&mut self.db, PATIENCE),
        }
    }

    fn check_calendars(&mut self) -> Result<()> {
        let Self { app, db, sandbox, students, .. } = self;
        let found = oracle::differences_from_source(app, db, &sandbox.standins, students)?;
        ensure!(found.is_empty(), "the calendars differ from the timetable:\n{}", found.join("\n"));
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

    /// The news of the timetable that a student has got since then.
    fn news(&self, student: Uuid, since: SystemTime) -> Vec<Arc<Push>> {
        let mut pushes = self.sandbox.standins.onesignal().deliveries(student);
        pushes.retain(|push| {
            push.arrived >= since && NEWS.iter().any(|kind| push.data["type"] == *kind)
        });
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
