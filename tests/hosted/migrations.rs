//! The app's migrations, at the source. Each goes through, and the mirrors follow.

use attendrix_tests::{OrFail, eventually};

use crate::guide::{blocks, run};
use crate::support::{Hosted, companion};

/// `classes`, partitioned by whether a class is in the past. Its key takes the partition key in.
pub const PARTITIONING: &str = "
    ALTER TABLE classes RENAME TO plain_classes;
    CREATE TABLE classes (LIKE plain_classes INCLUDING DEFAULTS,
                          PRIMARY KEY (class_id, scheduled_start))
    PARTITION BY RANGE (scheduled_start);
    CREATE TABLE old_classes PARTITION OF classes FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
    CREATE TABLE new_classes PARTITION OF classes FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
    INSERT INTO classes TABLE plain_classes;
    DROP TABLE plain_classes CASCADE;
    INSERT INTO classes (course_id, batch_id, semester_id, scheduled_start, scheduled_end)
    SELECT course_id, batch_id, semester_id, '2019-01-01', '2019-01-02' FROM classes LIMIT 5";

/// After each, the mirrors are right and nobody has heard a thing.
#[track_caller]
fn migrate(hosted: &Hosted, migrations: &[&str]) {
    for migration in migrations {
        hosted.at_source(migration);
        hosted.settle();
        hosted.assert_mirrors();
        assert_eq!(hosted.standins.counts().onesignal.deliveries, 0, "{migration}");
    }
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    assert_eq!(hosted.complaints(), [""; 0]);
}

#[test]
fn no_replica_identity_new_key_or_generated_column_makes_the_apps_own_update_fail() {
    let hosted = Hosted::following();
    let update = "UPDATE classes SET updated_at = now(); UPDATE users SET email = upper(email)";
    migrate(
        &hosted,
        &[
            PARTITIONING,
            "ALTER TABLE new_classes REPLICA IDENTITY FULL; ALTER TABLE users REPLICA IDENTITY NOTHING",
            update,
            "ALTER TABLE courses DROP CONSTRAINT courses_pkey CASCADE, ADD id serial PRIMARY KEY",
            "UPDATE courses SET is_lab = NOT is_lab",
            "ALTER TABLE messes REPLICA IDENTITY FULL, DROP name,
                                ADD name text GENERATED ALWAYS AS (upper(mess_id)) STORED",
            "UPDATE messes SET mess_id = mess_id",
            update,
        ],
    );
}

#[test]
fn a_column_is_retyped_and_its_mirror_takes_the_type() {
    let hosted = Hosted::following();
    migrate(
        &hosted,
        &[
            "ALTER TABLE classes ALTER venue TYPE varchar(80)",
            "ALTER TABLE semesters ALTER end_date TYPE timestamp",
            "ALTER TABLE user_preferences ALTER notif_reminder_minutes TYPE bigint",
            "ALTER TABLE users ALTER email TYPE text USING 'x' || email",
            "ALTER TABLE absences ALTER absence_id DROP DEFAULT, ALTER absence_id TYPE text",
        ],
    );
    let ends = "SELECT DISTINCT pg_typeof(end_date)::text FROM semesters";
    assert_eq!(hosted.column::<String>(ends), ["timestamp without time zone"]);
}

#[test]
fn partitions_are_truncated_attached_swapped_and_dropped_and_an_enum_value_is_renamed() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source(PARTITIONING);
    hosted.at_source(
        "CREATE TYPE tone AS ENUM ('playful', 'direct', 'motivational', 'roast');
         ALTER TABLE user_preferences ALTER action_tone DROP DEFAULT,
                                      ALTER action_tone TYPE tone USING action_tone::tone;
         CREATE TABLE spare (LIKE classes); INSERT INTO spare TABLE old_classes;
         UPDATE spare SET venue = 'Elsewhere'",
    );
    hosted.follow();
    let attach =
        "ALTER TABLE classes ATTACH PARTITION spare FOR VALUES FROM (MINVALUE) TO ('2020-01-01')";
    migrate(
        &hosted,
        &[
            // As many rows as before, and none of them new.
            &format!("ALTER TABLE classes DETACH PARTITION old_classes; {attach}"),
            "TRUNCATE spare",
            "DROP TABLE spare",
            &attach.replace("spare", "old_classes"),
            "ALTER TYPE tone RENAME VALUE 'playful' TO 'cheerful'",
        ],
    );
    assert!(hosted.count("user_preferences WHERE action_tone = 'cheerful'") > 0);
}

