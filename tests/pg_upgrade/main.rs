//! Work that waits comes through `pg_upgrade`. These need a second version of PostgreSQL, so they
//! run only when named: `cargo xtask test --upgrade-to PG_CONFIG --test pg_upgrade`.

#[path = "../install/history.rs"]
mod history;
#[expect(dead_code, reason = "another suite uses the rest")]
#[path = "../hosted/support.rs"]
mod hosted;
#[expect(dead_code, reason = "another suite uses the rest")]
#[path = "../install/support.rs"]
mod support;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Prefix, queues, source};
use attendrix_standins::{Fault, Reply};
use attendrix_tests::{OrFail, Server, Shutdown, World, eventually, oracle, zone_where_it_is};
use history::History;
use hosted::Hosted;
use postgres::Client;
use support::{DATA_TABLES, rows_of};

/// Upgrades the world's stopped server, and starts the new one.
fn upgrade(world: &World) -> (Server, Client) {
    let sent = || {
        let counts = world.standins.counts();
        (counts.google.writes, counts.onesignal.deliveries)
    };
    let before = sent();
    let new = world.server.pg_upgrade(&Prefix::newer_from_env().or_fail()).or_fail();
    assert_eq!(sent(), before, "a worker ran in one of pg_upgrade's own servers");
    new.start().or_fail();
    let db = new.connect().or_fail();
    (new, db)
}

#[test]
fn a_paused_database_keeps_every_row_and_carries_on() {
    let world = World::new();
    let history = History::make(&world);
    let rows = rows_of(&mut world.new_session(), DATA_TABLES);
    world.server.stop(Shutdown::Fast).or_fail();

    let (new, mut db) = upgrade(&world);
    assert_eq!(rows_of(&mut db, DATA_TABLES), rows);
    history.assert_goes_on(&world, &mut db);
    assert_eq!(new.crashes(), [""; 0]);
}

#[test]
fn queued_syncs_held_pushes_and_an_unpublished_change_each_go_out_once() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let students = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[&algebra]));
    let [asha, sleeper] = students;
    let [cancelled, moved] = [600, 800].map(|minutes| world.add_class(&algebra, minutes));
    world.connect_everyone();
    let night =
        "quiet_hours_enabled = true, quiet_hours_start = '23:00', quiet_hours_end = '07:00'";
    world.prefer(sleeper, &format!("{night}, timezone = '{}'", zone_where_it_is(2)));
    world.sql(&format!(
        "INSERT INTO attendrix.notification_types (notification_type, quiet_hours, lifetime)
         VALUES ('library_fine', 'hold', '3 days');
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('library_fine', 'playful', 'A fine', 'A book is overdue');
         SELECT attendrix.notify('{{{asha},{sleeper}}}', 'library_fine', '{{}}', 'fine')"
    ));
    world.wait_until_idle();
    assert_eq!(students.map(|student| world.pushes(student).len()), [1, 0]);

    world.standins.inject(Fault::google(Reply::new(503, "away")));
    world.standins.inject(Fault::onesignal(Reply::new(503, "away")));
    world.cancel_class(cancelled);
    world.let_it_be_published();
    world.sql("SELECT attendrix.hold_changes()");
    world.sql(&format!("UPDATE classes SET venue = 'Room 2' WHERE class_id = '{moved}'"));
    assert!(world.count("attendrix.queues WHERE worker = 'calendar' AND depth > 0") > 0);
    world.server.stop(Shutdown::Fast).or_fail();
    world.standins.clear_faults();

    let (new, mut db) = upgrade(&world);
    let told = |student| -> Vec<String> {
        world
            .pushes(student)
            .iter()
            .map(|push| push.data["type"].as_str().unwrap().into())
            .collect()
    };
    eventually("both have heard of the cancellation", || {
        students.iter().all(|&student| told(student).contains(&"class_cancelled".into()))
    });
    db.batch_execute("SELECT attendrix.release_changes()").or_fail();
    queues::wait_until_idle(&mut db, PATIENCE).or_fail();
    assert_eq!(told(sleeper), ["class_cancelled", "class_rescheduled"]);
    db.batch_execute("UPDATE user_preferences SET quiet_hours_enabled = false").or_fail();
    eventually("the held push has left", || told(sleeper).len() > 2);
    queues::wait_until_idle(&mut db, PATIENCE).or_fail();

    assert_eq!(told(asha), ["library_fine", "class_cancelled", "class_rescheduled"]);
    assert_eq!(told(sleeper), ["class_cancelled", "class_rescheduled", "library_fine"]);
    oracle::check_calendars(&mut db, &world.standins, &students).or_fail();
    assert_eq!(world.standins.counts().google.calendars, 2);
    assert_eq!(new.crashes(), [""; 0]);
}

#[test]
fn a_companion_follows_again_and_tells_what_changed_meanwhile() {
    let old = Hosted::following();
    let connected = &old.students()[..5];
    old.connect(connected);
    old.server.stop(Shutdown::Fast).or_fail();
    let cancelled = old.cancel_a_class();

    let (new, mut db) = upgrade(&old);
    attendrix_tests::eventually("it lacks the password", || {
        db.query("SELECT FROM attendrix.source WHERE state = 'stopped'", &[]).or_fail().len() == 1
    });
    db.batch_execute(&format!("{}; {}", old.follow_statement(""), World::STOP_CRON)).or_fail();
    source::wait_until_idle(&mut db, PATIENCE).or_fail();

    old.assert_told_once(&cancelled);
    old.assert_calendars_on(&mut db, connected);
    assert_eq!(new.crashes(), [""; 0]);
}
