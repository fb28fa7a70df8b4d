use chrono::{DateTime, Datelike, TimeDelta};
use chrono_tz::{America, Asia, Europe, TZ_VARIANTS, Tz};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::PeriodType::{HalfYear, Quarterly};
use super::*;
use crate::Instant;

fn at(text: &str) -> Instant {
    text.parse().unwrap()
}

fn due(expression: &str, key: &str, zone: Tz) -> Option<Instant> {
    let period = Period::named(Quarterly, key).unwrap();
    Schedule::parse(expression).unwrap().run_of(period, zone.into()).map(|run| run.due_at)
}

#[test]
fn a_period_has_ended_at_its_own_midnight_and_not_before() {
    let midnight = at("2026-12-31T18:30:00Z");
    let key = |kind, at| Period::last_ended(kind, at, Asia::Kolkata.into()).unwrap().to_string();
    assert_eq!(key(Quarterly, midnight), "2026-Q4");
    assert_eq!(key(HalfYear, midnight), "2026-H2");
    assert_eq!(key(Quarterly, midnight - TimeDelta::microseconds(1)), "2026-Q3");
}

#[test]
fn a_skipped_time_runs_when_the_clocks_jump_and_a_repeated_one_the_first_time() {
    assert_eq!(due("30 2 28 3 *", "2026-Q4", Europe::Oslo), Some(at("2027-03-28T01:00:00Z")));
    assert_eq!(due("30 2 31 10 *", "2027-Q3", Europe::Oslo), Some(at("2027-10-31T00:30:00Z")));
    // Paraguay had no midnight on 1 October 2023.
    assert_eq!(due("0 0 1 * *", "2023-Q3", America::Asuncion), Some(at("2023-10-01T04:00:00Z")));
}

#[test]
fn a_yearly_expression_covers_only_the_quarter_just_ended() {
    assert_eq!(due("0 0 1 1 *", "2026-Q3", Tz::UTC), None);
    assert_eq!(due("0 0 1 1 *", "2026-Q4", Tz::UTC), Some(at("2027-01-01T00:00:00Z")));
}

#[test]
fn expressions_that_are_invalid_or_never_fire_are_refused() {
    for bad in ["", "soon", "0 0 1 13 *", "0 0 0 1 1 *", "*/0 * * * *", "0 0 1 1", "0 0 1 é *"] {
        assert!(Schedule::parse(bad).err().unwrap().contains("is invalid"), "{bad}");
    }
    for never in ["0 0 30 2 *", "0 0 31 4,6 *"] {
        assert!(Schedule::parse(never).err().unwrap().contains("never fires"), "{never}");
    }
    assert!(Schedule::parse("0 0 29 2 *").is_ok());
}

#[test]
fn only_a_key_of_the_right_type_names_a_period() {
    for bad in ["2026-H1", "2026-Q5", "2026-Q0", "26-Q1", "2026-Q01", "+2026-Q1", ""] {
        assert!(Period::named(Quarterly, bad).is_err(), "{bad}");
    }
}

#[test]
fn case_spaces_and_line_ends_change_nothing() {
    assert_eq!(" Half-Year\r\n".parse(), Ok(HalfYear));
    assert_eq!(Period::named(Quarterly, " 2026-q4\n").unwrap().to_string(), "2026-Q4");
    assert_eq!(
        due(" 0  0\t1 jan,Apr,JUL,oct *\r\n", "2026-Q4", Tz::UTC),
        Some(at("2027-01-01T00:00:00Z"))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn periods_tile_time_in_every_zone(
        seconds in 0..4_000_000_000_i64,
        zone in prop::sample::select(&TZ_VARIANTS[..]),
        kind in prop::sample::select(&[HalfYear, Quarterly][..]),
    ) {
        let (region, zone) = (zone, zone.into());
        let now = DateTime::from_timestamp(seconds, 0).unwrap();
        let period = Period::last_ended(kind, now, zone).unwrap();
        let end = period.end(zone);
        prop_assert!(period.start(zone) < end && end <= now && now < period.plus(1).end(zone));
        prop_assert_eq!(Period::last_ended(kind, end, zone), Ok(period));
        let just_before = end - TimeDelta::microseconds(1);
        prop_assert_eq!(Period::last_ended(kind, just_before, zone), Ok(period.plus(-1)));
        prop_assert_ne!(just_before.with_timezone(&region).month(), end.with_timezone(&region).month());
        prop_assert_eq!(Period::named(kind, &period.to_string()), Ok(period));
    }

    #[test]
    fn a_monthly_expression_runs_each_period_once_and_never_early(
        (minute, hour, day) in (0..60, 0..24, 1..29),
        year in 1980..2090,
        zone in prop::sample::select(&TZ_VARIANTS[..]),
    ) {
        let schedule = Schedule::parse(&format!("{minute} {hour} {day} * *")).unwrap();
        let first = Period::named(Quarterly, &format!("{year}-Q1")).unwrap();
        let runs: Vec<_> = schedule.runs_from(first, zone.into()).take(8).collect();
        prop_assert_eq!(runs.len(), 8);
        for (ahead, run) in (0..).zip(runs) {
            prop_assert_eq!(run.period, first.plus(ahead));
            prop_assert_eq!(Period::last_ended(Quarterly, run.due_at, zone.into()), Ok(run.period));
        }
    }

    #[test]
    fn no_expression_panics(expression in "([0-9*/,LW#?+-]{1,5} ){4}[0-9*/,LW#?+-]{1,5}") {
        if let Err(why) = Schedule::parse(&expression) {
            prop_assert!(why.contains(&expression));
        }
    }
}
