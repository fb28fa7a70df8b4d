//! Bad rows are named, and hold up nobody else.

use attendrix_tests::{SEMESTER, World};

use crate::support::{Story, diagnosis, wait_for};

fn problems(world: &World) -> Vec<String> {
    world.column(
        "SELECT concat_ws(' ', kind, subject, detail) FROM attendrix.problems ORDER BY kind",
    )
}

#[test]
fn each_bad_row_is_named_until_it_is_mended() {
    let world = World::new();
    let story = Story::begin(&world);
    let algebra = &story.algebra;
    let [ben, cyra, dev, esha] = world.add_students(4, &[algebra])[..] else { unreachable!() };
    world.connect_google(dev);
    world.wait_until_idle();
    world.prefer(story.asha, "timezone = ' asia/calcutta ', user_mess = ' north MESS '");
    world.sql("INSERT INTO messes VALUES ('north', 'North Mess')");
    assert_eq!(problems(&world), [""; 0]);

    world.sql(&format!("UPDATE users SET enrolled_courses = '{{\"a\": 1}}' WHERE id = '{ben}'"));
    world.prefer(cyra, "timezone = 'IST'");
    world.prefer(esha, "user_mess = 'Southern'");
    world.google_account(dev).revoke();
    let backwards = world.add_class(algebra, 600);
    world.change_class(backwards, "scheduled_end = scheduled_start - interval '1 hour'");
    let exam: String = world.value(&format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start, exam_end, is_visible)
         VALUES ('{SEMESTER}', '{}', 'exam', 'Final', now() - interval '9 days', now() - interval '9 days', true) RETURNING task_id::text",
        algebra.code
    ));
    let event: String = world.value(&format!(
        "INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
         VALUES ('{SEMESTER}', 'Break', 'holiday', current_date + 9, current_date + 5) RETURNING event_id::text"
    ));
    world.wait_until_idle();
    world.change_class(story.class, "venue = 'Room 2'");
    wait_for(&world, "attendrix.problems WHERE kind = 'google_grant'");
    world.wait_until_idle();

    let expected = [
        format!("class_times {backwards} the class ends before it starts"),
        format!("enrolment {ben} "),
        format!("event_dates {event} the academic event ends before it starts"),
        format!("exam_times {exam} the exam ends as it starts"),
        format!("google_grant {dev} "),
        format!("mess {esha} mess \"Southern\" is unknown"),
        format!("time_zone {cyra} time zone \"IST\" is not a region name"),
    ];
    let found = problems(&world);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, expected) in found.iter().zip(&expected) {
        assert!(found.starts_with(expected), "{found} is not {expected}");
    }
    diagnosis(&world, "problems", "warning", "1 class_times, 1 enrolment", "attendrix.problems");
    assert_eq!(world.events(story.asha).len(), 2, "the published version of a bad row stays");
    assert!(world.pushes(story.asha).last().unwrap().body.contains("Room 2"));

    world.enrol(ben, &[algebra]);
    world.cancel_class(backwards);
    world.sql(&format!(
        "UPDATE user_preferences SET timezone = NULL, user_mess = ''; DELETE FROM tasks; DELETE FROM academic_calendar_events;
         SELECT attendrix.disconnect_google('{dev}')"
    ));
    assert_eq!(problems(&world), [""; 0]);
}

#[test]
fn a_value_that_the_adapter_cannot_read_hides_no_other_problem() {
    let world = World::builder().without_setup().start();
    world.sql("ALTER TABLE classes ALTER scheduled_end TYPE text");
    world.setup();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.prefer(asha, "timezone = 'UTC+5:30'");
    world.change_class(world.add_class(&algebra, 600), "scheduled_end = 'after lunch'");
    let found = problems(&world);
    assert!(found[0].starts_with("time_zone") && found[1].contains("after lunch"), "{found:#?}");
}
