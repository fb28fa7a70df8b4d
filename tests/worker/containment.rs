//! An error in the database costs only the work that caused it.

use attendrix_tests::{OrFail, World, eventually};
use uuid::Uuid;

use crate::support::Workers;

/// Replaces the view of students with one that runs these statements on reading one student.
fn spoil(world: &World, student: Uuid, statements: &str) {
    world.sql(&format!(
        "CREATE FUNCTION spoilt(id uuid, value text) RETURNS text LANGUAGE plpgsql STABLE
         AS $f$ BEGIN IF id = '{student}' THEN {statements} END IF; RETURN value; END $f$;
         DO $$ BEGIN
             EXECUTE format('CREATE VIEW stock_students AS %s', pg_get_viewdef('attendrix_app.students'));
             EXECUTE (SELECT format('CREATE OR REPLACE VIEW attendrix_app.students AS SELECT %s FROM stock_students',
                          string_agg(CASE attname WHEN 'time_zone' THEN 'spoilt(user_id, time_zone) AS time_zone'
                                                  ELSE quote_ident(attname) END, ', ' ORDER BY attnum))
                      FROM pg_attribute WHERE attrelid = 'attendrix_app.students'::regclass AND attnum > 0);
         END $$"
    ));
}

fn one_student_fails_alone(world: &World, statements: &str, reason: &str) {
    let class = world.connected_class_of(6);
    let pids = || [world.worker_pid("calendar"), world.worker_pid("notify")];
    let before = pids();
    let (unlucky, others) = class.students.split_first().unwrap();
    spoil(world, *unlucky, statements);

    world.cancel_class(class.id);
    let dead =
        format!("attendrix.dead_letters WHERE user_id = '{unlucky}' AND reason ~ '{reason}'");
    eventually("their push and their sync are given up", || world.count(&dead) == 2);
    world.wait_until_idle();
    world.assert_told_once(others, "Algebra");
    world.assert_calendars_match_timetable_except(&[*unlucky]);
    assert_eq!(world.count("attendrix.dead_letters"), 2);
    assert_eq!(world.count("attendrix.gcal_user_sync_leases"), 0);
    assert_eq!(pids(), before);
}

#[test]
fn a_view_that_fails_for_one_student_holds_up_nobody_else() {
    let world = World::builder().set("attendrix.max_backoff", "50ms").start();
    one_student_fails_alone(&world, "RAISE 'this row is spoilt';", "this row is spoilt");
    assert_eq!(world.attempts_spent(), 2 * 5);
}

#[test]
fn a_view_that_never_answers_for_one_student_meets_the_time_limit() {
    let world = World::builder()
        .set("attendrix.statement_timeout", "2s")
        .set("attendrix.max_attempts", "1")
        .start();
    one_student_fails_alone(&world, "PERFORM pg_sleep(3600);", "statement timeout");
}

#[test]
fn a_message_that_another_transaction_has_locked_holds_up_no_other() {
    let world = World::new();
    let class = world.connected_class_of(2);
    world.sql("SELECT attendrix.pause()");
    world.wait_for_reason("notify", "paused");
    world.wait_for_reason("calendar", "paused");
    world.tell(&class.students, "Botany");
    world.sql("UPDATE courses SET course_name = 'Geometry'");
    let mut admin = world.new_session();
    let lock = "BEGIN; SELECT FROM pgmq.q_notification_queue FOR UPDATE;
                SELECT FROM pgmq.q_gcal_sync_queue FOR UPDATE";
    admin.batch_execute(lock).or_fail();

    world.sql("SELECT attendrix.resume()");
    world.cancel_class(class.id);
    eventually("the later change gets through", || {
        let told =
            |&student: &Uuid| world.pushes(student).len() == 1 && world.events(student).is_empty();
        class.students.iter().all(told)
    });
    assert_eq!(world.attempts_spent(), 0);

    admin.batch_execute("ROLLBACK").or_fail();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
}

#[test]
fn no_headers_can_stop_a_queue() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let headers = [
        "null".to_owned(),
        r#"["attendrix_claim", "attendrix_suspect"]"#.to_owned(),
        format!(r#"{{"attendrix_history": {nested}, "attendrix_claim": {nested}}}"#),
        r#"{"attendrix_history": {"attempts": 4294967295, "waits": 4294967295}}"#.to_owned(),
        r#"{"attendrix_claim": "AAAAAAAA-0000-4000-8000-000000000001"}"#.to_owned(),
        r#"{"attendrix_claim": 1, "attendrix_suspect": 1, "attendrix_history": {"attempts": "x"}}"#
            .to_owned(),
    ];
    world.sql("SELECT attendrix.pause()");
    for name in crate::support::WORKERS {
        world.wait_for_reason(name, "paused");
    }
    for queue in ["gcal_sync_queue", "notification_queue", "scheduled_job_queue"] {
        for headers in &headers {
            world.sql(&format!("SELECT pgmq.send('{queue}', '\"nonsense\"', '{headers}'::jsonb)"));
        }
        world.sql(&format!(
            r#"SELECT pgmq.send('{queue}', '{{}}', '{{"attendrix_suspect": true}}', 'infinity'::timestamptz)"#
        ));
    }
    world.want_overviews(class.students[0]);
    world.sql(&format!(
        r#"SELECT pgmq.send('notification_queue', '{{"user_ids": ["{}"], "notification_type": "daily_brief", "dedup_key": "old"}}',
                            '-infinity'::timestamptz)"#,
        class.students[0]
    ));
    // A new worker also goes through the claims that it finds.
    crate::support::WORKERS.iter().for_each(|name| world.terminate_worker(name));
    world.sql("SELECT attendrix.resume()");
    world.cancel_class(class.id);

    let all = 3 * headers.len() as i64;
    eventually("each is archived", || world.count("attendrix.dead_letters") == all);
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
}
