-- The notify worker's way from a due log row to a settled call.

CREATE FUNCTION attendrix_impl.push_outlook() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN json_build_object(
        'urgent', (SELECT min(due_at) FROM attendrix.notification_log WHERE urgent AND due_at IS NOT NULL),
        'bulk', (SELECT min(due_at) FROM attendrix.notification_log WHERE NOT urgent AND due_at IS NOT NULL),
        'retry', (SELECT min(due_at) FROM attendrix_impl.push_call WHERE NOT claimed),
        -- Any write to a row gives it a new xmin or place.
        'catalogue_version', (SELECT concat('v', sum(hashtextextended(version, 0))) FROM (
            SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_types
            UNION ALL SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_templates) team (version)));
END $$;
COMMENT ON FUNCTION attendrix_impl.push_outlook IS 'When each kind of push work is next due, and whether the wording has changed.';

CREATE FUNCTION attendrix_impl.recent_pushes() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(json_build_array(l.user_id, sent.at) ORDER BY sent.at), '[]')
            FROM attendrix.notification_log l,
            LATERAL (SELECT CASE WHEN l.outcome = 'sending' THEN (SELECT c.tried_at FROM attendrix_impl.push_call c WHERE c.idempotency_key = l.idempotency_key)
                                 WHEN l.onesignal_id IS NOT NULL THEN l.decided_at END) sent (at)
            WHERE l.expires_at > now() - interval '15 minutes' AND sent.at > now() - interval '15 minutes');
END $$;
COMMENT ON FUNCTION attendrix_impl.recent_pushes IS 'What counts against each student''s cap, for a worker that has just started.';

CREATE FUNCTION attendrix_impl.candidates(entries attendrix.notification_log[], at timestamptz) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover timestamptz := (SELECT c.at FROM attendrix_impl.cutover c);
    preferences jsonb := (SELECT jsonb_object_agg(notification_type, preference) FROM attendrix.active_notification_types WHERE preference IS NOT NULL);
BEGIN
    RETURN (SELECT coalesce(json_agg(candidate), '[]') FROM (
        SELECT l.user_id, l.dedup_key, l.notification_type, l.urgent, l.expires_at, l.subject, l.vars,
               CASE WHEN l.due_at < cutover THEN '{"before_cutover": "it was due before the cut-over"}'
                    WHEN l.subject IS NOT NULL AND s.user_id IS NOT NULL THEN attendrix_impl.facts(l, at) END AS facts,
               s.user_id IS NOT NULL AS known, left(s.full_name, 200) AS full_name, s.tone, left(s.language, 40) AS language, s.time_zone, s.time_format,
               date_part('epoch', s.quiet_start)::integer AS quiet_start, date_part('epoch', s.quiet_end)::integer AS quiet_end,
               CASE WHEN NOT s.notifications_enabled THEN 'notifications_enabled'
                    WHEN preferences ? l.notification_type THEN (
                        SELECT preferences ->> l.notification_type FROM attendrix_app.switches w
                        WHERE w.user_id = l.user_id AND w.switches -> (preferences ->> l.notification_type) = 'false') END AS switched_off
        FROM unnest(entries) l
        LEFT JOIN LATERAL (SELECT p.user_id, p.full_name, p.tone, p.language, p.time_zone, p.time_format, p.quiet_start, p.quiet_end, p.notifications_enabled
                           FROM attendrix_app.students p WHERE p.user_id = l.user_id LIMIT 1) s ON true
    ) candidate);
END $$;
COMMENT ON FUNCTION attendrix_impl.candidates IS 'Log rows with all that the decision at send time needs.';

CREATE FUNCTION attendrix_impl.unsplit_class_changes(at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg('class:' || id, true) || '{"change": true}', '{}')
            FROM pgmq.q_notification_queue q, jsonb_object_keys(q.message -> 'class_changes') id
            WHERE q.vt < at + interval '1 second' AND jsonb_typeof(q.message -> 'class_changes') = 'object');
END $$;
COMMENT ON FUNCTION attendrix_impl.unsplit_class_changes IS 'The subjects of the class changes that are still in the queue, as keys. With any, "change" stands for all digests.';

CREATE FUNCTION attendrix_impl.due_pushes(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
BEGIN
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT l FROM attendrix.notification_log l WHERE l.urgent = is_urgent AND l.due_at <= at
          -- A notice would tell of a change that has just committed, whose own notice would then say the same.
          AND (l.change IS NULL OR NOT (SELECT attendrix_impl.unsplit_class_changes(at)) ?| ARRAY[l.subject, split_part(l.subject, ':', 1)])
        ORDER BY l.due_at LIMIT most), at);
