//! Settings change under a busy worker.

use attendrix_standins::{Effect, Fault};
use attendrix_tests::{World, eventually};

use crate::support::Workers;

#[test]
fn two_hundred_reloads_with_every_thread_busy_and_the_next_request_has_the_new_values() {
    let world = World::builder()
        .set("attendrix.push_concurrency", "4")
        .set("attendrix.request_timeout", "1h")
        .start();
    let class = world.class_of(20);
    let pid = world.wait_for_worker("notify");
    let hang = world.standins.inject(Fault::onesignal(Effect::Hang));
    world.tell(&class.students, "Botany");
    eventually("every thread is busy", || world.standins.fired(hang) == 4);

    for _ in 0..200 {
        world.sql("SELECT pg_reload_conf()");
    }
    world.standins.record_requests(true);
    world.set("attendrix.android_icon", "ic_new");
    world.wait_for_turns("notify", 2);
    world.set("attendrix.push_concurrency", "6");
    eventually("two more threads start", || world.standins.fired(hang) == 6);

    world.standins.clear_faults();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    let requests = world.standins.requests();
    assert_eq!(requests.len(), 16);
    assert!(requests.iter().all(|request| request.body["small_icon"] == "ic_new"));
    assert_eq!(world.worker_pid("notify"), Some(pid));
}
