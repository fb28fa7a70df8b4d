-- Waiting log rows, with all that the decision at send time needs.

CREATE FUNCTION attendrix_impl.facts(push attendrix.notification_log, at timestamptz) RETURNS jsonb
RETURN CASE CASE WHEN (push).change IS NOT NULL THEN 'news'
                        ELSE split_part(coalesce((push).subject, 'named'), ':', 1)
                   END
    WHEN 'news' THEN CASE WHEN (push).idempotency_key IS NULL THEN '"news"'
                          ELSE attendrix_impl.frozen_news_facts(push)
                     END
    WHEN 'named' THEN attendrix_impl.named_facts(push, at)
    WHEN 'class' THEN attendrix_impl.class_facts(push, at)
    WHEN 'task' THEN attendrix_impl.task_facts(push, at)
    WHEN 'announcement' THEN attendrix_impl.announcement_facts(push)
    WHEN 'meal' THEN attendrix_impl.meal_facts(push, at)
    WHEN 'day' THEN attendrix_impl.brief_facts(push, at)
    WHEN 'course' THEN attendrix_impl.attendance_facts(push, at)
    WHEN 'week' THEN attendrix_impl.attendance_facts(push, at)
END;
COMMENT ON FUNCTION attendrix_impl.facts IS 'The facts of any log row.';

CREATE FUNCTION attendrix_impl.absence_facts(student uuid) RETURNS jsonb
STABLE RETURN (
    SELECT jsonb_build_object('later', jsonb_build_object(
        'cause', 'the student is missing from the app',
        -- Their return is noticed, so one who stays hidden need not be asked about so often.
        'until', now() + least(greatest(now() - since, '20 seconds'), '1 hour')))
    FROM (SELECT (SELECT since FROM attendrix_impl.missing_student WHERE user_id = student))
        AS missing (since)
    WHERE since IS NOT NULL OR EXISTS (SELECT FROM attendrix_impl.enrolment WHERE user_id = student)
);
COMMENT ON FUNCTION attendrix_impl.absence_facts IS
    'Has a push wait for a student whom the app knew, until they are back or erased.';

CREATE FUNCTION attendrix_impl.candidates(pushes attendrix.notification_log[], at timestamptz)
RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover_at timestamptz := (SELECT cutover.at FROM attendrix_impl.cutover);
    preferences jsonb := (
        SELECT jsonb_object_agg(notification_type, preference)
        FROM attendrix.active_notification_types
        WHERE preference IS NOT NULL
    );
    people uuid[] := ARRAY(SELECT user_id FROM unnest(pushes));
    external_ids jsonb := attendrix_impl.external_ids(people);
    teachers jsonb := attendrix_impl.teachers_among(people);
BEGIN
    RETURN (SELECT coalesce(json_agg(candidate), '[]') FROM (
        SELECT push.user_id, push.dedup_key, push.notification_type, push.urgent, push.expires_at,
               push.subject, push.vars,
               push.due_at < cutover_at IS TRUE AS before_cutover,
               CASE WHEN student.user_id IS NULL THEN attendrix_impl.absence_facts(push.user_id)
                    WHEN push.subject IS NOT NULL OR push.change IS NOT NULL
                      OR push.vars ?| '{class_id,task_id}'
                        THEN attendrix_impl.facts(push, at)
               END AS facts,
               student.user_id IS NOT NULL AS known,
               external_ids ->> push.user_id::text AS external_id,
               left(student.full_name, 200) AS full_name,
               left(student.language, 40) AS language,
               left(student.tone, 200) AS tone,
               teachers ? push.user_id::text IS TRUE AS is_teacher,
               left(chosen.time_zone, 200) AS time_zone,
               left(student.time_format, 200) AS time_format,
               date_part('epoch', chosen.quiet_start)::integer AS quiet_start,
               date_part('epoch', chosen.quiet_end)::integer AS quiet_end,
               CASE WHEN NOT chosen.notifications_enabled THEN attendrix_impl.switch_outcome(
                        '{"notifications_enabled": false}', 'notifications_enabled')
                    WHEN lost.unread_at > now() - attendrix_impl.setting('erasure_delay')
                        THEN '{"unknown": "the student''s preferences are missing from the app"}'
                    -- News picks its switches as it is worded.
                    WHEN push.change IS NOT NULL THEN CASE WHEN push.idempotency_key IS NOT NULL
                        THEN attendrix_impl.frozen_news_switch(push, preferences)
                    END
                    WHEN preferences ? push.notification_type THEN attendrix_impl.switch_outcome(
                        attendrix_impl.switches_of(push.user_id),
                        preferences ->> push.notification_type)
               END AS switch
        FROM unnest(pushes) AS push
        LEFT JOIN LATERAL (
            SELECT user_id, full_name, tone, language, time_zone, time_format, quiet_start,
                   quiet_end, notifications_enabled
            FROM attendrix_app.students
            WHERE students.user_id = push.user_id
            LIMIT 1
        ) AS student ON true
        -- In this statement, so that no row can go between the two reads.
        LEFT JOIN LATERAL (
            SELECT choices, unread_at FROM attendrix_impl.preference AS kept
            WHERE kept.user_id = student.user_id
              AND NOT EXISTS (SELECT FROM attendrix_app.switches WHERE user_id = student.user_id)
            LIMIT 1
        ) AS lost ON true
        CROSS JOIN LATERAL (
            SELECT student.notifications_enabled, student.time_zone, student.quiet_start,
                   student.quiet_end
            WHERE lost.choices IS NULL
            UNION ALL
            SELECT * FROM jsonb_to_record(lost.choices) AS kept (
                notifications_enabled boolean, time_zone text, quiet_start time, quiet_end time)
            WHERE lost.choices IS NOT NULL
        ) AS chosen
    ) AS candidate);
END $$;
COMMENT ON FUNCTION attendrix_impl.candidates IS
    'Log rows, each with its student and its facts as they are now.';

CREATE FUNCTION attendrix_impl.due_pushes(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    pushes attendrix.notification_log[];
    has_news boolean;
BEGIN
    SELECT array_agg(log), bool_or((log).change IS NOT NULL) INTO pushes, has_news
    FROM (
        SELECT log FROM attendrix.notification_log AS log
        WHERE log.urgent = is_urgent AND log.due_at <= at
        ORDER BY log.due_at
        LIMIT most
    ) AS due;
    -- News takes a while to gather. A small batch lets the first urgent pushes leave early, and
    -- none is so large that it keeps an urgent one waiting.
    IF has_news THEN
        pushes := pushes[:CASE WHEN is_urgent THEN 64 ELSE 600 END];
    END IF;
    RETURN attendrix_impl.candidates(pushes, at);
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
