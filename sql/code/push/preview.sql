-- The answer to "what would I get?".

CREATE FUNCTION attendrix_impl.decide_push(candidate text, at timestamptz) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'decide_push_wrapper';
COMMENT ON FUNCTION attendrix_impl.decide_push IS
    'The worker''s decision for one candidate: its text, or an outcome and a reason.';

CREATE FUNCTION attendrix_impl.decision_for(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
RETURN (
    SELECT attendrix_impl.decide_push(to_json(one)::text, at)
    FROM attendrix_impl.candidates(ARRAY[push], at) AS one
);
COMMENT ON FUNCTION attendrix_impl.decision_for IS 'The same for a log row, stored or not.';

CREATE FUNCTION attendrix_impl.with_real_subject(push attendrix.notification_log)
RETURNS attendrix.notification_log
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published :=
        attendrix_impl.published_item('class', push.vars ->> 'class_id');
    named_meal attendrix_impl.meal := (
        SELECT known FROM attendrix_impl.meal AS known
        WHERE known.meal = attendrix_impl.meal_key(push.vars ->> 'meal')
    );
BEGIN
    IF class.item_id IS NOT NULL AND push.notification_type = 'class_reminder' THEN
        push.subject := 'class:' || class.item_id;
        push.vars := nullif(push.vars - 'class_id', '{}');
    ELSIF push.notification_type = 'mess_reminder' AND named_meal.meal IS NOT NULL
      AND push.vars - 'meal' = '{}' THEN
        push.subject := 'meal:' || named_meal.meal;
        push.vars := NULL;
        push.subject_at := (
            SELECT min(served)
            FROM attendrix_app.students AS student,
                 attendrix_impl.local_date(push.due_at, student.time_zone) AS today,
                 generate_series(0, 1) AS shift,
                 attendrix_impl.local_instant(
                     today + shift + named_meal.served_at, student.time_zone) AS served
            WHERE student.user_id = push.user_id AND served > push.due_at
        );
    ELSIF push.notification_type = 'attendance_alert' THEN
        push.subject := 'course:' || (push.vars ->> 'course_id');
    ELSIF push.vars = '{}' THEN
        push.subject := CASE push.notification_type
            WHEN 'daily_brief' THEN 'day'
            WHEN 'weekly_summary' THEN 'week'
        END;
    END IF;
    RETURN push;
END $$;
COMMENT ON FUNCTION attendrix_impl.with_real_subject IS
    'A log row for a preview, tied to the class, meal or course that its variables name.';

CREATE FUNCTION attendrix_impl.as_preview(decision jsonb)
RETURNS TABLE (
    would_send boolean, outcome text, reason text, title text, body text, deep_link text,
    held_until timestamptz
)
STABLE BEGIN ATOMIC
    SELECT decision ? 'body',
           coalesce(decision ->> 'outcome', 'would_send'),
           coalesce(decision ->> 'reason', 'it would be sent, unless the student is at their cap'),
           decision ->> 'title',
           decision ->> 'body',
           decision ->> 'deep_link',
           (decision ->> 'due_at')::timestamptz;
END;
COMMENT ON FUNCTION attendrix_impl.as_preview IS 'A decision in the columns that previews have.';

CREATE FUNCTION attendrix.preview_notification(
    user_id uuid, notification_type text, vars jsonb DEFAULT '{}', at timestamptz DEFAULT now(),
    dedup_key text DEFAULT 'preview',
    OUT would_send boolean, OUT outcome text, OUT reason text, OUT title text, OUT body text,
    OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types := attendrix_impl.known_type(notification_type);
    fault text := coalesce(
        attendrix_impl.vars_fault(vars),
        attendrix_impl.push_message_fault(jsonb_build_object(
            'user_ids', '[]'::jsonb,
            'notification_type', kind.notification_type,
            'vars', vars,
            'dedup_key', dedup_key)::text));
    push attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    PERFORM attendrix_impl.require_instant(at), attendrix_impl.require_attached();
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;

    push.user_id := user_id;
    push.dedup_key := dedup_key;
    push.notification_type := kind.notification_type;
    push.urgent := kind.urgent;
    push.due_at := at;
    push.expires_at := at + kind.lifetime;
    push.vars := coalesce(nullif(vars, 'null'), '{}');
    BEGIN
        PERFORM attendrix_impl.catch_up(is_preview => true);
        push := attendrix_impl.with_real_subject(push);
        decision := attendrix_impl.decision_for(push, at);
        PERFORM attendrix_impl.undo();
    EXCEPTION WHEN triggered_action_exception THEN
        NULL;
    END;
    IF EXISTS (
        SELECT FROM attendrix.notification_log AS log
        WHERE log.user_id = push.user_id AND log.dedup_key = push.dedup_key
    ) THEN
        decision := jsonb_build_object(
            'outcome', 'duplicate',
            'reason', 'the student already has a notification with this dedup key');
    END IF;

    SELECT * INTO would_send, outcome, reason, title, body, deep_link, held_until
    FROM attendrix_impl.as_preview(decision);
END $$;
COMMENT ON FUNCTION attendrix.preview_notification IS
    'What one student would get at that instant, or why nothing. Sends and stores nothing.';
