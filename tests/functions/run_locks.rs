//! `acquire_run_lock` and `release_run_lock`.

use attendrix_tests::{World, eventually};

use crate::plain;

fn call(world: &World, call: &str) -> bool {
    world.value(&format!("SELECT attendrix.{call}"))
}

#[test]
fn a_job_has_one_holder_and_only_a_named_one_renews() {
    let world = plain();
    for (step, answer) in [
        ("release_run_lock('q4')", false),
        ("acquire_run_lock('q4')", true),
        ("acquire_run_lock('q4')", false),
        ("acquire_run_lock('q4', 900, NULL)", false),
        ("acquire_run_lock('q4', 900, 'a')", false),
        ("release_run_lock('q4', 'a')", false),
        ("release_run_lock('q4')", true),
        ("acquire_run_lock('q4', holder => 'a')", true),
        ("acquire_run_lock('q4', 2147483647, 'a')", true),
        ("acquire_run_lock('q4', holder => 'b')", false),
        ("acquire_run_lock('h2', holder => 'b')", true),
        ("release_run_lock('q4')", false),
        ("release_run_lock(NULL, 'a')", false),
        ("release_run_lock('h2', 'b')", true),
        ("acquire_run_lock('q4', 1, 'a')", true),
    ] {
        assert_eq!(call(&world, step), answer, "{step}");
    }

    eventually("the lock has run out", || call(&world, "acquire_run_lock('q4', 900, 'b')"));
    assert!(!call(&world, "release_run_lock('q4', 'a')"));
    let held: Vec<String> =
        world.column("SELECT job_id || ' ' || holder FROM attendrix.scheduler_locks");
    assert_eq!(held, ["q4 b"]);

    for (arguments, sqlstate, words) in [
        ("NULL", "22004", "job_id"),
        ("''", "22004", "job_id"),
        ("'x', 0", "22023", "ttl_seconds"),
        ("'x', NULL", "22023", "ttl_seconds"),
    ] {
        let call = format!("SELECT attendrix.acquire_run_lock({arguments})");
        world.assert_error(&call, sqlstate, words);
    }
}

#[test]
fn a_lock_taken_or_taken_over_in_an_open_transaction_is_refused_without_waiting() {
    let world = plain();
    world.sql("SET statement_timeout = '20s'");
    assert!(call(&world, "acquire_run_lock('old', 1, 'a')"));
    eventually("the lock has run out", || {
        world.count("attendrix.scheduler_locks WHERE expires_at < now()") == 1
    });

    let mut other = world.new_session();
    other.batch_execute("BEGIN").unwrap();
    let both = "SELECT attendrix.acquire_run_lock('new') AND attendrix.acquire_run_lock('old')";
    assert!(other.query_one(both, &[]).unwrap().get::<_, bool>(0));
    assert!(!call(&world, "acquire_run_lock('new')"));
    assert!(!call(&world, "acquire_run_lock('old', 900, 'a')"));
    assert!(!call(&world, "release_run_lock('old', 'a')"));

    other.batch_execute("ROLLBACK").unwrap();
    assert!(call(&world, "acquire_run_lock('new')"));
    assert!(call(&world, "acquire_run_lock('old')"));
}
