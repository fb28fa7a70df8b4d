//! A claim lasts as long as its work, and a result counts only while the claim stands.

use attendrix_standins::{Effect, Fault, GoogleError, OneSignal, Route};
use attendrix_tests::{World, eventually};
use chrono::{DateTime, Utc};

use crate::support::{Workers, activity};

fn wait_until_settled(world: &World) {
    let mut db = world.new_session();
    eventually("the result is in", || activity(&mut db, "calendar") == "0 in flight");
}

#[test]
fn work_that_outlasts_its_visibility_timeout_and_lease_never_runs_twice_at_once() {
    let world = World::builder()
        .set("attendrix.visibility_timeout", "1s")
        .set("attendrix.lease_ttl", "1s")
        .start();
    let class = world.connected_class_of(1);
    world.standins.inject(Fault::summary(Effect::HangAfter));
    world.sql(&format!(
        "SELECT attendrix.register_summary_service('{}/summaries'), attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly')",
        world.standins.url()
    ));
    eventually("the summary hangs", || world.standins.summaries().len() == 1);
    world.hang_calls(&class, "Botany");
    let before = world.standins.counts();

    let long_past: DateTime<Utc> = world.value("SELECT now() + '4 seconds'");
    let renewed = "SELECT count(*) FROM (
        SELECT due_at FROM attendrix_impl.job
        UNION ALL SELECT due_at FROM attendrix_impl.push_call
        UNION ALL SELECT expires_at FROM attendrix.gcal_user_sync_leases
        UNION ALL SELECT expires_at FROM attendrix.scheduler_locks) held (until) WHERE until > $1";
    eventually("all five holds were renewed again and again", || {
        world.value_with::<i64>(renewed, &[&long_past]) == 5
    });
    assert_eq!(world.standins.counts(), before);

    world.standins.clear_faults();
    world.wait_until_idle();
    assert_eq!(world.standins.summaries().len(), 1);
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}

#[test]
fn a_late_result_from_a_lost_claim_changes_nothing() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let state = || -> String {
        world.value(
            "SELECT concat((SELECT string_agg(j::text, '') FROM attendrix_impl.job j),
                           (SELECT string_agg(e::text, '') FROM attendrix_impl.calendar_event e),
                           (SELECT string_agg(c::text, '') FROM attendrix_impl.connection c))",
        )
    };
    for succeeds in [true, false] {
        let batches = || Fault::google(Effect::Hang).route(Route::Batch);
        let hang = world.standins.inject(batches());
        if !succeeds {
            world.standins.inject(Fault::google(GoogleError::backend_error()).parts());
        }
        // As in a long outage, after which a failure would also reorder the job.
        world.sql(&format!(
            r#"UPDATE classes SET venue = 'Room {succeeds}';
               SELECT attendrix.release_changes(announce => false); DELETE FROM pgmq.q_gcal_sync_queue;
               SELECT attendrix_impl.add_student_jobs('sync_calendar', '{{{}}}', '{{}}');
               UPDATE attendrix_impl.job SET history = '{{"waits": 9}}'"#,
            class.students[0]
        ));
        eventually("the write hangs", || world.standins.fired(hang) == 1);
        world.sql(
            "UPDATE attendrix_impl.job SET due_at = now() + '1 hour', claim = gen_random_uuid()",
        );
        let before = state();

        world.standins.clear_fault(hang);
        wait_until_settled(&world);
        assert_eq!(state(), before);
        assert_eq!(world.count("attendrix.gcal_user_sync_leases"), 0);

        world.standins.clear_faults();
        world.sql("UPDATE attendrix_impl.job SET due_at = now()");
        world.wait_until_idle();
        world.assert_calendars_match_timetable();
    }
}

#[test]
fn the_sweep_frees_a_call_whose_claim_ran_out_with_nobody_behind_it() {
    let world = World::new();
    let class = world.class_of(1);
    let refusal = world.standins.inject(Fault::onesignal(OneSignal::too_many_requests(1)));
    world.tell(&class.students, "Botany");
    let abandon =
        "UPDATE attendrix_impl.push_call SET claimed = true, due_at = now() - interval '1 second'
                   WHERE NOT claimed RETURNING 1";
    eventually("the call waits for another try", || !world.rows(abandon, &[]).is_empty());
    world.standins.clear_fault(refusal);

    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
}

#[test]
fn a_lease_that_expired_and_went_to_another_is_not_released_by_its_old_holder() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let asha = class.students[0];
    let ask = |call: &str, holder: &str, more: &str| -> bool {
        world.value(&format!(
            "SELECT attendrix.{call}_gcal_user_sync_lease('{asha}', '{holder}'{more})"
        ))
    };
    assert!(ask("acquire", "A", ", 1"));
    eventually("A's lease has expired, and B takes it", || ask("acquire", "B", ", 3600"));
    assert!(!ask("release", "A", ""));
    assert!(!ask("acquire", "A", ""));
    assert!(ask("release", "B", ""));

    // The same with the calendar worker as A.
    world.hang_calls(&class, "Botany");
    world.sql(&format!(
        "UPDATE attendrix.gcal_user_sync_leases SET expires_at = now() - interval '1 second';
         SELECT attendrix.acquire_gcal_user_sync_lease('{asha}', 'B', 3600)"
    ));
    let requests = world.standins.counts().google.requests;
    world.standins.clear_faults();
    eventually("the worker yields to B", || {
        world.count("attendrix.jobs WHERE last_error ~ 'lease'") == 1
    });
    assert_eq!(world.standins.counts().google.requests, requests);
    assert!(ask("release", "B", ""));
    world.wait_until_idle();
    world.assert_calendars_match_timetable();
}
