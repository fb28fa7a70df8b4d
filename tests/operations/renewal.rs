//! What an update and the next `setup()` renew, and what of a team's own they leave alone.
//!
//! A test that changes the stock rows stands for a release that does so.

use attendrix_sandbox::example;
use attendrix_tests::command::output;
use attendrix_tests::{OrFail, World};
use postgres::Client;

use crate::support::{Story, diagnosis};

const UPDATE: &str = "ALTER EXTENSION attendrix UPDATE";
const OWN_MESSES: &str = "CREATE OR REPLACE VIEW attendrix_app.messes AS
                          SELECT mess_id::text, upper(name) AS name FROM messes";

fn first_release() -> World {
    let world = World::builder().empty_database().start();
    example::create_tables(&mut world.new_session()).or_fail();
    world.sql("CREATE EXTENSION attendrix VERSION '0.1.0'");
    world.setup();
    world
}

/// The views of the adapter as Postgres prints them, and the bodies of its functions.
fn adapter(db: &mut Client) -> Vec<(String, String)> {
    let parts = "SELECT viewname::text, definition FROM pg_views WHERE schemaname = 'attendrix_app'
                 UNION ALL
                 SELECT proname::text, pg_get_functiondef(oid) FROM pg_proc
                 WHERE pronamespace = 'attendrix_app'::regnamespace
                 ORDER BY 1";
    db.query(parts, &[]).or_fail().iter().map(|row| (row.get(0), row.get(1))).collect()
}

/// The parts that differ from those of a fresh installation.
fn unlike_stock(db: &mut Client) -> Vec<String> {
    let (found, stock) = (adapter(db), adapter(&mut World::new().new_session()));
    assert_eq!(found.len(), stock.len());
    found.into_iter().filter(|part| !stock.contains(part)).map(|(name, _)| name).collect()
}

fn change_stock(world: &World, part: &str, assignments: &str) {
    world.sql(&format!(
        "UPDATE attendrix_impl.adapter_part SET {assignments} WHERE name = '{part}'"
    ));
}

#[test]
fn the_stock_parts_of_the_first_release_are_renewed_and_a_teams_own_is_not() {
    let world = first_release();
    world.sql(OWN_MESSES);
    world.sql(UPDATE);
    diagnosis(&world, "worker role", "error", "lacks rights", "setup()");
    let students = "SELECT pg_get_viewdef('attendrix_app.students')";
    let old: String = world.value(students);
    world.setup();
    assert_ne!(world.value::<String>(students), old);
    diagnosis(&world, "adapter", "ok", "attached; your own: messes", "");
    assert_eq!(unlike_stock(&mut world.new_session()), ["messes"]);
    Story::begin(&world).assert_followed(&world, "Room 2");
}

#[test]
fn they_are_still_known_for_stock_after_a_dump_and_restore() {
    let world = first_release();
    world.sql(OWN_MESSES);
    world.sql(UPDATE);
    let dump = world.write_file("app.dump", "").or_fail();
    output(world.server.pg_dump().args(["--format=custom", "--file"]).arg(&dump)).or_fail();
    let copy = world.another_server().or_fail();
    let arguments = ["--no-privileges", "--single-transaction", "--dbname=app"];
    output(copy.pg_restore().args(arguments).arg(&dump)).or_fail();

    let mut db = copy.connect().or_fail();
    // As if a Postgres that lays a query out in another way had made the dump.
    db.batch_execute(
        "UPDATE attendrix_impl.attached_part SET printed = replace(printed, E'\\n', ' ')
         WHERE name = 'classes';
         SELECT attendrix.setup()",
    )
    .or_fail();
    assert_eq!(unlike_stock(&mut db), ["messes"]);
}

#[test]
fn a_stock_view_with_other_columns_is_made_anew_unless_a_teams_view_reads_it() {
    let world = World::new();
    world.sql(
        "CREATE ROLE analyst; GRANT SELECT ON attendrix_app.messes TO analyst;
         CREATE ROLE anon; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon;
         CREATE VIEW canteens AS SELECT name FROM attendrix_app.messes",
    );
    let columns = || {
        world.column::<String>(
            "SELECT attname::text FROM pg_attribute
             WHERE attrelid = 'attendrix_app.messes'::regclass ORDER BY attnum",
        )
    };
    let query = |first: &str| {
        format!(
            "definition = 'SELECT {first}, name::text, true AS is_open FROM {{messes}} AS mess'"
        )
    };
    change_stock(&world, "messes", &query("mess_id::text"));
    world.setup();
    assert_eq!(columns(), ["mess_id", "name", "is_open"]);

    change_stock(&world, "messes", &query("1 AS rank, mess_id::text"));
    let error = world.assert_error("SELECT attendrix.setup()", "2BP01", "attendrix_app.messes");
    assert!(error.hint.contains("run setup() again"));
    world.sql("DROP VIEW canteens");
    world.setup();
    assert_eq!(columns(), ["rank", "mess_id", "name", "is_open"]);
    let may_read = ["attendrix_worker", "analyst", "anon"].map(|role| {
        world.value_with::<bool>(
            "SELECT has_table_privilege($1::text, 'attendrix_app.messes', 'SELECT')",
            &[&role],
        )
    });
    assert_eq!(may_read, [true, true, false]);
}

