//! `setup()`, `detach()`, `teardown()` and `DROP EXTENSION`, on the example's tables and on the app's own.

use std::thread;

use attendrix_tests::command::output;
use attendrix_tests::{OrFail, Schema, World, on_both_schemas};

use crate::support::{Story, pause, wait_for, warnings};

fn definitions(world: &World, arguments: &[&str]) -> String {
    let dump = output(world.server.pg_dump().arg("--schema-only").args(arguments)).or_fail();
    // Recent versions of pg_dump write a random key on a line that begins with a backslash.
    dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
}

on_both_schemas!(setup_again_changes_nothing_and_sends_nothing);
fn setup_again_changes_nothing_and_sends_nothing(schema: Schema) {
    let world = &World::builder().without_setup().start_on(schema);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| warnings(world, "SELECT attendrix.setup()"));
        }
    });
    world.setup();
    let story = Story::begin(world);
    pause(world, "all");
    let before = definitions(world, &[]);
    world.sql("SELECT attendrix.setup()");
    assert_eq!(definitions(world, &[]), before);
    assert_eq!(world.count("attendrix.queues WHERE depth = 0"), 3);
    if world.has_cron() {
        assert_eq!((world.count("cron.job"), world.count("cron.job WHERE active")), (5, 0));
    }
    world.sql("SELECT attendrix.resume()");
    story.assert_followed(world, "Room 2");
}

