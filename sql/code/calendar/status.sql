-- What the phone is told about a student's sync. A show_google_status job copies it to the app's
-- row as it is by then. Its args may have "connecting", to make that row or switch it on, and
-- "is_legacy", for a row from before attendrix that has no connection here.

CREATE FUNCTION attendrix_impl.status_writes(args jsonb) RETURNS TABLE (arguments text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link attendrix_impl.connection;
    connecting boolean := args ? 'connecting';
BEGIN
    SELECT * INTO link FROM attendrix_impl.connection WHERE user_id = (args ->> 'user_id')::uuid;
    IF NOT FOUND AND NOT args ? 'is_legacy' THEN
        RETURN;
    END IF;
    link.status := coalesce(
        CASE WHEN link.is_kept_out THEN 'error' ELSE link.status END, 'disconnected');
    RETURN QUERY
    SELECT ARRAY[args ->> 'user_id', link.google_email, link.calendar_id, step.status,
                 link.last_error, to_json(link.last_synced_at) #>> '{}', step.is_connecting::text]
    FROM (VALUES
        -- Connecting makes a row that is switched on and has never synced.
        (connecting AND link.user_id IS NOT NULL, link.status, true),
        (connecting AND link.is_paused, 'disconnected', false),
        (NOT connecting OR link.is_paused OR link.status <> 'active'
         OR link.last_synced_at IS NOT NULL, link.status, false)
    ) AS step (is_needed, status, is_connecting)
    WHERE step.is_needed;
END $$;
COMMENT ON FUNCTION attendrix_impl.status_writes IS
    'The calls of show_google_status() that a job comes to, in order.';

CREATE FUNCTION attendrix_impl.show_status(args jsonb) RETURNS void
-- The stock function does not wait for its row. This covers the table, and a team's own function.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    -- So that a disconnect cannot be overwritten by the status from before it.
    PERFORM FROM attendrix_impl.connection WHERE user_id = (args ->> 'user_id')::uuid FOR SHARE;
    PERFORM attendrix_impl.call_adapter('show_google_status', arguments)
    FROM attendrix_impl.status_writes(args);
END $$;
COMMENT ON FUNCTION attendrix_impl.show_status IS 'Writes a status, on one server.';

CREATE FUNCTION attendrix_impl.queue_statuses(students uuid[], args jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF students <> '{}' AND attendrix_impl.may_write('show_google_status') THEN
        PERFORM attendrix_impl.add_student_jobs('show_google_status', students, args);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_statuses IS 'Has these students'' statuses written.';

CREATE FUNCTION attendrix_impl.try_to_show_status(student uuid, args jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.is_following() THEN
        PERFORM attendrix_impl.queue_statuses(ARRAY[student], args);
    ELSE
        PERFORM attendrix_impl.show_status(args || jsonb_build_object('user_id', student));
    END IF;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.queue_statuses(ARRAY[student], args);
END $$;
COMMENT ON FUNCTION attendrix_impl.try_to_show_status IS
    'Writes a status in the caller''s transaction or, if the app holds or refuses its row, leaves '
    'it to a job.';

CREATE FUNCTION attendrix_impl.note_synced(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused bigint := (
        SELECT count(*) FROM attendrix_impl.calendar_event
        WHERE user_id = student AND refusal IS NOT NULL AND ends_at > now()
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET last_synced_at = now(), is_kept_out = false,
        last_error = CASE WHEN refused > 0 THEN format('Google refused %s of the events.', refused)
                     END
    WHERE user_id = student;
    PERFORM attendrix_impl.queue_statuses(ARRAY[student]);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_synced IS
    'Records that nothing is left to write for a student.';

CREATE FUNCTION attendrix_impl.note_grant_lost(student uuid, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.connection SET status = 'error', refresh_token = NULL, last_error = reason
    WHERE user_id = student;
    PERFORM attendrix_impl.queue_statuses(ARRAY[student]);
    RAISE WARNING 'attendrix stopped syncing the calendar of student %: %', student, reason;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_grant_lost IS
    'Stops a student''s sync until they connect again.';

CREATE FUNCTION attendrix_impl.note_kept_out(student uuid, reason text) RETURNS void
BEGIN ATOMIC
    -- With a repair wanted, no sync can end without having asked Google.
    UPDATE attendrix_impl.connection
    SET is_kept_out = true, repair_wanted = true, last_error = reason
    WHERE user_id = student;
    SELECT attendrix_impl.queue_statuses(ARRAY[student]);
END;
COMMENT ON FUNCTION attendrix_impl.note_kept_out IS
    'Tells a student that Google keeps the app out. Their next sync tries the same token again.';

CREATE FUNCTION attendrix_impl.note_sync_given_up(student uuid) RETURNS void
BEGIN ATOMIC
    UPDATE attendrix_impl.connection
    SET last_error = 'The calendar could not be updated. It will be tried again.'
    WHERE user_id = student AND status = 'active';
    SELECT attendrix_impl.queue_statuses(ARRAY[student]);
END;
COMMENT ON FUNCTION attendrix_impl.note_sync_given_up IS
    'Tells the student whose sync became a dead letter.';
