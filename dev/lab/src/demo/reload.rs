//! The office empties the table and loads its sheet again, and only the differences are news.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use attendrix_sandbox::oracle;
use uuid::Uuid;

use super::{Demo, door, show};

pub fn with_two_differences(demo: &mut Demo) -> Result<()> {
    let (moved, dropped) =
        (first(demo, "lab_group = 'L2'")?, first(demo, "course_id = 'HS210_E'")?);
    let of_moved = oracle::attendees(&mut demo.db, moved)?;
    let of_dropped = oracle::attendees(&mut demo.db, dropped)?;
    let rows = write_sheet(demo, moved, dropped)?;
    show::line(format!(
        "The sheet has {rows} classes, all under new ids. A lab of {} students is two hours later,",
        of_moved.len()
    ));
    show::line(format!("and a class of {} is left out.\n", of_dropped.len()));

    let standins = &demo.sandbox.standins;
    let (began, writes_before) = (SystemTime::now(), standins.counts().google.writes);
    let writes = || standins.counts().google.writes - writes_before;

    demo.sql("TRUNCATE classes CASCADE;")?;
    demo.wait_until_idle()?;
    let accident = "SELECT FROM attendrix.pending_changes WHERE why = 'accident'";
    let vanished = demo.db.query(accident, &[])?.len();
    ensure!(vanished as u64 == rows + 1, "{vanished} classes wait, of {}", rows + 1);
    show::line(format!(
        "{vanished} classes have vanished. That looks like an accident, and waits two minutes.\n"
    ));

    demo.sql("INSERT INTO classes SELECT * FROM sheet;")?;
    demo.wait_until_idle()?;
    door::show_settling(demo, &[("moved", of_moved.len()), ("removed", of_dropped.len())])?;
    door::require_no_news(demo, began)?;
    ensure!(writes() == 0, "{} writes left early", writes());

    door::release(demo)?;
    let mut shown = BTreeSet::new();
    for student in demo.students.clone() {
        let concerns = (of_moved.contains(&student), of_dropped.contains(&student));
        let due = match concerns {
            (true, true) => Some("timetable_changed"),
            (true, false) => Some("class_rescheduled"),
            (false, true) => Some("class_cancelled"),
            (false, false) => None,
        };
        let pushes = demo.news(student, began);
        ensure!(
            pushes.iter().filter_map(|push| push.data["type"].as_str()).eq(due),
            "student {student} was due {due:?}, but got {pushes:?}"
        );
        if due.is_some() && shown.insert(concerns) {
            let (name, tone) = demo.who(student)?;
            show::push(&name, &tone, &pushes[0]);
        }
    }
    println!();
    let (told, events) = (of_moved.union(&of_dropped).count(), of_moved.len() + of_dropped.len());
    ensure!(writes() == events as u64, "Google received {} changes, not {events}", writes());
    show::checked(format!(
        "the {told} students of those classes got one push each, and nobody else"
    ));
    show::checked(format!("Google received {events} changes, one for each event of those two"));
    demo.check_calendars()
}

fn first(demo: &mut Demo, condition: &str) -> Result<Uuid> {
    let query =
        format!("SELECT class_id FROM classes WHERE {condition} ORDER BY scheduled_start LIMIT 1");
    Ok(demo.db.query_one(&query, &[])?.get(0))
}

/// Returns how many rows it has.
fn write_sheet(demo: &mut Demo, moved: Uuid, dropped: Uuid) -> Result<u64> {
    demo.db.batch_execute(&format!(
        "CREATE TEMP TABLE sheet AS SELECT * FROM classes WHERE class_id <> '{dropped}';
         UPDATE sheet
         SET scheduled_start = scheduled_start + '2 hours', scheduled_end = scheduled_end + '2 hours'
         WHERE class_id = '{moved}'"
    ))?;
    Ok(demo.db.execute("UPDATE sheet SET class_id = gen_random_uuid()", &[])?)
}
