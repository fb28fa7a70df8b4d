//! Dump and restore, onto another server.

use std::fs;
use std::path::PathBuf;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{queues, workspace};
use attendrix_tests::command::output;
use attendrix_tests::{OrFail, Server, Shutdown, World};

use crate::history::History;
use crate::support::{DATA_TABLES, Rows, rows_of, stock_tables, wait_until_worker_says};

pub struct Backup {
    dump: PathBuf,
    roles: PathBuf,
    rows: Rows,
}

/// Dumps the world's database, and stops its server for good.
pub fn back_up(world: &World) -> Backup {
    let [dump, roles] = ["app.dump", "roles.sql"].map(|name| world.write_file(name, "").or_fail());
    output(world.server.pg_dump().args(["--format=custom", "--file"]).arg(&dump)).or_fail();
    let mut dump_roles = world.server.client_program("pg_dumpall");
    output(dump_roles.args(["--roles-only", "--file"]).arg(&roles)).or_fail();
    let rows = rows_of(&mut world.new_session(), DATA_TABLES);
    world.server.stop(Shutdown::Fast).or_fail();
    Backup { dump, roles, rows }
}

/// As the manual says: the roles, then the dump in one transaction.
pub fn restore(backup: &Backup, copy: &Server) {
    // The superuser is there already, which is an error that must not stop the rest.
    output(copy.psql().args(["-vON_ERROR_STOP=0", "--file"]).arg(&backup.roles)).or_fail();
    let mut restore = copy.pg_restore();
    output(restore.args(["--single-transaction", "--dbname=app"]).arg(&backup.dump)).or_fail();
}

#[test]
fn a_restored_database_holds_everything_and_carries_on() {
    let world = World::new();
    let history = History::make(&world);
    let backup = back_up(&world);
    for table in [
        "attendrix.notification_log",
        "attendrix.summary_runs",
        "attendrix_impl.calendar_event",
        "attendrix_impl.connection",
        "attendrix_impl.dead_letter",
        "attendrix_impl.push_call",
        "pgmq.a_gcal_sync_queue",
        "pgmq.q_notification_queue",
    ] {
        assert!(!backup.rows[table].is_empty(), "the story left {table} empty");
    }

    let copy = world.another_server().or_fail();
    restore(&backup, &copy);
    let mut db = copy.connect().or_fail();
    assert_eq!(rows_of(&mut db, DATA_TABLES), backup.rows);
    history.assert_goes_on(&world, &mut db);

    // Each of these takes numbers from sequences: messages, changes, dead letters and events.
    db.batch_execute(
        "UPDATE classes SET venue = 'Room 2' WHERE NOT is_cancelled;
         SELECT pgmq.send('gcal_sync_queue', '\"more rubbish\"');
         SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q3')",
    )
    .or_fail();
    queues::wait_until_idle(&mut db, PATIENCE).or_fail();
    let mut count = |from: &str| -> i64 {
        db.query_one(&format!("SELECT count(*) FROM {from}"), &[]).or_fail().get(0)
    };
    assert_eq!(count("attendrix.dead_letters"), 2);
    assert_eq!(count("attendrix.summary_runs WHERE status = 'success'"), 2);
    assert_eq!(world.pushes(history.ravi).last().unwrap().data["type"], "class_rescheduled");
    assert_eq!(world.events(history.ravi)[0].location.as_deref(), Some("Room 2"));
    assert_eq!(copy.crashes(), [""; 0]);
}

#[test]
fn a_copy_without_the_secrets_file_sends_nothing_and_loses_nothing() {
    let world = World::new();
    let history = History::make(&world);
    let backup = back_up(&world);
    let before = world.standins.counts();

    let copy = world.another_server().or_fail();
    copy.set("attendrix.secrets_file", "").or_fail();
    restore(&backup, &copy);
    let mut db = copy.connect().or_fail();
    db.batch_execute("SELECT attendrix.resume()").or_fail();
    for worker in ["calendar", "notify"] {
        wait_until_worker_says(&mut db, worker, "attendrix.secrets_file is not set");
    }
    assert_eq!(world.standins.counts(), before);

    copy.set("attendrix.secrets_file", world.secrets_file().to_str().unwrap()).or_fail();
    history.assert_goes_on(&world, &mut db);
}

