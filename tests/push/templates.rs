//! A team's own wording.

use std::collections::BTreeSet;

use attendrix_tests::{World, command};
use serde_json::json;

use crate::support::Pushing;

const INSERT: &str = "INSERT INTO attendrix.notification_templates (notification_type, tone, language, variant, title, body)";

#[test]
fn wording_falls_back_from_region_to_language_to_english_and_edits_apply_at_once() {
    let world = World::new();
    world.sql(&format!(
        "{INSERT} VALUES ('summary_ready', 'playful', 'pt_BR', 1, '', 'Brasil'), ('summary_ready', 'playful', ' PT', 1, '', 'Portugal'),
             ('summary_ready', 'direct', 'hi', 1, '', 'हिन्दी'), ('summary_ready', 'playful', 'en', 1, '', 'English')"
    ));
    let cases = [
        ("pt-BR", "Brasil"),
        (" pt_br ", "Brasil"),
        ("pt-AO", "Portugal"),
        ("pt", "Portugal"),
        ("hi-Deva-IN", "हिन्दी"),
        ("ml-IN", "English"),
        ("", "English"),
    ];
    let students = world.add_students(cases.len(), &[]);
    for (student, (language, _)) in students.iter().zip(cases) {
        world.prefer(*student, &format!("language = '{language}'"));
    }
    world.announce(&students, "summary_ready", "first");
    world.wait_until_idle();
    for (student, (language, body)) in students.iter().zip(cases) {
        assert_eq!(world.bodies(*student), [body], "{language}");
    }

    let english = students[6];
    for (key, edit, words) in [
        ("second", "UPDATE attendrix.notification_templates SET body = 'Edited'", "Edited"),
        ("third", "DELETE FROM attendrix.notification_templates", "summary is ready"),
    ] {
        world.sql(edit);
        world.announce(&[english], "summary_ready", key);
        world.wait_until_idle();
        assert!(world.bodies(english).pop().unwrap().contains(words));
    }
}

#[test]
fn variants_take_turns_and_the_same_push_always_gets_the_same_one() {
    let world = World::new().with_own_types();
    world.sql(&format!("{INSERT} SELECT 'news', 'playful', 'en', n, '', 'Variant ' || n FROM generate_series(1, 3) n"));
    let students = world.add_students(2, &[]);
    let mut used = BTreeSet::new();
    for key in 0..20 {
        let key = key.to_string();
        let foreseen: String = world.value_with(
            "SELECT body FROM attendrix.preview_notification($1, 'news', dedup_key => $2)",
            &[&students[0], &key],
        );
        students.iter().for_each(|student| world.notify(&[*student], "news", json!({}), &key));
        world.wait_until_idle();
        assert!(students.iter().all(|student| world.bodies(*student).last() == Some(&foreseen)));
        used.insert(foreseen);
    }
    assert_eq!(used.len(), 3);
}

