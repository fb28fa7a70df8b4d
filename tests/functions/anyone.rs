//! The functions that change nothing need no rights, no write and no other extension.

use crate::plain;

#[test]
fn an_ordinary_role_may_compute_in_a_read_only_transaction_but_not_take_locks() {
    let world = plain();
    assert_eq!(world.count("pg_extension WHERE extname IN ('pgmq', 'pg_cron')"), 0);
    world.sql("CREATE ROLE visitor; SET ROLE visitor; SET search_path = ''");
    for call in [
        "acquire_gcal_user_sync_lease(gen_random_uuid(), 'w')",
        "release_gcal_user_sync_lease(gen_random_uuid(), 'w')",
        "acquire_run_lock('job')",
        "release_run_lock('job')",
    ] {
        world.assert_error(&format!("SELECT attendrix.{call}"), "42501", "permission denied");
    }

    world.sql("SET default_transaction_read_only = on");
    for holds in [
        "length(attendrix.gcal_event_id('a', 'b')) = 48",
        "attendrix.backoff_vt(1) = 120",
        "attendrix.quiet_hours_allows('class_reminder', '2027-01-04 23:00+05:30', '22:00', '07:00')",
        "title = 'Algebra is cancelled' FROM attendrix.render_notification('class_cancelled', 'direct', '{\"course_name\": \"Algebra\"}')",
        "count(*) = 0 FROM attendrix.group_recipients('[]')",
    ] {
        assert!(world.value::<bool>(&format!("SELECT {holds}")), "{holds}");
    }
}
