//! What roles other than a superuser can do.

use attendrix_tests::{Schema, World, on_both_schemas};

use crate::support::{Story, warnings};

on_both_schemas!(a_role_with_no_rights_of_ours_edits_a_class_and_students_hear_of_it);
fn a_role_with_no_rights_of_ours_edits_a_class_and_students_hear_of_it(schema: Schema) {
    let world = World::builder().start_on(schema);
    if schema == Schema::Example {
        world.sql(
            "CREATE ROLE authenticated; GRANT ALL ON ALL TABLES IN SCHEMA public TO authenticated",
        );
    }
    let Story { asha, .. } = Story::begin(&world);
    for denied in [
        "TABLE pgmq.q_notification_queue",
        "TABLE attendrix.notification_log",
        "TABLE attendrix_app.students",
        "SELECT attendrix.notify('{}', 'class_cancelled', '{}', 'key')",
        "SELECT attendrix.pause()",
    ] {
        world.assert_error(
            &format!("SET LOCAL ROLE authenticated; {denied}"),
            "42501",
            "permission denied",
        );
    }
    assert_eq!(
        warnings(&world, "SET ROLE authenticated; UPDATE classes SET is_cancelled = true"),
        ""
    );
    world.wait_until_idle();
    assert_eq!((world.pushes(asha).len(), world.events(asha).len()), (1, 0));
}

#[test]
fn installation_refuses_a_schema_that_an_ordinary_role_could_fill() {
    let world = World::builder().without_setup().start();
    let database: String = world.value("SELECT current_database()::text");
    world.sql(&format!(
        "DROP EXTENSION attendrix; DROP SCHEMA attendrix; CREATE ROLE clerk; GRANT CREATE ON DATABASE {database} TO clerk"
    ));
    for (first, sqlstate, words) in [
        (
            "SET LOCAL ROLE clerk; CREATE SCHEMA attendrix; RESET ROLE",
            "42501",
            "schema \"attendrix\" already exists",
        ),
        (
            "SET LOCAL ROLE clerk; CREATE SCHEMA attendrix_impl; RESET ROLE",
            "42P06",
            "attendrix_impl",
        ),
        ("SET LOCAL ROLE clerk; CREATE SCHEMA attendrix_app; RESET ROLE", "42501", "attendrix_app"),
        ("SET LOCAL ROLE clerk; CREATE SCHEMA pgmq; RESET ROLE", "42501", "pgmq"),
        ("SET LOCAL ROLE clerk", "42501", "permission denied to create extension"),
    ] {
        world.assert_error(
            &format!("{first}; CREATE EXTENSION attendrix; SELECT attendrix.setup()"),
            sqlstate,
            words,
        );
    }
    world.sql("CREATE SCHEMA attendrix; GRANT CREATE ON SCHEMA attendrix TO PUBLIC");
    world.assert_error(
        "CREATE EXTENSION attendrix",
        "42501",
        "schema \"attendrix\" already exists",
    );
}

#[test]
fn monitoring_sees_everything_and_changes_nothing() {
    let world = World::new();
    Story::begin(&world);
    world.sql("CREATE ROLE watcher IN ROLE attendrix_monitor; SET ROLE watcher");
    for (view, rows) in [
        ("workers", 4),
        ("queues", 3),
        ("calendars", 1),
        ("ticks", 5),
        ("locks", 0),
        ("dead_letters", 0),
        ("problems", 0),
        ("metrics()", 1),
    ] {
        assert_eq!(
            world.rows(&format!("SELECT * FROM attendrix.{view}"), &[]).len(),
            rows,
            "{view}"
        );
    }
    assert!(world.count("attendrix.providers") > 0 && world.count("attendrix.doctor()") > 20);
    assert_eq!(world.count("attendrix.doctor() WHERE status = 'error'"), 0);
    for denied in [
        "SELECT attendrix.pause()",
        "SELECT attendrix.prune()",
        "SELECT attendrix.discard_dead_letters('all')",
        "DELETE FROM attendrix.dead_letters",
        "TABLE attendrix.notification_log",
        "ALTER SYSTEM SET attendrix.log_retention = '3d'",
    ] {
        assert_eq!(world.error(denied).sqlstate, "42501", "{denied}");
    }

    world.sql("RESET ROLE; GRANT EXECUTE ON FUNCTION attendrix.pause, attendrix.setup TO watcher; SET ROLE watcher; SELECT attendrix.pause()");
    assert_eq!(world.count("attendrix.queues WHERE state = 'paused'"), 3);
    assert_eq!(world.error("SELECT attendrix.setup()").sqlstate, "42501");
}

#[test]
fn installation_is_not_taken_for_an_update_because_of_a_table_that_was_there() {
    let world = World::builder().without_setup().start();
    world.sql(
        "DROP EXTENSION attendrix; DROP SCHEMA attendrix; CREATE SCHEMA attendrix_retired;
         CREATE VIEW attendrix_retired.earlier_object AS SELECT classid, objid FROM pg_depend;
         CREATE EXTENSION attendrix",
    );
    assert!(!world.value::<bool>(
        "SELECT has_function_privilege('public', 'attendrix.sweep'::regproc, 'EXECUTE')"
    ));
}
