-- A student's link to Google: making it, ending it, and showing it to the phone.

CREATE FUNCTION attendrix_impl.seal(owner uuid, secret text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'seal_wrapper';
COMMENT ON FUNCTION attendrix_impl.seal IS 'Encrypts a student''s secret with the key in the secrets file. No SQL function decrypts.';

CREATE FUNCTION attendrix_impl.reseal(owner uuid, sealed text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reseal_wrapper';
COMMENT ON FUNCTION attendrix_impl.reseal IS 'A sealed value under the current key; NULL if no key in the file opens it.';

CREATE FUNCTION attendrix_impl.key_prefixes() RETURNS text[]
LANGUAGE c AS 'MODULE_PATHNAME', 'key_prefixes_wrapper';
COMMENT ON FUNCTION attendrix_impl.key_prefixes IS 'How values sealed with each key in the file begin, the current key first.';

CREATE FUNCTION attendrix_impl.new_secret() RETURNS text
RETURN replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');
COMMENT ON FUNCTION attendrix_impl.new_secret IS '244 random bits as hexadecimal digits.';

CREATE FUNCTION attendrix_impl.hashed(secret text) RETURNS bytea
STABLE RETURN sha256(convert_to(secret, 'UTF8'));
COMMENT ON FUNCTION attendrix_impl.hashed IS 'What is stored of a secret that only has to be recognised.';

CREATE TABLE attendrix_impl.farewell (
    id uuid PRIMARY KEY,
    user_id uuid NOT NULL,
    google_email text NOT NULL,
    google_subject text,
    refresh_token text,
    remove_calendar boolean NOT NULL,
    calendar_id text,
    give_up_at timestamptz NOT NULL DEFAULT now() + interval '1 hour'
);
COMMENT ON TABLE attendrix_impl.farewell IS
    'Grants to revoke, by their grant_id. The worker erases the token as it takes the errand, and retries from memory.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.farewell', '');

CREATE FUNCTION attendrix_impl.require_student(student uuid) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the app''s tables are not attached', HINT = 'Run SELECT attendrix.setup().';
    END IF;
    IF NOT EXISTS (SELECT FROM attendrix_app.students s WHERE s.user_id = student) THEN
        RAISE no_data_found USING MESSAGE = format('there is no student with id %s', coalesce(student::text, 'NULL'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_student IS 'Raises an error unless the app knows this student.';

CREATE FUNCTION attendrix_impl.show_status(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    c attendrix_impl.connection;
BEGIN
    UPDATE attendrix_impl.connection SET shown = true WHERE user_id = student RETURNING * INTO c;
    PERFORM attendrix_app.show_google_status(c.user_id, c.google_email, c.calendar_id, c.status, c.last_error, c.last_synced_at, false) WHERE FOUND;
EXCEPTION WHEN OTHERS THEN
    -- The sweep tries again. A locked or changed row of the app's must not hold up anyone's sync.
    RAISE WARNING 'attendrix could not update the Google status of student %: %', student, SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.show_status IS 'Copies a connection''s state to the row that the phone reads.';

CREATE FUNCTION attendrix_impl.bid_farewell(c attendrix_impl.connection, remove_calendar boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF c.refresh_token IS NOT NULL THEN
        INSERT INTO attendrix_impl.farewell VALUES (c.grant_id, c.user_id, c.google_email, c.google_subject, c.refresh_token, remove_calendar, c.calendar_id);
        PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_build_object('errand', c.grant_id));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.bid_farewell IS 'Hands a grant to the worker to be revoked.';

CREATE FUNCTION attendrix_impl.same_account(c attendrix_impl.connection, email text, subject text) RETURNS boolean
IMMUTABLE RETURN coalesce((c).google_subject = subject, lower((c).google_email) = lower(email));
COMMENT ON FUNCTION attendrix_impl.same_account IS 'Compares Google accounts by id, or by address where an import left the id unknown.';

CREATE FUNCTION attendrix_impl.connect(student uuid, email text, subject text, sealed_token text, calendar text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before attendrix_impl.connection;
    same boolean;
    kept boolean;
BEGIN
    SELECT * INTO before FROM attendrix_impl.connection WHERE user_id = student FOR UPDATE;
    same := coalesce(attendrix_impl.same_account(before, email, subject), false);
    -- Revoking the old token of the same account would end the new grant with it.
    IF NOT same THEN
        PERFORM attendrix_impl.bid_farewell(before, false);
    END IF;
    calendar := coalesce(calendar, CASE WHEN same THEN before.calendar_id WHEN before.user_id IS NULL THEN (
        SELECT nullif(btrim(g.calendar_id), '') FROM attendrix_app.google_integrations g WHERE g.user_id = student AND lower(g.google_email) = lower(email)) END);
    kept := coalesce(same AND calendar = before.calendar_id, false);
    IF NOT kept THEN
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
    END IF;
    PERFORM attendrix_impl.adopt_event_ids(student) WHERE calendar IS NOT NULL;
    DELETE FROM attendrix_impl.connection WHERE user_id = student;
    INSERT INTO attendrix_impl.connection (user_id, status, google_email, google_subject, refresh_token, calendar_id, repair_wanted, last_synced_at, shown)
    VALUES (student, 'active', email, coalesce(subject, CASE WHEN same THEN before.google_subject END), sealed_token, calendar, kept,
            CASE WHEN kept THEN before.last_synced_at END, true);
    PERFORM attendrix_app.show_google_status(student, email, calendar, 'active', NULL, CASE WHEN kept THEN before.last_synced_at END, true);
    PERFORM attendrix.request_calendar_sync(student);
END $$;
COMMENT ON FUNCTION attendrix_impl.connect IS 'Stores a grant and queues the first sync. The same account goes on with its calendar.';

CREATE FUNCTION attendrix.import_google_connection(user_id uuid, google_email text, refresh_token text, calendar_id text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spaces text := E' \t\r\n';
BEGIN
    PERFORM attendrix_impl.require_student(user_id), attendrix_impl.require('google_email', btrim(google_email, spaces) <> ''),
            attendrix_impl.require('refresh_token', btrim(refresh_token, spaces) <> '');
    IF greatest(octet_length(google_email), octet_length(refresh_token), octet_length(calendar_id)) > 2048 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'google_email, refresh_token and calendar_id may each be at most 2048 bytes long';
    END IF;
    PERFORM attendrix_impl.connect(user_id, btrim(google_email, spaces), NULL,
                                   attendrix_impl.seal(user_id, btrim(refresh_token, spaces)), nullif(btrim(calendar_id, spaces), ''));
END $$;
COMMENT ON FUNCTION attendrix.import_google_connection IS 'Adopts a grant made before attendrix, with its calendar and event ids, and queues a sync.';

CREATE FUNCTION attendrix.disconnect_google(user_id uuid, remove_calendar boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before attendrix_impl.connection;
    remove boolean;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    UPDATE attendrix_impl.consent f SET status = 'failed', error = 'disconnected', code = NULL, verifier = NULL
    WHERE f.user_id = $1 AND f.status IN ('begun', 'pending');
    SELECT * INTO before FROM attendrix_impl.connection c WHERE c.user_id = $1 FOR UPDATE;
    -- Without a token, the calendar cannot be removed, so its id is still worth keeping.
    remove := remove_calendar IS TRUE AND before.refresh_token IS NOT NULL;
    PERFORM attendrix_impl.bid_farewell(before, remove);
    UPDATE attendrix_impl.connection c
    SET status = 'disconnected', grant_id = DEFAULT, refresh_token = NULL, last_error = NULL, calendar_id = CASE WHEN NOT remove THEN c.calendar_id END
    WHERE c.user_id = $1;
    DELETE FROM attendrix_impl.calendar_event l WHERE l.user_id = $1 AND remove;
    -- Also for a row from before attendrix, which has no connection here.
    PERFORM attendrix_app.show_google_status(user_id, before.google_email, CASE WHEN NOT remove THEN before.calendar_id END, 'disconnected', NULL, before.last_synced_at, false);
    RETURN coalesce(before.status <> 'disconnected', false);
END $$;
COMMENT ON FUNCTION attendrix.disconnect_google IS
    'Stops a student''s sync. The worker removes the calendar if asked, revokes the grant and erases the token. False if not connected.';

CREATE FUNCTION attendrix_impl.adopt_late_calendar(student uuid, old_grant uuid, calendar text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.farewell SET calendar_id = calendar WHERE id = old_grant AND remove_calendar;
    IF NOT FOUND THEN
        -- If the student has since chosen another account, the id is found to be foreign and is replaced.
        UPDATE attendrix_impl.connection SET calendar_id = calendar WHERE user_id = student AND calendar_id IS NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_late_calendar IS 'Keeps track of a calendar that was being made when its student disconnected or reconnected.';

CREATE FUNCTION attendrix.rotate_token_key(OUT rotated bigint, OUT unreadable bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current text := (attendrix_impl.key_prefixes())[1];
BEGIN
    WITH changed AS (
        UPDATE attendrix_impl.connection SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token)
        WHERE NOT starts_with(refresh_token, current) RETURNING starts_with(refresh_token, current) AS done
    )
    SELECT count(*) FILTER (WHERE done), count(*) FILTER (WHERE NOT done) INTO rotated, unreadable FROM changed;
    UPDATE attendrix_impl.farewell SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token) WHERE refresh_token IS NOT NULL;
    UPDATE attendrix_impl.consent SET verifier = coalesce(attendrix_impl.reseal(user_id, verifier), verifier), code = coalesce(attendrix_impl.reseal(user_id, code), code)
    WHERE verifier IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix.rotate_token_key IS 'Encrypts every stored token with TOKEN_ENCRYPTION_KEY, opening it with TOKEN_ENCRYPTION_KEY_OLD.';
