//! Edits that have nothing to do with each other, and meet.

use attendrix_sandbox::Visitor;
use attendrix_tests::{OrFail, eventually};

use crate::support::{AARAV, AKHIL, OFFICE, Site, act, assert_page, assert_says, sent_on};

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

fn together(clerk: &Visitor, edits: impl FnOnce()) {
    act(clerk, "/office/waiting", &[("action", "hold")]);
    edits();
    act(clerk, "/office/waiting", &[("action", "release")]);
}

#[test]
fn a_cancelled_lecture_and_an_extra_seminar_are_no_move() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    together(&clerk, || {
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
    together(&clerk, || {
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
    together(&clerk, || {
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
    let close = [("action", "close"), ("day", &site.day(2)), ("reason", "Snow")];
    let closed = act(&clerk, "/office/close", &close);
    let undo = |page| clerk.submit(page, &[("action", "undo")]).or_fail();
    assert_says(&undo(&cancelled).body, "closed (Snow)");
    sent_on(&undo(&closed));
    sent_on(&undo(&cancelled));
}

#[test]
fn a_change_of_group_names_both_and_the_week_that_is_off() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    act(&clerk, &site.class_page(9), &[("action", "cancel")]);
    site.assert_mailed(AARAV, 1, &["Seminar"]);
    together(&clerk, || {
        act(&clerk, &site.upload(&clerk, "enrolments", &[("0103,MA101,1B", "0103,MA101,1A")]), &[]);
        let waiting = clerk.get("/office/waiting").or_fail();
        assert_page(&waiting, 200, "Leaves MA101 (group 1B).");
        assert_page(&waiting, 200, "Joins MA101 (group 1A).");
    });
    site.assert_mailed(AKHIL, 1, &["1 cancelled"]);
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
