//! Zones and quiet hours, above all around the changes of summer time.

use attendrix_rules::Instant;
use attendrix_rules::push::quiet::Window;
use attendrix_rules::zone::{self, Zone};
use chrono::{Offset, TimeDelta, Timelike};
use chrono_tz::{TZ_VARIANTS, Tz};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{NOW, seeded};

const MINUTE: TimeDelta = TimeDelta::minutes(1);

prop_compose! {
    /// A whole minute within four hours of a zone's next change of clocks, if it has one.
    fn near_a_change()(
        zone in select(&TZ_VARIANTS[..]),
        days in 0..3000_i64,
        minutes in -240..240_i64,
    ) -> (Tz, Instant) {
        let offset = |at: Instant| at.with_timezone(&zone).offset().fix();
        let from = NOW + TimeDelta::days(days);
        let mut hours = (0..24 * 366).map(|hours| from + TimeDelta::hours(hours));
        let change = hours.find(|at| offset(*at) != offset(from)).unwrap_or(from);
        (zone, change + TimeDelta::minutes(minutes))
    }
}

fn minutes_from(at: Instant) -> impl Iterator<Item = Instant> {
    (0..).map(move |minutes| at + MINUTE * minutes)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_local_time_means_the_first_instant_at_which_clocks_show_it_or_later(
        (zone, at) in near_a_change(),
        minutes in -120..120,
    ) {
        let shown = |at: Instant| at.with_timezone(&zone).naive_local();
        let local = shown(at) + MINUTE * minutes;
        let first = minutes_from(at - TimeDelta::hours(6)).find(|at| shown(*at) >= local);
        prop_assert_eq!(Some(Zone::from(zone).instant(local)), first);
    }

    #[test]
    fn quiet_hours_cover_their_window_and_a_held_push_leaves_at_its_end(
        (zone, at) in near_a_change(),
        (before, after) in (-100..700_i64, -100..300_i64),
    ) {
        let minute_of_day = |at: Instant| i64::from(at.with_timezone(&zone).num_seconds_from_midnight()) / 60;
        let [start, end] = [-before, after].map(|by| (minute_of_day(at) + by).rem_euclid(1440));
        let is_quiet = |at| (minute_of_day(at) - start).rem_euclid(1440) < (end - start).rem_euclid(1440);
        let window = Window::new(TimeDelta::minutes(start), TimeDelta::minutes(end));
        let until = window.quiet_until(at, zone.into());
        prop_assert_eq!(until.is_some(), is_quiet(at));
        if let Some(until) = until {
            prop_assert!(at < until && until <= at + TimeDelta::hours(26));
            prop_assert!(is_quiet(until - MINUTE));
            // Clocks that jump may skip all that lies between the end and the next start.
            let jumped = (minute_of_day(until) - minute_of_day(until - MINUTE)).rem_euclid(1440) > 1;
            prop_assert!(minute_of_day(until) == end || jumped);
        }
    }

    #[test]
    fn a_region_is_read_in_any_case_and_an_offset_never(
        zone in select(&TZ_VARIANTS[..]),
        padding in "[ \t\r\n]{0,3}",
        offset in "(UTC|GMT|Etc/GMT)?[+-][0-9]{1,2}(:30)?",
    ) {
        if zone.name().contains('/') && !zone.name().starts_with("Etc/") {
            for name in [zone.name().to_lowercase(), zone.name().to_uppercase()] {
                prop_assert_eq!(zone::parse(&format!("{padding}{name}{padding}")).map(Zone::name), Ok(zone.name()));
            }
        }
        prop_assert!(zone::parse(&offset).is_err());
    }
}

#[test]
fn newer_rules_win_and_the_built_in_ones_fill_their_gaps() {
    let newer =
        Zone::UTC.following(|region, _| (region == Tz::America__Vancouver).then_some(-7 * 3600));
    let class: Instant = "2027-01-11T17:00:00Z".parse().unwrap();
    for (name, time) in [("america/vancouver", "10:00:00"), ("Asia/Kolkata", "22:30:00")] {
        let zone = newer.unless_named(Some(name));
        assert_eq!(zone.local(class).time().to_string(), time);
        assert_eq!(zone.instant(zone.local(class)), class);
    }
}
