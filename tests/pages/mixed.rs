//! Edits that have nothing to do with each other, and meet.

use attendrix_sandbox::Visitor;
use attendrix_tests::{OrFail, eventually};

use crate::support::{AARAV, AKHIL, OFFICE, Site, TEACHER, act, assert_page, assert_says, sent_on};

/// A class like the first of one day, in the afternoon of another.
fn add(site: &Site, clerk: &Visitor, like: u64, day: u64) -> String {
    let model = site.class_page(like).split_off("/office/class?id=".len());
    assert_page(
        &clerk.get("/office/add?course=MA101").or_fail(),
        200,
        "Everyone on the course · Seminar",
    );
    let (day, times) = (site.day(day), [("start", "17:00"), ("end", "18:00")]);
    let typed = [("action", "add"), ("like", &model), ("day", &day), times[0], times[1]];
    act(clerk, "/office/add?course=MA101", &typed)
}

fn close(site: &Site, clerk: &Visitor, day: u64) -> String {
    act(clerk, "/office/close", &[("action", "close"), ("day", &site.day(day)), ("reason", "Snow")])
}

#[track_caller]
fn assert_undo_warns_until_reopened(clerk: &Visitor, cancelled: &str, closed: &str) {
    let undo = |page| clerk.submit(page, &[("action", "undo")]).or_fail();
    assert_says(&undo(cancelled).body, "closed (Snow)");
    sent_on(&undo(closed));
    sent_on(&undo(cancelled));
}

fn together(site: &Site, clerk: &Visitor, edits: impl FnOnce()) {
    act(clerk, "/office/waiting", &[("action", "hold")]);
    edits();
    // A release is refused unless its page showed them.
    site.wait_until_idle();
    act(clerk, "/office/waiting", &[("action", "release")]);
}

#[test]
fn a_cancelled_lecture_and_an_extra_seminar_are_no_move() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    together(&site, &clerk, || {
        act(&clerk, &site.class_page(0), &[("action", "cancel")]);
        add(&site, &clerk, 2, 4);
    });
    site.assert_mailed(AARAV, 1, &["1 cancelled", "1 extra"]);
}

#[test]
fn whoever_has_switched_moves_off_hears_of_a_cancellation_that_is_made_up_for() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    site.sql(&format!(
        r#"UPDATE attendrix_timetable.preferences SET switches = '{{"notif_class_rescheduled": false}}'
           WHERE person_id = '{}'"#,
        site.person(AARAV)
    ));
    together(&site, &clerk, || {
        add(&site, &clerk, 0, 4);
        act(&clerk, &site.class_page(0), &[("action", "cancel")]);
    });
    site.assert_mailed(AARAV, 1, &["1 cancelled", "1 extra"]);
    site.assert_mailed(AKHIL, 1, &[&format!("is now on {}", site.date(4))]);
}

#[test]
fn a_reason_stays_with_its_own_change() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    together(&site, &clerk, || {
        for (days, reason) in [(0, "A leak"), (1, "")] {
            let day = site.day(days);
            let place = [("day", &*day), ("start", "16:00"), ("end", "17:00"), ("room", "Annexe")];
            let typed = [&place[..], &[("action", "move"), ("reason", reason)]].concat();
            act(&clerk, &site.class_page(days), &typed);
        }
    });
    site.assert_mailed(AARAV, 1, &["2 moved", "(A leak)"]);
    assert!(!site.mailed(AARAV)[0].contains("Reason: A leak"));
}

