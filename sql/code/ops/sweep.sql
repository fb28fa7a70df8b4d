-- The tick that catches what the triggers missed, as when they were disabled or a queue was purged.

CREATE FUNCTION attendrix_impl.touch_missed_items() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text;
BEGIN
    PERFORM attendrix_impl.request_scan('course')
    WHERE EXISTS (SELECT attendrix_impl.offering_changes());
    FOREACH kind IN ARRAY attendrix_impl.item_kinds() LOOP
        BEGIN
            PERFORM attendrix_impl.request_scan(kind)
            WHERE EXISTS (SELECT FROM attendrix_impl.fresh_differences(kind, NULL));
        EXCEPTION WHEN data_exception OR lock_not_available THEN
            RAISE WARNING 'attendrix could not sweep the % rows: %', kind, SQLERRM;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.touch_missed_items IS
    'Has the workers look at a kind of item that has changed with no trigger firing.';

CREATE FUNCTION attendrix_impl.note_resynced() RETURNS void
BEGIN ATOMIC
    INSERT INTO attendrix_impl.sweep_cursor (resynced_at) VALUES (clock_timestamp())
    ON CONFLICT (only_row) DO UPDATE SET resynced_at = excluded.resynced_at;
END;
COMMENT ON FUNCTION attendrix_impl.note_resynced IS
    'Records that calendars have been asked for all that is published.';

CREATE FUNCTION attendrix_impl.resync_recent_changes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := (SELECT resynced_at FROM attendrix_impl.sweep_cursor);
BEGIN
    -- While changes wait to be read, this would only repeat them.
    IF NOT EXISTS (
        SELECT FROM attendrix_impl.messages('gcal_sync_queue')
        WHERE body ->> 'user_id' IS NULL
    ) THEN
        PERFORM attendrix_impl.note_resynced();
        PERFORM attendrix_impl.queue_audience(attendrix_impl.calendar_audience_of(ARRAY(
            SELECT DISTINCT ON (kind, course_id, lab_group, course_code, teacher_id) item
            FROM attendrix_impl.published AS item
            WHERE revised_at > coalesce(since, '-infinity'))));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.resync_recent_changes IS
    'Asks once more for the calendars of what was lately published, in case the queue was purged.';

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

CREATE FUNCTION attendrix_impl.touch_missed_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    round uuid[] := attendrix_impl.next_round_of_students();
BEGIN
    BEGIN
        PERFORM attendrix_impl.request_scan(
            'student', ARRAY(SELECT user_id FROM attendrix_impl.fresh_seat_differences(round)));
    EXCEPTION WHEN data_exception THEN
        -- The worker finds whose row it is.
        PERFORM attendrix_impl.request_scan('student', round);
    END;
    PERFORM attendrix_impl.request_scan(
        'preference', ARRAY(SELECT user_id FROM attendrix_impl.preference_changes(round, '{}')));
    PERFORM attendrix_impl.request_scan(
        'attendance', ARRAY(SELECT user_id FROM attendrix_impl.absence_changes(round)));
    PERFORM attendrix_impl.request_scan('presence', attendrix_impl.presence_changes());
END $$;
COMMENT ON FUNCTION attendrix_impl.touch_missed_students IS
    'Has the workers look at students who have changed, gone or come back with no trigger firing.';

CREATE FUNCTION attendrix_impl.touch_attendance_under_new_rules() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rules text := attendrix_impl.attendance_rules();
BEGIN
    UPDATE attendrix_impl.sweep_cursor SET attendance_rules = rules
    WHERE attendance_rules IS DISTINCT FROM rules;
    IF FOUND THEN
        PERFORM attendrix_impl.request_scan(
            'attendance', ARRAY(SELECT user_id FROM attendrix_impl.attendance_check));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.touch_attendance_under_new_rules IS
    'Has everyone who has an absence counted again, if the rules are not those of the last sweep.';

