//! Work that was under way at a crash is retried apart, and only a crash while alone counts.

use std::process::Command;

use attendrix_tests::{OrFail, World, command, eventually};

use crate::support::Workers;

/// Kills a worker of this world's server, as the kernel does when memory runs out.
fn crash(world: &World) {
    world.expect_crash();
    let starts = || world.server_log().matches("ready to accept connections").count();
    let (before, pid) = (starts(), world.wait_for_worker("notify"));
    command::run(Command::new("sh").args(["-c", &format!("kill -KILL {pid}")])).or_fail();
    eventually("the server has recovered", || starts() > before);
}

/// Crashes the server, and waits until each worker is trying one piece of work again.
fn crash_and_see_one_retry_each(world: &World) {
    let before = world.standins.counts();
    crash(world);
    let since = || {
        let now = world.standins.counts();
        let batches = now.google.batch_requests - before.google.batch_requests;
        (now.onesignal.calls - before.onesignal.calls, batches)
    };
    eventually("the retries begin", || since().0 > 0 && since().1 > 0);
    world.wait_for_turns("notify", 2);
    world.wait_for_turns("calendar", 2);
    assert_eq!(since(), (1, 1));
}

#[test]
fn after_a_crash_each_call_is_retried_alone_and_none_is_blamed() {
    let world = World::builder().set("attendrix.max_attempts", "1").start();
    let class = world.connected_class_of(3);
    world.hang_calls(&class, "Botany");

    crash_and_see_one_retry_each(&world);
    assert_eq!((world.suspects(), world.attempts_spent()), (6, 0));

    world.standins.clear_faults();
    world.tell(&class.students, "Chemistry");
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_told_once(&class.students, "Chemistry");
    world.assert_calendars_match_timetable();
}

#[test]
fn work_that_is_alone_at_a_crash_spends_an_attempt_and_is_given_up_in_the_end() {
    let world = World::builder().set("attendrix.max_attempts", "2").start();
    let class = world.connected_class_of(1);
    world.hang_calls(&class, "Botany");

    for spent in [0, 2] {
        crash_and_see_one_retry_each(&world);
        assert_eq!(world.attempts_spent(), spent);
    }
    crash(&world);
    let dead = "attendrix.dead_letters WHERE attempts = 2 AND reason ~ 'crashed while this work ran alone'";
    eventually("the push and the sync are given up", || world.count(dead) == 2);

    world.standins.clear_faults();
    world.cancel_class(class.id);
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
}
