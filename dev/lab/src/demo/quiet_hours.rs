//! A push that can wait does, until a student's quiet hours end.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::wait::{PATIENCE, until};
use uuid::Uuid;

use super::{Demo, door, show};

pub fn hold(demo: &mut Demo) -> Result<()> {
    let sleeper = demo.students[0];
    let (name, tone) = demo.who(sleeper)?;
    show::line(format!("Everyone is awake but {name}, whose quiet hours end in six seconds.\n"));
    let morning: SystemTime = demo
        .db
        .query_one(
            "WITH changed AS (
                 UPDATE user_preferences
                 SET quiet_hours_enabled = user_id = $1,
                     quiet_hours_start = (morning - interval '8 hours') AT TIME ZONE timezone,
                     quiet_hours_end = morning AT TIME ZONE timezone
                 FROM date_trunc('second', now() + interval '6.5 seconds') morning RETURNING morning)
             SELECT max(morning) FROM changed",
            &[&sleeper],
        )?
        .get(0);
    demo.sql(
        "INSERT INTO tasks (course_code, semester_id, task_type, title, due_date)\n\
         SELECT 'CS205', semester_id, 'assignment', 'Query plans', now() + '5 days' FROM batches;",
    )?;
    let task: Uuid =
        demo.db.query_one("SELECT task_id FROM tasks WHERE title = 'Query plans'", &[])?.get(0);
    door::release(demo)?;

    let statement = format!(
        "SELECT outcome, reason FROM attendrix.explain_notifications('{sleeper}')\n\
         WHERE notification_type = 'task_published';"
    );
    let answer = demo.db.query_one(&statement, &[])?;
    let (outcome, reason): (String, String) = (answer.get(0), answer.get(1));
    let told = demo.students.iter().filter(|&&student| demo.pushes(student, task).len() == 1);
    let told = told.count();
    ensure!(told == demo.students.len() - 1, "{told} students were told at once");
    ensure!(outcome == "held" && reason.contains("quiet hours"), "{name}'s push: {reason}");
    show::line(format!("{told} students are told at once. Why not {name}?\n"));
    show::sql(&statement);
    show::line(format!("  {reason}\n"));

    until("the quiet hours end", PATIENCE, || Ok(!demo.pushes(sleeper, task).is_empty()))?;
    demo.wait_until_idle()?;
    let pushes = demo.pushes(sleeper, task);
    ensure!(pushes.len() == 1, "{name} got {pushes:?}");
    let delay = pushes[0].arrived.duration_since(morning).context("it came in quiet hours")?;
    show::line(format!("{} ms after they end:", delay.as_millis()));
    show::push(&name, &tone, &pushes[0]);
    println!();
    show::checked("the push was held through quiet hours, and then sent once");
    Ok(())
}
