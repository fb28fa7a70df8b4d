//! Many reminders in one second, under pacing.

use attendrix_tests::{BATCH, SEMESTER, World};

use crate::support::Pushing;

/// Has the reminders of `classes` classes of `size` students in all four tones fall due at once.
/// Returns how many calls they took, and how many students were greeted by name.
fn remind(world: &World, classes: i32, size: i32) -> (usize, usize) {
    let students = world.add_crowd(classes * size);
    world.sql(&format!(
        "WITH numbered AS (SELECT id, row_number() OVER (ORDER BY id) AS n FROM users),
         toned AS (
             UPDATE user_preferences
             SET action_tone = (ARRAY['direct', 'playful', 'roast', 'motivational'])[n / {classes} % 4 + 1]
             FROM numbered WHERE user_id = numbered.id
         )
         UPDATE users SET enrolled_courses = jsonb_build_array(jsonb_build_object('courseId', 'C' || n % {classes}))
         FROM numbered WHERE users.id = numbered.id;
         INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
         SELECT '{BATCH}', '{SEMESTER}', 'C' || n, 'Room ' || n || '!', now() + '9 minutes', now() + '1 hour'
         FROM generate_series(0, {classes} - 1) n;
         INSERT INTO attendrix.notification_types (notification_type, enabled)
         SELECT notification_type, false FROM attendrix.active_notification_types
         WHERE notification_type <> 'class_reminder'"
    ));
    world.wait_until_idle();
    world.tick();
    world.wait_until_idle();

    let rooms =
        "SELECT id, 'Room ' || substr(enrolled_courses::jsonb #>> '{0,courseId}', 2) || '!',
                        split_part(full_name, ' ', 1) FROM users";
    let rooms = world.rows(rooms, &[]);
    assert_eq!(rooms.len(), students.len());
    let is_greeted = |row: &&postgres::Row| {
        let push = world.only(row.get(0), "class_reminder");
        let text = format!("{} {}", push.title, push.body);
        assert!(text.contains(row.get::<_, &str>(1)), "{text}");
        assert_eq!(text.contains("Student"), text.contains(row.get::<_, &str>(2)), "{text}");
        text.contains("Student")
    };
    (world.standins.onesignal().calls().len(), rooms.iter().filter(is_greeted).count())
}

#[test]
fn reminders_that_would_be_late_lose_their_greeting_and_share_calls() {
    let world = World::builder().set("attendrix.push_rate", "150").start();
    let (calls, greeted) = remind(&world, 30, 40);
    // The last of them keep it, once they can be in time: at most 5 seconds' worth.
    assert!(greeted <= 640 && calls <= 30 * 4 + greeted, "{calls} calls, {greeted} greeted");
}

#[test]
fn a_few_keep_it_however_late_they_are() {
    let builder = World::builder().set("attendrix.push_rate", "150");
    let world = builder.set("attendrix.greeting_delay", "0").start();
    assert_eq!(remind(&world, 2, 20), (40, 40));
}

#[test]
fn a_setting_keeps_it_for_all() {
    let builder = World::builder().set("attendrix.push_rate", "150");
    let world = builder.set("attendrix.greeting_delay", "-1").start();
    assert_eq!(remind(&world, 20, 36), (720, 720));
}
