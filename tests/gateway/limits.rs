//! Limits on size, time and rate.

use std::io::{Read, Write};
use std::net::TcpStream;

use attendrix_sandbox::Gateway;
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
    migration.batch_execute("BEGIN; LOCK attendrix_impl.connection").or_fail();

    site.invoke(asha, DISCONNECT, Value::Null).assert_refused(503, "not available");
    eventually("the statement has ended", || {
        site.count("pg_stat_activity WHERE usename = 'gateway' AND state = 'active'") == 0
    });
    get(&site.url("/health")).ok();
    migration.batch_execute("COMMIT").or_fail();
    assert!(site.shows_connected(asha));
}

const WAITING: &str = "pg_stat_activity WHERE usename = 'gateway' AND wait_event_type = 'Lock'";

/// Asha's feed, and a session whose lock keeps every request for it waiting.
fn locked_feed(site: &Site) -> (String, postgres::Client) {
    let feed = site.invoke(site.asha(1).0, FEED, Value::Null).text_of("url");
    let mut migration = site.new_session();
    migration.batch_execute("BEGIN; LOCK attendrix_impl.feed").or_fail();
    (feed, migration)
}

/// Asks for an address, and leaves the answer unread.
fn ask(site: &Site, url: &str) -> TcpStream {
    let mut stream = TcpStream::connect(site.gateway.url().trim_start_matches("http://")).or_fail();
    let path = url.strip_prefix(site.gateway.url()).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n").or_fail();
    stream
}

#[test]
fn feeds_that_wait_hold_up_no_other_route() {
    let site = Site::with(&["--timeout", "10m", "--pool-size", "4"]);
    let (feed, mut migration) = locked_feed(&site);
    let readers = [(); 8].map(|()| ask(&site, &feed));
    eventually("feeds wait for the lock", || site.count(WAITING) == 2);
    get(&site.url("/health")).ok();
    site.invoke(Uuid::new_v4(), SYNC, Value::Null).ok();
    assert_eq!(site.count(WAITING), 2);

    migration.batch_execute("COMMIT").or_fail();
    for reader in readers {
        assert!(std::io::read_to_string(reader).or_fail().contains("SUMMARY:Algebra"));
    }
}

#[test]
fn a_feed_has_a_time_limit_which_the_server_keeps_if_the_gateway_dies() {
    let mut site = Site::with(&["--timeout", "2s"]);
    let (feed, _migration) = locked_feed(&site);
    get(&feed).assert_refused(503, "not available");
    eventually("the statement has ended", || site.count(WAITING) == 0);

    let successor = Gateway::launch(&site.server.url(Gateway::USER), &[]).or_fail();
    let _reader = ask(&site, &feed);
    eventually("the feed waits for the lock", || site.count(WAITING) == 1);
    site.gateway = successor;
    eventually("the statement has ended", || site.count(WAITING) == 0);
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
