//! Taking over from the Edge Functions, and the way back.

use attendrix_standins::Event;
use attendrix_tests::{World, eventually};
use chrono::{SubsecRound, TimeDelta, Utc};
use uuid::Uuid;

use crate::support::{Calendars, DAY, event_id};

/// What the Edge Functions left for a student: a row, a token in Vault and a calendar.
fn connected_before(world: &World, student: Uuid, events: &[(Uuid, &str)]) {
    world.sql(&format!(
        "CREATE SCHEMA IF NOT EXISTS vault;
         CREATE TABLE IF NOT EXISTS vault.decrypted_secrets (id uuid, decrypted_secret text);
         INSERT INTO vault.decrypted_secrets VALUES ('{student}', 'ok-{student}');
         INSERT INTO user_google_integrations (user_id, google_email, calendar_id, vault_secret_id, sync_status)
         VALUES ('{student}', '{student}@example.com', '{student}@group', '{student}', 'active')"
    ));
    world.google_account(student).seed_calendar(&format!("{student}@group"), &[]);
    for (class, id) in events {
        world.rows(
            "INSERT INTO user_calendar_events (user_id, class_id, google_event_id) VALUES ($1, $2, $3)",
            &[&student, class, id],
        );
    }
}

fn old_event(id: &str) -> Event {
    let at = Utc::now().trunc_subsecs(0) + TimeDelta::days(100);
    Event::new(id, "As the old system wrote it", at, at + TimeDelta::hours(1))
}

fn adopt(world: &World) -> Vec<String> {
    world.column("SELECT outcome FROM attendrix.adopt_google_connections() ORDER BY 1")
}

fn event_ids(world: &World, student: Uuid) -> Vec<String> {
    world.wait_until_idle();
    world.events(student).into_iter().map(|event| event.id).collect()
}

#[test]
fn calendars_events_and_tokens_are_adopted_as_the_plan_says_and_not_before_the_instant() {
    let world = World::builder().without_setup().start();
    let algebra = world.add_course("Algebra");
    let [asha, no_token, switched_off] = [0; 3].map(|_| world.add_student("Asha", &[&algebra]));
    let [kept, cancelled, new] = [1, 2, 3].map(|day| world.add_class(&algebra, day * DAY));
    world.cancel_class(cancelled);
    connected_before(&world, asha, &[(kept, "old01"), (cancelled, "old02")]);
    for id in ["old01", "old02", "party"] {
        world.google_account(asha).add_event(&old_event(id));
    }
    connected_before(&world, no_token, &[]);
    connected_before(&world, switched_off, &[]);
    world.sql(&format!(
        "DELETE FROM vault.decrypted_secrets WHERE id = '{no_token}';
         UPDATE user_google_integrations SET is_sync_enabled = false WHERE user_id = '{switched_off}'"
    ));

    world.sql("SELECT attendrix.set_cutover(now() + interval '1 day')");
    world.setup();
    assert_eq!(adopt(&world), ["adopted", "skipped: no token", "skipped: sync is off"]);
    assert_eq!(adopt(&world)[0], "already known");
    let plan = "SELECT action || ' ' || event_id FROM attendrix.plan_calendar_sync()";
    let insert = format!("insert {}", event_id(asha, new));
    assert_eq!(world.column::<String>(plan), ["update old01", "delete old02", &insert]);
    world.move_class(kept, 5);
    eventually("the worker has read the change", || world.count("pgmq.q_gcal_sync_queue") == 0);
    assert_eq!(world.google().requests, 0);

    world.sql("SELECT attendrix.set_cutover(clock_timestamp() + interval '1 second')");
    assert_eq!(event_ids(&world, asha), ["old01", &event_id(asha, new), "party"]);
    let google = world.google();
    assert_eq!((google.calendars, google.updates, google.deletes, google.inserts), (3, 1, 1, 1));
    assert_eq!(world.events(asha)[0].summary, "Algebra");
    assert_eq!(world.events(asha)[2].summary, "As the old system wrote it");
    assert!(world.column::<String>(plan).is_empty());
}

#[test]
fn old_rows_that_are_wrong_cost_no_class_its_event() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let classes = [1, 2, 3, 4, 5].map(|day| world.add_class(&algebra, day * DAY));
    // One that Google never allowed, one that it has lost, one in the trash, and one used twice.
    let ids = ["attendrix123", "lost1", "trash", "shared", "shared"];
    connected_before(&world, asha, &classes.into_iter().zip(ids).collect::<Vec<_>>());
    let account = world.google_account(asha);
    account.add_event(&old_event("trash"));
    account.add_event(&old_event("shared"));
    account.delete_event("trash");
    assert_eq!(adopt(&world), ["adopted"]);
    let own = |n: usize| event_id(asha, classes[n]);
    assert_eq!(event_ids(&world, asha), [&own(0), "lost1", "trash", "shared", &own(4)]);
}

