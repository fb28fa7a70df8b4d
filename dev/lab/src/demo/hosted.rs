//! The app is on a server that loads no library, and attendrix follows it from a companion.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Shutdown, Source, example, oracle, source};
use uuid::Uuid;

use super::{Demo, Scene, class_changes, door, first_sync, show};

pub const SCENES: &[(&str, Scene)] = &[
    ("A companion follows an app on hosted Postgres", follow),
    ("The students connect Google Calendar", first_sync::connect),
    ("The app's own table shows that they are connected", statuses),
    ("A class is cancelled at the source", class_changes::cancel),
    ("It is back on", class_changes::restore),
    ("The companion is away while the app is migrated", stay_away),
    ("The companion leaves", unfollow),
];

fn hosted<'a>(demo: &Demo<'a>) -> Result<&'a Source> {
    demo.source.context("this scene needs a source")
}

fn count_at_source(demo: &mut Demo, from: &str) -> Result<usize> {
    Ok(demo.app.query(&format!("SELECT FROM {from}"), &[])?.len())
}

fn follow(demo: &mut Demo) -> Result<()> {
    example::create_tables(&mut demo.app)?;
    example::load_timetable(&mut demo.app)?;
    demo.students = oracle::students(&mut demo.app)?;
    show::line("The source has the example's tables, and our role there is no superuser.\n");
    let start = Instant::now();
    demo.sql("CREATE EXTENSION attendrix;")?;
    show::sql("SELECT attendrix.follow(:'SOURCE_URL');");
    demo.db.execute("SELECT attendrix.follow($1)", &[&hosted(demo)?.url()])?;
    source::wait_until_current(&mut demo.db, PATIENCE)?;
    let tables: i64 = demo.db.query_one("SELECT tables_copied FROM attendrix.source", &[])?.get(0);
    show::checked(format!("{tables} tables are mirrored, after {:.1?}", start.elapsed()));
    Ok(())
}

fn statuses(demo: &mut Demo) -> Result<()> {
    demo.wait_until_idle()?;
    let shown = count_at_source(demo, "user_google_integrations WHERE sync_status = 'active'")?;
    ensure!(shown == demo.students.len(), "the source shows only {shown} connections");
    show::checked(format!("user_google_integrations at the source has {shown} active rows"));
    Ok(())
}

fn stay_away(demo: &mut Demo) -> Result<()> {
    let server = &demo.sandbox.server;
    server.stop(Shutdown::Fast)?;
    let lecture = "SELECT class_id FROM classes WHERE scheduled_start > now() + interval '2 days'
                   AND lab_group IS NULL ORDER BY scheduled_start LIMIT 1";
    let class: Uuid = demo.app.query_one(lecture, &[])?.get(0);
    let attendees = oracle::attendees(&mut demo.app, class)?;
    show::line("Meanwhile, at the source:\n");
    demo.edit("ALTER TABLE classes ALTER venue TYPE varchar(80);")?;
    demo.edit(&format!("UPDATE classes SET is_cancelled = true\nWHERE class_id = '{class}';"))?;

    server.start()?;
    demo.db = server.connect()?;
    demo.wait_until_idle()?;
    show::line("The companion came back, and compared its mirrors with the tables.\n");
    door::release(demo)?;
    for &student in &demo.students {
        let (got, due) = (demo.pushes(student, class).len(), attendees.contains(&student));
        ensure!(got == usize::from(due), "student {student} got {got} pushes about the class");
    }
    show::checked(format!("the class's {} students got one push each", attendees.len()));
    demo.check_calendars()
}

fn unfollow(demo: &mut Demo) -> Result<()> {
    demo.sql("SELECT attendrix.unfollow();")?;
    let left = count_at_source(demo, "pg_namespace WHERE nspname ~ 'attendrix'")?;
    ensure!(left == 0, "{left} schemas of ours are left");
    show::checked("the source has nothing of ours");
    Ok(())
}
