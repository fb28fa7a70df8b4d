use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2027, 3, 10).unwrap();

fn entry(api: Api, mut fields: Value) -> Result<Picture, String> {
    let given = fields.as_object_mut().unwrap();
    given.entry("date").or_insert(json!(TODAY));
    given.entry("title").or_insert(json!("A Comet"));
    read(api, &fields, TODAY)
}

#[test]
fn the_day_turns_five_minutes_after_midnight_in_new_york() {
    let day = |now: &str| today(now.parse().unwrap()).to_string();
    assert_eq!(day("2027-01-10T05:04:59Z"), "2027-01-09");
    assert_eq!(day("2027-01-10T05:05:00Z"), "2027-01-10");
    assert_eq!(day("2027-07-10T04:04:59Z"), "2027-07-09");
    assert_eq!(day("2027-07-10T04:05:00Z"), "2027-07-10");
}

#[test]
fn an_explanation_keeps_its_paragraphs_and_loses_label_and_notices() {
    let html = "<b>Explanation:</b> Ice &amp; <a href='x'>dust</a>,<br>at &lt;3&nbsp;K.<br><br>\
                It is <b>far</b>.<script>x()</script><br> <br><b>Notice:</b> we moved";
    let picture = entry(Api::Current, json!({"explanation": html})).unwrap();
    assert_eq!(picture.description, "Ice & dust, at <3 K.\n\nIt is far.");
}

#[test]
fn an_article_a_generic_thumbnail_or_a_script_is_never_the_picture() {
    for hdurl in ["", "https://a.example/x/news-thumbnail.png?w=9", "javascript:alert(1)"] {
        let fields = json!({"media_type": "image", "hdurl": hdurl, "url": "https://a.example/a/"});
        let picture = entry(Api::Current, fields).unwrap();
        assert_eq!((picture.media_type, picture.image_url), (Media::Other, None));
    }
}

#[test]
fn a_legacy_video_without_a_still_keeps_its_address_and_a_trimmed_credit() {
    let fields = json!({"media_type": "video", "url": "//v.example/1", "thumbnail_url": "",
                        "copyright": "\nAn Observatory\n", "title": "a <b\r\nc"});
    let picture = entry(Api::Legacy, fields).unwrap();
    assert_eq!((picture.media_type, picture.image_url), (Media::Video, None));
    assert_eq!(picture.share_url.as_deref(), Some("https://v.example/1"));
    assert_eq!(picture.copyright.as_deref(), Some("An Observatory"));
    assert_eq!(picture.title, "a <b c");
}

#[test]
fn an_entry_without_a_title_or_a_possible_date_is_refused() {
    for fields in [json!({"title": " "}), json!({"date": 3}), json!({"date": "2031-01-01"})] {
        assert!(entry(Api::Current, fields).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn requests_cover_each_missed_day_once(missed in prop::option::of(-5..400_i64)) {
        let ranges = days_to_fetch(TODAY, missed.map(|days| TODAY - TimeDelta::days(days)));
        let mut next = TODAY;
        for range in &ranges {
            prop_assert_eq!(*range.end(), next);
            prop_assert!((0..25).contains(&(*range.end() - *range.start()).num_days()));
            next = range.start().pred_opt().unwrap();
        }
        prop_assert_eq!((TODAY - next).num_days(), missed.unwrap_or(0).clamp(7, 100));
    }

    #[test]
    fn any_markup_gives_text_that_postgres_can_store(
        html in "(<br>|<b>|</b>|<p>|<a href=\"x\">|&#0;|&amp;|\\x00|\r|[a-zé ]{1,4}){0,30}",
    ) {
        let text = entry(Api::Current, json!({"explanation": html})).unwrap().description;
        prop_assert!(!text.contains(['<', '\0', '\r']) && !text.contains("&amp;"), "{text:?}");
        prop_assert_eq!(text.trim(), &text);
    }
}
