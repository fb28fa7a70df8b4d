-- setup() and teardown().

\ir cron_jobs.sql

CREATE FUNCTION attendrix_impl.catch_up_with_app(just_read text[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.request_scan(source)
    FROM unnest(attendrix_impl.sources() || '{attendance}') AS source
    WHERE source <> ALL (just_read);
    PERFORM attendrix_impl.lock_publishing();
    PERFORM attendrix_impl.refresh(attendrix_impl.sources());
    PERFORM attendrix_impl.note_resynced();
    IF EXISTS (SELECT FROM attendrix_impl.connection) THEN
        PERFORM attendrix_impl.queue_audience('{"everyone": true}');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.catch_up_with_app IS
    'Reads the app''s tables afresh and resyncs every calendar, in case changes were missed.';

CREATE FUNCTION attendrix_impl.warn_if_unserved() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.worker_status() -> 'preloaded' = 'false'
       OR current_setting('attendrix.database') <> current_database()
    THEN
        RAISE WARNING 'no attendrix worker will serve this database'
        USING HINT = format(
            'Add attendrix_ext to shared_preload_libraries, set attendrix.database = %L, and '
            'restart the server.', current_database());
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_if_unserved IS
    'Warns if the server''s configuration starts no worker for this database.';

CREATE FUNCTION attendrix_impl.lacks_time_zone() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status();
    RETURN attendrix_impl.has_own_tables() AND NOT EXISTS (
        SELECT FROM pg_settings WHERE name = 'attendrix.default_time_zone' AND source <> 'default'
        UNION ALL
        -- The reload may still be on its way.
        SELECT FROM pg_file_settings WHERE name = 'attendrix.default_time_zone');
END $$;
COMMENT ON FUNCTION attendrix_impl.lacks_time_zone IS
    'Whether a college would be told its times in the zone of the Attendrix app, without having '
    'chosen it.';

CREATE FUNCTION attendrix_impl.time_zone_hint() RETURNS text
IMMUTABLE RETURN 'Run ALTER SYSTEM SET attendrix.default_time_zone = ''Europe/London'', with your '
                 'own zone, and then SELECT pg_reload_conf().';
COMMENT ON FUNCTION attendrix_impl.time_zone_hint IS 'The fix for lacks_time_zone().';

CREATE FUNCTION attendrix.setup(app_schema text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named_schema text := app_schema;
    queues_changed boolean;
    adapter_changed boolean;
    just_read text[];
BEGIN
    PERFORM attendrix_impl.require_superuser('setup');
    PERFORM attendrix_impl.require_fresh_snapshot();
    -- Also makes two calls at once take turns.
    INSERT INTO attendrix_impl.attachment AS attached (app_schema)
    VALUES (coalesce(named_schema, 'public'))
    ON CONFLICT (only_row) DO UPDATE SET app_schema = coalesce(named_schema, attached.app_schema);

    queues_changed := attendrix_impl.create_queues();
    adapter_changed := attendrix_impl.attach();
    -- An update must not fail for it. There doctor() asks.
    IF NOT EXISTS (SELECT FROM attendrix_impl.publishing WHERE has_begun)
       AND attendrix_impl.lacks_time_zone()
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'in which time zone is the college? attendrix.default_time_zone is not set',
            HINT = attendrix_impl.time_zone_hint();
    END IF;
    PERFORM attendrix_impl.learn_switches();
    -- The end of a copy does the same.
    IF NOT attendrix_impl.is_copying() THEN
        just_read := attendrix_impl.begin_publishing();
        PERFORM attendrix_impl.catch_up_with_app(just_read) WHERE queues_changed OR adapter_changed;
    END IF;
    PERFORM attendrix_impl.create_roles();
    PERFORM attendrix_impl.schedule_ticks();
    PERFORM attendrix_impl.wake(name) FROM attendrix_impl.queue;
    PERFORM attendrix_impl.warn_if_unserved();
    PERFORM attendrix_impl.warn_of_access();
END $$;
COMMENT ON FUNCTION attendrix.setup IS
    'Creates what is absent: PGMQ, pg_cron, roles, queues, cron jobs, and the adapter for the '
    'app''s tables (in schema public at first). After an update it renews the stock views, '
    'triggers and cron jobs. Safe to repeat.';

CREATE FUNCTION attendrix.teardown() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM attendrix_impl.require_superuser('teardown');
    -- Dead letters go with the queues.
    PERFORM attendrix_impl.retry_owed_jobs(dead_since => 'infinity');
    PERFORM attendrix_impl.revoke_from_writers();
    PERFORM attendrix.unfollow();
    PERFORM attendrix.detach();
    PERFORM attendrix_impl.unschedule_ticks();
    PERFORM attendrix_impl.drop_queues();
    PERFORM attendrix_impl.drop_adapter_schema();
END $$;
COMMENT ON FUNCTION attendrix.teardown IS
    'detach() and unfollow(), and also removes the cron jobs and the queues that setup() made. The '
    'app''s data and the log stay.';
