//! Races, crashes and failures during a run.

use attendrix_sandbox::command::output;
use attendrix_standins::{Effect, Fault};
use attendrix_tests::{BATCH, World, eventually};
use serde_json::Value;
use uuid::Uuid;

use crate::support::Summaries;

const WAITS_AT_THE_GATE: &str =
    "pg_stat_activity WHERE query LIKE 'generating summary%' AND wait_event = 'PgSleep'";

/// Three students, and a generator that does the default one's work and then waits, uncommitted,
/// until the table `gate` has a row.
fn world_with_a_gate() -> (World, Vec<Uuid>) {
    let world = World::builder().set("attendrix.visibility_timeout", "1s").start();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(3, &[&algebra]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[]);
    world.enable_by_day();
    world.sql("CREATE TABLE gate ()");
    world.generate_with(
        "PERFORM attendrix.attendance_summary(request);
         WHILE NOT EXISTS (SELECT FROM public.gate) LOOP PERFORM pg_sleep(0.05); END LOOP;",
    );
    (world, students)
}

fn wait_for_the_generator(world: &World) {
    eventually("the generator waits at the gate", || world.count(WAITS_AT_THE_GATE) == 1);
}

fn assert_one_summary_and_push_each(world: &World, students: &[Uuid]) {
    world.wait_until_idle();
    assert_eq!(world.count("calls"), 1);
    assert_eq!(world.count("attendrix.summaries"), 3);
    assert!(students.iter().all(|student| world.pushes(*student).len() == 1));
    assert_eq!(world.count("attendrix.summary_events WHERE outcome = 'success'"), 1);
    assert_eq!(world.count("attendrix.scheduler_locks"), 0);
}

fn ask_twenty_times_at_once(world: &World) -> Vec<String> {
    let ask = "SELECT outcome FROM attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')";
    let sessions: Vec<_> = (0..20).map(|_| world.new_session()).collect();
    let callers = sessions
        .into_iter()
        .map(|mut session| std::thread::spawn(move || session.query_one(ask, &[]).unwrap().get(0)));
    callers.collect::<Vec<_>>().into_iter().map(|caller| caller.join().unwrap()).collect()
}

#[test]
fn twenty_callers_and_a_worker_ended_mid_run_give_one_summary_and_push_each() {
    let (world, students) = world_with_a_gate();

    let outcomes = ask_twenty_times_at_once(&world);
    assert_eq!(outcomes.iter().filter(|outcome| *outcome == "queued").count(), 1, "{outcomes:?}");
    wait_for_the_generator(&world);
    assert_eq!(ask_twenty_times_at_once(&world), ["lock_contention"; 20]);
    world.terminate_worker("job");
    assert_eq!(world.count("attendrix.summaries"), 0);
    world.sql("INSERT INTO gate DEFAULT VALUES");
    world.wait_until_idle();
    assert_eq!(world.execute("2025-Q2"), "already_done");
    assert!(!ask_twenty_times_at_once(&world).contains(&"queued".to_owned()));

    assert_one_summary_and_push_each(&world, &students);
    let log = world.server_log();
    let lines = log.lines().filter_map(|line| line.split_once("LOG:  attendrix summary "));
    let logged: Vec<Value> = lines.map(|(_, json)| serde_json::from_str(json).unwrap()).collect();
    assert_eq!(logged.len(), world.outcomes().len());
    let contention = logged.iter().filter(|event| {
        event["outcome"] == "lock_contention" && event["metadata"]["job_id"] == "summary:B1:2025-Q2"
    });
    assert!(contention.count() >= 20);
}

#[test]
fn a_worker_killed_mid_run_gives_one_summary_and_push_each() {
    let (world, students) = world_with_a_gate();
    world.execute("2025-Q2");
    wait_for_the_generator(&world);

    world.expect_crash();
    let worker = world.wait_for_worker("job");
    output(std::process::Command::new("sh").args(["-c", &format!("kill -KILL {worker}")])).unwrap();
    eventually("the server has recovered", || {
        world.server_log().matches("ready to accept connections").count() >= 2
    });
    world.sql("INSERT INTO gate DEFAULT VALUES");

    assert_one_summary_and_push_each(&world, &students);
}

#[test]
fn a_slow_generator_keeps_its_lock_past_expiry_and_delays_no_push_or_calendar() {
    let (world, students) = world_with_a_gate();
    let botany = world.add_course("Botany");
    let asha = world.add_student("Asha Nair", &[&botany]);
    let class = world.add_class(&botany, 90);
    world.connect_google(asha);
    eventually("the class is in Asha's calendar", || world.event(asha, class).is_some());
    world.execute("2025-Q2");
    wait_for_the_generator(&world);

    eventually("the lock's row has expired", || {
        world.count("attendrix.scheduler_locks WHERE expires_at < now()") == 1
    });
    assert!(!world.value::<bool>("SELECT attendrix.acquire_run_lock('summary:B1:2025-Q2')"));
    world.cancel_class(class);
    eventually("Asha hears of the cancellation", || world.pushes(asha).len() == 1);
    eventually("the class has left her calendar", || world.calendar_differences(asha).is_empty());
    world.sql("SELECT attendrix.run_due_summaries('2025-07-02Z'), attendrix.fetch_apod(), attendrix.sweep()");
    assert_eq!(world.count(WAITS_AT_THE_GATE), 1);

    world.sql("INSERT INTO gate DEFAULT VALUES");
    assert_one_summary_and_push_each(&world, &students);
}

