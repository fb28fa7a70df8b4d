//! The database that 0.1.0 filled. The README in its folder tells its story.

use std::fs;
use std::process::Command;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{queues, workspace};
use attendrix_standins::Event;
use attendrix_tests::{OrFail, World, command};
use data_encoding::BASE64;
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

pub const RELEASE: &str = "0.1.0";
const TOKEN_KEY: &[u8] = b"only-for-tests-only-for-tests-01";

/// Each student's pushes, as a type and some words of the body.
const OWED: [(&str, &[(&str, &str)]); 8] = [
    ("Asha", &[("class_cancelled", "T101 Algebra is off"), ("library_fine", "You owe 20 rupees")]),
    ("Ravi", &[("class_rescheduled", "Room 2")]),
    ("Meera", &[("class_rescheduled", "goes ahead after all")]),
    ("Kiran", &[("extra_class_added", "T104 Drama")]),
    ("Tara", &[("task_published", "Essay")]),
    ("Zoya", &[("class_cancelled", "T106 French is off")]),
    ("Hari", &[("class_cancelled", "Choir is off"), ("library_fine", "You owe 10 rupees")]),
    ("Isha", &[("class_cancelled", "Choir is off"), ("summary_ready", "Q2 2025")]),
];

/// Each calendar once the queued changes are in it, without the holiday that ends up in all.
const CALENDARS: [(&str, &[&str]); 5] = [
    ("Asha", &["03-11 04:00 T101 Algebra"]),
    (
        "Ravi",
        &["03-04 08:00 T102 Biology", "03-11 04:00 T102 Biology", "04-01 04:00 Exam: Midterm"],
    ),
    ("Meera", &["03-04 04:00 T103 Chemistry", "03-11 04:00 T103 Chemistry"]),
    ("Kiran", &["03-04 04:00 T104 Drama", "03-06 04:00 T104 Drama", "03-11 04:00 T104 Drama"]),
    (
        "Tara",
        &["03-04 04:00 T105 Economics", "03-11 04:00 T105 Economics", "03-15 12:00 Due: Essay"],
    ),
];
const HOLIDAY: &str = "03-20 00:00 Foundation Day";

/// The key of the call that 0.1.0 had tried, and that OneSignal may therefore have taken.
const FROZEN_KEY: &str = "878b74c1-98b7-48d0-b91a-b727f8e40226";

pub fn read(file: &str) -> String {
    let folder = workspace::root().join("tests/install/fixtures").join(RELEASE);
    fs::read_to_string(folder.join(file)).or_fail()
}

fn outside() -> Value {
    serde_json::from_str(&read("outside.json")).or_fail()
}

/// The fixture as if it had been dumped yesterday, still paused and not yet updated.
pub fn restored() -> World {
    let world = World::builder().empty_database().start();
    world.set_secret("TOKEN_ENCRYPTION_KEY", Some(&BASE64.encode(TOKEN_KEY))).or_fail();
    seed_google(&world);
    follow_the_manual(&world);
    move_the_clocks(&world);
    world
}

fn seed_google(world: &World) {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let event = |event: &Value| Event {
        id: text(&event["id"]).unwrap(),
        summary: text(&event["summary"]).unwrap(),
        location: text(&event["location"]),
        description: text(&event["description"]),
        start: text(&event["start"]).unwrap().parse().or_fail(),
        end: text(&event["end"]).unwrap().parse().or_fail(),
        all_day: event["all_day"] == true,
        color_id: text(&event["color_id"]),
    };
    for calendar in outside()["calendars"].as_array().unwrap() {
        let student = text(&calendar["student"]).unwrap().parse().or_fail();
        let events: Vec<Event> = calendar["events"].as_array().unwrap().iter().map(event).collect();
        world.google_account(student).seed_calendar(&text(&calendar["id"]).unwrap(), &events);
    }
}

/// Runs the very commands that the manual gives.
fn follow_the_manual(world: &World) {
    let page = fs::read_to_string(workspace::root().join("docs/upgrading.md")).or_fail();
    let (_, section) = page.split_once("## Restoring an older release's dump").unwrap();
    let commands = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();

    world.write_file("roles.sql", &read("roles.sql")).or_fail();
    let dump = world.write_file("app.sql", &read("dump.sql")).or_fail();
    let path = format!("{}:/usr/bin:/bin", world.server.prefix().pg().bin_dir.display());
    let mut shell = Command::new("sh");
    shell.env_clear().env("PATH", path).envs(world.server.client_env());
    command::output(shell.current_dir(dump.parent().unwrap()).args(["-ec", commands])).or_fail();
}

