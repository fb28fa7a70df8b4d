-- Pushes that did not go through at once.

CREATE FUNCTION attendrix_impl.note_on_recipients(notes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix.notification_log l SET outcome = n.outcome, reason = n.reason, decided_at = now()
    FROM (SELECT r.*, unnest(c.user_ids) AS user_id, unnest(c.dedup_keys) AS dedup_key
          FROM jsonb_to_recordset(notes) r (key uuid, outcome text, reason text) JOIN attendrix_impl.push_call c ON c.idempotency_key = r.key) n
    WHERE l.user_id = n.user_id AND l.dedup_key = n.dedup_key AND l.idempotency_key = n.key
      AND (l.outcome, l.reason) <> (n.outcome, n.reason);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_on_recipients IS 'Gives the log rows of calls an outcome and a reason.';

CREATE FUNCTION attendrix_impl.set_back_pushes(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    notes jsonb;
BEGIN
    WITH changed AS (
        UPDATE attendrix_impl.push_call c
        SET claimed = false, suspect = coalesce(r.suspect, false), due_at = clock_timestamp() + make_interval(secs => r.delay),
            history = r.history || jsonb_build_object('rejected', r.fatal)
        FROM jsonb_to_recordset(rulings) r (claim uuid, history jsonb, reason text, delay float8, suspect boolean, fatal boolean)
        WHERE c.idempotency_key = r.claim AND c.claimed
        RETURNING c.idempotency_key, c.user_ids, c.due_at, c.history, r.reason
    ), buried AS (
        INSERT INTO attendrix_impl.dead_letter (queue, idempotency_key, user_id, reason, attempts)
        SELECT 'notification_queue', idempotency_key, CASE WHEN cardinality(user_ids) = 1 THEN user_ids[1] END, reason, (history -> 'attempts')::integer
        FROM changed WHERE due_at IS NULL
    )
    SELECT jsonb_agg(jsonb_build_object('key', idempotency_key, 'outcome', CASE WHEN due_at IS NULL THEN 'failed' ELSE 'sending' END,
                                        'reason', CASE WHEN due_at IS NULL THEN 'failed: ' ELSE 'it will be tried again: ' END || reason))
    INTO notes FROM changed;
    PERFORM attendrix_impl.note_on_recipients(notes);
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_pushes IS 'Schedules the next try of calls, or makes them dead letters.';

CREATE FUNCTION attendrix_impl.set_back_log_rows(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH changed AS (
        UPDATE attendrix.notification_log l
        SET attempts = r.attempts, due_at = clock_timestamp() + make_interval(secs => r.delay), decided_at = now(),
            outcome = CASE WHEN r.delay IS NULL THEN 'failed' ELSE 'held' END,
            reason = CASE WHEN r.delay IS NULL THEN 'failed: ' ELSE 'it will be tried again: ' END || r.reason
        FROM jsonb_to_recordset(rulings) r (user_id uuid, dedup_key text, attempts integer, reason text, delay float8)
        WHERE l.user_id = r.user_id AND l.dedup_key = r.dedup_key AND l.outcome IN ('pending', 'held')
        RETURNING r.*
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, attempts FROM changed WHERE delay IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_log_rows IS 'The same for rows that raised an error before they had a call.';

CREATE FUNCTION attendrix_impl.release_push_calls(keep uuid[], crashed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.set_back_pushes(jsonb_agg(attendrix_impl.crash_ruling(jsonb_build_object('claim', idempotency_key, 'history', history), expires_at)))
    FROM attendrix_impl.push_call WHERE crashed AND claimed AND suspect AND idempotency_key <> ALL (keep);
    UPDATE attendrix_impl.push_call SET claimed = false, suspect = suspect OR crashed, due_at = clock_timestamp()
    WHERE claimed AND idempotency_key <> ALL (keep);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_push_calls IS 'release_claims for the notify worker.';

CREATE FUNCTION attendrix_impl.claim_push_retries(request jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r record;
    result json;
BEGIN
    SELECT * INTO r FROM jsonb_to_record(request) x (room integer, busy uuid[], suspects_only boolean, at timestamptz);
    WITH due AS (
        SELECT idempotency_key, tried_at, cardinality(user_ids) AS recipients FROM attendrix_impl.push_call
        WHERE NOT claimed AND due_at <= r.at AND idempotency_key <> ALL (r.busy) AND (suspect OR NOT r.suspects_only)
        ORDER BY content -> 'urgent' DESC, due_at LIMIT r.room
    ), fitting AS (
        SELECT *, sum(recipients) OVER (ROWS UNBOUNDED PRECEDING) AS so_far FROM due
    ), taken AS (
        UPDATE attendrix_impl.push_call c
        SET claimed = true, suspect = r.suspects_only, tried_at = r.at, due_at = r.at + attendrix_impl.setting('visibility_timeout')
        FROM fitting f WHERE c.idempotency_key = f.idempotency_key AND f.so_far <= 6000
        RETURNING json_build_object('call', c, 'history', c.history, 'counted_at', f.tried_at) AS claimed
    )
    SELECT coalesce(json_agg(claimed), '[]') INTO result FROM taken;
    RETURN result;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_push_retries IS 'Claims calls that are due another try, urgent ones first.';

CREATE FUNCTION attendrix_impl.call_recipients(keys jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT attendrix_impl.candidates(ARRAY(
            SELECT l FROM attendrix_impl.push_call c, unnest(c.user_ids, c.dedup_keys) r (user_id, dedup_key), attendrix.notification_log l
            WHERE c.idempotency_key = k.key::uuid AND l.user_id = r.user_id AND l.dedup_key = r.dedup_key), clock_timestamp())
        FROM jsonb_array_elements_text(keys) WITH ORDINALITY k (key, place) ORDER BY k.place));
END $$;
COMMENT ON FUNCTION attendrix_impl.call_recipients IS 'The recipients of each call as candidates, to see whether it is still wanted.';

CREATE FUNCTION attendrix_impl.withdraw_pushes(withdrawals jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.note_on_recipients(jsonb_agg(jsonb_build_object(
        'key', w -> 0, 'outcome', w #> '{1,outcome}',
        'reason', (w #>> '{1,reason}') || '; an earlier attempt got no clear answer, and may have been delivered')))
    FROM jsonb_array_elements(withdrawals) w;
    -- A held call has no place in its recipients' caps, and must find one when it returns.
    UPDATE attendrix_impl.push_call c SET claimed = false, suspect = false, tried_at = 'epoch', due_at = (w #>> '{1,due_at}')::timestamptz
    FROM jsonb_array_elements(withdrawals) w WHERE c.idempotency_key = (w ->> 0)::uuid;
    DELETE FROM attendrix_impl.push_call c USING jsonb_array_elements(withdrawals) w
    WHERE c.idempotency_key = (w ->> 0)::uuid AND c.due_at IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.withdraw_pushes IS 'Holds or drops calls that no recipient should get now, given as [key, decision].';
