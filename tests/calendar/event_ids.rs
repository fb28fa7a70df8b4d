//! What becomes of an event's id: 409 and revival, a stuck id, 404, 410 and a stale sequence.

use attendrix_standins::{Effect, Fault, GoogleError, Route};
use chrono::TimeDelta;

use crate::support::{Calendars, DAY, Story, event_id};

#[test]
fn a_restored_class_revives_its_event_even_if_the_ledger_has_forgotten_it() {
    let Story { world, classes, .. } = Story::synced(2);
    for forgotten in [false, true] {
        world.cancel_class(classes[0]);
        world.assert_in_step();
        if forgotten {
            world.sql("DELETE FROM attendrix_impl.calendar_event WHERE content_hash = 0");
        }
        world.restore_class(classes[0]);
        world.assert_in_step();
    }
    let inserts_that_got_409 = world.calls(Route::EventInsert).len() - 2;
    assert_eq!((inserts_that_got_409, world.google().updates, world.google().events), (1, 2, 2));
}

#[test]
fn an_insert_whose_reply_was_lost_is_not_doubled() {
    let Story { world, algebra, .. } = Story::synced(1);
    let lost = [Effect::DropAfter, Effect::RubbishAfter];
    for effect in lost.into_iter().chain([Effect::ReplyAfter(GoogleError::backend_error())]) {
        let fault = world.standins.inject(Fault::google(effect).route(Route::Batch).times(1));
        world.add_class(&algebra, DAY);
        world.assert_in_step();
        assert_eq!(world.standins.fired(fault), 1);
    }
    assert_eq!(world.google().events, 4);
}

#[test]
fn a_class_cancelled_while_its_insert_is_unconfirmed_is_still_removed() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let lost = Fault::google(Effect::DropAfter).route(Route::EventInsert);
    let lost = world.standins.inject(lost);
    let class = world.add_class(&algebra, DAY);
    world.wait_for_fault(lost, 2);
    assert!(world.event(asha, class).is_some());
    world.cancel_class(class);
    world.assert_in_step();
}

#[test]
fn a_stuck_id_gives_way_to_a_new_one_that_is_remembered() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    let (account, class) = (world.google_account(asha), classes[0]);
    let mut stuck = event_id(asha, class);
    for venue in ["Room 2", "Room 3"] {
        account.make_stuck(&stuck);
        world.change_class(class, &format!("venue = '{venue}'"));
        world.wait_until_idle();
        let [event] = &world.events(asha)[..] else { panic!("{:?}", world.events(asha)) };
        assert!(event.id != stuck && event.location.as_deref() == Some(venue), "{event:?}");
        stuck = event.id.clone();
    }
    assert_eq!(world.integration(asha)["sync_status"], "active");

    let before = world.google();
    world.change_class(class, "venue = 'Room 4'");
    world.wait_until_idle();
    assert_eq!(account.event(&stuck).unwrap().location.unwrap(), "Room 4");
    assert_eq!(world.google().requests - before.requests, 1);
    world.cancel_class(class);
    world.assert_in_step();
}

#[test]
fn a_live_event_whose_write_is_forbidden_is_neither_doubled_nor_left_behind() {
    let Story { world, classes, .. } = Story::synced(2);
    for route in [Route::EventUpdate, Route::EventDelete] {
        world.standins.inject(Fault::google(GoogleError::forbidden()).route(route).times(1));
    }
    world.change_class(classes[0], "venue = 'Room 2'");
    world.cancel_class(classes[1]);
    world.assert_in_step();
    assert_eq!(world.standins.counts().faults, 2);
}

#[test]
fn an_event_that_stays_forbidden_is_set_aside_until_the_next_repair() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let fault = Fault::google(GoogleError::forbidden()).route(Route::EventInsert);
    let fault = world.standins.inject(fault);
    world.add_class(&algebra, DAY);
    world.wait_until_idle();
    assert_eq!(world.standins.fired(fault), 6);
    assert_eq!(world.integration(asha)["last_error"], "Google refused 1 of the events.");

    world.standins.clear_faults();
    world.sync_now(asha);
    world.assert_in_step();
    assert!(world.integration(asha)["last_error"].is_null());
}

#[test]
fn deleting_an_event_that_is_already_gone_counts_as_done() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    world.google_account(asha).delete_event(&event_id(asha, classes[0]));
    world.cancel_class(classes[0]);
    world.assert_in_step();
    world.sync_now(asha);
    assert_eq!(world.calls(Route::EventDelete).len(), 1);
}

#[test]
fn a_404_for_an_event_is_not_taken_for_a_lost_calendar() {
    let Story { world, classes, .. } = Story::synced(2);
    let fault = Fault::google(GoogleError::not_found()).route(Route::EventUpdate).times(1);
    let fault = world.standins.inject(fault);
    world.change_class(classes[0], "venue = 'Room 2'");
    world.assert_in_step();
    assert_eq!((world.standins.fired(fault), world.google().calendars), (1, 1));
}

#[test]
fn an_event_that_the_student_moved_is_fetched_for_its_sequence_and_then_written() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    world.standins.google().configure(|options| options.missing_sequence_is_zero = true);
    for _ in 0..2 {
        world.google_account(asha).edit_event(&event_id(asha, classes[0]), |event| {
            event.end += TimeDelta::minutes(5);
        });
    }
    for _ in 0..2 {
        world.move_class(classes[0], 30);
        world.assert_in_step();
    }
    assert_eq!((world.calls(Route::EventGet).len(), world.calls(Route::EventUpdate).len()), (1, 3));
}