#[test]
fn a_new_switch_and_a_new_table_are_taken_up_and_any_other_column_stays_at_the_source() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source("ALTER TABLE tasks RENAME TO later_tasks");
    hosted.follow();
    hosted.at_source("ALTER TABLE later_tasks RENAME TO tasks");
    eventually("the tasks are read", || hosted.count("attendrix_app.tasks") > 0);
    hosted.settle();
    hosted.standins.onesignal().forget();

    hosted.at_source(
        "ALTER TABLE user_preferences ADD notif_library boolean DEFAULT false;
         ALTER TABLE users ADD passport text DEFAULT 'secret'",
    );
    hosted.settle();
    hosted.assert_mirrors();
    let off = "attendrix_app.switches WHERE switches -> 'notif_library' = 'false'";
    assert_eq!(hosted.count(off), hosted.source_count("user_preferences"));
    assert_eq!(hosted.count("pg_attribute WHERE attname = 'passport'"), 0);
}

#[test]
fn a_renamed_column_stops_only_its_table_and_renaming_it_back_is_enough() {
    let hosted = Hosted::following();
    hosted.at_source("ALTER TABLE tasks RENAME venue TO room; UPDATE tasks SET description = 'x'");
    hosted.wait_for_complaint("public.tasks has no column venue");
    hosted.wait_for_state("stalled");
    let cancelled = hosted.cancel_a_class();
    hosted.wait_until_told(&cancelled.1);
    hosted.assert_told_once(&cancelled);
    let behind = "SELECT name FROM attendrix.mirrors
                  WHERE fault IS NOT NULL AND current_at = (SELECT current_at FROM attendrix.source)";
    assert_eq!(hosted.column::<String>(behind), ["public.tasks"]);
    hosted.assert_error(&hosted.follow_statement(""), "42703", "venue");

    hosted.at_source("ALTER TABLE tasks RENAME room TO venue");
    hosted.settle();
    hosted.assert_mirrors();
    assert_eq!(hosted.complaints(), [""; 0]);
}

#[test]
fn the_manuals_steps_for_a_renamed_column_work_and_tell_only_what_changed() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    hosted.cable.cut();
    let cancelled = hosted.cancel_a_class();
    hosted.at_source("ALTER TABLE classes RENAME venue TO room");
    hosted.cable.reconnect();
    hosted.wait_for_complaint("public.classes has no column venue");

    let steps = blocks("docs/hosted.md").into_iter().find(|(_, text)| text.contains("room"));
    run(&hosted, hosted.server.psql(), &steps.unwrap().1);
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.assert_mirrors();
    assert_eq!(hosted.complaints(), [""; 0]);
    hosted.at_source("ALTER TABLE classes RENAME room TO venue");
    hosted.assert_calendars(&students[..5]);
}

#[test]
fn a_dropped_column_table_or_switch_is_named_and_follow_lets_it_go() {
    let hosted = Hosted::following();
    hosted.at_source(
        "ALTER TABLE classes DROP semester_id; DROP TABLE mess_menu;
         ALTER TABLE user_preferences RENAME notif_daily_brief TO wants_brief",
    );
    hosted.wait_for_complaint("public.classes has no column semester_id");
    hosted.wait_for_complaint("public.mess_menu is not at the source");
    hosted.wait_for_complaint("public.user_preferences has no column notif_daily_brief");

    hosted.assert_error(&hosted.follow_statement(""), "55000", "the switch notif_daily_brief");

    hosted.sql(
        "INSERT INTO attendrix.notification_types (notification_type, preference)
         VALUES ('daily_brief', 'wants_brief')",
    );
    let cancelled = hosted.cancel_a_class();
    hosted.follow();
    hosted.assert_told_once(&cancelled);
    hosted.assert_mirrors();
}

