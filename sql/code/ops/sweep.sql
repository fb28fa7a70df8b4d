-- The tick that catches what the triggers missed, as when they were disabled or a queue was purged.

CREATE FUNCTION attendrix_impl.changed_audiences() RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    -- A bound that seldom moves, since each move changes every checksum.
    since timestamptz := date_trunc('month', now());
BEGIN
    RETURN QUERY
    WITH present (audience, hash) AS (
        SELECT jsonb_build_object('groups', jsonb_build_array(jsonb_build_array(course_id,
            NULL))), sum(hash_record_extended(c, 0))
        FROM attendrix_app.classes c WHERE c.starts_at > since
            AND course_id IS NOT NULL GROUP BY course_id
        UNION ALL
        SELECT jsonb_build_object('course_codes', jsonb_build_array(code)), sum(hash)
        FROM (SELECT t.course_code, hash_record_extended(t, 0) FROM attendrix_app.tasks t
            WHERE coalesce(t.exam_starts_at, t.due_at) > since
              UNION ALL SELECT c.course_code, hash_record_extended(c, 0)
                  FROM attendrix_app.courses c) k (code, hash)
        WHERE code IS NOT NULL GROUP BY code
        UNION ALL
        SELECT '{"everyone": true}', sum(hash_record_extended(a, 0))
            FROM attendrix_app.academic_events a HAVING count(*) > 0
    ), difference AS (
        SELECT audience, p.hash FROM present p FULL JOIN attendrix_impl.fingerprint f
            USING (audience) WHERE p.hash IS DISTINCT FROM f.hash
    ), gone AS (
        DELETE FROM attendrix_impl.fingerprint f USING difference d WHERE f.audience = d.audience
            AND d.hash IS NULL
    ), noted AS (
        INSERT INTO attendrix_impl.fingerprint SELECT * FROM difference WHERE hash IS NOT NULL
            ON CONFLICT (audience) DO UPDATE SET hash = excluded.hash
    )
    SELECT audience FROM difference;
END $$;
COMMENT ON FUNCTION attendrix_impl.changed_audiences IS
    'The audiences whose classes, tasks, names or academic events changed since the last call.';

CREATE FUNCTION attendrix_impl.queue_missed_changes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- While changes wait to be read, the checksums would only repeat them.
    IF NOT EXISTS (
        SELECT FROM attendrix_impl.messages('gcal_sync_queue')
        WHERE body ->> 'user_id' IS NULL AND body ->> 'errand' IS NULL
    ) THEN
        PERFORM attendrix_impl.queue_audience(audience)
        FROM attendrix_impl.changed_audiences() AS audience;
    END IF;
    PERFORM attendrix_impl.queue_courses(attendrix_impl.refresh_offerings());
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_missed_changes IS
    'Resyncs those whose timetable changed with no trigger firing.';

CREATE FUNCTION attendrix_impl.next_round_of_students() RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 2000;
    nil constant uuid := '00000000-0000-0000-0000-000000000000';
    round uuid[] := ARRAY(
        SELECT user_id FROM attendrix_app.students
        WHERE user_id > coalesce((SELECT after_user FROM attendrix_impl.sweep_cursor), nil)
        ORDER BY user_id LIMIT most
    );
BEGIN
    INSERT INTO attendrix_impl.sweep_cursor (after_user) VALUES (coalesce(round[most], nil))
    ON CONFLICT (only_row) DO UPDATE SET after_user = excluded.after_user;
    RETURN round;
END $$;
COMMENT ON FUNCTION attendrix_impl.next_round_of_students IS
    'The students whose turn it is to have their enrolments checked.';

