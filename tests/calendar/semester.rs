//! A real semester, from the first sync to changes of its largest class.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::time::{Duration, Instant};

use attendrix_sandbox::example::LARGEST_CLASS;
use attendrix_tests::{OrFail, World, oracle};
use uuid::Uuid;

use crate::support::Calendars;

const EVENTS: u64 = 195_834;
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn a_semester_is_written_once_and_follows_its_largest_class() {
    let world = World::builder().set("shared_buffers", "128MB").start_on_semester();
    first_sync(&world);
    nothing_new_makes_no_request(&world);

    let attendees = oracle::attendees(&mut world.new_session(), LARGEST_CLASS).or_fail();
    assert_eq!(attendees.len(), 525);
    everyone_learns(&world, &attendees, true, 1);
    everyone_learns(&world, &attendees, false, 2);
    a_reload_under_new_ids_yields_its_one_change(&world);
    // The rest of the story knows the class by its first id.
    world.sql(&format!(
        "UPDATE classes SET class_id = item_id FROM attendrix_impl.published
         WHERE app_id = class_id AND item_id = '{LARGEST_CLASS}'"
    ));
    everyone_learns(&world, &attendees, true, 4);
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
    world.sql("UPDATE classes SET updated_at = now()");
    world.wait_until_idle_within(PATIENCE);
    assert_eq!(world.standins.counts(), before);
    report("syncing everyone again and touching every class made no request".into());
}

/// The most private memory that any worker holds while `work` runs, in MB.
fn peak_memory(world: &World, work: impl FnOnce() + Send) -> u64 {
    let pids = ["calendar", "notify", "job"].map(|name| world.wait_for_worker(name));
    let held = |pid: &i32| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).or_fail();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse().or_fail()
    };
    std::thread::scope(|scope| {
        let (work, mut peak) = (scope.spawn(work), 0);
        while !work.is_finished() {
            peak = pids.iter().map(held).fold(peak, u64::max);
            std::thread::sleep(Duration::from_millis(5));
        }
        peak / 1024
    })
}

fn a_reload_under_new_ids_yields_its_one_change(world: &World) {
    let before = world.standins.counts();
    world.sql(&format!(
        "CREATE TABLE sheet AS TABLE classes;
         UPDATE sheet SET scheduled_start = scheduled_start + '2h', scheduled_end = scheduled_end + '2h'
         WHERE class_id = '{LARGEST_CLASS}';
         UPDATE sheet SET class_id = gen_random_uuid()"
    ));
    let began = Instant::now();
    let megabytes = peak_memory(world, || {
        world.sql("TRUNCATE classes CASCADE");
        world.wait_until_idle_within(PATIENCE);
        assert_eq!(world.standins.counts(), before);
        world.sql("INSERT INTO classes TABLE sheet");
        world.wait_until_idle_within(PATIENCE);
    });
    let after = world.standins.counts();
    let writes = after.google.writes - before.google.writes;
    let pushes = after.onesignal.deliveries - before.onesignal.deliveries;
    report(format!(
        "a reload of {} classes made {writes} writes and {pushes} pushes ({:.1?} without its wait, {megabytes} MB)",
        world.count("classes"),
        began.elapsed()
    ));
    assert_eq!((writes, pushes), (525, 525));
    assert!(megabytes <= 100);
    world.assert_calendars_match_timetable();
}

fn everyone_learns(world: &World, attendees: &BTreeSet<Uuid>, cancelled: bool, round: usize) {
    let before = world.standins.counts();
    let change =
        format!("UPDATE classes SET is_cancelled = {cancelled} WHERE class_id = '{LARGEST_CLASS}'");
    world.sql(&change);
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
