-- Announcing changed classes and newly published tasks.

CREATE FUNCTION attendrix_impl.type_of_change(kind text) RETURNS text
IMMUTABLE RETURN CASE kind
    WHEN 'cancelled' THEN 'class_cancelled'
    WHEN 'added' THEN 'extra_class_added'
    ELSE 'class_rescheduled'
END;
COMMENT ON FUNCTION attendrix_impl.type_of_change IS
    'The notification type that announces a change to a class.';

CREATE FUNCTION attendrix_impl.log_class_changes(number bigint, changes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := (
        SELECT jsonb_object_agg(x.key, 'class_change:' || n.change)
        FROM jsonb_each_text(changes) x
        JOIN attendrix_impl.class_notice n ON n.class_id = x.key::uuid
        WHERE x.value = 'moved');
BEGIN
    INSERT INTO attendrix_impl.class_notice AS n (class_id, change, kind)
    SELECT key::uuid, number, value FROM jsonb_each_text(changes)
    ON CONFLICT (class_id) DO UPDATE
    SET change = excluded.change, kind = excluded.kind, noted_at = now()
    WHERE n.change < excluded.change;

    INSERT INTO attendrix.notification_log (
        user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject, change)
    SELECT hit.user_id, 'class_change:' || number, kind.notification_type, kind.urgent, now(),
           least(now() + kind.lifetime, hit.last_start),
           CASE WHEN hit.classes = 1 THEN 'class:' || hit.class_id ELSE 'change:' || number END,
           number
    FROM (
        SELECT e.user_id, count(*) AS classes, min(x.key) AS class_id,
               max(c.starts_at) AS last_start,
               -- A student whom one statement touches more than once gets a digest.
               CASE WHEN count(*) > 1 THEN 'timetable_changed'
                    -- To one who has yet to hear of an extra class, its new time or room is no
                    -- change.
                    WHEN bool_or(EXISTS (
                        SELECT FROM attendrix.notification_log l
                        WHERE l.user_id = e.user_id AND l.dedup_key = earlier ->> x.key
                          AND l.notification_type = 'extra_class_added'
                          AND l.outcome IN ('pending', 'held') OFFSET 0)) THEN 'extra_class_added'
                    ELSE attendrix_impl.type_of_change(min(x.value)) END AS notification_type
        FROM jsonb_each_text(changes) x
        JOIN attendrix_app.classes c ON c.class_id = x.key::uuid
        JOIN attendrix_impl.enrolment e
          ON e.valid_to = 'infinity' AND attendrix_impl.in_group(e, c.course_id, c.lab_group)
        GROUP BY e.user_id
    ) hit JOIN attendrix.active_notification_types kind USING (notification_type)
    ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_class_changes IS
    'One log row for each student of the classes that a statement changed.';

CREATE FUNCTION attendrix_impl.log_published_tasks(task_ids jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_hashjoin = on AS $$
BEGIN
    INSERT INTO attendrix.notification_log (
        user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject)
    SELECT DISTINCT s.user_id, 'task_published:' || t.task_id, kind.notification_type, kind.urgent,
           now(), now() + kind.lifetime, 'task:' || t.task_id
    FROM jsonb_array_elements_text(task_ids) id
    JOIN attendrix_app.tasks t ON t.task_id = id::uuid
    JOIN attendrix_impl.seat s
      ON s.course_code = t.course_code AND (t.batch_id IS NULL OR t.batch_id = s.batch_id),
    attendrix_impl.known_type('task_published') kind
    -- A task that was hidden again before it was announced is announced when it returns.
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET outcome = 'pending', reason = DEFAULT, due_at = now(), expires_at = excluded.expires_at
    WHERE notification_log.outcome = 'obsolete' AND notification_log.idempotency_key IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_published_tasks IS
    'One log row for each student of each newly visible task.';

CREATE FUNCTION attendrix_impl.split_changes(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m jsonb;
BEGIN
    FOR m IN SELECT jsonb_array_elements(messages) LOOP
        PERFORM attendrix_impl.take_messages('notification_queue', ARRAY[(m -> 'msg_id')::bigint]);
        CONTINUE WHEN NOT FOUND;
        IF m ? 'class_changes' THEN
            PERFORM attendrix_impl.log_class_changes((m -> 'change')::bigint, m -> 'class_changes');
        ELSE
            PERFORM attendrix_impl.log_published_tasks(m -> 'published_tasks');
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.split_changes IS
    'Deletes messages about classes and tasks, and makes their log rows.';

CREATE FUNCTION attendrix_impl.digest_facts(l attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    switches jsonb := (SELECT s.switches FROM attendrix_app.switches s WHERE s.user_id = l.user_id);
    wanted text[] := ARRAY(SELECT notification_type FROM attendrix.active_notification_types
                           WHERE enabled AND switches -> preference IS DISTINCT FROM 'false');
    d record;
BEGIN
    WITH standing AS MATERIALIZED (
        SELECT c.class_id, c.course_id, c.starts_at, n.kind,
               attendrix_impl.type_of_change(n.kind) = ANY (wanted) AS is_wanted
        FROM attendrix_impl.enrolment e
        JOIN attendrix_app.classes c
          ON attendrix_impl.in_group(e, c.course_id, c.lab_group) AND c.starts_at > at,
        LATERAL (
            SELECT * FROM attendrix_impl.class_notice k WHERE k.class_id = c.class_id OFFSET 0) n
        WHERE e.user_id = l.user_id AND e.valid_to = 'infinity' AND n.change = l.change
          AND c.is_cancelled = (n.kind = 'cancelled')
    )
    SELECT EXISTS (SELECT FROM standing) AS stands, count(*) AS count,
           count(*) FILTER (WHERE kind = 'cancelled') AS cancelled,
           count(*) FILTER (WHERE kind = 'moved') AS moved,
           count(*) FILTER (WHERE kind = 'restored') AS restored,
           count(*) FILTER (WHERE kind = 'added') AS added,
           min(starts_at) AS start_at,
           (array_agg(course_id ORDER BY starts_at, class_id))[1] AS course_id
    INTO d FROM standing WHERE is_wanted;
    IF NOT d.stands THEN
        RETURN '{"superseded": "newer changes to these classes took its place"}';
    ELSIF d.count = 0 THEN
        RETURN '{"switched_off": "notices of these kinds of change are switched off"}';
    END IF;
    RETURN jsonb_build_object('vars', to_jsonb(d) - 'stands' - 'course_id'
        || jsonb_build_object('course_name', (attendrix_impl.course(d.course_id)).name));
END $$;
COMMENT ON FUNCTION attendrix_impl.digest_facts IS
    'The facts of a digest: those of a statement''s changes that still stand and that the student '
    'wants.';

CREATE FUNCTION attendrix_impl.changes_queued_for(student uuid)
RETURNS TABLE (due_at timestamptz, notification_type text, dedup_key text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH q AS (
        SELECT vt, body FROM attendrix_impl.messages('notification_queue')
        WHERE body ?| ARRAY['class_changes', 'published_tasks']
    )
    SELECT q.vt,
           CASE WHEN count(*) = 1 THEN attendrix_impl.type_of_change(min(x.value))
                ELSE 'timetable_changed' END,
           'class_change:' || (q.body ->> 'change')
    FROM q, jsonb_each_text(CASE WHEN jsonb_typeof(q.body -> 'class_changes') = 'object'
                                 THEN q.body -> 'class_changes' END) x
    JOIN attendrix_app.classes c ON c.class_id = attendrix_impl.as_uuid(x.key)
    JOIN attendrix_impl.enrolment e
      ON e.user_id = student AND e.valid_to = 'infinity'
     AND attendrix_impl.in_group(e, c.course_id, c.lab_group)
    GROUP BY q.vt, 3
    UNION ALL
    SELECT DISTINCT q.vt, 'task_published', 'task_published:' || t.task_id
    FROM q, jsonb_path_query(q.body, '$.published_tasks[*]') id
    JOIN attendrix_app.tasks t ON t.task_id = attendrix_impl.as_uuid(id #>> '{}')
    JOIN attendrix_impl.seat s
      ON s.user_id = student AND s.course_code = t.course_code
     AND (t.batch_id IS NULL OR t.batch_id = s.batch_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.changes_queued_for IS
    'What the changes that are still in the queue hold for a student.';
