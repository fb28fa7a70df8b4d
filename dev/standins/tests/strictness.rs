//! The stand-ins refuse what the real services refuse, over real HTTP.

use std::time::{Duration, Instant};

use attendrix_standins::*;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

struct Got {
    status: u16,
    headers: ureq::http::HeaderMap,
    text: String,
    json: Value,
}

fn try_send(
    s: &Standins,
    line: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Got, ureq::Error> {
    let (method, path) = line.split_once(' ').unwrap();
    let roots: Vec<_> =
        s.ca_pem().iter().map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap()).collect();
    #[allow(deprecated, reason = "the stand-ins use ring too")]
    let ring = tokio_rustls::rustls::crypto::ring::default_provider().into();
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(ring)
                .root_certs(RootCerts::new_with_certs(&roots))
                .build(),
        );
    let mut request =
        ureq::http::Request::builder().method(method).uri(format!("{}{path}", s.url()));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let (head, mut body) =
        config.build().new_agent().run(request.body(body).unwrap())?.into_parts();
    let text = String::from_utf8_lossy(&body.read_to_vec()?).into_owned();
    let json = serde_json::from_str(&text).unwrap_or_default();
    Ok(Got { status: head.status.as_u16(), headers: head.headers, text, json })
}

fn get(s: &Standins, path: &str) -> Got {
    try_send(s, &format!("GET {path}"), &[], "").unwrap()
}

fn oauth(s: &Standins, path: &str, form: &str) -> Got {
    let form = format!("client_id={GOOGLE_CLIENT_ID}&client_secret={GOOGLE_CLIENT_SECRET}&{form}");
    try_send(
        s,
        &format!("POST {path}"),
        &[("content-type", "application/x-www-form-urlencoded")],
        &form,
    )
    .unwrap()
}

fn refresh(s: &Standins, token: &str) -> Got {
    oauth(s, "/token", &format!("grant_type=refresh_token&refresh_token={token}"))
}

/// The account `ok-s1`, signed in, with an empty calendar `cal`.
struct Student(Standins, String);

impl Student {
    fn new() -> Self {
        let s = Standins::start();
        s.google().account("ok-s1").seed_calendar("cal", &[]);
        let bearer =
            format!("Bearer {}", refresh(&s, "ok-s1").json["access_token"].as_str().unwrap());
        Student(s, bearer)
    }

    fn call(&self, method: &str, rest: &str, body: &Value) -> Got {
        let headers = [("authorization", self.1.as_str()), ("content-type", "application/json")];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        try_send(
            &self.0,
            &format!("{method} /calendar/v3/calendars/cal/events{rest}"),
            &headers,
            &body,
        )
        .unwrap()
    }

    fn insert_batch(&self, count: usize) -> Got {
        let part = |n| {
            format!(
                "--b\r\nContent-Type: application/http\r\nContent-ID: <{n}>\r\n\r\n\
                 POST /calendar/v3/calendars/cal/events HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{}\r\n",
                class(&format!("class{n}"), 9)
            )
        };
        let body = (0..count).map(part).collect::<String>() + "--b--\r\n";
        let headers =
            [("authorization", self.1.as_str()), ("content-type", "multipart/mixed; boundary=b")];
        try_send(&self.0, "POST /batch/calendar/v3?fields=id", &headers, &body).unwrap()
    }
}

fn class(id: &str, hour: u32) -> Value {
    let at = |minute| json!({"dateTime": format!("2027-01-04T{hour:02}:{minute:02}:00+05:30")});
    json!({"id": id, "summary": "<b>Algebra</b>", "start": at(0), "end": at(50)})
}

fn with(mut body: Value, name: &str, value: Value) -> Value {
    body[name] = value;
    body
}

fn message(key: u8, text: &str) -> Value {
    json!({
        "app_id": ONESIGNAL_APP_ID, "target_channel": "push", "include_aliases": {"external_id": ["s1", "s2"]},
        "contents": {"en": text}, "idempotency_key": format!("00000000-0000-4000-8000-{key:012}"),
    })
}

fn push(s: &Standins, body: &Value) -> Result<Got, ureq::Error> {
    let key = format!("Key {ONESIGNAL_API_KEY}");
    try_send(
        s,
        "POST /notifications",
        &[("authorization", &key), ("content-type", "application/json")],
        &body.to_string(),
    )
}

