//! A table that looks empty for a moment is not believed.

use attendrix_tests::{OrFail, World, eventually};
use postgres::Client;

use crate::support::{Story, add_notice_type, bodies, diagnosis, notify, wait_for};

const REWRITE_USERS: &str = "ALTER TABLE users ALTER amplix_balance TYPE bigint";

/// The migration is committed only once a reader waits behind it, with a snapshot from before.
fn migrate_under(world: &World, migration: &str, reader: impl FnOnce() + Send) {
    let mut dba = world.new_session();
    dba.batch_execute(&format!("BEGIN; {migration}")).or_fail();
    std::thread::scope(|scope| {
        scope.spawn(reader);
        let waiters = "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'";
        eventually("a reader waits", || !dba.query(waiters, &[]).or_fail().is_empty());
        dba.batch_execute("COMMIT").or_fail();
    });
}

fn patient_world() -> World {
    World::builder().set("attendrix.lock_timeout", "30s").start()
}

fn session_at(world: &World, isolation: &str) -> Client {
    let mut session = world.new_session();
    session.batch_execute(&format!("SET default_transaction_isolation = '{isolation}'")).or_fail();
    session
}

#[track_caller]
fn assert_nobody_was_erased(world: &World, story: &Story) {
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.calendars WHERE status = 'active'"), world.count("users"));
    assert!(!world.google_account(story.asha).is_revoked());
    world.assert_calendars_match_timetable();
}

#[test]
fn a_snapshot_from_before_a_rewrite_is_refused_and_any_other_is_left_alone() {
    let world = World::builder().with_example_timetable().start();
    let asha: uuid::Uuid = world.value("SELECT id FROM users LIMIT 1");
    let begin = |isolation: &str| {
        let mut reader = world.new_session();
        reader.batch_execute(&format!("BEGIN ISOLATION LEVEL {isolation}; SELECT 1")).or_fail();
        reader
    };
    let calls = [
        "sweep()".to_owned(),
        "evaluate_notifications()".into(),
        "run_due_summaries()".into(),
        "setup()".into(),
        "release_changes()".into(),
        format!("preview_changes('{asha}')"),
        "erase_missing_students()".into(),
        "adopt_google_connections()".into(),
        "plan_calendar_sync()".into(),
        "export_calendar_event_ids()".into(),
        "execute_summary_job('quarterly')".into(),
        "calendar_feed('a')".into(),
        "report('a')".into(),
        format!("explain_notifications('{asha}')"),
        format!("preview_notification('{asha}', 'daily_brief')"),
    ];
    for (round, call) in calls.iter().enumerate() {
        let mut reader = begin(["REPEATABLE READ", "SERIALIZABLE"][round % 2]);
        let table = ["users", "classes", "absences"][round % 3];
        world.sql(&format!("ALTER TABLE {table} ADD noise{round} float8 DEFAULT random()"));
        let refusal = reader.batch_execute(&format!("SELECT attendrix.{call}")).expect_err(call);
        assert_eq!(refusal.code().unwrap().code(), "40001", "{call}: {refusal:?}");
    }

    let mut reader = begin("REPEATABLE READ");
    let classes = world.count("classes");
    world.sql("GRANT SELECT ON classes TO PUBLIC; DELETE FROM classes");
    let seen = reader.query_one("SELECT count(*) FROM attendrix_app.classes", &[]).or_fail();
    assert_eq!(seen.get::<_, i64>(0), classes);
}

/// `sql/code/app/reading.sql` says why.
#[test]
fn a_function_that_reads_the_adapter_is_volatile_unless_its_callers_hold_the_locks() {
    let world = World::new();
    let stable: Vec<String> = world.column(
        "SELECT proname::text FROM pg_proc
         WHERE pronamespace::regnamespace::text ~ '^attendrix' AND provolatile <> 'v'
           AND coalesce(pg_get_function_sqlbody(oid), prosrc) ~ '(FROM|JOIN|,) +attendrix_app\\.[a-z]' ORDER BY 1",
    );
    let after_locks = "app_ids cleaned_classes cleaned_events cleaned_tasks course_name \
                       early_task_batches enrolment_changes enrolment_rows exam_halls news_input suspect_classes";
    assert_eq!(stable.join(" "), after_locks);
}

