//! Starting, watching and stopping the gateway.

use std::net::TcpStream;
use std::process::Command;
use std::thread;

use attendrix_sandbox::Gateway;
use attendrix_sandbox::command::output;
use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{OrFail, Shutdown, eventually};
use serde_json::Value;

use crate::support::{CONNECTED, FEED, Site, consent, get, parameter};

#[test]
fn a_bad_setting_stops_it_with_the_cause_and_without_the_secret() {
    const URL: &str = "host=/nonexistent user=gateway password=hunter2";
    const SECRET: &str = "hunter2-hunter2-hunter2-hunter2-hunter2";
    for (url, secret, arguments, words) in [
        ("", SECRET, "", "set GATEWAY_DATABASE_URL"),
        ("password=my hunter2=x", SECRET, "", "the database URL is not like"),
        (URL, "", "", "set GATEWAY_JWT_SECRET"),
        (URL, "hunter2", "", "32 bytes or more"),
        (URL, SECRET, "--jwks-file /nonexistent/keys.json", "/nonexistent/keys.json"),
        (URL, SECRET, "--jwks-url ftp://127.0.0.1/keys.json", "must be https"),
        (URL, SECRET, "--jwt-secret-file /nonexistent/secret", "both given"),
        (URL, SECRET, "--database-ca-file /dev/null", "no PEM certificate"),
        (URL, SECRET, "--origin https://app.example.edu/home", "an origin has no path"),
        (URL, SECRET, "--origin *", "expected an address"),
        (URL, SECRET, "--callback-path /health", "another route"),
        (URL, SECRET, "--callback-path /{any}", "expected a path"),
        (URL, SECRET, "--timeout 0s", "above 0"),
    ] {
        let mut gateway = Command::new(Gateway::program());
        gateway.env_clear().envs([("GATEWAY_DATABASE_URL", url), ("GATEWAY_JWT_SECRET", secret)]);
        let error = output(gateway.args(arguments.split_whitespace())).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_manual_names_every_option() {
    let manual = include_str!("../../docs/gateway.md");
    let help = output(Command::new(Gateway::program()).arg("--help")).or_fail();
    let options: Vec<&str> =
        help.split_whitespace().filter(|word| word.starts_with("--")).collect();
    assert!(options.len() > 10);
    for option in options.into_iter().filter(|option| !["--help", "--version"].contains(option)) {
        assert!(manual.contains(&format!("| `{option}`")), "docs/gateway.md lacks {option}");
    }
}

#[test]
fn metrics_are_served_only_on_their_own_address() {
    let site = Site::with(&["--metrics-listen", "127.0.0.1:0"]);
    let log = site.gateway.log();
    let address = log.lines().find_map(|line| line.split_once("serving metrics on ")).unwrap().1;
    let metrics = get(&format!("http://{address}/metrics"));
    assert_eq!(metrics.status, 200);
    assert!(metrics.header("content-type").unwrap().starts_with("text/plain; version=0.0.4"));
    assert!(metrics.body.contains("# TYPE attendrix_"), "{}", metrics.body);
    assert_eq!(get(&site.url("/metrics")).status, 404);
    assert_eq!(get(&format!("http://{address}/calendar/secret.ics")).body, "");
}

#[test]
fn no_secret_reaches_a_log_or_a_dump() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let feed = site.invoke(asha, FEED, Value::Null).text_of("url");
    let visit = || [&callback, &feed, &format!("{feed}/x")].map(|url| get(url).status);
    assert_eq!(visit(), [303, 200, 404]);
    site.assert_in_step(asha);
    let dump = output(&mut site.server.pg_dump()).or_fail();
    site.server.stop(Shutdown::Fast).or_fail();
    assert_eq!(visit(), [303, 503, 404]);

    let log = site.gateway.log();
    assert!(log.contains("GET /calendar/{file} 200"), "{log}");
    let written = [log, site.server_log(), dump].concat();
    let (code, state) = (parameter(&callback, "code"), parameter(&callback, "state"));
    let feed_secret = feed.rsplit('/').next().unwrap().trim_end_matches(".ics");
    let token_start = &site.token(asha)[..30];
    for secret in [&code[2..], &state, feed_secret, token_start, site.gateway.jwt_secret(), "ya29."]
    {
        assert!(!written.contains(secret), "{secret} was written down");
    }
}

#[test]
fn a_stop_lets_a_student_finish_connecting() {
    let mut site = Site::new();
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let held = site.standins.inject(Fault::google(Effect::Hang).route(Route::Token));
    let browser = thread::spawn(move || get(&callback).location());
    eventually("the exchange is on its way", || site.standins.fired(held) > 0);

    site.gateway.terminate().or_fail();
    let address = site.gateway.url().trim_start_matches("http://");
    eventually("new connections are refused", || TcpStream::connect(address).is_err());
    site.standins.clear_faults();
    assert_eq!(browser.join().unwrap(), CONNECTED);
    assert!(site.gateway.wait_for_exit().or_fail().success());
}
