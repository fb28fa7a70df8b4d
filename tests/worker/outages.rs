//! Waiting is not failing.

use attendrix_standins::{Effect, Fault, GoogleError, OneSignal, Reply};
use attendrix_tests::{OrFail, World, eventually};

use crate::support::Workers;

fn impatient() -> World {
    World::builder().set("attendrix.max_backoff", "10ms").set("attendrix.max_wait", "20ms").start()
}

#[test]
fn a_job_that_meets_a_held_lease_twenty_times_then_succeeds() {
    let world = impatient();
    let class = world.connected_class_of(2);
    let (asha, ben) = (class.students[0], class.students[1]);
    let lease = format!("SELECT attendrix.acquire_gcal_user_sync_lease('{asha}', 'other', 3600)");
    assert!(world.value::<bool>(&lease));

    world.cancel_class(class.id);
    eventually("it has yielded 20 times, and the other student is done", || {
        world.count("attendrix_impl.job WHERE runs > 20") == 1 && world.events(ben).is_empty()
    });
    assert_eq!((world.events(asha).len(), world.attempts_spent()), (1, 0));

    world.sql(&format!("SELECT attendrix.release_gcal_user_sync_lease('{asha}', 'other')"));
    world.wait_until_idle();
    world.assert_calendars_match_timetable();
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn no_kind_of_outage_spends_an_attempt_however_long_it_lasts() {
    let world = impatient();
    let class = world.connected_class_of(2);
    let page = || Reply::new(502, "<html>Bad gateway</html>");
    let outages: [(&str, Effect, Effect); 6] = [
        ("Unavailable", OneSignal::error(503, "").into(), GoogleError::unavailable().into()),
        ("Broken", OneSignal::error(500, "").into(), GoogleError::backend_error().into()),
        ("Gateway", page().into(), page().into()),
        ("Unreachable", Effect::DropBefore, Effect::DropBefore),
        ("Garbled", Effect::RubbishBefore, Effect::RubbishBefore),
        (
            "Limited",
            OneSignal::too_many_requests(0).into(),
            GoogleError::project_quota_spent().into(),
        ),
    ];
    for (name, at_onesignal, at_google) in outages {
        let faults = [Fault::onesignal(at_onesignal), Fault::google(at_google)];
        let faults = faults.map(|fault| world.standins.inject(fault));
        world.tell(&class.students, name);
        world.sql("UPDATE courses SET course_name = md5(course_name)");
        eventually(&format!("{name}: each was tried far more than five times"), || {
            faults.iter().all(|&fault| world.standins.fired(fault) >= 20)
        });
        assert_eq!(world.attempts_spent(), 0, "{name}");

        world.standins.clear_faults();
        world.wait_until_idle();
        world.assert_told_once(&class.students, name);
        world.assert_calendars_match_timetable();
    }
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_wrong_key_spends_no_attempt_and_the_right_one_ends_the_wait() {
    let world = impatient();
    let class = world.class_of(2);
    let secrets = world.secrets().or_fail();
    let keys = ["ONESIGNAL_API_KEY", "GOOGLE_CLIENT_SECRET"];
    keys.iter().for_each(|key| world.set_secret(key, Some("mistyped")).or_fail());
    world.wait_for_turns("notify", 2);
    world.wait_for_turns("calendar", 2);
    world.connect_everyone();
    world.tell(&class.students, "Botany");
    eventually("each was refused far more than five times", || {
        let counts = world.standins.counts();
        counts.onesignal.calls >= 20 && counts.google.requests >= 20
    });
    assert_eq!(world.attempts_spent(), 0);

    keys.iter().for_each(|&key| world.set_secret(key, Some(&secrets[key])).or_fail());
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}

#[test]
fn an_outage_opens_that_providers_breaker_which_probes_and_closes_by_itself() {
    let world = World::builder().set("attendrix.push_concurrency", "2").start();
    let class = world.class_of(80);
    let breaker = |provider: &str| -> String {
        world.value(&format!(
            "SELECT breaker FROM attendrix.providers WHERE provider = '{provider}'"
        ))
    };
    let outage = world.standins.inject(Fault::onesignal(OneSignal::error(503, "Unavailable")));
    world.tell(&class.students, "Botany");
    eventually("the breaker opens", || breaker("onesignal") == "open");

    world.connect_google(class.students[0]);
    eventually("calendars carry on", || world.events(class.students[0]).len() == 1);
    assert_eq!(breaker("google"), "closed");
    let (before, since) = (world.standins.fired(outage), std::time::Instant::now());
    eventually("it probes", || world.standins.fired(outage) >= before + 3);
    // Two calls may have been under way, and probes are at least half a second apart.
    let probes = world.standins.fired(outage) - before;
    assert!(probes <= 3 + since.elapsed().as_millis() as u64 / 500, "{probes} probes");

    world.standins.clear_faults();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    eventually("the breaker closes", || breaker("onesignal") == "closed");
    assert_eq!(world.server_log().matches("holds back calls to onesignal").count(), 1);
}