#[test]
fn ticks_in_the_middle_of_a_restore_do_no_harm_and_setup_makes_absent_roles() {
    let world = World::new();
    let history = History::make(&world);
    let backup = back_up(&world);
    let copy = world.another_server().or_fail();
    let restore_these = |entries: &str| {
        let list = backup.dump.with_extension("list");
        fs::write(&list, entries).or_fail();
        let mut restore = copy.pg_restore();
        restore.args(["--no-privileges", "--exit-on-error", "--dbname=app", "--use-list"]);
        output(restore.arg(list).arg(&backup.dump)).or_fail();
    };
    let contents = output(copy.pg_restore().arg("--list").arg(&backup.dump)).or_fail();
    let first_queue = contents.find("TABLE DATA pgmq").unwrap();
    let (ours, the_rest) = contents.split_at(contents[..first_queue].rfind('\n').unwrap());

    restore_these(ours);
    let mut db = copy.connect().or_fail();
    db.batch_execute("SELECT attendrix.sweep()").or_fail();
    if world.has_cron() {
        for job in db.query("SELECT command FROM cron.job", &[]).or_fail() {
            db.batch_execute(job.get(0)).or_fail();
        }
    }
    restore_these(the_rest);

    assert_eq!(rows_of(&mut db, DATA_TABLES), backup.rows);
    db.batch_execute("SELECT attendrix.setup()").or_fail();
    history.assert_goes_on(&world, &mut db);
}

#[test]
fn every_table_and_sequence_is_dumped_unless_it_is_stock_short_lived_or_secret() {
    let world = World::builder().not_preloaded().start();
    let stock = stock_tables(&world);
    let mut left_out: Vec<String> = world.column(
        "SELECT c.oid::regclass::text FROM pg_class c, pg_extension e
         WHERE extname = 'attendrix' AND relkind IN ('r', 'p', 'S') AND c.oid <> ALL (extconfig)
           AND relnamespace::regnamespace::text IN ('attendrix', 'attendrix_impl')",
    );
    left_out.retain(|table| !stock.contains(table));
    left_out.sort();
    let short_lived = [
        "attendrix.gcal_user_sync_leases",
        "attendrix.scheduler_locks",
        "attendrix_impl.consent",
        "attendrix_impl.link_secret",
        "attendrix_impl.office_upload",
        "attendrix_impl.session",
        "attendrix_impl.sign_in_link",
        "attendrix_impl.staged",
        "attendrix_impl.staged_id_seq",
        "attendrix_impl.survey",
        "attendrix_impl.sweep_cursor",
        "attendrix_impl.tally",
    ];
    assert_eq!(left_out, short_lived);

    // A dumped row would collide with the one that CREATE EXTENSION has just put there.
    world.sql("CREATE EXTENSION pgmq");
    let dumped: Vec<String> = world.column(DATA_TABLES);
    assert_eq!(stock.iter().find(|table| dumped.contains(table)), None);
}

#[test]
fn a_teams_own_views_indexes_and_watches_are_restored() {
    let world = World::builder().set("attendrix.default_time_zone", "UTC").empty_database().start();
    let example = |file: &str| fs::read_to_string(workspace::root().join("example").join(file));
    world.sql(&example("own-tables.sql").or_fail());
    world.sql(
        "CREATE EXTENSION attendrix; CREATE INDEX ON college.person (attendrix.id(person_no))",
    );
    world.sql(&example("own-views.sql").or_fail());
    world.setup();
    world.wait_until_idle();
    let backup = back_up(&world);

    let copy = world.another_server().or_fail();
    restore(&backup, &copy);
    let mut db = copy.connect().or_fail();
    db.batch_execute("UPDATE college.lesson SET state = 'called off' WHERE lesson_no = 12")
        .or_fail();
    queues::wait_until_idle(&mut db, PATIENCE).or_fail();
    assert_eq!(world.standins.onesignal().deliveries("person-101").len(), 1);
}
