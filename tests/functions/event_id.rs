//! `gcal_event_id`.

use data_encoding::BASE32HEX_NOPAD;

use crate::plain;

#[test]
fn an_event_id_is_the_documented_digest_in_letters_that_google_allows() {
    let world = plain();
    let (one, two) =
        ("'00000000-0000-0000-0000-000000000001'", "'00000000-0000-0000-0000-000000000002'");
    for cast in ["", "::text", "::uuid"] {
        assert_eq!(
            world.value::<String>(&format!(
                "SELECT attendrix.gcal_event_id({one}{cast}, {two}{cast})"
            )),
            "attendri92cl97i5v2v7g7fa3or4cujehd26o119pha1tgbn"
        );
    }

    let long = "x".repeat(100_000);
    for (user, class) in [("a", "b"), ("b", "a"), ("", ""), ("ആശ", "🎒"), (" A ", &long)] {
        let digest: Vec<u8> = world
            .value_with("SELECT sha256(convert_to($1, 'UTF8'))", &[&format!("{user}:{class}")]);
        let id: String =
            world.value_with("SELECT attendrix.gcal_event_id($1::text, $2)", &[&user, &class]);
        assert_eq!(
            id,
            format!("attendri{}", &BASE32HEX_NOPAD.encode(&digest).to_lowercase()[..40])
        );
        assert!(id.chars().all(|letter| matches!(letter, 'a'..='v' | '0'..='9')));
    }

    for holds in [
        "attendrix.gcal_event_id(NULL, 'b') IS NULL",
        "attendrix.gcal_event_id(gen_random_uuid(), NULL) IS NULL",
        "bool_and(attendrix.gcal_event_id(u, c) = attendrix.gcal_event_id(u::text, c::text))
         FROM (SELECT md5('u' || n)::uuid, md5('c' || n)::uuid FROM generate_series(1, 200) n) ids (u, c)",
    ] {
        assert!(world.value::<bool>(&format!("SELECT {holds}")), "{holds}");
    }
}