#[test]
fn times_that_lose_their_zone_are_not_taken_for_utc_until_someone_says_so() {
    let hosted = Hosted::following();
    hosted.at_source(
        "SET timezone = 'Asia/Kolkata'; ALTER TABLE tasks ALTER exam_start TYPE timestamp",
    );
    hosted.wait_for_complaint("public.tasks has lost the time zone of exam_start");
    hosted.at_source("UPDATE tasks SET exam_start = exam_start - interval '5:30'");
    hosted.follow();
    hosted.assert_mirrors();
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
}

#[test]
fn a_type_that_a_view_cannot_read_leaves_the_old_mirror_serving() {
    let hosted = Hosted::following();
    let tasks = hosted.count("attendrix_app.tasks");
    let retype = |to: &str| {
        hosted.at_source(&format!("ALTER TABLE tasks ALTER due_date TYPE {to} USING NULL"));
    };
    retype("point");
    hosted.wait_for_complaint("public.tasks cannot be mirrored");
    assert_eq!(hosted.count("attendrix_app.tasks"), tasks);
    retype("timestamptz");
    hosted.settle();
    hosted.assert_mirrors();
}

#[test]
fn row_security_that_is_forced_later_stops_the_table_rather_than_filter_it() {
    let hosted = Hosted::following();
    let users = hosted.count("users");
    hosted.at_source("ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    hosted.wait_for_complaint("public.users has row security");
    assert_eq!(hosted.count("users"), users);

    hosted
        .source
        .server
        .connect()
        .or_fail()
        .batch_execute("ALTER ROLE app_owner BYPASSRLS")
        .or_fail();
    hosted.settle();
    assert_eq!(hosted.count("users"), users);
}

#[test]
fn no_look_queues_behind_a_migration_and_a_long_one_holds_up_only_its_table() {
    let hosted = Hosted::following();
    hosted.source.server.set("log_lock_waits", "on").or_fail();
    hosted.source.server.set("deadlock_timeout", "100ms").or_fail();
    let mut migration = hosted.app();
    migration
        .batch_execute("BEGIN; ALTER TABLE tasks ALTER title TYPE text USING title || '!'")
        .or_fail();
    let cancelled = hosted.cancel_a_class();
    hosted.wait_for_complaint("public.tasks is locked at the source");
    hosted.wait_until_told(&cancelled.1);
    assert!(!hosted.source.server.log().contains("still waiting for"));

    migration.batch_execute("COMMIT").or_fail();
    hosted.settle();
    hosted.assert_mirrors();
}

#[test]
fn a_table_is_added_while_the_source_always_has_a_transaction_open_and_nothing_stops() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source("CREATE TABLE rooms AS SELECT DISTINCT venue FROM classes");
    let mut open = [hosted.app(), hosted.app()];
    open[0].batch_execute("BEGIN; UPDATE users SET email = 'first@example.edu'").or_fail();
    hosted.follow();
    open[1].batch_execute("BEGIN; UPDATE messes SET name = 'Second'").or_fail();
    open[0].batch_execute("COMMIT").or_fail();

    let more = ", tables => (SELECT tables FROM attendrix.source) || '{rooms}'";
    hosted.sql(&hosted.follow_statement(more));
    assert_eq!(hosted.count("rooms"), hosted.source_count("rooms"));
    assert_eq!(hosted.count("attendrix_app.students"), hosted.source_count("users"));
    assert_eq!(hosted.count("attendrix.source WHERE state = 'copying'"), 0);
    migrate(&hosted, &["SELECT"]);
    open[1].batch_execute("COMMIT").or_fail();
    hosted.settle();
    hosted.assert_mirrors();
}
