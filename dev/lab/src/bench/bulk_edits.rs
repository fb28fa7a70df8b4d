//! Edits of much of a university's timetable at once, with pacing lifted.

use std::time::Instant;

use anyhow::{Result, ensure};
use attendrix_sandbox::queues;

use super::push::{self, Shape, Side};
use super::report::{Rounds, Target};
use super::rig::{FACULTY_STUDENTS, LIMIT, Rig};
use super::university::FACULTIES;
use super::{Bench, process};

const STUDENTS: u32 = FACULTIES * FACULTY_STUDENTS;

pub fn deletion(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_faculties(&bench.prefix, FACULTIES)?;
    // The worker then publishes by itself, and the memory that it takes is seen.
    rig.sandbox.server.set("attendrix.bulk_delay", "0")?;
    rig.sql("CREATE TABLE deleted (LIKE classes)")?;
    let [mut few, mut many] = <[Rounds; 2]>::default();
    let peak = process::peak_private_mb(&rig.pids("attendrix % worker")?, || {
        for _ in 0..bench.args.rounds {
            few.push(delete(&mut rig, 6_000)?);
            many.push(delete(&mut rig, 60_000)?);
        }
        Ok(())
    })?;
    bench.report.figure("µs a class to publish the deletion of 6,000", &few);
    bench.report.figure("µs a class to publish the deletion of 60,000", &many);
    bench.report.key("delete_growth_10x", &[many.over(&few)], Target::AtMost(1.3));
    bench.note_worker_mb("while classes are deleted", peak);
    rig.check_requests()
}

/// Microseconds a class, from the commit until all is published. It takes course after course, so
/// that ten times the classes concern ten times the students.
fn delete(rig: &mut Rig, classes: u32) -> Result<f64> {
    rig.sql("SELECT attendrix.hold_changes()")?;
    rig.sql("INSERT INTO classes TABLE deleted; TRUNCATE deleted")?;
    rig.sql("SELECT attendrix.release_changes(announce => false)")?;
    rig.until_idle()?;
    rig.sql(&format!(
        "INSERT INTO deleted SELECT * FROM classes
         ORDER BY length(course_id), course_id, scheduled_start LIMIT {classes}"
    ))?;
    start_afresh(rig)?;

    rig.sql("BEGIN")?;
    let deleted = rig
        .db
        .execute("DELETE FROM classes WHERE class_id IN (SELECT class_id FROM deleted)", &[])?;
    let start = Instant::now();
    rig.sql("COMMIT")?;
    rig.until("the deletion is published", |rig| {
        let is_published = "SELECT attendrix_impl.due_sources() = '{}'
                                   AND NOT EXISTS (SELECT FROM attendrix_impl.waiting)";
        Ok(rig.db.query_one(is_published, &[])?.get(0))
    })?;
    queues::wait_until_published(&mut rig.db, LIMIT)?;
    let seconds = start.elapsed().as_secs_f64();

    rig.until_idle()?;
    let told = rig.sandbox.standins.onesignal().users().len() as f64;
    let concerned = rig.number(
        "SELECT count(DISTINCT id) FROM users, jsonb_array_elements(enrolled_courses) AS seat
         WHERE seat ->> 'courseId' IN (SELECT course_id FROM deleted)",
    )?;
    ensure!(
        deleted == u64::from(classes) && told == concerned,
        "{deleted} classes of {concerned} students were deleted, and {told} were told"
    );
    Ok(seconds * 1e6 / f64::from(classes))
}

pub fn digests(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_faculties(&bench.prefix, FACULTIES)?;
    let [mut plain, mut digests, mut once_published] = <[Rounds; 3]>::default();
    let rate = |seconds: f64| f64::from(STUDENTS) / seconds;
    let peak = process::peak_private_mb(&rig.pids("attendrix % worker")?, || {
        for round in 0..bench.args.rounds {
            start_afresh(&mut rig)?;
            let everyone = 1..=STUDENTS;
            plain.push(rate(push::drain(&mut rig, Side::Ours, Shape::MessageForAll, &everyone)?));
            let (publishing, telling) = move_semester(&mut rig, [1, -1][round as usize % 2])?;
            digests.push(rate(publishing + telling));
            once_published.push(rate(telling));
        }
        Ok(())
    })?;
    bench.report.figure("personalised pushes a second, to a university", &plain);
    bench.report.figure("digests a second when its semester moves", &digests);
    bench.report.figure("digests a second, without the time of publishing", &once_published);
    bench.report.key("digest_rate_vs_push", &[digests.over(&plain)], Target::AtLeast(0.1));
    bench.note_worker_mb("while a semester moves", peak);
    rig.check_requests()
}

/// The seconds that the release takes, and those from then until the last digest is recorded.
fn move_semester(rig: &mut Rig, hours: i32) -> Result<(f64, f64)> {
    rig.sql("SELECT attendrix.hold_changes()")?;
    rig.sql(&format!(
        "UPDATE classes SET scheduled_start = scheduled_start + '{hours} hours',
                            scheduled_end = scheduled_end + '{hours} hours'"
    ))?;
    rig.until_idle()?;
    start_afresh(rig)?;
    let delivered = |rig: &Rig| rig.sandbox.standins.counts().onesignal.deliveries;
    let wanted = delivered(rig) + u64::from(STUDENTS);

    let start = Instant::now();
    rig.sql("SELECT attendrix.release_changes()")?;
    let publishing = start.elapsed();
    rig.until("all digests have arrived", |rig| Ok(delivered(rig) >= wanted))?;
    rig.until("all outcomes are recorded", |rig| {
        Ok(rig.number("SELECT count(*) FROM attendrix_impl.push_call")? == 0.0)
    })?;
    let telling = start.elapsed() - publishing;

    rig.until_idle()?;
    let onesignal = rig.sandbox.standins.onesignal();
    ensure!(
        delivered(rig) == wanted
            && onesignal.users().len() == STUDENTS as usize
            && onesignal.calls().iter().all(|call| call.data["type"] == "timetable_changed"),
        "the students did not get one digest each"
    );
    Ok((publishing.as_secs_f64(), telling.as_secs_f64()))
}

/// So that no measure pays for the one before it. The log stays, since it records what was told.
fn start_afresh(rig: &mut Rig) -> Result<()> {
    rig.sandbox.standins.onesignal().forget();
    rig.sql("VACUUM ANALYZE")?;
    rig.sql("CHECKPOINT")
}
