//! A line runs the way of its template, whatever is written into it.

use proptest::prelude::*;
use serde_json::json;
use unicode_bidi::BidiInfo;

use crate::seeded;
use crate::templates::render;

fn body(template: &str, value: &str) -> String {
    let vars = json!({"v": value, "list": [{"v": value}]});
    render("", template, "app://{{ v }}", &vars).unwrap().body
}

#[test]
fn only_a_value_that_runs_against_its_template_is_isolated() {
    assert_eq!(body("{{ v }}, hello", "ليلى"), "\u{2068}ليلى\u{2069}, hello");
    assert_eq!(body("{{ v }}، مرحبا", "Asha"), "\u{2068}Asha\u{2069}، مرحبا");
    assert_eq!(body("{{ v }}، مرحبا", "ليلى"), "ليلى، مرحبا");
    assert_eq!(body("{{ v }}, hello", "ആശ 🎒"), "ആശ 🎒, hello");
    assert_eq!(body("{{ v }}", "مرحبا\nليلى"), "مرحبا\nليلى");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_value_turns_the_words_around_it(value in "[aليשׁ1 \u{200f}\u{202b}\u{202e}\u{2067}\u{2069}]{0,8}") {
        for (template, word, leftward) in [
            ("{{ v }}: go", "go", false),
            ("{% for item in list %}{{ item.v | upper }}{% endfor %}: go", "go", false),
            ("{{ v }}: هيا", "هيا", true),
        ] {
            let text = body(template, &value);
            let layout = BidiInfo::new(&text, None);
            prop_assert_eq!(layout.paragraphs[0].level.is_rtl(), leftward);
            prop_assert_eq!(layout.levels[text.rfind(word).unwrap()], layout.paragraphs[0].level);
        }
    }

    #[test]
    fn a_cut_leaves_no_isolate_open(letters in 480..520_usize, lead in "a{1,4}") {
        let text = body(&format!("{lead} {{{{ v }}}} {{{{ v }}}}"), &"ل".repeat(letters));
        prop_assert!(text.len() <= 1000);
        prop_assert_eq!(text.matches('\u{2068}').count(), text.matches('\u{2069}').count());
    }
}
