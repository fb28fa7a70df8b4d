//! The row that the phone reads is kept true, and the app does not notice.

use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{Calendars, DAY, Story};

#[test]
fn a_sync_that_changes_nothing_shown_does_not_fail_the_apps_transaction() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    assert!(world.integration(asha)["last_synced_at"].is_string());
    let mut app = world.new_session();
    app.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE user_google_integrations")
        .or_fail();
    world.change_class(classes[0], "venue = 'Room 2'");
    world.assert_in_step();
    world.sync_now(asha);
    app.batch_execute("UPDATE user_google_integrations SET calendar_color_id = '5'; COMMIT")
        .or_fail();

    // What is wrong or long out of date is still fixed.
    for stale in ["sync_status = 'pending'", "last_synced_at = now() - interval '1 day'"] {
        world.sql(&format!("UPDATE user_google_integrations SET {stale}"));
        world.sync_now(asha);
        let fresh = "sync_status = 'active' AND last_synced_at > now() - interval '1 hour'";
        assert_eq!(world.count(&format!("user_google_integrations WHERE {fresh}")), 1);
    }
}

#[test]
fn statuses_neither_wait_for_the_apps_rows_nor_hold_them() {
    let world = World::builder()
        .set("attendrix.lock_timeout", "1min")
        .set("log_lock_waits", "on")
        .set("deadlock_timeout", "50ms")
        .start();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(40, &[&algebra]);
    let class = world.add_class(&algebra, DAY);
    world.connect_everyone();
    world.assert_in_step();
    let showing =
        |status| world.count(&format!("user_google_integrations WHERE sync_status = '{status}'"));

    let mut app = world.new_session();
    app.batch_execute("BEGIN").or_fail();
    let touch = "UPDATE user_google_integrations SET updated_at = now() WHERE user_id = $1";
    for student in &students[..20] {
        app.execute(touch, &[student]).or_fail();
    }
    students.iter().for_each(|student| world.google_account(*student).revoke());
    world.change_class(class, "venue = 'Room 2'");
    eventually("the free rows are written", || showing("error") == 20);
    world.wait_until_idle();

    // Not even a sweep whose transaction stays open holds one.
    let mut tick = world.new_session();
    tick.batch_execute("BEGIN; SELECT attendrix.sweep()").or_fail();
    for student in &students[20..] {
        app.execute(touch, &[student]).or_fail();
    }
    app.batch_execute("COMMIT").or_fail();
    tick.batch_execute("COMMIT").or_fail();
    eventually("the others follow", || showing("error") == 40);
    let log = world.server_log();
    assert!(
        !log.lines().any(|line| line.contains("still waiting") && line.contains("transaction"))
    );
}

#[test]
fn connecting_and_disconnecting_go_through_while_the_app_holds_the_row() {
    let Story { world, asha, .. } = Story::synced(1);
    let mut app = world.new_session();
    let steps: [(&dyn Fn(), &str, bool); 2] = [
        (
            &|| world.sql(&format!("SELECT attendrix.disconnect_google('{asha}')")),
            "disconnected",
            false,
        ),
        (&|| world.consent(asha), "active", true),
    ];
    for (step, status, enabled) in steps {
        app.batch_execute("BEGIN; UPDATE user_google_integrations SET updated_at = now()")
            .or_fail();
        step();
        world.wait_until_idle();
        app.batch_execute("COMMIT").or_fail();
        eventually("the row follows", || world.integration(asha)["sync_status"] == status);
        assert_eq!(world.integration(asha)["is_sync_enabled"], enabled);
    }
    world.assert_in_step();
}

#[test]
fn an_export_of_event_ids_writes_only_what_differs_and_does_not_wait() {
    let Story { world, .. } = Story::synced(3);
    let export = "SELECT attendrix.export_calendar_event_ids()";
    world.sql(export);
    let mut app = world.new_session();
    app.batch_execute("BEGIN; SELECT FROM user_calendar_events FOR UPDATE").or_fail();
    world.sql(export);
    app.batch_execute(
        "COMMIT; UPDATE user_calendar_events SET google_event_id = 'old';
         COMMIT; BEGIN; SELECT FROM user_calendar_events FOR UPDATE",
    )
    .or_fail();
    world.assert_error(export, "55P03", "lock");
    app.batch_execute("COMMIT").or_fail();
    world.sql(export);
    assert_eq!(world.count("user_calendar_events WHERE google_event_id <> 'old'"), 3);
}

#[test]
fn a_status_that_is_given_up_stays_a_problem_and_is_written_once_the_app_takes_it() {
    let Story { world, asha, .. } = Story::synced(1);
    world.set("attendrix.max_attempts", "1");
    world.sql("ALTER TABLE user_google_integrations ADD CONSTRAINT barred CHECK (false) NOT VALID");
    world.rows("SELECT attendrix.disconnect_google($1)", &[&asha]);
    eventually("it is given up", || world.count("attendrix.dead_letters") == 1);
    assert_eq!(world.count("attendrix.problems WHERE kind = 'google_status'"), 1);

    world.sql(
        "ALTER TABLE user_google_integrations DROP CONSTRAINT barred;
         SELECT attendrix.sweep(now() + '1 hour')",
    );
    eventually("the phone is told", || world.integration(asha)["sync_status"] == "disconnected");
    assert_eq!(world.count("attendrix.problems") + world.count("attendrix.dead_letters"), 0);
}

#[test]
fn of_several_consents_that_wait_together_the_last_wins() {
    let Story { world, asha, .. } = Story::synced(1);
    let slow = world.standins.inject(Fault::google(Effect::Hang).route(Route::Token).times(1));
    world.consent_as(asha, "ok-first");
    world.wait_for_fault(slow, 1);
    world.consent_as(asha, "ok-second");
    eventually("the second waits", || {
        world.count("attendrix.jobs WHERE last_error ~ 'earlier'") > 0
    });
    world.standins.clear_faults();
    world.wait_until_idle();
    assert!(world.integration(asha)["google_email"].as_str().unwrap().contains("second"));
}
