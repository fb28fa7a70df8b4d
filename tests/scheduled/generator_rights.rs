//! Whose rights a SQL generator has.

use attendrix_sandbox::command::output;
use attendrix_tests::{BATCH, World};

use crate::support::Summaries;

/// The session is left as `reporter`, an ordinary member of `attendrix_app`.
fn world_of_a_reporter() -> World {
    let world = World::builder().set("attendrix.max_attempts", "1").start();
    world.enable_by_day();
    world.sql(
        "CREATE ROLE reporter IN ROLE attendrix_app; GRANT CREATE ON SCHEMA public TO reporter;
         SET ROLE reporter",
    );
    world
}

fn error_of_a_run(world: &World) -> Option<String> {
    world.execute("2025-Q2");
    attendrix_tests::eventually("the run has ended", || {
        world.count("attendrix.summary_runs WHERE finished_at IS NOT NULL") == 1
    });
    world.value("SELECT last_error FROM attendrix.summary_runs")
}

#[test]
fn a_generator_runs_as_its_registrant_and_cannot_become_the_worker() {
    let world = world_of_a_reporter();
    world.sql(
        "CREATE TABLE later ();
         CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON later INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()",
    );
    for (statements, refusal) in [
        ("RESET ROLE;", "cannot set parameter \"role\""),
        ("SET SESSION AUTHORIZATION DEFAULT;", "cannot set parameter \"session_authorization\""),
        ("CREATE TEMP TABLE left_behind ();", "security-restricted operation"),
        ("INSERT INTO public.later DEFAULT VALUES;", "cannot fire deferred trigger"),
        ("PERFORM FROM attendrix_impl.connection;", "permission denied"),
    ] {
        world.generate_with(statements);
        let error = error_of_a_run(&world).unwrap_or_default();
        assert!(error.contains(refusal), "{statements} gave {error:?}");
    }

    world.generate_with(
        "UPDATE public.calls SET request = to_jsonb(current_user); SET default_transaction_read_only = on;",
    );
    assert_eq!(error_of_a_run(&world), None);
    assert_eq!(world.value::<String>("SELECT request #>> '{}' FROM calls"), "reporter");

    // The setting did not outlive the call.
    world.sql("SELECT attendrix.reset_summary_generator()");
    world.execute("2025-Q1");
    world.sql("RESET ROLE");
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.summary_runs WHERE status = 'success'"), 2);
}

#[test]
fn nobody_registers_more_power_than_they_have() {
    let world = world_of_a_reporter();
    world.generate_with("");

    let register =
        "DELETE FROM attendrix.summary_generator; INSERT INTO attendrix.summary_generator";
    let as_worker = format!("{register} VALUES (true, 'public', 'generate', 'attendrix_worker')");
    world.assert_error(&as_worker, "42501", "may not register a generator that runs as");
    let service = format!("{register} (url) VALUES ('{}/summaries')", world.standins.url());
    world.assert_error(&service, "42501", "only a superuser");
    world.sql("SET ROLE attendrix_worker");
    world.assert_error(&as_worker, "42501", "permission denied");
}

#[test]
fn a_dump_keeps_the_registration_the_schedule_and_finished_runs() {
    let world = world_of_a_reporter();
    world.generate_with("");
    world.sql("SELECT attendrix.schedule_half_year_run('0 6 2 1,7 *')");
    assert_eq!(error_of_a_run(&world), None);
    // pg_cron lives in one database only.
    world.sql("RESET ROLE; DROP EXTENSION IF EXISTS pg_cron");
    world.sql("CREATE DATABASE restored");

    let dump = output(&mut world.server.pg_dump()).unwrap();
    let file = world.write_file("dump.sql", &dump).unwrap();
    output(world.server.psql().args(["--dbname=restored", "--file"]).arg(file)).unwrap();

    let mut restored = world.server.connect_to("restored").unwrap();
    let mut value = |query: &str| restored.query_one(query, &[]).unwrap().get::<_, String>(0);
    assert_eq!(value("SELECT run_as::text FROM attendrix.summary_generator"), "reporter");
    assert_eq!(
        value(
            "SELECT cron_expression FROM attendrix.summary_schedule WHERE period_type = 'half_year' AND enabled"
        ),
        "0 6 2 1,7 *"
    );
    let again = format!("attendrix.execute_summary_job('quarterly', '{{{BATCH}}}', '2025-Q2')");
    assert_eq!(value(&format!("SELECT outcome FROM {again}")), "already_done");
}
