//! iCalendar's traps. `tests/import/recurrence.rs` holds the rules to an independent expander.

use attendrix_import::Kind::*;
use attendrix_import::Request;

use crate::support::*;

/// Lines are separated by bars, and events by a pair of them.
fn calendar(events: &str) -> String {
    let events = events.replace("||", "|END:VEVENT|BEGIN:VEVENT|");
    format!("BEGIN:VCALENDAR|BEGIN:VEVENT|{events}|END:VEVENT|END:VCALENDAR|").replace('|', "\r\n")
}

const WEEKLY: &str = "UID:1|SUMMARY:Art|DTSTART;TZID=GMT Standard Time:20270315T090000|DURATION:PT1H|\
    RRULE:FREQ=WEEKLY";

#[test]
fn a_rule_keeps_its_local_time_and_ends_with_the_term() {
    assert_eq!(
        classes(&calendar(WEEKLY)),
        ["15", "22", "29"].map(|day| format!("Art 2027-03-{day} 09:00-10:00"))
    );
    let endless = Request { term: None, ..request(&[(Timetable, calendar(WEEKLY))]) };
    assert_says(
        &Office::new().send(&endless).unwrap_err().to_string(),
        &["row 2", "RRULE", "--term"],
    );
}

#[test]
fn exceptions_move_cancel_and_strike_out_and_idle_ones_are_noted() {
    let text = calendar(&format!(
        "{WEEKLY}|EXDATE;VALUE=DATE:20270315|EXDATE:20270316T090000Z\
         ||UID:1|SUMMARY:Art|RECURRENCE-ID:20270322T090000Z|DTSTART:20270323T140000Z|\
         DTEND:20270323T150000Z|LOCATION:Hall\\, east\
         ||UID:1|SUMMARY:Art|RECURRENCE-ID:20270329T080000Z|STATUS:CANCELLED\
         ||UID:2|SUMMARY:Open day|DTSTART;VALUE=DATE:20270320"
    ));
    let mut office = Office::new();
    let report = office.import(&[(Timetable, &text)]);
    assert_eq!(office.classes(), ["Art 2027-03-23 14:00-15:00 Hall, east"]);
    assert_says(&report.notes.join("\n"), &["row 2: an exception that matches no", "whole day"]);
}

#[test]
fn a_fold_within_a_character_an_alarm_and_bare_line_feeds_change_nothing() {
    let event = "SUMMARY:Caf~|DTSTART:20270315T090000|DTEND:20270315T100000|BEGIN:VALARM|\
        DURATION:PT5M|SUMMARY:Wake|END:VALARM";
    let text = calendar(event).replace('\r', "");
    let (before, after) = text.split_once('~').unwrap();
    let mut office = Office::new();
    office
        .send(&request(&[(
            Timetable,
            [before.as_bytes(), b"\xC3\n \xA9", after.as_bytes()].concat(),
        )]))
        .unwrap();
    assert_eq!(office.classes(), ["Café 2027-03-15 09:00-10:00"]);
}

#[test]
fn a_zone_of_outlooks_own_is_the_colleges_only_if_its_offsets_are() {
    let with = |offset: &str| {
        let zone = format!(
            "BEGIN:VTIMEZONE|TZID:Customized|BEGIN:STANDARD|TZOFFSETTO:+0000|END:STANDARD|\
             BEGIN:DAYLIGHT|TZOFFSETTO:{offset}|END:DAYLIGHT|END:VTIMEZONE|BEGIN:VEVENT"
        );
        calendar(&WEEKLY.replace("GMT Standard Time", "Customized"))
            .replace("BEGIN:VEVENT", &zone.replace('|', "\r\n"))
    };
    assert_eq!(classes(&with("+0100")), classes(&calendar(WEEKLY)));
    assert_says(&refusal(&with("+0200")), &["DTSTART", "not Customized"]);
}

#[test]
fn a_calendar_may_be_for_a_group_or_hold_the_holidays() {
    let holidays = calendar("SUMMARY:Break|DTSTART;VALUE=DATE:20270320|DTEND;VALUE=DATE:20270329");
    let mut request =
        request(&[(Timetable, &*calendar(WEEKLY)), (People, PEOPLE), (Holidays, &holidays)]);
    request.files[0].part = Some("A".into());
    let mut office = Office::new();
    office.send(&request).unwrap();
    assert_eq!(
        office.classes_of("Asha"),
        ["15", "29"].map(|d| format!("Art A 2027-03-{d} 09:00-10:00"))
    );
    assert!(office.classes_of("Ben").is_empty());
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let whole = calendar(WEEKLY);
    for (text, says) in [
        (whole.replace("END:VCALENDAR", ""), "cut short"),
        (whole.replace("WEEKLY", "SECONDLY"), "daily or rarer"),
        (whole.replace("WEEKLY", "YEARLY;BYMONTH=2;BYMONTHDAY=30"), "no day fits"),
        (whole.replace("WEEKLY", "FORTNIGHTLY"), "RFC 5545"),
        (whole.replace("20270315T090000", "soon"), "a time such as"),
        (
            whole.replace("UID", "RECURRENCE-ID;RANGE=THISANDFUTURE:20270315T090000Z\r\nUID"),
            "RANGE",
        ),
    ] {
        assert_says(&refusal(&text), &[says]);
    }
}

#[test]
fn a_private_event_among_others_and_one_that_is_called_cancelled_are_no_classes() {
    let event = |more: &str| format!("{more}|DTSTART:20270315T090000|DURATION:PT1H");
    let private = event("SUMMARY:Dentist|CLASS:PRIVATE");
    let all = [event("SUMMARY:Art"), event("SUMMARY:Canceled: Music"), private.clone()].join("||");
    assert_eq!(classes(&calendar(&all)), ["Art 2027-03-15 09:00-10:00"]);
    assert_eq!(classes(&calendar(&private)).len(), 1);
}
