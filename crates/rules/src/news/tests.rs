//! A class is written `id course day from-to room`, where day 0 is today, a Monday. A course is
//! `id` or `id=name`, and `with:teacher` may follow the room.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, NaiveTime, TimeDelta};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::classes::{Agenda, Circumstances, compare};
use super::patterns::{Pattern, lines};
use super::*;
use crate::zone::{self, Zone};

/// Monday 4 January 2027, at midnight UTC.
const TODAY: Instant = DateTime::from_timestamp(1_799_020_800, 0).expect("in range");
const NOW: Instant = DateTime::from_timestamp(1_799_020_800 + 7 * 3600, 0).expect("in range");

fn class(written: &str) -> Version {
    let words: Vec<&str> = written.split(' ').collect();
    let (course, name) = words[1].split_once('=').unwrap_or((words[1], words[1]));
    let day = TODAY + TimeDelta::days(words[2].parse().unwrap());
    let at = |time| day.with_time(NaiveTime::parse_from_str(time, "%H:%M").unwrap()).single();
    let (from, to) = words[3].split_once('-').unwrap();
    Version {
        app_id: Uuid::from_u128(words[0].parse().unwrap()),
        item_id: Uuid::from_u128(words[0].parse().unwrap()),
        course: course.into(),
        course_code: Some(course.to_uppercase()),
        course_name: Some(name.replace('_', " ")),
        starts_at: at(from),
        ends_at: at(to),
        venue: Some(words[4].replace('_', " ")),
        teacher_name: words.get(5).map(|with| with["with:".len()..].into()),
        is_on: true,
        ..Version::default()
    }
}

fn classes(written: &str) -> Vec<Version> {
    written.split(", ").filter(|one| !one.is_empty()).map(class).collect()
}

/// Wednesdays from last week on, so that the course has met.
fn wednesdays(weeks: i64) -> Vec<Version> {
    (-1..weeks)
        .map(|week| class(&format!("{} alg {} 09:00-10:40 R1", 100 + week, 7 * week + 2)))
        .collect()
}

#[derive(Default)]
struct Case {
    known: Vec<Version>,
    truth: Vec<Version>,
    /// The courses in which the student had seats and has them, if not those of the classes.
    seats: Option<(&'static str, &'static str)>,
    off: Vec<Version>,
    silent: Vec<u128>,
    extra: Vec<u128>,
}

/// Both sides have met, in Algebra and Biology, and each goes on for eight more weeks.
fn case(known: &str, truth: &str) -> Case {
    let term = "90 alg -5 09:00-10:40 R1, 91 alg 58 09:00-10:40 R1, \
                92 bio -3 11:00-12:00 R2, 93 bio 60 11:00-12:00 R2";
    let with_term = |own| [classes(own), classes(term)].concat();
    Case { known: with_term(known), truth: with_term(truth), ..Case::default() }
}

fn bare(known: &str, truth: &str) -> Case {
    Case { known: classes(known), truth: classes(truth), ..Case::default() }
}

impl Case {
    fn differences(&self, zone: Zone) -> Vec<Difference<'_>> {
        let all: Vec<&str> = self.known.iter().chain(&self.truth).map(|one| &*one.course).collect();
        let seats = |listed: Option<&'static str>| {
            listed.map_or(all.clone(), |listed| listed.split_whitespace().collect())
        };
        let agenda = |classes, seats| Agenda { classes: Vec::from_iter(classes), courses: seats };
        let known = agenda(&self.known, seats(self.seats.map(|(had, _)| had)));
        let truth = agenda(&self.truth, seats(self.seats.map(|(_, has)| has)));
        let past = self.known.iter().filter(|class| class.starts_at < Some(NOW));
        let at = Circumstances {
            off: &Vec::from_iter(self.off.iter().map(Off::of)),
            met: &past.map(|class| class.course.as_str()).collect::<HashSet<_>>(),
            is_announced: &|class| !self.silent.contains(&class.app_id.as_u128()),
            is_pressing: &|class| self.extra.contains(&class.app_id.as_u128()),
            is_handed_over: &|_| false,
            may_pair: &|_, _| true,
            zone,
            now: NOW,
        };
        let mut told = compare(&known, &truth, &at);
        told.retain(|one| one.is_announced);
        told.sort_by_key(|one| one.change.sides().next().map(|side| (side.starts_at, side.app_id)));
        told
    }

    /// Each change by the ids of its rows: `1>2` moved, `1>` cancelled, `>2` added, `<2` back on.
    fn told(&self) -> String {
        let id = |side: &Option<Cow<'_, Version>>| {
            side.as_ref().map_or(String::new(), |side| side.app_id.as_u128().to_string())
        };
        let written = |one: &Difference<'_>| {
            let sign = if one.change.verb == Verb::Restored { '<' } else { '>' };
            format!("{}{sign}{}", id(&one.change.old), id(&one.change.new))
        };
        Vec::from_iter(self.differences(Zone::UTC).iter().map(written)).join(" ")
    }
}

