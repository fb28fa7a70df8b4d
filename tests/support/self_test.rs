//! The checks that other tests lean on can fail, and the servers do what they are told.

use attendrix_standins::Event;
use attendrix_tests::{OrFail, Shutdown, World, command, eventually, oracle};
use chrono::Utc;

#[test]
fn the_oracle_notices_a_missing_a_wrong_and_a_stray_event() {
    let world = World::builder().not_preloaded().start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 90);
    world.add_lab(&algebra, "another group", 200);
    world.add_class(&algebra, -200);
    let only_difference = || {
        let differences = world.calendar_differences(asha);
        assert_eq!(differences.len(), 1, "{differences:?}");
        differences[0].clone()
    };
    assert!(only_difference().contains("lacks"));

    let time =
        |column| world.value(&format!("SELECT {column} FROM classes WHERE class_id = '{class}'"));
    let id = oracle::event_id(asha, class);
    let mut event = Event::new(&id, "Algebra", time("scheduled_start"), time("scheduled_end"));
    event.location = Some("Room 1".to_owned());
    world.google_account(asha).seed_calendar("timetable", &[event]);
    assert_eq!(world.calendar_differences(asha), [""; 0]);

    world.move_class(class, 30);
    assert!(only_difference().contains("instead of"));
    world.cancel_class(class);
    assert!(only_difference().contains("should not have"));
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn the_oracle_counts_the_known_events_of_the_real_semester() {
    let world = World::builder().not_preloaded().start_on_semester();
    let mut db = world.new_session();
    let students = oracle::students(&mut db).or_fail();
    let timetable = oracle::timetable(&mut db, &students, Utc::now()).or_fail();
    assert_eq!(timetable.values().map(|classes| classes.len()).sum::<usize>(), 195_834);
}

#[test]
fn every_example_student_has_classes_and_all_are_in_the_future() {
    let world = World::builder().not_preloaded().with_example_timetable().start();
    let mut db = world.new_session();
    let students = oracle::students(&mut db).or_fail();
    assert_eq!(oracle::timetable(&mut db, &students, Utc::now()).or_fail().len(), 40);
    assert_eq!(world.count("classes WHERE scheduled_start <= now()"), 0);
}

#[test]
#[should_panic(expected = "crash: ")]
fn a_crashed_backend_fails_the_test() {
    let world = World::builder().not_preloaded().empty_database().start();
    let pid: i32 = world.value("SELECT pg_backend_pid()");
    let kill = format!("kill -KILL {pid}");
    command::run(std::process::Command::new("sh").args(["-c", &kill])).or_fail();
    eventually("the server notices", || !world.server.crashes().is_empty());
}

#[test]
fn rows_and_settings_survive_a_restart_and_a_promotion() {
    let world = World::builder().not_preloaded().empty_database().start();
    world.sql("CREATE EXTENSION pgmq; SELECT pgmq.create('notes'); SELECT pgmq.send('notes', '1')");
    world.set("work_mem", "7MB");
    assert_eq!(world.value::<String>("SHOW work_mem"), "7MB");
    assert!(world.server.set("work_mem", "plenty").is_err());

    world.server.restart(Shutdown::Immediate).or_fail();
    assert_eq!(world.value::<String>("SHOW work_mem"), "7MB");

    let standby = world.server.standby().or_fail();
    world.sql("SELECT pgmq.send('notes', '2')");
    standby.catch_up_with(&world.server).or_fail();
    world.server.stop(Shutdown::Fast).or_fail();
    standby.promote().or_fail();
    let sent = command::output(standby.psql().args(["-c", "SELECT pgmq.send('notes', '3')"]));
    assert!(sent.or_fail().parse::<i64>().or_fail() > 2);
    let count = command::output(standby.psql().args(["-c", "SELECT count(*) FROM pgmq.q_notes"]));
    assert_eq!(count.or_fail(), "3");
}