fn move_the_clocks(world: &World) {
    let dumped_at = outside()["dumped_at"].as_str().unwrap().to_owned();
    let moves: Vec<String> = world.column(&format!(
        "SELECT format('UPDATE %s SET %s', attrelid::regclass, string_agg(
                    format('%1$I = %1$I + (now() - %2$L - interval ''1 day'')', attname, '{dumped_at}'),
                    ', '))
         FROM pg_attribute
         WHERE atttypid = 'timestamptz'::regtype AND attrelid = ANY ('{{
             pgmq.q_gcal_sync_queue, pgmq.q_notification_queue, pgmq.q_scheduled_job_queue,
             attendrix.notification_log, attendrix_impl.push_call, attendrix_impl.class_notice
         }}'::regclass[])
         GROUP BY attrelid"
    ));
    world.sql(&moves.join(";"));
}

/// Resumes the queues of `db`, and checks that students get what they are owed, once, and no more.
#[track_caller]
pub fn assert_goes_on(world: &World, db: &mut Client) {
    db.batch_execute("SELECT attendrix.resume()").or_fail();
    queues::wait_until_idle(db, PATIENCE).or_fail();
    // Neither a sweep nor a comparison with what Google holds may find more to do.
    db.batch_execute("SELECT attendrix.sweep(), attendrix.resync_calendars()").or_fail();
    queues::wait_until_idle(db, PATIENCE).or_fail();

    for (name, owed) in OWED {
        let mut pushes = world.pushes(student(db, name));
        pushes.sort_by_key(|push| push.data["type"].to_string());
        let as_owed = pushes.iter().zip(owed).all(|(push, (notification_type, words))| {
            push.data["type"] == *notification_type && push.body.contains(words)
        });
        assert!(pushes.len() == owed.len() && as_owed, "{name} is owed {owed:?}: {pushes:#?}");
    }
    let pushes = world.pushes(student(db, "Isha"));
    assert!(pushes.iter().any(|push| push.key.as_deref() == Some(FROZEN_KEY)), "{pushes:#?}");

    for (name, expected) in CALENDARS {
        let line = |event: &Event| format!("{} {}", event.start.format("%m-%d %R"), event.summary);
        let lines: Vec<String> = world.events(student(db, name)).iter().map(line).collect();
        let mut expected = [expected, &[HOLIDAY]].concat();
        expected.sort_unstable();
        assert_eq!(lines, expected, "in {name}'s calendar");
    }
    let google = world.standins.counts().google;
    assert_eq!((google.calendars, google.inserts, google.updates, google.deletes), (5, 3, 1, 1));

    let feed = outside()["feed"].as_str().unwrap().to_owned();
    for holds in [
        &format!("attendrix.calendar_feed('{feed}')::text ~ 'T101 Algebra'"),
        "count(*) = 1 FROM attendrix.dead_letters",
        "count(*) = 2 FROM attendrix.summary_runs WHERE status = 'success'",
        "percent = 100 FROM attendrix.summaries WHERE period_key = '2025-Q2'",
        "outcome = 'already_done' FROM attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')",
    ] {
        assert_holds(db, holds);
    }
}

/// The views and rights of `team.sql`. Its type and wording show in the pushes.
#[track_caller]
pub fn assert_the_teams_own_are_kept(db: &mut Client) {
    for holds in [
        "course_name = 'T101 Algebra' FROM attendrix_app.courses WHERE course_code = 'T101'",
        "count(*) = 3 FROM public.backlog",
        "has_table_privilege('office', 'attendrix.notification_log', 'SELECT')",
        "has_table_privilege('office', 'attendrix.dead_letters', 'SELECT')",
        "has_function_privilege('office', 'attendrix.pause'::regproc, 'EXECUTE')",
        "has_function_privilege('office', 'attendrix.notify'::regproc, 'EXECUTE')",
        "NOT has_function_privilege('office', 'attendrix.backoff_vt'::regproc, 'EXECUTE')",
    ] {
        assert_holds(db, holds);
    }
}

#[track_caller]
fn assert_holds(db: &mut Client, holds: &str) {
    assert!(db.query_one(&format!("SELECT {holds}"), &[]).or_fail().get::<_, bool>(0), "{holds}");
}

fn student(db: &mut Client, name: &str) -> Uuid {
    db.query_one("SELECT md5($1::text)::uuid", &[&name]).or_fail().get(0)
}
