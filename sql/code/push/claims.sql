-- Claims on frozen calls, as queue/jobs.sql has them on jobs. A call's claim is
-- its idempotency key.

CREATE FUNCTION attendrix_impl.renew_push_calls(keys uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed_until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
BEGIN
    UPDATE attendrix_impl.push_call
    SET due_at = claimed_until
    WHERE idempotency_key = ANY (keys) AND claimed;
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_push_calls IS
    'Extends the claims on calls that are still running.';

CREATE FUNCTION attendrix_impl.stray_push_suspects(kept uuid[]) RETURNS json
STABLE RETURN to_json(ARRAY(
    SELECT json_build_object('claim', idempotency_key, 'history', history, 'expires_at', expires_at)
    FROM attendrix_impl.push_call
    WHERE claimed AND suspect AND idempotency_key <> ALL (kept)
));
COMMENT ON FUNCTION attendrix_impl.stray_push_suspects IS
    'The claims of calls that were running alone when the last worker ended.';

CREATE FUNCTION attendrix_impl.release_push_calls(kept uuid[], crashed boolean) RETURNS void
BEGIN ATOMIC
    SELECT attendrix_impl.mark_calls(ARRAY(
        SELECT idempotency_key FROM attendrix_impl.push_call
        WHERE NOT is_marked AND idempotency_key <> ALL (kept)));
    UPDATE attendrix_impl.push_call
    SET claimed = false, suspect = suspect OR crashed, due_at = clock_timestamp(),
        history = history - 'untried'
    WHERE claimed AND idempotency_key <> ALL (kept);
END;
COMMENT ON FUNCTION attendrix_impl.release_push_calls IS
    'Frees every call but those kept. After a crash they become suspects, to be retried alone.';

CREATE FUNCTION attendrix_impl.next_push_suspect() RETURNS timestamptz
STABLE RETURN (SELECT min(due_at) FROM attendrix_impl.push_call WHERE suspect);
COMMENT ON FUNCTION attendrix_impl.next_push_suspect IS
    'When a call that was unsettled at a crash is next due.';

CREATE FUNCTION attendrix_impl.claim_push_calls(
    of_channel text, room integer, most_recipients integer, busy uuid[], suspects_only boolean,
    by_age boolean, at timestamptz
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    retries json;
BEGIN
    WITH due AS (
        SELECT first.*
        FROM unnest('{false,true}'::boolean[]) AS is_urgent, LATERAL (
            SELECT idempotency_key, tried_at, due_at, cardinality(user_ids) AS recipients
            FROM attendrix_impl.push_call
            WHERE NOT claimed AND channel = of_channel AND due_at <= at
              AND (content -> 'urgent' = 'true') = is_urgent
              AND idempotency_key <> ALL (busy)
              AND (suspect OR NOT suspects_only)
            ORDER BY due_at
            LIMIT room
        ) AS first
        ORDER BY is_urgent AND NOT by_age DESC, due_at
        LIMIT room
    ), counted AS (
        SELECT *, sum(recipients) OVER (ROWS UNBOUNDED PRECEDING) AS recipients_so_far FROM due
    ), taken AS (
        UPDATE attendrix_impl.push_call
        SET claimed = true,
            suspect = suspects_only,
            tried_at = at,
            due_at = at + attendrix_impl.setting('visibility_timeout')
        FROM counted
        WHERE push_call.idempotency_key = ANY (ARRAY[counted.idempotency_key])
          AND counted.recipients_so_far <= most_recipients
        RETURNING json_build_object(
            'call', push_call, 'history', push_call.history, 'counted_at', counted.tried_at
        ) AS retry
    )
    SELECT coalesce(json_agg(retry), '[]') INTO retries FROM taken;
    RETURN retries;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_push_calls IS
    'Claims a channel''s calls that are due a try: urgent ones first, unless by age alone.';

CREATE FUNCTION attendrix_impl.clear_push_suspects(of_channel text) RETURNS void
BEGIN ATOMIC
    UPDATE attendrix_impl.push_call SET suspect = false
    WHERE NOT claimed AND channel = of_channel AND suspect;
END;
COMMENT ON FUNCTION attendrix_impl.clear_push_suspects IS
    'Has a channel''s suspects wait like its other calls. Another crash marks them again.';
