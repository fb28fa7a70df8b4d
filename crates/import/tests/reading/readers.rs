//! Properties of the readers of weeks, days, times, dates and headings.

use std::collections::BTreeSet;

use attendrix_import::columns::{self, Field, Kind};
use attendrix_import::values::dates::{DateOrder, Dates};
use attendrix_import::values::days::DayNames;
use attendrix_import::values::times::{self, Clock};
use attendrix_import::values::weeks::Weeks;
use chrono::{Datelike, Days, NaiveDate, NaiveTime, Weekday};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

fn weeks(cell: &str) -> Result<Vec<u32>, String> {
    Weeks::read(cell, 14, 2027).map(|weeks| weeks.numbers().filter(|week| *week <= 20).collect())
}

fn span(cell: &str, others: &[&str]) -> Result<String, String> {
    let clock = Clock::of(others.iter().copied().chain([cell]), None);
    let (start, end) = times::written(cell)?;
    let first = clock.start(start, end)?;
    let last = end.map(|end| clock.end(first, end)).transpose()?;
    Ok(Vec::from_iter([Some(first), last].into_iter().flatten().map(times::shown)).join("-"))
}

fn dates() -> Dates {
    Dates { order: None, near: NaiveDate::from_ymd_opt(2027, 2, 1).unwrap(), has_term: true }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Default::default()
    })]

    #[test]
    fn any_set_of_weeks_is_read_back_however_it_is_typed(
        set in btree_set(1..=20u32, 1..12),
        dash in select(&["-", " - ", "–", " to ", ".."][..]),
        comma in select(&[",", ", ", "; ", " ", " & "][..]),
        prefix in select(&["", "Weeks ", "wk", "W"][..]),
    ) {
        let listed = Vec::from_iter(set);
        let run = |run: &[u32]| match run {
            [first, .., last] => format!("{first}{dash}{last}"),
            _ => run[0].to_string(),
        };
        let runs: Vec<_> = listed.chunk_by(|a, b| a + 1 == *b).map(run).collect();
        prop_assert_eq!(weeks(&format!("{prefix}{}", runs.join(comma))), Ok(listed));
    }

    #[test]
    fn a_range_that_became_a_date_is_that_range(
        (first, last) in (1..=11u32).prop_flat_map(|first| (Just(first), first + 1..=20)),
        is_month_first: bool,
        format in select(&["%F", "%d-%b", "%-d %b", "%b-%d", "%d/%m/%Y", "%m/%d/%y"][..]),
    ) {
        let date = match is_month_first {
            true => NaiveDate::from_ymd_opt(2026, first, last),
            false => NaiveDate::from_ymd_opt(2026, last, first),
        };
        // With no such month, Excel takes the second number for a year.
        let as_year = NaiveDate::from_ymd_opt(2000 + last as i32, first, 1).unwrap();
        let cell = date.map_or(as_year.to_string(), |date| date.format(format).to_string());
        prop_assert_eq!(weeks(&cell), Ok(Vec::from_iter(first..=last)), "{}", cell);
    }

    #[test]
    fn a_class_of_the_day_is_read_back_on_either_clock(
        start in 7 * 12..19 * 12u32,
        length in 4..48u32,
        format in select(&["%R", "%-H:%M", "%-I:%M %p", "%-I.%M%P", "%Hh%M", "%H%M", "%-I:%M"][..]),
        dash in select(&["-", " - ", " – ", " to "][..]),
    ) {
        let [start, end] = [start, start + length]
            .map(|steps| NaiveTime::from_hms_opt(steps / 12, steps % 12 * 5, 0).unwrap());
        let cell = format!("{}{dash}{}", start.format(format), end.format(format));
        let other = NaiveTime::from_hms_opt(14, 10, 0).unwrap().format(format).to_string();
        let right = format!("{}-{}", start.format("%R"), end.format("%R"));
        prop_assert_eq!(span(&cell, &[&other]), Ok(right), "{}", cell);
    }

    #[test]
    fn dates_are_read_rightly_or_refused_and_never_swapped(
        days in vec(0..365u64, 1..4),
        is_day_first: bool,
        mark in select(&["/", "-"][..]),
    ) {
        let first = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap();
        let days: Vec<_> = days.into_iter().map(|days| first + Days::new(days)).collect();
        let format = if is_day_first { "%d/%m/%Y" } else { "%-m/%-d/%y" }.replace('/', mark);
        let cells: Vec<_> = days.iter().map(|day| day.format(&format).to_string()).collect();
        let settled = dates().settled(cells.iter().map(|cell| (cell.as_str(), None)));
        let is_settled = days.iter().any(|day| day.day() > 12);
        let order = if is_day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst };
        for (cell, day) in cells.iter().zip(&days) {
            let is_clear = is_settled || day.day() == day.month();
            prop_assert_eq!(settled.read(cell).ok(), is_clear.then_some(*day));
            prop_assert_eq!(Dates { order: Some(order), ..dates() }.read(cell), Ok(*day));
        }
    }

    #[test]
    fn headings_are_placed_in_any_order_case_and_spacing(
        columns in subsequence(vec![
            ("Module Code", Field::Course), ("Day of week", Field::Day), ("Start time", Field::Start),
            ("Finish", Field::End), ("Teaching Weeks", Field::Weeks), ("Venue", Field::Room),
            ("Lecturer", Field::Teacher), ("Student group", Field::Group), ("Remarks", Field::Note),
            ("Start date", Field::From), ("End date", Field::To), ("Activity type", Field::Type),
        ], 1..12).prop_shuffle(),
        space in select(&[" ", "_", "", "-", "\n"][..]),
        is_capital: bool,
        tail in select(&["", ":", " *", " (optional)"][..]),
    ) {
        let spelt = |(name, _): &(&str, Field)| {
            let name = name.replace(' ', space) + tail;
            if is_capital { name.to_uppercase() } else { name }
        };
        let headings: Vec<_> = columns.iter().map(spelt).chain(["Campus".into()]).collect();
        let headings: Vec<_> = headings.iter().map(String::as_str).collect();
        let right: Vec<_> = columns.iter().map(|(_, field)| Some(*field)).chain([None]).collect();
        prop_assert_eq!(columns::place(Kind::Timetable, &headings, &[]), right);
    }

    #[test]
    fn no_text_gives_a_panic_or_a_value_out_of_range(
        cell in "([0-9]{1,5}|[-–:.,/ (]|am|pm|h|odd|jan|mon|to|not|é|٣|\\PC){0,8}",
    ) {
        if let Ok(weeks) = Weeks::read(&cell, 14, 2027) {
            prop_assert!(weeks.numbers().next().is_some());
        }
        if let Ok(span) = span(&cell, &[]) {
            prop_assert!(span.split('-').all(|time| NaiveTime::parse_from_str(time, "%R").is_ok()));
        }
        prop_assert!(times::length(&cell, None).map_or(true, |length| (1..=1440).contains(&length)));
        prop_assert!(dates().read(&cell).map_or(true, |date| (2000..2100).contains(&date.year())));
        let days = DayNames::of(&[&cell], None).read(&cell).unwrap_or_default();
        prop_assert_eq!(BTreeSet::from_iter(days.iter().map(Weekday::to_string)).len(), days.len());
    }
}

