use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// Any JSON, with keys and values that are often the real ones.
fn any_json() -> impl Strategy<Value = Value> {
    let key = "v|user_ids?|notification_type|vars|dedup_key\
               |groups|course_codes|everyone|repair|[a-z]{0,3}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..3i64).prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        any::<u128>().prop_map(|id| json!(Uuid::from_u128(id))),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn notice() -> impl Strategy<Value = Value> {
    let ids = prop::collection::vec(any::<u128>().prop_map(Uuid::from_u128), 0..5);
    (ids, "[a-z_]{1,20}", any::<String>(), "[a-z]\\PC{0,40}").prop_map(|(ids, kind, text, key)| {
        json!({"user_ids": ids, "notification_type": kind, "vars": {"text": text}, "dedup_key": key})
    })
}

fn refusals(json: &str) -> [Option<String>; 2] {
    [PushMessage::parse(json).err(), Audience::parse(json).err()]
}

#[test]
fn a_notice_at_each_limit_is_read_and_one_past_it_is_refused_by_name() {
    let read = |key: usize, text: usize| {
        let message = json!({"user_ids": [], "notification_type": "a", "dedup_key": "k".repeat(key), "vars": {"a": "x".repeat(text)}});
        PushMessage::parse(&message.to_string())
    };
    let longest = MAX_VARS_BYTES - r#"{"a":""}"#.len();
    assert!(read(MAX_DEDUP_KEY_BYTES, longest).is_ok());
    assert!(read(MAX_DEDUP_KEY_BYTES + 1, 0).unwrap_err().contains("dedup_key is too long"));
    assert!(read(1, longest + 1).unwrap_err().contains("vars is too large"));
    assert!(read(0, 0).unwrap_err().contains("dedup_key is missing"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_at_most_one_kind_of_message_and_is_otherwise_refused_with_a_reason(
        json in prop_oneof![1 => any::<String>(), 9 => any_json().prop_map(|json| json.to_string())],
    ) {
        let refusals: Vec<String> = refusals(&json).into_iter().flatten().collect();
        prop_assert!(refusals.len() >= 2);
        prop_assert!(refusals.iter().all(|why| !why.is_empty()));
    }

    #[test]
    fn a_notice_reads_the_same_with_or_without_its_version_and_in_any_letter_case(notice in notice()) {
        let mut typed = notice.clone();
        typed["v"] = 1.into();
        typed["notification_type"] = format!(" {} ", notice["notification_type"].as_str().unwrap().to_uppercase()).into();
        for message in [&notice, &typed] {
            prop_assert_eq!(&json!(PushMessage::parse(&message.to_string()).unwrap()), &notice);
        }
    }

    #[test]
    fn another_version_is_refused_as_such(mut message in notice(), version in any_json()) {
        prop_assume!(version != 1);
        message["v"] = version;
        for refusal in refusals(&message.to_string()) {
            prop_assert!(refusal.is_some_and(|why| why.contains("format version")));
        }
    }

    #[test]
    fn a_misspelt_field_is_refused_by_name(mut message in notice(), field in "x[a-z]{1,8}") {
        message[&field] = true.into();
        prop_assert!(PushMessage::parse(&message.to_string()).unwrap_err().contains(&field));
    }
}
