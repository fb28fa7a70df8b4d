//! Workers wait while the database is read-only, and go on by themselves afterwards.

use attendrix_tests::{World, eventually};

use crate::support::{WORKERS, Workers};

fn set_and_reset(target: &str) {
    let world = World::new();
    let class = world.connected_class_of(1);
    world.sql("SET default_transaction_read_only = off");
    world.sql(&format!("ALTER {target} SET default_transaction_read_only = on"));
    world.sql("SELECT pg_reload_conf()");
    WORKERS.iter().for_each(|name| world.terminate_worker(name));
    world.tell(&class.students, "Botany");
    world.sql("UPDATE courses SET course_name = 'Zoology'; SELECT attendrix.fetch_apod()");
    WORKERS.iter().for_each(|name| world.wait_for_reason(name, "read-only"));
    assert!(world.pushes(class.students[0]).is_empty());

    world.sql(&format!("ALTER {target} RESET default_transaction_read_only"));
    world.sql("SELECT pg_reload_conf()");
    eventually("the picture is stored", || world.count("apod") > 0);
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn for_the_server() {
    set_and_reset("SYSTEM");
}

#[test]
fn for_the_database() {
    set_and_reset("DATABASE app");
}

#[test]
fn for_the_role() {
    set_and_reset("ROLE attendrix_worker");
}