#[test]
fn a_student_who_connects_anew_keeps_the_old_calendar_and_its_events() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    connected_before(&world, asha, &[(world.add_class(&algebra, DAY), "old01")]);
    let account = world.google_account(asha);
    account.add_event(&old_event("old01"));
    world.rows("UPDATE user_google_integrations SET google_email = $1", &[&account.email()]);
    world.consent(asha);
    assert_eq!(event_ids(&world, asha), ["old01"]);
    assert_eq!((world.google().calendars, world.google().updates), (1, 1));
}

#[test]
fn setup_refuses_a_queue_that_the_old_workers_have_not_drained() {
    let world = World::builder().without_setup().start();
    world.sql(
        r#"CREATE EXTENSION pgmq; SELECT pgmq.create('gcal_sync_queue');
           SELECT pgmq.send('gcal_sync_queue', '{"action": "full_sync"}'::jsonb)"#,
    );
    world.assert_error("SELECT attendrix.setup()", "55000", "from before attendrix");
    assert_eq!(world.count("pgmq.q_gcal_sync_queue WHERE read_ct = 0"), 1);
    world.sql("SELECT pgmq.delete('gcal_sync_queue', 1::bigint)");
    world.setup();
    let algebra = world.add_course("Algebra");
    world.add_class(&algebra, DAY);
    world.connect_google(world.add_student("Asha Nair", &[&algebra]));
    world.assert_in_step();
    world.sql("SELECT attendrix.teardown()");
    assert_eq!(
        world.column::<String>("SELECT queue_name::text FROM pgmq.meta"),
        ["gcal_sync_queue"]
    );
}

#[test]
fn no_push_that_was_due_before_the_instant_is_sent() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let [before, after] = [1, 2].map(|day| world.add_class(&algebra, day * DAY));
    world.sql("SELECT attendrix.set_cutover(now() + interval '1 day')");
    world.cancel_class(before);
    // Its reminder was due five minutes ago, so the old system has sent it.
    world.add_class(&algebra, 5);
    world.wait_until_idle();

    world.sql("SELECT attendrix.set_cutover(now())");
    world.sql("SELECT attendrix.evaluate_notifications()");
    world.cancel_class(after);
    world.wait_until_idle();
    let about_classes = |push: &&std::sync::Arc<attendrix_standins::Push>| {
        push.data["type"].as_str().unwrap().starts_with("class_")
    };
    let pushes = world.pushes(asha);
    let sent: Vec<_> = pushes.iter().filter(about_classes).map(|push| &push.data["id"]).collect();
    assert_eq!(sent, [&after.to_string()]);
    let skipped = "attendrix.notification_log
                   WHERE outcome = 'before_cutover' AND notification_type LIKE 'class%'";
    assert_eq!(world.count(skipped), 2);
    world.assert_error("SELECT attendrix.set_cutover('infinity')", "22023", "finite");
}

#[test]
fn the_way_back_leaves_every_id_in_the_apps_table_and_a_second_cut_over_doubles_nothing() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let [kept, cancelled, new] = [1, 2, 3].map(|day| world.add_class(&algebra, day * DAY));
    connected_before(&world, asha, &[(kept, "old01"), (cancelled, "old02")]);
    adopt(&world);
    world.cancel_class(cancelled);
    world.wait_until_idle();

    assert_eq!(world.value::<i64>("SELECT attendrix.export_calendar_event_ids()"), 1);
    world.sql("SELECT attendrix.teardown()");
    let exported = "SELECT google_event_id FROM user_calendar_events ORDER BY 1";
    assert_eq!(world.column::<String>(exported), [&event_id(asha, new), "old01"]);
    assert_eq!(world.integration(asha)["vault_secret_id"], asha.to_string());

    let meanwhile = world.add_class(&algebra, 4 * DAY);
    world.google_account(asha).add_event(&old_event("old04"));
    world.sql(&format!(
        "INSERT INTO user_calendar_events (user_id, class_id, google_event_id)
         VALUES ('{asha}', '{meanwhile}', 'old04')"
    ));
    world.sql("SELECT attendrix.set_cutover(now() + interval '1 day')");
    world.setup();
    assert_eq!(adopt(&world), ["already known"]);
    world.sql("SELECT attendrix.set_cutover(now())");
    assert_eq!(event_ids(&world, asha), ["old01", &event_id(asha, new), "old04"]);
}
