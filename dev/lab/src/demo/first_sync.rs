//! From an empty database to full calendars.

use std::time::Instant;

use anyhow::Result;
use attendrix_sandbox::wait::{PATIENCE, until};
use attendrix_sandbox::{example, oracle, queues};
use chrono::Utc;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Demo, show};

pub fn install(demo: &mut Demo) -> Result<()> {
    example::create_tables(&mut demo.db)?;
    example::load_timetable(&mut demo.db)?;
    demo.students = oracle::students(&mut demo.db)?;
    let classes: i64 = demo.db.query_one("SELECT count(*) FROM classes", &[])?.get(0);
    show::line(format!(
        "example/timetable.sql has {} students and {classes} classes.\n",
        demo.students.len()
    ));
    demo.sql("CREATE EXTENSION attendrix;\nSELECT attendrix.setup();")?;

    until("the three workers run", PATIENCE, || {
        let workers = "SELECT FROM pg_stat_activity WHERE backend_type LIKE 'attendrix % worker'";
        Ok(demo.db.query(workers, &[])?.len() >= 3)
    })?;
    show::checked("the calendar, notify and job workers are running inside Postgres");
    Ok(())
}

pub fn connect(demo: &mut Demo) -> Result<()> {
    let standins = &demo.sandbox.standins;
    let timetable = oracle::timetable(&mut demo.db, &demo.students, Utc::now())?;
    let expected = timetable.values().map(|classes| classes.len() as u64).sum();

    let start = Instant::now();
    demo.sql(
        "SELECT attendrix.import_google_connection(id, id || '@example.com', 'ok-' || id)\n\
         FROM users WHERE role = 'student';",
    )?;
    let bar = ProgressBar::new(expected)
        .with_style(ProgressStyle::with_template("   {bar:40.green} {pos}/{len} events")?);
    until("the calendars are full", PATIENCE, || {
        bar.set_position(standins.counts().google.events.min(expected));
        Ok(queues::outstanding(&mut demo.db)? == 0)
    })?;
    bar.finish_and_clear();

    let google = standins.counts().google;
    show::line(format!(
        "Google received {} events for {} calendars, in {} batch requests and {:.1?}.\n",
        google.events,
        google.calendars,
        google.batch_requests,
        start.elapsed()
    ));
    let student = demo.students[0];
    show::line(format!("{}'s calendar begins:", demo.who(student)?.0));
    for event in standins.google().account(example::refresh_token(student)).events().iter().take(5)
    {
        show::line(format!("  {}", show::event(event)));
    }
    println!();
    demo.check_calendars()
}
