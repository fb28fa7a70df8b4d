//! Rules for every object, so that a new one cannot slip past them.

use attendrix_tests::World;

use crate::support::OUR_SCHEMAS;

const PUBLIC: &str = "
    call attendrix: backoff_vt gcal_event_id group_recipients id quiet_hours_allows render_notification summary_period
    read attendrix: active_notification_templates active_notification_types";

const GATEWAY: &str = "
    call attendrix: add_device ask_for_sign_in_link begin_google_connect calendar_feed complete_google_connect create_calendar_feed disconnect_google export_student
        google_connect_status inbox mark_read metrics news_subscription office_action office_file office_page office_rows office_upload own_action own_page
        remove_device report request_calendar_sync revoke_calendar_feed set_news_email sign_in_by_link sign_in_by_oidc sign_out
        student_account student_reports student_week subscribe_to_reports unsubscribe_from_reports";

/// A view's functions are called with its reader's rights, so those in `attendrix_impl` are here too.
const MONITOR: &str = "
    call attendrix: doctor metrics
    call attendrix_impl: find_pending_changes find_problems job_kinds queue_figures upcoming_summaries worker_status
    read attendrix: calendars dead_letters jobs locks mirrors pending_changes problems providers queues source summary_events summary_runs summary_schedule ticks workers";

const APP: &str = "
    call attendrix: acquire_gcal_user_sync_lease acquire_run_lock add_device announce attendance_summary audience begin_google_connect calendar_feed
        cancel_announcement complete_google_connect create_calendar_feed disable_summaries disconnect_google edit_announcement
        enable_summaries evaluate_notifications execute_summary_job explain_notifications export_student fetch_apod generate_vapid_keys
        google_connect_status hold_changes import_google_connection inbox mark_read notify plan_calendar_sync preview_changes
        preview_notification prune register_summary_generator release_changes release_gcal_user_sync_lease release_run_lock remove_device
        report report_link request_calendar_sync reset_summary_generator revoke_calendar_feed revoke_report_links run_due_summaries
        schedule_half_year_run schedule_quarterly_run schedule_semester_run set_calendar_kind set_news_email set_organisation_time_zone
        set_report_email student_account student_reports student_week sweep web_push_key
    call attendrix_impl: find_pending_changes find_problems upcoming_summaries
    read attendrix: announcements calendars devices email_log meal_times notification_changes notification_log notification_templates
        notification_types pending_changes problems summaries summary_below_target summary_courses summary_events summary_generator
        summary_runs summary_schedule
    write attendrix: meal_times notification_templates notification_types summary_generator";

/// It may also call and read all of `attendrix_impl` and `attendrix_app`, and read all of `attendrix`.
const WORKER: &str = "
    call attendrix: acquire_gcal_user_sync_lease acquire_run_lock announce attendance_summary disconnect_google notify release_gcal_user_sync_lease
        release_run_lock request_calendar_sync
    write attendrix: email_log gcal_user_sync_leases notification_log scheduler_locks summaries summary_courses summary_events summary_runs
    write attendrix_impl: announcement attendance_check attendance_fall calendar_event calendar_switch change_list connection consent dead_letter device
        email_choice enrolment feed former_label job link link_secret missing_student news_cursor news_email_choice notice offering
        preference published publishing push_call read_mark report revision revocation seat_revision session sign_in_link tally told touch waiting waiting_seat
    write pgmq: a_gcal_sync_queue a_notification_queue a_scheduled_job_queue q_gcal_sync_queue q_notification_queue q_scheduled_job_queue";

/// A role's rights in the form of the lists above.
fn rights(world: &World, role: &str) -> Vec<String> {
    world.column(&format!(
        "WITH object AS (
             SELECT 'call' AS verb, pronamespace AS schema, proname AS name, has_function_privilege(role, oid, 'EXECUTE') AS may, role
             FROM pg_proc, unnest(ARRAY['{role}', 'public']) role WHERE pronamespace::regnamespace::text <> 'pgmq'
             UNION ALL
             SELECT verb, relnamespace, relname, has_schema_privilege(role, relnamespace, 'USAGE') AND has_table_privilege(role, oid, privileges), role
             FROM pg_class, unnest(ARRAY['{role}', 'public']) role, (VALUES ('read', 'SELECT'), ('write', 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')) v (verb, privileges)
             WHERE relkind IN ('r', 'p', 'v', 'm', 'S')
             UNION ALL
             SELECT 'create', oid, 'anything', has_schema_privilege(role, oid, 'CREATE'), role FROM pg_namespace, unnest(ARRAY['{role}', 'public']) role
         )
         SELECT format('%s %s: %s', verb, schema::regnamespace, string_agg(DISTINCT name, ' ' ORDER BY name))
         FROM (SELECT verb, schema, name FROM object WHERE may AND role = '{role}'
               EXCEPT SELECT verb, schema, name FROM object WHERE may AND role <> '{role}') granted
         WHERE schema::regnamespace::text IN {OUR_SCHEMAS} OR schema::regnamespace::text = 'pgmq'
         GROUP BY verb, schema ORDER BY verb, schema::regnamespace::text"
    ))
}

#[track_caller]
fn assert_listed(rights: &[String], list: &str) {
    assert_eq!(rights.join(" "), list.split_whitespace().collect::<Vec<_>>().join(" "));
}

#[test]
fn each_role_may_do_only_what_its_list_says_whatever_the_default_privileges() {
    let world = World::builder().without_setup().start();
    world.sql(
        "DROP EXTENSION attendrix; DROP SCHEMA attendrix; CREATE EXTENSION pgmq; CREATE ROLE anon;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon, PUBLIC; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO anon;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO anon; ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO anon;
         CREATE EXTENSION attendrix",
    );
    world.setup();
    for (role, list) in [
        ("public", PUBLIC),
        ("anon", ""),
        ("attendrix_gateway", GATEWAY),
        ("attendrix_monitor", MONITOR),
        ("attendrix_app", APP),
        (
            "attendrix_writer",
            "call attendrix_app: edit_classes show_google_status store_event_ids store_picture",
        ),
    ] {
        assert_listed(&rights(&world, role), list);
    }
    let mut worker = rights(&world, "attendrix_worker");
    worker.retain(|line| {
        line.starts_with("call attendrix:")
            || !(line.starts_with("call") || line.starts_with("read"))
    });
    assert_listed(&worker, WORKER);

    let powerful = "pg_roles WHERE rolname ~ '^attendrix_' AND (rolsuper OR (rolbypassrls AND rolname <> 'attendrix_writer') OR rolcreaterole OR rolcreatedb OR rolreplication
                    OR (rolcanlogin AND rolname <> 'attendrix_worker'))";
    assert_eq!(world.count(powerful), 0);
    assert_eq!(world.count("pg_authid WHERE rolname ~ '^attendrix_' AND rolpassword IS NULL"), 5);
    assert_eq!(world.count("pg_auth_members WHERE roleid = 'attendrix_writer'::regrole"), 0);
}

