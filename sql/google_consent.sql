-- Connecting through Google's consent page, and the worker's errands for it and for disconnecting.

CREATE TABLE attendrix_impl.consent (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    state_hash bytea NOT NULL UNIQUE,
    user_id uuid NOT NULL,
    landing_url text NOT NULL,
    redirect_uri text NOT NULL,
    status text NOT NULL DEFAULT 'begun' CHECK (status IN ('begun', 'pending', 'connected', 'failed')),
    error text,
    verifier text,
    code text,
    expires_at timestamptz NOT NULL DEFAULT now() + interval '10 minutes'
);
COMMENT ON TABLE attendrix_impl.consent IS 'Attempts to connect. The verifier and the code are sealed, and erased when the attempt ends.';
CREATE INDEX ON attendrix_impl.consent (user_id);

CREATE FUNCTION attendrix_impl.consent_request(owner uuid, state text, OUT url text, OUT verifier text, OUT redirect_uri text)
RETURNS SETOF record LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'consent_request_wrapper';
COMMENT ON FUNCTION attendrix_impl.consent_request IS 'The address of Google''s consent page, with a new PKCE verifier, sealed.';

CREATE FUNCTION attendrix.begin_google_connect(user_id uuid, landing_url text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text := attendrix_impl.new_secret();
    request record;
BEGIN
    PERFORM attendrix_impl.require_student(user_id), attendrix_impl.require('landing_url', landing_url <> '');
    IF octet_length(landing_url) > 2048 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'landing_url may be at most 2048 bytes long';
    END IF;
    IF (SELECT count(*) FROM attendrix_impl.consent f WHERE f.user_id = $1 AND f.status = 'begun' AND f.expires_at > now()) >= 20 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'this student has 20 unfinished attempts to connect', HINT = 'Each ends after 10 minutes.';
    END IF;
    SELECT * INTO request FROM attendrix_impl.consent_request(user_id, state);
    INSERT INTO attendrix_impl.consent (state_hash, user_id, landing_url, redirect_uri, verifier)
    VALUES (attendrix_impl.hashed(state), $1, $2, request.redirect_uri, request.verifier);
    RETURN request.url;
END $$;
COMMENT ON FUNCTION attendrix.begin_google_connect IS 'The address of Google''s consent page for a student. Its state works once, for 10 minutes.';

CREATE FUNCTION attendrix.google_connect_status(state text, OUT status text, OUT error text, OUT landing_url text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f attendrix_impl.consent;
BEGIN
    SELECT * INTO f FROM attendrix_impl.consent WHERE state_hash = attendrix_impl.hashed(state);
    error := CASE WHEN NOT FOUND THEN 'invalid_state'
                  WHEN f.status = 'begun' AND f.expires_at <= now() THEN 'expired_state'
                  WHEN f.status = 'pending' AND f.expires_at <= now() THEN 'google_unavailable'
                  ELSE f.error END;
    status := CASE WHEN error IS NOT NULL THEN 'failed' WHEN f.status = 'connected' THEN 'connected' ELSE 'pending' END;
    landing_url := f.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.google_connect_status IS 'How an attempt to connect stands: pending, connected, or failed with a short code.';

CREATE TYPE attendrix.google_connect_result AS (status text, error text, landing_url text);
COMMENT ON TYPE attendrix.google_connect_result IS 'How an attempt to connect stands, and where its student lands.';

CREATE FUNCTION attendrix.complete_google_connect(state text, code text, error text DEFAULT NULL)
RETURNS SETOF attendrix.google_connect_result
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f attendrix_impl.consent;
    fault text;
BEGIN
    SELECT * INTO f FROM attendrix_impl.consent WHERE state_hash = attendrix_impl.hashed(state) FOR UPDATE;
    IF f.status IS DISTINCT FROM 'begun' THEN
        RETURN QUERY SELECT 'failed', 'invalid_state', f.landing_url;
        RETURN;
    END IF;
    -- The error comes from a browser and goes back to one, so only a plain code is kept.
    fault := CASE WHEN f.expires_at <= now() THEN 'expired_state'
                  WHEN $3 IS NOT NULL THEN coalesce(substring($3 FROM '^[a-z_]{1,40}$'), 'access_denied')
                  WHEN (octet_length($2) BETWEEN 1 AND 2048) IS NOT TRUE THEN 'invalid_code' END;
    IF fault IS NULL THEN
        UPDATE attendrix_impl.consent SET status = 'pending', code = attendrix_impl.seal(f.user_id, $2), expires_at = now() + interval '1 minute' WHERE id = f.id;
        PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_build_object('errand', f.id));
    ELSE
        UPDATE attendrix_impl.consent SET status = 'failed', error = fault, verifier = NULL WHERE id = f.id;
    END IF;
    RETURN QUERY SELECT CASE WHEN fault IS NULL THEN 'pending' ELSE 'failed' END, fault, f.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.complete_google_connect IS 'Takes Google''s callback, spends its state, and hands the code to the worker.';

CREATE FUNCTION attendrix_impl.plan_errand(message_id bigint, errand uuid, key_prefixes text[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f attendrix_impl.consent;
    w attendrix_impl.farewell;
BEGIN
    SELECT * INTO f FROM attendrix_impl.consent WHERE id = errand AND status = 'pending';
    IF f.expires_at > now() THEN
        RETURN json_build_object('do', 'exchange', 'id', f.id, 'user_id', f.user_id, 'code', f.code, 'verifier', f.verifier, 'redirect_uri', f.redirect_uri);
    END IF;
    UPDATE attendrix_impl.consent SET status = 'failed', error = 'google_unavailable', code = NULL, verifier = NULL WHERE id = f.id;

    SELECT * INTO w FROM attendrix_impl.farewell WHERE id = errand;
    IF NOT FOUND THEN
        DELETE FROM pgmq.q_gcal_sync_queue WHERE msg_id = message_id;
        RETURN NULL;
    END IF;
    -- A token that the worker has no key for stays until the key is put back, or the sweep erases it.
    UPDATE attendrix_impl.farewell SET refresh_token = NULL WHERE id = errand AND refresh_token ^@ ANY (key_prefixes);
    RETURN json_build_object(
        'do', 'farewell', 'id', w.id, 'user_id', w.user_id, 'refresh_token', w.refresh_token, 'give_up_at', w.give_up_at,
        'calendar_id', CASE WHEN w.remove_calendar THEN w.calendar_id END,
        -- Revoking ends the account's whole grant, also one that has been given again since.
        'revoke', NOT EXISTS (SELECT FROM attendrix_impl.connection c WHERE c.status = 'active' AND attendrix_impl.same_account(c, w.google_email, w.google_subject)),
        'wait', CASE
            WHEN EXISTS (SELECT FROM attendrix.gcal_user_sync_leases l WHERE l.user_id = w.user_id AND l.expires_at > now()) THEN 'a sync is still running'
            WHEN EXISTS (SELECT FROM attendrix_impl.consent k WHERE k.user_id = w.user_id AND k.status IN ('begun', 'pending') AND k.expires_at > now())
            THEN 'the student is connecting again' END);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_errand IS 'What the worker needs for an errand; NULL, with its message deleted, if nothing is left to do.';

CREATE FUNCTION attendrix_impl.claim_errands(request jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r record;
    m record;
    claimed json[] := '{}';
BEGIN
    SELECT * INTO r FROM jsonb_to_record(request) x (room integer, busy bigint[], suspects_only boolean, key_prefixes text[]);
    FOR m IN
        UPDATE pgmq.q_gcal_sync_queue q
        SET vt = clock_timestamp() + attendrix_impl.setting('visibility_timeout'), read_ct = read_ct + 1, headers = attendrix_impl.claimed(headers, r.suspects_only)
        WHERE q.msg_id = ANY (ARRAY(
            SELECT msg_id FROM pgmq.q_gcal_sync_queue
            WHERE message ->> 'user_id' IS NULL AND message ->> 'errand' IS NOT NULL AND vt <= clock_timestamp() AND msg_id <> ALL (r.busy)
              AND (NOT r.suspects_only OR headers ? 'attendrix_suspect')
            ORDER BY read_ct, msg_id LIMIT r.room FOR UPDATE SKIP LOCKED))
        RETURNING q.msg_id, q.headers, attendrix_impl.as_uuid(q.message ->> 'errand') AS errand
    LOOP
        claimed := claimed || json_build_array(attendrix_impl.ticket(m.msg_id, m.headers), attendrix_impl.plan_errand(m.msg_id, m.errand, r.key_prefixes));
    END LOOP;
    RETURN to_json(claimed);
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_errands IS 'Claims code exchanges and farewells, which never wait behind syncs.';

CREATE FUNCTION attendrix_impl.settle_errand(ticket jsonb, errand uuid, outcome jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid;
    unwanted attendrix_impl.connection;
BEGIN
    DELETE FROM pgmq.q_gcal_sync_queue WHERE msg_id = (ticket -> 'msg_id')::bigint AND headers -> 'attendrix_claim' = ticket -> 'claim';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    DELETE FROM attendrix_impl.farewell WHERE id = errand;
    UPDATE attendrix_impl.consent
    SET status = CASE WHEN outcome ? 'error' THEN 'failed' ELSE 'connected' END, error = outcome ->> 'error', code = NULL, verifier = NULL
    WHERE id = errand AND status = 'pending' RETURNING user_id INTO student;
    IF NOT outcome ? 'refresh_token' THEN
        RETURN;
    ELSIF student IS NOT NULL THEN
        PERFORM attendrix_impl.connect(student, outcome ->> 'email', outcome ->> 'subject', outcome ->> 'refresh_token', NULL);
    ELSE
        -- The student disconnected or was deleted during the exchange.
        SELECT errand, outcome ->> 'user_id', outcome ->> 'email', outcome ->> 'subject', outcome ->> 'refresh_token'
        INTO unwanted.grant_id, unwanted.user_id, unwanted.google_email, unwanted.google_subject, unwanted.refresh_token;
        PERFORM attendrix_impl.bid_farewell(unwanted, false);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_errand IS 'Ends an errand, and connects the student if it brought a grant.';
