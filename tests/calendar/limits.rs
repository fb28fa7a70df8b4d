//! Each 403 and 429 that is about a student's account or the project, not about an event.

use std::time::Duration;

use attendrix_standins::{Fault, GoogleError, Route};
use attendrix_tests::eventually;

use crate::support::{Calendars, DAY, Story};

#[test]
fn limits_and_a_disabled_api_are_waited_out_and_spend_no_attempt() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    world.set("attendrix.max_attempts", "1");
    world.set("attendrix.max_wait", "50ms");
    let replies = [
        GoogleError::rate_limit_exceeded(),
        GoogleError::too_many_requests(),
        GoogleError::user_rate_limit_exceeded(),
        GoogleError::user_quota_spent(),
        GoogleError::project_quota_spent(),
        GoogleError::access_not_configured(),
    ];
    for reply in replies {
        for route in [Route::Batch, Route::EventUpdate] {
            let fault = world.standins.inject(Fault::google(reply.clone()).route(route).times(3));
            world.move_class(classes[0], 5);
            world.assert_in_step();
            assert_eq!(world.standins.fired(fault), 3);
        }
    }
    assert_eq!((world.google().token_requests, world.count("attendrix.dead_letters")), (1, 0));
    assert_eq!(world.integration(asha)["sync_status"], "active");
}

#[test]
fn retry_after_is_honoured_even_when_another_change_arrives() {
    let Story { world, classes, .. } = Story::synced(2);
    let reply = GoogleError::too_many_requests().header("retry-after", 3);
    let fault = world.standins.inject(Fault::google(reply).parts().times(1));
    world.cancel_class(classes[0]);
    world.wait_for_fault(fault, 1);
    world.cancel_class(classes[1]);
    world.assert_in_step();
    let batches = world.calls(Route::Batch);
    let pause = batches[2].arrived.duration_since(batches[1].arrived).unwrap();
    assert!(pause >= Duration::from_secs(3), "{pause:?}");
}

#[test]
fn the_projects_limit_slows_every_student() {
    let Story { world, algebra, .. } = Story::synced(1);
    let reply = GoogleError::project_quota_spent().header("retry-after", 3);
    world.standins.inject(Fault::google(reply).parts().times(1));
    world.add_class(&algebra, DAY);
    eventually("the worker has heard of the limit", || {
        world.count("attendrix.jobs WHERE last_error IS NOT NULL") == 1
            || world.google().events == 2
    });
    world.connect_google(world.add_student("Bilal Khan", &[&algebra]));
    world.assert_in_step();
    let (refused, bilal) = (&world.calls(Route::Batch)[1], &world.calls(Route::CalendarInsert)[1]);
    assert!(bilal.arrived.duration_since(refused.arrived).unwrap() >= Duration::from_secs(3));
}

#[test]
fn the_abuse_limit_pauses_that_student_for_hours_and_nobody_else() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let bilal = world.add_student("Bilal Khan", &[&algebra]);
    world.connect_google(bilal);
    let fault = Fault::google(GoogleError::quota_exceeded()).parts().account(format!("ok-{asha}"));
    let fault = world.standins.inject(fault);
    for events in [2, 3] {
        world.add_class(&algebra, DAY);
        eventually("Bilal has the class, and only Asha's job waits", || {
            let waiting = "SELECT count(*) = 1 AND bool_and(due_at > now() + interval '2 hours')
                           FROM attendrix_impl.job";
            world.events(bilal).len() == events && world.value::<bool>(waiting)
        });
    }
    assert_eq!(world.standins.fired(fault), 1);

    world.standins.clear_faults();
    world.sql(
        "UPDATE attendrix_impl.connection SET paused_until = paused_until - interval '4 hours';
         UPDATE attendrix_impl.job SET due_at = due_at - interval '4 hours'",
    );
    world.assert_in_step();
}

#[test]
fn a_missing_permission_or_a_disabled_account_stops_that_student_until_they_connect_again() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    world.connect_google(world.add_student("Bilal Khan", &[&algebra]));
    for (reply, words) in [
        (GoogleError::insufficient_permissions(), "permission is missing"),
        (GoogleError::not_a_calendar_user(), "switched off"),
    ] {
        let fault = Fault::google(reply).parts().account(format!("ok-{asha}"));
        let fault = world.standins.inject(fault);
        for _ in 0..2 {
            world.add_class(&algebra, DAY);
            world.wait_until_idle();
        }
        world.assert_calendars_match_timetable_except(&[asha]);
        assert_eq!(world.standins.fired(fault), 1);
        let shown = world.integration(asha);
        assert_eq!(shown["sync_status"], "error");
        assert!(shown["last_error"].as_str().unwrap().contains(words), "{shown}");

        world.standins.clear_faults();
        world.consent(asha);
        world.assert_in_step();
        assert_eq!(world.google().calendars, 2);
    }
}