CREATE FUNCTION attendrix_impl.queue_daily_repairs(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due uuid[] := ARRAY(
        SELECT user_id FROM attendrix_impl.connection
        -- One that is days ahead was set by a sweep that had the wrong time.
        WHERE status = 'active' AND next_repair_at NOT BETWEEN at AND at + interval '3 days'
        ORDER BY next_repair_at LIMIT 200 FOR UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET next_repair_at = at + interval '1 day' * (0.75 + random() / 2)
    WHERE user_id = ANY (due);
    PERFORM attendrix_impl.queue_syncs(due, repair => true);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_daily_repairs IS
    'About once a day for each student, never at a common hour, and few at a time after downtime.';

CREATE FUNCTION attendrix_impl.free_lapsed_claims() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.push_call
    SET claimed = false, history = history - 'untried'
    WHERE idempotency_key = ANY (ARRAY(
        SELECT idempotency_key FROM attendrix_impl.push_call
        WHERE claimed AND is_marked AND due_at < now() FOR UPDATE SKIP LOCKED));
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
    UPDATE attendrix_impl.revocation
    SET refresh_token = NULL
    WHERE give_up_at < at AND refresh_token IS NOT NULL;
    DELETE FROM attendrix_impl.revocation WHERE give_up_at < at - interval '1 hour';
    DELETE FROM attendrix_impl.consent WHERE expires_at < at - interval '1 hour';
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_spent_secrets IS
    'Tokens and codes do not outlive their use, even if no worker ran.';

CREATE FUNCTION attendrix_impl.may_sweep() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock('attendrix_impl.sweep_cursor'::regclass::oid::integer, 0)
       OR NOT attendrix_impl.may_tick() THEN
        RETURN false;
    ELSIF NOT attendrix_impl.queue_exists('gcal_sync_queue') THEN
        RAISE WARNING 'attendrix: %', attendrix_impl.blocker('gcal_sync_queue');
        RETURN false;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.may_sweep IS
    'Whether the app''s tables are there to be believed, and no other sweep is running.';

CREATE FUNCTION attendrix_impl.attach_swapped_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '250ms' AS $$
BEGIN
    PERFORM FROM attendrix_impl.attachment FOR UPDATE;
    PERFORM attendrix_impl.attach(), attendrix_impl.create_roles();
    PERFORM attendrix_impl.catch_up_with_app();
EXCEPTION WHEN lock_not_available OR syntax_error_or_access_rule_violation THEN
    RAISE WARNING 'attendrix still reads a table that has been renamed: %', SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_swapped_tables IS
    'Moves the stock views and the triggers to the tables that bear the names now.';

CREATE FUNCTION attendrix.sweep(at timestamptz DEFAULT now()) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '10s' AS $$
BEGIN
    PERFORM attendrix_impl.require_instant(at);
    IF at > now() + interval '1 year' THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('at must be at most a year ahead, but is %s', at);
    END IF;
    PERFORM attendrix_impl.note_tick('attendrix_sweep');
    IF NOT attendrix_impl.may_sweep() THEN
        RETURN;
    END IF;
    IF attendrix_impl.has_swapped_table() THEN
        PERFORM attendrix_impl.attach_swapped_tables();
        -- That has looked at everything, and holds locks that the app waits for.
        RETURN;
    END IF;
    -- A table that we write has a new owner.
    IF EXISTS (SELECT FROM attendrix_impl.writer WHERE NOT has_function_privilege(
        to_regrole(quote_ident(role)), attendrix_impl.adapter_function(part), 'EXECUTE'))
    THEN
        PERFORM attendrix_impl.create_roles();
    END IF;
    -- After a restore.
    UPDATE attendrix_impl.tick SET expected_since = now() WHERE expected_since IS NULL;
    PERFORM attendrix_impl.touch_missed_items();
    PERFORM attendrix_impl.touch_missed_students();
    PERFORM attendrix_impl.touch_attendance_under_new_rules();
    PERFORM attendrix_impl.resync_recent_changes();
    PERFORM attendrix_impl.queue_daily_repairs(at);
    PERFORM attendrix_impl.free_lapsed_claims();
    PERFORM attendrix_impl.retry_owed_jobs(dead_since => at - interval '1 hour');
    PERFORM attendrix_impl.erase_spent_secrets(at);
    PERFORM attendrix_impl.fold_tally();
END $$;
COMMENT ON FUNCTION attendrix.sweep IS
    'A minute tick: finds what the triggers missed, queues each student''s daily repair, and frees '
    'claims that have run out.';
