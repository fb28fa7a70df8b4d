//! `acquire_gcal_user_sync_lease` and `release_gcal_user_sync_lease`.

use attendrix_tests::{World, eventually};
use uuid::Uuid;

use crate::plain;

const ASHA: Uuid = Uuid::from_u128(1);
const RAVI: Uuid = Uuid::from_u128(2);

fn acquiring(student: Uuid, worker: &str) -> String {
    format!("SELECT attendrix.acquire_gcal_user_sync_lease('{student}', '{worker}')")
}

fn acquire(world: &World, student: Uuid, worker: &str) -> bool {
    world.value(&acquiring(student, worker))
}

fn release(world: &World, student: Uuid, worker: &str) -> bool {
    world.value_with("SELECT attendrix.release_gcal_user_sync_lease($1, $2)", &[&student, &worker])
}

#[test]
fn only_the_holder_renews_or_releases_and_an_expired_lease_changes_hands() {
    let world = plain();
    assert!(!release(&world, ASHA, "a"));
    assert!(acquire(&world, ASHA, "a"));
    assert!(!acquire(&world, ASHA, "b"));
    assert!(acquire(&world, RAVI, "b"));
    assert!(!release(&world, ASHA, "b"));
    assert!(acquire(&world, ASHA, "a"));
    assert!(release(&world, ASHA, "a"));
    assert!(!release(&world, ASHA, "a"));

    world.sql("BEGIN");
    assert!(acquire(&world, ASHA, "a"));
    assert!(world.value::<bool>(&format!(
        "SELECT expires_at - interval '45 seconds' BETWEEN now() AND clock_timestamp()
         FROM attendrix.gcal_user_sync_leases WHERE user_id = '{ASHA}'"
    )));
    world.sql("COMMIT");

    world.sql(&format!("SELECT attendrix.acquire_gcal_user_sync_lease('{ASHA}', 'a', 1)"));
    eventually("the lease has run out", || acquire(&world, ASHA, "b"));
    assert!(!release(&world, ASHA, "a"));
    assert!(!acquire(&world, ASHA, "a"));
    assert!(release(&world, ASHA, "b"));
}

#[test]
fn a_lease_in_an_open_transaction_is_refused_without_waiting_for_it() {
    let world = plain();
    // Waiting for the other session would end here, as an error.
    world.sql("SET statement_timeout = '20s'");
    let mut other = world.new_session();
    other.batch_execute(&format!("BEGIN; {}", acquiring(ASHA, "a"))).unwrap();
    assert!(!acquire(&world, ASHA, "b"));
    assert!(!release(&world, ASHA, "b"));
    assert!(acquire(&world, RAVI, "b"));
    other.batch_execute("ROLLBACK").unwrap();
    assert!(acquire(&world, ASHA, "b"));

    // A refused caller whose transaction stays open is not in the holder's way.
    other.batch_execute("BEGIN").unwrap();
    assert!(!other.query_one(&acquiring(ASHA, "a"), &[]).unwrap().get::<_, bool>(0));
    assert!(acquire(&world, ASHA, "b"));
    assert!(release(&world, ASHA, "b"));
    other.batch_execute("COMMIT").unwrap();

    // Nor does a snapshot from before the lease was taken give a second holder.
    other.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").unwrap();
    assert!(acquire(&world, ASHA, "b"));
    assert!(!other.query_one(&acquiring(ASHA, "a"), &[]).unwrap().get::<_, bool>(0));
}

#[test]
fn of_eight_workers_that_race_for_a_lease_one_wins() {
    let world = plain();
    let won: Vec<i64> = std::thread::scope(|scope| {
        let racers = Vec::from_iter((0..8).map(|worker| {
            let mut session = world.new_session();
            scope.spawn(move || {
                let wins = (0..30).filter(|student| {
                    let call = acquiring(Uuid::from_u128(*student as u128), &worker.to_string());
                    session.query_one(&call, &[]).unwrap().get(0)
                });
                wins.collect::<Vec<i64>>()
            })
        }));
        let mut won: Vec<_> = racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect();
        won.sort();
        won
    });
    assert_eq!(won, Vec::from_iter(0..30));
}

#[test]
fn a_missing_name_or_a_senseless_lifetime_is_an_error() {
    let world = plain();
    for (arguments, sqlstate, words) in [
        ("NULL, 'a'", "22004", "user_id"),
        ("gen_random_uuid(), NULL", "22004", "worker_id"),
        ("gen_random_uuid(), ''", "22004", "worker_id"),
        ("gen_random_uuid(), 'a', 0", "22023", "ttl_seconds must be positive, but is 0"),
        ("gen_random_uuid(), 'a', -5", "22023", "ttl_seconds"),
        ("gen_random_uuid(), 'a', NULL", "22023", "ttl_seconds"),
    ] {
        let call = format!("SELECT attendrix.acquire_gcal_user_sync_lease({arguments})");
        world.assert_error(&call, sqlstate, words);
    }
    let longest =
        format!("SELECT attendrix.acquire_gcal_user_sync_lease('{ASHA}', 'a', 2147483647)");
    assert!(world.value::<bool>(&longest));
    let nameless = format!("SELECT attendrix.release_gcal_user_sync_lease('{ASHA}', NULL)");
    assert!(!world.value::<bool>(&nameless));
}
