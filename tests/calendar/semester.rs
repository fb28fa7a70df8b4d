//! A real semester, from the first sync to changes of its largest class.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::time::{Duration, Instant};

use attendrix_tests::{OrFail, World, oracle};
use uuid::{Uuid, uuid};

use crate::support::Calendars;

const EVENTS: u64 = 195_834;
const LARGEST_CLASS: Uuid = uuid!("459c417b-f47a-1294-ae54-ebdeb657e952");
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn a_semester_is_written_once_and_follows_its_largest_class() {
    let world = World::builder().set("shared_buffers", "128MB").start_on_semester();
    first_sync(&world);
    nothing_new_makes_no_request(&world);

    let attendees = oracle::attendees(&mut world.new_session(), LARGEST_CLASS).or_fail();
    assert_eq!(attendees.len(), 525);
    for (round, cancelled) in [(1, true), (2, false), (3, true)] {
        everyone_learns(&world, &attendees, cancelled, round);
    }
    a_rolled_back_change_sends_nothing(&world);
    bad_rows_hold_up_nobody(&world, &attendees);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

/// Past the harness's capture, so that the figures show in a passing run.
fn report(line: String) {
    writeln!(std::io::stderr(), "semester: {line}").or_fail();
}

fn first_sync(world: &World) {
    let began = Instant::now();
    assert_eq!(world.connect_everyone().len(), 1469);
    world.wait_until_idle_within(PATIENCE);
    let google = world.google();
    report(format!(
        "{} events in {} calendars, from {} writes in {} batch requests ({:.0?})",
        google.events,
        google.calendars,
        google.writes,
        google.batch_requests,
        began.elapsed()
    ));
    assert_eq!((google.calendars, google.events, google.writes), (1469, EVENTS, EVENTS));
    assert!(google.batch_requests <= 6200);
    world.assert_calendars_match_timetable();
    assert_eq!(world.count("attendrix.problems"), 0);
}

fn nothing_new_makes_no_request(world: &World) {
    let before = world.standins.counts();
    let asked = world.count("users WHERE attendrix.request_calendar_sync(id)");
    world.wait_until_idle_within(PATIENCE);
    assert_eq!(asked, 1469);
    assert_eq!(messages_from(world, "UPDATE classes SET updated_at = now()"), [0, 0]);
    world.wait_until_idle_within(PATIENCE);
    assert_eq!(world.standins.counts(), before);
    report("syncing everyone again and touching every class made no request".into());
}

/// Commits a statement, and counts its messages on the calendar and the push queue.
fn messages_from(world: &World, statement: &str) -> [i64; 2] {
    let mut session = world.new_session();
    let mut transaction = session.transaction().or_fail();
    transaction.batch_execute(statement).or_fail();
    let sent = ["gcal_sync_queue", "notification_queue"].map(|queue| {
        transaction.query_one(&format!("SELECT count(*) FROM pgmq.q_{queue}"), &[]).or_fail().get(0)
    });
    transaction.commit().or_fail();
    sent
}

fn everyone_learns(world: &World, attendees: &BTreeSet<Uuid>, cancelled: bool, round: usize) {
    let before = world.standins.counts();
    let change =
        format!("UPDATE classes SET is_cancelled = {cancelled} WHERE class_id = '{LARGEST_CLASS}'");
    assert_eq!(messages_from(world, &change), [1, 1]);
    world.wait_until_idle_within(PATIENCE);

    let after = world.standins.counts();
    let (writes, deletes) =
        (after.google.writes - before.google.writes, after.google.deletes - before.google.deletes);
    let pushes = after.onesignal.deliveries - before.onesignal.deliveries;
    let what = if cancelled { "cancelling" } else { "restoring" };
    report(format!("{what} made {writes} writes ({deletes} deletes) and {pushes} pushes"));
    assert_eq!((writes, deletes, pushes), (525, if cancelled { 525 } else { 0 }, 525));
    assert_eq!(after.google.events, EVENTS - deletes);

    let names: HashMap<Uuid, String> = world
        .rows("SELECT id, split_part(full_name, ' ', 1) FROM users", &[])
        .iter()
        .map(|row| (row.get(0), row.get(1)))
        .collect();
    for student in attendees {
        assert_eq!(world.event(*student, LARGEST_CLASS).is_none(), cancelled);
        let pushes = world.pushes(*student);
        assert_eq!(pushes.len(), round);
        let push = &pushes[round - 1];
        let kind = if cancelled { "class_cancelled" } else { "class_rescheduled" };
        assert_eq!(push.data["type"], kind);
        assert_eq!(push.data["id"], LARGEST_CLASS.to_string());
        let text = format!("{} {}", push.title, push.body);
        let words = text.split(|c: char| !c.is_alphanumeric());
        let named: BTreeSet<_> = words.filter(|word| word.starts_with("Student")).collect();
        assert_eq!(named, BTreeSet::from([names[student].as_str()]), "{text}");
    }
}

fn a_rolled_back_change_sends_nothing(world: &World) {
    let before = world.standins.counts();
    world.sql("BEGIN; UPDATE classes SET is_cancelled = NOT is_cancelled; ROLLBACK");
    world.wait_until_idle_within(PATIENCE);
    assert_eq!(world.standins.counts(), before);
}

fn bad_rows_hold_up_nobody(world: &World, attendees: &BTreeSet<Uuid>) {
    let [malformed, lost_in_time, revoked] = std::array::from_fn(|n| {
        *attendees.iter().nth(n).expect("the class has more than three students")
    });
    let before = world.standins.counts();
    world.google_account(revoked).revoke();
    world.prefer(lost_in_time, "timezone = 'Mars/Olympus'");
    world.sql(&format!(
        r#"UPDATE users SET enrolled_courses = '{{"oops": 1}}' WHERE id = '{malformed}'"#
    ));
    let backwards: Uuid = world.value(&format!(
        "WITH restored AS (UPDATE classes SET is_cancelled = false WHERE class_id = '{LARGEST_CLASS}')
         INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         SELECT batch_id, semester_id, course_id, scheduled_end, scheduled_start
         FROM classes WHERE class_id = '{LARGEST_CLASS}' RETURNING class_id"
    ));
    world.wait_until_idle_within(PATIENCE);

    for (what, subject) in [
        ("malformed enrolled_courses", malformed),
        ("a bad time zone", lost_in_time),
        ("a revoked grant", revoked),
        ("a class that ends before it starts", backwards),
    ] {
        let problems = world.problems(subject);
        report(format!("{what} is reported as {problems:?}"));
        assert_eq!(problems.len(), 1, "{what}");
    }
    assert_eq!(world.count("attendrix.problems"), 4);
    let after = world.standins.counts();
    assert_eq!(after.google.writes - before.google.writes, 524);
    assert_eq!(after.onesignal.deliveries - before.onesignal.deliveries, 525);
    // A list that cannot be read drops no course, so that student's calendar goes on as before.
    assert!(world.event(malformed, LARGEST_CLASS).is_some());
    world.assert_calendars_match_timetable_except(&[malformed, revoked]);
}
