//! A calendar that is gone, or only seems so.

use attendrix_standins::{Effect, Fault, GoogleError, Route};

use crate::support::{Calendars, DAY, Story};

#[test]
fn a_deleted_calendar_is_made_again_whatever_finds_it_out() {
    let Story { world, algebra, asha, classes } = Story::synced(4);
    world.sql("UPDATE user_google_integrations SET calendar_color_id = '7'");
    world.assert_in_step();
    let account = world.google_account(asha);
    for (round, answers_403) in [false, true].into_iter().enumerate() {
        world.standins.google().configure(|options| options.deleted_calendar_403 = answers_403);
        let occasions: [&dyn Fn(); 4] = [
            &|| world.move_class(classes[3], 5),
            &|| world.cancel_class(classes[round]),
            &|| _ = world.add_class(&algebra, DAY),
            &|| world.sync_now(asha),
        ];
        for occasion in occasions {
            account.delete_calendar(&account.calendars()[0].id);
            occasion();
            world.assert_in_step();
            let [calendar] = &account.calendars()[..] else { panic!("not one calendar") };
            assert_eq!(calendar.color.as_deref(), Some("7"));
            assert_eq!(world.integration(asha)["calendar_id"], calendar.id);
        }
    }
}

#[test]
fn a_calendar_that_only_seemed_gone_is_kept() {
    let Story { world, asha, classes, .. } = Story::synced(2);
    let missing = Fault::google(GoogleError::not_found()).route(Route::EventList).times(1);
    let missing = world.standins.inject(missing);
    world.sync_now(asha);
    assert_eq!(world.standins.fired(missing), 1);

    // For a while the account is refused everything, a new calendar included.
    let calls = [Route::EventUpdate, Route::EventList, Route::CalendarInsert];
    let [.., creation] = calls
        .map(|route| world.standins.inject(Fault::google(GoogleError::forbidden()).route(route)));
    world.set("attendrix.max_attempts", "100");
    world.move_class(classes[0], 5);
    world.wait_for_fault(creation, 1);
    world.standins.clear_faults();
    world.assert_in_step();
    assert_eq!((world.google().calendars, world.google().writes), (1, 3));
}

#[test]
fn a_calendar_that_a_new_grant_cannot_reach_is_replaced() {
    let Story { world, asha, .. } = Story::synced(2);
    world.standins.google().configure(|options| options.calendar_lost_after_reconsent = true);
    let account = world.google_account(asha);
    account.revoke();
    world.consent(asha);
    world.wait_until_idle();
    let current = &account.calendars()[1].id;
    assert_eq!(world.integration(asha)["calendar_id"], *current);
    assert_eq!(account.events_in(current).len(), 2);
}

#[test]
fn a_lost_reply_to_the_creation_leaves_an_empty_calendar_and_no_double_event() {
    let Story { world, asha, .. } = Story::unconnected(2);
    world.standins.inject(Fault::google(Effect::DropAfter).route(Route::CalendarInsert).times(1));
    world.connect_google(asha);
    world.assert_in_step();
    assert_eq!((world.google().calendars, world.google().events), (2, 2));
}
