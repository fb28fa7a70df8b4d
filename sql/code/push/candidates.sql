-- Waiting log rows, with all that the decision at send time needs.

CREATE FUNCTION attendrix_impl.facts(push attendrix.notification_log, at timestamptz) RETURNS jsonb
STABLE RETURN CASE split_part((push).subject, ':', 1)
    WHEN 'class' THEN attendrix_impl.class_facts(push, at)
    WHEN 'change' THEN attendrix_impl.digest_facts(push, at)
    WHEN 'task' THEN attendrix_impl.task_facts(push, at)
    WHEN 'meal' THEN attendrix_impl.meal_facts(push, at)
    WHEN 'day' THEN attendrix_impl.brief_facts(push, at)
    WHEN 'course' THEN attendrix_impl.attendance_facts(push, at)
    WHEN 'week' THEN attendrix_impl.attendance_facts(push, at)
END;
COMMENT ON FUNCTION attendrix_impl.facts IS
    'The facts of any log row; NULL for one with no subject.';

CREATE FUNCTION attendrix_impl.candidates(pushes attendrix.notification_log[], at timestamptz)
RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover_at timestamptz := (SELECT cutover.at FROM attendrix_impl.cutover);
    preferences jsonb := (
        SELECT jsonb_object_agg(notification_type, preference)
        FROM attendrix.active_notification_types
        WHERE preference IS NOT NULL
    );
BEGIN
    RETURN (SELECT coalesce(json_agg(candidate), '[]') FROM (
        SELECT push.user_id, push.dedup_key, push.notification_type, push.urgent, push.expires_at,
               push.subject, push.vars,
               CASE WHEN push.due_at < cutover_at
                        THEN '{"before_cutover": "it was due before the cut-over"}'
                    WHEN push.subject IS NOT NULL AND student.user_id IS NOT NULL
                        THEN attendrix_impl.facts(push, at)
               END AS facts,
               student.user_id IS NOT NULL AS known,
               left(student.full_name, 200) AS full_name,
               left(student.language, 40) AS language,
               student.tone, student.time_zone, student.time_format,
               date_part('epoch', student.quiet_start)::integer AS quiet_start,
               date_part('epoch', student.quiet_end)::integer AS quiet_end,
               CASE WHEN NOT student.notifications_enabled THEN 'notifications_enabled'
                    WHEN preferences ? push.notification_type THEN (
                        SELECT preferences ->> push.notification_type
                        FROM attendrix_app.switches AS own
                        WHERE own.user_id = push.user_id
                          AND own.switches -> (preferences ->> push.notification_type) = 'false')
               END AS switched_off
        FROM unnest(pushes) AS push
        LEFT JOIN LATERAL (
            SELECT user_id, full_name, tone, language, time_zone, time_format, quiet_start,
                   quiet_end, notifications_enabled
            FROM attendrix_app.students
            WHERE students.user_id = push.user_id
            LIMIT 1
        ) AS student ON true
    ) AS candidate);
END $$;
COMMENT ON FUNCTION attendrix_impl.candidates IS
    'Log rows, each with its student and its facts as they are now.';

CREATE FUNCTION attendrix_impl.due_pushes(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
BEGIN
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT log FROM attendrix.notification_log AS log
        WHERE log.urgent = is_urgent
          AND log.due_at <= at
          -- A notice would tell of a change that has just committed, whose own notice would then
          -- say the same.
          AND (log.change IS NULL OR NOT (SELECT attendrix_impl.unsplit_class_changes(at))
                                         ?| ARRAY[log.subject, split_part(log.subject, ':', 1)])
        ORDER BY log.due_at
        LIMIT most
    ), at);
END $$;
COMMENT ON FUNCTION attendrix_impl.due_pushes IS 'The candidates that have been due longest.';

CREATE FUNCTION attendrix_impl.due_push_keys(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object('user_id', user_id, 'dedup_key', dedup_key, 'attempts', attempts)
        FROM attendrix.notification_log
        WHERE urgent = is_urgent AND due_at <= now()
        ORDER BY due_at
        LIMIT most
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.due_push_keys IS
    'The same rows by key alone, which no view of the app''s can make fail.';

CREATE FUNCTION attendrix_impl.named_pushes(keys jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT log
        FROM jsonb_to_recordset(keys) AS named (user_id uuid, dedup_key text)
        JOIN attendrix.notification_log AS log
          ON log.user_id = ANY (ARRAY[named.user_id]) AND log.dedup_key = named.dedup_key
        WHERE log.outcome IN ('pending', 'held')
    ), clock_timestamp());
END $$;
COMMENT ON FUNCTION attendrix_impl.named_pushes IS 'Candidates by key.';
