//! `metrics()`, read as strictly as Prometheus reads it.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Command;

use attendrix_standins::{Fault, Reply};
use attendrix_tests::{OrFail, World, eventually};
use serde_json::json;

use crate::support::{Story, add_notice_type, notify, pause};

/// Each sample by its name and labels. A family must be in one piece, after its help and type.
pub fn scrape(world: &World) -> BTreeMap<String, f64> {
    let text: String = world.value("SELECT attendrix.metrics()");
    assert!(text.ends_with('\n'));
    let mut samples = BTreeMap::new();
    let mut names = Vec::new();
    for family in text.strip_prefix("# HELP ").unwrap().split("# HELP ") {
        let mut lines = family.lines();
        let (name, _help) = lines.next().unwrap().split_once(' ').unwrap();
        assert!(name.chars().all(|c| c.is_ascii_lowercase() || c == '_') && !names.contains(&name));
        names.push(name);
        let (kind, parts) = match name {
            "attendrix_notification_lateness_seconds" => {
                ("histogram", &["_bucket", "_count", "_sum"][..])
            }
            _ if name.ends_with("_total") => ("counter", &[""][..]),
            _ => ("gauge", &[""][..]),
        };
        assert_eq!(lines.next().unwrap(), format!("# TYPE {name} {kind}"));
        for line in lines {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (part, labels) = series.strip_prefix(name).unwrap().split_once('{').unwrap();
            assert!(parts.contains(&part), "{line}");
            for label in labels.strip_suffix("\"}").unwrap().split("\",") {
                assert!(!label.split_once("=\"").unwrap().1.contains(['"', '\\']), "{line}");
            }
            assert!(samples.insert(series.to_owned(), value.parse().unwrap()).is_none(), "{line}");
        }
    }
    samples
}

#[test]
fn they_follow_the_work_and_the_manual_names_each() {
    let world = World::new();
    let Story { class, .. } = Story::begin(&world);
    world.sql("SELECT pgmq.send('scheduled_job_queue', '[]'), attendrix.prune()");
    world.wait_until_idle();
    pause(&world, "notification_queue");
    world.cancel_class(class);
    let samples = scrape(&world);
    for (series, value) in [
        ("worker_up{worker=\"launcher\"}", 1.0),
        ("worker_waiting{worker=\"notify\"}", 1.0),
        ("worker_waiting{worker=\"job\"}", 0.0),
        ("queue_paused{queue=\"notification_queue\"}", 1.0),
        ("queue_depth{queue=\"notification_queue\"}", 1.0),
        ("queue_due{queue=\"scheduled_job_queue\"}", 0.0),
        ("dead_letters{queue=\"scheduled_job_queue\"}", 1.0),
        ("provider_calls_total{provider=\"onesignal\"}", 0.0),
        ("calendars{status=\"active\"}", 1.0),
        ("calendars{status=\"error\"}", 0.0),
        ("tick_late{tick=\"attendrix_prune\"}", 0.0),
    ] {
        assert_eq!(
            samples.get(&format!("attendrix_{series}")),
            Some(&value),
            "{series} in {samples:#?}"
        );
    }
    assert!(samples["attendrix_queue_oldest_due_age_seconds{queue=\"notification_queue\"}"] > 0.0);

    world.sql("SELECT attendrix.resume()");
    eventually("the push is counted", || {
        scrape(&world)["attendrix_provider_calls_total{provider=\"onesignal\"}"] == 1.0
    });
    let manual = include_str!("../../docs/operations.md");
    let text: String = world.value("SELECT attendrix.metrics()");
    for heading in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let name = heading.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "docs/operations.md lacks {name}");
    }
}

#[test]
fn a_server_with_no_workers_says_so() {
    let samples = scrape(&World::builder().not_preloaded().start());
    assert_eq!(samples["attendrix_worker_up{worker=\"notify\"}"], 0.0);
    assert_eq!(samples["attendrix_queue_exists{queue=\"gcal_sync_queue\"}"], 0.0);
}

#[test]
fn outcomes_and_lateness_are_counted_by_type_and_the_sweep_only_adds_them_up() {
    let world = World::new();
    add_notice_type(&world);
    let students = world.add_students(3, &[]);
    world.prefer(students[2], "notifications_enabled = false");
    notify(&world, &students, "On time", "first");
    world.wait_until_idle();
    let late = json!({"user_ids": [students[0]], "notification_type": "notice",
                      "vars": {"text": "Late"}, "dedup_key": "second"});
    world.rows(
        "SELECT pgmq.send('notification_queue', $1::jsonb, now() - interval '10 minutes')",
        &[&late],
    );
    world.wait_until_idle();
    let refusal = Reply::json(400, &json!({"errors": ["Message Notifications must have content"]}));
    world.standins.inject(Fault::onesignal(refusal));
    notify(&world, &students[..1], "Refused", "third");
    world.wait_until_idle();

    let counted = || {
        let mut samples = scrape(&world);
        samples.retain(|series, _| series.contains("type=\"notice\""));
        samples
    };
    let samples = counted();
    let value = |name: &str, more: &str| {
        samples[&format!("attendrix_{name}{{provider=\"onesignal\",type=\"notice\"{more}}}")]
    };
    for (outcome, count) in [("accepted", 3.0), ("switched_off", 1.0), ("failed", 1.0)] {
        assert_eq!(value("notifications_total", &format!(",outcome=\"{outcome}\"")), count);
    }
    for (bound, count) in [("300", 3.0), ("3600", 4.0), ("+Inf", 4.0)] {
        assert_eq!(
            value("notification_lateness_seconds_bucket", &format!(",le=\"{bound}\"")),
            count
        );
    }
    assert_eq!(value("notification_lateness_seconds_count", ""), 4.0);
    assert!((600.0..900.0).contains(&value("notification_lateness_seconds_sum", "")));

    world.sql("SELECT attendrix.sweep()");
    assert_eq!(world.count("attendrix_impl.tally WHERE outcome = 'accepted'"), 1);
    assert!(counted().iter().all(|(series, value)| (value - samples[series]).abs() < 1e-6));

    let file = world.write_file("scrape", &world.value::<String>("SELECT attendrix.metrics()"));
    let mut check = Command::new("promtool");
    let said =
        check.args(["check", "metrics"]).stdin(File::open(file.or_fail()).or_fail()).output();
    let said = said.or_fail();
    assert!(said.status.success(), "{}", String::from_utf8_lossy(&said.stderr));
}
