-- setup() and teardown().

CREATE TABLE attendrix_impl.tick (
    job_name text PRIMARY KEY,
    schedule text NOT NULL,
    command text NOT NULL,
    period interval NOT NULL,
    expected_since timestamptz,
    ran_at timestamptz
);
COMMENT ON TABLE attendrix_impl.tick IS 'The jobs that setup() gives pg_cron.';

INSERT INTO attendrix_impl.tick VALUES
    ('attendrix_sweep', '* * * * *', 'SELECT attendrix.sweep()', '1 minute'),
    ('attendrix_evaluate_notifications', '* * * * *', 'SELECT attendrix.evaluate_notifications()', '1 minute');

CREATE FUNCTION attendrix_impl.note_tick(job text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.tick SET ran_at = now()
    WHERE job_name = (SELECT job_name FROM attendrix_impl.tick WHERE job_name = job FOR UPDATE SKIP LOCKED);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_tick IS 'Records that a tick ran, whoever called it, if its transaction commits. Never waits.';

CREATE FUNCTION attendrix_impl.require_superuser(action text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING MESSAGE = format('only a superuser may run attendrix.%s()', action);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_superuser IS 'Raises an error unless the caller is a superuser.';

CREATE FUNCTION attendrix_impl.create_queues() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    wanted text;
    waiting bigint;
    made boolean := false;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pgmq') THEN
        RAISE feature_not_supported USING MESSAGE = 'the pgmq extension is not installed on this server', HINT = 'Install PGMQ 1.11 or later.';
    END IF;
    -- Our triggers write to its tables with a superuser's rights. Where PGMQ is there already, a superuser has chosen its owner.
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pgmq')
       AND EXISTS (SELECT FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner WHERE n.nspname = 'pgmq' AND NOT r.rolsuper) THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "pgmq" exists without its extension, and its owner is not a superuser',
            HINT = 'Drop that schema or, if you trust its owner, run CREATE EXTENSION pgmq yourself.';
    END IF;
    CREATE EXTENSION IF NOT EXISTS pgmq;
    IF to_regprocedure('pgmq.set_vt(text, bigint, timestamptz)') IS NULL THEN
        RAISE feature_not_supported USING MESSAGE = 'this version of PGMQ is too old', HINT = 'Install PGMQ 1.11 or later, and run ALTER EXTENSION pgmq UPDATE.';
    END IF;
    FOREACH wanted IN ARRAY ARRAY['gcal_sync_queue', 'notification_queue', 'scheduled_job_queue'] LOOP
        IF to_regclass('pgmq.q_' || wanted) IS NULL THEN
            PERFORM pgmq.create(wanted);
            -- Their messages went with the old archive, and this queue numbers its own from 1.
            DELETE FROM attendrix_impl.dead_letter d WHERE d.queue = wanted AND d.msg_id IS NOT NULL;
            -- A queue is small and turns over all the time.
            EXECUTE format('ALTER TABLE pgmq.%I SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)', 'q_' || wanted);
            INSERT INTO attendrix_impl.queue VALUES (wanted, true) ON CONFLICT (name) DO UPDATE SET made_by_setup = true;
            made := true;
        ELSIF NOT EXISTS (SELECT FROM attendrix_impl.queue q WHERE q.name = wanted) THEN
            EXECUTE format($q$SELECT count(*) FROM pgmq.%I WHERE message -> 'v' IS DISTINCT FROM '1'$q$, 'q_' || wanted) INTO waiting;
            IF waiting > 0 THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = format('queue "%s" holds %s messages from before attendrix', wanted, waiting),
                    HINT = 'Let their own workers drain them, or purge the queue, then run setup() again.';
            END IF;
            INSERT INTO attendrix_impl.queue VALUES (wanted, false);
        END IF;
    END LOOP;
    IF to_regclass('pgmq.attendrix_by_student') IS NULL THEN
        CREATE INDEX attendrix_by_student ON pgmq.q_gcal_sync_queue ((message ->> 'user_id'));
    END IF;
    IF to_regclass('pgmq.attendrix_soonest_first') IS NULL THEN
        CREATE INDEX attendrix_soonest_first ON pgmq.q_gcal_sync_queue ((message ->> 'next') COLLATE "C" NULLS FIRST, msg_id)
        WHERE message ->> 'user_id' IS NOT NULL;
    END IF;
    RETURN made;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_queues IS 'Creates PGMQ and the queues where they are absent. True if a queue was.';

CREATE FUNCTION attendrix_impl.schedule_ticks() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    UPDATE attendrix_impl.tick SET expected_since = now() WHERE expected_since IS NULL;
    BEGIN
        CREATE EXTENSION IF NOT EXISTS pg_cron;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'attendrix cannot use pg_cron in this database: %', SQLERRM
        USING HINT = 'Preload pg_cron with cron.database_name set to this database, or have another scheduler run: '
                     || (SELECT string_agg(format('%s (%s)', command, schedule), '; ' ORDER BY job_name) FROM attendrix_impl.tick);
        RETURN;
    END;
    PERFORM cron.schedule(t.job_name, t.schedule, t.command || ' WHERE NOT attendrix_impl.is_restoring()') FROM attendrix_impl.tick t
    WHERE NOT EXISTS (SELECT FROM cron.job j WHERE j.jobname::text = t.job_name);
END $$;
COMMENT ON FUNCTION attendrix_impl.schedule_ticks IS 'Creates pg_cron and our jobs where they are absent, or warns that it cannot.';

CREATE FUNCTION attendrix.setup(app_schema text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_queue boolean;
    new_adapter boolean;
BEGIN
    PERFORM attendrix_impl.require_superuser('setup');
    -- Also makes two calls at once take turns.
    INSERT INTO attendrix_impl.attachment AS a VALUES (true, coalesce($1, 'public'))
    ON CONFLICT (only_row) DO UPDATE SET app_schema = coalesce($1, a.app_schema);
    new_queue := attendrix_impl.create_queues();
    new_adapter := attendrix_impl.attach();
    IF new_queue OR new_adapter THEN
        PERFORM attendrix_impl.refresh_offerings(), attendrix_impl.refresh_enrolments(ARRAY(SELECT user_id FROM attendrix_app.students));
        PERFORM attendrix_impl.changed_audiences();
        PERFORM attendrix_impl.queue_audience('{"everyone": true}') WHERE EXISTS (SELECT FROM attendrix_impl.connection);
    END IF;
    PERFORM attendrix_impl.create_roles(), attendrix_impl.schedule_ticks();
    PERFORM attendrix_impl.wake(name) FROM attendrix_impl.queue;
    IF attendrix_impl.worker_status() -> 'preloaded' = 'false' OR current_setting('attendrix.database') <> current_database() THEN
        RAISE WARNING 'no attendrix worker will serve this database'
        USING HINT = format('Add attendrix_ext to shared_preload_libraries, set attendrix.database = %L, and restart the server.', current_database());
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.setup IS
    'Creates what is absent: PGMQ, pg_cron, roles, queues, cron jobs, and the adapter for the app''s tables (in schema public at first). Safe to repeat.';

CREATE FUNCTION attendrix.teardown() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    part attendrix_impl.adapter_part;
BEGIN
    PERFORM attendrix_impl.require_superuser('teardown'), attendrix.detach();
    IF to_regclass('cron.job') IS NOT NULL THEN
        DELETE FROM cron.job_run_details WHERE jobid IN (SELECT jobid FROM cron.job WHERE jobname::text IN (SELECT job_name FROM attendrix_impl.tick));
        PERFORM cron.unschedule(jobid) FROM cron.job WHERE jobname::text IN (SELECT job_name FROM attendrix_impl.tick);
    END IF;
    IF to_regnamespace('pgmq') IS NOT NULL THEN
        DROP INDEX IF EXISTS pgmq.attendrix_by_student, pgmq.attendrix_soonest_first;
        PERFORM pgmq.drop_queue(name) FROM attendrix_impl.queue WHERE made_by_setup AND to_regclass('pgmq.q_' || name) IS NOT NULL;
    END IF;
    -- Their messages went with the archives, and a new queue numbers its own from 1.
    DELETE FROM attendrix_impl.dead_letter d USING attendrix_impl.queue q WHERE d.queue = q.name AND q.made_by_setup AND d.msg_id IS NOT NULL;
    DELETE FROM attendrix_impl.queue;
    UPDATE attendrix_impl.tick SET expected_since = NULL, ran_at = NULL;
    FOR part IN SELECT p.* FROM attendrix_impl.adapter_part p JOIN attendrix_impl.attached_part known USING (name)
                WHERE p.signature IS NOT NULL AND attendrix_impl.printed_part(p) = known.printed LOOP
        EXECUTE format('DROP FUNCTION attendrix_app.%I', part.name);
    END LOOP;
    BEGIN
        DROP SCHEMA IF EXISTS attendrix_app;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        RAISE WARNING 'schema attendrix_app was kept, because it holds objects of your own';
    END;
END $$;
COMMENT ON FUNCTION attendrix.teardown IS 'detach(), and also removes the cron jobs and the queues that setup() made. The app''s data and the log stay.';