#[test]
fn a_rewrite_of_users_as_the_ticks_start_erases_nobody() {
    for isolation in ["read committed", "repeatable read", "serializable"] {
        let world = World::new();
        let story = Story::begin(&world);
        let mut cron = session_at(&world, isolation);
        migrate_under(&world, REWRITE_USERS, || {
            let refusal = cron.batch_execute("SELECT attendrix.sweep()").err();
            let expected = (isolation != "read committed").then_some("40001");
            assert_eq!(refusal.as_ref().map(|error| error.code().unwrap().code()), expected);
        });
        cron.batch_execute("SELECT attendrix.sweep()").or_fail();
        assert_nobody_was_erased(&world, &story);
        assert_eq!(world.count("attendrix_impl.missing_student"), 0);
    }
}

#[test]
fn pushes_that_fall_due_during_a_rewrite_arrive_and_switches_stay_off() {
    let world = patient_world();
    add_notice_type(&world);
    let [asha, mute] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[]));
    world.prefer(mute, "notifications_enabled = false");
    world.wait_until_idle();
    let rewrites = [
        REWRITE_USERS,
        "ALTER TABLE user_preferences ADD noise float8 DEFAULT random()",
        "CREATE TEMP TABLE kept AS TABLE user_preferences; TRUNCATE user_preferences;
         INSERT INTO user_preferences TABLE kept",
    ];
    for (round, rewrite) in rewrites.iter().enumerate() {
        migrate_under(&world, rewrite, || {
            notify(&world, &[asha, mute], "Hello", &round.to_string())
        });
        world.wait_until_idle();
        assert_eq!((bodies(&world, asha).len(), bodies(&world, mute).len()), (round + 1, 0));
    }
}

#[test]
fn a_rewrite_during_a_sync_or_a_feed_request_changes_nothing() {
    let world = patient_world();
    let story = Story::begin(&world);
    let secret: String =
        world.value_with("SELECT attendrix.create_calendar_feed($1)", &[&story.asha]);
    let rewrite = |round: i32| {
        format!(
            "ALTER TABLE classes ADD noise{round} float8 DEFAULT random(); ALTER TABLE users ADD noise{round} float8 DEFAULT random()"
        )
    };
    migrate_under(&world, &rewrite(1), || {
        world.rows("SELECT attendrix.request_calendar_sync($1)", &[&story.asha]);
    });
    let mut gateway = session_at(&world, "read committed");
    migrate_under(&world, &rewrite(2), || {
        let length = "SELECT jsonb_array_length(attendrix.calendar_feed($1))";
        assert_eq!(gateway.query_one(length, &[&secret]).or_fail().get::<_, i32>(0), 1);
    });
    assert_nobody_was_erased(&world, &story);
    assert_eq!(world.standins.counts().google.writes, 1);
}

#[test]
fn a_view_with_a_typo_erases_nobody_and_loses_no_push() {
    let world = World::new();
    add_notice_type(&world);
    let story = Story::begin(&world);
    world.add_students(24, &[&story.algebra]);
    world.connect_everyone();
    world.wait_until_idle();
    let stock: String = world.value("SELECT rtrim(pg_get_viewdef('attendrix_app.students'), ';')");
    world.sql(&format!(
        "CREATE OR REPLACE VIEW attendrix_app.students AS SELECT * FROM ({stock}) s WHERE role = 'studnet';
         SELECT attendrix.sweep()"
    ));
    notify(&world, &[story.asha], "Hello", "hello");
    diagnosis(&world, "missing students", "error", "25 students", "erase_missing_students");
    wait_for(&world, "attendrix.notification_log WHERE reason ~ 'missing from the app'");
    assert_nobody_was_erased(&world, &story);

    world.sql(&format!(
        "CREATE OR REPLACE VIEW attendrix_app.students AS {stock};
         SELECT attendrix.sweep();
         UPDATE attendrix.notification_log SET due_at = now() WHERE outcome = 'held'"
    ));
    assert_nobody_was_erased(&world, &story);
    assert_eq!(bodies(&world, story.asha), ["Hello"]);
    assert_eq!(world.count("attendrix.doctor() WHERE name = 'missing students'"), 0);
}

