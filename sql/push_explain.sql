-- Answers to "what would I get?" and "why didn't I get it?".

CREATE FUNCTION attendrix_impl.decide_push(candidate text, at timestamptz) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'decide_push_wrapper';
COMMENT ON FUNCTION attendrix_impl.decide_push IS 'The worker''s decision for one candidate: its text, or an outcome and a reason.';

CREATE FUNCTION attendrix.preview_notification(
    user_id uuid, notification_type text, vars jsonb DEFAULT '{}', at timestamptz DEFAULT now(), dedup_key text DEFAULT 'preview',
    OUT would_send boolean, OUT outcome text, OUT reason text, OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types := attendrix_impl.known_type(notification_type);
    fault text := attendrix_impl.push_message_fault(jsonb_build_object(
        'user_ids', '[]'::jsonb, 'notification_type', kind.notification_type, 'vars', vars, 'dedup_key', dedup_key)::text);
    l attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL), attendrix_impl.require('at', isfinite(at));
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    SELECT user_id, dedup_key, kind.notification_type, kind.urgent, at, at + kind.lifetime,
           -- A real class or task lends its own variables, and a student's own figures theirs.
           coalesce(CASE WHEN attendrix_impl.class_start(vars ->> 'class_id') IS NOT NULL THEN attendrix_impl.class_vars((vars ->> 'class_id')::uuid, at)
                         WHEN attendrix_impl.as_uuid(vars ->> 'task_id') IS NOT NULL THEN attendrix_impl.task_vars((vars ->> 'task_id')::uuid) END, '{}')
           || coalesce(nullif(vars, 'null'), '{}'),
           CASE WHEN kind.notification_type = 'attendance_alert' THEN 'course:' || (vars ->> 'course_id')
                WHEN coalesce(vars, '{}') <> '{}' THEN NULL
                WHEN kind.notification_type = 'daily_brief' THEN 'day'
                WHEN kind.notification_type = 'weekly_summary' THEN 'week' END
    INTO l.user_id, l.dedup_key, l.notification_type, l.urgent, l.due_at, l.expires_at, l.vars, l.subject;
    decision := attendrix_impl.decide_push(attendrix_impl.candidates(ARRAY[l], at) ->> 0, at);
    IF EXISTS (SELECT FROM attendrix.notification_log k WHERE k.user_id = l.user_id AND k.dedup_key = l.dedup_key) THEN
        decision := '{"outcome": "duplicate", "reason": "the student already has a notification with this dedup key"}';
    END IF;
    would_send := decision ? 'body';
    outcome := coalesce(decision ->> 'outcome', 'would_send');
    reason := coalesce(decision ->> 'reason', 'it would be sent, within the per-student cap');
    title := decision ->> 'title';
    body := decision ->> 'body';
    deep_link := decision ->> 'deep_link';
    held_until := decision ->> 'due_at';
END $$;
COMMENT ON FUNCTION attendrix.preview_notification IS 'What one student would get at that instant, or why nothing. Sends and stores nothing.';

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
    SELECT q.vt, q.message ->> 'notification_type', 'pending', 'waiting in the queue' || CASE WHEN q.vt < now() THEN stuck ELSE '' END, NULL, NULL, q.message ->> 'dedup_key'
    FROM pgmq.q_notification_queue q WHERE q.message -> 'user_ids' ? $1::text
    UNION ALL
    SELECT d.died_at, a.message ->> 'notification_type', 'failed', 'failed: ' || d.reason, NULL, NULL, a.message ->> 'dedup_key'
    FROM attendrix_impl.dead_letter d JOIN pgmq.a_notification_queue a USING (msg_id)
    WHERE d.queue = 'notification_queue' AND d.died_at >= coalesce(since, '-infinity') AND a.message -> 'user_ids' ? $1::text
    UNION ALL
    (SELECT DISTINCT ON (o.notification_type) o.due_at, o.notification_type, 'upcoming',
            'due next; switches and quiet hours are looked at then', NULL, NULL, o.dedup_key
     FROM attendrix_impl.occasions(now(), now() + interval '14 days', $1) o ORDER BY o.notification_type, o.due_at)
    ORDER BY 1, 7, 3;
END $$;
COMMENT ON FUNCTION attendrix.explain_notifications IS 'Each notification for a student with its outcome and reason, then the next of each type within 14 days.';
