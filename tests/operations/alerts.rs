//! `deploy/alerts.yml`, run by promtool over scrapes of a real server in real trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use attendrix_sandbox::workspace;
use attendrix_standins::{Effect, Fault, Reply};
use attendrix_tests::{OrFail, World, eventually};
use serde_json::{Value, json};

use crate::metrics::scrape;
use crate::support::{Story, add_notice_type, notify, pause};

const RULES: &str = include_str!("../../deploy/alerts.yml");

type Scrape = BTreeMap<String, f64>;

/// A history with a sample each minute, and the alerts that must be firing at some of its minutes.
#[derive(Default)]
struct History {
    minutes: Vec<Scrape>,
    checks: Vec<Value>,
}

impl History {
    fn stays(&mut self, scrape: &Scrape, minutes: usize) -> &mut Self {
        self.minutes.extend(vec![scrape.clone(); minutes]);
        self
    }

    /// These alerts are firing by now, and no others.
    fn fires(&mut self, alerts: &[&str]) -> &mut Self {
        let sample =
            |name| json!({"labels": format!("{{alertname=\"Attendrix{name}\"}}"), "value": 1});
        // A real push may be a minute late on a busy machine, so only a written series asks for that.
        let is_real =
            self.minutes[0].keys().any(|series| series.starts_with("attendrix_build_info"));
        let unless = if is_real { ", alertname!=\"AttendrixPushesLate\"" } else { "" };
        self.checks.push(json!({
            "expr": format!("group by (alertname) (ALERTS{{alertstate=\"firing\"{unless}}})"),
            "eval_time": format!("{}m", self.minutes.len() - 1),
            "exp_samples": alerts.iter().map(sample).collect::<Vec<_>>(),
        }));
        self
    }

    #[track_caller]
    fn check(&self) {
        let names: BTreeSet<&String> = self.minutes.iter().flat_map(Scrape::keys).collect();
        let series = names.into_iter().map(|name| {
            let value = |scrape: &Scrape| scrape.get(name).map_or("stale".into(), f64::to_string);
            json!({"series": name, "values": self.minutes.iter().map(value).collect::<Vec<_>>().join(" ")})
        });
        let test = json!({
            "rule_files": [workspace::root().join("deploy/alerts.yml")],
            "tests": [{
                "interval": "1m",
                "input_series": series.collect::<Vec<_>>(),
                "promql_expr_test": self.checks,
            }],
        });
        let file = tempfile::NamedTempFile::new().or_fail();
        fs::write(&file, serde_yaml_ng::to_string(&test).or_fail()).or_fail();
        let said =
            Command::new("promtool").args(["test", "rules"]).arg(file.path()).output().or_fail();
        assert!(
            said.status.success(),
            "{}",
            String::from_utf8_lossy(&[said.stdout, said.stderr].concat())
        );
    }
}

/// The first scrape in which this series passes.
#[track_caller]
fn scrape_when(world: &World, series: &str, passes: impl Fn(f64) -> bool) -> Scrape {
    let (series, mut seen) = (format!("attendrix_{series}"), Scrape::new());
    eventually(&format!("{series} has changed"), || {
        seen = scrape(world);
        seen.get(&series).is_some_and(|value| passes(*value))
    });
    seen
}

fn at_rest(world: &World) -> Scrape {
    world.wait_until_idle();
    let troubles = "(SELECT FROM attendrix.workers WHERE state IN ('stopped', 'waiting') UNION ALL
                     SELECT FROM attendrix.providers WHERE breaker <> 'closed' OR credentials_refused) t";
    eventually("the workers report no trouble", || world.count(troubles) == 0);
    scrape(world)
}

#[test]
fn a_providers_outage_is_heard_of_and_so_is_the_backlog_behind_it() {
    let world = World::new();
    add_notice_type(&world);
    Story::begin(&world);
    let students = world.add_students(20, &[]);
    let mut history = History::default();
    history.stays(&at_rest(&world), 60).fires(&[]);

    world.standins.inject(Fault::onesignal(Effect::DropBefore));
    notify(&world, &students[..1], "First", "first");
    let open =
        scrape_when(&world, "provider_breaker_open{provider=\"onesignal\"}", |open| open == 1.0);
    history.stays(&open, 3).fires(&[]).stays(&open, 3).fires(&["BreakerOpen"]);
    // Each probe takes one call out of what is due, so every push has words of its own.
    let mut due = 0.0;
    for round in 1..=5 {
        world.sql(&format!(
            "SELECT attendrix.notify(ARRAY[id], 'notice', jsonb_build_object('text', key), key)
             FROM users, generate_series(1, 20) n, concat_ws(':', id, {round}, n) key"
        ));
        let series = "queue_due{queue=\"notification_queue\"}";
        let longer = scrape_when(&world, series, |now| now > due);
        due = longer[&format!("attendrix_{series}")];
        history.stays(&longer, 5);
    }
    history.fires(&["BreakerOpen", "BacklogGrowing"]);

    world.standins.clear_faults();
    history.stays(&at_rest(&world), 2).fires(&[]);
    world
        .standins
        .inject(Fault::onesignal(Reply::json(403, &json!({"errors": ["Access denied"]}))));
    notify(&world, &students[..1], "Last", "last");
    let refused =
        scrape_when(&world, "provider_credentials_refused{provider=\"onesignal\"}", |is| is == 1.0);
    history.stays(&refused, 3).fires(&["CredentialsRefused"]).check();
}

