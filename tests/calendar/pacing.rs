//! Google's quotas, and who gets them first.

use std::collections::HashMap;
use std::time::SystemTime;

use attendrix_standins::Route;
use attendrix_tests::World;
use chrono::{DateTime, Utc};

use crate::support::{Calendars, DAY, Story};

/// No call may arrive before the quota has had time to cover it. A slow machine only makes calls
/// later, so it cannot fail this.
#[track_caller]
fn assert_paced(world: &World, began: SystemTime, per_minute: f64, burst: usize) {
    for (sent, call) in world.calls(Route::EventInsert).iter().enumerate() {
        let minutes = call.arrived.duration_since(began).unwrap().as_secs_f64() / 60.0;
        assert!(sent as f64 <= burst as f64 + minutes * per_minute, "{sent} in {minutes} minutes");
    }
}

#[test]
fn all_students_together_stay_under_the_projects_quota() {
    let Story { world, algebra, .. } = Story::unconnected(100);
    world.add_students(9, &[&algebra]);
    world.set("attendrix.google_quota", "10000");
    world.standins.google().configure(|options| options.project_quota = Some(10_000));
    let began = SystemTime::now();
    world.connect_everyone();
    world.assert_in_step();
    assert_eq!((world.google().events, world.google().over_quota), (1000, 0));
    assert_paced(&world, began, 10_000.0, 200);
}

#[test]
fn one_student_stays_under_their_own() {
    let Story { world, asha, .. } = Story::unconnected(160);
    world.set("attendrix.google_user_quota", "2000");
    let began = SystemTime::now();
    world.connect_google(asha);
    world.assert_in_step();
    assert_paced(&world, began, 2000.0, 50);
}

#[test]
fn a_quota_lower_than_the_settings_say_only_slows_the_sync() {
    let Story { world, algebra, .. } = Story::unconnected(60);
    world.add_students(2, &[&algebra]);
    world.standins.google().configure(|options| {
        (options.project_quota, options.user_quota) = (Some(70), Some(30));
        options.quota_window = Some(std::time::Duration::from_secs(2));
    });
    world.connect_everyone();
    world.assert_in_step();
    assert!(world.google().over_quota > 0);
    assert_eq!((world.google().writes, world.count("attendrix.dead_letters")), (180, 0));
}

#[test]
fn everyones_first_week_comes_first_and_then_whatever_is_soonest() {
    let world = World::builder().set("attendrix.calendar_concurrency", "1").start();
    // The student who connects first has the latest classes.
    for days_apart in [3, 2, 1] {
        let course = world.add_course(&format!("Every {days_apart} days"));
        world.add_student("Asha Nair", &[&course]);
        for n in 0..120 {
            world.add_class(&course, DAY + n * days_apart * DAY);
        }
    }
    world.wait_until_idle();
    world.standins.record_requests(true);
    world.connect_everyone();
    world.assert_in_step();

    let mut batches: Vec<(String, Vec<DateTime<Utc>>)> = Vec::new();
    for call in world.standins.requests() {
        match (call.route, batches.last_mut()) {
            (Route::Batch, _) => batches.push(Default::default()),
            (Route::EventInsert, Some((calendar, starts))) => {
                *calendar = call.path;
                starts.push(call.body["start"]["dateTime"].as_str().unwrap().parse().unwrap());
            }
            _ => {}
        }
    }
    let (first, rest) = batches.split_at(3);
    let first: HashMap<_, _> = first.iter().cloned().collect();
    let mut sizes: Vec<_> = first.values().map(Vec::len).collect();
    sizes.sort();
    // The class exactly a week after the first was added a moment later, so it is in the second.
    assert_eq!(sizes, [3, 4, 7]);
    assert!(rest.len() == 9 && rest.iter().map(|(_, starts)| starts.iter().min()).is_sorted());
}