on_both_schemas!(a_migration_between_detach_and_setup_is_caught_up);
fn a_migration_between_detach_and_setup_is_caught_up(schema: Schema) {
    let world = &World::builder().start_on(schema);
    let story = Story::begin(world);
    let ben = world.add_student("Ben Thomas", &[]);
    world.connect_google(ben);
    let migration = "ALTER TABLE classes ALTER venue TYPE varchar(80)";
    world.assert_error(migration, "0A000", "used by a view");

    world.sql("SELECT attendrix.detach(); SELECT attendrix.detach()");
    wait_for(world, "attendrix.workers WHERE name = 'calendar' AND waiting_for ~ 'not attached'");
    assert_eq!(warnings(world, &format!("{migration}; UPDATE classes SET venue = 'Annexe'")), "");
    world.enrol(ben, &[&story.algebra]);
    world.setup();
    world.wait_until_idle();
    world.assert_calendars_match_timetable();
    assert_eq!(world.events(ben).len(), 1);
    story.assert_followed(world, "Room 2");
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

on_both_schemas!(teardown_and_drop_leave_the_app_as_it_was);
fn teardown_and_drop_leave_the_app_as_it_was(schema: Schema) {
    let world = &World::builder().without_setup().start_on(schema);
    let before = definitions(world, &["--schema=public"]);
    world.sql(
        "CREATE EXTENSION pgmq; SELECT pgmq.create('theirs'), pgmq.create('scheduled_job_queue')",
    );
    world.setup();
    let story = Story::begin(world);
    world.sql("SELECT attendrix.teardown(); SELECT attendrix.teardown()");
    assert_eq!(
        world.column::<String>("SELECT queue_name::text FROM pgmq.list_queues() ORDER BY 1"),
        ["scheduled_job_queue", "theirs"]
    );
    assert_eq!(world.count("pg_namespace WHERE nspname = 'attendrix_app'"), 0);
    assert!(!world.has_cron() || world.count("cron.job") == 0);
    assert_eq!(warnings(world, "UPDATE classes SET venue = 'Annexe'"), "");

    world.setup();
    world.wait_until_idle();
    story.assert_followed(world, "Room 2");
    world.sql("SELECT attendrix.teardown(); DROP EXTENSION attendrix");
    assert_eq!(definitions(world, &["--schema=public"]), before);
    assert_eq!((world.count("classes"), world.count("users")), (1, 1));
}

on_both_schemas!(drop_extension_cascade_takes_the_triggers_and_a_new_installation_works);
fn drop_extension_cascade_takes_the_triggers_and_a_new_installation_works(schema: Schema) {
    let world = &World::builder().start_on(schema);
    let story = Story::begin(world);
    world.assert_error("DROP EXTENSION attendrix", "2BP01", "other objects depend on it");
    world.sql("DROP EXTENSION attendrix CASCADE");
    assert_eq!(world.count("pg_trigger WHERE tgname ~ '^attendrix'"), 0);
    assert_eq!(warnings(world, "UPDATE classes SET venue = 'Annexe'"), "");

    world.sql("CREATE EXTENSION attendrix");
    world.setup();
    world.connect_google(story.asha);
    story.assert_followed(world, "Room 2");
    assert_eq!(
        world.value::<String>("SELECT detail FROM attendrix.doctor() WHERE name = 'adapter'"),
        "attached"
    );
    world.sql("SELECT attendrix.teardown()");
    assert_eq!(world.count("pg_namespace WHERE nspname = 'attendrix_app'"), 0);
}

on_both_schemas!(nothing_of_ours_fails_a_write_of_the_app);
fn nothing_of_ours_fails_a_write_of_the_app(schema: Schema) {
    let world = &World::builder().start_on(schema);
    let story = Story::begin(world);
    for bad in [
        "UPDATE users SET enrolled_courses = '\"algebra\"'",
        "UPDATE users SET enrolled_courses = '[7, null, {\"courseId\": {}}, [[]]]'",
        "UPDATE classes SET scheduled_end = scheduled_start - interval '1 hour'",
    ] {
        world.sql(bad);
        assert!(world.count("attendrix.problems") > 0, "{bad}");
    }
    world.sql("UPDATE classes SET scheduled_start = '-infinity', scheduled_end = 'infinity', venue = repeat('x', 100000)");
    world.sql("UPDATE classes SET scheduled_start = now() + interval '2 days', scheduled_end = now() + interval '49 hours', venue = 'Hall'");
    world.enrol(story.asha, &[&story.algebra]);
    world.wait_until_idle();

    let harms = [
        "SELECT pgmq.drop_queue('notification_queue')",
        "SELECT pgmq.drop_queue('gcal_sync_queue')",
        "DROP EXTENSION pgmq CASCADE; DROP SCHEMA IF EXISTS pgmq CASCADE",
        "DROP SCHEMA attendrix_app CASCADE",
    ];
    for (n, harm) in harms.iter().enumerate() {
        world.sql(harm);
        let writes = format!(
            "UPDATE classes SET venue = 'Hall {n}'; UPDATE courses SET course_name = 'Algebra {n}'; UPDATE users SET lab_group = 'G{n}';
             UPDATE user_google_integrations SET calendar_color_id = '1{n}';
             INSERT INTO tasks (semester_id, course_code, task_type, title) SELECT semester_id, course_code, 'quiz', 'Quiz' FROM semesters, courses"
        );
        assert_eq!(warnings(world, &writes), "", "{harm}");
        assert_eq!(world.count(&format!("classes WHERE venue = 'Hall {n}'")), 1);
    }
    world.setup();
    world.wait_until_idle();
    story.assert_followed(world, "Room 2");
}

#[test]
fn setup_says_what_it_lacks_and_leaves_nothing_half_made() {
    let world = World::builder().without_setup().start();
    let error =
        world.assert_error("SELECT attendrix.setup('school')", "42P01", "not in schema \"school\"");
    assert!(error.hint.contains("my_schema"));
    world.assert_error(
        "ALTER TABLE classes DROP venue; SELECT attendrix.setup()",
        "42703",
        "venue",
    );
    world.assert_error(
        "CREATE EXTENSION pgmq; SELECT pgmq.create('gcal_sync_queue'); SELECT pgmq.send('gcal_sync_queue', '{}'); SELECT attendrix.setup()",
        "55000",
        "1 messages from before attendrix",
    );
    assert_eq!(world.count("pg_namespace WHERE nspname IN ('attendrix_app', 'pgmq')"), 0);

    world.sql(r#"ALTER SCHEMA public RENAME TO "My School"; SET search_path = "My School""#);
    world.sql("SELECT attendrix.setup('My School')");
    world.setup();
    let Story { asha, class, .. } = Story::begin(&world);
    world.change_class(class, "venue = 'Room 2'");
    world.wait_until_idle();
    assert_eq!(world.events(asha)[0].location.as_deref(), Some("Room 2"));
    assert_eq!(world.pushes(asha).len(), 1);
}