#[test]
fn an_extra_class_that_was_withdrawn_has_not_moved_to_a_later_one() {
    let site = Site::college();
    let (clerk, student) = (site.visitor(OFFICE), site.visitor(AARAV));
    let mistake = add(&site, &clerk, 0, 4);
    site.assert_mailed(AARAV, 1, &["extra"]);
    act(&clerk, &mistake, &[("action", "undo")]);
    site.assert_mailed(AARAV, 2, &["cancelled"]);
    add(&site, &clerk, 0, 25);
    site.assert_mailed(AARAV, 3, &["extra"]);
    for (days, mark) in [(4, "Cancelled"), (25, "Extra")] {
        let week = student.get(&format!("/week?day={}", site.day(days))).or_fail();
        assert_page(&week, 200, mark);
        assert!(!week.body.contains("Moved") && !week.body.contains("Back on"), "{}", week.body);
    }
}

#[test]
fn an_undo_that_puts_a_class_on_a_closed_day_is_first_shown() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let cancelled = act(&clerk, &site.class_page(2), &[("action", "cancel")]);
    let closed = close(&site, &clerk, 2);
    assert_undo_warns_until_reopened(&clerk, &cancelled, &closed);
}

#[test]
fn a_change_of_group_names_both_and_the_week_that_is_off() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    act(&clerk, &site.class_page(9), &[("action", "cancel")]);
    site.assert_mailed(AARAV, 1, &["Seminar"]);
    together(&site, &clerk, || {
        act(&clerk, &site.upload(&clerk, "enrolments", &[("0103,MA101,1B", "0103,MA101,1A")]), &[]);
        let waiting = clerk.get("/office/waiting").or_fail();
        assert_page(&waiting, 200, "Leaves MA101 (group 1B).");
        assert_page(&waiting, 200, "Joins MA101 (group 1A).");
    });
    site.assert_mailed(AKHIL, 1, &["1 no longer yours"]);
    let lost = "SELECT old_starts_at::date::text FROM attendrix.notification_changes
                WHERE user_id = $1 AND change = 'cancelled'";
    assert_eq!(site.value_with::<String>(lost, &[&site.person(AKHIL)]), site.day(9));
}

#[test]
fn a_stopped_announcement_waits_for_nobody() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    site.sql(
        "UPDATE attendrix_timetable.preferences
         SET quiet_start = localtime - interval '3 hours', quiet_end = localtime + interval '3 hours'",
    );
    let words = [("title", "Hello"), ("body", "Hello")];
    let typed = [("action", "announce"), ("to", "[null, null, null]"), words[0], words[1]];
    let page = act(&clerk, "/office/announce", &typed);
    let held = || site.value::<i64>("SELECT held FROM attendrix.announcements");
    eventually("quiet hours hold it", || held() == 4);
    act(&clerk, &page, &[("action", "withdraw")]);
    eventually("it is dropped", || held() == 0);
    site.assert_mailed(AARAV, 0, &[]);
}

#[test]
fn signing_out_everywhere_takes_the_sessions_of_an_earlier_address() {
    let site = Site::college();
    let readdress = |was: &str, now: &str| {
        site.sql(&format!(
            "UPDATE attendrix_timetable.people SET email = '{now}' WHERE email = '{was}'"
        ))
    };
    let (old, other, address) = (site.visitor(AARAV), site.visitor(AKHIL), "new@example.edu");
    readdress(AARAV, address);
    let new = site.visitor(address);
    let token = new.get("/").or_fail().field("token").unwrap();
    sent_on(&new.post("/sign-out", &[("token", &*token), ("everywhere", "")]).or_fail());
    readdress(address, AARAV);
    assert_eq!(sent_on(&old.get("/").or_fail()), "/sign-in");
    assert_eq!(other.get("/").or_fail().status, 200);
}

/// Moves the weekly slot of a day's first class to the afternoon of another.
fn shift(site: &Site, clerk: &Visitor, [from, to]: [u64; 2]) -> String {
    let day = site.day(to);
    let typed = [
        ("action", "move"),
        ("scope", "weekly"),
        ("day", &day),
        ("start", "17:00"),
        ("end", "18:00"),
    ];
    act(clerk, &site.class_page(from), &typed)
}