#[test]
fn each_pair_of_agendas_has_its_news() {
    let wed = "1 alg 9 09:00-10:40 R1";
    let halves = "1 alg 9 09:00-09:45 R1, 2 alg 9 10:00-10:40 R1";
    let seats = |had, has, case| Case { seats: Some((had, has)), ..case };
    let off = |off, case| Case { off: classes(off), ..case };
    let silent = |id, case| Case { silent: vec![id], ..case };
    let (lecture, lab) = ("1 a=Physics 9 09:00-10:00 R1", "2 b=Physics 10 14:00-16:00 Lab");
    let both = &format!("{lecture}, {lab}");
    #[rustfmt::skip]
    let table = [
        // What is on both sides is struck out.
        ("a new id", case(wed, "2 alg 9 09:00-10:40 R1"), ""),
        ("letter case and spaces", case(wed, "1 alg 9 09:00-10:40 r_1"), ""),
        ("a twin goes", case("1 alg 9 09:00-10:40 R1, 2 alg 9 09:00-10:40 R1", wed), ""),
        ("a lesson is split", case(wed, halves), ""),
        ("two are joined", case(halves, wed), ""),
        ("a longer break", case(wed, "1 alg 9 09:00-09:40 R1, 2 alg 9 10:00-10:40 R1"), "1>1 >2"),
        ("half is elsewhere", case(wed, "1 alg 9 09:00-09:50 R1, 2 alg 9 09:50-10:40 R9"), "1>1 >2"),
        ("one half goes", case(halves, "1 alg 9 09:00-09:45 R1"), "2>"),
        ("another group, with a week off", case("1 alg 9 12:00-13:00 R1, 2 alg 16 12:00-13:00 R1, 3 alg 23 12:00-13:00 R1", "4 alg 10 11:00-12:00 R1, 6 alg 24 11:00-12:00 R1"), "1>4 2> 3>6"),
        ("one with an extra class", case("1 alg 9 12:00-13:00 R1", "4 alg 7 11:00-12:00 R1, 5 alg 9 11:00-12:00 R1"), ">4 1>5"),
        ("ids shift by one", case(wed, "2 alg 9 09:00-10:40 R1, 1 alg 10 09:00-10:40 R1"), ">1"),
        ("a course's name", bare(wed, "1 alg=Geometry 9 09:00-10:40 R1"), ""),
        ("a course's id", seats("alg", "x", bare(wed, "1 x=alg 9 09:00-10:40 R1")), ""),
        ("its id, with no name yet", seats("alg", "x", bare(wed, "1 x=X 9 09:00-10:40 R1")), ""),
        ("a lab gets its own name", bare(both, &format!("{lecture}, 2 b=Lab 10 14:00-16:00 Lab")), ""),
        ("two courses trade ids",
         bare("1 a=Art 9 09:00-10:00 R1, 2 b=Law 10 09:00-10:00 R1",
              "1 b=Art 9 09:00-10:00 R1, 2 a=Law 10 09:00-10:00 R1"), ""),
        ("the past", case("1 alg -1 09:00-10:40 R1", "2 alg -2 09:00-10:40 R1"), ""),
        // What is left is paired within its course.
        ("another row in another room", case(wed, "2 alg 9 09:00-10:40 R9"), "1>2"),
        ("Friday to Monday", case("1 bio 11 11:00-12:00 R2", "2 bio 14 11:00-12:00 R2"), "1>2"),
        ("fourteen days", case(wed, "2 alg 23 09:00-10:40 R1"), "1>2"),
        ("fifteen days", case(wed, "2 alg 24 09:00-10:40 R1"), "1> >2"),
        ("the same row, however far", case(wed, "1 alg 50 09:00-10:40 R1"), "1>1"),
        ("the same row first", case(wed, "2 alg 9 09:00-10:40 R9, 1 alg 10 09:00-10:40 R1"), "1>1 >2"),
        ("then the same start", case(wed, "2 alg 8 09:00-10:40 R1, 3 alg 9 09:00-10:40 R9"), ">2 1>3"),
        ("then in order of time",
         case("1 alg 9 09:00-10:00 R1, 2 alg 16 09:00-10:00 R1",
              "4 alg 17 09:00-10:00 R1, 3 alg 10 09:00-10:00 R1"), "1>3 2>4"),
        ("a lecture and a lab keep to their own",
         bare(both, "3 b=Physics 8 14:00-16:00 Lab, 4 a=Physics 11 09:00-10:00 R1"), "1>4 2>3"),
        ("two lessons swap courses",
         case("1 alg 9 09:00-10:00 R1, 2 bio 11 11:00-12:00 R2",
              "1 bio 9 09:00-10:00 R1, 2 alg 11 11:00-12:00 R2"), "1>2 2>1"),
        ("another course in the slot", bare(wed, "2 art 9 09:00-10:40 R1"), "1> >2"),
        ("a class that has begun", case("1 alg 0 06:00-09:00 R1", "1 alg 0 06:00-09:00 R9"), "1>1"),
        ("into the past", case(wed, "1 alg -1 09:00-10:40 R1"), "1>"),
        ("another teacher", case("1 alg 9 09:00-10:40 R1 with:A", "2 alg 9 09:00-10:40 R1 with:B"), "1>2"),
        ("a first teacher", case(wed, "1 alg 9 09:00-10:40 R1 with:B"), ""),
        ("a teacher respelt", case("1 alg 9 09:00-10:40 R1 with:a", "1 alg 9 09:00-10:40 R1 with:A"), ""),
        // Gains.
        ("a working Saturday", case("", "1 alg 5 09:00-10:40 R1"), ">1"),
        ("a course that has not met", bare("", wed), ""),
        ("flagged extra", Case { extra: vec![1], ..bare("", wed) }, ">1"),
        ("a slot goes on", case("", "1 alg 65 09:00-10:40 R1"), ""),
        ("a gap in a slot is filled", case("", wed), ">1"),
        ("a slot goes on beside a loss", case(wed, "2 alg 65 09:00-10:40 R1"), "1> >2"),
        ("a slot goes on after a loss", off(wed, case("", "2 alg 65 09:00-10:40 R1")), ">2"),
        ("back on", off(wed, bare("", "2 alg 9 09:00-10:40 R9")), "<2"),
        ("back on at another time", off(wed, bare("", "1 alg 10 09:00-10:40 R1")), "<1"),
        ("what was off is over", off("1 alg -1 09:00-10:40 R1", bare("", wed)), ""),
        // Seats.
        ("joining", seats("bio", "alg bio", case("", wed)), ""),
        ("leaving", seats("alg bio", "bio", case(wed, "")), ""),
        ("both at once", seats("alg", "art", bare(wed, "2 art 10 09:00-10:00 R1")), "1> >2"),
        ("next term's seats", seats("alg", "art", bare("1 alg -9 09:00-10:00 R1", "2 art 9 09:00-10:00 R1")), ""),
        ("another section", seats("alg", "x", bare(wed, "2 x=alg 10 09:00-10:40 R1")), "1>2"),
        // Silence hides no other news.
        ("a silent move", silent(1, case(wed, "1 alg 10 09:00-10:40 R1")), ""),
        ("a silent gain beside a loss", silent(2, case(wed, "2 alg 10 09:00-10:40 R1")), "1>"),
        ("a silent row in a lost one's place", silent(2, case(wed, "2 alg 9 09:00-10:40 R9")), "1>2"),
        ("a silent loss beside a gain", silent(1, case(wed, "2 alg 10 09:00-10:40 R1")), ">2"),
    ];
    for (name, case, wanted) in table {
        assert_eq!(case.told(), wanted, "{name}");
    }
}

