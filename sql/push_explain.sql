-- Answers to "what would I get?" and "why didn't I get it?".

CREATE FUNCTION attendrix_impl.decide_push(candidate text, at timestamptz) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'decide_push_wrapper';
COMMENT ON FUNCTION attendrix_impl.decide_push IS 'The worker''s decision for one candidate: its text, or an outcome and a reason.';

CREATE FUNCTION attendrix_impl.with_real_subject(l attendrix.notification_log) RETURNS attendrix.notification_log
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class_at timestamptz := attendrix_impl.class_start(l.vars ->> 'class_id');
    meal attendrix_impl.meal := (SELECT m FROM attendrix_impl.meal m WHERE m.meal = attendrix_impl.meal_key(l.vars ->> 'meal'));
BEGIN
    IF class_at IS NOT NULL AND l.notification_type = 'class_reminder' THEN
        l.subject := 'class:' || lower(l.vars ->> 'class_id');
        l.vars := nullif(l.vars - 'class_id', '{}');
    ELSIF class_at IS NOT NULL THEN
        -- The class need not have changed for its notice to be shown.
        l.vars := attendrix_impl.class_vars((l.vars ->> 'class_id')::uuid, l.due_at) || l.vars;
    ELSIF attendrix_impl.as_uuid(l.vars ->> 'task_id') IS NOT NULL THEN
        l.vars := coalesce(attendrix_impl.task_vars((l.vars ->> 'task_id')::uuid), '{}') || l.vars;
    ELSIF l.notification_type = 'mess_reminder' AND meal.meal IS NOT NULL AND l.vars - 'meal' = '{}' THEN
        l.subject := 'meal:' || meal.meal;
        l.vars := NULL;
        l.subject_at := (
            SELECT min(served) FROM attendrix_app.students s, generate_series(0, 1) n,
            attendrix_impl.local_instant(attendrix_impl.local_date(l.due_at, s.time_zone) + n + meal.served_at, s.time_zone) served
            WHERE s.user_id = l.user_id AND served > l.due_at);
    ELSIF l.notification_type = 'attendance_alert' THEN
        l.subject := 'course:' || (l.vars ->> 'course_id');
    ELSIF l.vars = '{}' THEN
        l.subject := CASE l.notification_type WHEN 'daily_brief' THEN 'day' WHEN 'weekly_summary' THEN 'week' END;
    END IF;
    RETURN l;
END $$;
COMMENT ON FUNCTION attendrix_impl.with_real_subject IS 'A log row for a preview, tied to the class, task, meal or course that its variables name.';

CREATE FUNCTION attendrix.preview_notification(
    user_id uuid, notification_type text, vars jsonb DEFAULT '{}', at timestamptz DEFAULT now(), dedup_key text DEFAULT 'preview',
    OUT would_send boolean, OUT outcome text, OUT reason text, OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types := attendrix_impl.known_type(notification_type);
    fault text := CASE
        WHEN jsonb_typeof(vars) NOT IN ('object', 'null') THEN format('vars must be a JSON object, not a JSON %s', jsonb_typeof(vars))
        ELSE attendrix_impl.push_message_fault(jsonb_build_object(
            'user_ids', '[]'::jsonb, 'notification_type', kind.notification_type, 'vars', vars, 'dedup_key', dedup_key)::text) END;
    l attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL), attendrix_impl.require_instant(at);
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    SELECT user_id, dedup_key, kind.notification_type, kind.urgent, at, at + kind.lifetime, coalesce(nullif(vars, 'null'), '{}')
    INTO l.user_id, l.dedup_key, l.notification_type, l.urgent, l.due_at, l.expires_at, l.vars;
    l := attendrix_impl.with_real_subject(l);
    decision := attendrix_impl.decide_push(attendrix_impl.candidates(ARRAY[l], at) ->> 0, at);
    IF EXISTS (SELECT FROM attendrix.notification_log k WHERE k.user_id = l.user_id AND k.dedup_key = l.dedup_key) THEN
        decision := '{"outcome": "duplicate", "reason": "the student already has a notification with this dedup key"}';
    END IF;
    would_send := decision ? 'body';
    outcome := coalesce(decision ->> 'outcome', 'would_send');
    reason := coalesce(decision ->> 'reason', 'it would be sent, unless the student is at their cap');
    title := decision ->> 'title';
    body := decision ->> 'body';
    deep_link := decision ->> 'deep_link';
    held_until := decision ->> 'due_at';
END $$;
COMMENT ON FUNCTION attendrix.preview_notification IS 'What one student would get at that instant, or why nothing. Sends and stores nothing.';

