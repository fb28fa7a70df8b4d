use chrono::{DateTime, TimeDelta};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const START: Instant = DateTime::UNIX_EPOCH;
const MAX_WAIT: Duration = Duration::from_secs(10);

fn down() -> Health {
    Health::Down("away".into())
}

fn health() -> impl Strategy<Value = Health> {
    prop_oneof![
        1 => Just(Health::Up),
        1 => Just(Health::Unknown),
        8 => Just(down()),
        1 => Just(Health::Refused("wrong key".into())),
        1 => (0..60_000u64).prop_map(|ms| Health::Throttled("slow".into(), Duration::from_millis(ms))),
    ]
}

/// Replies, each with the milliseconds since the one before.
fn replies() -> impl Strategy<Value = Vec<(Health, i64)>> {
    prop::collection::vec((health(), 0..3000i64), 0..60)
}

#[test]
fn five_failures_open_it_and_failed_probes_double_the_pause_up_to_the_limit() {
    let (mut breaker, mut now) = (Breaker::default(), START);
    for _ in 0..4 {
        breaker.record(&down(), now, MAX_WAIT);
        assert_eq!(breaker.gate(now), Gate::Closed);
    }
    for pause in [500, 1000, 2000, 4000, 8000].into_iter().chain([10_000; 100]) {
        breaker.record(&down(), now, MAX_WAIT);
        let until = now + TimeDelta::milliseconds(pause);
        // A call from before it opened is no probe.
        breaker.record(&down(), now, MAX_WAIT);
        assert_eq!(breaker.gate(now), Gate::OpenUntil(until));
        now = until;
        assert_eq!(breaker.gate(now), Gate::Probe);
    }
    breaker.record(&Health::Up, now, MAX_WAIT);
    assert_eq!((breaker.gate(now), breaker.last_error), (Gate::Closed, None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_honours_every_rate_limit_and_otherwise_probes_within_the_limit(replies in replies()) {
        let (mut breaker, mut now, mut limited_until) = (Breaker::default(), START, START);
        for (health, later) in replies {
            now += TimeDelta::milliseconds(later);
            breaker.record(&health, now, MAX_WAIT);
            if let Health::Throttled(_, pause) = health {
                limited_until = limited_until.max(now + pause);
            }
            match breaker.gate(now) {
                Gate::OpenUntil(until) => {
                    prop_assert!(limited_until <= until && until <= limited_until.max(now + MAX_WAIT));
                }
                Gate::Closed | Gate::Probe => prop_assert!(limited_until <= now),
            }
        }
    }

    #[test]
    fn it_lets_all_calls_through_unless_the_trouble_since_the_last_success_is_enough(replies in replies()) {
        let (mut breaker, mut now, mut trouble) = (Breaker::default(), START, 0);
        for (health, later) in replies {
            now += TimeDelta::milliseconds(later);
            breaker.record(&health, now, MAX_WAIT);
            trouble = match health {
                Health::Up => 0,
                Health::Unknown => trouble,
                Health::Down(_) => trouble + 1,
                Health::Refused(_) | Health::Throttled(..) => 5,
            };
            let much_later = now + TimeDelta::hours(1);
            prop_assert_eq!(breaker.gate(much_later), if trouble < 5 { Gate::Closed } else { Gate::Probe });
            prop_assert_eq!(breaker.last_error.is_some(), trouble > 0);
        }
    }
}