#[test]
fn what_waits_for_a_person_is_heard_of_until_they_act() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    world.add_students(25, &[&algebra]);
    let mut history = History::default();
    history.stays(&at_rest(&world), 1);

    world.sql("SELECT pgmq.send('scheduled_job_queue', '[]'), attendrix.hold_changes(); DELETE FROM users");
    world.wait_until_idle();
    pause(&world, "notification_queue");
    let stuck = scrape_when(&world, "erasures_need_confirmation{of=\"app\"}", |need| need == 1.0);
    history.stays(&stuck, 2).fires(&["DeadLetters"]).stays(&stuck, 30);
    history.fires(&["DeadLetters", "WorkerWaiting", "ChangesWaiting", "ErasuresWaiting"]);

    world.sql(
        "SELECT attendrix.resume(), attendrix.release_changes(), attendrix.erase_missing_students(),
                attendrix.discard_dead_letters(ids => ARRAY(SELECT id FROM attendrix.dead_letters))",
    );
    history.stays(&at_rest(&world), 1).fires(&[]).check();
}

#[test]
fn stopped_workers_are_heard_of() {
    let stopped = scrape(&World::builder().not_preloaded().start());
    History::default()
        .stays(&stopped, 1)
        .fires(&[])
        .stays(&stopped, 2)
        .fires(&["WorkerStopped"])
        .check();
}

#[test]
fn the_other_rules_wait_their_time_and_end_with_their_cause() {
    let mut history = History::default();
    for (alert, series, healthy, troubled) in [
        ("Unreachable", "up{job=\"attendrix\"}", 1.0, 0.0),
        ("TickLate", "attendrix_tick_late{tick=\"attendrix_sweep\"}", 0.0, 1.0),
        (
            "PushesLate",
            "attendrix_queue_oldest_due_age_seconds{queue=\"notification_queue\"}",
            9.0,
            90.0,
        ),
        ("SourceNotStreaming", "attendrix_source_streaming", 1.0, 0.0),
        ("SourceLagging", "attendrix_source_lag_seconds", 9.0, 90.0),
        ("SourceUnverified", "attendrix_source_unverified_seconds", 900.0, 30_000.0),
        ("SourceWritesWaiting", "attendrix_source_writes_waiting", 0.0, 3.0),
    ] {
        let at = |value| Scrape::from([(series.to_owned(), value)]);
        history.stays(&at(healthy), 20).fires(&[]).stays(&at(troubled), 2).fires(&[]);
        history.stays(&at(troubled), 15).fires(&[alert]).stays(&at(healthy), 1).fires(&[]);
    }
    history.check();
}

/// The manual's own test follows those links.
#[test]
fn each_rule_names_known_metrics_and_has_its_mend_in_the_manual() {
    let manual = include_str!("../../docs/alerts.md");
    let metrics = include_str!("../../docs/operations.md");
    let rules: Value = serde_yaml_ng::from_str(RULES).or_fail();
    let rules = rules["groups"][0]["rules"].as_array().unwrap();
    assert!(rules.len() > 10);
    for rule in rules {
        let text = |field: &Value| field.as_str().unwrap().to_owned();
        let (name, fix) = (text(&rule["alert"]), text(&rule["annotations"]["runbook"]));
        let row =
            manual.lines().find(|line| line.starts_with(&format!("| `{name}`"))).expect(&name);
        assert!(row.contains(&format!("({})", fix.strip_prefix("docs/").unwrap())), "{row}");
        let expression = text(&rule["expr"]);
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for metric in words.filter(|word| word.starts_with("attendrix_")) {
            assert!(metrics.contains(&format!("`{metric}`")), "{metric}");
        }
    }
}
