//! `group_recipients`.

use attendrix_tests::World;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::plain;

fn student(number: u128) -> Uuid {
    Uuid::from_u128(number)
}

fn groups(world: &World, recipients: &Value) -> Vec<Vec<u128>> {
    let rows = world.rows("SELECT user_ids FROM attendrix.group_recipients($1)", &[recipients]);
    rows.iter().map(|row| row.get::<_, Vec<Uuid>>(0).iter().map(Uuid::as_u128).collect()).collect()
}

#[test]
fn students_share_a_group_only_if_all_but_their_id_is_equal() {
    let world = plain();
    let recipients = json!([
        {"user_id": student(1), "title": "T", "body": "B"},
        {"user_id": student(2), "title": "T", "body": "B", "deep_link": null, "data": null},
        {"user_id": student(1), "title": "T", "body": "B"},
        {"user_id": student(3), "title": "t", "body": "B"},
        {"user_id": student(4), "title": "T", "body": "B "},
        {"user_id": student(5), "title": "TB", "body": ""},
        {"user_id": student(6), "title": "T", "body": "B", "deep_link": "a://b"},
        {"user_id": student(7), "title": "T", "body": "B", "data": {"id": 1, "type": "x"}},
        {"user_id": student(8), "title": "T", "body": "B", "data": {"id": "1", "type": "x"}},
        {"user_id": student(9), "title": "T", "body": "B", "data": {"type": "x", "id": 1}},
    ]);
    let expected: [&[u128]; 7] = [&[1, 2], &[3], &[4], &[5], &[6], &[7, 9], &[8]];
    assert_eq!(groups(&world, &recipients), expected);

    let everything = json!([
        {"user_id": student(1), "title": "{{ 🎒", "body": "<b>\n", "deep_link": "a://b", "data": {"k": [1]}}
    ]);
    assert_eq!(
        world.value_with::<Value>(
            "SELECT to_jsonb(g) FROM attendrix.group_recipients($1) g",
            &[&everything]
        ),
        json!({"user_ids": [student(1)], "title": "{{ 🎒", "body": "<b>\n", "deep_link": "a://b", "data": {"k": [1]}})
    );

    // These two numbers are one and the same as floats.
    let ids: Vec<String> = world.column(
        "SELECT data ->> 'id' FROM attendrix.group_recipients((
             SELECT jsonb_agg(jsonb_build_object('user_id', gen_random_uuid(), 'title', 'T', 'body', 'B',
                                                 'data', jsonb_build_object('id', 1e30 + n)))
             FROM generate_series(1, 2) n))",
    );
    assert_eq!(ids, ["1000000000000000000000000000001", "1000000000000000000000000000002"]);

    let crowd: Value =
        (0..5000).map(|n| json!({"user_id": student(n), "title": "T", "body": "B"})).collect();
    assert_eq!(groups(&world, &crowd), [Vec::from_iter(0..5000)]);
}

#[test]
fn no_recipients_give_no_groups_and_a_bad_one_is_named() {
    let world = plain();
    assert_eq!(world.count("attendrix.group_recipients('[]')"), 0);
    assert_eq!(world.count("attendrix.group_recipients(NULL)"), 0);
    let id = student(1);
    for (recipients, words) in [
        (json!({}), "recipients cannot be read"),
        (json!([7]), "recipients cannot be read"),
        (json!([{"title": "T", "body": "B"}]), "user_id"),
        (json!([{"user_id": "asha", "title": "T", "body": "B"}]), "UUID"),
        (json!([{"user_id": id, "title": "T"}]), "body"),
        (json!([{"user_id": id, "title": "T", "body": "B", "link": "a://b"}]), "link"),
    ] {
        let call = format!("SELECT * FROM attendrix.group_recipients('{recipients}')");
        world.assert_error(&call, "22023", words);
    }
}