#[test]
fn an_event_id_goes_through_every_state() {
    let student = Student::new();
    let (account, event) = (student.0.google().account("ok-s1"), class("class1", 9));
    let status = |method, rest, body: &Value| student.call(method, rest, body).status;
    assert_eq!(
        [status("PUT", "/class1", &event), status("POST", "", &event), status("POST", "", &event)],
        [404, 200, 409]
    );
    assert_eq!(
        [status("DELETE", "/class1", &Value::Null), status("DELETE", "/class1", &Value::Null)],
        [204, 410]
    );
    assert_eq!([status("POST", "", &event), status("PUT", "/class1", &event)], [409, 200]);
    assert_eq!(account.events(), [], "an update without a status leaves it hidden");
    status("PUT", "/class1", &with(class("class1", 10), "status", json!("confirmed")));
    assert_eq!(account.events()[0].start.to_rfc3339(), "2027-01-04T04:30:00+00:00");

    student.0.google().configure(|options| options.missing_sequence_is_zero = true);
    assert_eq!(status("PUT", "/class1", &event), 400);
    assert_eq!(status("PUT", "/class1", &with(event.clone(), "sequence", json!(1))), 200);
    account.make_stuck("class1");
    assert_eq!([status("POST", "", &event), status("PUT", "/class1", &event)], [409, 403]);
    let google = json!({"calendars": 1, "events": 0, "writes": 5, "requests": 13});
    assert_eq!(get(&student.0, "/state").json["google"], google);
    assert_eq!(student.0.violations(), [""; 0]);

    assert_eq!(status("POST", "", &class("attendrix1", 9)), 400);
    assert_eq!(status("POST", "", &with(class("class2", 9), "end", event["start"].clone())), 400);
    assert_eq!(status("GET", "?fields=items(nmae)", &Value::Null), 400);
    assert_eq!(student.0.violations().len(), 3);
}

#[test]
fn a_batch_is_limited_shuffled_and_fails_part_by_part() {
    let student = Student::new();
    assert_eq!(student.insert_batch(51).status, 400);
    student.0.google().configure(|options| options.user_quota = Some(20));
    let fault = student.0.inject(Fault::google(GoogleError::backend_error()).event("class7"));
    let reply = student.insert_batch(30).text;
    let count = |status| reply.matches(&format!("HTTP/1.1 {status}")).count();
    assert_eq!((count(200), count(403), count(500), student.0.fired(fault)), (20, 9, 1, 1));
    assert!(reply.find("<response-1>") < reply.find("<response-0>"));
    assert!(reply.contains(r#"{"id":"class1"}"#), "the outer query applies to the parts");

    student.0.google().account("ok-s1").expire_access_tokens();
    assert_eq!(student.insert_batch(2).text.matches("HTTP/1.1 401").count(), 2);
    student.0.google().configure(|options| options.outer_401 = true);
    assert_eq!(student.insert_batch(2).status, 401);
}

#[test]
fn a_listing_pages_and_its_sync_token_brings_hand_edits() {
    let student = Student::new();
    student.insert_batch(5);
    student.0.google().configure(|options| options.empty_pages = true);
    let list = |query: &str| student.call("GET", &format!("?maxResults=2{query}"), &Value::Null);
    let (mut page, mut sizes) = (list("").json, vec![]);
    while let Some(token) = page["nextPageToken"].as_str() {
        sizes.push(page["items"].as_array().unwrap().len());
        page = list(&format!("&pageToken={token}")).json;
    }
    assert_eq!(sizes, [0, 2, 0, 2, 0]);

    student.0.google().configure(|options| options.empty_pages = false);
    let account = student.0.google().account("ok-s1");
    account.delete_event("class1");
    account.edit_event("class3", |event| event.summary = "Nap".into());
    let since = format!(
        "&syncToken={}&fields=items(status,summary)",
        page["nextSyncToken"].as_str().unwrap()
    );
    assert_eq!(
        list(&since).json,
        json!({"items": [{"status": "cancelled"}, {"status": "confirmed", "summary": "Nap"}]})
    );
    account.expire_sync_tokens();
    assert_eq!(list(&since).status, 410);
}

#[test]
fn a_code_works_once_with_its_verifier_and_revoking_ends_the_whole_grant() {
    let s = Standins::start();
    // The example of RFC 7636, appendix B.
    let (verifier, challenge) = (
        "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
        "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM",
    );
    let consent = |prompt: &str| {
        s.google().next_consent(Consent::by("ok-s1"));
        let query = format!(
            "client_id={GOOGLE_CLIENT_ID}&response_type=code&scope=openid&redirect_uri=app://back&access_type=offline\
             &code_challenge={challenge}&code_challenge_method=S256&prompt={prompt}"
        );
        let reply = get(&s, &format!("/o/oauth2/v2/auth?{query}"));
        reply.headers["location"].to_str().unwrap().strip_prefix("app://back?").unwrap().to_string()
    };
    let exchange = |code: &str, verifier: &str, uri: &str| {
        oauth(
            &s,
            "/token",
            &format!(
                "grant_type=authorization_code&{code}&code_verifier={verifier}&redirect_uri={uri}"
            ),
        )
        .json
    };
    assert_eq!(exchange(&consent("consent"), challenge, "app://back")["error"], "invalid_grant");
    assert_eq!(
        exchange(&consent("consent"), verifier, "app://other")["error"],
        "redirect_uri_mismatch"
    );
    let code = consent("consent");
    let token =
        exchange(&code, verifier, "app://back")["refresh_token"].as_str().unwrap().to_string();
    assert_eq!(exchange(&code, verifier, "app://back")["error"], "invalid_grant");
    let returning = exchange(&consent("select_account"), verifier, "app://back");
    assert!(returning["access_token"].is_string() && returning["refresh_token"].is_null());

    assert_eq!(
        [refresh(&s, &token).status, oauth(&s, "/revoke", "token=ok-s1").status],
        [200, 200]
    );
    assert_eq!([refresh(&s, &token).status, refresh(&s, "ok-s1").status], [400, 400]);
    let again = exchange(&consent("consent"), verifier, "app://back");
    assert_eq!(refresh(&s, again["refresh_token"].as_str().unwrap()).status, 200);
}

#[test]
fn a_push_is_delivered_once_per_key_and_mistakes_are_recorded() {
    let s = Standins::start_tls();
    s.onesignal().unsubscribe("s2");
    s.inject(Fault::onesignal(Effect::DropAfter).recipient("s1").times(1));
    assert!(push(&s, &message(1, "Cancelled")).is_err());
    let replay = push(&s, &message(1, "Cancelled")).unwrap();
    assert_eq!(replay.headers["idempotent-replayed"], "true");
    assert_eq!(replay.json["errors"]["invalid_aliases"]["external_id"], json!(["s2"]));
    push(&s, &message(2, "Cancelled")).unwrap();
    assert_eq!(
        get(&s, "/state").json["onesignal"],
        json!({"calls": 3, "deliveries": 2, "duplicates": 1})
    );
    assert_eq!(s.violations(), [""; 0]);

    let status = |body| push(&s, &body).unwrap().status;
    assert_eq!([status(message(1, "Other text")), status(message(3, "Sets {{a}}"))], [200, 200]);
    assert_eq!(status(with(message(4, "Hi"), "data", json!({"a": "x".repeat(2048)}))), 400);
    assert_eq!(status(with(message(4, "Hi"), "priority", json!(7))), 400);
    assert_eq!(s.violations().len(), 4);
    s.onesignal().set_rate_limit(Some(0));
    assert_eq!(push(&s, &message(5, "Hi")).unwrap().headers["retry-after"], "1");
}

#[track_caller]
fn wait_until(has_fired: impl Fn() -> bool) {
    let started = Instant::now();
    while !has_fired() {
        assert!(started.elapsed() < Duration::from_secs(30), "the fault never fired");
        std::thread::yield_now();
    }
}

#[test]
fn a_fault_that_follows_its_request_has_fired_only_once_that_is_applied() {
    let student = Student::new();
    let s = &student.0;
    let reply = s.inject(Fault::google(Effect::HangAfter).route(Route::Batch));
    let part = s.inject(Fault::google(Effect::Hang).parts());
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| student.insert_batch(2));
        wait_until(|| s.fired(part) == 1);
        let early = s.fired(reply);
        s.clear_fault(part);
        wait_until(|| s.fired(reply) == 1);
        let writes = s.counts().google.writes;
        s.clear_faults();
        (early, writes)
    });
    assert_eq!(seen, (0, 2));
}