#[test]
fn a_cancellation_knows_the_next_class_and_what_has_its_slot() {
    let case = case("1 alg 9 09:00-10:40 R1", "2 bio 9 09:00-10:00 R2");
    let told = case.differences(Zone::UTC);
    let id = |class: Option<&Version>| class.map(|class| class.app_id.as_u128());
    assert_eq!((id(told[0].next), id(told[0].replaced_by)), (Some(91), Some(2)));
}

#[test]
fn a_weekly_slot_goes_on_by_the_local_clock_when_summer_time_begins() {
    let case = bare("1 alg -5 09:00-10:00 R1, 2 alg 79 09:00-10:00 R1", "");
    let truth = [case.known.clone(), classes("3 alg 86 08:00-09:00 R1")].concat();
    let case = Case { truth, ..case };
    assert_eq!(case.differences(zone::parse("Europe/London").unwrap()).len(), 0);
    assert_eq!(case.told(), ">3");
}

#[test]
fn a_pattern_covers_every_class_of_its_span_and_no_other() {
    let shapes = |known: Vec<Version>, edit: &dyn Fn(usize, &mut Version)| {
        let mut truth = known.clone();
        truth.iter_mut().enumerate().skip(1).for_each(|(at, class)| edit(at, class));
        truth.retain(|class| class.is_on);
        let case = Case { known, truth, ..Case::default() };
        let told = case.differences(Zone::UTC);
        let lines = lines(&Vec::from_iter(&told), |_| (), Zone::UTC);
        Vec::from_iter(lines.iter().map(|line| (line.pattern, line.changes.len())))
    };
    let later = |class: &mut Version| {
        for at in [&mut class.starts_at, &mut class.ends_at] {
            *at = at.map(|at| at + TimeDelta::hours(30));
        }
    };
    use Pattern::*;
    assert_eq!(shapes(wednesdays(10), &|_, class| later(class)), [(Weekly, 10)]);
    let but_the_third = |at, class: &mut Version| {
        if at != 3 {
            later(class)
        }
    };
    assert_eq!(shapes(wednesdays(10), &but_the_third), [(Once, 1), (Once, 1), (Weekly, 7)]);
    assert_eq!(shapes(wednesdays(6), &|at, class| class.is_on = at % 2 == 0), [(Once, 1); 3]);

    let daily =
        Vec::from_iter((-1..20).map(|day| class(&format!("{} alg {day} 09:00-10:00 R1", day + 2))));
    let to_annexe = |_, class: &mut Version| class.venue = Some("Annexe".into());
    assert_eq!(shapes(daily.clone(), &to_annexe), [(Throughout, 20)]);
    assert_eq!(shapes(daily, &|at, class| class.is_on = at > 5), [(Throughout, 5)]);
}

