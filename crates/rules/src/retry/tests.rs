use chrono::{DateTime, TimeDelta};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NOW: Instant = DateTime::UNIX_EPOCH;
const POLICY: Policy = Policy {
    max_attempts: 5,
    max_backoff: Duration::from_secs(3600),
    max_wait: Duration::from_secs(10),
};

fn at(seconds: i64, jitter: f64) -> Circumstances {
    let now = NOW + TimeDelta::seconds(seconds);
    Circumstances { now, provider_worked_at: None, expires_at: None, jitter }
}

fn failed() -> Failure {
    Failure::Retryable("no".into())
}

fn wait() -> impl Strategy<Value = Failure> {
    (0..100u64).prop_map(|seconds| Failure::Wait {
        reason: "later".into(),
        at_least: Duration::from_secs(seconds),
    })
}

fn failure() -> impl Strategy<Value = Failure> {
    let kinds = [Failure::Unclear, Failure::Retryable, Failure::Fatal];
    prop_oneof![wait(), (0..3usize, any::<String>()).prop_map(move |(kind, why)| kinds[kind](why))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_backoff_is_the_formula_without_overflow(failed in prop_oneof![0..40u32, any::<u32>()]) {
        let exact = (60.0 * 2f64.powf(failed.into())).min(3600.0);
        prop_assert_eq!(f64::from(backoff_seconds(failed)), exact);
    }

    #[test]
    fn the_fifth_failure_is_the_last_however_many_waits_come_between(
        failures in prop::collection::vec(prop_oneof![9 => wait(), 1 => Just(failed())], 0..120),
        jitter in 0.0..1.0,
    ) {
        let (mut history, mut failures) = (History::default(), 0);
        for failure in failures {
            let retry = POLICY.decide(&failure, history, at(0, jitter));
            failures += u32::from(failure == failed());
            history = retry.history;
            prop_assert_eq!((history.attempts, retry.delay.is_none()), (failures, failures == 5));
            let Some(delay) = retry.delay else { break };
            let (least, most) = match failure {
                Failure::Wait { at_least, .. } => {
                    (at_least.as_secs_f64().max(0.5), at_least.as_secs_f64().max(12.5))
                }
                _ => (backoff_seconds(failures).into(), 1.25 * f64::from(backoff_seconds(failures))),
            };
            prop_assert!((least..=most).contains(&delay), "{delay} is not in {least}..={most}");
        }
    }

    #[test]
    fn a_500_spends_an_attempt_only_if_others_were_served_since_the_one_before(
        served in prop::collection::vec(any::<bool>(), 1..12),
    ) {
        let (mut history, mut worked_at, mut spent) = (History::default(), None, 0);
        for (second, served) in (0..).step_by(2).zip(served) {
            if served {
                worked_at = Some(NOW + TimeDelta::seconds(second - 1));
                spent += u32::from(second > 0);
            }
            let then = Circumstances { provider_worked_at: worked_at, ..at(second, 0.0) };
            history = POLICY.decide(&Failure::Unclear("500".into()), history, then).history;
            prop_assert_eq!(history.attempts, spent);
        }
    }

    #[test]
    fn work_that_would_expire_first_is_retried_sooner(left in 1..10_000i64, attempts in 0..4u32) {
        let then = Circumstances { expires_at: Some(NOW + TimeDelta::seconds(left)), ..at(0, 1.0) };
        let delay = POLICY.decide(&failed(), History { attempts, ..History::default() }, then).delay;
        prop_assert!(delay.is_some_and(|delay| 0.0 < delay && delay < left as f64));
    }

    #[test]
    fn any_history_and_reason_give_a_verdict_that_postgres_can_store(
        failure in failure(), attempts: u32, waits: u32, left in -100..100i64,
    ) {
        let then = Circumstances { expires_at: Some(NOW + TimeDelta::seconds(left)), ..at(0, 0.5) };
        let retry = POLICY.decide(&failure, History { attempts, waits, doubted_at: None }, then);
        prop_assert!(i16::try_from(retry.history.attempts.max(retry.history.waits)).is_ok());
        prop_assert!(!retry.reason.contains(char::is_control));
        prop_assert!(retry.delay.is_none_or(|delay| delay > 0.0 && delay.is_finite()));
        match failure {
            Failure::Wait { .. } => prop_assert!(retry.delay.is_some()),
            Failure::Fatal(_) => prop_assert!(retry.delay.is_none()),
            _ => {}
        }
    }
}
