//! A loop of edits, under the real cap.

use attendrix_tests::{World, eventually};

use crate::support::Office;

fn office(window: &str) -> Office {
    Office::of(
        World::builder().set("attendrix.push_cap", "9").set("attendrix.change_window", window),
    )
}

#[test]
fn an_update_for_each_class_gives_a_digest_and_leaves_room_for_what_is_urgent() {
    let office = office("1min");
    for class in &office.classes {
        office.change_class(*class, "venue = 'Annexe'");
    }
    eventually("the loop's news has been published", || {
        office.count("attendrix.pending_changes") == 0
    });
    let extra = office.add_extra_class(&office.algebra, 9);
    office.sql("SELECT attendrix.evaluate_notifications()");

    let mut news = office.news(office.asha);
    let reminder = news.iter().position(|(kind, _)| kind == "class_reminder").expect("a reminder");
    news.remove(reminder);
    assert!(news.len() <= 3, "{news:#?}");
    let moved = |(kind, body): &(String, String)| match kind.as_str() {
        "class_rescheduled" => 1,
        "extra_class_added" => 0,
        _ => body
            .split_once(" moved")
            .map_or(0, |(counts, _)| counts.rsplit(' ').next().unwrap().parse::<usize>().unwrap()),
    };
    assert_eq!(news.iter().map(moved).sum::<usize>(), 37, "{news:#?}");
    let is_of_extra =
        |push: &&std::sync::Arc<attendrix_standins::Push>| push.data["id"] == extra.to_string();
    assert_eq!(office.pushes(office.asha).iter().filter(is_of_extra).count(), 2);
}

#[test]
fn the_third_push_of_a_slow_loop_waits_for_its_end_and_is_true() {
    let office = office("1h");
    let class = office.classes[0];
    let is_held = "attendrix.notification_log WHERE outcome = 'held' AND due_at > now()";
    let let_pass = |minutes: i32| {
        eventually("both students' news waits", || office.count(is_held) == 2);
        office.sql(&format!(
            "UPDATE attendrix_impl.told SET changed_at = changed_at - interval '{minutes} minutes';
             UPDATE attendrix.notification_log SET due_at = now() WHERE outcome = 'held'"
        ));
    };
    office.change_class(class, "venue = 'Room 2'");
    office.all_hear("class_rescheduled", &["in Room 2 (it was in Room 1)"]);
    office.change_class(class, "venue = 'Room 3'");
    let_pass(2);
    office.all_hear("class_rescheduled", &["in Room 3 (it was in Room 2)"]);

    for room in 4..10 {
        office.change_class(class, &format!("venue = 'Room {room}'"));
        office.let_it_be_published();
        let_pass(50);
    }
    eventually("it still waits", || office.count(is_held) == 2);
    assert_eq!(office.pushes(office.asha).len(), 2);
    let_pass(5);
    office.all_hear("class_rescheduled", &["in Room 9 (it was in Room 3)"]);
}

#[test]
fn many_lone_changes_leave_two_places_under_the_cap() {
    let office = office("0");
    for class in &office.classes[..12] {
        office.cancel_class(*class);
        office.wait_until_idle();
    }
    assert_eq!(office.news(office.asha).len(), 7);
    office.add_extra_class(&office.algebra, 9);
    office.hears(office.asha, "timetable_changed", &["5 cancelled", "1 extra"]);
    office.sql("SELECT attendrix.evaluate_notifications()");
    office.hears(office.asha, "class_reminder", &[]);
}

#[test]
fn cancelling_and_restoring_beside_enrolment_changes_never_says_the_same_twice() {
    let office = Office::new();
    let film = office.add_course("Film");
    let mut random = fastrand::Rng::with_seed(11);
    for round in 0..300 {
        office.change_class(office.classes[0], &format!("is_cancelled = {}", round % 2 == 0));
        match random.u8(..6) {
            0 => office.enrol(office.ravi, &[&film]),
            1 => office.enrol(office.ravi, &[&office.algebra]),
            2 => office.enrol(office.asha, &[&office.algebra, &film]),
            3 => office.enrol(office.asha, &[&office.algebra]),
            4 => office.wait_until_idle(),
            _ => {}
        }
    }
    for student in [office.asha, office.ravi] {
        let news = office.news(student);
        assert!(news.len() > 4 && news[0].0 == "class_cancelled", "{news:#?}");
        assert!(news.windows(2).all(|pair| pair[0].0 != pair[1].0), "{news:#?}");
        assert!(student == office.ravi || news.last().unwrap().1.contains("back on"));
    }
}
