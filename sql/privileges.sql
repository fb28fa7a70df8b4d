-- Who may do what. This file comes last, so that nothing escapes its REVOKE.

CREATE FUNCTION attendrix_impl.create_roles() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role text;
    queue text;
BEGIN
    FOREACH role IN ARRAY ARRAY['attendrix_worker', 'attendrix_app', 'attendrix_gateway', 'attendrix_monitor'] LOOP
        IF to_regrole(role) IS NULL THEN
            -- Before PostgreSQL 17 a background worker can only take a role that may log in. It has no password.
            EXECUTE format('CREATE ROLE %I %s', role,
                CASE WHEN role = 'attendrix_worker' AND current_setting('server_version_num')::integer < 170000 THEN 'LOGIN' END);
        END IF;
    END LOOP;
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO attendrix_worker', current_database());

    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix_app FROM PUBLIC;
    GRANT USAGE ON SCHEMA attendrix_impl, attendrix_app, pgmq TO attendrix_worker;
    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA attendrix_impl, attendrix_app TO attendrix_worker;
    GRANT SELECT ON ALL TABLES IN SCHEMA attendrix, attendrix_impl, attendrix_app TO attendrix_worker;
    -- Not the adapter's definitions or the ticks, which setup() runs as a superuser.
    GRANT INSERT, UPDATE, DELETE ON attendrix.notification_log, attendrix.gcal_user_sync_leases, attendrix.scheduler_locks,
        attendrix_impl.push_call, attendrix_impl.class_notice, attendrix_impl.dead_letter, attendrix_impl.connection,
        attendrix_impl.calendar_event, attendrix_impl.consent, attendrix_impl.farewell TO attendrix_worker;
    GRANT EXECUTE ON FUNCTION attendrix.acquire_gcal_user_sync_lease, attendrix.release_gcal_user_sync_lease, attendrix.acquire_run_lock,
        attendrix.release_run_lock, attendrix.notify, attendrix.request_calendar_sync TO attendrix_worker, attendrix_app;
    FOR queue IN SELECT name FROM attendrix_impl.queue LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON pgmq.%I, pgmq.%I TO attendrix_worker', 'q_' || queue, 'a_' || queue);
    END LOOP;

    GRANT EXECUTE ON FUNCTION attendrix.begin_google_connect, attendrix.complete_google_connect, attendrix.google_connect_status,
        attendrix.disconnect_google, attendrix.request_calendar_sync, attendrix.create_calendar_feed, attendrix.revoke_calendar_feed,
        attendrix.calendar_feed TO attendrix_gateway, attendrix_app;

    GRANT EXECUTE ON FUNCTION attendrix.import_google_connection, attendrix.set_calendar_kind, attendrix.plan_calendar_sync,
        attendrix.preview_notification, attendrix.explain_notifications, attendrix.evaluate_notifications, attendrix.sweep TO attendrix_app;
    GRANT SELECT ON attendrix.notification_log TO attendrix_app;
    GRANT SELECT, INSERT, UPDATE, DELETE ON attendrix.notification_types, attendrix.notification_templates, attendrix.meal_times TO attendrix_app;

    -- The worker takes on the role that the generator's registration names, so it must never write that.
    GRANT UPDATE ON attendrix.summary_runs TO attendrix_worker;
    GRANT INSERT ON attendrix.summary_events TO attendrix_worker;
    GRANT EXECUTE ON FUNCTION attendrix.attendance_summary TO attendrix_worker, attendrix_app;
    GRANT EXECUTE ON FUNCTION attendrix.schedule_half_year_run, attendrix.schedule_quarterly_run, attendrix.set_organisation_time_zone,
        attendrix.enable_summaries, attendrix.disable_summaries, attendrix.execute_summary_job, attendrix.run_due_summaries,
        attendrix.register_summary_generator, attendrix.reset_summary_generator, attendrix.fetch_apod TO attendrix_app;
    GRANT SELECT, INSERT, DELETE ON attendrix.summary_generator TO attendrix_app;
    GRANT SELECT ON attendrix.summaries, attendrix.summary_courses, attendrix.summary_below_target TO attendrix_app;
    GRANT SELECT ON attendrix.summary_schedule, attendrix.summary_runs, attendrix.summary_events TO attendrix_app, attendrix_monitor;
    GRANT EXECUTE ON FUNCTION attendrix_impl.upcoming_summaries TO attendrix_app, attendrix_monitor;

    -- Pausing, resyncing and dead letters are left to a superuser, who may grant each function.
    GRANT EXECUTE ON FUNCTION attendrix.prune TO attendrix_app;
    GRANT EXECUTE ON FUNCTION attendrix.metrics TO attendrix_gateway, attendrix_monitor;
    GRANT EXECUTE ON FUNCTION attendrix.doctor, attendrix_impl.worker_status, attendrix_impl.queue_figures TO attendrix_monitor;
    GRANT SELECT ON attendrix.workers, attendrix.providers, attendrix.queues, attendrix.locks, attendrix.dead_letters, attendrix.ticks TO attendrix_monitor;
    GRANT SELECT ON attendrix.calendars, attendrix.problems TO attendrix_app, attendrix_monitor;
    GRANT EXECUTE ON FUNCTION attendrix_impl.find_problems TO attendrix_app, attendrix_monitor;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_roles IS 'Creates the four roles where they are absent, and grants each its rights.';

CREATE FUNCTION attendrix_impl.revoke_default_grants(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
    objects text;
BEGIN
    FOR grantee IN SELECT 'PUBLIC' UNION SELECT acl.grantee::regrole::text FROM pg_default_acl d, aclexplode(d.defaclacl) acl
                   WHERE d.defaclnamespace = 0 AND pg_get_userbyid(d.defaclrole) = current_user AND acl.grantee NOT IN (0, d.defaclrole) LOOP
        FOREACH objects IN ARRAY ARRAY['ALL FUNCTIONS IN', 'ALL TABLES IN', 'ALL SEQUENCES IN', ''] LOOP
            EXECUTE format('REVOKE ALL ON %s SCHEMA %I FROM %s', objects, schema, grantee);
        END LOOP;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.revoke_default_grants IS 'Takes back what PUBLIC and ALTER DEFAULT PRIVILEGES get of new objects in a schema.';

DO $$
DECLARE
    entry regprocedure;
BEGIN
    PERFORM attendrix_impl.revoke_default_grants('attendrix'), attendrix_impl.revoke_default_grants('attendrix_impl');
    -- At every way in, a policy that would hide the app's rows raises an error instead: a hidden student would be erased.
    FOR entry IN SELECT p.oid FROM pg_catalog.pg_proc p
                 WHERE p.pronamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace)
                   AND (p.prosecdef OR (p.pronamespace = 'attendrix'::regnamespace AND p.proconfig IS NOT NULL)) LOOP
        EXECUTE format('ALTER FUNCTION %s SET row_security = off', entry);
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA attendrix TO PUBLIC;
GRANT EXECUTE ON FUNCTION attendrix.gcal_event_id(text, text), attendrix.gcal_event_id(uuid, uuid), attendrix.backoff_vt,
    attendrix.quiet_hours_allows, attendrix.render_notification, attendrix.group_recipients, attendrix.summary_period TO PUBLIC;
-- Rendering and quiet hours read these with the caller's own rights.
GRANT SELECT ON attendrix.active_notification_types, attendrix.active_notification_templates TO PUBLIC;
