//! Many pushes at once: few calls, urgent ones first, and within OneSignal's limits.

use std::time::{Duration, Instant};

use attendrix_standins::{Effect, Fault, OneSignal};
use attendrix_tests::{World, eventually};

use crate::support::{Pushing, assert_says};

#[test]
fn five_thousand_students_with_the_same_text_take_three_calls() {
    let world = World::new().with_own_types();
    let students = world.add_crowd(5000);
    for (rate, kind) in [("0", "news"), ("150", "news"), ("150", "alarm")] {
        world.set("attendrix.push_rate", rate);
        world.standins.onesignal().forget();
        world.announce(&students, kind, &format!("{kind} at {rate} a second"));
        world.wait_until_idle();
        let calls = world.standins.onesignal().calls();
        let mut sizes = Vec::from_iter(calls.iter().map(|call| call.recipients.len()));
        sizes.sort();
        assert_eq!(sizes, [1000, 2000, 2000], "{kind} at {rate} a second");
        assert!(students.iter().all(|student| world.pushes(*student).len() == 1));
    }
}

#[test]
fn a_cancellation_goes_ahead_of_50_000_bulk_pushes_while_google_hangs() {
    let world = World::builder().set("attendrix.push_rate", "150").start().with_own_types();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let (first, second) = (world.add_class(&algebra, 600), world.add_class(&algebra, 900));
    let google = world.standins.inject(Fault::google(Effect::Hang));
    world.connect_google(asha);
    eventually("Google hangs", || world.standins.fired(google) > 0);

    // A name in each makes them 50,000 calls, or several minutes' worth.
    world.add_crowd(5000);
    world.pause_pushes();
    world.sql(
        "UPDATE attendrix.notification_templates SET title = '{{ first_name }}';
         SELECT attendrix.notify(array_agg(id), 'news', jsonb_build_object('text', n), n::text)
         FROM users, generate_series(1, 10) n WHERE full_name LIKE 'Student%' GROUP BY n, hashtext(email) % 300",
    );
    world.cancel_class(first);
    world.resume_pushes();
    eventually("the bulk is leaving", || world.standins.counts().onesignal.deliveries > 50);
    let calls = world.standins.onesignal().calls();
    // Calls that are handed to their threads together may overtake each other.
    assert!(calls[..20].contains(&world.only(asha, "class_cancelled")));

    world.cancel_class(second);
    eventually("the second cancellation has come", || world.pushes(asha).len() == 2);
    assert_eq!(world.count("attendrix.notification_log WHERE notification_type = 'news'"), 50_000);
    assert!(world.count("attendrix.notification_log WHERE outcome = 'pending'") > 40_000);
    assert!(world.events(asha).is_empty());
}

#[test]
fn a_backlog_drains_no_faster_than_the_rate_limit() {
    let world = World::builder().set("attendrix.push_rate", "40").start();
    let students = world.add_crowd(120);
    let began = Instant::now();
    world.announce(&students, "summary_ready", "Each has a name in it");
    world.wait_until_idle();
    assert_eq!(world.standins.counts().onesignal.calls, 120);
    assert!(began.elapsed() >= Duration::from_secs(3), "{:?}", began.elapsed());
}

#[test]
fn the_cap_holds_bulk_at_six_keeps_three_for_urgent_pushes_and_outlives_the_worker() {
    let world = World::builder().set("attendrix.push_cap", "9").start().with_own_types();
    let [asha, ravi] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[]));
    (0..10).for_each(|n| world.announce(&[asha], "news", &format!("News {n}")));
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 6);
    world.assert_fate(asha, "news", "held: held: capped");

    world.terminate_worker("notify");
    world.sql("UPDATE attendrix.notification_types SET lifetime = '10 minutes' WHERE urgent");
    (0..5).for_each(|n| world.announce(&[asha, ravi], "alarm", &format!("Alarm {n}")));
    world.wait_until_idle();
    assert_eq!((world.pushes(asha).len(), world.pushes(ravi).len()), (9, 5));
    world.assert_fate(asha, "alarm", "capped: capped: the student has had too many pushes");

    age_by_twenty_minutes(&world);
    world.hurry("news");
    world.wait_until_idle();
    assert_eq!(world.got(asha, "news").len(), 10);
}

#[test]
fn pushes_that_were_tried_during_a_long_outage_do_not_all_arrive_at_its_end() {
    let world = World::builder().set("attendrix.push_cap", "3").start().with_own_types();
    let asha = world.add_student("Asha Nair", &[]);
    world
        .standins
        .inject(Fault::onesignal(OneSignal::error(503, "Service temporarily unavailable")));
    let sending = "attendrix.notification_log WHERE outcome = 'sending'";
    (0..3).for_each(|n| world.announce(&[asha], "alarm", &format!("Early {n}")));
    eventually("three have been tried", || world.count(sending) == 3);

    world.pause_pushes();
    age_by_twenty_minutes(&world);
    (0..3).for_each(|n| world.announce(&[asha], "alarm", &format!("Late {n}")));
    world.standins.clear_faults();
    world.resume_pushes();
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 3);
    assert_eq!(world.count("attendrix.notification_log WHERE outcome = 'held'"), 3);
}

/// Moves what has happened into the past, for a new worker to find.
fn age_by_twenty_minutes(world: &World) {
    eventually("no call is under way", || {
        world.count("attendrix_impl.push_call WHERE claimed") == 0
    });
    world.sql(
        "UPDATE attendrix.notification_log SET decided_at = decided_at - interval '20 minutes';
         UPDATE attendrix_impl.push_call SET tried_at = tried_at - interval '20 minutes'",
    );
    world.terminate_worker("notify");
}

#[test]
fn a_lone_cancellation_overtakes_a_flood_of_digests_among_them_its_students_own() {
    let world = World::builder().set("attendrix.push_rate", "20").start();
    let (algebra, botany) = (world.add_course("Algebra"), world.add_course("Botany"));
    world.add_crowd(1200);
    world.sql(&format!("UPDATE users SET enrolled_courses = '[\"{}\"]'", algebra.id));
    let asha = world.add_student("Asha Nair", &[&algebra, &botany]);
    let outing = world.add_class(&botany, 3000);
    for day in 1..=2 {
        world.add_class(&algebra, day * 1440);
    }

    world.wait_until_idle();

    // A minute's worth of calls, in which Asha's is the last.
    world.pause_pushes();
    world.sql(&format!("UPDATE classes SET venue = 'Annexe' WHERE course_id = '{}'", algebra.id));
    eventually("it is published", || {
        world.count("attendrix_impl.revision WHERE verb = 'moved'") == 2
    });
    world.sql(&format!(
        "SELECT attendrix_impl.log_news();
         UPDATE attendrix.notification_log SET due_at = now() WHERE user_id = '{asha}'"
    ));
    world.resume_pushes();
    eventually("digests are leaving", || world.standins.counts().onesignal.deliveries > 0);

    world.cancel_class(outing);
    eventually("Asha is told", || !world.pushes(asha).is_empty());
    assert_says(&world.pushes(asha)[0], &["Botany", "1 cancelled"]);
    assert!(world.count("attendrix.notification_log WHERE outcome = 'pending'") > 600);
}