#[test]
fn setup_follows_the_name_when_a_table_is_swapped() {
    for detach in ["", "SELECT attendrix.detach();"] {
        let world = World::new();
        let story = Story::begin(&world);
        world.sql(&format!(
            "ALTER TABLE classes RENAME TO classes_old; {detach}
             CREATE TABLE classes (LIKE classes_old INCLUDING ALL);
             INSERT INTO classes TABLE classes_old; UPDATE classes SET venue = 'Annexe'"
        ));
        diagnosis(&world, "triggers on classes", "error", "missing", "setup()");
        world.setup();
        world.sql("DROP TABLE classes_old CASCADE");
        world.wait_until_idle();
        assert!(bodies(&world, story.asha)[0].contains("in Annexe"));
        story.assert_followed(&world, "Room 2");
        assert_eq!(world.count("attendrix.doctor() WHERE detail ~ 'your own'"), 0);
    }
}

#[test]
fn ticks_go_on_when_a_table_is_swapped_and_the_sweep_follows_its_name() {
    let world = World::new();
    let story = Story::begin(&world);
    world.add_class(&story.algebra, 9);
    world.sql(
        "CREATE TABLE fresh (LIKE classes INCLUDING ALL); INSERT INTO fresh TABLE classes;
         ALTER TABLE classes RENAME TO classes_old; ALTER TABLE fresh RENAME TO classes",
    );
    world.sql("SELECT attendrix.evaluate_notifications()");
    wait_for(&world, "attendrix.notification_log WHERE notification_type = 'class_reminder'");
    world.sql("SELECT attendrix.sweep(); DROP TABLE classes_old CASCADE");
    world.wait_until_idle();
    story.assert_followed(&world, "Room 2");
}

#[test]
fn pushes_wait_while_their_switch_has_another_name() {
    let world = World::new();
    let story = Story::begin(&world);
    let mute = world.add_student("Ravi Menon", &[&story.algebra]);
    world.prefer(mute, "notif_class_cancelled = false, notif_task_published = false");
    let rename = |from: &str, to: &str| {
        world.sql(&format!(
            "ALTER TABLE user_preferences RENAME {from}_class_cancelled TO {to}_class_cancelled;
             ALTER TABLE user_preferences RENAME {from}_task_published TO {to}_task_published;
             UPDATE attendrix.notification_log SET due_at = now() WHERE outcome = 'held'"
        ));
    };
    rename("notif", "push");
    world.cancel_class(story.class);
    world.sql("SELECT attendrix.notify(array_agg(id), 'task_published', '{}', 'own') FROM users");
    wait_for(
        &world,
        "attendrix.notification_log WHERE reason ~ 'has gone from the app' HAVING count(*) = 4",
    );
    diagnosis(
        &world,
        "switches",
        "error",
        "notif_class_cancelled, notif_task_published",
        "setup()",
    );

    rename("push", "notif");
    world.wait_until_idle();
    assert_eq!((bodies(&world, story.asha).len(), bodies(&world, mute).len()), (2, 0));
}

#[test]
fn an_app_with_no_semesters_on_its_classes_is_served_as_before() {
    let world = World::new();
    let story = Story::begin(&world);
    world.sql("SELECT attendrix.detach(); ALTER TABLE classes DROP semester_id");
    world.setup();
    world.setup();
    world.sql("SELECT attendrix.evaluate_notifications()");
    world.wait_until_idle();
    story.assert_followed(&world, "Room 2");
    let about_the_app = "attendrix.doctor() WHERE name ~ '^(table|adapter)' AND status <> 'ok'";
    assert_eq!(world.count(about_the_app), 0);
}
