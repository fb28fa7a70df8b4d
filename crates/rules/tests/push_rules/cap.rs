//! No quarter of an hour brings a student more pushes than the cap.

use std::collections::HashSet;

use attendrix_rules::Instant;
use attendrix_rules::push::batch::{Call, Context, count_again, plan};
use attendrix_rules::push::cap::{Cap, Priority};
use attendrix_rules::push::decide::Candidate;
use attendrix_rules::zone::Zone;
use chrono::TimeDelta;
use proptest::collection::vec;
use proptest::prelude::*;
use uuid::Uuid;

use crate::{NOW, catalogue, router, seeded};

const QUARTER: TimeDelta = TimeDelta::minutes(15);
const ASHA: Uuid = Uuid::from_u128(1);

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_push_waits_only_while_the_cap_is_full_and_a_third_is_kept_for_urgent_ones(
        limit in 1..12_usize,
        wishes in vec((0..200_i64, any::<bool>()), 0..100),
    ) {
        let (mut cap, mut now, mut sent) = (Cap::new(limit), NOW, Vec::<Instant>::new());
        for (pause, urgent) in wishes {
            now += TimeDelta::seconds(pause);
            let allowed = if urgent { limit } else { (2 * limit).div_ceil(3) };
            let is_full = |at: Instant| sent.iter().filter(|time| at - **time < QUARTER).count() >= allowed;
            prop_assert_eq!(cap.full_until(Uuid::nil(), Priority::of("any", urgent, false), 0, now), None);
            if let Some(until) = cap.full_until(ASHA, Priority::of("any", urgent, false), 0, now) {
                prop_assert!(is_full(now) && is_full(until - TimeDelta::seconds(1)) && !is_full(until));
            } else {
                prop_assert!(!is_full(now));
                cap.record(ASHA, now);
                sent.push(now);
            }
        }
    }

    /// Each step brings new pushes, may try the failed ones again, and finds OneSignal up or down.
    #[test]
    fn batches_outages_and_retries_never_break_the_cap(
        limit in 1..10_usize,
        steps in vec((1..600_i64, 0..8_usize, any::<bool>(), prop::bool::weighted(0.3)), 0..40),
    ) {
        let catalogue = catalogue(&[["playful", "", "Hello", ""]]);
        let (mut cap, mut now) = (Cap::new(limit), NOW);
        let mut failed: Vec<(Call, Instant)> = Vec::new();
        let mut delivered = Vec::new();
        for (pause, new, retrying, up) in steps {
            now += TimeDelta::seconds(pause);
            let candidate = Candidate {
                user_id: ASHA,
                notification_type: "news".into(),
                known: true,
                urgent: true,
                expires_at: now + TimeDelta::days(1),
                ..Candidate::default()
            };
            let context = Context { router: &router(&catalogue), partly_subscribed: &HashSet::new(), cap: &cap, under_way: &HashSet::new(), default_zone: Zone::UTC, now };
            let mut tried = plan(&vec![candidate; new], &context).calls;
            tried.iter().for_each(|_| cap.record(ASHA, now));
            if retrying {
                for (call, counted_at) in std::mem::take(&mut failed) {
                    match count_again(&call, counted_at, &mut cap, now) {
                        None => tried.push(call),
                        Some(held) => {
                            prop_assert!(now - counted_at >= QUARTER, "it had its place");
                            prop_assert!(held.due_at > Some(now));
                            failed.push((call, Instant::UNIX_EPOCH));
                        }
                    }
                }
            }
            if up {
                delivered.extend(tried.iter().map(|_| now));
            } else {
                failed.extend(tried.into_iter().map(|call| (call, now)));
            }
        }
        prop_assert!(delivered.windows(limit + 1).all(|times| times[limit] - times[0] >= QUARTER));
    }
}
