-- The notify worker's way from a decided log row to a settled call.

CREATE FUNCTION attendrix_impl.push_outlook() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN json_build_object(
        'urgent', (SELECT due_at FROM attendrix.notification_log
                   WHERE urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'bulk', (SELECT due_at FROM attendrix.notification_log
                 WHERE NOT urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'retry', (SELECT due_at FROM attendrix_impl.push_call
                  WHERE NOT claimed AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'has_news', (SELECT change FROM attendrix_impl.publishing)
                    > attendrix_impl.news_logged_through() IS TRUE,
        -- Any write to a row gives it a new xmin or place.
        'catalogue_version', (
            SELECT concat('v', sum(hashtextextended(version, 0))) FROM (
                SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_types
                UNION ALL
                SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_templates
                UNION ALL
                SELECT current_setting('attendrix.public_url')
            ) AS team (version)));
END $$;
COMMENT ON FUNCTION attendrix_impl.push_outlook IS
    'When each kind of push work is next due, and whether the wording has changed.';

CREATE FUNCTION attendrix_impl.recent_pushes(window_seconds float8) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := now() - make_interval(secs => window_seconds);
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object('user_id', log.user_id, 'at', sent.at)
        FROM attendrix.notification_log AS log,
             LATERAL (SELECT CASE
                 WHEN log.outcome = 'sending' THEN (
                     SELECT tried_at FROM attendrix_impl.push_call
                     WHERE push_call.idempotency_key = log.idempotency_key)
                 WHEN log.onesignal_id IS NOT NULL THEN log.decided_at
             END) AS sent (at)
        WHERE log.expires_at > since AND sent.at > since
        ORDER BY sent.at
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.recent_pushes IS
    'What counts against each student''s cap, for a worker that has just started.';

CREATE FUNCTION attendrix_impl.set_aside_pushes(decisions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH decided AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = decision.outcome,
            reason = decision.reason,
            due_at = decision.due_at,
            quiet_until = decision.quiet_until,
            task_finished = decision.task_finished IS TRUE,
            decided_at = now()
        FROM jsonb_to_recordset(decisions) AS decision (
            user_id uuid, dedup_key text, outcome text, reason text, due_at timestamptz,
            quiet_until timestamptz, task_finished boolean)
        WHERE log.user_id = ANY (ARRAY[decision.user_id]) AND log.dedup_key = decision.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING log.user_id, log.dedup_key, log.notification_type, log.outcome, log.reason
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT 'onesignal', notification_type, outcome, count(*) FROM decided
        WHERE outcome <> 'held'
        GROUP BY notification_type, outcome
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, 1
    FROM decided
    WHERE outcome = 'failed';
END $$;
COMMENT ON FUNCTION attendrix_impl.set_aside_pushes IS 'Stores why log rows are held or skipped.';

CREATE FUNCTION attendrix_impl.freeze_pushes(calls jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed_until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    is_complete boolean;
BEGIN
    WITH frozen AS (
        INSERT INTO attendrix_impl.push_call (
            idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, due_at,
            external_ids)
        SELECT idempotency_key, content, user_ids, dedup_keys, frozen_at, frozen_at, expires_at,
               claimed_until, external_ids
        FROM jsonb_to_recordset(calls) AS planned (
            idempotency_key uuid, content jsonb, user_ids uuid[], dedup_keys text[],
            frozen_at timestamptz, expires_at timestamptz, external_ids jsonb)
        RETURNING idempotency_key, content ->> 'title' AS title, content ->> 'body' AS body,
                  content ->> 'notification_type' AS notification_type,
                  user_ids, dedup_keys, frozen_at
    ), timed AS MATERIALIZED (
        -- A call's first recipient has been due longest, and stands for them all.
        SELECT notification_type, cardinality(user_ids) AS recipients, (
            SELECT attendrix_impl.lateness(log, frozen.frozen_at)
            FROM attendrix.notification_log AS log
            WHERE log.user_id = frozen.user_ids[1] AND log.dedup_key = frozen.dedup_keys[1]
        ) AS late
        FROM frozen
    ), counted AS (
        INSERT INTO attendrix_impl.tally (
            provider, notification_type, late_within, recipients, late_seconds)
        SELECT 'onesignal', notification_type, bounds[width_bucket(late, bounds) + 1],
               sum(recipients), sum(recipients * late)
        FROM timed, attendrix_impl.lateness_bounds() AS bounds
        GROUP BY 2, 3
    ), recipient AS (
        SELECT idempotency_key, title, body, frozen_at,
               unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM frozen
    ), marked AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = 'sending',
            reason = 'on its way to OneSignal',
            due_at = NULL,
            decided_at = recipient.frozen_at,
            idempotency_key = recipient.idempotency_key,
            title = recipient.title,
            body = recipient.body
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM marked) = (SELECT sum(cardinality(user_ids)) FROM frozen)
    INTO is_complete;
    IF NOT is_complete THEN
        RAISE serialization_failure
        USING MESSAGE = 'a log row changed while its push was being decided';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.freeze_pushes IS
    'Stores the calls to make, already claimed, and marks their recipients'' log rows.';

CREATE FUNCTION attendrix_impl.settle_pushes(answers jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH settled AS (
        DELETE FROM attendrix_impl.push_call
        USING jsonb_to_recordset(answers) AS answer (
            idempotency_key uuid, onesignal_id text, unsubscribed jsonb, errors text)
        WHERE push_call.idempotency_key = ANY (ARRAY[answer.idempotency_key])
        RETURNING push_call.idempotency_key, push_call.user_ids, push_call.dedup_keys,
                  answer.onesignal_id, answer.errors,
                  nullif(answer.unsubscribed, '[]') AS unsubscribed
    ), recipient AS (
        SELECT idempotency_key, onesignal_id, unsubscribed, errors,
               unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM settled
    ), known AS (
        DELETE FROM attendrix_impl.notice USING recipient
        WHERE recipient.dedup_key ^@ 'class_change:'
          AND notice.user_id = ANY (ARRAY[recipient.user_id])
          AND notice.dedup_key = recipient.dedup_key
    ), answered AS (
        UPDATE attendrix.notification_log AS log
        SET onesignal_id = recipient.onesignal_id,
            decided_at = now(),
            outcome = CASE
                WHEN recipient.onesignal_id IS NULL THEN 'no_device'
                WHEN recipient.unsubscribed ? recipient.user_id::text THEN 'no_device'
                ELSE 'accepted'
            END,
            reason = CASE
                WHEN recipient.onesignal_id IS NULL THEN 'no subscribed device'
                WHEN recipient.unsubscribed ? recipient.user_id::text
                    THEN 'no subscribed device: OneSignal skipped one of this student''s, '
                         'though another may have been reached'
                ELSE concat('accepted by OneSignal', ', which also said: ' || recipient.errors)
            END
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.idempotency_key = recipient.idempotency_key
        RETURNING log.notification_type, log.outcome
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT 'onesignal', notification_type, outcome, count(*) FROM answered
    GROUP BY notification_type, outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pushes IS
    'Records OneSignal''s answers in the log, and deletes their calls.';
