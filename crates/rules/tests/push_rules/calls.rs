//! No call carries one student's text, link or data to another, and no push is lost or doubled.

use std::collections::{BTreeSet, HashSet};

use attendrix_rules::push::batch::{Batch, Context, plan, reconsider};
use attendrix_rules::push::cap::Cap;
use attendrix_rules::push::decide::{Candidate, Facts};
use attendrix_rules::push::group::by_content;
use attendrix_rules::zone::Zone;
use chrono::TimeDelta;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use uuid::Uuid;

use crate::{NOW, catalogue, router, seeded};

fn planned(candidates: &[Candidate]) -> Batch {
    let catalogue = catalogue(&[
        ["direct", "{{ title }}", "Hello", "app://{{ path }}"],
        ["playful", "{{ title }}", "Hello {{ first_name }}", "app://{{ path }}"],
    ]);
    let (cap, under_way) = (&Cap::new(0), &HashSet::new());
    plan(
        candidates,
        &Context {
            router: &router(&catalogue),
            partly_subscribed: &HashSet::new(),
            cap,
            under_way,
            default_zone: Zone::UTC,
            now: NOW,
        },
    )
}

pub fn waiting(student: u128) -> Candidate {
    Candidate {
        user_id: Uuid::from_u128(student),
        notification_type: "news".into(),
        known: true,
        tone: Some("direct".into()),
        expires_at: NOW + TimeDelta::hours(1),
        ..Candidate::default()
    }
}

prop_compose! {
    /// Each part has two values, so that many pushes are equal in all parts but one.
    fn candidate()(
        student in 0..12_u128,
        (title, path, id) in ("[ab]", "[ab]", "[ab]"),
        subject in prop::option::of("class:1"),
        urgent in any::<bool>(),
        seconds_left in select(&[0, 30, 3000, 3600, 3600, 3600][..]),
        switched_off in prop::option::weighted(0.1, "notifications_enabled"),
    ) -> Candidate {
        Candidate {
            full_name: Some(format!("Name{} Example", student % 3)),
            tone: Some(if student < 6 { "direct" } else { "playful" }.into()),
            vars: json!({"title": title, "path": path, "id": id, "first_name": "Shared"}).as_object().cloned(),
            expires_at: NOW + TimeDelta::seconds(seconds_left),
            subject,
            urgent,
            switch: switched_off.map(Facts::SwitchedOff),
            ..waiting(student)
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_recipient_of_a_call_gets_exactly_their_own_push(mut candidates in vec(candidate(), 0..300)) {
        for (row, candidate) in candidates.iter_mut().enumerate() {
            candidate.dedup_key = row.to_string();
        }
        let batch = planned(&candidates);
        let mut rows = Vec::new();
        for call in &batch.calls {
            prop_assert_eq!(BTreeSet::from_iter(&call.user_ids).len(), call.dedup_keys.len());
            for (student, key) in call.user_ids.iter().zip(&call.dedup_keys) {
                let row: usize = key.parse().unwrap();
                let own = &candidates[row];
                let var = |name: &str| own.vars.as_ref().unwrap()[name].as_str().unwrap();
                let number = student.as_u128();
                let body = if number < 6 { "Hello".into() } else { format!("Hello Name{}", number % 3) };
                prop_assert_eq!(own.user_id, *student);
                prop_assert_eq!(&call.content.text.title, var("title"));
                prop_assert_eq!(&call.content.text.body, &body);
                prop_assert_eq!(&call.content.text.deep_link, &Some(format!("app://{}", var("path"))));
                prop_assert_eq!(&call.content.data_id, var("id"));
                prop_assert_eq!((&call.content.subject, call.content.urgent), (&own.subject, own.urgent));
                prop_assert!(own.switch.is_none());
                // Sharing a call never lengthens a push's life, and never halves it.
                prop_assert!(call.expires_at <= own.expires_at);
                prop_assert!((call.expires_at - NOW) * 2 > own.expires_at - NOW);
                rows.push(row);
            }
        }
        for aside in &batch.set_aside {
            let row: usize = aside.dedup_key.parse().unwrap();
            prop_assert!(candidates[row].switch.is_some() || candidates[row].expires_at <= NOW);
            rows.push(row);
        }
        rows.sort();
        prop_assert_eq!(rows, Vec::from_iter(0..candidates.len()));
        let keys = BTreeSet::from_iter(batch.calls.iter().map(|call| call.idempotency_key));
        prop_assert_eq!(keys.len(), batch.calls.len());
    }

    #[test]
    fn groups_keep_their_order_and_are_as_few_as_their_size_allows(
        contents in vec(0..4_u8, 0..100),
        size in 1..20_usize,
    ) {
        let groups = by_content(contents.iter().copied().zip(0..), size);
        for content in 0..4 {
            let members = Vec::from_iter((0..contents.len()).filter(|at| contents[*at] == content));
            let own = groups.iter().filter(|(of, _)| *of == content).map(|(_, members)| &members[..]);
            prop_assert_eq!(Vec::from_iter(own), Vec::from_iter(members.chunks(size)));
        }
    }
}

#[test]
fn a_call_holds_at_most_2000_students() {
    let calls = planned(&Vec::from_iter((0..4001).map(waiting))).calls;
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.user_ids.len())), [2000, 2000, 1]);
}

#[test]
fn digests_that_read_alike_share_a_call_only_if_they_count_the_same_classes() {
    let digest = |student, class| Candidate {
        change_lists: vec![Uuid::from_u128(class)],
        ..waiting(student)
    };
    let calls = planned(&[digest(1, 7), digest(2, 8), digest(3, 7)]).calls;
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.user_ids.len())), [2, 1]);
}

#[test]
fn a_frozen_call_is_tried_again_though_its_template_would_now_give_nothing() {
    let recipients = [waiting(1)];
    let call = &planned(&recipients).calls[0];
    let catalogue = catalogue(&[["direct", "News", "{{ course_name }}", ""]]);
    assert_eq!(reconsider(call, &recipients, &catalogue, Zone::UTC, NOW), None);
}
