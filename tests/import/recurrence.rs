//! Our expansion of seeded random rules, beside that of Python's `recurring-ical-events`.

use std::collections::BTreeSet;
use std::process::Command;

use attendrix_import::{College, Kind};
use attendrix_sandbox::{command, workspace};
use attendrix_tests::OrFail;
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use chrono_tz::Tz;
use fastrand::Rng;

use crate::support::read;

const RULES: usize = 1000;
const DAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];

fn rule(rng: &mut Rng, start: NaiveDateTime) -> String {
    let own = DAYS[start.weekday().num_days_from_monday() as usize];
    let (other, nth) = (DAYS[rng.usize(..7)], start.day0() / 7 + 1);
    let mut parts = vec![match rng.u8(..10) {
        0 => "FREQ=DAILY".to_owned(),
        1 => format!("FREQ=DAILY;BYDAY={own},{other}"),
        2 | 3 => "FREQ=WEEKLY".to_owned(),
        4 | 5 => format!("FREQ=WEEKLY;BYDAY={own},{other};WKST={}", DAYS[rng.usize(..7)]),
        6 => format!("FREQ=MONTHLY;BYDAY={nth}{own},-1{other}"),
        7 => format!("FREQ=MONTHLY;BYMONTHDAY={},-{}", start.day(), rng.u8(1..5)),
        8 => format!("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS={},-1", rng.u8(1..9)),
        _ => format!("FREQ=YEARLY;BYMONTH={},{};BYDAY={own}", start.month(), rng.u8(1..13)),
    }];
    parts.extend(rng.bool().then(|| format!("INTERVAL={}", rng.u8(1..4))));
    let until = start + TimeDelta::days(rng.i64(1..300)) + TimeDelta::hours(rng.i64(-12..12));
    match rng.u8(..3) {
        0 => parts.push(format!("COUNT={}", rng.u8(1..40))),
        1 => parts.push(until.format("UNTIL=%Y%m%dT%H%M%SZ").to_string()),
        _ => {}
    }
    parts.join(";")
}

fn series(rng: &mut Rng, number: usize) -> String {
    let zones =
        [Tz::Europe__London, Tz::America__New_York, Tz::Australia__Sydney, Tz::Asia__Kolkata];
    let zone = zones[rng.usize(..4)];
    let first = NaiveDate::from_ymd_opt(2039, 11, 1).unwrap().and_hms_opt(7, 0, 0).unwrap();
    let start = first + TimeDelta::days(rng.i64(0..300)) + TimeDelta::minutes(15 * rng.i64(0..48));
    let line = |name: &str, at: NaiveDateTime| {
        format!("{name};TZID={zone}:{}", at.format("%Y%m%dT%H%M%S"))
    };
    let event = |start, more: Vec<String>| {
        let times = [line("DTSTART", start), line("DTEND", start + TimeDelta::minutes(50))];
        format!(
            "BEGIN:VEVENT\r\nUID:{number}\r\nSUMMARY:C{number}\r\n{}\r\nEND:VEVENT\r\n",
            [&times[..], &more].concat().join("\r\n")
        )
    };
    // Weeks on, which often is an occurrence and sometimes is none.
    let later = |rng: &mut Rng, weeks| start + TimeDelta::weeks(rng.i64(weeks));
    let mut more = vec![format!("RRULE:{}", rule(rng, start))];
    more.extend(rng.bool().then(|| line("EXDATE", later(rng, 0..4))));
    let in_utc = later(rng, 4..8).and_local_timezone(zone).unwrap().to_utc();
    more.extend(rng.bool().then(|| in_utc.format("EXDATE:%Y%m%dT%H%M%SZ").to_string()));
    more.extend((rng.u8(..4) == 0).then(|| line("RDATE", later(rng, 0..9) + TimeDelta::hours(25))));
    let mut events = event(start, more);
    if rng.bool() {
        let replaced = later(rng, 8..12);
        let mut more = vec![line("RECURRENCE-ID", replaced)];
        more.extend((rng.u8(..3) == 0).then(|| "STATUS:CANCELLED".to_owned()));
        events += &event(replaced + TimeDelta::hours(26), more);
    }
    events
}

#[test]
fn a_thousand_random_rules_give_the_same_occurrences() {
    let mut rng = Rng::with_seed(1);
    let events: Vec<_> = (0..RULES).map(|number| series(&mut rng, number)).collect();
    let calendar =
        format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{}END:VCALENDAR\r\n", events.concat());
    let file = tempfile::NamedTempFile::new().or_fail();
    std::fs::write(&file, &calendar).or_fail();
    let script = workspace::root().join("tests/import/expand.py");
    let printed = command::output(Command::new("python3").arg(script).arg(file.path())).or_fail();
    // It also gives what is under way as the year begins.
    let is_in_year = |line: &&str| line.split(' ').nth(1).unwrap() >= "2208988800";
    let theirs: BTreeSet<_> = printed.lines().filter(is_in_year).map(str::to_owned).collect();

    let files = vec![(Kind::Timetable, calendar.into())];
    let college = read(&College::default(), files, "2040-01-01..2040-12-31", "UTC");
    let ours = college.classes.iter().map(|class| {
        format!("{} {} {}", class.course_id, class.starts_at.timestamp(), class.ends_at.timestamp())
    });
    let ours = BTreeSet::from_iter(ours);
    if let Some(line) = ours.symmetric_difference(&theirs).next() {
        let number: usize = line[1..].split(' ').next().unwrap().parse().or_fail();
        panic!(
            "{line} is only {}:\n{}",
            if ours.contains(line) { "ours" } else { "theirs" },
            events[number]
        );
    }
    assert!(ours.len() > 10 * RULES && ours.len() == college.classes.len(), "{}", ours.len());
    eprintln!("{} occurrences agree", ours.len());
}
