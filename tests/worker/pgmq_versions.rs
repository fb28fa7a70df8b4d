//! A message's whole life, on the oldest and the newest PGMQ that the manual names.

use std::fs;

use attendrix_sandbox::pgmq::{NEWEST, OLDEST, Release};
use attendrix_sandbox::workspace;
use attendrix_standins::{Fault, GoogleError, Route};
use attendrix_tests::{OrFail, World, eventually};
use chrono::{DateTime, Utc};

use crate::support::Workers;

#[test]
fn the_oldest_pgmq_carries_a_message_from_send_to_teardown() {
    play_on(OLDEST);
}

#[test]
fn the_newest_pgmq_carries_a_message_from_send_to_teardown() {
    play_on(NEWEST);
}

#[test]
fn the_manual_states_the_range_that_is_tested() {
    let page = fs::read_to_string(workspace::root().join("docs/installing.md")).or_fail();
    assert!(page.contains(&format!("PGMQ {} to {}", OLDEST.version, NEWEST.version)));
}

#[test]
fn supabases_old_pgmq_is_updated_as_the_manual_says() {
    // Supabase replaces drop_queue with its own, whose signature PGMQ took up only in 1.5.0.
    for version in ["1.4.4", "1.5.1"] {
        let world = World::builder().without_setup().start();
        world.sql("CREATE EXTENSION pgmq VERSION '1.4.4'");
        world.sql(
            "SELECT pgmq.create('theirs'); SELECT pgmq.send('theirs', '7');
             ALTER EXTENSION pgmq DROP FUNCTION pgmq.drop_queue(text, boolean);
             DROP FUNCTION pgmq.drop_queue(text, boolean);
             CREATE FUNCTION pgmq.drop_queue(queue_name text) RETURNS boolean RETURN false;
             ALTER EXTENSION pgmq ADD FUNCTION pgmq.drop_queue(text)",
        );
        world.sql(&format!("ALTER EXTENSION pgmq UPDATE TO '{version}'"));
        world.assert_error("SELECT attendrix.setup()", "0A000", "too old");

        world.sql("ALTER EXTENSION pgmq UPDATE");
        world.setup();
        let algebra = world.add_course("Algebra");
        let asha = world.add_student("Asha Nair", &[&algebra]);
        let class = world.add_class(&algebra, 3000);
        world.connect_google(asha);
        world.wait_until_idle();
        assert_eq!(world.events(asha).len(), 1);
        world.cancel_class(class);
        world.sql("SELECT pgmq.send('notification_queue', '[]')");
        world.wait_until_idle();
        assert_eq!((world.events(asha).len(), world.pushes(asha).len()), (0, 1));
        assert_eq!(world.count("pgmq.a_notification_queue"), 1);

        world.sql("SELECT attendrix.teardown()");
        assert_eq!(world.count("pgmq.list_queues()"), 1);
        assert_eq!(world.count("pgmq.read('theirs', 0, 9) WHERE message = '7'"), 1);
    }
}

/// What PGMQ keeps about the reading of a table's only message.
#[derive(Debug, PartialEq)]
struct Reads {
    count: i32,
    /// `None` if it has no `last_read_at`.
    last_was_in_this_step: Option<bool>,
}

fn reads_after(world: &World, table: &str, step: impl FnOnce()) -> Reads {
    let began: DateTime<Utc> = world.value("SELECT clock_timestamp()");
    step();
    let query =
        format!("SELECT read_ct, last_read_at BETWEEN $1 AND clock_timestamp() FROM pgmq.{table}");
    let rows = world.rows(&query, &[&began]);
    assert_eq!(rows.len(), 1, "messages in {table}");
    Reads { count: rows[0].get(0), last_was_in_this_step: rows[0].get(1) }
}

fn play_on(release: Release) {
    let world = World::builder()
        .set("attendrix.max_attempts", "2")
        .set("attendrix.max_backoff", "1h")
        .without_setup()
        .start();
    world.sql(&format!("CREATE EXTENSION pgmq VERSION '{}'", release.version));
    world.setup();
    let installed: String =
        world.value("SELECT extversion FROM pg_extension WHERE extname = 'pgmq'");
    assert_eq!(installed, release.version);

    // A queue that only PGMQ's own functions touch shows what ours must look like.
    let theirs = |table: &str, step: &str| reads_after(&world, table, || world.sql(step));
    let sent = theirs("q_theirs", "SELECT pgmq.create('theirs'); SELECT pgmq.send('theirs', '1')");
    world.sql("SELECT pgmq.read('theirs', 0, 1)");
    let archived =
        theirs("a_theirs", "SELECT pgmq.archive('theirs', msg_id) FROM pgmq.read('theirs', 0, 1)");
    assert_eq!(archived, Reads { count: 2, last_was_in_this_step: Some(true) });

    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 3000);
    world.wait_until_idle();
    let refusal = Fault::google(GoogleError::invalid("No calendars today"));
    world.standins.inject(refusal.route(Route::CalendarInsert));

    let send = || {
        world.sql("SELECT attendrix.pause()");
        world.wait_for_reason("calendar", "paused");
        world.connect_google(asha);
        world.rows("SELECT attendrix.request_calendar_sync($1)", &[&asha]);
    };
    assert_eq!(reads_after(&world, "q_gcal_sync_queue", send), sent);
    world.sql("SELECT attendrix.resume()");
    eventually("the first attempt has failed", || world.attempts_spent() == 1);
    let retry = || {
        world.sql("UPDATE attendrix_impl.job SET due_at = now()");
        eventually("it is given up", || world.count("attendrix.dead_letters") == 1);
    };
    assert_eq!(reads_after(&world, "a_gcal_sync_queue", retry), archived);

    world.standins.clear_faults();
    assert_eq!(
        world.column::<String>("SELECT outcome FROM attendrix.retry_dead_letters()"),
        ["retried"]
    );
    world.wait_until_idle();
    assert!(world.event(asha, class).is_some());
    world.cancel_class(class);
    world.wait_until_idle();
    assert_eq!((world.events(asha).len(), world.pushes(asha).len()), (0, 1));

    world.sql("SELECT pgmq.send(queue, '[]') FROM attendrix.queues");
    eventually("the rubbish is given up", || world.count("attendrix.dead_letters") == 3);
    let in_archives = || {
        ["gcal_sync_queue", "notification_queue", "scheduled_job_queue", "theirs"]
            .map(|queue| world.count(&format!("pgmq.a_{queue}")))
    };
    assert_eq!(in_archives(), [1, 1, 1, 1]);
    world.sql("SELECT attendrix.prune(now() + interval '1 year')");
    assert_eq!(in_archives(), [0, 0, 0, 1]);

    world.sql("SELECT attendrix.teardown()");
    assert_eq!(
        world.column::<String>("SELECT queue_name::text FROM pgmq.list_queues()"),
        ["theirs"]
    );
}
