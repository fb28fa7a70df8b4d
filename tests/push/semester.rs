//! Reminders for the busiest minute of a real semester.

use std::collections::BTreeSet;

use attendrix_standins::{Effect, Fault};
use attendrix_tests::{World, eventually};
use uuid::Uuid;

use crate::support::Pushing;

/// Who attends what, read from the app's tables alone.
const ATTENDS: &str = "classes c JOIN (
        SELECT u.id, e ->> 'courseId' AS course_id, e #>> '{labSubBatch,sub_batch}' AS lab_group
        FROM users u, jsonb_array_elements(u.enrolled_courses) e
    ) s ON s.course_id = c.course_id AND (c.lab_group IS NULL OR c.lab_group = s.lab_group)";

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn the_busiest_start_gives_960_reminders_despite_repeated_ticks_and_a_worker_ended_mid_send() {
    let world = World::builder().start_on_semester();
    // The first Thursday's 14:00 comes to be ten minutes away, with nobody told.
    world.sql(
        "SET LOCAL session_replication_role = replica;
         UPDATE classes SET scheduled_start = scheduled_start - gap, scheduled_end = scheduled_end - gap
         FROM (SELECT ((start_date + 3 + time '14:00') AT TIME ZONE 'Asia/Kolkata')
                      - (date_trunc('second', now()) + interval '10 minutes') FROM semesters) shift (gap);
         SELECT attendrix.release_changes(announce => false)",
    );
    let due = format!(
        "SELECT s.id, c.class_id FROM {ATTENDS} WHERE c.scheduled_start BETWEEN now() AND now() + interval '10 minutes'"
    );
    let expected: BTreeSet<(Uuid, Uuid)> =
        world.rows(&due, &[]).iter().map(|row| (row.get(0), row.get(1))).collect();
    assert_eq!(expected.len(), 960);
    let students: BTreeSet<Uuid> = expected.iter().map(|(student, _)| *student).collect();
    assert!(students.len() < 960, "some students have two classes in that minute");

    let unanswered = world.standins.inject(Fault::onesignal(Effect::HangAfter).after(300));
    std::thread::scope(|scope| {
        for mut session in [world.new_session(), world.new_session(), world.new_session()] {
            scope.spawn(move || {
                session.batch_execute("SELECT attendrix.evaluate_notifications()").unwrap()
            });
        }
    });
    eventually("pushes are delivered and unanswered", || world.standins.fired(unanswered) >= 20);
    world.terminate_worker("notify");
    world.standins.clear_faults();
    world.tick();
    world.wait_until_idle();
    world.tick();
    world.wait_until_idle();

    let mut delivered = Vec::new();
    for row in world.rows("SELECT id, split_part(full_name, ' ', 1) FROM users", &[]) {
        let (student, name): (Uuid, &str) = (row.get(0), row.get(1));
        for push in world.got(student, "class_reminder") {
            let words = push.body.split(|letter: char| !letter.is_alphanumeric());
            assert_eq!(Vec::from_iter(words.filter(|word| word.starts_with("Student"))), [name]);
            delivered.push((student, push.data["id"].as_str().unwrap().parse().unwrap()));
        }
    }
    delivered.sort();
    assert_eq!(delivered, Vec::from_iter(expected));
    assert!(world.standins.counts().onesignal.replays >= 20);
    let accepted = "attendrix.notification_log WHERE notification_type = 'class_reminder' AND outcome = 'accepted'";
    assert_eq!(world.count(accepted), 960);
}
