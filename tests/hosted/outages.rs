//! With edits going on, each of these ends with every calendar right and every student told once.

use attendrix_sandbox::command::output;
use attendrix_tests::{OrFail, Shutdown, World, eventually};

use crate::support::{Hosted, companion};

/// `outage` has a class cancelled in its midst.
fn survive(hosted: &Hosted, outage: impl FnOnce(&mut dyn FnMut())) {
    let students = hosted.students();
    hosted.connect(&students);
    let mut cancelled = None;
    outage(&mut || cancelled = Some(hosted.cancel_a_class()));
    hosted.settle();
    hosted.assert_told_once(&cancelled.unwrap());

    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.assert_calendars(&students);
    assert_eq!(hosted.count("attendrix.calendars WHERE status = 'active'"), students.len() as i64);
    assert_eq!(hosted.source_count("pg_replication_slots"), 1);
    eventually("doctor() is content", || hosted.complaints().is_empty());
}

#[test]
fn the_source_restarts() {
    let hosted = Hosted::following();
    survive(&hosted, |edit| {
        edit();
        hosted.source.server.restart(Shutdown::Immediate).or_fail();
    });
}

#[test]
fn the_link_is_cut() {
    let hosted = Hosted::following();
    survive(&hosted, |edit| {
        hosted.cable.cut();
        edit();
        hosted.wait_for_state("unreachable");
        assert_eq!(hosted.count("attendrix.source WHERE lag_seconds > 5"), 1);
        // The worker that waits for the source stops at once all the same.
        hosted.terminate_worker("source");
        hosted.cable.mend();
    });
}

#[test]
fn the_companion_is_stopped_for_a_while() {
    let hosted = Hosted::following();
    survive(&hosted, |edit| {
        hosted.server.stop(Shutdown::Immediate).or_fail();
        edit();
        hosted.server.start().or_fail();
    });
}

#[test]
fn the_slot_is_dropped_and_nobody_is_erased_during_the_fresh_copy() {
    let hosted = Hosted::following();
    let copy = hosted.copy_id();
    survive(&hosted, |edit| {
        hosted.server.stop(Shutdown::Fast).or_fail();
        eventually("the slot is dropped", || hosted.source.drop_slot().or_fail());
        edit();
        // A slot waits for open transactions, which keeps the mirrors empty.
        let mut open = hosted.app();
        open.batch_execute("BEGIN; UPDATE users SET amplix_balance = 1").or_fail();
        hosted.server.start().or_fail();
        eventually("the mirrors are empty", || hosted.count("users") == 0);

        hosted
            .sql("SELECT attendrix.sweep(); SELECT attendrix.setup(); SELECT attendrix.metrics()");
        hosted.assert_error("SELECT attendrix.erase_missing_students()", "55000", "being copied");
        hosted.assert_error("TABLE attendrix_app.students", "55000", "being copied");
        eventually("the workers wait", || {
            hosted.count("attendrix.workers WHERE waiting_for ~ 'being copied'") == 3
        });
        assert_eq!(hosted.count("attendrix.doctor() WHERE detail ~ 'could not be examined'"), 0);
        assert_eq!(hosted.count("attendrix_impl.missing_student"), 0);
        open.batch_execute("COMMIT").or_fail();
    });
    assert_ne!(hosted.copy_id(), copy);
}

#[test]
fn the_source_gives_up_the_slot_for_its_size() {
    let hosted = Hosted::following();
    hosted.source.server.set("max_slot_wal_keep_size", "0").or_fail();
    survive(&hosted, |edit| {
        hosted.server.stop(Shutdown::Fast).or_fail();
        edit();
        let mut admin = hosted.source.server.connect().or_fail();
        eventually("the slot is lost", || {
            admin.batch_execute("SELECT pg_switch_wal(); CHECKPOINT").or_fail();
            hosted.source_count("pg_replication_slots WHERE wal_status = 'lost'") == 1
        });
        hosted.source.server.set("max_slot_wal_keep_size", "1GB").or_fail();
        hosted.server.start().or_fail();
    });
}

#[test]
fn a_companion_is_restored_from_its_dump() {
    let first = Hosted::with_example(companion());
    first.follow();
    let students = first.students();
    first.connect(&students[..5]);
    let dump = first.write_file("dump.sql", &output(&mut first.server.pg_dump()).or_fail());
    first.server.stop(Shutdown::Fast).or_fail();
    let cancelled = first.cancel_a_class();

    let second = first.another_server().or_fail();
    let mut db = second.connect().or_fail();
    for role in ["worker LOGIN", "app", "gateway", "monitor"] {
        db.batch_execute(&format!("CREATE ROLE attendrix_{role}")).or_fail();
    }
    output(second.psql().arg("--file").arg(dump.or_fail())).or_fail();
    let state: String = db.query_one("SELECT state FROM attendrix.source", &[]).or_fail().get(0);
    assert_eq!(state, "stopped");
    eventually("its workers send nothing from the dump's timetable", || {
        let waiting = "SELECT FROM attendrix.workers WHERE waiting_for ~ 'subscription is stopped'";
        db.query(waiting, &[]).or_fail().len() == 3
    });
    db.batch_execute(&format!("{}; {}", first.follow_statement(""), World::STOP_CRON)).or_fail();
    attendrix_sandbox::source::wait_until_idle(&mut db, attendrix_sandbox::wait::PATIENCE)
        .or_fail();
    first.assert_told_once(&cancelled);
    first.assert_calendars_on(&mut db, &students[..5]);
    assert_eq!(first.source_count("pg_replication_slots"), 1);
}