#[test]
fn a_holiday_that_is_on_hold_is_warned_of() {
    let site = Site::college();
    let (clerk, saturday) = (site.visitor(OFFICE), site.day(5));
    act(&clerk, "/office/waiting", &[("action", "hold")]);
    act(&clerk, &site.upload(&clerk, "holidays", &[("2040-03-07", &saturday)]), &[]);
    let moved = [("action", "move"), ("day", &*saturday), ("start", "15:00"), ("end", "16:00")];
    assert_page(&clerk.submit(&site.class_page(4), &moved).or_fail(), 200, "it is Founders");
}

#[test]
fn an_undo_leaves_a_later_edit_that_chose_the_same() {
    let site = Site::college();
    let (clerk, page, day) = (site.visitor(OFFICE), site.class_page(4), site.day(4));
    let into = |room| {
        let times = [("action", "move"), ("day", &*day), ("start", "09:00"), ("end", "09:50")];
        act(&clerk, &page, &[&times[..], &[("room", room)]].concat())
    };
    let [first, second, third] = ["Annexe", "Shed", "Annexe"].map(into);
    assert_page(&clerk.get(&first).or_fail(), 200, "so it cannot be undone");
    let id = first.rsplit('=').next().unwrap();
    let undo = clerk.post(
        &first,
        &Visitor::form(&clerk.get(&third).or_fail(), &[("action", "undo"), ("id", id)]),
    );
    assert_page(&undo.or_fail(), 422, "have changed again");
    for edit in [third, second, first] {
        act(&clerk, &edit, &[("action", "undo")]);
    }
    assert_eq!(site.count("attendrix_timetable.classes WHERE room IN ('Annexe', 'Shed')"), 0);
    // Nothing is left of them for a sheet to overrule.
    let sheet = site.upload(&clerk, "timetable", &[("Friday,09:00,09:50", "Friday,11:00,11:50")]);
    let preview = clerk.get(&sheet).or_fail();
    assert_page(&preview, 200, "Publish");
    assert!(!preview.body.contains("give way"));
}

#[test]
fn a_closure_stays_on_its_day_when_a_class_was_moved_there_or_back() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let moved = shift(&site, &clerk, [1, 5]);
    site.assert_mailed(AKHIL, 1, &["Saturdays"]);
    close(&site, &clerk, 5);
    site.assert_mailed(AKHIL, 2, &["Snow"]);
    let akhil = site.visitor(AKHIL);
    let tuesday = || akhil.get(&format!("/day?day={}", site.day(1))).or_fail().body;
    assert_says(&tuesday(), ", and then cancelled");
    assert!(!tuesday().contains("Snow"));

    assert_page(
        &clerk.submit(&moved, &[("action", "undo")]).or_fail(),
        200,
        "1 other is over or changed",
    );
    act(&clerk, &moved, &[("action", "undo")]);
    let off = "SELECT starts_at::date::text FROM attendrix_timetable.classes WHERE reason = 'Snow'";
    assert_eq!(site.column::<String>(off), [site.day(5)]);
}

#[test]
fn a_day_with_no_class_is_closed_once_and_opened_again() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let cancelled = act(&clerk, &site.class_page(4), &[("action", "cancel")]);
    let closed = close(&site, &clerk, 4);
    assert_page(&clerk.get(&closed).or_fail(), 200, "The day is closed.");
    let again = clerk.submit("/office/close", &[("action", "close"), ("day", &site.day(4))]);
    assert_page(&again.or_fail(), 422, "closed already");
    assert_undo_warns_until_reopened(&clerk, &cancelled, &closed);

    let noon = [("action", "close"), ("day", &site.day(2)), ("start", "12:00")];
    assert_page(
        &clerk.get(&act(&clerk, "/office/close", &noon)).or_fail(),
        200,
        "from 12:00 (1 class)",
    );
}

