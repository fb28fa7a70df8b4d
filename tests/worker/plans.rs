//! Work grows with the backlog and not with its square, also when the statistics say "empty".

use attendrix_sandbox::Shutdown;
use attendrix_standins::{Effect, Fault};
use attendrix_tests::{OrFail, World, eventually};

const STUDENTS: usize = 600;

/// Logs how each statement of each process ran.
fn explain_everything(world: &World) {
    let preloaded: String = world.value("SHOW shared_preload_libraries");
    for (name, value) in [
        ("shared_preload_libraries", format!("{preloaded},auto_explain").as_str()),
        ("auto_explain.log_min_duration", "0"),
        ("auto_explain.log_nested_statements", "on"),
        ("auto_explain.log_analyze", "on"),
        ("auto_explain.log_timing", "off"),
    ] {
        world.server.configure(name, value).or_fail();
    }
    world.server.restart(Shutdown::Fast).or_fail();
}

/// The most rows, or pairs of rows, that one step of a logged statement looked at and threw away.
fn discarded(entry: &str) -> f64 {
    let (mut loops, mut rows) = (1.0, 0.0);
    for line in entry.lines() {
        if let Some((_, count)) = line.split_once(" loops=") {
            loops = count.trim_end_matches(')').parse().unwrap_or(1.0);
        } else if let Some((_, count)) = line.split_once("Rows Removed by ") {
            let (_, count) = count.split_once(": ").expect("a count");
            rows = f64::max(rows, loops * count.parse::<f64>().or_fail());
        }
    }
    rows
}

#[test]
fn a_burst_after_the_tables_were_analysed_as_empty_is_linear() {
    burst_after(0);
}

#[test]
fn a_burst_after_a_small_log_was_analysed_is_linear() {
    burst_after(20);
}

/// First sends this many pushes to each of as many students, and has the tables analysed.
fn burst_after(earlier: u64) {
    let world =
        World::builder().set("autovacuum", "off").set("attendrix.push_concurrency", "256").start();
    let algebra = world.add_course("Algebra");
    world.add_students(STUDENTS, &[&algebra]);
    let class = world.add_class(&algebra, 600);
    world.sql(&format!(
        "SELECT attendrix.notify(ARRAY(SELECT id FROM users LIMIT {earlier}), 'class_cancelled', '{{}}', n::text)
         FROM generate_series(1, {earlier}) n"
    ));
    world.wait_until_idle();
    // As autovacuum finds a busy queue between two bursts: with pages, and no rows.
    world.sql(
        "SELECT attendrix.pause();
         ANALYZE;
         UPDATE pg_class SET relpages = 10
         WHERE reltuples = 0 AND relname ~ '^(q_|notification_log|push_call|gcal_user_sync_leases)'",
    );
    explain_everything(&world);

    world.connect_everyone();
    world.sql(
        "SELECT attendrix.notify(ARRAY[id], 'class_cancelled', jsonb_build_object('course_name', id), 'each') FROM users;
         SELECT attendrix.request_calendar_sync(id) FROM users",
    );
    world.cancel_class(class);
    world.add_class(&algebra, 9);
    world.sql("SELECT attendrix.sweep(), attendrix.evaluate_notifications()");
    // So that the sweep meets a full table of calls, and many replies come back together.
    let hang = world.standins.inject(Fault::onesignal(Effect::Hang));
    world.sql("SELECT attendrix.resume()");
    eventually("calls are on their way", || world.standins.fired(hang) >= 200);
    world.sql("SELECT attendrix.sweep(), attendrix.evaluate_notifications(), attendrix.prune()");
    world.standins.clear_fault(hang);
    world.wait_until_idle();
    world.assert_calendars_match_timetable();
    assert_eq!(
        world.standins.counts().onesignal.deliveries,
        3 * STUDENTS as u64 + earlier * earlier
    );
    assert_linear(&world);
}

#[test]
fn news_of_many_classes_after_the_tables_were_analysed_as_empty_is_linear() {
    let world = World::builder().set("autovacuum", "off").start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 600);
    world.sql(&format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         SELECT batch_id, semester_id, course_id, scheduled_start + later, scheduled_end + later
         FROM classes, generate_series(1, {STUDENTS}) AS n, make_interval(hours => 6 * n) AS later;
         SELECT attendrix.release_changes(announce => false)"
    ));
    world.wait_until_idle();
    world.sql("DELETE FROM attendrix_impl.revision");
    world.sql("VACUUM ANALYZE");
    explain_everything(&world);

    // The worker makes its plans now, and keeps them.
    world.cancel_class(class);
    world.wait_until_idle();
    let earlier = world.pushes(asha).len();
    for edit in ["UPDATE classes SET venue = 'Annexe'", "DELETE FROM classes"] {
        world.sql(&format!("{edit}; SELECT attendrix.release_changes()"));
        world.wait_until_idle();
    }
    assert_eq!(world.pushes(asha).len(), earlier + 2);
    assert_linear(&world);
}

fn assert_linear(world: &World) {
    let log = world.server_log();
    let entries: Vec<&str> = log.split("Query Text: ").skip(1).collect();
    assert!(entries.iter().any(|entry| entry.contains("Delete on push_call")));
    // A join with the types of notification rightly discards a dozen pairs for each student.
    let mut quadratic: Vec<String> = entries
        .iter()
        .filter(|entry| discarded(entry) > 20.0 * STUDENTS as f64)
        .map(|entry| entry.chars().take(300).collect())
        .collect();
    quadratic.sort();
    quadratic.dedup();
    assert!(quadratic.is_empty(), "{}", quadratic.join("\n\n"));
}

/// Rows of these tables that the statement read by scanning.
fn scanned_by(world: &World, statement: &str, tables: &str) -> i64 {
    let mut session = world.new_session();
    session.batch_execute(&format!("BEGIN; {statement}")).or_fail();
    let scanned = format!(
        "SELECT sum(seq_tup_read)::bigint FROM pg_stat_xact_user_tables WHERE relname IN ({tables})"
    );
    session.query_one(&scanned, &[]).or_fail().get(0)
}

#[test]
fn a_mass_import_and_a_tick_in_a_holiday_scan_no_table_of_students() {
    let world = World::new();
    world.sql(
        "INSERT INTO users (id, email, full_name)
         SELECT gen_random_uuid(), n || '@example.edu', 'Student' FROM generate_series(1, 300) AS n;
         ANALYZE",
    );
    world.wait_until_idle();
    let import = "SELECT attendrix.import_google_connection(id, email, 'ok-' || id) FROM users";
    assert_eq!(scanned_by(&world, import, "'connection', 'user_google_integrations'"), 0);
    assert!(scanned_by(&world, "SELECT attendrix.evaluate_notifications()", "'users'") < 300);
}
