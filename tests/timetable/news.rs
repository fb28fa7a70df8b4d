//! What a student hears of a class, given what they were told.

use attendrix_standins::{Fault, OneSignal};
use attendrix_tests::{OrFail, eventually};

use crate::support::{DAY, Office};

#[test]
fn detours_are_silent_in_one_transaction_and_while_paused() {
    let office = Office::new();
    let detours = || {
        office.change_class(office.classes[0], "venue = 'Room 2'");
        office.change_class(office.classes[0], "venue = 'Room 1'");
        office.cancel_class(office.classes[1]);
        office.restore_class(office.classes[1]);
        office.cancel_class(office.add_extra_class(&office.algebra, 600));
        office.cancel_class(office.add_class(&office.algebra, 700));
    };
    for (begin, end) in [
        ("BEGIN", "COMMIT"),
        ("SELECT attendrix.pause('notification_queue')", "SELECT attendrix.resume()"),
        ("SELECT attendrix.pause()", "SELECT attendrix.resume()"),
    ] {
        office.sql(begin);
        eventually("the worker has seen any pause", || {
            begin == "BEGIN"
                || office.count("attendrix.workers WHERE name = 'notify' AND state = 'waiting'")
                    == 1
        });
        detours();
        office.sql(end);
        office.assert_silence();
        office.assert_calendars_match_timetable();
    }
}

#[test]
fn letter_case_and_spaces_reach_calendars_only() {
    let office = Office::new();
    office.sql("UPDATE classes SET venue = upper(replace(venue, ' ', '  '))");
    office.assert_silence();
    assert_eq!(office.new_writes(), 74);
    office.assert_calendars_match_timetable();
}

#[test]
fn those_who_lose_a_class_and_those_who_gain_it_hear() {
    let office = Office::new();
    let (asha, ravi, classes) = (office.asha, office.ravi, &office.classes);
    office.sql(&format!("DELETE FROM classes WHERE class_id = '{}'", classes[0]));
    office.all_hear("class_cancelled", &[&office.day(0)]);
    office.move_class(classes[1], -30 * DAY);
    office.let_the_delay_pass();
    office.all_hear("class_cancelled", &[&office.day(1)]);

    office.change_class(classes[2], "lab_group = 'L1'");
    office.hears(ravi, "class_cancelled", &[&office.day(2)]);
    office.assert_silence();
    let lab = office.add_lab(&office.algebra, "L1", 600);
    // She is a class short in this course, so no gain in it is routine.
    office.hears(asha, "extra_class_added", &[]);
    office.change_class(lab, "lab_group = ' l2'");
    office.hears(asha, "class_cancelled", &[]);
    office.hears(ravi, "extra_class_added", &[]);

    let film = office.add_course("Film");
    office.add_class(&film, -DAY);
    office.enrol(ravi, &[]);
    office.wait_until_idle();
    office.enrol(ravi, &[&film]);
    office.assert_silence();
    office.change_class(classes[3], &format!("course_id = '{}'", film.id));
    office.hears(asha, "class_cancelled", &["Algebra", &office.day(3)]);
    office.hears(ravi, "extra_class_added", &["Film", &office.day(3)]);
}

#[test]
fn extra_classes_that_get_their_rooms_later_reach_one_who_wants_no_room_changes() {
    let office = Office::new();
    office.prefer(office.asha, "notif_class_rescheduled = false");
    office.sql("BEGIN");
    office.add_extra_class(&office.algebra, 600);
    office.add_extra_class(&office.algebra, 700);
    office.sql("UPDATE classes SET venue = 'Annexe' WHERE is_extra_class; COMMIT");
    office.all_hear("timetable_changed", &["2 extra"]);

    office.sql("BEGIN");
    let lone = office.add_extra_class(&office.algebra, 900);
    office.change_class(lone, "venue = 'Room 2'");
    office.move_class(lone, 60);
    office.sql("COMMIT");
    office.all_hear("extra_class_added", &["Room 2"]);
    office.change_class(lone, "venue = 'Room 3'");
    office.hears(office.ravi, "class_rescheduled", &["Room 3"]);
}

#[test]
fn that_a_class_is_back_on_reaches_exactly_those_who_heard_it_was_off() {
    let office = Office::new();
    let (asha, ravi, class) = (office.asha, office.ravi, office.classes[0]);
    office.prefer(asha, "notif_class_rescheduled = false");
    office.prefer(ravi, "notif_class_cancelled = false");
    office.cancel_class(class);
    office.hears(asha, "class_cancelled", &[]);
    office.restore_class(class);
    office.hears(asha, "class_rescheduled", &["back on"]);
    office.assert_silence();

    office.cancel_class(class);
    office.hears(asha, "class_cancelled", &[]);
    office.sql("BEGIN");
    office.restore_class(class);
    office.change_class(class, "venue = 'Room 2'");
    office.sql("COMMIT");
    office.hears(asha, "class_rescheduled", &["back on", "Room 2"]);
    office.hears(ravi, "class_rescheduled", &["in Room 2 (it was in Room 1)"]);
}

