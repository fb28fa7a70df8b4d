//! Local times are those of the server's `AT TIME ZONE`, whichever zone data it has.

use attendrix_tests::World;

use crate::plain;

/// The rules built into the library know no summer time after 2099, so the last of these tells the
/// two apart even on a server whose data is of the same age.
const CASES: &str = "
    SELECT name AS zone, at, at AT TIME ZONE name AS local
    FROM pg_timezone_names,
         unnest('{2027-01-11 17:00Z, 2027-07-12 17:00Z, 2150-07-13 17:00Z}'::timestamptz[]) AS at
    WHERE attendrix_impl.is_time_zone(name)";

#[test]
fn quiet_hours_periods_and_schedules_agree_with_the_server_in_every_zone() {
    let world = plain();
    world.sql(&format!("CREATE TABLE cases AS {CASES}"));
    assert!(world.count("cases") > 1000);
    for disagrees in [
        "attendrix.quiet_hours_allows('daily_brief', at, local::time, local::time + '1 minute', zone)",
        "attendrix_impl.local_instant(local, zone) <> at",
        "(SELECT period_end AT TIME ZONE zone <> date_trunc('quarter', local)
          FROM attendrix.summary_period('quarterly', at, zone))",
        "(SELECT (max(due_at) AT TIME ZONE zone)::time <> '10:00'
          FROM attendrix_impl.scheduled_runs('quarterly', '0 10 5 * *', zone, at, 0))",
    ] {
        let wrong: Vec<String> =
            world.column(&format!("SELECT zone || ' ' || at FROM cases WHERE {disagrees}"));
        assert_eq!(wrong, [""; 0], "{disagrees}");
    }
}

#[test]
fn a_push_shows_the_servers_local_time() {
    let world = World::builder().set("attendrix.default_time_zone", "America/Vancouver").start();
    world.sql(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('class_reminder', 'direct', '', '{{ start_time }}')",
    );
    for day in ["2027-01-11", "2150-07-13"] {
        let render = format!(
            "SELECT body FROM attendrix.render_notification('class_reminder', 'direct',
                 jsonb_build_object('start_at', '{day} 10:00 America/Vancouver'::timestamptz))"
        );
        assert_eq!(world.value::<String>(&render), "10:00 AM", "{day}");
    }
}
