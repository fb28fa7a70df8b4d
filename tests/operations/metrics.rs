//! `metrics()`, read as strictly as Prometheus reads it.

use std::collections::BTreeMap;

use attendrix_tests::{World, eventually};

use crate::support::{Story, pause};

/// Each sample by its name and labels. A family must be in one piece, after its help and type.
fn scrape(world: &World) -> BTreeMap<String, f64> {
    let text: String = world.value("SELECT attendrix.metrics()");
    assert!(text.ends_with('\n'));
    let mut samples = BTreeMap::new();
    let mut names = Vec::new();
    for family in text.strip_prefix("# HELP ").unwrap().split("# HELP ") {
        let mut lines = family.lines();
        let (name, _help) = lines.next().unwrap().split_once(' ').unwrap();
        assert!(name.chars().all(|c| c.is_ascii_lowercase() || c == '_') && !names.contains(&name));
        names.push(name);
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        assert_eq!(lines.next().unwrap(), format!("# TYPE {name} {kind}"));
        for line in lines {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let label = series
                .strip_prefix(name)
                .and_then(|rest| rest.strip_prefix('{')?.strip_suffix("\"}"));
            assert!(!label.unwrap().split_once("=\"").unwrap().1.contains(['"', '\\']), "{line}");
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
    for series in scrape(&world).keys() {
        let name = series.split('{').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "docs/operations.md lacks {name}");
    }
}

#[test]
fn a_server_with_no_workers_says_so() {
    let samples = scrape(&World::builder().not_preloaded().start());
    assert_eq!(samples["attendrix_worker_up{worker=\"notify\"}"], 0.0);
    assert_eq!(samples["attendrix_queue_exists{queue=\"gcal_sync_queue\"}"], 0.0);
}
