//! A team whose schema is not Attendrix's.

use std::fs;

use attendrix_sandbox::workspace;
use attendrix_standins::{Fault, OneSignal};
use attendrix_tests::{OrFail, World, eventually};
use uuid::Uuid;

use crate::support::{diagnosis, examine, warnings};

fn load(world: &World, file: &str) {
    world.sql(&fs::read_to_string(workspace::root().join("example").join(file)).or_fail());
}

pub fn college() -> World {
    let world = World::builder()
        .set("attendrix.default_time_zone", "Europe/London")
        .empty_database()
        .start();
    load(&world, "own-tables.sql");
    world.sql("CREATE EXTENSION attendrix");
    load(&world, "own-views.sql");
    world.setup();
    world.wait_until_idle();
    world
}

pub fn id(number: i64) -> Uuid {
    format!("{number:032}").parse().or_fail()
}

/// The types of the pushes that have reached a person of the college.
pub fn heard(world: &World, person: i64) -> Vec<String> {
    let pushes = world.standins.onesignal().deliveries(format!("person-{person}"));
    pushes.iter().map(|push| push.data["type"].as_str().unwrap().to_owned()).collect()
}

pub fn change(world: &World, statements: &str) {
    world.sql(statements);
    world.wait_until_idle();
}

/// What `doctor()` has to say about the app, as opposed to the server.
fn complaints(world: &World) -> Vec<String> {
    let topics = ["table", "app tables", "adapter", "trigger", "watch", "view", "google", "token"];
    let mut findings = examine(&mut world.new_session());
    findings.retain(|it| it.status != "ok" && topics.iter().any(|word| it.name.starts_with(word)));
    findings.iter().map(|finding| format!("{finding:?}")).collect()
}

fn replace_view(name: &str, query: &str) -> String {
    format!(
        "DROP VIEW attendrix_app.{name}; CREATE VIEW attendrix_app.{name} AS {query};
         SELECT attendrix.setup()"
    )
}

