-- What the phone is told about a student's sync.

CREATE FUNCTION attendrix_impl.show_status(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    link attendrix_impl.connection;
BEGIN
    UPDATE attendrix_impl.connection SET shown = true WHERE user_id = student RETURNING * INTO link;
    IF FOUND THEN
        PERFORM attendrix_app.show_google_status(
            student, link.google_email, link.calendar_id, link.status, link.last_error,
            link.last_synced_at, false);
    END IF;
EXCEPTION WHEN OTHERS THEN
    -- The sweep tries again. A locked or changed row of the app's must not hold up anyone's sync.
    RAISE WARNING 'attendrix could not update the Google status of student %: %', student, SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.show_status IS
    'Copies a connection''s state to the row that the phone reads.';

CREATE FUNCTION attendrix_impl.note_synced(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused bigint := (
        SELECT count(*) FROM attendrix_impl.calendar_event
        WHERE user_id = student AND refusal IS NOT NULL AND ends_at > now()
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET last_synced_at = now(),
        last_error = CASE WHEN refused > 0 THEN format('Google refused %s of the events.', refused)
                     END,
        shown = false
    WHERE user_id = student;
    PERFORM attendrix_impl.show_status(student);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_synced IS
    'Records that nothing is left to write for a student.';

CREATE FUNCTION attendrix_impl.note_grant_lost(student uuid, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.connection
    SET status = 'error', refresh_token = NULL, last_error = reason, shown = false
    WHERE user_id = student;
    PERFORM attendrix_impl.show_status(student);
    RAISE WARNING 'attendrix stopped syncing the calendar of student %: %', student, reason;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_grant_lost IS
    'Stops a student''s sync until they connect again.';

CREATE FUNCTION attendrix_impl.note_sync_given_up(archived_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := (
        SELECT attendrix_impl.as_uuid(body ->> 'user_id')
        FROM attendrix_impl.messages('gcal_sync_queue', ARRAY[archived_id], archived => true)
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET last_error = 'The calendar could not be updated. It will be tried again.', shown = false
    WHERE user_id = student AND status = 'active';
    IF FOUND THEN
        PERFORM attendrix_impl.show_status(student);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_sync_given_up IS
    'Tells the student, if there is one, whose message became a dead letter.';
