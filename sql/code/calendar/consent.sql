-- Connecting through Google's consent page. An attempt is begun, is pending once Google has called
-- back, and is connected or failed when a connect_google job has traded its code.

CREATE FUNCTION attendrix_impl.consent_request(
    owner uuid, state text, OUT url text, OUT verifier text, OUT redirect_uri text
) RETURNS SETOF record
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'consent_request_wrapper';
COMMENT ON FUNCTION attendrix_impl.consent_request IS
    'The address of Google''s consent page, with a new PKCE verifier, sealed.';

CREATE FUNCTION attendrix.begin_google_connect(user_id uuid, landing_url text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
    state text := attendrix_impl.new_secret();
    request record;
BEGIN
    PERFORM attendrix_impl.require_student(student),
            attendrix_impl.require('landing_url', landing_url <> '');
    IF octet_length(landing_url) > 2048 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'landing_url may be at most 2048 bytes long';
    END IF;
    IF 20 <= (
        SELECT count(*) FROM attendrix_impl.consent AS attempt
        WHERE attempt.user_id = student AND attempt.status = 'begun' AND attempt.expires_at > now()
    ) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'this student has 20 unfinished attempts to connect',
            HINT = 'Each ends after 10 minutes.';
    END IF;
    SELECT * INTO request FROM attendrix_impl.consent_request(student, state);
    INSERT INTO attendrix_impl.consent (state_hash, user_id, landing_url, redirect_uri, verifier)
    VALUES (attendrix_impl.hashed(state), student, landing_url, request.redirect_uri,
            request.verifier);
    RETURN request.url;
END $$;
COMMENT ON FUNCTION attendrix.begin_google_connect IS
    'The address of Google''s consent page for a student. Its state works once, for 10 minutes.';

CREATE FUNCTION attendrix.complete_google_connect(state text, code text, error text DEFAULT NULL)
RETURNS SETOF attendrix.google_connect_result
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given_code text := code;
    attempt attendrix_impl.consent;
    fault text;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent
    WHERE state_hash = attendrix_impl.hashed(state) FOR UPDATE;
    IF attempt.status IS DISTINCT FROM 'begun' THEN
        RETURN QUERY SELECT 'failed', 'invalid_state', attempt.landing_url;
        RETURN;
    END IF;
    fault := CASE
        WHEN attempt.expires_at <= now() THEN 'expired_state'
        -- The error comes from a browser and goes back to one, so only a plain code is kept.
        WHEN error IS NOT NULL
            THEN coalesce(substring(error FROM '^[a-z_]{1,40}$'), 'access_denied')
        WHEN (octet_length(given_code) BETWEEN 1 AND 2048) IS NOT TRUE THEN 'invalid_code'
    END;
    IF fault IS NOT NULL THEN
        UPDATE attendrix_impl.consent
        SET status = 'failed', error = fault, verifier = NULL
        WHERE id = attempt.id;
        RETURN QUERY SELECT 'failed', fault, attempt.landing_url;
        RETURN;
    END IF;
    UPDATE attendrix_impl.consent
    SET status = 'pending',
        code = attendrix_impl.seal(attempt.user_id, given_code),
        expires_at = now() + interval '1 minute'
    WHERE id = attempt.id;
    PERFORM attendrix_impl.add_job('connect_google', attempt.id::text);
    RETURN QUERY SELECT 'pending', NULL, attempt.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.complete_google_connect IS
    'Takes Google''s callback, spends its state, and hands the code to the worker.';

CREATE FUNCTION attendrix_impl.end_consent(attempt_id uuid, fault text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.consent
    SET status = CASE WHEN fault IS NULL THEN 'connected' ELSE 'failed' END,
        error = fault,
        code = NULL,
        verifier = NULL
    WHERE id = attempt_id AND status = 'pending';
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.end_consent IS
    'Ends a pending attempt, as connected if there is no fault. False if it is pending no longer.';

CREATE FUNCTION attendrix.google_connect_status(
    state text, OUT status text, OUT error text, OUT landing_url text
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempt attendrix_impl.consent;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent
    WHERE state_hash = attendrix_impl.hashed(state);
    error := CASE
        WHEN NOT FOUND THEN 'invalid_state'
        WHEN attempt.status = 'begun' AND attempt.expires_at <= now() THEN 'expired_state'
        WHEN attempt.status = 'pending' AND attempt.expires_at <= now() THEN 'google_unavailable'
        ELSE attempt.error
    END;
    status := CASE
        WHEN error IS NOT NULL THEN 'failed'
        WHEN attempt.status = 'connected' THEN 'connected'
        ELSE 'pending'
    END;
    landing_url := attempt.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.google_connect_status IS
    'How an attempt to connect stands: pending, connected, or failed with a short code.';

CREATE FUNCTION attendrix_impl.plan_connect(attempt_id uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempt attendrix_impl.consent;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent
    WHERE id = attempt_id AND status = 'pending';
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF attempt.expires_at <= now() THEN
        PERFORM attendrix_impl.end_consent(attempt_id, fault => 'google_unavailable');
        RETURN NULL;
    END IF;
    RETURN json_build_object(
        'user_id', attempt.user_id,
        'code', attempt.code,
        'verifier', attempt.verifier,
        'redirect_uri', attempt.redirect_uri,
        'follows_another', EXISTS (
            SELECT FROM attendrix_impl.consent
            WHERE user_id = attempt.user_id AND status = 'pending'
              AND expires_at > now() AND expires_at < attempt.expires_at));
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_connect IS
    'What the worker needs to trade a code; NULL if there is none, or it is too late.';

CREATE FUNCTION attendrix_impl.accept_grant(
    attempt_id uuid, student uuid, email text, subject text, sealed_token text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unwanted attendrix_impl.connection;
BEGIN
    IF attendrix_impl.end_consent(attempt_id, fault => NULL) THEN
        PERFORM attendrix_impl.connect(student, email, subject, sealed_token);
        RETURN;
    END IF;
    -- The student disconnected or was deleted during the exchange.
    unwanted.grant_id := attempt_id;
    unwanted.user_id := student;
    unwanted.google_email := email;
    unwanted.google_subject := subject;
    unwanted.refresh_token := sealed_token;
    PERFORM attendrix_impl.queue_revocation(unwanted, remove_calendar => false);
END $$;
COMMENT ON FUNCTION attendrix_impl.accept_grant IS
    'Connects the student whose exchange brought a grant, or revokes it if it came too late.';
