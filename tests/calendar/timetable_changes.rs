//! Which of the app's changes reach a calendar, also while it is being synced.

use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{Calendars, DAY, Story};

fn titles(world: &World, student: uuid::Uuid) -> Vec<String> {
    world.events(student).into_iter().map(|event| event.summary).collect()
}

#[test]
fn enrolling_dropping_and_renaming_each_resync() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let biology = world.add_course("Biology");
    world.add_class(&biology, 2 * DAY);
    for (courses, expected) in [
        (&[&algebra, &biology][..], &["Algebra", "Biology"][..]),
        (&[], &[]),
        (&[&biology], &["Biology"]),
    ] {
        world.enrol(asha, courses);
        world.assert_in_step();
        assert_eq!(titles(&world, asha), expected);
    }
    world.sql("UPDATE courses SET course_name = 'Botany' WHERE course_name = 'Biology'");
    world.assert_in_step();
    assert_eq!(titles(&world, asha), ["Botany"]);
    world.sql(&format!("UPDATE batch_courses SET course_code = '{}'", algebra.code));
    world.assert_in_step();
    assert_eq!(titles(&world, asha), ["Algebra"]);

    let before = world.google();
    world.sql(
        r#"UPDATE users SET full_name = 'Asha N',
           enrolled_courses = jsonb_set(enrolled_courses, '{0,attendance}', '{"attended": 4}')"#,
    );
    world.wait_until_idle();
    assert_eq!(world.google(), before);
}

#[test]
fn a_lab_follows_its_group_and_a_student_follows_theirs() {
    let Story { world, algebra, asha, .. } = Story::synced(0);
    // A class that goes to a group with nobody in it waits as an accident.
    world.set("attendrix.bulk_delay", "0");
    let labs = [world.add_lab(&algebra, "A", DAY), world.add_lab(&algebra, "B", DAY)];
    let own_group = "enrolled_courses = jsonb_set(enrolled_courses, '{0,labSubBatch}', \
                     '{\"sub_batch\": \"A\"}')";
    for (change, expected) in [
        ("users SET lab_group = 'A'".to_owned(), [true, false]),
        ("users SET lab_group = E' b\\r\\n'".to_owned(), [false, true]),
        (format!("users SET {own_group}"), [true, false]),
        ("classes SET lab_group = translate(lab_group, 'AB', 'BA')".to_owned(), [false, true]),
        ("classes SET lab_group = ''".to_owned(), [true, true]),
        ("classes SET course_id = 'another'".to_owned(), [false, false]),
    ] {
        world.sql(&format!("UPDATE {change}"));
        world.wait_until_idle();
        assert_eq!(labs.map(|lab| world.event(asha, lab).is_some()), expected, "{change}");
    }
}

#[test]
fn deleted_and_truncated_classes_leave() {
    let Story { world, asha, classes, .. } = Story::synced(3);
    world.sql(&format!("DELETE FROM classes WHERE class_id = '{}'", classes[0]));
    world.assert_in_step();
    world.sql("TRUNCATE classes CASCADE");
    world.assert_in_step();
    assert!(world.events(asha).is_empty());
}

#[test]
fn past_events_stay_and_past_classes_are_not_added() {
    let Story { world, algebra, asha, classes } = Story::synced(2);
    // A move to the past waits as an accident.
    world.set("attendrix.bulk_delay", "0");
    let never_synced = world.add_class(&algebra, -DAY);
    world.move_class(classes[0], -2 * DAY);
    world.assert_in_step();
    let past = world.event(asha, classes[0]).expect("moved with its class");
    assert!(past.end < chrono::Utc::now() && world.event(asha, never_synced).is_none());

    world.change_class(classes[0], "venue = 'Room 2'");
    world.sync_now(asha);
    world.enrol(asha, &[]);
    world.wait_until_idle();
    world.sql("DELETE FROM classes");
    world.sync_now(asha);
    assert_eq!(world.events(asha), [past]);
}

#[test]
fn text_arrives_as_text_and_is_cut_to_googles_limits() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    let name = "ഗണിതം <b>&amp; \"more\",\r\n--attendrix_batch--\r\n";
    world.rows("UPDATE courses SET course_name = $1 || 'end'", &[&name]);
    world.sql("UPDATE users SET lab_group = '<i>&'; UPDATE classes SET lab_group = '<i>&'");
    world.assert_in_step();
    assert_eq!(world.events(asha)[0].description.as_deref(), Some("T101\nGroup &lt;i&gt;&amp;"));

    world.change_class(classes[0], "venue = repeat('മു', 5000)");
    world.wait_until_idle();
    let location = world.events(asha).remove(0).location.unwrap();
    assert!(location.len() <= 1024 && location.ends_with("മു…"), "{location}");
}

#[test]
fn a_new_calendar_has_the_students_zone_or_else_the_default() {
    let Story { world, algebra, .. } = Story::unconnected(1);
    for (zone, expected) in [(" europe/prague", "Europe/Prague"), ("IST", "Asia/Kolkata")] {
        let student = world.add_student("Bilal Khan", &[&algebra]);
        world.prefer(student, &format!("timezone = '{zone}'"));
        world.connect_google(student);
        world.assert_in_step();
        let calendar = &world.google_account(student).calendars()[0];
        assert_eq!((&*calendar.summary, &*calendar.time_zone), ("Attendrix", expected));
    }
}

#[test]
fn a_room_changed_during_a_sync_by_an_earlier_transaction_ends_in_the_calendar() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    for (venue, commits_during_the_call) in [("Room 2", true), ("Room 3", false)] {
        let mut session = world.new_session();
        let mut earlier = session.transaction().or_fail();
        let change = "UPDATE classes SET venue = $1 WHERE class_id = $2";
        earlier.execute(change, &[&venue, &classes[0]]).or_fail();

        let held = Fault::google(Effect::Hang).route(Route::Batch).times(1);
        let held = world.standins.inject(held);
        // This sync rewrites the same event, with the old room.
        world.sql("UPDATE courses SET course_name = course_name || '+'");
        world.wait_for_fault(held, 1);
        if commits_during_the_call {
            earlier.commit().or_fail();
            eventually("the worker has split the message", || {
                world.count("pgmq.q_gcal_sync_queue WHERE message ? 'groups'") == 0
            });
            world.standins.clear_faults();
        } else {
            world.standins.clear_faults();
            world.wait_until_idle();
            earlier.commit().or_fail();
        }
        world.assert_in_step();
        assert_eq!(world.event(asha, classes[0]).unwrap().location.unwrap(), venue);
    }
}

#[test]
fn an_enrolment_that_commits_after_the_first_sync_is_not_missed() {
    let Story { world, asha, .. } = Story::unconnected(2);
    let mut session = world.new_session();
    let mut earlier = session.transaction().or_fail();
    earlier.batch_execute("UPDATE users SET enrolled_courses = '[]'").or_fail();
    world.connect_google(asha);
    world.assert_in_step();
    earlier.commit().or_fail();
    world.assert_in_step();
    assert!(world.events(asha).is_empty());
}

#[test]
fn a_student_who_switches_sync_off_is_left_alone_until_it_is_on_again() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    world.sql("UPDATE user_google_integrations SET is_sync_enabled = false");
    let before = world.google();
    world.cancel_class(classes[0]);
    world.sync_now(asha);
    assert_eq!(world.google(), before);
    world.sql("UPDATE user_google_integrations SET is_sync_enabled = true");
    world.assert_in_step();
}
