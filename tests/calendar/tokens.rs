//! Refresh tokens at rest, access tokens in use, and grants that end.

use attendrix_standins::{Fault, GoogleError, Reply, Route};
use attendrix_tests::{OrFail, command, eventually};

use crate::support::{Calendars, DAY, Story};

#[test]
fn no_token_is_in_a_dump_or_the_log() {
    let Story { world, asha, classes, .. } = Story::unconnected(1);
    let token = format!("ok-{asha}");
    // The usual address is made from the token, and addresses are stored in the clear.
    world.rows(
        "SELECT FROM attendrix.import_google_connection($1, 'asha@example.edu', $2)",
        &[&asha, &token],
    );
    world.wait_until_idle();
    let echo = GoogleError::oauth(500, "internal_failure", &format!("Bad token {token}"));
    let fault = world.standins.inject(Fault::google(echo).route(Route::Token));
    world.google_account(asha).expire_access_tokens();
    world.cancel_class(classes[0]);
    world.wait_for_fault(fault, 2);

    let dump = command::output(&mut world.server.pg_dump()).or_fail();
    let sealed: String = world.value("SELECT refresh_token FROM attendrix_impl.connection");
    assert!(dump.contains(&sealed) && dump.contains("Bad token"));
    let key = world.secrets().or_fail()["TOKEN_ENCRYPTION_KEY"].clone();
    for secret in [token.as_str(), "ya29.", &key] {
        assert!(!dump.contains(secret) && !world.server_log().contains(secret), "{secret}");
    }
}

#[test]
fn a_token_copied_to_another_student_is_of_no_use() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let bilal = world.add_student("Bilal Khan", &[&algebra]);
    world.sql(&format!(
        "SELECT attendrix.import_google_connection('{bilal}', 'bilal@example.edu', 'ok-bilal');
         UPDATE attendrix_impl.connection SET refresh_token =
             (SELECT refresh_token FROM attendrix_impl.connection WHERE user_id = '{asha}')"
    ));
    eventually("the worker says why it waits", || {
        world.count("attendrix.jobs WHERE last_error LIKE '%another student%'") == 1
    });
    assert_eq!((world.google().token_requests, world.google().calendars), (1, 1));
}

#[test]
fn a_401_gets_one_refresh_and_one_retry() {
    let Story { world, asha, classes, .. } = Story::synced(3);
    for outer in [false, true] {
        world.standins.google().configure(|options| options.outer_401 = outer);
        let before = world.google();
        world.google_account(asha).expire_access_tokens();
        world.sql("UPDATE classes SET venue = venue || '1'");
        world.assert_in_step();
        world.move_class(classes[0], 5);
        world.assert_in_step();
        let after = world.google();
        assert_eq!(after.token_requests - before.token_requests, 1);
        assert_eq!(after.batch_requests - before.batch_requests, 3);
    }
}

#[test]
fn an_access_token_is_replaced_before_it_expires() {
    let Story { world, asha, classes, .. } = Story::unconnected(1);
    world.standins.google().configure(|options| options.token_lifetime = Some(2));
    world.connect_google(asha);
    world.assert_in_step();
    let issued = world.calls(Route::Token).last().unwrap().arrived;
    eventually("the token has expired", || issued.elapsed().unwrap().as_secs() >= 4);
    let before = world.standins.requests().len();
    world.cancel_class(classes[0]);
    world.assert_in_step();
    let mut routes = world.standins.requests().into_iter().skip(before).map(|call| call.route);
    assert_eq!(routes.find(|route| *route != Route::Notifications), Some(Route::Token));
}

#[test]
fn a_401_for_every_fresh_token_is_no_loop_and_no_disconnect() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    world.standins.inject(Fault::google(GoogleError::auth_error()).parts());
    world.cancel_class(classes[0]);
    world.wait_until_idle();
    assert_eq!(world.google().token_requests, 1 + 5);
    assert_eq!(world.count("attendrix.dead_letters WHERE reason LIKE '%access token%'"), 1);
    assert_eq!(world.integration(asha)["sync_status"], "active");
}

#[test]
fn a_revoked_grant_is_shown_and_erased_and_connecting_again_catches_up() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    world.google_account(asha).revoke();
    for _ in 0..2 {
        world.add_class(&algebra, DAY);
        world.wait_until_idle();
    }
    assert_eq!(world.google().token_requests, 2);
    let shown = world.integration(asha);
    assert_eq!(shown["sync_status"], "error");
    assert_eq!(shown["last_error"], "Google access was revoked or has expired. Connect again.");
    assert_eq!(world.count("attendrix_impl.connection WHERE refresh_token IS NOT NULL"), 0);

    world.consent(asha);
    world.assert_in_step();
    assert_eq!((world.google().calendars, world.google().writes), (1, 3));
    assert!(world.problems(asha).is_empty());
}

#[test]
fn the_operators_mistake_or_googles_disconnects_nobody() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    world.set("attendrix.max_wait", "50ms");
    for reply in [
        GoogleError::invalid_client(),
        GoogleError::unauthorized_client(),
        GoogleError::oauth(400, "invalid_request", "Could not determine client ID from request."),
        GoogleError::internal_failure(),
        Reply::new(503, "<html>Try later</html>"),
    ] {
        let fault = world.standins.inject(Fault::google(reply).route(Route::Token).times(6));
        world.google_account(asha).expire_access_tokens();
        world.move_class(classes[0], 5);
        world.assert_in_step();
        assert_eq!(world.standins.fired(fault), 6);
    }
}

#[test]
fn a_refresh_token_that_google_replaces_is_kept() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    let body =
        serde_json::json!({"access_token": "ya29.x", "expires_in": 60, "refresh_token": "ok-new"});
    world.standins.inject(Fault::google(Reply::json(200, &body)).route(Route::Token).times(1));
    let used = Fault::google(GoogleError::internal_failure()).route(Route::Token).account("ok-new");
    let used = world.standins.inject(used);
    world.google_account(asha).expire_access_tokens();
    world.cancel_class(classes[0]);
    world.wait_for_fault(used, 2);
}

#[test]
fn an_import_is_read_as_it_is_pasted_and_refused_with_a_reason() {
    let Story { world, asha, .. } = Story::unconnected(1);
    let import =
        |arguments: String| format!("SELECT attendrix.import_google_connection({arguments})");
    world.assert_error(&import("gen_random_uuid(), 'a@b', 'ok-a'".into()), "P0002", "no student");
    world.assert_error(&import(format!("'{asha}', 'a@b', ' '")), "22004", "refresh_token");
    world.assert_error(&import(format!("'{asha}', NULL, 'ok-a'")), "22004", "google_email");
    world.assert_error(&import(format!("'{asha}', 'a@b', repeat('x', 3000)")), "22023", "2048");
    world.sql(&import(format!("'{asha}', ' a@b ', E' ok-{asha}\\r\\n', ''")));
    world.wait_until_idle();
    assert_eq!(world.events(asha).len(), 1);
    assert_eq!(world.integration(asha)["google_email"], "a@b");
}