#[test]
fn a_move_and_then_a_new_length_each_say_what_changed_in_every_tone() {
    let office = Office::new();
    for (number, tone) in ["direct", "playful", "roast", "motivational"].into_iter().enumerate() {
        office.prefer(office.asha, &format!("action_tone = '{tone}'"));
        let class = office.classes[number];
        office.move_class(class, 2 * DAY + 60);
        let (was, is) = (office.day(number), office.day(number + 2));
        let moved = format!("on {is} at 11:00 in Room 1 (it was on {was} at 10:00)");
        office.all_hear("class_rescheduled", &[&moved]);
        office.change_class(class, "scheduled_end = scheduled_end + '30 minutes'");
        office.all_hear("class_rescheduled", &["until 12:30 in Room 1 (it was until 12:00)"]);
    }
}

#[test]
fn a_change_that_no_trigger_saw_or_that_met_a_lock_is_announced_when_it_can_be_seen() {
    let office = Office::new();
    let cancel = |number: usize| {
        format!(
            "UPDATE classes SET is_cancelled = true WHERE class_id = '{}'",
            office.classes[number]
        )
    };
    office.sql(&format!(
        "ALTER TABLE classes RENAME venue TO room; {}; ALTER TABLE classes RENAME class_id TO id",
        cancel(0)
    ));
    office.all_hear("class_cancelled", &[&office.day(0)]);
    office.sql(&cancel(1).replace("class_id", "id"));
    office.all_hear("class_cancelled", &[&office.day(1)]);
    office
        .sql("ALTER TABLE classes RENAME room TO venue; ALTER TABLE classes RENAME id TO class_id");

    office.sql(&format!("SET LOCAL session_replication_role = replica; {}", cancel(2)));
    office.assert_silence();
    office.sql("SELECT attendrix.sweep()");
    office.all_hear("class_cancelled", &[&office.day(2)]);

    let tables = ["pgmq.q_notification_queue, pgmq.q_gcal_sync_queue", "attendrix_impl.touch"];
    for (number, locked) in (3..).zip(tables) {
        let mut dba = office.new_session();
        dba.batch_execute(&format!("BEGIN; LOCK {locked}")).or_fail();
        office.sql(&format!("SET LOCAL lock_timeout = '1ms'; {}", cancel(number)));
        dba.batch_execute("COMMIT; SELECT attendrix.sweep()").or_fail();
        office.all_hear("class_cancelled", &[&office.day(number)]);
    }
    office.assert_calendars_match_timetable();
}

#[test]
fn a_digest_that_is_overtaken_during_an_outage_is_told_anew() {
    let office = Office::new();
    let (first, second) = (office.classes[0], office.classes[1]);
    let outage = office.standins.inject(Fault::onesignal(OneSignal::error(503, "Away")));
    office.sql(&format!(
        "UPDATE classes SET is_cancelled = true WHERE class_id IN ('{first}', '{second}')"
    ));
    eventually("both digests have been tried", || office.standins.fired(outage) >= 2);
    office.restore_class(first);
    office.let_it_be_published();
    office.standins.clear_faults();
    // The first attempt got no clear answer, so they may have heard that both are off.
    let back = format!("{} at 10:00 is back on", office.day(0));
    let off = format!("{} at 10:00 is cancelled", office.day(1));
    office.all_hear("timetable_changed", &[&back, &off]);
    assert_eq!(office.count("attendrix_impl.notice"), 0);
}

#[test]
fn a_move_names_the_room_that_a_doubtful_push_may_not_have_brought() {
    let office = Office::new();
    // The minutes by which the class moves with its room, and then without.
    for (number, (first, then)) in [(0, 60), (60, -60)].into_iter().enumerate() {
        let class = office.classes[2 * number];
        let outage = office.standins.inject(Fault::onesignal(OneSignal::error(503, "Away")));
        office.sql("BEGIN");
        office.change_class(class, "venue = 'Room 2'");
        office.move_class(class, first);
        office.sql("COMMIT");
        eventually("both pushes have been tried", || office.standins.fired(outage) >= 2);
        office.sql("BEGIN");
        office.move_class(class, then);
        office.cancel_class(office.classes[2 * number + 1]);
        office.sql("COMMIT");
        office.let_it_be_published();
        office.standins.clear_faults();
        office.all_hear("timetable_changed", &["11:00", "Room 2", "is cancelled"]);
    }
}

#[test]
fn either_worker_publishes_while_the_others_queue_is_paused() {
    let office = Office::new();
    office.sql("SELECT attendrix.pause(), attendrix.resume('gcal_sync_queue')");
    office.cancel_class(office.classes[0]);
    eventually("the event has gone", || office.event(office.asha, office.classes[0]).is_none());
    office.sql("SELECT attendrix.pause(), attendrix.resume('notification_queue')");
    eventually("the push has come", || office.pushes(office.asha).len() == 1);
    office.cancel_class(office.classes[1]);
    eventually("the next has come", || office.pushes(office.asha).len() == 2);
}
