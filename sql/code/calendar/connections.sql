-- A student's link to Google: making it and ending it.

CREATE FUNCTION attendrix_impl.connect(
    student uuid, email text, subject text, sealed_token text, calendar text DEFAULT NULL
) RETURNS void
-- One statement may import a college into tables that were last analysed as empty.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    earlier attendrix_impl.connection;
    is_same_account boolean;
    is_same_calendar boolean;
    synced_at timestamptz;
BEGIN
    SELECT * INTO earlier FROM attendrix_impl.connection WHERE user_id = student FOR UPDATE;
    is_same_account := attendrix_impl.same_account(earlier, email, subject) IS TRUE;
    IF is_same_account THEN
        -- Its old token is not revoked, which would end the new grant with it.
        subject := coalesce(subject, earlier.google_subject);
        calendar := coalesce(calendar, earlier.calendar_id);
    ELSIF earlier.user_id IS NOT NULL THEN
        PERFORM attendrix_impl.queue_revocation(earlier, remove_calendar => false);
    ELSIF calendar IS NULL THEN
        -- The account may have one from before attendrix.
        calendar := (
            SELECT nullif(btrim(calendar_id), '') FROM attendrix_app.google_integrations
            WHERE user_id = student AND lower(google_email) = lower(email)
        );
    END IF;

    is_same_calendar := is_same_account AND (calendar = earlier.calendar_id) IS TRUE;
    IF is_same_calendar THEN
        synced_at := earlier.last_synced_at;
    ELSE
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
    END IF;
    PERFORM attendrix_impl.adopt_event_ids(student) WHERE calendar IS NOT NULL;

    DELETE FROM attendrix_impl.connection WHERE user_id = student;
    INSERT INTO attendrix_impl.connection (
        user_id, status, google_email, google_subject, refresh_token, calendar_id, repair_wanted,
        last_synced_at)
    VALUES (student, 'active', email, subject, sealed_token, calendar, is_same_calendar, synced_at);
    PERFORM attendrix_impl.try_to_show_status(student, '{"connecting": true}');
    PERFORM attendrix_impl.queue_syncs(ARRAY[student]);
END $$;
COMMENT ON FUNCTION attendrix_impl.connect IS
    'Stores a grant and queues the first sync. The same account goes on with its calendar.';

CREATE FUNCTION attendrix.import_google_connection(
    user_id uuid, google_email text, refresh_token text, calendar_id text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_student(user_id),
            attendrix_impl.require('google_email', attendrix_impl.trimmed(google_email) <> ''),
            attendrix_impl.require('refresh_token', attendrix_impl.trimmed(refresh_token) <> '');
    IF 2048 < greatest(
        octet_length(google_email), octet_length(refresh_token), octet_length(calendar_id)
    ) THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'google_email, refresh_token and calendar_id may each be at most 2048 bytes long';
    END IF;
    PERFORM attendrix_impl.connect(
        student => user_id,
        email => attendrix_impl.trimmed(google_email),
        subject => NULL,
        sealed_token => attendrix_impl.seal(user_id, attendrix_impl.trimmed(refresh_token)),
        calendar => nullif(attendrix_impl.trimmed(calendar_id), ''));
END $$;
COMMENT ON FUNCTION attendrix.import_google_connection IS
    'Adopts a grant made before attendrix, with its calendar and event ids, and queues a sync.';

CREATE FUNCTION attendrix.disconnect_google(user_id uuid, remove_calendar boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
    earlier attendrix_impl.connection;
    removing boolean;
    kept_calendar text;
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    UPDATE attendrix_impl.consent AS attempt
    SET status = 'failed', error = 'disconnected', code = NULL, verifier = NULL
    WHERE attempt.user_id = student AND attempt.status IN ('begun', 'pending');

    SELECT * INTO earlier FROM attendrix_impl.connection AS link
    WHERE link.user_id = student FOR UPDATE;
    -- Without a token, the calendar cannot be removed, so its id is still worth keeping.
    removing := remove_calendar IS TRUE AND earlier.refresh_token IS NOT NULL;
    PERFORM attendrix_impl.queue_revocation(earlier, remove_calendar => removing);
    IF removing THEN
        DELETE FROM attendrix_impl.calendar_event AS held WHERE held.user_id = student;
    ELSE
        kept_calendar := earlier.calendar_id;
    END IF;
    UPDATE attendrix_impl.connection AS link
    SET status = 'disconnected',
        grant_id = DEFAULT,
        refresh_token = NULL,
        last_error = NULL,
        is_kept_out = false,
        calendar_id = kept_calendar
    WHERE link.user_id = student;
    PERFORM attendrix_impl.try_to_show_status(
        student, jsonb_strip_nulls(jsonb_build_object('is_legacy', nullif(NOT FOUND, false))));
    RETURN (earlier.status <> 'disconnected') IS TRUE;
END $$;
COMMENT ON FUNCTION attendrix.disconnect_google IS
    'Stops a student''s sync. The worker removes the calendar if asked, revokes the grant and '
    'erases the token. False if not connected.';
