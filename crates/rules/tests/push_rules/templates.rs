//! Templates treat values as text, and stay within bounds.

use attendrix_rules::push::wording::{MAX_BODY_BYTES, MAX_TITLE_BYTES, Tone, Voice};
use attendrix_rules::push::{Text, template};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{catalogue, seeded};

pub fn render(title: &str, body: &str, link: &str, vars: &Value) -> Result<Text, String> {
    let voice = Voice { notification_type: "news", tone: Tone::Direct, language: None, seed: None };
    catalogue(&[["direct", title, body, link]]).wording.render(&voice, vars.as_object().unwrap())
}

/// An expression, and whether it uses syntax that builds a larger value from smaller ones.
fn expression() -> impl Strategy<Value = (String, bool)> {
    let leaf = select(&["text", "list", "list[0]", "list[:1]", "missing", "'a'", "7"][..]);
    leaf.prop_map(|leaf| (leaf.to_owned(), false)).prop_recursive(4, 8, 1, |inner| {
        let harmless =
            ["(@)|upper", "(@)|length", "(@) or text", "text|default(@)", "(@) if list else 1"];
        let building = [
            "[@]",
            "(@, 1)",
            "{'k': @ }",
            "1 if text else[@]",
            "(@) ~ text",
            "(@) + text",
            "(@) * 9",
            "missing|default(k=@)",
        ];
        let shape = prop_oneof![
            5 => select(harmless.to_vec()).prop_map(|shape| (shape, false)),
            1 => select(building.to_vec()).prop_map(|shape| (shape, true)),
        ];
        (inner, shape).prop_map(|((inner, built), (shape, builds))| {
            (shape.replace('@', &inner), built || builds)
        })
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_value_is_shown_as_it_is_and_cannot_change_the_shape_of_a_link(
        value in "([{}%#<>&?/=+ '\"\\\\a]|ആ|🎒){0,15}",
    ) {
        let text = render("<{{ v }}>", "<{{ v }}{{ v }}>", "app://host/path?v={{ v }}&w=1", &json!({"v": value})).unwrap();
        prop_assert_eq!(text.title, format!("<{value}>"));
        prop_assert_eq!(text.body, format!("<{value}{value}>"));
        let link: url::Url = text.deep_link.unwrap().parse().unwrap();
        prop_assert_eq!(Vec::from_iter(link.query_pairs()), [("v".into(), value.into()), ("w".into(), "1".into())]);
    }

    #[test]
    fn any_value_gives_text_that_fits_and_that_postgres_can_store(
        piece in "(?s).{1,8}",
        times in 0..3000_usize,
    ) {
        let text = render("{{ v }}", "Hi {{ v }}", "app://{{ v }}", &json!({"v": piece.repeat(times)})).unwrap();
        prop_assert!(text.title.len() <= MAX_TITLE_BYTES && text.body.len() <= MAX_BODY_BYTES);
        prop_assert!(!text.title.contains(char::is_control) && !text.body.contains('\0'));
        prop_assert!(text.deep_link.is_none_or(|link| link.len() <= 500));
    }

    #[test]
    fn a_template_that_builds_values_is_refused((expression, builds) in expression()) {
        // The condition keeps the trial run, which has no variables, from reaching it.
        let source = format!("{{% if text %}}{{{{ {expression} }}}}{{% endif %}}");
        prop_assert_eq!(template::check(&source).is_err(), builds, "{}", source);
    }
}

#[test]
fn a_condition_in_a_link_sees_numbers_and_booleans() {
    let link = "app://a{% if n %}/n{% endif %}{% if b %}/b{% endif %}";
    let text = |vars| render("", "x", link, &vars).unwrap().deep_link.unwrap();
    assert_eq!(text(json!({"n": 0, "b": false})), "app://a");
    assert_eq!(text(json!({"n": 2, "b": true})), "app://a/n/b");
}
