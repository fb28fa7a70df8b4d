//! Limits on size, time and rate.

use std::io::{Read, Write};
use std::net::TcpStream;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_tests::{OrFail, eventually};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{DISCONNECT, FEED, SYNC, Site, failed, get, send};

/// Sends the start of a request, and returns all that the gateway says before it hangs up.
fn stall(site: &Site, start: &str) -> String {
    let mut stream = TcpStream::connect(site.gateway.url().trim_start_matches("http://")).or_fail();
    stream.set_read_timeout(Some(PATIENCE)).or_fail();
    stream.write_all(start.as_bytes()).or_fail();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).or_fail();
    reply
}

#[test]
fn a_large_body_is_refused() {
    let site = Site::new();
    let padded = |bytes| site.invoke(Uuid::new_v4(), SYNC, json!({"padding": "x".repeat(bytes)}));
    padded(16_000).ok();
    padded(17_000).assert_refused(413, "too large");
}

#[test]
fn a_client_that_stalls_is_dropped_and_frees_its_place() {
    let site = Site::with(&["--timeout", "500ms", "--max-connections", "1"]);
    assert_eq!(stall(&site, ""), "");
    assert_eq!(stall(&site, "GET /health HTTP/1.1\r\nHost: gat"), "");
    let token = site.token(Uuid::new_v4());
    let head = format!("POST /functions/v1/{SYNC} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n");
    assert!(
        stall(&site, &format!("{head}Content-Length: 9\r\n\r\n{{")).starts_with("HTTP/1.1 408")
    );
    assert_eq!(get(&site.url("/")).status, 404);
}

#[test]
fn a_call_that_waits_on_a_lock_is_cancelled() {
    let site = Site::with(&["--timeout", "2s", "--pool-size", "1"]);
    let (asha, _) = site.asha(0);
    site.connect_google(asha);
    site.wait_until_idle();
    let mut migration = site.new_session();
    migration.batch_execute("BEGIN; LOCK user_google_integrations").or_fail();

    site.invoke(asha, DISCONNECT, Value::Null).assert_refused(503, "not available");
    eventually("the statement has ended", || {
        site.count("pg_stat_activity WHERE usename = 'gateway' AND state = 'active'") == 0
    });
    get(&site.url("/health")).ok();
    migration.batch_execute("COMMIT").or_fail();
    assert!(site.shows_connected(asha));
}

#[test]
fn one_students_haste_slows_nobody_else() {
    let site = Site::with(&["--student-rate", "2"]);
    let (asha, _) = site.asha(0);
    let feed = site.invoke(asha, FEED, Value::Null).text_of("url");
    site.invoke(asha, SYNC, Value::Null).ok();
    let refused = site.invoke(asha, SYNC, Value::Null);
    refused.assert_refused(429, "Too many requests");
    let wait: u64 = refused.header("retry-after").unwrap().parse().unwrap();
    assert!((1..=31).contains(&wait));
    site.invoke(Uuid::new_v4(), SYNC, Value::Null).ok();

    assert_eq!([(); 3].map(|()| get(&feed).status), [200, 200, 429]);
}

#[test]
fn a_classroom_behind_one_address_connects_with_the_default_limits() {
    let site = Site::new();
    let students = site.add_students(60, &[]);
    let pages = students.iter().map(|&student| site.begin(student));
    let callbacks: Vec<String> = pages.map(|page| get(&page).location()).collect();
    std::thread::scope(|class| {
        for callback in &callbacks {
            class.spawn(|| assert_eq!(get(callback).location(), crate::support::CONNECTED));
        }
    });
    assert!(students.iter().all(|&student| site.shows_connected(student)));
}

#[test]
fn requests_without_a_token_are_limited_by_address() {
    for (hops, second_address) in [("0", 429), ("1", 404)] {
        let site = Site::with(&["--address-rate", "2", "--proxy-hops", hops]);
        let from = |chain: &str, path: &str| {
            send("GET", &site.url(path), &[("x-forwarded-for", chain)], "")
        };
        let guess = |chain: &str| from(chain, &format!("/calendar/{}.ics", Uuid::new_v4())).status;
        let chains = ["192.0.2.1", "192.0.2.7, 192.0.2.1", "192.0.2.8, 192.0.2.1", "192.0.2.2"];
        assert_eq!(chains.map(guess), [404, 404, 429, second_address]);

        let callback = "/functions/v1/google-calendar-callback?state=a&code=b";
        let landings = [(); 3].map(|()| from("192.0.2.1", callback).location());
        assert_eq!(landings, ["invalid_state", "invalid_state", "rate_limited"].map(failed));
    }
}
