//! With edits going on, each of these ends with every calendar right and every student told once.

use attendrix_sandbox::command::output;
use attendrix_sandbox::source;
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
    hosted.assert_mirrors();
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
        hosted.cable.reconnect();
    });
}

#[test]
fn the_companion_is_stopped_for_a_while() {
    let hosted = Hosted::following();
    survive(&hosted, |edit| {
        hosted.server.stop(Shutdown::Immediate).or_fail();
        edit();
        // Nothing of ours holds the source's WAL back, or stands in the way of its upgrade.
        assert_eq!(hosted.source_count("pg_replication_slots"), 0);
        assert_eq!(hosted.source_count("pg_publication"), 0);
        hosted.server.start().or_fail();
    });
}

#[test]
fn the_source_is_restored_from_its_files_and_gives_out_the_same_transaction_ids_again() {
    let hosted = Hosted::following();
    survive(&hosted, |edit| {
        let backup = hosted.source.server.backup().or_fail();
        for number in 0..50 {
            hosted.at_source(&format!("UPDATE users SET email = 'lost{number}@example.edu'"));
        }
        hosted.settle();
        hosted.cable.cut();
        hosted.source.server.restore(&backup).or_fail();
        edit();
        (0..100).for_each(|_| hosted.at_source("UPDATE messes SET name = name"));
        hosted.cable.reconnect();
    });
}

#[test]
fn the_companion_is_restored_from_its_files_and_skips_nothing_that_it_had_seen_since() {
    let hosted = Hosted::following();
    let backup = hosted.server.backup().or_fail();
    hosted.at_source("UPDATE users SET email = 'new@example.edu'; DELETE FROM mess_menu");
    hosted.settle();
    hosted.server.stop(Shutdown::Immediate).or_fail();
    let cancelled = hosted.cancel_a_class();
    hosted.server.restore(&backup).or_fail();
    hosted.settle();
    hosted.assert_mirrors();
    hosted.assert_told_once(&cancelled);
}

#[test]
fn the_source_shuts_down_and_fails_over_to_its_synchronous_standby() {
    let hosted = Hosted::following();
    let standby = hosted.source.server.standby().or_fail();
    hosted.source.server.set("synchronous_standby_names", "*").or_fail();
    let url = hosted.source.url();
    let both = format!("{},127.0.0.1:{}/app", url.strip_suffix("/app").unwrap(), standby.port());
    hosted.follow_at(&format!("{both}?target_session_attrs=primary"));

    let cancelled = hosted.cancel_a_class();
    let students = hosted.students();
    hosted.source.server.stop(Shutdown::Fast).or_fail();
    standby.promote().or_fail();
    hosted.settle();
    for student in students {
        assert_eq!(hosted.pushes(student).len(), usize::from(cancelled.1.contains(&student)));
    }
    let differing =
        source::differing_mirrors(&mut standby.connect().or_fail(), &mut hosted.new_session());
    assert_eq!(differing.or_fail(), [""; 0]);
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
    for role in ["worker LOGIN", "app", "gateway", "monitor", "writer"] {
        db.batch_execute(&format!("CREATE ROLE attendrix_{role}")).or_fail();
    }
    output(second.psql().arg("--file").arg(dump.or_fail())).or_fail();
    eventually("it knows that it is a copy", || {
        db.query("SELECT FROM attendrix.source WHERE state = 'stopped'", &[]).or_fail().len() == 1
    });
    eventually("its workers send nothing from the dump's timetable", || {
        let waiting = "SELECT FROM attendrix.workers WHERE waiting_for ~ 'yet to reach'";
        db.query(waiting, &[]).or_fail().len() == 3
    });
    db.batch_execute(&format!("{}; {}", first.follow_statement(""), World::STOP_CRON)).or_fail();
    source::wait_until_idle(&mut db, attendrix_sandbox::wait::PATIENCE).or_fail();
    first.assert_told_once(&cancelled);
    first.assert_calendars_on(&mut db, &students[..5]);
}
