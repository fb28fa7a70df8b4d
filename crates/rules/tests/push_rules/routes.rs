//! A push goes by the first channel that can reach its student, and by no channel twice.

use std::collections::HashSet;

use attendrix_rules::push::batch::{Context, pass_on, plan};
use attendrix_rules::push::cap::Cap;
use attendrix_rules::push::route::ChannelKind::{self, Email, Fcm, OneSignal, WebPush, Webhook};
use attendrix_rules::push::route::{Addresses, Router};
use attendrix_rules::zone::Zone;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::json;
use uuid::Uuid;

use crate::calls::waiting;
use crate::{NOW, catalogue, seeded};

fn some_channels() -> impl Strategy<Value = Vec<ChannelKind>> {
    subsequence(ChannelKind::ALL.to_vec(), 0..=5).prop_shuffle()
}

fn addresses(student: usize, has: &[ChannelKind]) -> Addresses {
    let devices = has.iter().filter_map(|channel| match channel {
        Fcm => Some(json!({"id": student, "token": "t"})),
        WebPush => Some(json!({"id": student, "endpoint": "e", "p256dh": "p", "auth": "a"})),
        _ => None,
    });
    let email = has.contains(&Email).then_some("a@example.edu");
    serde_json::from_value(json!({"devices": Vec::from_iter(devices), "email": email})).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    /// Every call reaches nobody, so each push is passed on to the end of its route.
    #[test]
    fn a_push_tries_each_channel_that_may_reach_its_student_once_and_in_order(
        in_use in some_channels(),
        allowed in some_channels(),
        students in vec((some_channels(), any::<bool>()), 1..20),
    ) {
        let mut catalogue = catalogue(&[["direct", "News", "Hello", ""]]);
        catalogue.types.get_mut("news").unwrap().channels.clone_from(&allowed);
        let id = |number: usize| Uuid::from_u128(number as u128);
        let known = students.iter().enumerate().map(|(at, (has, _))| (id(at), addresses(at, has)));
        let router = &Router { catalogue: &catalogue, in_use: &in_use, addresses: known.collect() };
        let partly_subscribed = &(0..students.len()).filter(|at| students[*at].1).map(id).collect();
        let (cap, under_way) = (&Cap::new(0), &HashSet::new());
        let context = Context { router, partly_subscribed, cap, under_way, default_zone: Zone::UTC, now: NOW };
        let candidates = Vec::from_iter((0..students.len() as u128).map(waiting));

        let mut calls = plan(&candidates, &context).calls;
        prop_assert_eq!(calls.iter().map(|call| call.user_ids.len()).sum::<usize>(), students.len());
        let mut tried = vec![Vec::new(); students.len()];
        while let Some(call) = calls.pop() {
            let Some(channel) = call.channel else { continue };
            let onward = pass_on(&call, &call.user_ids, router);
            prop_assert!(call.user_ids.len() <= channel.most_recipients());
            prop_assert!(channel != Webhook || call.content.vars.is_some());
            for device in &call.addresses.devices {
                prop_assert_eq!((id(device.id as usize), device.channel()), (call.user_ids[0], channel));
            }
            for next in &onward {
                prop_assert_eq!(&next.content, &call.content);
                prop_assert!(call.user_ids.len() == 1 || !partly_subscribed.contains(&next.user_ids[0]));
            }
            call.user_ids.iter().for_each(|student| tried[student.as_u128() as usize].push(channel));
            calls.extend(onward);
        }
        for ((has, _), tried) in students.iter().zip(tried) {
            let mut route = in_use.clone();
            route.retain(|one| allowed.contains(one) && (has.contains(one) || matches!(one, OneSignal | Webhook)));
            prop_assert_eq!(tried, route);
        }
    }
}
