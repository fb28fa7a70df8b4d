//! What an app does for its student.

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Forwarder, oracle, source};
use attendrix_standins::VAPID_PUBLIC_KEY;
use attendrix_tests::{OrFail, World};
use serde_json::{Value, json};

use super::{App, Campus};
use crate::companion::hosted;
use crate::support::{Site, WEB, get, send};

fn column(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_week_runs_from_monday_in_the_students_zone_and_marks_what_is_cancelled() {
    let Campus { site, algebra, asha, .. } = &Campus::new();
    let app = App::new(site);
    site.prefer(*asha, "timezone = 'Pacific/Auckland'");
    let classes = ["01-06 23:00", "01-07 00:00", "01-13 23:30", "01-14 00:00"].map(|start| {
        let class = site.add_class(algebra, 600);
        let start = format!("timestamptz '2030-{start} Pacific/Auckland'");
        site.change_class(
            class,
            &format!("scheduled_start = {start}, scheduled_end = {start} + '1 hour'"),
        );
        site.sql("SELECT attendrix.release_changes()");
        class
    });
    site.cancel_class(classes[2]);
    site.wait_until_idle();
    let week = app.get(*asha, "/me/week?day=2030-01-13");
    assert_eq!([&week["first_day"], &week["time_zone"]], ["2030-01-07", "Pacific/Auckland"]);
    assert_eq!(column(&week["items"], "id"), [json!(classes[1]), json!(classes[2])]);
    assert_eq!(column(&week["items"], "is_cancelled"), [false, true]);
    for (query, words) in [("day=soon", "day"), ("day=9999-01-01", "from 1900 to 2999")] {
        app.call(*asha, "GET", &format!("/me/week?{query}"), Value::Null)
            .assert_refused(400, words);
    }
}

#[test]
fn the_inbox_is_paged_and_marked() {
    let site = Site::around(World::builder().with_defaults().start(), &[]);
    let (app, (asha, _)) = (App::new(&site), site.asha(0));
    site.sql(&format!(
        "SELECT attendrix.notify('{{{asha}}}', 'urgent_announcement', jsonb_build_object('body', n), n::text)
         FROM generate_series(10, 15) n"
    ));
    site.wait_until_idle();
    let first = app.get(asha, "/me/inbox?limit=3");
    let second =
        app.get(asha, &format!("/me/inbox?limit=3&before={}", first["next"].as_str().unwrap()));
    assert_eq!(
        [column(&first["items"], "body"), column(&second["items"], "body")].concat(),
        ["15", "14", "13", "12", "11", "10"]
    );
    assert_eq!(second["next"], Value::Null);
    let by_time = format!("/me/inbox?before={}", first["items"][2]["at"].as_str().unwrap());
    assert_eq!(app.get(asha, &by_time), second);

    let mark = |body| app.call(asha, "POST", "/me/inbox/read", body);
    for slip in [json!({"key": "14"}), json!({"dedup_key": null}), Value::Null] {
        mark(slip).assert_refused(400, "either a dedup_key");
    }
    mark(json!({"dedup_key": "\0"})).assert_refused(400, "NUL");
    assert_eq!(mark(json!({"dedup_key": "14"})).ok()["marked"], 1);
    let read = column(&app.get(asha, "/me/inbox?limit=2")["items"], "read_at");
    assert!(read[0].is_null() && read[1].is_string());
    assert_eq!(mark(json!({"all": true})).ok()["marked"], 5);
    for query in ["limit=0", "limit=201", "limit=many", "before=yesterday"] {
        let name = query.split('=').next().unwrap();
        app.call(asha, "GET", &format!("/me/inbox?{query}"), Value::Null).assert_refused(400, name);
    }
}

#[test]
fn a_browser_subscribes_gets_news_and_signs_out() {
    let site = Site::around(World::builder().set("attendrix.channels", "webpush").start(), &[]);
    let (app, (asha, algebra)) = (App::new(&site), site.asha(0));
    assert_eq!(
        app.get(asha, "/me/devices"),
        json!({"channels": ["webpush"], "web_push_key": VAPID_PUBLIC_KEY, "devices": []})
    );
    let add = |address| {
        app.call(asha, "POST", "/me/devices", json!({"channel": "webpush", "address": address}))
    };
    let mut subscription = site.standins.push_service().subscribe(asha);
    let id = add(subscription.clone()).ok()["id"].clone();
    subscription["endpoint"] = "https://push.example.com/a".into();
    add(subscription).assert_refused(400, "not in attendrix.web_push_hosts");
    add(json!({"endpoint": "\0"})).assert_refused(400, "NUL");
    site.cancel_class(site.add_class(&algebra, 600));
    site.wait_until_idle();
    assert_eq!(site.standins.received(asha)[0].kind, "class_cancelled");
    assert_eq!(column(&app.get(asha, "/me/devices")["devices"], "service"), ["127.0.0.1"]);
    let remove = || {
        app.call(asha, "DELETE", &format!("/me/devices/{id}"), Value::Null).ok()["removed"].clone()
    };
    assert_eq!([remove(), remove()], [true, false]);
}

#[test]
fn a_student_manages_their_feed_calendar_and_mail_and_reads_their_report() {
    let Campus { site, asha, .. } = &Campus::new();
    let app = App::new(site);
    let call = |method, target| app.call(*asha, method, target, Value::Null).ok();
    let url = call("POST", "/me/feed")["url"].as_str().unwrap().to_owned();
    assert!(get(&url).body.contains("Algebra") && call("GET", "/me/feed")["has_feed"] == true);
    call("DELETE", "/me/feed");
    assert!(get(&url).status == 404 && call("GET", "/me/feed")["has_feed"] == false);

    assert_eq!(call("GET", "/me/calendar")["status"], "active");
    assert_eq!(call("DELETE", "/me/calendar?remove_calendar=true")["was_connected"], true);
    site.wait_until_idle();
    assert!(
        call("GET", "/me/calendar")["status"] == "disconnected" && site.events(*asha).is_empty()
    );
    assert!(
        call("POST", "/me/calendar")["authorization_url"]
            .as_str()
            .unwrap()
            .starts_with(site.standins.url())
    );

    assert_eq!(call("GET", "/me/email")["news"], true);
    assert_eq!(app.call(*asha, "PUT", "/me/email", json!({"news": false})).ok()["news"], false);

    assert_eq!(column(&call("GET", "/me/reports")["items"], "period_key"), ["2025-Q2"]);
    let report = call("GET", "/me/reports/2025-q2");
    assert_eq!((&report["attended"], &report["held"]), (&json!(0), &json!(1)));
    app.call(*asha, "GET", "/me/reports/2025-Q1", Value::Null).assert_refused(404, "nothing");
}

#[test]
fn a_listed_origin_may_use_every_method_and_the_rate_is_apart_from_the_phones() {
    let site = Site::with(&["--origin", WEB, "--me-rate", "2"]);
    let (app, (asha, _)) = (App::new(&site), site.asha(0));
    for (method, path) in app.operations() {
        let asked = [("origin", WEB), ("access-control-request-method", &method)];
        let reply = send("OPTIONS", &site.url(&path.replace(['{', '}'], "")), &asked, "");
        assert!(reply.header("access-control-allow-methods").unwrap().contains(&method));
        assert_eq!(reply.header("access-control-allow-origin"), Some(WEB));
    }
    let statuses = [(); 3].map(|()| app.call(asha, "GET", "/me/week", Value::Null).status);
    assert_eq!(statuses, [200, 200, 429]);
    let as_function = site.url("/functions/v1/me/week");
    let bearer = format!("Bearer {}", site.token(asha));
    assert_eq!(send("GET", &as_function, &[("authorization", &bearer)], "").status, 429);
    site.invoke(asha, crate::support::SYNC, Value::Null).ok();
}

#[test]
fn an_app_on_hosted_postgres_reads_its_companion_through_the_forwarder() {
    let (source, site) = hosted();
    let forwarder = Forwarder::start(site.gateway.url()).or_fail();
    let app = App::through(&site, forwarder.url());
    let mut db = source.connect().or_fail();
    let student = oracle::students(&mut db).or_fail()[0];
    source::wait_until_idle(&mut site.new_session(), PATIENCE).or_fail();
    let day: String = site.value("SELECT (current_date + 8)::text");
    let week = app.get(student, &format!("/me/week?day={day}"));
    let class =
        week["items"].as_array().unwrap().iter().find(|item| item["kind"] == "class").unwrap();
    let id = class["id"].as_str().unwrap();
    db.batch_execute(&format!("UPDATE classes SET is_cancelled = true WHERE class_id = '{id}'"))
        .or_fail();
    source::wait_until_idle(&mut site.new_session(), PATIENCE).or_fail();

    assert_eq!(app.get(student, "/me/inbox?limit=1")["items"][0]["changes"][0]["id"], id);
    let added = app.call(
        student,
        "POST",
        "/me/devices",
        json!({"channel": "fcm", "address": {"token": "t"}}),
    );
    let removed =
        app.call(student, "DELETE", &format!("/me/devices/{}", added.ok()["id"]), Value::Null);
    assert_eq!(removed.ok()["removed"], true);
    let export = app.call(student, "GET", "/me/export", Value::Null);
    assert!(
        export.ok()["user_id"] == json!(student) && export.header("content-disposition").is_some()
    );
}