#[test]
fn every_object_is_described_and_every_function_is_bound() {
    let world = World::new();
    let functions = format!(
        "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace::regnamespace::text IN {OUR_SCHEMAS}"
    );
    let pinned = "coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)";
    assert!(world.column::<String>(&functions).len() > 200);
    for (rule, breakers) in [
        ("a definer pins search_path", format!("{functions} AND prosecdef AND NOT {pinned}")),
        (
            "any other does too, unless it is in C or its names were bound when it was created",
            format!("{functions} AND prosqlbody IS NULL AND probin IS NULL AND NOT {pinned} AND pronamespace <> 'attendrix_app'::regnamespace"),
        ),
        (
            "a function of the adapter has its caller's rights, and the app's path",
            format!("{functions} AND pronamespace = 'attendrix_app'::regnamespace AND (prosecdef OR proconfig[1] !~ '^search_path=public, .*pg_temp$')"),
        ),
        ("PUBLIC calls no definer", format!("{functions} AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE')")),
        (
            "a definer fails where row security would hide rows",
            format!("{functions} AND prosecdef AND pronamespace <> 'attendrix_app'::regnamespace AND 'row_security=off' <> ALL (proconfig)"),
        ),
        ("a function has a comment", format!("{functions} AND obj_description(oid, 'pg_proc') IS NULL")),
        (
            "so has a table, a view and a sequence of its own",
            format!(
                "SELECT oid::regclass::text FROM pg_class WHERE relnamespace::regnamespace::text IN {OUR_SCHEMAS} AND relkind IN ('r', 'p', 'v', 'm', 'S')
                 AND obj_description(oid, 'pg_class') IS NULL AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'i')"
            ),
        ),
        (
            "so has a type",
            format!(
                "SELECT t.oid::regtype::text FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
                 WHERE typnamespace::regnamespace::text IN {OUR_SCHEMAS} AND (typtype IN ('e', 'd') OR relkind = 'c') AND obj_description(t.oid, 'pg_type') IS NULL"
            ),
        ),
        (
            "so has a schema",
            format!("SELECT nspname::text FROM pg_namespace WHERE nspname IN {OUR_SCHEMAS} AND obj_description(oid, 'pg_namespace') IS NULL"),
        ),
        ("only the server's configuration changes a setting", "SELECT name FROM pg_settings WHERE name ~ '^attendrix' AND context NOT IN ('sighup', 'postmaster') AND name <> 'attendrix.announce'".to_owned()),
    ] {
        assert_eq!(world.column::<String>(&breakers), [""; 0], "{rule}");
    }
}

/// What schema `attendrix` has and the list of the API lacks, then what only the list has.
fn faults_of_api_list(world: &World) -> Vec<String> {
    world.column(&format!(
        "WITH object (schema, name, is_function) AS (
             SELECT pronamespace::regnamespace::text, proname, true FROM pg_proc
             UNION
             SELECT relnamespace::regnamespace::text, relname, false FROM pg_class
             WHERE relkind IN ('r', 'p', 'v', 'm')
         )
         SELECT coalesce('stray: ' || api.name, 'unlisted: ' || object.name)
         FROM (SELECT * FROM object WHERE schema IN {OUR_SCHEMAS}) AS object
         FULL JOIN attendrix_impl.api ON api.name = object.schema || '.' || object.name
                                     AND is_function = (api.privileges = '{{EXECUTE}}')
         WHERE (api.name IS NULL AND object.schema = 'attendrix')
            OR (object.name IS NULL AND api.name NOT LIKE '%.*')
         ORDER BY 1"
    ))
}

#[test]
fn the_list_of_the_api_names_all_that_is_public_and_nothing_that_is_gone() {
    let world = World::builder().not_preloaded().start();
    assert_eq!(faults_of_api_list(&world), [""; 0]);
    world
        .sql("ALTER FUNCTION attendrix.pause RENAME TO halt; CREATE VIEW attendrix.news AS SELECT");
    assert_eq!(
        faults_of_api_list(&world),
        ["stray: attendrix.pause", "unlisted: halt", "unlisted: news"]
    );
}