#[test]
fn a_slot_that_was_moved_by_hand_keeps_a_later_holiday_until_that_is_withdrawn() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    shift(&site, &clerk, [1, 5]);
    site.assert_mailed(AKHIL, 1, &["Saturdays"]);
    act(&clerk, &site.upload(&clerk, "holidays", &[("2040-03-07", &site.day(12))]), &[]);
    site.assert_mailed(AKHIL, 2, &[&site.date(12), "cancelled", "Founders"]);
    act(&clerk, &site.upload(&clerk, "holidays", &[]), &[]);
    site.assert_mailed(AKHIL, 3, &[&site.date(12), "back on"]);
}

#[test]
fn a_teacher_hears_which_group_it_is_and_of_no_move_from_one_to_another() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    act(&clerk, &site.class_page(2), &[("action", "cancel")]);
    site.assert_mailed(TEACHER, 1, &["Algebra (Seminar) for 1A "]);
    site.assert_mailed(AARAV, 1, &["Algebra (Seminar) on "]);
    together(&site, &clerk, || {
        act(&clerk, &site.class_page(9), &[("action", "cancel")]);
        site.sql(&format!(
            "INSERT INTO attendrix_timetable.classes (id, course_id, lab_group, starts_at, ends_at, title, teacher_id)
             SELECT gen_random_uuid(), course_id, lab_group, starts_at + '2 days', ends_at + '2 days', title, teacher_id
             FROM attendrix_timetable.classes WHERE lab_group = '1B' AND starts_at::date = '{}'",
            site.day(9)
        ));
    });
    site.assert_mailed(TEACHER, 2, &["1 cancelled", "1 extra", "for 1A", "for 1B"]);
}

#[test]
fn the_inbox_lists_a_new_length() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    together(&site, &clerk, || {
        act(&clerk, &site.class_page(0), &[("action", "cancel")]);
        site.sql("UPDATE attendrix_timetable.classes SET ends_at = ends_at + '1 hour' WHERE course_id = 'HI103'");
    });
    site.assert_mailed(AARAV, 1, &["until 10:50"]);
    assert_page(&site.visitor(AARAV).get("/inbox").or_fail(), 200, "09:00–10:50");
}

#[test]
fn a_sheet_that_breaks_a_rule_of_the_tables_is_shown_with_that_rule() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    site.sql(
        "ALTER TABLE attendrix_timetable.classes ADD CONSTRAINT no_sheds CHECK (room <> 'Shed')",
    );
    let sheet = site.upload(&clerk, "timetable", &[("Room 7", "Shed")]);
    assert_page(&clerk.get(&sheet).or_fail(), 200, "no_sheds");
    assert_page(&clerk.submit(&sheet, &[]).or_fail(), 422, "no_sheds");
}

/// Publishes the example's timetable with some text replaced.
fn publish(site: &Site, clerk: &Visitor, edits: &[(&str, &str)]) {
    act(clerk, &site.upload(clerk, "timetable", edits), &[]);
    site.wait_until_idle();
}

#[test]
fn a_class_that_changes_hands_is_neither_cancelled_nor_extra_nor_back_on() {
    let (site, tutor) = (Site::college(), "tutor@example.edu");
    let clerk = site.visitor(OFFICE);
    publish(&site, &clerk, &[("Teacher Example", "Tutor Example")]);
    site.assert_mailed(TEACHER, 1, &[" no longer yours.", "No longer yours: Algebra"]);
    site.assert_mailed(tutor, 1, &["classes changed.", "yours to teach"]);
    site.assert_mailed(AARAV, 1, &["classes changed.", "with Tutor Example"]);
    assert!(!site.mailed(TEACHER)[0].to_lowercase().contains("cancelled"));
    assert_page(&site.visitor(TEACHER).get("/inbox").or_fail(), 200, "no longer yours");
    assert_page(&site.visitor(AARAV).get("/inbox").or_fail(), 200, ", with Tutor Example</li>");

    site.sql(&format!(
        "UPDATE attendrix_timetable.classes SET teacher_id = '{}', teacher_name = 'Teacher Example'
         WHERE starts_at::date = '{}'",
        site.person(TEACHER),
        site.day(7)
    ));
    site.assert_mailed(TEACHER, 2, &["You are teaching Algebra"]);
}