CREATE FUNCTION attendrix_impl.queue_daily_repairs(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due uuid[] := ARRAY(
        SELECT user_id FROM attendrix_impl.connection
        WHERE status = 'active' AND next_repair_at <= at
        ORDER BY next_repair_at LIMIT 200 FOR UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET next_repair_at = at + interval '1 day' * (0.75 + random() / 2)
    WHERE user_id = ANY (due);
    PERFORM attendrix_impl.queue_students(due, repair => true);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_daily_repairs IS
    'About once a day for each student, never at a common hour, and few at a time after downtime.';

CREATE FUNCTION attendrix_impl.queue_lost_first_syncs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- EXCEPT stays linear, whatever the statistics say.
    PERFORM attendrix_impl.queue_students(ARRAY(
        SELECT user_id::text FROM attendrix_impl.connection
        WHERE status = 'active' AND last_synced_at IS NULL AND last_error IS NULL
        EXCEPT
        SELECT user_id::text FROM attendrix_app.google_integrations WHERE NOT is_sync_enabled
        EXCEPT
        SELECT body ->> 'user_id' FROM attendrix_impl.messages('gcal_sync_queue')
    )::uuid[]);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_lost_first_syncs IS
    'A first sync whose message was lost, and not given up, need not wait for the daily repair.';

CREATE FUNCTION attendrix_impl.show_stale_statuses() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.show_status(user_id)
    FROM (SELECT user_id FROM attendrix_impl.connection WHERE NOT shown LIMIT 50) AS stale;
END $$;
COMMENT ON FUNCTION attendrix_impl.show_stale_statuses IS
    'Tries again to write the Google statuses that the app''s table would not take.';

CREATE FUNCTION attendrix_impl.free_lapsed_claims() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.push_call
    SET claimed = false
    WHERE idempotency_key = ANY (ARRAY(
        SELECT idempotency_key FROM attendrix_impl.push_call
        WHERE claimed AND due_at < now() FOR UPDATE SKIP LOCKED));
    DELETE FROM attendrix.gcal_user_sync_leases
    WHERE user_id = ANY (ARRAY(
        SELECT user_id FROM attendrix.gcal_user_sync_leases
        WHERE expires_at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED));
END $$;
COMMENT ON FUNCTION attendrix_impl.free_lapsed_claims IS
    'Frees the calls and leases whose holder stopped renewing them.';

CREATE FUNCTION attendrix_impl.erase_spent_secrets(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.farewell
    SET refresh_token = NULL
    WHERE give_up_at < at AND refresh_token IS NOT NULL;
    DELETE FROM attendrix_impl.farewell WHERE give_up_at < at - interval '1 hour';
    DELETE FROM attendrix_impl.consent WHERE expires_at < at - interval '1 hour';
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_spent_secrets IS
    'Tokens and codes do not outlive their use, even if no worker ran.';

CREATE FUNCTION attendrix_impl.may_sweep() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock('attendrix_impl.sweep_cursor'::regclass::oid::integer, 0) THEN
        RETURN false;
    ELSIF to_regclass('attendrix_app.students') IS NULL
          OR NOT attendrix_impl.queue_exists('gcal_sync_queue') THEN
        RAISE WARNING 'attendrix: %', attendrix_impl.obstacle('gcal_sync_queue');
        RETURN false;
    ELSIF (SELECT bool_and(enabled IS NULL) FROM attendrix_impl.wanted_trigger) THEN
        -- A restore makes the triggers last. Until then the app's tables may be empty.
        RAISE WARNING 'attendrix: no trigger is on the app''s tables; unless a restore is under '
                      'way, run attendrix.setup()';
        RETURN false;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.may_sweep IS
    'Whether the app''s tables are there to be believed, and no other sweep is running.';

CREATE FUNCTION attendrix.sweep(at timestamptz DEFAULT now()) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '10s' AS $$
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_sweep');
    IF NOT attendrix_impl.may_sweep() THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.queue_missed_changes();
    PERFORM attendrix_impl.queue_students(
        attendrix_impl.refresh_enrolments(attendrix_impl.next_round_of_students()));
    PERFORM attendrix_impl.forget_students(attendrix_impl.vanished_students());
    PERFORM attendrix_impl.queue_daily_repairs(at);
    PERFORM attendrix_impl.queue_lost_first_syncs();
    PERFORM attendrix_impl.show_stale_statuses();
    PERFORM attendrix_impl.free_lapsed_claims();
    PERFORM attendrix_impl.erase_spent_secrets(at);
END $$;
COMMENT ON FUNCTION attendrix.sweep IS
    'A minute tick: queues what the triggers missed and each student''s daily repair, and frees '
    'claims that have run out.';
