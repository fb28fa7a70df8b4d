//! Replacing the key that refresh tokens are encrypted with.

use attendrix_tests::{OrFail, World, eventually};
use data_encoding::BASE64;

use crate::support::{Calendars, Story};

const KEY: &str = "TOKEN_ENCRYPTION_KEY";
const OLD_KEY: &str = "TOKEN_ENCRYPTION_KEY_OLD";

/// How many tokens were rotated, and how many could not be read.
fn rotate(world: &World) -> (i64, i64) {
    let row = &world.rows("SELECT rotated, unreadable FROM attendrix.rotate_token_key()", &[])[0];
    (row.get(0), row.get(1))
}

#[test]
fn calendars_are_kept_in_step_through_every_stage_of_a_rotation() {
    let Story { world, algebra, classes, .. } = Story::synced(1);
    let still_syncs = || {
        world.move_class(classes[0], 5);
        world.assert_in_step();
    };
    world.set_secret(OLD_KEY, Some(&world.secrets().or_fail()[KEY])).or_fail();
    world.set_secret(KEY, Some(&BASE64.encode(&[7; 32]))).or_fail();
    world.connect_google(world.add_student("Bilal Khan", &[&algebra]));
    still_syncs();
    assert_eq!([rotate(&world), rotate(&world)], [(1, 0), (0, 0)]);
    still_syncs();
    world.set_secret(OLD_KEY, None).or_fail();
    // A new worker has no access token, and has never seen the old key.
    world.terminate_worker("calendar");
    still_syncs();
}

#[test]
fn a_key_that_was_replaced_too_soon_loses_nothing() {
    let Story { world, algebra, asha, classes } = Story::synced(2);
    let bilal = world.add_student("Bilal Khan", &[&algebra]);
    world.connect_google(bilal);
    world.assert_in_step();
    world.sql("SELECT attendrix.pause('gcal_sync_queue')");
    world.rows("SELECT attendrix.disconnect_google($1)", &[&bilal]);
    let old = world.secrets().or_fail()[KEY].clone();
    world.set_secret(KEY, Some(&BASE64.encode(&[7; 32]))).or_fail();
    assert_eq!(rotate(&world), (0, 1));

    world.terminate_worker("calendar");
    world.cancel_class(classes[0]);
    world.sql("SELECT attendrix.resume()");
    eventually("both students wait, with the reason", || {
        world.count(&format!("attendrix.jobs WHERE last_error LIKE '%{OLD_KEY}%'")) == 2
    });
    assert_eq!(world.integration(asha)["sync_status"], "active");

    world.set_secret(OLD_KEY, Some(&old)).or_fail();
    assert_eq!(rotate(&world), (1, 0));
    world.wait_until_idle();
    world.assert_calendars_match_timetable_except(&[bilal]);
    assert!(world.google_account(bilal).is_revoked());
}