#[test]
fn a_request_hangs_until_the_fault_is_cleared() {
    let s = Standins::start();
    let order = r#"{"provider": "onesignal", "effect": "hang"}"#;
    try_send(&s, "POST /control/faults", &[("content-type", "application/json")], order).unwrap();
    std::thread::scope(|scope| {
        let held = scope.spawn(|| push(&s, &message(1, "Hi")).unwrap().status);
        wait_until(|| s.counts().faults == 1);
        let during = s.counts().onesignal;
        s.clear_faults();
        assert_eq!((during.in_flight, during.deliveries, held.join().unwrap()), (1, 0, 200));
    });
}

#[test]
fn nasa_serves_published_days_and_no_others() {
    let s = Standins::start();
    let today = format!("/wp-json/wp/v2/apod-basic/{}", Nasa::today().format("%y%m%d"));
    assert_eq!(get(&s, &today).json["media_type"], "image");
    s.nasa().set_built_in(false);
    assert_eq!(get(&s, &today).json["code"], "apod_basic_not_found");
    let entry = json!({"date": "2020-01-02", "title": "Dust"});
    s.nasa().publish(entry.clone());
    s.nasa().publish_legacy(entry.clone());
    assert_eq!(get(&s, "/wp-json/wp/v2/apod-basic?per_page=1").json, json!([entry]));
    assert_eq!(get(&s, "/planetary/apod?date=2020-01-02").status, 403);
    assert_eq!(
        get(&s, &format!("/planetary/apod?date=2020-01-02&api_key={NASA_API_KEY}")).json,
        entry
    );
}

#[test]
fn the_page_shows_a_week_and_pushes_as_text() {
    let student = Student::new();
    student.insert_batch(1);
    push(&student.0, &message(1, "<script>")).unwrap();
    let page = get(&student.0, "/?student=s1").text;
    assert!(
        page.contains("&lt;b&gt;Algebra")
            && page.contains("09:00–09:50")
            && page.contains("&lt;script&gt;"),
        "{page}"
    );
    assert!(get(&student.0, "/?student=s1&tz=UTC").text.contains("03:30–04:20"));
    assert!(!get(&student.0, "/?student=s1&week=2027-01-11").text.contains("Algebra"));
    assert_eq!(get(&student.0, "/?tz=Mars").status, 400);
}
