//! `explain_notifications` answers "why didn't I get it?". The other stories read each outcome
//! through it; these are about what has not happened yet.

use attendrix_tests::World;
use chrono::{DateTime, TimeDelta, Utc};

use crate::support::Pushing;

#[test]
fn it_lists_a_students_own_pushes_since_a_time_and_then_what_is_due_next() {
    let world = World::new().with_own_types();
    let algebra = world.add_course("Algebra");
    let [asha, ravi] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[&algebra]));
    world.announce(&[asha], "news", "Old");
    world.wait_until_idle();
    let since: DateTime<Utc> = world.value("SELECT now()");
    world.announce(&[asha], "news", "New");
    world.announce(&[ravi], "news", "Ravi's");
    world.wait_until_idle();
    let (next, _after) = (world.add_class(&algebra, 600), world.add_class(&algebra, 900));

    world.sql("SET ROLE attendrix_app");
    let explain = "SELECT outcome, body, at FROM attendrix.explain_notifications($1, $2)
                   WHERE notification_type IN ('news', 'class_reminder')";
    let rows = world.rows(explain, &[&asha, &since]);
    let told: Vec<(&str, Option<&str>)> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    assert_eq!(told, [("accepted", Some("New")), ("upcoming", None)]);
    assert_eq!(world.rows(explain, &[&asha, &None::<DateTime<Utc>>]).len(), 3);
    world.sql("RESET ROLE");
    let start: DateTime<Utc> =
        world.value_with("SELECT scheduled_start FROM classes WHERE class_id = $1", &[&next]);
    assert_eq!(rows[1].get::<_, DateTime<Utc>>(2), start - TimeDelta::minutes(10));

    world.assert_error("SELECT attendrix.explain_notifications(NULL)", "22004", "user_id");
    let stranger = "SELECT attendrix.explain_notifications(gen_random_uuid())";
    world.assert_error(stranger, "P0002", "there is no student");
}

#[test]
fn it_shows_what_still_waits_in_the_queue_and_what_the_worker_waits_for() {
    let world = World::new().with_own_types();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let omar = world.add_student("Omar Example", &[]);
    let class = world.add_class(&algebra, 600);
    world.pause_pushes();
    world.announce(&[asha], "news", "Hello");
    world.cancel_class(class);
    world.sql(
        "SELECT pgmq.send('notification_queue', m::jsonb)
         FROM unnest(ARRAY['7', '{\"user_ids\": 7}', '{\"user_ids\": {\"a\": 1}}', '{\"groups\": \"a\"}']) m",
    );
    for kind in ["news", "class_cancelled"] {
        let waiting = "pending: waiting in the queue; the worker is waiting: the queue is paused";
        assert_eq!(world.fates(asha, kind), [waiting], "{kind}");
        assert!(world.fates(omar, kind).is_empty());
    }
}