#[test]
fn a_template_that_is_broken_or_could_grow_without_bound_is_refused_when_saved() {
    let world = World::new();
    let doubling = format!("{{{{ {}'\"'{} }}}}", "[".repeat(25), "]|upper".repeat(25));
    let nested = format!("{{{{ {}1{} }}}}", "(".repeat(900), ")".repeat(900));
    for (source, words) in [
        ("Hi {{ first_name", "syntax error"),
        ("{% if venue %}here", "syntax error"),
        ("{{ venue | shout }}", "no filter \"shout\""),
        ("{% if venue %}{{ venue is odd }}{% endif %}", "no test \"odd\""),
        ("{% if venue %}{{ range(9) }}{% endif %}", "range"),
        ("{% include 'other' %}", "include"),
        ("{% set x = 1 %}", "\"set\" is not allowed"),
        ("{{ 'x' * 999999999 }}", "not allowed"),
        ("{{ minutes - 1 }}", "undefined"),
        (&doubling, "not allowed"),
        (&nested, "syntax error"),
        (&"x".repeat(2001), "the limit is 2000"),
    ] {
        let save = format!(
            "{INSERT} VALUES ('class_reminder', 'direct', 'en', 1, 'Title', $t${source}$t$)"
        );
        let error =
            world.assert_error(&save, "23514", "the body template of class_reminder is broken");
        assert!(error.message.contains(words), "{source}: {error:?}");
    }
    for (values, sqlstate, words) in [
        ("'fire_drill', 'direct', 'en', 1, 'T', 'B'", "22023", "unknown notification type"),
        ("'class_reminder', 'grumpy', 'en', 1, 'T', 'B'", "23514", "tone_is_direct_playful"),
        ("'class_reminder', 'direct', 'English', 1, 'T', 'B'", "23514", "language_is_a_tag"),
        ("'class_reminder', 'direct', 'en', 1, '{{', 'B'", "23514", "the title template"),
        ("'class_reminder', 'direct', 'en', 1, 'T', E' \\n'", "23514", "body_is_not_blank"),
    ] {
        world.assert_error(&format!("{INSERT} VALUES ({values})"), sqlstate, words);
    }
    // Long chains are the deepest that a template can get, and must not overflow the stack.
    for source in
        [format!("{{{{ {}1 }}}}", "-".repeat(1990)), format!("{{{{ a{} }}}}", ".a".repeat(990))]
    {
        world.sql(&format!(
            "DO $$ BEGIN {INSERT} VALUES ('class_reminder', 'direct', 'en', {}, 'T', '{source}');
             EXCEPTION WHEN check_violation THEN NULL; END $$",
            source.len()
        ));
    }
}

#[test]
fn a_template_that_fails_only_on_real_values_costs_just_that_push() {
    let world = World::new().with_own_types();
    world.sql(
        "UPDATE attendrix.notification_templates SET body = '{% for a in text %}{% for b in text %}{% for c in text %}{% endfor %}{% endfor %}{% endfor %}Done'
         WHERE notification_type = 'alarm';
         INSERT INTO attendrix.notification_types (notification_type) VALUES ('wordless')",
    );
    let asha = world.add_student("Asha Nair", &[]);
    world.notify(&[asha], "alarm", json!({"text": "x".repeat(4000)}), "endless");
    world.notify(&[asha], "news", json!({}), "empty");
    world.notify(&[asha], "wordless", json!({}), "wordless");
    world.announce(&[asha], "alarm", "x");
    world.wait_until_idle();
    assert_eq!(world.bodies(asha), ["Done"]);
    let reasons: Vec<String> = world.column("SELECT reason FROM attendrix.dead_letters");
    for words in ["ran out of fuel", "empty body", "has no English template"] {
        assert!(reasons.iter().any(|reason| reason.contains(words)), "{words}: {reasons:#?}");
    }
}

#[test]
fn a_teams_types_wording_and_meal_times_survive_dump_and_restore() {
    let world = World::builder().not_preloaded().start().with_own_types();
    world.sql(&format!(
        "{INSERT} VALUES ('class_reminder', 'roast', 'en', 1, 'Ours', 'Run, {{{{ first_name }}}}');
         INSERT INTO attendrix.notification_types (notification_type, quiet_hours) VALUES ('daily_brief', 'drop');
         INSERT INTO attendrix.meal_times VALUES ('lunch', '13:00')"
    ));
    let dump = world.write_file("dump.sql", &command::output(&mut world.server.pg_dump()).unwrap());
    let copy = world.another_server().unwrap();
    command::output(copy.psql().arg("--file").arg(dump.unwrap())).unwrap();

    let mut restored = copy.connect().unwrap();
    for table in ["active_notification_types", "active_notification_templates", "meal_times"] {
        let all =
            format!("SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM attendrix.{table} t");
        assert_eq!(
            restored.query_one(&all, &[]).unwrap().get::<_, String>(0),
            world.value::<String>(&all)
        );
    }
    let render = "SELECT body FROM attendrix.render_notification('class_reminder', 'roast', '{\"first_name\": \"Asha\"}')";
    assert_eq!(restored.query_one(render, &[]).unwrap().get::<_, &str>(0), "Run, Asha");
}
