-- How a notification reaches the log: notify(), and the splitting of queue messages.

CREATE FUNCTION attendrix_impl.push_message_fault(message text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'push_message_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.push_message_fault IS 'Why the worker would not accept this message, or NULL.';

CREATE FUNCTION attendrix.notify(
    user_ids uuid[], notification_type text, vars jsonb, dedup_key text, not_before timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message jsonb := jsonb_build_object(
        'user_ids', user_ids, 'notification_type', (attendrix_impl.known_type(notification_type)).notification_type,
        'vars', vars, 'dedup_key', dedup_key);
    fault text := CASE
        WHEN user_ids IS NULL OR array_ndims(user_ids) > 1 THEN 'user_ids must be a list of ids'
        WHEN array_position(user_ids, NULL) IS NOT NULL THEN 'user_ids must not hold a NULL'
        WHEN jsonb_typeof(vars) NOT IN ('object', 'null') THEN format('vars must be a JSON object, not a JSON %s', jsonb_typeof(vars))
        WHEN NOT isfinite(not_before) THEN 'not_before must be finite'
        ELSE attendrix_impl.push_message_fault(message::text) END;
BEGIN
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    IF cardinality(user_ids) > 0 THEN
        PERFORM attendrix_impl.enqueue('notification_queue', message, greatest(not_before, clock_timestamp()));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.notify IS 'Queues a push in the caller''s transaction. A student gets each dedup_key once.';

CREATE FUNCTION attendrix_impl.read_push_messages() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    messages json[] := '{}';
    bytes bigint := 0;
    m record;
BEGIN
    FOR m IN SELECT msg_id, message::text, headers FROM pgmq.q_notification_queue WHERE vt <= at ORDER BY vt FOR UPDATE SKIP LOCKED LOOP
        -- Memory, and the time for which an urgent message may have to wait, stay bounded.
        IF cardinality(messages) >= 2000 OR bytes > 1000000 THEN
            RETURN json_build_object('messages', messages, 'more', true);
        END IF;
        messages := messages || attendrix_impl.envelope(m.msg_id, m.message, m.headers);
        bytes := bytes + coalesce(octet_length(m.message), 0);
    END LOOP;
    RETURN json_build_object('messages', messages, 'more', false,
                             'next_at', (SELECT min(vt) FROM pgmq.q_notification_queue WHERE vt > at AND vt < '9999-01-01'));
END $$;
COMMENT ON FUNCTION attendrix_impl.read_push_messages IS 'The oldest due messages that nobody has locked. They need no claim: splitting deletes them or does nothing.';

CREATE FUNCTION attendrix_impl.split_push_messages(messages jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused json;
    with_duplicates bigint[];
    m jsonb;
BEGIN
    WITH message AS MATERIALIZED (
        SELECT r.*, kind.notification_type AS known_type, kind.urgent, kind.lifetime
        FROM jsonb_to_recordset(messages) r (msg_id bigint, user_ids uuid[], notification_type text, vars jsonb, dedup_key text)
        LEFT JOIN LATERAL (SELECT * FROM attendrix.active_notification_types t WHERE t.notification_type = r.notification_type OFFSET 0) kind ON true
        WHERE r.notification_type IS NOT NULL
    ), taken AS (
        DELETE FROM pgmq.q_notification_queue q USING message WHERE q.msg_id = message.msg_id AND message.known_type IS NOT NULL
        RETURNING message.*, greatest(q.vt, 'epoch') AS vt
    ), notice AS MATERIALIZED (
        -- A reminder that names a real class is checked against it like our own.
        SELECT taken.*, CASE WHEN known_type = 'class_reminder' THEN attendrix_impl.class_start(vars ->> 'class_id') END AS class_at
        FROM taken
    ), logged AS (
        INSERT INTO attendrix.notification_log AS l (user_id, dedup_key, notification_type, urgent, due_at, expires_at, vars, subject, subject_at, duplicates)
        SELECT user_id, dedup_key, known_type, urgent, vt, least(vt + lifetime, class_at), nullif(vars, '{}'),
               CASE WHEN class_at IS NOT NULL THEN 'class:' || lower(vars ->> 'class_id') END, class_at, 0
        FROM notice, unnest(user_ids) user_id
        ON CONFLICT DO NOTHING
        RETURNING 1
    )
    SELECT (SELECT json_agg(json_build_array(msg_id, format('unknown notification type "%s"', left(notification_type, 100))))
            FROM message WHERE known_type IS NULL),
           CASE WHEN (SELECT count(*) FROM logged) < (SELECT sum(cardinality(user_ids)) FROM taken) THEN ARRAY(SELECT msg_id FROM taken) END
    INTO refused, with_duplicates;
    -- Rare, so only now is it worked out whose they were. One of the requests made a row that is new.
    IF with_duplicates IS NOT NULL THEN
        UPDATE attendrix.notification_log l SET duplicates = l.duplicates + asked.times - (l.created_at = now())::integer
        FROM (SELECT user_id, r.dedup_key, count(*) AS times
              FROM jsonb_to_recordset(messages) r (msg_id bigint, user_ids uuid[], dedup_key text), unnest(r.user_ids) user_id
              WHERE r.msg_id = ANY (with_duplicates) GROUP BY 1, 2) asked
        WHERE l.user_id = asked.user_id AND l.dedup_key = asked.dedup_key AND asked.times > (l.created_at = now())::integer;
    END IF;

    FOR m IN SELECT jsonb_path_query(messages, '$[*] ? (!exists(@.notification_type))') LOOP
        DELETE FROM pgmq.q_notification_queue WHERE msg_id = (m -> 'msg_id')::bigint;
        CONTINUE WHEN NOT FOUND;
        IF m ? 'class_changes' THEN
            PERFORM attendrix_impl.log_class_changes((m -> 'change')::bigint, m -> 'class_changes');
        ELSE
            PERFORM attendrix_impl.log_published_tasks(m -> 'published_tasks');
        END IF;
    END LOOP;
    RETURN coalesce(refused, '[]');
END $$;
COMMENT ON FUNCTION attendrix_impl.split_push_messages IS 'Deletes messages and makes their log rows. Returns those of an unknown type, which it leaves.';

CREATE FUNCTION attendrix_impl.class_start(class_id text) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT c.starts_at FROM attendrix_app.classes c WHERE c.class_id = attendrix_impl.as_uuid($1));
END $$;
COMMENT ON FUNCTION attendrix_impl.class_start IS 'When a class starts; NULL if the text names none.';

CREATE FUNCTION attendrix_impl.log_class_changes(number bigint, changes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := (SELECT jsonb_object_agg(x.key, 'class_change:' || n.change)
                      FROM jsonb_each_text(changes) x JOIN attendrix_impl.class_notice n ON n.class_id = x.key::uuid WHERE x.value = 'moved');
BEGIN
    INSERT INTO attendrix_impl.class_notice AS n SELECT key::uuid, number, value FROM jsonb_each_text(changes)
    ON CONFLICT (class_id) DO UPDATE SET change = excluded.change, kind = excluded.kind, noted_at = now() WHERE n.change < excluded.change;

    INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject, change)
    SELECT hit.user_id, 'class_change:' || number, kind.notification_type, kind.urgent, now(), least(now() + kind.lifetime, hit.last_start),
           CASE WHEN hit.classes = 1 THEN 'class:' || hit.class_id ELSE 'change:' || number END, number
    FROM (
        SELECT e.user_id, count(*) AS classes, min(x.key) AS class_id, max(c.starts_at) AS last_start,
               -- A student whom one statement touches more than once gets a digest.
               CASE WHEN count(*) > 1 THEN 'timetable_changed'
                    -- To one who has yet to hear of an extra class, its new time or room is no change.
                    WHEN bool_or(EXISTS (SELECT FROM attendrix.notification_log l WHERE l.user_id = e.user_id AND l.dedup_key = earlier ->> x.key
                                         AND l.notification_type = 'extra_class_added' AND l.outcome IN ('pending', 'held') OFFSET 0)) THEN 'extra_class_added'
                    ELSE attendrix_impl.type_of_change(min(x.value)) END AS notification_type
        FROM jsonb_each_text(changes) x
        JOIN attendrix_app.classes c ON c.class_id = x.key::uuid
        JOIN attendrix_impl.enrolment e ON e.valid_to = 'infinity' AND attendrix_impl.in_group(e, c.course_id, c.lab_group)
        GROUP BY e.user_id
    ) hit JOIN attendrix.active_notification_types kind USING (notification_type)
    ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_class_changes IS 'One log row for each student of the classes that a statement changed.';

CREATE FUNCTION attendrix_impl.log_published_tasks(task_ids jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_hashjoin = on AS $$
BEGIN
    INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject)
    SELECT DISTINCT s.user_id, 'task_published:' || t.task_id, kind.notification_type, kind.urgent, now(), now() + kind.lifetime, 'task:' || t.task_id
    FROM jsonb_array_elements_text(task_ids) id
    JOIN attendrix_app.tasks t ON t.task_id = id::uuid
    JOIN attendrix_impl.seat s ON s.course_code = t.course_code AND (t.batch_id IS NULL OR t.batch_id = s.batch_id),
    attendrix_impl.known_type('task_published') kind
    -- A task that was hidden again before it was announced is announced when it returns.
    ON CONFLICT (user_id, dedup_key) DO UPDATE SET outcome = 'pending', reason = DEFAULT, due_at = now(), expires_at = excluded.expires_at
    WHERE notification_log.outcome = 'obsolete' AND notification_log.idempotency_key IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_published_tasks IS 'One log row for each student of each newly visible task.';
