//! `render_notification`, with the stock wording.

use std::collections::BTreeSet;

use attendrix_tests::World;
use serde_json::{Value, json};

use crate::plain;

const TONES: [&str; 4] = ["direct", "playful", "roast", "motivational"];

/// The title and the body, on a line each.
fn render(world: &World, kind: &str, tone: Option<&str>, vars: &Value) -> String {
    let query = "SELECT title || E'\\n' || body FROM attendrix.render_notification($1, $2, $3)";
    world.value_with(query, &[&kind, &tone, vars])
}

/// Every wording of a type in a tone; the variant follows from the id.
fn variants(world: &World, kind: &str, tone: &str, vars: &Value) -> BTreeSet<String> {
    let query = "SELECT title || E'\\n' || body FROM generate_series(1, 12) id,
                 attendrix.render_notification($1, $2, $3 || jsonb_build_object('id', id))";
    world.rows(query, &[&kind, &tone, vars]).iter().map(|row| row.get(0)).collect()
}

fn class() -> Value {
    json!({"first_name": "Asha", "course_name": "Algebra", "venue": "Room 7", "start_time": "9:00 AM", "minutes": 10, "class_id": "c-9"})
}

#[test]
fn each_class_push_has_several_wordings_in_each_tone_and_all_give_the_facts() {
    let world = plain();
    for (kind, facts) in [
        ("class_reminder", &["Asha", "Algebra", "9:00 AM", "Room 7", "10 minutes"][..]),
        ("class_cancelled", &["Asha", "Algebra", "9:00 AM", "cancelled"]),
        ("class_rescheduled", &["Asha", "Algebra", "9:00 AM", "Room 7"]),
        ("extra_class_added", &["Asha", "Algebra", "9:00 AM", "Room 7", "extra"]),
    ] {
        let mut all = BTreeSet::new();
        for tone in TONES {
            for text in variants(&world, kind, tone, &class()) {
                assert!(facts.iter().all(|fact| text.contains(fact)), "{kind}, {tone}: {text}");
                assert_eq!(text.is_ascii(), tone != "playful", "emoji in {tone}: {text}");
                all.insert(text);
            }
        }
        assert_eq!(all.len(), 8, "{all:#?}");
    }
    let link =
        "SELECT deep_link FROM attendrix.render_notification('class_reminder', NULL, NULL, NULL)";
    assert_eq!(world.value::<String>(link), "attendrix://attendrix.app/classes");
}

#[test]
fn a_tone_is_read_in_any_case_and_an_unknown_one_is_playful() {
    let world = plain();
    let text = |tone| render(&world, "class_reminder", tone, &class());
    assert_eq!(text(Some(" ROAST\n")), text(Some("roast")));
    assert_ne!(text(Some("roast")), text(Some("playful")));
    for tone in [None, Some(""), Some("grumpy")] {
        assert_eq!(text(tone), text(Some("playful")));
    }
    assert_eq!(render(&world, " Class_Reminder ", None, &class()), text(None));

    for (arguments, words) in [
        ("'fire_drill', 'direct', '{}'", "unknown notification type \"fire_drill\""),
        ("NULL, 'direct', '{}'", "notification_type must not be NULL"),
        ("'class_reminder', 'direct', '[1]'", "vars"),
        (
            "'class_reminder', 'direct', (repeat('{\"a\":', 500) || 1 || repeat('}', 500))::jsonb",
            "vars",
        ),
    ] {
        let call = format!("SELECT * FROM attendrix.render_notification({arguments})");
        world.assert_error(&call, "22023", words);
    }
}

#[test]
fn every_stock_wording_reads_well_with_any_variable_missing() {
    let world = plain();
    let full = json!({
        "first_name": "Asha", "course_name": "Algebra", "venue": "Room 7", "minutes": 1, "reason": "Rain",
        "start_at": "2027-01-04T09:00:00+05:30", "due_at": "2027-01-05T17:00:00+05:30", "task_title": "Essay",
        "meal": "lunch", "mess_name": "Lakeside", "menu": "Rice", "count": 2, "moved": 2, "percent": 75,
        "attended": 15, "held": 20, "target": 80, "must_attend": 5, "period_name": "Q4",
    });
    let mut cases = vec![json!({}), full.clone()];
    for (name, blank) in [
        ("first_name", json!(null)),
        ("venue", json!(" ")),
        ("course_name", json!("")),
        ("start_at", json!(null)),
        ("minutes", json!(null)),
        ("task_title", json!(null)),
    ] {
        let mut vars = full.clone();
        vars[name] = blank;
        cases.push(vars);
    }
    let kinds: Vec<String> =
        world.column("SELECT notification_type FROM attendrix.active_notification_types WHERE notification_type !~ '_announcement$'");
    assert_eq!(kinds.len(), 15);
    let scars = [
        "{",
        "}",
        "  ",
        " ,",
        " .",
        ",,",
        ",.",
        " !",
        "()",
        ": .",
        " in .",
        " at .",
        "none",
        "None",
        "null",
        "1 minutes",
        " \n",
        ":\n\n",
    ];
    for kind in &kinds {
        for (tone, vars) in TONES.iter().flat_map(|tone| cases.iter().map(move |vars| (tone, vars)))
        {
            for text in variants(&world, kind, tone, vars) {
                assert!(!scars.iter().any(|scar| text.contains(scar)), "{kind}, {tone}: {text}");
                let (title, body) = text.split_once('\n').unwrap();
                assert!(!title.is_empty() && !body.starts_with([',', ':', '.']), "{kind}: {text}");
            }
        }
    }
}

#[test]
fn a_value_is_never_run_as_a_template_and_a_long_one_is_cut() {
    let world = plain();
    let name = "{{ 7 }} {% if x %} <b>R&D</b> 'a' \"b\"";
    let text = render(&world, "class_cancelled", Some("direct"), &json!({"course_name": name}));
    assert_eq!(text, format!("{name} is cancelled\n{name} is cancelled."));

    let family = "👨‍👩‍👧";
    let vars = json!({"course_name": family.repeat(50_000)});
    let text = render(&world, "class_cancelled", Some("direct"), &vars);
    assert_eq!(text, format!("{}…\n{}…", family.repeat(10), family.repeat(55)));
}

#[test]
fn an_instant_is_read_as_json_or_postgres_writes_it() {
    let world = plain();
    for at in ["2027-01-04T03:30:00Z", "2027-01-04 09:00:00+05:30", "2027-01-04 03:30:00.25+00"] {
        let text = render(&world, "class_cancelled", Some("direct"), &json!({"start_at": at}));
        assert!(text.contains("on Mon 4 Jan at 9:00 AM"), "{at}: {text}");
    }
}

#[test]
fn every_phrase_that_a_stock_template_names_exists() {
    let unfilled = "SELECT DISTINCT notification_type FROM attendrix_impl.stock_template
                    WHERE title || body ~ '<[a-z ]+>'";
    assert_eq!(crate::plain().column::<String>(unfilled), [""; 0]);
}