#[test]
fn hanging_calls_to_nasa_and_a_service_delay_no_push_or_calendar() {
    let world = World::builder().set("attendrix.request_timeout", "5min").start();
    let botany = world.add_course("Botany");
    let asha = world.add_student("Asha Nair", &[&botany]);
    let class = world.add_class(&botany, 90);
    world.enable_by_day();
    world.standins.inject(Fault::nasa(Effect::Hang));
    world.standins.inject(Fault::summary(Effect::Hang));
    world.sql(&format!(
        "SELECT attendrix.register_summary_service('{}/summaries'), attendrix.fetch_apod();
         SELECT attendrix.execute_summary_job('quarterly', NULL, year || '-Q1') FROM generate_series(2018, 2025) year",
        world.standins.url()
    ));
    eventually("all the job worker's threads hang", || world.standins.counts().faults == 5);

    world.connect_google(asha);
    world.move_class(class, 30);

    eventually("Asha hears of the move", || world.pushes(asha).len() == 1);
    eventually("her calendar follows", || world.calendar_differences(asha).is_empty());
    assert_eq!(
        world.count("apod") + world.count("attendrix.summary_runs WHERE status = 'success'"),
        0
    );
}

#[test]
fn a_student_deleted_during_a_run_keeps_no_summary() {
    let (world, students) = world_with_a_gate();
    world.execute("2025-Q2");
    wait_for_the_generator(&world);

    world.rows("DELETE FROM users WHERE id = $1", &[&students[0]]);
    world.sql("INSERT INTO gate DEFAULT VALUES");
    world.wait_until_idle();
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();

    assert_eq!(
        (world.count("attendrix.summaries"), world.count("attendrix.summary_courses")),
        (2, 2)
    );
    assert!(world.pushes(students[0]).is_empty());
}

#[test]
fn a_queued_run_waits_for_a_lock_that_someone_else_holds() {
    let (world, students) = world_with_a_gate();
    world.sql(
        "INSERT INTO gate DEFAULT VALUES;
         SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2');
         SELECT attendrix.acquire_run_lock('summary:B1:2025-Q2', holder => 'an operator')",
    );

    eventually("the worker has tried twice", || {
        world.count("attendrix_impl.job WHERE runs >= 2") == 1
    });
    world.sql("SELECT attendrix.release_run_lock('summary:B1:2025-Q2', 'an operator')");

    assert_one_summary_and_push_each(&world, &students);
    assert_eq!(world.outcomes(), ["queued", "lock_contention", "success"]);
}

#[test]
fn one_organisations_failure_is_retried_alone_and_can_be_revived() {
    let world = World::builder().set("attendrix.max_backoff", "50ms").start();
    world.add_organisation("A", "UTC");
    world.enable_by_day();
    world.generate_with(
        "IF request ->> 'organisation_id' = 'A' THEN PERFORM FROM public.missing; END IF;",
    );

    world.sql("SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')");
    world.wait_until_idle();

    let generated = "SELECT request ->> 'organisation_id' FROM calls ORDER BY 1";
    assert_eq!(world.column::<String>(generated), [BATCH], "a failed run's writes are undone");
    let failed = "SELECT concat_ws(' ', status, failed_attempts, last_error) FROM attendrix.summary_runs WHERE organisation_id = 'A'";
    assert_eq!(world.value::<String>(failed), "error 5 relation \"public.missing\" does not exist");
    assert_eq!(world.count("attendrix.summary_events WHERE outcome = 'error'"), 5);
    assert_eq!(world.tick("2025-07-02T00:00:00Z"), 0);

    world.sql("CREATE TABLE missing ()");
    for _ in 0..2 {
        world.sql(
            "SELECT pgmq.send('scheduled_job_queue', message) FROM pgmq.a_scheduled_job_queue",
        );
        world.wait_until_idle();
    }
    assert_eq!(world.column::<String>(generated), ["A", BATCH]);
    assert!(world.outcomes().ends_with(&["success".into(), "already_done".into()]));
}

#[test]
fn a_generator_that_never_ends_is_stopped_by_its_time_limit() {
    let (world, _) = world_with_a_gate();
    world.set("attendrix.summary_timeout", "200ms");
    world.set("attendrix.max_attempts", "1");

    world.execute("2025-Q2");

    world.wait_for_status(BATCH, "error");
    assert_eq!(world.count("attendrix.summary_runs WHERE last_error LIKE '%timeout%'"), 1);
    assert_eq!(world.count("attendrix.summaries") + world.count("attendrix.scheduler_locks"), 0);
}

#[test]
fn messages_that_mean_nothing_are_archived_and_stop_nothing() {
    let world = World::new();
    world.enable_by_day();
    world.sql(
        r#"SELECT pgmq.send('scheduled_job_queue', message::jsonb) FROM unnest(ARRAY[
               '[]', '{"job": "laundry"}', '{"job": "apod", "v": 2}', '{"job": "summary"}',
               '{"job": "summary", "organisation_id": "B1", "period_type": "quarterly", "period_key": "2999-Q1"}']) message"#,
    );
    world.execute("2025-Q2");
    world.wait_until_idle();

    assert_eq!(world.count("pgmq.a_scheduled_job_queue"), 5);
    assert_eq!(world.outcomes(), ["queued", "success"]);
    assert_eq!(world.count("attendrix.scheduler_locks"), 0);
}
