//! How fast calendars fill.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use attendrix_standins::Provider;

use super::Bench;
use super::peer::{self, Peer};
use super::report::{Rounds, Target};
use super::rig::{FACULTY_STUDENTS, Rig, series};

/// The peer would need over twenty minutes a round for the whole semester. With a job for each
/// event, it keeps all its slots busy on a few students as on many.
const PEER_STUDENTS: u32 = 20;

/// An assumption, not a measurement of Google.
fn assume_latency(rig: &Rig) {
    rig.sandbox.standins.set_latency(Provider::Google, Duration::from_millis(100));
    rig.sandbox.standins.set_event_latency(Duration::from_millis(10));
}

pub fn first_sync(bench: &mut Bench) -> Result<()> {
    let (mut ours, mut theirs) = (Rounds::default(), Rounds::default());
    for _ in 0..bench.args.rounds {
        let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
        rig.sandbox.server.set("attendrix.calendar_concurrency", "16")?;
        assume_latency(&rig);
        let (seconds, events) = rig.sync(&(1..=bench.args.sync_students))?;
        ours.push(events / seconds);

        let _peer = Peer::start(&mut rig, 16)?;
        let students = FACULTY_STUDENTS - PEER_STUDENTS + 1..=FACULTY_STUDENTS;
        rig.sql(&peer::add_jobs(
            "sync_student",
            "json_build_object('user_id', student(n))",
            &series(&students),
        ))?;
        let start = Instant::now();
        rig.until("the peer is done", |rig| {
            Ok(rig.number("SELECT count(*) FROM graphile_worker._private_jobs")? == 0.0)
        })?;
        let seconds = start.elapsed().as_secs_f64();
        rig.check_calendars(&students)?;
        theirs.push(rig.number("SELECT count(*) FROM peer_ledger")? / seconds);
        let peak = rig.sandbox.standins.counts().google.peak_in_flight;
        ensure!(peak <= 16, "{peak} requests were in flight at once");
    }
    bench.report.figure("events a second in a first sync", &ours);
    bench.report.figure("events a second in a first sync, the peer", &theirs);
    bench.report.key("first_sync_vs_peer", &[ours.over(&theirs)], Target::AtLeast(6.0));
    Ok(())
}

/// One round only: the quota decides it.
pub fn first_week(bench: &mut Bench) -> Result<()> {
    const QUOTA: f64 = 10_000.0;
    let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
    assume_latency(&rig);
    rig.sandbox
        .standins
        .google()
        .configure(|google| (google.project_quota, google.user_quota) = (Some(10_000), Some(600)));
    rig.sandbox.server.set("attendrix.google_quota", "10000")?;
    rig.sandbox.server.set("attendrix.google_user_quota", "600")?;
    let week_end =
        "(SELECT (start_date + 7)::timestamp AT TIME ZONE 'Asia/Kolkata' FROM semesters)";
    let events = rig.number(&format!(
        "SELECT count(*) FROM users, jsonb_array_elements(enrolled_courses) e JOIN classes ON course_id = e ->> 'courseId' WHERE scheduled_end < {week_end}"
    ))?;
    rig.connect(&(1..=FACULTY_STUDENTS))?;
    let start = Instant::now();
    rig.until("every first week is in place", |rig| {
        sleep(Duration::from_millis(250));
        Ok(rig.number(&format!("SELECT count(content_hash) FROM attendrix_impl.calendar_event WHERE ends_at < {week_end}"))? >= events)
    })?;
    let google = rig.sandbox.standins.counts().google;
    ensure!(
        google.over_quota == 0 && google.events as f64 >= events,
        "the stand-in saw {google:?}"
    );
    let units = events + f64::from(FACULTY_STUDENTS);
    bench.report.single(
        "seconds until every first week is in place, under the quota",
        start.elapsed().as_secs_f64(),
    );
    bench
        .report
        .single("seconds that its calls take at exactly the quota's rate", units / QUOTA * 60.0);
    bench.report.single(
        "seconds at least, were each minute's quota spent at once",
        (units / QUOTA).floor() * 60.0,
    );
    Ok(())
}
