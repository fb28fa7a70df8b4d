-- The notify worker's way from a decided log row to a frozen call.

CREATE FUNCTION attendrix_impl.waiting_calls_due() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT json_object_agg(name, due_at) FROM (
            SELECT name, min(first.due_at) AS due_at
            FROM unnest('{onesignal,fcm,webpush,webhook,email}'::text[]) AS name,
                 unnest('{false,true}'::boolean[]) AS is_urgent,
                 LATERAL (
                     SELECT due_at FROM attendrix_impl.push_call
                     WHERE NOT claimed AND channel = name AND due_at IS NOT NULL
                       AND (content -> 'urgent' = 'true') = is_urgent
                     ORDER BY due_at
                     LIMIT 1
                 ) AS first
            GROUP BY name
        ) AS earliest);
END $$;
COMMENT ON FUNCTION attendrix_impl.waiting_calls_due IS
    'By channel, when the first of its calls that are not claimed is due.';

CREATE FUNCTION attendrix_impl.push_outlook() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN json_build_object(
        'urgent', (SELECT due_at FROM attendrix.notification_log
                   WHERE urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'bulk', (SELECT due_at FROM attendrix.notification_log
                 WHERE NOT urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'waiting', (SELECT attendrix_impl.waiting_calls_due() FROM attendrix_impl.push_call
                    WHERE NOT claimed LIMIT 1),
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
                 WHEN log.outcome = 'accepted' OR log.onesignal_id IS NOT NULL THEN log.decided_at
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
            title = decision.title,
            body = decision.body,
            decided_at = now()
        FROM jsonb_to_recordset(decisions) AS decision (
            user_id uuid, dedup_key text, outcome text, reason text, due_at timestamptz,
            quiet_until timestamptz, task_finished boolean, title text, body text)
        WHERE log.user_id = ANY (ARRAY[decision.user_id]) AND log.dedup_key = decision.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING log.user_id, log.dedup_key, log.notification_type, log.outcome, log.reason
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT attendrix_impl.provider_of(NULL), notification_type, outcome, count(*) FROM decided
        WHERE outcome <> 'held'
        GROUP BY notification_type, outcome
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, 1
    FROM decided
    WHERE outcome = 'failed';
END $$;
COMMENT ON FUNCTION attendrix_impl.set_aside_pushes IS 'Stores why log rows are held or skipped.';

CREATE FUNCTION attendrix_impl.refuse_changed_rows() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE serialization_failure
    USING MESSAGE = 'a log row changed while its push was being decided';
END $$;
COMMENT ON FUNCTION attendrix_impl.refuse_changed_rows IS 'Has a batch decided again.';

CREATE FUNCTION attendrix_impl.mark_recipients(calls attendrix_impl.push_call[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marked bigint;
BEGIN
    UPDATE attendrix.notification_log AS log
    SET outcome = 'sending',
        reason = recipient.reason,
        due_at = NULL,
        decided_at = recipient.frozen_at,
        idempotency_key = recipient.idempotency_key,
        title = recipient.title,
        body = recipient.body,
        channel = recipient.channel
    FROM (
        SELECT idempotency_key, content ->> 'title' AS title, content ->> 'body' AS body, frozen_at,
               channel, 'on its way to ' || attendrix_impl.channel_title(channel) AS reason,
               unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM unnest(calls)
    ) AS recipient
    WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
      AND log.outcome IN ('pending', 'held');
    GET DIAGNOSTICS marked = ROW_COUNT;
    RETURN marked;
END $$;
COMMENT ON FUNCTION attendrix_impl.mark_recipients IS
    'Has the waiting log rows of these calls say that they are on their way. Returns how many.';

CREATE FUNCTION attendrix_impl.mark_calls(keys uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.push_call[];
BEGIN
    WITH marked AS (
        UPDATE attendrix_impl.push_call SET is_marked = true
        WHERE idempotency_key = ANY (keys) AND NOT is_marked
        RETURNING push_call AS call
    )
    SELECT array_agg(call) INTO calls FROM marked;
    PERFORM attendrix_impl.mark_recipients(calls) WHERE calls IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.mark_calls IS
    'Marks the rows of those of these calls that have not yet, as a call must to lose its claim.';

CREATE FUNCTION attendrix_impl.freeze_pushes(calls jsonb, is_claimed boolean, marks_now boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    next_at timestamptz := clock_timestamp()
        + CASE WHEN is_claimed THEN attendrix_impl.setting('visibility_timeout') ELSE '0' END;
    first_history jsonb := CASE WHEN is_claimed THEN '{}' ELSE '{"untried": true}' END;
    to_mark attendrix_impl.push_call[];
    recipients bigint;
BEGIN
    WITH frozen AS (
        INSERT INTO attendrix_impl.push_call (
            idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, due_at,
            claimed, history, external_ids, channel, is_marked)
        SELECT idempotency_key, content, user_ids, dedup_keys, frozen_at, frozen_at, expires_at,
               next_at, is_claimed, first_history, external_ids, channel, marks_now
        FROM jsonb_to_recordset(calls) AS planned (
            idempotency_key uuid, content jsonb, user_ids uuid[], dedup_keys text[],
            frozen_at timestamptz, expires_at timestamptz, external_ids jsonb, channel text)
        RETURNING CASE WHEN marks_now THEN push_call END AS call, channel, frozen_at,
                  content ->> 'notification_type' AS notification_type,
                  cardinality(user_ids) AS size, user_ids[1] AS user_id, dedup_keys[1] AS dedup_key
    ), timed AS MATERIALIZED (
        -- A call's first recipient has been due longest, and stands for them all.
        SELECT channel, notification_type, size, (
            SELECT attendrix_impl.lateness(log, frozen.frozen_at)
            FROM attendrix.notification_log AS log
            WHERE log.user_id = frozen.user_id AND log.dedup_key = frozen.dedup_key
        ) AS late
        FROM frozen
    ), counted AS (
        INSERT INTO attendrix_impl.tally (
            provider, notification_type, late_within, recipients, late_seconds)
        SELECT channel, notification_type, bounds[width_bucket(late, bounds) + 1],
               sum(size), sum(size * late)
        FROM timed, attendrix_impl.lateness_bounds() AS bounds
        GROUP BY 1, 2, 3
    )
    SELECT array_agg(call), sum(size) INTO to_mark, recipients FROM frozen WHERE marks_now;
    IF marks_now AND attendrix_impl.mark_recipients(to_mark) <> recipients THEN
        PERFORM attendrix_impl.refuse_changed_rows();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.freeze_pushes IS
    'Stores calls, claimed or to wait for their channel, and may mark their recipients'' log rows.';

CREATE FUNCTION attendrix_impl.log_unreachable(calls jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    why text := CASE WHEN attendrix_impl.channels_in_use() = '{}' THEN 'no channel is in use'
                     ELSE 'no subscribed device'
                END;
    mailed_types text[] := ARRAY(
        SELECT notification_type FROM attendrix.active_notification_types
        WHERE 'email' = ANY (channels) AND 'email' = ANY (attendrix_impl.channels_in_use()));
    is_complete boolean;
BEGIN
    WITH recipient AS MATERIALIZED (
        SELECT content, unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM jsonb_to_recordset(calls)
            AS planned (content jsonb, user_ids uuid[], dedup_keys text[])
    ), marked AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = 'no_device', due_at = NULL, decided_at = now(),
            reason = why || CASE
                WHEN log.notification_type <> ALL (mailed_types) THEN ''
                WHEN attendrix_impl.wants_news_email(log.user_id) THEN ', and no e-mail address'
                ELSE ', and unsubscribed from e-mail'
            END,
            title = recipient.content ->> 'title', body = recipient.content ->> 'body'
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING log.notification_type
    ), known AS (
        DELETE FROM attendrix_impl.notice USING recipient
        WHERE notice.user_id = ANY (ARRAY[recipient.user_id])
          AND notice.dedup_key = recipient.dedup_key
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT attendrix_impl.provider_of(NULL), notification_type, 'no_device', count(*)
        FROM marked
        GROUP BY notification_type
    )
    SELECT (SELECT count(*) FROM marked) = (SELECT count(*) FROM recipient) INTO is_complete;
    IF NOT is_complete THEN
        PERFORM attendrix_impl.refuse_changed_rows();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_unreachable IS
    'Ends pushes that no channel has an address for. Their words stay, for the inbox.';
