-- How a message reaches the log: notify() queues it, and the worker splits it by student.

CREATE FUNCTION attendrix_impl.push_message_fault(message text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'push_message_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.push_message_fault IS
    'Why the worker would not accept this message, or NULL.';

CREATE FUNCTION attendrix_impl.vars_fault(vars jsonb) RETURNS text
IMMUTABLE RETURN CASE
    -- The exact limit is checked on their text, for which this makes it safe to ask.
    WHEN NOT attendrix_impl.fits(vars, 1024 * 1024)
        THEN 'vars is too large: the limit is 4096 bytes'
    WHEN jsonb_typeof(vars) NOT IN ('object', 'null')
        THEN 'vars must be a JSON object, not a JSON ' || jsonb_typeof(vars)
END;
COMMENT ON FUNCTION attendrix_impl.vars_fault IS 'Why this cannot be a push''s variables, or NULL.';

CREATE FUNCTION attendrix.notify(
    user_ids uuid[], notification_type text, vars jsonb, dedup_key text,
    not_before timestamptz DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message jsonb := jsonb_build_object(
        'user_ids', user_ids,
        'notification_type', (attendrix_impl.known_type(notification_type)).notification_type,
        'vars', vars,
        'dedup_key', dedup_key);
    fault text := coalesce(
        CASE WHEN user_ids IS NULL OR array_ndims(user_ids) > 1
                 THEN 'user_ids must be a list of ids'
             WHEN array_position(user_ids, NULL) IS NOT NULL THEN 'user_ids must not hold a NULL'
        END,
        attendrix_impl.vars_fault(vars),
        CASE WHEN NOT isfinite(not_before) THEN 'not_before must be finite' END,
        CASE WHEN attendrix_impl.readable_body(message) IS NULL
             THEN 'the message is too large: the limit is 8 MB'
        END,
        attendrix_impl.push_message_fault(message::text));
BEGIN
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    IF cardinality(user_ids) > 0 THEN
        PERFORM attendrix_impl.enqueue(
            'notification_queue', message, greatest(not_before, clock_timestamp()));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.notify IS
    'Queues a push in the caller''s transaction. A student gets each dedup_key once.';

CREATE FUNCTION attendrix_impl.count_duplicates(messages jsonb, msg_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH asked AS (
        SELECT user_id, message.dedup_key, count(*) AS times
        FROM jsonb_to_recordset(messages)
                 AS message (msg_id bigint, user_ids uuid[], dedup_key text),
             unnest(message.user_ids) AS user_id
        WHERE message.msg_id = ANY (msg_ids)
        GROUP BY user_id, message.dedup_key
    )
    -- If the row is new, one of the requests made it.
    UPDATE attendrix.notification_log AS log
    SET duplicates = log.duplicates + asked.times - (log.created_at = now())::integer
    FROM asked
    WHERE log.user_id = ANY (ARRAY[asked.user_id]) AND log.dedup_key = asked.dedup_key
      AND asked.times > (log.created_at = now())::integer;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_duplicates IS
    'Notes on log rows how many of these messages, just split, were ignored in their favour.';

CREATE FUNCTION attendrix_impl.log_push_messages(messages jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused json;
    with_duplicates bigint[];
BEGIN
    WITH typed AS MATERIALIZED (
        SELECT message.*, kind.notification_type IS NOT NULL AS is_known, kind.urgent, kind.lifetime
        FROM jsonb_to_recordset(messages) AS message (
            msg_id bigint, user_ids uuid[], notification_type text, vars jsonb, dedup_key text)
        LEFT JOIN LATERAL (
            SELECT * FROM attendrix.active_notification_types AS active
            WHERE active.notification_type = message.notification_type OFFSET 0
        ) AS kind ON true
    ), taken AS MATERIALIZED (
        -- A map, since a join would compare each message with every other, or lose their order.
        SELECT jsonb_object_agg(message.msg_id, greatest(message.vt, 'epoch')) AS due_by_id
        FROM attendrix_impl.take_messages(
            'notification_queue', ARRAY(SELECT msg_id FROM typed WHERE is_known)) AS message
    ), ready AS MATERIALIZED (
        SELECT typed.*,
               ((SELECT due_by_id FROM taken) ->> msg_id::text)::timestamptz AS due_at,
               -- A reminder that names a real class is checked against it like our own.
               CASE WHEN notification_type = 'class_reminder'
                    THEN attendrix_impl.published_item('class', vars ->> 'class_id')
               END AS class
        FROM typed
        WHERE (SELECT due_by_id FROM taken) ? msg_id::text
    ), logged AS (
        INSERT INTO attendrix.notification_log (
            user_id, dedup_key, notification_type, urgent, due_at, expires_at, vars, subject,
            subject_at)
        SELECT user_id, dedup_key, notification_type, urgent, due_at,
               least(due_at + lifetime, (class).starts_at),
               nullif(vars, '{}'),
               'class:' || (class).item_id,
               (class).starts_at
        FROM ready, unnest(user_ids) AS user_id
        ON CONFLICT DO NOTHING
        RETURNING 1
    )
    SELECT (SELECT json_agg(json_build_object(
                'msg_id', msg_id,
                'reason', format('unknown notification type "%s"', left(notification_type, 100))))
            FROM typed WHERE NOT is_known),
           CASE WHEN (SELECT count(*) FROM logged) < (SELECT sum(cardinality(user_ids)) FROM ready)
                THEN ARRAY(SELECT msg_id FROM ready)
           END
    INTO refused, with_duplicates;
    -- They are rare, so only now is it worked out whose they were.
    IF with_duplicates IS NOT NULL THEN
        PERFORM attendrix_impl.count_duplicates(messages, with_duplicates);
    END IF;
    RETURN coalesce(refused, '[]');
END $$;
COMMENT ON FUNCTION attendrix_impl.log_push_messages IS
    'Deletes messages and makes their log rows. Returns those of an unknown type, which it leaves.';
