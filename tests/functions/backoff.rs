//! `backoff_vt`.

use crate::plain;

#[test]
fn the_wait_doubles_from_a_minute_to_an_hour_and_never_overflows() {
    let world = plain();
    let wait = |count: Option<i32>| -> Option<i32> {
        world.value_with("SELECT attendrix.backoff_vt($1)", &[&count])
    };
    for (count, seconds) in [(0, 60), (1, 120), (2, 240), (3, 480), (4, 960), (5, 1920)] {
        assert_eq!(wait(Some(count)), Some(seconds));
    }
    for count in [6, 7, 25, 26, 31, 32, 63, 64, 1024, i32::MAX] {
        assert_eq!(wait(Some(count)), Some(3600), "after {count} failures");
    }
    assert_eq!(wait(None), None);
    for count in [-1, i32::MIN] {
        let call = format!("SELECT attendrix.backoff_vt('{count}')");
        world.assert_error(&call, "22023", &format!("must not be negative, but is {count}"));
    }
}
