//! All that a release offered in public is still there. Each line of its `surface.txt` begins with
//! its kind.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use attendrix_sandbox::{Gateway, Source, example, workspace};
use attendrix_tests::{BATCH, OrFail, SEMESTER, World, command, eventually};

use crate::fixture;
use crate::releases::RELEASES;
use crate::support::notify;

const IN_THE_CATALOG: [&str; 7] =
    ["column", "function", "notification_type", "result", "right", "setting", "tick"];
const ELSEWHERE: [&str; 5] = ["companion_metric", "flag", "message", "metric", "route"];

/// Lines that were withdrawn on purpose. The changelog must name each.
const WITHDRAWN: [&str; 10] = [
    "setting attendrix.change_window integer ms = '60000'",
    "column attendrix.source 2 lag_bytes bigint",
    "column attendrix.source 4 retained_bytes bigint",
    "column attendrix.source 5 retained_limit_bytes bigint",
    "column attendrix.source 9 slot text",
    "companion_metric attendrix_source_lag_bytes gauge of",
    "companion_metric attendrix_source_retained_bytes gauge of",
    r#"message notification_queue {"v": 1, "change": 1000, "class_changes": {"CLASS": "added"}}"#,
    r#"message notification_queue {"v": 1, "published_tasks": ["TASK"]}"#,
    r#"message gcal_sync_queue {"v": 1, "user_id": "STUDENT", "repair": true, "next": "2080-01-01T00:00:00Z"}"#,
];

/// The lines of every release, each once.
fn ever_offered() -> Vec<String> {
    let files = RELEASES.map(|release| fixture::read_of(release, "surface.txt"));
    let mut seen = BTreeSet::new();
    let lines = files.iter().flat_map(|file| file.lines());
    lines.filter(|line| seen.insert(*line)).map(str::to_owned).collect()
}

/// The lines of these kinds that still bind.
fn promised(kinds: &[&str]) -> Vec<String> {
    let mut lines = ever_offered();
    let is_of = |line: &str, kinds: &[&str]| kinds.contains(&line.split(' ').next().unwrap());
    assert!(lines.iter().all(|line| is_of(line, &IN_THE_CATALOG) || is_of(line, &ELSEWHERE)));
    lines.retain(|line| is_of(line, kinds) && !WITHDRAWN.contains(&line.as_str()));
    assert!(!lines.is_empty(), "nothing is listed for {kinds:?}");
    lines
}

fn gone(kinds: &[&str], offered: &[String]) -> Vec<String> {
    promised(kinds).into_iter().filter(|line| !offered.contains(line)).collect()
}

fn gone_from_the_catalog(world: &World) -> Vec<String> {
    gone(&IN_THE_CATALOG, &world.column(include_str!("surface.sql")))
}

#[test]
fn functions_columns_rights_and_settings_remain() {
    assert_eq!(gone_from_the_catalog(&World::new()), [""; 0]);
}

#[test]
fn what_is_listed_as_withdrawn_is_gone_and_the_changelog_says_so() {
    let offered: Vec<String> = World::new().column(include_str!("surface.sql"));
    let changelog = fs::read_to_string(workspace::root().join("CHANGELOG.md")).or_fail();
    for line in WITHDRAWN.map(str::to_owned) {
        assert!(ever_offered().contains(&line), "no release offered {line}");
        assert!(!offered.contains(&line), "still offered: {line}");
        let words: Vec<&str> = line.split(' ').collect();
        let name = match words[0] {
            "column" => words[3],
            "message" => {
                words.iter().rfind(|word| word.starts_with('"') && word.ends_with(':')).unwrap()
            }
            _ => words[1],
        };
        let name = name.trim_matches(['"', ':']);
        assert!(changelog.contains(&format!("`{name}`")), "CHANGELOG.md does not name {name}");
    }
}

#[test]
fn a_loss_is_noticed_and_an_addition_is_allowed() {
    let world = World::new();
    world.sql(
        "ALTER FUNCTION attendrix.pause RENAME TO old_pause;
         CREATE FUNCTION attendrix.pause(queue text = 'all', why text = NULL) RETURNS void
             LANGUAGE sql AS '';
         ALTER TABLE attendrix.meal_times ADD COLUMN note text;

         ALTER FUNCTION attendrix.resume RENAME TO old_resume;
         CREATE FUNCTION attendrix.resume(queue text) RETURNS void LANGUAGE sql AS '';
         ALTER FUNCTION attendrix.set_cutover RENAME TO old_set_cutover;
         CREATE FUNCTION attendrix.set_cutover(instant timestamptz) RETURNS void LANGUAGE sql AS '';
         ALTER VIEW attendrix.locks RENAME holder TO owner;
         REVOKE SELECT ON attendrix.ticks FROM attendrix_monitor",
    );
    assert_eq!(
        gone_from_the_catalog(&world),
        [
            "column attendrix.locks 3 holder text",
            "function attendrix.resume(queue text = 'all'::text) returns void",
            "function attendrix.set_cutover(at timestamp with time zone) returns void",
            "right attendrix_monitor SELECT attendrix.ticks",
            "function attendrix.resume() returns void",
        ]
    );
}

