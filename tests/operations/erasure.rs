//! Deleting a user.

use attendrix_standins::{Fault, OneSignal};
use attendrix_tests::command::output;
use attendrix_tests::{OrFail, Schema, World, eventually, on_both_schemas};
use uuid::Uuid;

use crate::support::{Story, add_notice_type, bodies, notify, pause, wait_for, warnings};

/// The tables in which a dump of the whole database has these words.
fn tables_holding(world: &World, words: &str) -> Vec<String> {
    let dump = output(world.server.pg_dump().arg("--data-only")).or_fail().to_lowercase();
    let tables =
        dump.split("\ncopy ").skip(1).filter(|table| table.contains(&words.to_lowercase()));
    tables.map(|table| table.split(' ').next().unwrap().to_owned()).collect()
}

/// Leaves Asha's name in every place that can hold text, and Ben's news beside some of it.
fn spread_her_name(world: &World, story: &Story, ben: Uuid) {
    let asha = story.asha;
    add_notice_type(world);
    story.assert_followed(world, "Room 2");
    notify(world, &[asha], "Sent to Asha", "sent");
    world.wait_until_idle();
    world.standins.inject(Fault::onesignal(OneSignal::error(400, "Cannot say Asha")).times(1));
    notify(world, &[asha], "Rejected for Asha", "rejected");
    let loud = asha.to_string().to_uppercase();
    world.sql(&format!(
        r#"SELECT pgmq.send('notification_queue', message::jsonb) FROM unnest(ARRAY[
               '{{"user_ids": ["{loud}"], "notification_type": "nothing", "vars": {{"name": "Asha"}}, "dedup_key": "a"}}',
               '{{"user_ids": ["{asha}", "{ben}"], "notification_type": "nothing", "dedup_key": "b"}}',
               '{{"to": "{asha}", "text": "Hello Asha"}}']) message;
           SELECT pgmq.send('gcal_sync_queue', '{{"user_id": "{asha}", "name": "Asha"}}'), attendrix.create_calendar_feed('{asha}');
           SELECT attendrix.notify('{{{asha}}}', 'notice', '{{"text": "Later, Asha"}}', 'later', now() + interval '1 day')"#
    ));
    wait_for(world, "attendrix.dead_letters HAVING count(*) = 5");
    pause(world, "notification_queue");
    notify(world, &[asha, ben], "For both", "both");
    assert!(tables_holding(world, "Asha").len() >= 7);
}

fn assert_she_is_gone(world: &World, asha: Uuid, ben: Uuid) {
    world.sql("SELECT attendrix.resume()");
    world.wait_until_idle();
    eventually("her grant is revoked", || world.google_account(asha).is_revoked());
    assert_eq!(tables_holding(world, "Asha"), [""; 0]);
    assert_eq!(tables_holding(world, &asha.to_string()), ["attendrix.notification_log"]);
    assert_eq!(world.count(&format!("attendrix.notification_log WHERE user_id = '{asha}' AND num_nonnulls(title, body, vars) > 0")), 0);
    assert_eq!((bodies(world, asha).len(), bodies(world, ben)), (2, vec!["For both".to_owned()]));
    assert_eq!(world.count("attendrix.dead_letters"), 1);
    assert_eq!(
        world.count(&format!(
            "pgmq.a_notification_queue WHERE message -> 'user_ids' = '[\"{ben}\"]'"
        )),
        1
    );
}

on_both_schemas!(her_tokens_and_text_go_with_her_and_nobody_else_loses_anything);
fn her_tokens_and_text_go_with_her_and_nobody_else_loses_anything(schema: Schema) {
    let world = World::builder().start_on(schema);
    let story = Story::begin(&world);
    let ben = world.add_student("Ben Thomas", &[]);
    spread_her_name(&world, &story, ben);
    assert_eq!(warnings(&world, &format!("DELETE FROM users WHERE id = '{}'", story.asha)), "");
    assert_she_is_gone(&world, story.asha, ben);
}

#[test]
fn the_sweep_erases_those_whose_deletion_no_trigger_saw() {
    let world = World::new();
    let story = Story::begin(&world);
    let ben = world.add_student("Ben Thomas", &[]);
    let cyra = world.add_student("Cyra Shah", &[]);
    world.sql(&format!("SELECT attendrix.notify('{{{cyra}}}', 'class_cancelled', '{{\"course_name\": \"Cyra\"}}', 'only')"));
    world.wait_until_idle();
    spread_her_name(&world, &story, ben);
    world.sql(&format!(
        "SELECT attendrix.detach(); DELETE FROM users WHERE id IN ('{}', '{cyra}')",
        story.asha
    ));
    world.setup();
    world.sql("SELECT attendrix.sweep()");
    assert_she_is_gone(&world, story.asha, ben);
    assert_eq!(tables_holding(&world, "Cyra"), [""; 0]);
    assert_eq!(
        world.value::<Vec<Uuid>>(
            "SELECT attendrix_impl.absent_among(attendrix_impl.remembered_students())"
        ),
        Vec::<Uuid>::new()
    );
}

#[test]
fn a_shared_call_goes_with_the_last_of_its_students() {
    let world = World::new();
    add_notice_type(&world);
    let twins = [world.add_student("Mira Das", &[]), world.add_student("Mira Rao", &[])];
    world.standins.inject(Fault::onesignal(OneSignal::error(400, "No")));
    notify(&world, &twins, "Hello Mira", "hello");
    wait_for(&world, "attendrix.dead_letters");
    for (student, left) in twins.into_iter().zip([1, 0]) {
        world.sql(&format!("DELETE FROM users WHERE id = '{student}'"));
        world.wait_until_idle();
        assert_eq!(world.count("attendrix.dead_letters"), left);
    }
    assert_eq!(tables_holding(&world, "Mira"), [""; 0]);
}
