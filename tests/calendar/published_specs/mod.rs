//! The requests that the workers really send, against the providers' published specifications.

mod google;
mod onesignal;

use std::collections::BTreeSet;

use attendrix_standins::{Provider, RecordedRequest, Route};
use attendrix_tests::{OrFail, shared};
use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::kinds::add_other_kinds;
use crate::support::{Calendars, DAY, Story, event_id};

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the providers' specifications")]
fn every_request_fits_its_specification_and_a_spoilt_one_does_not() {
    let read = |path| std::fs::read_to_string(shared(path)).or_fail();
    let discovery = read("services/google-calendar-v3.discovery.json");
    let openapi = read("services/onesignal.openapi.yaml");
    let discovery: Value = serde_json::from_str(&discovery).or_fail();
    let openapi: Value = serde_yaml_ng::from_str(&openapi).or_fail();
    let check = |request: &RecordedRequest| match request.route.provider() {
        Provider::Google => google::check(&discovery, request),
        _ => onesignal::check(&openapi, request),
    };

    let requests = every_kind_of_request();
    for request in &requests {
        assert_eq!(check(request), Ok(()), "{request:?}");
    }
    let routes: BTreeSet<_> = requests.iter().map(|call| format!("{:?}", call.route)).collect();
    assert_eq!(
        Vec::from_iter(routes).join(" "),
        "Batch CalendarDelete CalendarInsert CalendarListPatch EventDelete EventGet EventInsert \
         EventList EventUpdate Notifications"
    );

    type Spoil = fn(&mut RecordedRequest);
    let spoilt: [(Route, Spoil, &str); 14] = [
        (Route::Batch, |r| r.path = "/batch".into(), "batch path"),
        (Route::EventInsert, |r| r.body["title"] = json!("Algebra"), "title is unknown"),
        (Route::EventInsert, |r| r.body["start"]["dateTime"] = json!("9:00"), "not a date-time"),
        (
            Route::EventInsert,
            |r| _ = r.body.as_object_mut().unwrap().remove("end"),
            "end is missing",
        ),
        (Route::EventUpdate, |r| r.body["sequence"] = json!("1"), "not of type integer"),
        (Route::EventUpdate, |r| r.method = "POST".into(), "no such method"),
        (Route::EventDelete, |r| r.body = json!({}), "takes no body"),
        (
            Route::EventList,
            |r| r.query.push(("deleted".into(), "true".into())),
            "deleted is unknown",
        ),
        (Route::EventList, |r| r.query.push(("fields".into(), "items(tag)".into())), "field tag"),
        (Route::EventList, |r| r.path = "/calendar/v3/users/me/calendarList".into(), "scope"),
        (Route::Notifications, |r| r.body["message"] = json!("Hello"), "message is unknown"),
        (Route::Notifications, |r| r.body["target_channel"] = json!("pigeon"), "not one of"),
        (Route::Notifications, |r| r.body["include_aliases"]["external_id"] = json!([1]), "string"),
        (Route::Notifications, |r| _ = r.body.as_object_mut().unwrap().remove("app_id"), "missing"),
    ];
    for (route, spoil, words) in spoilt {
        let mut request = requests.iter().find(|call| call.route == route).unwrap().clone();
        spoil(&mut request);
        let verdict = check(&request);
        assert!(verdict.as_ref().is_err_and(|why| why.contains(words)), "{words}: {verdict:?}");
    }
}

/// OAuth is left out: neither document describes it.
fn every_kind_of_request() -> Vec<RecordedRequest> {
    let Story { world, algebra, asha, classes } = Story::synced(3);
    let channel = "3f0c9a52-7d1e-4c58-9b1a-2f6e8d4c7a10";
    world.standins.onesignal().add_channel(channel);
    world.set("attendrix.android_channel_id", channel);
    world.standins.google().configure(|options| options.page_size = Some(2));
    add_other_kinds(&world, &algebra);
    let moved = event_id(asha, classes[0]);
    world.google_account(asha).edit_event(&moved, |event| event.end += TimeDelta::hours(1));
    world.move_class(classes[0], 30);
    world.cancel_class(classes[1]);
    world.add_extra_class(&algebra, DAY);
    for colour in ["7", "#3355cc"] {
        world.rows("UPDATE user_google_integrations SET calendar_color_id = $1", &[&colour]);
        world.wait_until_idle();
        world.sync_now(asha);
    }
    world.rows("SELECT attendrix.disconnect_google($1, remove_calendar => true)", &[&asha]);
    world.wait_until_idle();
    let described = |call: &RecordedRequest| !matches!(call.route, Route::Token | Route::Revoke);
    world.standins.requests().into_iter().filter(described).collect()
}