#[test]
fn a_teacher_is_not_sent_to_where_a_class_went_once_it_is_anothers() {
    let site = Site::college();
    let (clerk, teacher) = (site.visitor(OFFICE), site.visitor(TEACHER));
    let friday = site.day(4);
    let typed = [("action", "move"), ("day", &friday), ("start", "17:00"), ("end", "18:00")];
    act(&clerk, &site.class_page(2), &typed);
    site.assert_mailed(TEACHER, 1, &[]);
    let is_marked = |who: &Visitor| {
        who.get(&format!("/day?day={}", site.day(2))).or_fail().body.contains("Moved")
    };
    assert!(is_marked(&teacher));
    publish(&site, &clerk, &[("11:50,,Room 4,Teacher", "11:50,,Room 4,Tutor")]);
    assert_eq!([&teacher, &site.visitor(AARAV)].map(is_marked), [false, true]);
}

#[test]
fn a_class_that_was_moved_and_called_off_has_not_moved_to_the_one_that_replaces_its_row() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let (page, saturday) = (site.class_page(28), site.day(33));
    let typed = [("action", "move"), ("day", &saturday), ("start", "17:00"), ("end", "18:00")];
    act(&clerk, &page, &typed);
    site.assert_mailed(AARAV, 1, &[]);
    act(&clerk, &page, &[("action", "cancel")]);
    site.assert_mailed(AARAV, 2, &[]);
    site.sql(&format!(
        "UPDATE attendrix_timetable.classes
         SET id = gen_random_uuid(), is_cancelled = false,
             starts_at = starts_at - interval '28 days', ends_at = ends_at - interval '28 days'
         WHERE starts_at::date = '{saturday}'"
    ));
    site.assert_mailed(AARAV, 3, &[]);
    let day = site.visitor(AARAV).get(&format!("/day?day={}", site.day(28))).or_fail();
    assert_page(&day, 200, "Cancelled");
    assert!(!day.body.contains("Moved"), "{}", day.body);
}

#[test]
fn a_class_that_makes_up_for_another_has_no_reason_of_a_third_day() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    together(&site, &clerk, || {
        site.sql(&format!(
            "UPDATE attendrix_timetable.classes
             SET is_cancelled = true, reason = 'Fair',
                 starts_at = starts_at + '1 day', ends_at = ends_at + '1 day'
             WHERE starts_at::date = '{}'",
            site.day(0)
        ));
        add(&site, &clerk, 7, 4);
    });
    site.assert_mailed(AARAV, 1, &["17:00"]);
    assert!(!site.mailed(AARAV)[0].contains("Fair"));
}

#[test]
fn a_holiday_is_listed_without_a_time_and_warned_of_once() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let add_holidays = |days: &str| {
        site.sql(&format!(
            "INSERT INTO attendrix_timetable.holidays (id, name, first_day, last_day)
             SELECT gen_random_uuid(), 'Founders', day, day FROM unnest(ARRAY[{days}]) AS day"
        ));
    };
    add_holidays("current_date + 2, current_date + 4");
    site.assert_mailed(AARAV, 1, &["Founders"]);
    let inbox = site.visitor(AARAV).get("/inbox").or_fail();
    assert_page(&inbox, 200, "All 2 changes");
    let list = inbox.body.split("<details>").nth(1).unwrap();
    assert!(!list.contains("00:00"), "{list}");

    // Both groups have a seminar that day.
    let closed = close(&site, &clerk, 2);
    add_holidays(&format!("date '{}'", site.day(2)));
    let warned = clerk.submit(&closed, &[("action", "undo")]).or_fail();
    assert_eq!(warned.body.matches("it is Founders").count(), 1);
}
