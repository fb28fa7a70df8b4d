-- Pushes that did not go through at once.

CREATE FUNCTION attendrix_impl.failure_reason(cause text, is_final boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN is_final THEN 'failed: ' ELSE 'it will be tried again: ' END || cause;
COMMENT ON FUNCTION attendrix_impl.failure_reason IS 'What the log says of a push after a failure.';

CREATE FUNCTION attendrix_impl.note_on_recipients(notes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH recipient AS (
        SELECT note.*, push_call.reached_devices <> '{}' AS is_accepted,
               unnest(push_call.user_ids) AS user_id,
               unnest(push_call.dedup_keys) AS dedup_key
        FROM jsonb_to_recordset(notes) AS note (idempotency_key uuid, outcome text, reason text)
        JOIN attendrix_impl.push_call
          ON push_call.idempotency_key = ANY (ARRAY[note.idempotency_key])
    ), noted AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = recipient.outcome, reason = recipient.reason, decided_at = now()
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.idempotency_key = recipient.idempotency_key
          AND (log.outcome, log.reason) <> (recipient.outcome, recipient.reason)
          AND NOT is_accepted
        RETURNING log.channel, log.notification_type, log.outcome
    ), partly_accepted AS (
        UPDATE attendrix.notification_log AS log
        SET decided_at = now(), reason = attendrix_impl.accepted_by(
            log.channel, '; another device never had it: ' || recipient.reason)
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND is_accepted AND recipient.outcome NOT IN ('held', 'sending')
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT channel, notification_type, outcome, count(*) FROM noted
    WHERE outcome NOT IN ('held', 'sending')
    GROUP BY channel, notification_type, outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_on_recipients IS
    'Gives the log rows of calls an outcome and a reason. One that a device has had stays '
    'accepted.';

CREATE FUNCTION attendrix_impl.fail_push_calls(failed_work jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    notes jsonb;
BEGIN
    PERFORM attendrix_impl.mark_calls(ARRAY(
        SELECT claim FROM jsonb_to_recordset(failed_work) AS failed (claim uuid)));
    WITH changed AS (
        UPDATE attendrix_impl.push_call
        SET claimed = false,
            suspect = failed.suspect,
            due_at = clock_timestamp() + make_interval(secs => failed.delay),
            history = failed.history || jsonb_build_object('rejected', failed.fatal)
        FROM jsonb_to_recordset(failed_work) AS failed (
            claim uuid, history jsonb, reason text, delay float8, suspect boolean, fatal boolean)
        WHERE push_call.idempotency_key = ANY (ARRAY[failed.claim]) AND push_call.claimed
        RETURNING push_call.idempotency_key, push_call.user_ids, push_call.history, failed.reason,
                  failed.delay IS NULL AS is_final
    ), buried AS (
        INSERT INTO attendrix_impl.dead_letter (queue, idempotency_key, user_id, reason, attempts)
        SELECT 'notification_queue', idempotency_key,
               CASE WHEN cardinality(user_ids) = 1 THEN user_ids[1] END,
               reason, (history -> 'attempts')::integer
        FROM changed
        WHERE is_final
    )
    SELECT jsonb_agg(jsonb_build_object(
        'idempotency_key', idempotency_key,
        'outcome', CASE WHEN is_final THEN 'failed' ELSE 'sending' END,
        'reason', attendrix_impl.failure_reason(reason, is_final)))
    INTO notes
    FROM changed;
    PERFORM attendrix_impl.note_on_recipients(notes);
END $$;
COMMENT ON FUNCTION attendrix_impl.fail_push_calls IS
    'Schedules the next try of calls or, with no delay, makes them dead letters.';

CREATE FUNCTION attendrix_impl.fail_log_rows(failed_work jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH changed AS (
        UPDATE attendrix.notification_log AS log
        SET attempts = failed.attempts,
            due_at = clock_timestamp() + make_interval(secs => failed.delay),
            decided_at = now(),
            outcome = CASE WHEN failed.delay IS NULL THEN 'failed' ELSE 'held' END,
            reason = attendrix_impl.failure_reason(failed.reason, failed.delay IS NULL)
        FROM jsonb_to_recordset(failed_work) AS failed (
            user_id uuid, dedup_key text, attempts integer, reason text, delay float8)
        WHERE log.user_id = ANY (ARRAY[failed.user_id]) AND log.dedup_key = failed.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING failed.*, log.notification_type
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT attendrix_impl.provider_of(NULL), notification_type, 'failed', count(*) FROM changed
        WHERE delay IS NULL
        GROUP BY notification_type
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, attempts
    FROM changed
    WHERE delay IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.fail_log_rows IS
    'Schedules the next try of rows that raised an error before they had a call or, with no '
    'delay, makes them dead letters.';

CREATE FUNCTION attendrix_impl.call_recipients(keys uuid[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT json_object_agg(wanted, ARRAY(SELECT one FROM attendrix_impl.candidates(ARRAY(
            SELECT log
            FROM attendrix_impl.push_call,
                 unnest(push_call.user_ids, push_call.dedup_keys) AS recipient (user_id, dedup_key),
                 attendrix.notification_log AS log
            WHERE push_call.idempotency_key = wanted
              AND log.user_id = ANY (ARRAY[recipient.user_id])
              AND log.dedup_key = recipient.dedup_key
        ), clock_timestamp()) AS one))
        FROM unnest(keys) AS wanted
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.call_recipients IS
    'The recipients of each call as candidates, by its key, to see whether it is still wanted.';

CREATE FUNCTION attendrix_impl.earlier_attempt(call_key uuid) RETURNS text
STABLE RETURN (
    SELECT '; an earlier attempt got no clear answer, and may have been delivered'
    FROM attendrix_impl.push_call
    WHERE idempotency_key = call_key AND NOT history ? 'untried'
);
COMMENT ON FUNCTION attendrix_impl.earlier_attempt IS
    'What the log adds of a withdrawn push, unless its call has only waited for its channel.';

CREATE FUNCTION attendrix_impl.withdraw_pushes(withdrawals jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.note_on_recipients(jsonb_agg(jsonb_build_object(
        'idempotency_key', idempotency_key,
        'outcome', outcome,
        'reason', concat(reason, attendrix_impl.earlier_attempt(idempotency_key))
    )))
    FROM jsonb_to_recordset(withdrawals) AS noted (idempotency_key uuid, outcome text, reason text);

    -- A held call has no place in its recipients' caps, and must find one when it returns.
    UPDATE attendrix_impl.push_call
    SET claimed = false, suspect = false, tried_at = 'epoch', due_at = held.due_at,
        quiet_until = held.quiet_until
    FROM jsonb_to_recordset(withdrawals)
        AS held (idempotency_key uuid, due_at timestamptz, quiet_until timestamptz)
    WHERE push_call.idempotency_key = ANY (ARRAY[held.idempotency_key])
      AND held.due_at IS NOT NULL;

    DELETE FROM attendrix_impl.push_call
    USING jsonb_to_recordset(withdrawals) AS dropped (idempotency_key uuid, due_at timestamptz)
    WHERE push_call.idempotency_key = ANY (ARRAY[dropped.idempotency_key])
      AND dropped.due_at IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.withdraw_pushes IS
    'Holds or drops calls that no recipient should get now.';

CREATE FUNCTION attendrix_impl.expire_waiting_calls() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.withdraw_pushes(jsonb_agg(jsonb_build_object(
        'idempotency_key', idempotency_key,
        'outcome', 'expired',
        'reason', 'it expired before it could be sent')))
    FROM (
        SELECT idempotency_key FROM attendrix_impl.push_call
        WHERE NOT claimed AND due_at IS NOT NULL AND expires_at < now()
        LIMIT 5000
    ) AS expired;
END $$;
COMMENT ON FUNCTION attendrix_impl.expire_waiting_calls IS
    'Drops calls that have expired, which a channel that stays down would never claim.';

CREATE FUNCTION attendrix_impl.leave_out_recipients(call_key uuid, recipients jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH noted AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = gone.outcome, decided_at = now(),
            reason = concat(gone.reason, attendrix_impl.earlier_attempt(call_key))
        FROM jsonb_to_recordset(recipients)
            AS gone (user_id uuid, dedup_key text, outcome text, reason text)
        WHERE log.user_id = ANY (ARRAY[gone.user_id]) AND log.dedup_key = gone.dedup_key
        RETURNING log.user_id, log.channel, log.notification_type, log.outcome
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT channel, notification_type, outcome, count(*) FROM noted
        GROUP BY channel, notification_type, outcome
    )
    UPDATE attendrix_impl.push_call
    SET (user_ids, dedup_keys) = (
        SELECT array_agg(user_id), array_agg(dedup_key)
        FROM unnest(user_ids, dedup_keys) AS recipient (user_id, dedup_key)
        WHERE user_id NOT IN (SELECT user_id FROM noted))
    WHERE idempotency_key = call_key;
END $$;
COMMENT ON FUNCTION attendrix_impl.leave_out_recipients IS
    'Takes some recipients out of a call that others still want.';