#[test]
fn each_pair_of_a_tasks_versions_has_its_news() {
    let task = |day: i64, venue: &str| Version {
        kind: Kind::Task,
        starts_at: Some(NOW + TimeDelta::days(day)),
        venue: Some(venue.into()),
        ..Version::default()
    };
    let undated = Version { starts_at: None, ..task(0, "a") };
    for (known, truth, is_off, wanted) in [
        (Some(task(5, "a")), Some(task(5, " A")), false, None),
        (Some(task(5, "a")), Some(task(5, "b")), false, Some(Verb::Moved)),
        (Some(task(5, "a")), Some(task(-1, "a")), false, Some(Verb::Moved)),
        (Some(task(-1, "a")), Some(task(5, "a")), false, Some(Verb::Moved)),
        (Some(task(5, "a")), Some(undated.clone()), false, Some(Verb::Moved)),
        (Some(task(-2, "a")), Some(task(-1, "a")), false, None),
        (Some(task(5, "a")), None, false, Some(Verb::Cancelled)),
        (Some(task(-1, "a")), None, false, None),
        (None, Some(undated), false, Some(Verb::Added)),
        (None, Some(task(5, "a")), true, Some(Verb::Restored)),
        (None, Some(task(-1, "a")), false, None),
    ] {
        let [old, new] = [&known, &truth].map(|side| side.as_ref().map(Cow::Borrowed));
        let verb = coursework::change(old, new, is_off, NOW).map(|change| change.verb);
        assert_eq!(verb, wanted, "{known:?} {truth:?}");
    }
}

fn agenda() -> impl Strategy<Value = Vec<Version>> {
    // Two hours apart, so that no two are one stretch.
    let one = (1..12u8, prop_oneof!["alg", "bio"], 0..40u8, 0..2u8, "[ab]");
    let written = one.prop_map(|(id, course, day, hour, room)| {
        class(&format!("{id} {course} {day} 1{0}:00-1{0}:50 {room}", 2 * hour))
    });
    vec(written, 0..10)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_told_turns_the_known_agenda_into_the_true_one(known in agenda(), truth in agenda()) {
        let mut both = case("", "");
        both.known.extend(known);
        both.truth.extend(truth);
        let entry = |class: &Version| (class.course.clone(), class.starts_at, class.room());
        let mut believed: BTreeSet<_> = both.known.iter().map(entry).collect();
        let truth: BTreeSet<_> = both.truth.iter().map(entry).collect();
        // A gain that continues a slot may be silent, which this is not about.
        both.extra = (1..12).collect();
        for one in both.differences(Zone::UTC) {
            if let Some(old) = &one.change.old {
                prop_assert!(!truth.contains(&entry(old)) && believed.remove(&entry(old)));
            }
            if let Some(new) = &one.change.new {
                prop_assert!(truth.contains(&entry(new)) && believed.insert(entry(new)));
            }
        }
        prop_assert_eq!(believed, truth);
    }
}