#[test]
fn each_format_of_message_still_has_its_effect() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.sql("UPDATE users SET lab_group = 'L1'");
    let class = world.add_class(&algebra, 3000);
    world.connect_google(asha);
    world.wait_until_idle();
    // Published in silence and with our own messages taken away, so that only this one can act.
    let unseen = |change: &str| {
        world.sql(&format!(
            "{change}; SELECT attendrix.release_changes(announce => false);
             DELETE FROM pgmq.q_gcal_sync_queue"
        ));
    };

    let repair = r#"message gcal_sync_queue {"v": 1, "user_id": "STUDENT", "repair": true}"#;
    for (number, line) in
        promised(&["message"]).iter().map(String::as_str).chain([repair]).enumerate()
    {
        let (queue, message) = line["message ".len()..].split_once(' ').unwrap();
        let message = message
            .replace("STUDENT", &asha.to_string())
            .replace("COURSE_ID", &algebra.id)
            .replace("COURSE_CODE", &algebra.code);
        let (venue, pushes) = (format!("Hall {number}"), world.pushes(asha).len());
        if queue == "gcal_sync_queue" {
            unseen(&format!("UPDATE classes SET venue = '{venue}'"));
        }
        world.rows("SELECT pgmq.send($1, $2::text::jsonb)", &[&queue, &message]);
        world.wait_until_idle();

        assert_eq!(world.count("attendrix.dead_letters"), 0, "{line}");
        if queue == "gcal_sync_queue" {
            assert_eq!(world.event(asha, class).unwrap().location, Some(venue), "{line}");
        } else {
            assert_eq!(world.pushes(asha).len(), pushes + 1, "{line}");
        }
    }
}

#[test]
fn the_gateways_flags_keep_their_variables_and_defaults() {
    let help =
        command::output(Command::new(Gateway::program()).env_clear().arg("--help")).or_fail();
    let help = help.split_whitespace().collect::<Vec<_>>().join(" ");
    let flag = |entry: &str| {
        let between = |start, end| Some(entry.split_once(start)?.1.split_once(end)?.0);
        let default = between("[default: ", "]").map(|value| format!(" = {value}"));
        let (name, variable) = (entry.split(' ').next()?, between("[env: ", "=")?);
        Some(format!("flag --{name} {variable}{}", default.unwrap_or_default()))
    };
    let offered: Vec<String> = help.split(" --").filter_map(flag).collect();
    assert_eq!(gone(&["flag"], &offered), [""; 0]);
}

/// The status and the body. No redirect is followed.
fn request(method: &str, url: &str) -> (u16, String) {
    let reply = attendrix_tests::request(method, url, "");
    (reply.status().as_u16(), reply.into_body())
}

#[test]
fn each_route_answers_a_caller_who_has_no_token_as_it_did() {
    let world = World::new();
    let gateway = Gateway::start(&world.server, &[]).or_fail();
    world.set("attendrix.public_url", gateway.url());
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.let_it_be_published();
    world.sql(&format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         VALUES ('{BATCH}', '{SEMESTER}', '{}', '2025-05-05 09:00Z', '2025-05-05 10:00Z')",
        algebra.id
    ));
    world.wait_until_idle();
    world.sql("SELECT attendrix.enable_summaries()");
    world.sql("SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')");
    world.wait_until_idle();

    let secrets = [
        ("SECRET", "SELECT attendrix.create_calendar_feed($1)"),
        ("REPORT", "SELECT split_part(attendrix.report_link($1, '2025-Q2'), '/', -1)"),
        ("MAILING", "SELECT split_part(attendrix_impl.unsubscribe_url($1), '/', -1)"),
    ]
    .map(|(word, query)| (word, world.value_with::<String>(query, &[&asha])));
    let status = |method: &str, path: &str| {
        let fill = |path: String, (word, secret): &(&str, String)| path.replace(word, secret);
        let path = secrets.iter().fold(path.to_owned(), fill);
        request(method, &format!("{}{path}", gateway.url())).0
    };
    assert_eq!(status("POST", "/functions/v1/gone"), 404);
    for line in promised(&["route"]) {
        let words: Vec<&str> = line.split(' ').collect();
        assert_eq!(status(words[1], words[2]).to_string(), words[3], "{line}");
    }
}

fn has_metric(text: &str, line: &str) -> bool {
    let words: Vec<&str> = line.split(' ').collect();
    let (name, kind, label) = (words[1], words[2], words[3]);
    let series = if kind == "histogram" { "_bucket" } else { "" };
    text.contains(&format!("# TYPE {name} {kind}\n"))
        && text.contains(&format!("\n{name}{series}{{{label}="))
}

#[test]
fn each_metric_is_served_with_its_type_and_label() {
    let world = World::new();
    let gateway = Gateway::start(&world.server, &["--metrics-listen", "127.0.0.1:0"]).or_fail();
    // Some have no value before the first call and the first tick.
    notify(&world, world.add_student("Asha Nair", &[]), "Chess");
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();

    let log = gateway.log();
    let (_, address) = log.lines().find_map(|line| line.split_once("serving metrics on ")).unwrap();
    let scrape = || request("GET", &format!("http://{address}/metrics")).1;
    for line in promised(&["metric"]) {
        eventually(&format!("the gateway serves {line}"), || has_metric(&scrape(), &line));
    }
}

#[test]
fn a_companion_has_each_metric_of_its_source() {
    let world = World::builder().empty_database().start();
    let source = Source::start(world.server.prefix(), false).or_fail();
    example::create_tables(&mut source.connect().or_fail()).or_fail();
    world.sql("CREATE EXTENSION attendrix");
    let url = source.url_at(source.server.port());
    world.sql(&format!("SELECT attendrix.follow('{url}'); {}", World::STOP_CRON));

    let scrape = || world.value::<String>("SELECT attendrix.metrics()");
    for line in promised(&["companion_metric"]) {
        eventually(&format!("the companion has {line}"), || has_metric(&scrape(), &line));
    }
}
