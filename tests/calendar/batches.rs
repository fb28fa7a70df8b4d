//! Batches that half fail, events that Google turns down, and outages.

use attendrix_standins::{Effect, Fault, GoogleError, Reply, Route};
use attendrix_tests::eventually;

use crate::support::{Calendars, DAY, Story, event_id};

#[test]
fn only_the_failed_parts_of_a_batch_are_sent_again() {
    let Story { world, asha, .. } = Story::unconnected(60);
    let effects: [Effect; 7] = [
        GoogleError::rate_limit_exceeded().into(),
        GoogleError::too_many_requests().into(),
        GoogleError::user_rate_limit_exceeded().into(),
        GoogleError::conflict().into(),
        GoogleError::backend_error().into(),
        GoogleError::unavailable().into(),
        Effect::DropBefore,
    ];
    for (effect, after) in effects.into_iter().zip((0..).step_by(3)) {
        world.standins.inject(Fault::google(effect).parts().after(after).times(4));
    }
    world.connect_google(asha);
    world.assert_in_step();
    assert_eq!(world.standins.counts().faults, 28);
    assert_eq!((world.calls(Route::EventInsert).len(), world.google().writes), (60 + 28, 60));
    assert_eq!((world.google().token_requests, world.count("attendrix.dead_letters")), (1, 0));
}

#[test]
fn of_many_deletes_a_few_pass_and_the_rest_follow_later() {
    let Story { world, .. } = Story::synced(40);
    let limited = Fault::google(GoogleError::rate_limit_exceeded()).parts().after(5).times(70);
    world.standins.inject(limited);
    world.sql("UPDATE classes SET is_cancelled = true; SELECT attendrix.release_changes()");
    world.assert_in_step();
    assert_eq!((world.google().deletes, world.calls(Route::EventDelete).len()), (40, 40 + 70));
    let [.., refused, again] = &world.calls(Route::Batch)[..] else { unreachable!() };
    assert!(again.arrived.duration_since(refused.arrived).unwrap().as_millis() >= 500);
}

#[test]
fn an_event_that_gets_a_400_is_reported_and_not_sent_again_unchanged() {
    let Story { world, asha, classes, .. } = Story::unconnected(3);
    let fault = Fault::google(GoogleError::time_range_empty()).event(event_id(asha, classes[0]));
    let fault = world.standins.inject(fault);
    world.connect_google(asha);
    world.wait_until_idle();
    world.sync_now(asha);
    assert_eq!((world.standins.fired(fault), world.events(asha).len()), (1, 2));
    assert_eq!(world.integration(asha)["last_error"], "Google refused 1 of the events.");
    assert_eq!(world.integration(asha)["sync_status"], "active");
    assert_eq!(world.count("attendrix.problems WHERE detail LIKE '%timeRangeEmpty%'"), 1);

    world.standins.clear_faults();
    world.move_class(classes[0], 5);
    world.assert_in_step();
    assert_eq!(world.count("attendrix.problems"), 0);
}

#[test]
fn a_class_of_no_length_is_never_sent() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    world.change_class(classes[0], "scheduled_end = scheduled_start");
    world.wait_until_idle();
    // Its published version stays.
    assert_eq!((world.events(asha).len(), world.problems(classes[0]).len()), (2, 1));
    assert!(world.calls(Route::EventUpdate).is_empty());
}

#[test]
fn one_event_that_keeps_failing_does_not_hold_up_the_later_weeks() {
    let Story { world, asha, classes, .. } = Story::unconnected(70);
    let first = event_id(asha, classes[0]);
    world.standins.inject(Fault::google(GoogleError::backend_error()).event(first));
    world.connect_google(asha);
    eventually("every other class is in the calendar", || world.events(asha).len() == 69);
}

#[test]
fn an_unknown_403_is_given_up_in_plain_sight_and_made_good_by_the_next_sync() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let body = serde_json::json!({"error": {"code": 403, "message": "A reason of the future"}});
    let fault = world.standins.inject(Fault::google(Reply::json(403, &body)).parts());
    world.add_class(&algebra, DAY);
    world.wait_until_idle();
    assert_eq!(world.standins.fired(fault), 5);
    assert_eq!(world.count("attendrix.dead_letters WHERE reason LIKE '%of the future%'"), 1);
    assert!(world.integration(asha)["last_error"].is_string());

    world.standins.clear_faults();
    world.sql("SELECT attendrix.sweep(now() + interval '2 days')");
    world.assert_in_step();
    assert!(world.integration(asha)["last_error"].is_null());
}

#[test]
fn an_outage_is_waited_out_without_refreshing_the_token() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    let effects: [Effect; 3] = [
        GoogleError::unavailable().into(),
        Effect::DropBefore,
        // From a proxy on the way, so it says nothing about the calendar.
        Reply::new(404, "<html>Not Found</html>").into(),
    ];
    for effect in effects {
        world.standins.inject(Fault::google(effect).times(2));
    }
    world.cancel_class(classes[0]);
    world.assert_in_step();
    assert_eq!(world.standins.counts().faults, 6);
    assert_eq!((world.google().token_requests, world.google().calendars), (1, 1));
    assert_eq!(world.count("attendrix.dead_letters"), 0);
    assert!(world.integration(asha)["last_error"].is_null());
}

#[test]
fn a_reply_whose_boundary_has_an_unquoted_equals_sign_is_read() {
    let Story { world, asha, .. } = Story::unconnected(3);
    world.standins.google().configure(|options| options.equals_in_boundary = true);
    world.connect_google(asha);
    world.assert_in_step();
    assert_eq!((world.google().batch_requests, world.google().writes), (1, 3));
}
