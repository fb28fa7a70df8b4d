//! An office moves a class by adding a row and deleting the old one, and students hear one move.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use attendrix_sandbox::oracle;
use uuid::Uuid;

use super::{Demo, door, show};

pub fn new_row_first(demo: &mut Demo) -> Result<()> {
    let next = "SELECT class_id FROM classes WHERE course_id = 'MA202_A' ORDER BY scheduled_start";
    let old: Uuid = demo.db.query_one(&format!("{next} LIMIT 1"), &[])?.get(0);
    let attendees = oracle::attendees(&mut demo.db, old)?;
    ensure!(!attendees.is_empty(), "nobody attends class {old}");

    let began = SystemTime::now();
    demo.edit(&format!(
        "INSERT INTO classes (course_id, batch_id, semester_id, venue, scheduled_start, scheduled_end)\n\
         SELECT course_id, batch_id, semester_id, 'Room 310',\n       \
                scheduled_start + '2 hours', scheduled_end + '2 hours'\n\
         FROM classes WHERE class_id = '{old}';"
    ))?;
    demo.wait_until_idle()?;
    door::show_settling(demo, &[("added", attendees.len())])?;
    show::line("So far it looks like a new class. A moment later, in another transaction:\n");
    demo.edit(&format!("DELETE FROM classes WHERE class_id = '{old}';"))?;
    demo.wait_until_idle()?;
    door::require_no_news(demo, began)?;
    door::release(demo)?;

    for &student in &demo.students {
        let pushes = demo.news(student, began);
        let due = attendees.contains(&student).then_some("class_rescheduled");
        ensure!(
            pushes.iter().filter_map(|push| push.data["type"].as_str()).eq(due)
                && pushes.iter().all(|push| push.body.contains("Room 310")),
            "student {student} was due {due:?}, but got {pushes:?}"
        );
    }
    for &student in attendees.iter().take(1) {
        let (name, tone) = demo.who(student)?;
        show::push(&name, &tone, &demo.news(student, began)[0]);
    }
    println!();
    show::checked(format!(
        "its {} students heard one move, and of no new or cancelled class",
        attendees.len()
    ));
    demo.check_calendars()
}