#[test]
fn weeks_in_words() {
    for (cell, right) in [
        ("1-6 odd", &[1, 3, 5][..]),
        ("1-6 (even)", &[2, 4, 6]),
        ("1-6, odd", &[1, 3, 5]),
        ("1-5 odd, 8-10 even", &[1, 3, 5, 8, 10]),
        ("1-5 except 3", &[1, 2, 4, 5]),
        ("1-5 (not 2, 3)", &[1, 4, 5]),
        ("Even weeks", &[2, 4, 6, 8, 10, 12, 14, 16, 18, 20]),
        ("10100000000001", &[1, 3, 14]),
    ] {
        assert_eq!(weeks(cell).as_deref(), Ok(right), "{cell}");
    }
    let doubts = ["A", "8-1", "0-4", "4.6", "1-", "1-3-5", "1/2", "10100001", "1-4, 7-12 odd", "?"];
    for cell in doubts {
        assert!(weeks(cell).is_err(), "{cell}: {:?}", weeks(cell));
    }
    assert_eq!(weeks("2019-01-03"), Ok(vec![1, 2, 3]));
    assert!(Weeks::read("2027-03-01", 40, 2027).unwrap_err().contains("1-3 or 3-27"));
}

#[test]
fn a_time_that_could_be_read_two_ways_goes_by_its_sheet_or_is_refused() {
    for (cell, others, right) in [
        ("2-3pm", &[][..], "14:00-15:00"),
        ("11-1pm", &[], "11:00-13:00"),
        ("11:35-12-35", &[], "11:35-12:35"),
        ("Pd1 08h00-08h40", &[], "08:00-08:40"),
        ("9-5", &[], "09:00-17:00"),
        ("02:15", &["14:00"], "02:15"),
        ("6:30", &["14:00"], "06:30"),
        ("22:00-01:00", &[], "22:00-01:00"),
        ("10.5", &["9.3"], "10:50"),
        ("noon", &[], "12:00"),
    ] {
        assert_eq!(span(cell, others).as_deref(), Ok(right), "{cell}");
    }
    for (cell, other, says) in [
        ("2:00", "14:00", "--clock"),
        ("02:00", "09:00", "--clock"),
        ("6:00", "9:00", "--clock"),
        ("10.5", "9", "10:30 or 10:50"),
        ("10:00-09:00", "9:00", "after the start"),
        ("25:00", "9:00", "a time such as"),
    ] {
        assert!(span(cell, &[other]).unwrap_err().contains(says), "{cell}");
    }
}

#[test]
fn lengths() {
    for cell in ["90", "1.5", "1,5 h", "1:30", "01:30:00", "1h30", "90 mins", "0.0625"] {
        assert_eq!(times::length(cell, None), Ok(90), "{cell}");
    }
    assert!(["1.30", "0", "long"].iter().all(|cell| times::length(cell, None).is_err()));
}

#[test]
fn days_go_by_the_language_of_their_column() {
    let read = |cell, others: &[&str]| {
        let days = DayNames::of(&[others, &[cell]].concat(), None).read(cell);
        days.map(|days| Vec::from_iter(days.iter().map(Weekday::to_string)).join(" "))
    };
    for (cell, others, right) in [
        ("MWF", &[][..], "Mon Wed Fri"),
        ("TTh", &[], "Tue Thu"),
        ("T", &["R"], "Tue"),
        ("Mon-Wed", &[], "Mon Tue Wed"),
        ("Tues & Thurs.", &[], "Tue Thu"),
        ("Wednesdays", &[], "Wed"),
        ("Terça-feira", &[], "Tue"),
        ("Πέμπτη", &[], "Thu"),
        ("Do", &["Mo", "Di"], "Thu"),
        ("Do", &["Lu", "Ju"], "Sun"),
    ] {
        assert_eq!(read(cell, others).as_deref(), Ok(right), "{cell}");
    }
    assert!(["T", "S", "1", "TBA", "Daily"].iter().all(|cell| read(cell, &["M"]).is_err()));
}
