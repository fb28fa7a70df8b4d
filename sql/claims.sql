-- What happens to claimed work in the same way for all workers: renewal, release and setbacks.
-- Work is a message, or for the notify worker a frozen call (push_retries.sql).

CREATE FUNCTION attendrix_impl.claimed(headers jsonb, as_suspect boolean) RETURNS jsonb
RETURN attendrix_impl.noted(headers, jsonb_build_object(
    'attendrix_claim', gen_random_uuid(), 'attendrix_suspect', nullif(as_suspect, false)));
COMMENT ON FUNCTION attendrix_impl.claimed IS 'A message''s headers under a new claim.';

CREATE FUNCTION attendrix_impl.holder(claim text) RETURNS text
IMMUTABLE RETURN 'attendrix:' || claim;
COMMENT ON FUNCTION attendrix_impl.holder IS 'The name in which a claim holds leases and run locks. They end with it.';

CREATE FUNCTION attendrix_impl.drop_holds(claims text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holders text[] := ARRAY(SELECT attendrix_impl.holder(claim) FROM unnest(claims) claim);
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases WHERE worker_id = ANY (holders);
    DELETE FROM attendrix.scheduler_locks WHERE holder = ANY (holders);
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_holds IS 'Releases the leases and run locks of these claims.';

CREATE FUNCTION attendrix_impl.renew_claims(queue text, tickets jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    holders text[] := ARRAY(SELECT attendrix_impl.holder(t ->> 'claim') FROM jsonb_array_elements(tickets) t);
BEGIN
    IF queue = 'notification_queue' THEN
        UPDATE attendrix_impl.push_call c SET due_at = until
        FROM jsonb_to_recordset(tickets) t (claim uuid) WHERE c.idempotency_key = t.claim AND c.claimed;
        RETURN;
    END IF;
    EXECUTE format($q$
        UPDATE pgmq.%I q SET vt = $2 FROM jsonb_to_recordset($1) t (msg_id bigint, claim text)
        WHERE q.msg_id = t.msg_id AND q.headers ->> 'attendrix_claim' = t.claim$q$, 'q_' || queue) USING tickets, until;
    UPDATE attendrix.gcal_user_sync_leases SET expires_at = clock_timestamp() + attendrix_impl.setting('lease_ttl')
    WHERE worker_id = ANY (holders);
    UPDATE attendrix.scheduler_locks SET expires_at = greatest(expires_at, until) WHERE holder = ANY (holders);
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_claims IS 'Extends the visibility, leases and locks of work that is still running.';

CREATE FUNCTION attendrix_impl.set_back(queue text, rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m record;
    standing bigint[];
    dead bigint[];
BEGIN
    IF rulings -> 0 ->> 'msg_id' IS NULL THEN
        PERFORM attendrix_impl.set_back_pushes(rulings);
        RETURN;
    END IF;
    FOR m IN EXECUTE format($q$
        UPDATE pgmq.%I q SET headers = attendrix_impl.noted(q.headers, jsonb_build_object(
            'attendrix_claim', NULL, 'attendrix_suspect', r.suspect, 'attendrix_history', r.history, 'attendrix_error', r.reason))
        FROM jsonb_to_recordset($1) r (msg_id bigint, claim text, history jsonb, reason text, delay float8, suspect boolean)
        WHERE q.msg_id = r.msg_id AND (r.claim IS NULL OR q.headers ->> 'attendrix_claim' = r.claim)
        RETURNING q.msg_id, r.history, r.reason, r.delay, attendrix_impl.as_uuid(q.message ->> 'user_id') AS user_id$q$, 'q_' || queue) USING rulings
    LOOP
        standing := standing || m.msg_id;
        IF m.delay IS NOT NULL THEN
            PERFORM pgmq.set_vt(queue, m.msg_id, clock_timestamp() + make_interval(secs => m.delay));
            CONTINUE;
        END IF;
        dead := dead || m.msg_id;
        INSERT INTO attendrix_impl.dead_letter (queue, msg_id, user_id, reason, attempts)
        VALUES (queue, m.msg_id, m.user_id, m.reason, (m.history -> 'attempts')::integer);
        RAISE WARNING 'attendrix archived message % of %: %', m.msg_id, queue, m.reason;
    END LOOP;
    PERFORM attendrix_impl.drop_holds(ARRAY(SELECT r ->> 'claim' FROM jsonb_array_elements(rulings) r));
    IF dead IS NOT NULL THEN
        PERFORM pgmq.archive(queue, dead);
    END IF;
    rulings := (SELECT coalesce(jsonb_agg(r), '[]') FROM jsonb_array_elements(rulings) r WHERE (r -> 'msg_id')::bigint = ANY (standing));
    IF queue = 'gcal_sync_queue' THEN
        PERFORM attendrix_impl.after_sync_setbacks(rulings);
    ELSIF queue = 'scheduled_job_queue' THEN
        PERFORM attendrix_impl.after_job_setbacks(rulings);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back IS 'Hides work until its next try, or archives it as a dead letter. A lost claim changes nothing.';

CREATE FUNCTION attendrix_impl.crash_ruling(ticket jsonb, expires_at timestamptz DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempts integer := coalesce((ticket #>> '{history,attempts}')::integer, 0) + 1;
BEGIN
    RETURN ticket || jsonb_build_object(
        'history', jsonb_build_object('attempts', attempts), 'suspect', true, 'fatal', false,
        'reason', 'the worker or the server crashed while this work ran alone',
        'delay', CASE WHEN attempts < current_setting('attendrix.max_attempts')::integer
                      THEN least(attendrix.backoff_vt(attempts), extract(epoch FROM least(attendrix_impl.setting('max_backoff'), (expires_at - now()) / 2))) END);
END $$;
COMMENT ON FUNCTION attendrix_impl.crash_ruling IS 'Counts a crash as a failed attempt.';

CREATE FUNCTION attendrix_impl.release_claims(queue text, kept jsonb, crashed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keep text[] := ARRAY(SELECT t ->> 'claim' FROM jsonb_array_elements(kept) t);
    stray text := $w$headers ? 'attendrix_claim' AND headers ->> 'attendrix_claim' <> ALL ($1)$w$;
    claims text[];
    guilty jsonb;
BEGIN
    IF queue = 'notification_queue' THEN
        PERFORM attendrix_impl.release_push_calls(keep::uuid[], crashed);
        RETURN;
    END IF;
    EXECUTE format($q$
        SELECT array_agg(headers ->> 'attendrix_claim'),
               jsonb_agg(attendrix_impl.crash_ruling(attendrix_impl.ticket(msg_id, headers))) FILTER (WHERE $2 AND headers ? 'attendrix_suspect')
        FROM pgmq.%I WHERE %s$q$, 'q_' || queue, stray) INTO claims, guilty USING keep, crashed;
    IF guilty IS NOT NULL THEN
        PERFORM attendrix_impl.set_back(queue, guilty);
    END IF;
    EXECUTE format($q$
        UPDATE pgmq.%I SET vt = clock_timestamp(), headers = attendrix_impl.noted(headers, jsonb_build_object(
            'attendrix_claim', NULL, 'attendrix_suspect', nullif($2 OR headers ? 'attendrix_suspect', false)))
        WHERE %s$q$, 'q_' || queue, stray) USING keep, crashed;
    PERFORM attendrix_impl.drop_holds(claims);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_claims IS
    'Frees every claim but those kept. After a crash they become suspects, to be retried alone; one that already was spends an attempt.';

CREATE FUNCTION attendrix_impl.next_suspect(queue text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due timestamptz;
BEGIN
    IF queue = 'notification_queue' THEN
        RETURN (SELECT min(due_at) FROM attendrix_impl.push_call WHERE suspect);
    END IF;
    EXECUTE format($q$SELECT min(greatest(vt, 'epoch')) FROM pgmq.%I WHERE headers ? 'attendrix_suspect' AND vt < '9999-01-01'$q$, 'q_' || queue) INTO due;
    RETURN due;
END $$;
COMMENT ON FUNCTION attendrix_impl.next_suspect IS 'When work that was unsettled at a crash is next due.';