#[test]
fn a_stock_function_follows_its_body_and_arguments_and_a_teams_own_stays() {
    let world = World::new();
    world.sql(
        "CREATE OR REPLACE FUNCTION attendrix_app.store_picture(picture jsonb) RETURNS void
         LANGUAGE plpgsql AS $$ BEGIN RAISE 'the team''s'; END $$",
    );
    for part in ["store_picture", "store_event_ids"] {
        change_stock(&world, part, "definition = $$BEGIN RAISE 'the next release''s'; END$$");
    }
    world.setup();
    world.assert_error("SELECT attendrix_app.store_picture('{}')", "P0001", "the team's");
    world.assert_error("SELECT attendrix_app.store_event_ids(NULL, NULL, NULL)", "P0001", "next");

    change_stock(&world, "store_event_ids", "signature = '(student uuid)'");
    world.setup();
    world.assert_error("SELECT attendrix_app.store_event_ids(NULL)", "P0001", "next");
    assert_eq!(world.count("pg_proc WHERE proname = 'store_event_ids'"), 1);
}

#[test]
fn our_triggers_become_the_wanted_ones_and_a_teams_own_stay() {
    let world = World::new();
    let triggers = |table: &str| {
        world.column::<String>(&format!(
            "SELECT concat_ws(' ', tgname, tgfoid::regproc, tgenabled) FROM pg_trigger
             WHERE tgrelid = '{table}'::regclass AND NOT tgisinternal ORDER BY tgname"
        ))
    };
    world.sql(
        "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER attendrix_audit AFTER INSERT ON courses EXECUTE FUNCTION audit();
         CREATE TRIGGER theirs AFTER TRUNCATE ON courses
             EXECUTE FUNCTION attendrix_impl.note_touch('course', 'notification_queue', '');
         ALTER TABLE courses ENABLE ALWAYS TRIGGER attendrix_update;
         DELETE FROM attendrix_impl.app_trigger WHERE table_name = 'tasks';
         UPDATE attendrix_impl.app_trigger SET watched = '{is_lab}', events = '{UPDATE}'
         WHERE table_name = 'courses'",
    );
    let untouched = "SELECT xmin::text FROM pg_trigger WHERE tgrelid = 'classes'::regclass
                     AND NOT tgisinternal ORDER BY tgname";
    let before = world.column::<String>(untouched);
    world.setup();
    assert_eq!(
        triggers("courses"),
        [
            "attendrix_audit audit O",
            "attendrix_update attendrix_impl.note_touch A",
            "theirs attendrix_impl.note_touch O"
        ]
    );
    assert_eq!(world.count("pg_trigger WHERE pg_get_triggerdef(oid) ~ 'is_lab'"), 1);
    assert_eq!(triggers("tasks"), [""; 0]);
    assert_eq!(world.column::<String>(untouched), before);
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn a_cron_jobs_schedule_and_command_each_follow_the_stock_until_a_team_changes_them() {
    let world = first_release();
    world.sql(
        "SELECT cron.alter_job(jobid, schedule => '7 7 * * *') FROM cron.job
         WHERE jobname = 'attendrix_fetch_apod';
         SELECT cron.alter_job(jobid, command => 'SELECT ''theirs''') FROM cron.job
         WHERE jobname = 'attendrix_prune';
         SELECT cron.schedule('attendrix_backup', '0 0 29 2 *', 'SELECT 0')",
    );
    world.sql(UPDATE);
    world.sql(
        "DELETE FROM attendrix_impl.tick
         WHERE job_name NOT IN ('attendrix_fetch_apod', 'attendrix_prune', 'attendrix_sweep')",
    );
    for release in [1, 2] {
        world.sql(&format!(
            "UPDATE attendrix_impl.tick SET schedule = '{release} * * * *', command = 'SELECT {release}'"
        ));
        world.setup();
        let command = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT {release} WHERE NOT attendrix_impl.is_restoring()"
        );
        assert_eq!(
            world.column::<String>(
                "SELECT concat_ws(' ', jobname, schedule, command) FROM cron.job ORDER BY jobname"
            ),
            [
                "attendrix_backup 0 0 29 2 * SELECT 0".to_owned(),
                format!("attendrix_fetch_apod 7 7 * * * {command}"),
                format!("attendrix_prune {release} * * * * SELECT 'theirs'"),
                format!("attendrix_sweep {release} * * * * {command}"),
            ]
        );
    }
}

#[test]
fn an_update_keeps_a_teams_grants_and_revokes_in_force_and_in_dumps() {
    let world = first_release();
    let changes = [
        "GRANT ALL ON FUNCTION attendrix.teardown() TO clerk;",
        "GRANT SELECT ON TABLE attendrix.notification_log TO clerk;",
        "GRANT SELECT ON TABLE attendrix.queues TO clerk;",
        "GRANT SELECT ON TABLE attendrix_app.students TO clerk;",
        "REVOKE ALL ON FUNCTION attendrix.backoff_vt(read_ct integer) FROM PUBLIC;",
    ];
    world.sql("CREATE ROLE clerk; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO clerk");
    world.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO clerk");
    world.sql(&changes.concat());
    world.sql(UPDATE);
    world.setup();

    let dump = output(world.server.pg_dump().arg("--schema-only")).or_fail();
    for change in changes {
        assert!(dump.contains(change), "the dump lacks {change}");
    }
    // What is new gets nothing from the default privileges, and what was replaced is still guarded.
    for breakers in [
        "pg_proc WHERE pronamespace = 'attendrix_impl'::regnamespace
         AND has_function_privilege('clerk', oid, 'EXECUTE')",
        "pg_class WHERE relnamespace = 'attendrix_impl'::regnamespace AND relkind IN ('r', 'v')
         AND has_table_privilege('clerk', oid, 'SELECT')",
        "pg_proc WHERE pronamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace)
         AND prosecdef AND 'row_security=off' <> ALL (proconfig)",
    ] {
        assert_eq!(world.count(breakers), 0, "{breakers}");
    }
}
