//! The Edge Function of `deploy/forwarder`, under Deno. `supabase_client.rs` has the whole story.

use std::fs;

use attendrix_sandbox::{Forwarder, workspace};
use attendrix_tests::OrFail;
use uuid::Uuid;

use crate::support::{AUTH, Canned, DISCONNECT, FEED, Reply, SYNC, Site, WEB, send};

const JSON: &str = "200 OK\r\ncontent-type: application/json\r\nset-cookie: a=b";

fn post(forwarder: &Forwarder, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    send("POST", &format!("{}/{path}", forwarder.url()), headers, body)
}

#[test]
fn the_gateways_refusals_and_cors_arrive_as_they_are() {
    let site = Site::with(&["--origin", WEB, "--student-rate", "2"]);
    let forwarder = Forwarder::start(site.gateway.url()).or_fail();
    let allowed = |reply: &Reply| reply.header("access-control-allow-origin").map(str::to_owned);
    let preflight = |origin| {
        let headers = [
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", "apikey,authorization"),
        ];
        send("OPTIONS", &format!("{}/{AUTH}", forwarder.url()), &headers, "")
    };
    assert_eq!(allowed(&preflight(WEB)).as_deref(), Some(WEB));
    assert_eq!(preflight(WEB).header("access-control-allow-headers"), Some("apikey,authorization"));
    assert_eq!(allowed(&preflight("https://elsewhere.example")), None);
    let signed_out = post(&forwarder, SYNC, &[("origin", WEB)], "");
    signed_out.assert_refused(401, "Sign in first");
    assert_eq!(allowed(&signed_out).as_deref(), Some(WEB));

    let bearer = format!("Bearer {}", site.token(Uuid::new_v4()));
    let sync = |body: &str| post(&forwarder, SYNC, &[("authorization", &bearer)], body);
    sync(&" ".repeat(100_000)).assert_refused(413, "too large");
    sync(&format!(r#"{{"user_id": "{}"}}"#, Uuid::new_v4())).assert_refused(403, "user_id");
    let too_fast = (0..10).map(|_| sync("")).find(|reply| reply.status == 429).unwrap();
    assert!(too_fast.header("retry-after").is_some());
}

#[test]
fn only_the_configured_functions_and_the_needed_headers_are_passed_on() {
    let gateway = Canned::answering(JSON, "{}");
    let forwarder = Forwarder::start(&format!("{}/base/", gateway.url)).or_fail();
    for path in [
        "",
        "health",
        "functions/v1/other",
        "google-calendar-auth/more",
        "me/../health",
        "me/%2e%2e/health",
    ] {
        post(&forwarder, path, &[], "").assert_refused(404, "nothing at this address");
    }
    assert_eq!(gateway.heads(), [""; 0]);

    let config = fs::read_to_string(workspace::root().join("deploy/forwarder/config.toml"));
    let config = config.or_fail();
    let mut names: Vec<&str> = config
        .lines()
        .filter_map(|line| line.strip_prefix("[functions.")?.strip_suffix(']'))
        .collect();
    assert_eq!(names.pop(), Some("me"));
    assert_eq!(names, [AUTH, SYNC, DISCONNECT, FEED]);
    let headers = [("authorization", "bearer t"), ("apikey", "hunter2"), ("cookie", "c=hunter2")];
    for name in names {
        let reply = post(&forwarder, &format!("{name}?hunter2"), &headers, "{}");
        assert_eq!((reply.status, reply.header("set-cookie")), (200, None));
        let head = gateway.heads().pop().unwrap();
        assert!(head.starts_with(&format!("post /base/functions/v1/{name} http")), "{head}");
        assert!(head.contains("authorization: bearer t") && !head.contains("hunter2"), "{head}");
    }
}

#[test]
fn a_gateway_that_is_away_gives_an_error_that_the_app_can_show() {
    let elsewhere = Canned::answering(JSON, "{}");
    let redirect = format!("307 Temporary Redirect\r\nlocation: {}", elsewhere.url);
    let proxy = Canned::answering(JSON, "{}");
    let forwarder = Forwarder::start(&proxy.url).or_fail();
    for head in ["502 Bad Gateway\r\ncontent-type: text/html", &redirect, "no status at all"] {
        proxy.answer(head, "<html>");
        let reply = post(&forwarder, SYNC, &[("authorization", "Bearer hunter2")], "");
        reply.assert_refused(503, "Try again shortly");
    }
    assert_eq!(elsewhere.heads(), [""; 0]);
    let log = forwarder.log();
    assert!(log.contains("something else answered 502") && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_bad_address_stops_it_with_the_cause() {
    for (address, words) in [
        ("", "set ATTENDRIX_GATEWAY_URL"),
        ("http://user:hunter2@127.0.0.1", "set ATTENDRIX_GATEWAY_URL"),
        ("ftp://127.0.0.1", "must be https"),
    ] {
        let error = Forwarder::start(address).err().unwrap().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}