CREATE FUNCTION attendrix_impl.queued_for(student uuid) RETURNS TABLE (due_at timestamptz, notification_type text, dedup_key text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT q.vt, attendrix_impl.name_key(q.message ->> 'notification_type'), q.message ->> 'dedup_key'
    FROM pgmq.q_notification_queue q WHERE strpos(lower(q.message ->> 'user_ids'), student::text) > 0
    UNION ALL
    SELECT q.vt, CASE WHEN count(*) = 1 THEN attendrix_impl.type_of_change(min(x.value)) ELSE 'timetable_changed' END, 'class_change:' || (q.message ->> 'change')
    FROM pgmq.q_notification_queue q,
    jsonb_each_text(CASE WHEN jsonb_typeof(q.message -> 'class_changes') = 'object' THEN q.message -> 'class_changes' END) x
    JOIN attendrix_app.classes c ON c.class_id = attendrix_impl.as_uuid(x.key)
    JOIN attendrix_impl.enrolment e ON e.user_id = student AND e.valid_to = 'infinity' AND attendrix_impl.in_group(e, c.course_id, c.lab_group)
    GROUP BY q.vt, 3
    UNION ALL
    SELECT DISTINCT q.vt, 'task_published', 'task_published:' || t.task_id
    FROM pgmq.q_notification_queue q, jsonb_path_query(q.message, '$.published_tasks[*]') id
    JOIN attendrix_app.tasks t ON t.task_id = attendrix_impl.as_uuid(id #>> '{}')
    JOIN attendrix_impl.seat s ON s.user_id = student AND s.course_code = t.course_code AND (t.batch_id IS NULL OR t.batch_id = s.batch_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.queued_for IS 'What the messages that are still in the queue hold for a student.';

CREATE FUNCTION attendrix.explain_notifications(user_id uuid, since timestamptz DEFAULT now() - interval '7 days')
RETURNS TABLE (at timestamptz, notification_type text, outcome text, reason text, title text, body text, dedup_key text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    stuck text := coalesce('; the worker is waiting: ' || (
        SELECT CASE WHEN w ->> 'pid' IS NULL THEN 'it is not running' ELSE coalesce(w ->> 'waiting_for', w #>> '{providers,0,trouble}') END
        FROM jsonb_array_elements(attendrix_impl.worker_status() -> 'workers') w WHERE w ->> 'name' = 'notify'), '');
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    IF NOT EXISTS (SELECT FROM attendrix_app.students s WHERE s.user_id = $1) AND NOT EXISTS (SELECT FROM attendrix.notification_log l WHERE l.user_id = $1) THEN
        RAISE no_data_found USING MESSAGE = format('there is no student with id %s', user_id);
    END IF;
    RETURN QUERY
    WITH logged AS (
        SELECT coalesce(l.due_at, l.decided_at, l.created_at) AS shown_at, l.* FROM attendrix.notification_log l
        WHERE l.user_id = $1 AND (l.due_at IS NOT NULL OR coalesce(l.decided_at, l.created_at) >= coalesce(since, '-infinity'))
    )
    SELECT l.shown_at, l.notification_type, l.outcome, l.reason || CASE WHEN l.due_at < now() THEN stuck ELSE '' END, l.title, l.body, l.dedup_key COLLATE "default"
    FROM logged l
    UNION ALL
    SELECT l.shown_at, l.notification_type, 'duplicate', format('duplicate: %s more with this dedup key were ignored', l.duplicates), NULL, NULL, l.dedup_key COLLATE "default"
    FROM logged l WHERE l.duplicates > 0
    UNION ALL
    SELECT q.due_at, q.notification_type, 'pending', 'waiting in the queue' || CASE WHEN q.due_at < now() THEN stuck ELSE '' END, NULL, NULL, q.dedup_key
    FROM attendrix_impl.queued_for($1) q
    UNION ALL
    SELECT d.died_at, attendrix_impl.name_key(a.message ->> 'notification_type'), 'failed', 'failed: ' || d.reason, NULL, NULL, a.message ->> 'dedup_key'
    FROM attendrix_impl.dead_letter d JOIN pgmq.a_notification_queue a USING (msg_id)
    WHERE d.queue = 'notification_queue' AND d.died_at >= coalesce(since, '-infinity') AND strpos(lower(a.message ->> 'user_ids'), $1::text) > 0
    UNION ALL
    (SELECT DISTINCT ON (o.notification_type) o.due_at, o.notification_type, 'upcoming',
            'due next; switches and quiet hours are looked at then', NULL, NULL, o.dedup_key
     FROM attendrix_impl.occasions(now(), now() + interval '14 days', $1) o ORDER BY o.notification_type, o.due_at)
    ORDER BY 1, 7, 3;
END $$;
COMMENT ON FUNCTION attendrix.explain_notifications IS 'Each notification for a student with its outcome and reason, then the next of each type within 14 days.';
