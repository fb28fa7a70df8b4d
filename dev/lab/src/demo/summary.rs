//! Last quarter's attendance is summarised, once.

use std::fs;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use attendrix_sandbox::wait::{PATIENCE, until};
use attendrix_sandbox::workspace;
use chrono::{DateTime, Timelike, Utc};
use chrono_tz::Tz;
use uuid::Uuid;

use super::{Demo, door, show};

/// The hours in which a summary is announced.
const DAY: Range<u32> = 8..21;

pub fn last_quarter(demo: &mut Demo) -> Result<()> {
    let last =
        "SELECT period_key FROM attendrix.summary_period('quarterly', now(), 'Asia/Kolkata')";
    let quarter: String = demo.db.query_one(last, &[])?.get(0);
    demo.db.batch_execute(&fs::read_to_string(workspace::root().join("example/history.sql"))?)?;
    show::line("example/history.sql adds two past quarters of classes and absences.\n");
    door::release(demo)?;

    let run = format!(
        "SELECT outcome FROM attendrix.execute_summary_job('quarterly', NULL, '{quarter}');"
    );
    demo.sql(&format!(
        "SELECT attendrix.enable_summaries();  -- from now on, each period is run as it ends\n{run}"
    ))?;
    demo.wait_until_idle()?;

    let student = show_figures(demo, &quarter)?;
    let repeated: String = demo.db.query_one(&run, &[])?.get(0);
    ensure!(repeated == "already_done", "a second call gave {repeated}");
    show_push(demo, student, &quarter)?;
    check_figures(demo, &quarter)?;
    show::checked("each student has one push, and a second call answers already_done");
    Ok(())
}

/// Shows the summary of the student who missed most, and returns them.
fn show_figures(demo: &mut Demo, quarter: &str) -> Result<Uuid> {
    let lowest =
        "SELECT user_id FROM attendrix.summaries WHERE period_key = $1 AND audience = 'student'
                  ORDER BY percent, user_id LIMIT 1";
    let student: Uuid = demo.db.query_one(lowest, &[&quarter])?.get(0);
    show::line(format!("{}'s summary of {quarter}:", demo.who(student)?.0));
    let lines = "SELECT format('  %-16s %2s of %s  %5s%%  %s points%s', course_name, attended, held, percent,
                               to_char(change, 'S990.0'), CASE WHEN below_target THEN '  below target' END)
                 FROM attendrix.summary_courses WHERE (user_id, period_key) = ($1, $2) ORDER BY course_name";
    for row in demo.db.query(lines, &[&student, &quarter])? {
        show::line(row.get::<_, &str>(0));
    }
    let below = "SELECT count(DISTINCT student_id) FROM attendrix.summary_below_target WHERE period_key = $1";
    let below: i64 = demo.db.query_one(below, &[&quarter])?.get(0);
    show::line(format!("The coordinator's lists {below} students who are below a target.\n"));
    Ok(student)
}

/// By day every student must have their push; by night it must be waiting for the morning.
fn show_push(demo: &mut Demo, shown: Uuid, quarter: &str) -> Result<()> {
    let run = "SELECT time_zone, started_at, finished_at FROM attendrix.summary_runs WHERE period_key = $1";
    let run = demo.db.query_one(run, &[&quarter])?;
    let zone: Tz = run.get::<_, &str>(0).parse().map_err(|why| anyhow!("{why}"))?;
    let local = |at: std::time::SystemTime| DateTime::<Utc>::from(at).with_timezone(&zone);
    // A run that straddles dawn or dusk may go either way.
    let by_day = [1, 2].map(|column| DAY.contains(&local(run.get(column)).hour()));

    let waiting = "SELECT at FROM attendrix.explain_notifications($1)
                   WHERE dedup_key = 'summary:' || $2 AND outcome = 'pending' AND at > now()";
    let mut held_until = None;
    for student in demo.students.clone() {
        let mut due = None;
        until("the push is sent or waits for the morning", PATIENCE, || {
            due = demo.db.query_opt(waiting, &[&student, &quarter])?.map(|row| local(row.get(0)));
            Ok(demo.pushes(student, quarter).len() + usize::from(due.is_some()) == 1)
        })?;
        let in_time = match due {
            Some(due) => by_day.contains(&false) && (due.hour(), due.minute()) == (DAY.start, 0),
            None => {
                let arrived = local(demo.pushes(student, quarter)[0].arrived);
                by_day.contains(&true) || DAY.contains(&arrived.hour())
            }
        };
        ensure!(in_time, "student {student}'s push has the wrong time; it waits until {due:?}");
        held_until = if student == shown { due } else { held_until };
    }

    match held_until {
        Some(due) => {
            show::line(format!(
                "It is night in {zone}, so the pushes wait until {}.",
                due.format("%H:%M")
            ));
        }
        None => {
            let (name, tone) = demo.who(shown)?;
            show::line(format!("It is day in {zone}, so the pushes go out at once:"));
            show::push(&name, &tone, &demo.pushes(shown, quarter)[0]);
        }
    }
    println!();
    Ok(())
}

fn check_figures(demo: &mut Demo, quarter: &str) -> Result<()> {
    // Every student takes all the courses that have a past.
    let compared = demo.db.query_one(
        r#"WITH plain AS (
               SELECT u.id AS user_id, course_id, count(*) - count(absence_id) AS attended, count(*) AS held
               FROM users u CROSS JOIN classes c LEFT JOIN absences a ON (a.user_id, a.class_id) = (u.id, c.class_id)
               WHERE role = 'student' AND to_char(scheduled_start AT TIME ZONE 'Asia/Kolkata', 'YYYY-"Q"Q') = $1
               GROUP BY 1, 2)
           SELECT count(*), count(*) FILTER (WHERE (s.attended, s.held, s.below_target)
                                             IS DISTINCT FROM (p.attended, p.held, p.attended < 0.8 * p.held))
           FROM plain p FULL JOIN (SELECT * FROM attendrix.summary_courses WHERE period_key = $1) s USING (user_id, course_id)"#,
        &[&quarter],
    )?;
    let (lines, wrong): (i64, i64) = (compared.get(0), compared.get(1));
    ensure!(lines > 0 && wrong == 0, "{wrong} of {lines} summary lines differ from a plain count");
    show::checked(format!("all {lines} summary lines equal a plain count of the app's tables"));
    Ok(())
}