#[test]
fn every_kind_of_edit_to_watched_tables_reaches_phones_and_calendars_with_no_sweep() {
    let world = college();
    world.connect_google(id(103));
    world.wait_until_idle();
    assert_eq!(world.events(id(103)).len(), 10);
    assert_eq!(world.events(id(103))[0].summary, "Geology");
    assert_eq!(complaints(&world), [""; 0]);

    change(&world, "UPDATE college.lesson SET state = 'called off' WHERE lesson_no = 12");
    change(&world, "UPDATE college.lesson SET room = 'Quarry' WHERE lesson_no = 23");
    change(&world, "DELETE FROM college.lesson WHERE lesson_no = 34");
    assert_eq!(heard(&world, 101), ["class_cancelled", "class_cancelled"]);
    assert_eq!(heard(&world, 103), ["class_cancelled"]);
    assert_eq!(heard(&world, 104), ["class_rescheduled"]);
    assert!(world.event(id(103), id(12)).is_none() && world.event(id(103), id(22)).is_some());

    change(&world, "UPDATE college.module SET title = 'Rocks' WHERE module_no = 1");
    assert_eq!(world.events(id(103))[0].summary, "Rocks");
    change(&world, "INSERT INTO college.registration VALUES (103, 2, 'A')");
    assert_eq!(world.events(id(103)).len(), 13);
    change(&world, "DELETE FROM college.registration WHERE (person_no, module_no) = (103, 1)");
    assert_eq!(world.events(id(103)).len(), 4);
    assert_eq!(heard(&world, 103).len(), 1);

    world.sql("SELECT attendrix.evaluate_notifications()");
    world.sql("BEGIN; UPDATE college.person SET last_seen = now()");
    assert_eq!(world.count("attendrix_impl.touch"), 0);
    world.sql("COMMIT");

    change(&world, "DELETE FROM college.person WHERE person_no = 103");
    eventually("the grant is revoked", || world.google_account(id(103)).is_revoked());
    let ticks = "SELECT attendrix.sweep(), attendrix.evaluate_notifications(),
                        attendrix.run_due_summaries(), attendrix.prune(), attendrix.fetch_apod()";
    assert_eq!(warnings(&world, ticks), "");
    assert_eq!(world.count("attendrix.problems") + world.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_push_goes_to_the_teams_own_external_id_on_every_attempt() {
    let world = college();
    world.sql(&replace_view(
        "push_ids",
        "SELECT person_no AS user_id, 'person-' || person_no AS external_id
         FROM college.person WHERE person_no <> 106",
    ));
    world.sql("UPDATE college.person SET name = ''");
    world.standins.onesignal().unsubscribe("person-105");
    let outage = Fault::onesignal(OneSignal::error(503, "Service temporarily unavailable"));
    world.standins.inject(outage.times(1));
    change(&world, "UPDATE college.lesson SET state = 'called off' WHERE lesson_no = 13");

    assert_eq!(heard(&world, 104), ["class_cancelled"]);
    assert_eq!(world.pushes(id(106)).len(), 1);
    let unreached = "SELECT user_id FROM attendrix.notification_log WHERE outcome <> 'accepted'";
    assert_eq!(world.column::<Uuid>(unreached), [id(105)]);
}

#[test]
fn text_ids_stock_names_and_odd_names_do_no_harm() {
    let world = World::builder()
        .set("attendrix.default_time_zone", "Europe/London")
        .empty_database()
        .start();
    world.sql(
        r#"CREATE TABLE users (login varchar(20) PRIMARY KEY);
           CREATE TABLE tasks (chore text);
           CREATE TABLE courses (meal text);
           CREATE TABLE classes (code text, day date, at time, room integer);
           CREATE TABLE "The 'Rooms'" (room integer, "it's name" text);
           INSERT INTO users VALUES ('s/1'), ('Ärger');
           INSERT INTO "The 'Rooms'" VALUES (1, 'Attic');
           INSERT INTO classes VALUES ('mon-1', current_date + 3, '09:00', 1);
           CREATE EXTENSION attendrix;
           CREATE SCHEMA attendrix_app;
           CREATE VIEW attendrix_app.students AS SELECT login AS user_id FROM users;
           CREATE VIEW attendrix_app.enrolments AS SELECT login AS user_id, 'Art' AS course_id FROM users;
           CREATE VIEW attendrix_app.classes AS
           SELECT code AS class_id, 'Art' AS course_id, (day + at) AT TIME ZONE 'UTC' AS starts_at,
                  (day + at + '1h'::interval) AT TIME ZONE 'UTC' AS ends_at, "it's name" AS venue
           FROM classes JOIN "The 'Rooms'" USING (room)"#,
    );
    world.setup();
    world.sql(
        r#"SELECT attendrix.watch('users', 'students', 'login'), attendrix.watch('users', 'enrolments', 'login'),
                  attendrix.watch('classes', 'classes', 'code'), attendrix.watch('"The ''Rooms''"', 'classes')"#,
    );
    world.setup();
    assert_eq!(complaints(&world), [""; 0]);
    assert_eq!(
        world.count("pg_trigger WHERE tgrelid IN ('tasks'::regclass, 'courses'::regclass)"),
        0
    );
    assert!(!world.value::<bool>("SELECT attendrix_impl.attach_triggers()"));

    change(&world, r#"UPDATE "The 'Rooms'" SET "it's name" = 'Cellar'"#);
    change(&world, "DELETE FROM classes");
    let pushes = world.pushes(world.value("SELECT md5('Ärger')::uuid"));
    assert!(pushes[0].body.contains("Cellar"), "{pushes:?}");
    assert_eq!(pushes[1].data["type"], "class_cancelled");

    let agrees = "SELECT bool_and(attendrix.id(number) = attendrix.id(number::text))
                     AND attendrix.id('007') <> attendrix.id('7')
                  FROM unnest('{0, 7, -7, 9223372036854775807}'::bigint[]) AS number";
    assert!(world.value::<bool>(agrees));
}

#[test]
fn a_view_or_a_watch_that_cannot_work_is_refused_with_its_cause() {
    let world = college();
    let times = "lesson_no AS class_id, module_no AS course_id, begins AS starts_at";
    for (columns, sqlstate, words) in [
        ("room AS venue", "42P17", "\"ends_at\" does not exist"),
        ("begins AS ends_at, true AS is_canceled", "42P17", "\"is_canceled\""),
        ("begins::timestamp AS ends_at", "42P17", "no time zone"),
        ("minutes AS ends_at", "42846", "cannot cast"),
    ] {
        let query = format!("SELECT {times}, {columns} FROM college.lesson");
        world.assert_error(&replace_view("classes", &query), sqlstate, words);
    }
    for (arguments, sqlstate, words) in [
        ("'attendrix_app.classes', 'classes'", "42809", "not a table"),
        ("'college.lesson', 'lessons'", "22023", "\"lessons\""),
        ("'college.lesson', 'classes', 'id'", "42703", "no column \"id\""),
        ("NULL, 'classes'", "22004", "relation"),
    ] {
        world.assert_error(&format!("SELECT attendrix.watch({arguments})"), sqlstate, words);
    }
    assert_eq!(complaints(&world), [""; 0]);
}

#[test]
fn watches_outlast_a_migration_and_doctor_names_what_is_unwatched_or_slow() {
    let world = college();
    world.sql("SELECT attendrix.detach(); ALTER TABLE college.lesson ALTER room TYPE varchar(40)");
    world.setup();
    change(&world, "UPDATE college.lesson SET room = 'Quarry' WHERE lesson_no = 14");
    assert_eq!(heard(&world, 101), ["class_rescheduled"]);

    world.sql("ALTER TABLE college.lesson RENAME TO meeting");
    diagnosis(&world, "watch of college.lesson for classes", "warning", "no table", "unwatch");
    assert!(world.value::<bool>("SELECT attendrix.unwatch('college.lesson')"));
    diagnosis(&world, "view classes", "warning", "college.meeting", "watch(");
    change(&world, "UPDATE college.meeting SET state = 'called off' WHERE lesson_no = 24");
    assert_eq!(heard(&world, 101).len(), 1);
    change(&world, "SELECT attendrix.watch('college.meeting', 'classes', 'lesson_no')");
    assert_eq!(heard(&world, 101), ["class_rescheduled", "class_cancelled"]);

    change(&world, "INSERT INTO college.person SELECT generate_series(1000, 4000), ''; ANALYZE");
    let slow = diagnosis(&world, "watch of college.person for students", "warning", "whole", "");
    world.sql(slow.hint.trim_start_matches("Run ").trim_end_matches('.'));
    assert_eq!(complaints(&world), [""; 0]);
    let look_up = "EXPLAIN SELECT * FROM attendrix_app.students WHERE user_id = attendrix.id(7)";
    let plan = world.column::<String>(look_up).concat();
    assert!(plan.contains("Index"), "{plan}");
}

#[test]
fn features_that_a_team_does_not_use_say_nothing() {
    let world = college();
    world.set("attendrix.google_redirect_uri", "");
    for key in ["GOOGLE_CLIENT_ID", "GOOGLE_CLIENT_SECRET", "TOKEN_ENCRYPTION_KEY"] {
        world.set_secret(key, None).or_fail();
    }
    diagnosis(&world, "google", "ok", "not set up", "");
    assert_eq!(complaints(&world), [""; 0]);

    let weekly = "attendrix_impl.daily_reminders(now(), now() + '9 days', NULL)
                  WHERE notification_type = 'weekly_summary'";
    assert_eq!(world.count(weekly), 0);
    world.sql("CREATE TABLE college.missed (person_no integer, lesson_no bigint)");
    let absences = "SELECT person_no AS user_id, lesson_no AS class_id FROM college.missed";
    world.sql(&replace_view("absences", absences));
    assert!(world.count(weekly) > 0);
}

#[test]
fn setup_asks_for_the_zone_and_codes_with_underscores_and_a_holiday_of_no_batch_are_understood() {
    let world = World::builder().with_defaults().empty_database().start();
    world.sql(
        "CREATE TABLE modules (code text, name text);
         INSERT INTO modules VALUES ('BUS_101', 'Accounting'), ('BUS_205', NULL);
         CREATE EXTENSION attendrix; CREATE SCHEMA attendrix_app;
         CREATE VIEW attendrix_app.students AS SELECT 1 AS user_id;
         CREATE VIEW attendrix_app.courses AS
         SELECT code AS course_code, name AS course_name FROM modules WHERE name IS NOT NULL;
         CREATE VIEW attendrix_app.enrolments AS SELECT 1 AS user_id, code AS course_id FROM modules;
         CREATE VIEW attendrix_app.classes AS
         SELECT code AS class_id, code AS course_id, at AS starts_at, at + interval '1 hour' AS ends_at
         FROM modules, timezone('Europe/London', current_date + right(code, 1)::integer + 1 + time '09:00') AS at;
         CREATE VIEW attendrix_app.academic_events AS
         SELECT 1 AS event_id, 'Bank holiday' AS title, current_date + 9 AS first_day, current_date + 9 AS last_day",
    );
    let refusal = world.assert_error("SELECT attendrix.setup()", "55000", "in which time zone");
    assert!(refusal.hint.contains("ALTER SYSTEM SET attendrix.default_time_zone"));
    world.set("attendrix.default_time_zone", "Europe/London");
    world.setup();
    world.connect_google(id(1));
    world.wait_until_idle();

    let titles: Vec<_> = world.events(id(1)).into_iter().map(|event| event.summary).collect();
    assert_eq!(titles, ["Accounting", "BUS_205", "Bank holiday"]);
    let preview = "SELECT body FROM attendrix.preview_notification(
                       $1, 'class_reminder', jsonb_build_object('class_id', attendrix.id('BUS_101')),
                       at => (SELECT min(starts_at) - interval '10 minutes' FROM attendrix_app.classes))";
    let reminder: String = world.value_with(preview, &[&id(1)]);
    assert!(reminder.contains("9:00"), "{reminder}");
}