END $$;
COMMENT ON FUNCTION attendrix_impl.due_pushes IS 'The candidates that have been due longest.';

CREATE FUNCTION attendrix_impl.due_push_keys(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(SELECT json_build_array(l.user_id, l.dedup_key, l.attempts) FROM attendrix.notification_log l
                         WHERE l.urgent = is_urgent AND l.due_at <= now() ORDER BY l.due_at LIMIT most));
END $$;
COMMENT ON FUNCTION attendrix_impl.due_push_keys IS 'The same rows by key alone, which no view of the app''s can make fail.';

CREATE FUNCTION attendrix_impl.named_pushes(keys jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT l FROM jsonb_array_elements(keys) k JOIN attendrix.notification_log l
        ON l.user_id = (k ->> 0)::uuid AND l.dedup_key = k ->> 1 WHERE l.outcome IN ('pending', 'held')), clock_timestamp());
END $$;
COMMENT ON FUNCTION attendrix_impl.named_pushes IS 'Candidates by key.';

CREATE FUNCTION attendrix_impl.freeze_pushes(calls jsonb, set_aside jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    complete boolean;
BEGIN
    IF set_aside <> '[]' THEN
        WITH decided AS (
            UPDATE attendrix.notification_log l SET outcome = s.outcome, reason = s.reason, due_at = s.due_at, decided_at = now()
            FROM jsonb_to_recordset(set_aside) s (user_id uuid, dedup_key text, outcome text, reason text, due_at timestamptz)
            WHERE l.user_id = s.user_id AND l.dedup_key = s.dedup_key AND l.outcome IN ('pending', 'held')
            RETURNING l.user_id, l.dedup_key, l.outcome, l.reason
        )
        INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
        SELECT 'notification_queue', user_id, dedup_key, reason, 1 FROM decided WHERE outcome = 'failed';
    END IF;
    WITH frozen AS (
        INSERT INTO attendrix_impl.push_call (idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, due_at)
        SELECT idempotency_key, content, user_ids, dedup_keys, frozen_at, frozen_at, expires_at, until
        FROM jsonb_to_recordset(calls) c (idempotency_key uuid, content jsonb, user_ids uuid[], dedup_keys text[], frozen_at timestamptz, expires_at timestamptz)
        RETURNING idempotency_key, content ->> 'title' AS title, content ->> 'body' AS body, user_ids, dedup_keys, frozen_at
    ), marked AS (
        UPDATE attendrix.notification_log l
        SET outcome = 'sending', reason = 'on its way to OneSignal', due_at = NULL, decided_at = c.frozen_at,
            idempotency_key = c.idempotency_key, title = c.title, body = c.body
        FROM (SELECT idempotency_key, title, body, frozen_at, unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key FROM frozen) c
        WHERE l.user_id = c.user_id AND l.dedup_key = c.dedup_key AND l.outcome IN ('pending', 'held')
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM marked) = (SELECT coalesce(sum(cardinality(user_ids)), 0) FROM frozen) INTO complete;
    IF NOT complete THEN
        RAISE serialization_failure USING MESSAGE = 'a log row changed while its push was being decided';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.freeze_pushes IS 'Stores a batch of decisions: the calls to make, and the rows that are held or skipped.';

CREATE FUNCTION attendrix_impl.settle_pushes(results jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH settled AS (
        DELETE FROM attendrix_impl.push_call c USING jsonb_array_elements(results) r WHERE c.idempotency_key = (r ->> 0)::uuid
        RETURNING c.idempotency_key, c.user_ids, c.dedup_keys, r ->> 1 AS onesignal_id, nullif(r -> 2, '[]') AS unsubscribed
    )
    UPDATE attendrix.notification_log l
    SET onesignal_id = s.onesignal_id, decided_at = now(),
        outcome = CASE WHEN s.onesignal_id IS NULL OR s.unsubscribed ? s.user_id::text THEN 'no_device' ELSE 'accepted' END,
        reason = CASE WHEN s.onesignal_id IS NULL THEN 'no subscribed device'
                      WHEN s.unsubscribed ? s.user_id::text THEN 'no subscribed device: OneSignal skipped one of this student''s, though another may have been reached'
                      ELSE 'accepted by OneSignal' END
    FROM (SELECT idempotency_key, onesignal_id, unsubscribed, unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key FROM settled) s
    WHERE l.user_id = s.user_id AND l.dedup_key = s.dedup_key AND l.idempotency_key = s.idempotency_key;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pushes IS 'Records OneSignal''s answers, given as [key, message id, skipped students].';
