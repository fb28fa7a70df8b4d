use governor::clock::FakeRelativeClock;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn pacer(per_minute: u32, burst: u32) -> (Pacer<FakeRelativeClock>, FakeRelativeClock) {
    let clock = FakeRelativeClock::default();
    let mut pacer = Pacer::with_clock(clock.clone());
    pacer.set(per_minute, burst);
    (pacer, clock)
}

#[test]
fn a_rate_of_zero_lifts_the_pace() {
    let (mut pacer, _) = pacer(0, 50);
    pacer.spend(1_000_000);
    assert_eq!(pacer.available(), usize::MAX);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn no_stretch_of_time_gets_more_than_its_share_and_two_bursts(
        per_minute in 60..20_000_u32,
        burst in 1..200_u32,
        turns in prop::collection::vec((prop_oneof![0..50_u64, 0..20_000_u64], 0..300_usize), 1..60),
    ) {
        let (mut pacer, clock) = pacer(per_minute, burst);
        let mut spent = Vec::new();
        for (pause, wish) in turns {
            clock.advance(Duration::from_millis(pause));
            pacer.set(per_minute, burst);
            let units = pacer.available().min(wish);
            pacer.spend(units);
            spent.push((pause, units));
        }
        for first in 0..spent.len() {
            let (mut millis, mut units) = (0, 0);
            for (index, (pause, more)) in spent[first..].iter().enumerate() {
                millis += if index == 0 { 0 } else { *pause };
                units += *more as u64;
                let share = (millis * u64::from(per_minute)).div_ceil(60_000);
                prop_assert!(units <= share + 2 * u64::from(burst), "{units} units in {millis} ms");
            }
        }
    }

    #[test]
    fn a_worker_that_sleeps_as_told_gets_the_whole_rate_and_repays_what_it_overspent(
        per_minute in 60..20_000_u32,
        burst in 50..200_u32,
        overspent in 0..40_usize,
    ) {
        let (mut pacer, clock) = pacer(per_minute, burst);
        let (mut slept, mut units, mut turns) = (Duration::ZERO, 0, 0);
        while units < 5000 {
            turns += 1;
            prop_assert!(turns < 400, "it wakes too often");
            if pacer.available() >= 50 {
                pacer.spend(50 + overspent);
                units += 50 + overspent;
            } else {
                let pause = pacer.time_until(50);
                clock.advance(pause);
                slept += pause;
            }
        }
        let share = slept.as_secs_f64() * f64::from(per_minute) / 60.0;
        prop_assert!(units as f64 >= share && units as f64 <= share + f64::from(2 * burst + 40), "{units} of {share}");
    }
}
