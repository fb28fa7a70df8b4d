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

CREATE TYPE attendrix_impl.candidate AS (
    user_id uuid, dedup_key text COLLATE "C", notification_type text, urgent boolean,
    expires_at timestamptz, subject text, vars jsonb, before_cutover boolean, facts jsonb,
    known boolean, external_id text, full_name text, language text, tone text, is_teacher boolean,
    time_zone text, time_format text, quiet_start integer, quiet_end integer, switch jsonb
);
COMMENT ON TYPE attendrix_impl.candidate IS 'Candidate in crates/rules/src/push/decide.rs.';

CREATE FUNCTION attendrix_impl.candidates(pushes attendrix.notification_log[], at timestamptz)
RETURNS SETOF attendrix_impl.candidate
-- No student comes twice, so there is nothing to memoize.
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET enable_memoize = off AS $$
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
    RETURN QUERY
    SELECT (push).user_id, (push).dedup_key, (push).notification_type, (push).urgent,
           (push).expires_at, (push).subject, (push).vars,
           (push).due_at < cutover_at IS TRUE AS before_cutover,
           CASE WHEN student.user_id IS NULL THEN attendrix_impl.absence_facts((push).user_id)
                WHEN (push).subject IS NOT NULL OR (push).change IS NOT NULL
                  OR (push).vars ?| '{class_id,task_id}'
                    THEN attendrix_impl.facts(push, at)
           END AS facts,
           student.user_id IS NOT NULL AS known,
           CASE WHEN external_ids IS NOT NULL THEN external_ids ->> (push).user_id::text END,
           left(student.full_name, 200) AS full_name,
           left(student.language, 40) AS language,
           left(student.tone, 200) AS tone,
           teachers IS NOT NULL AND teachers ? (push).user_id::text AS is_teacher,
           left(chosen.time_zone, 200) AS time_zone,
           left(student.time_format, 200) AS time_format,
           date_part('epoch', chosen.quiet_start)::integer AS quiet_start,
           date_part('epoch', chosen.quiet_end)::integer AS quiet_end,
           CASE WHEN NOT chosen.notifications_enabled THEN attendrix_impl.switch_outcome(
                    '{"notifications_enabled": false}', 'notifications_enabled')
                WHEN lost.unread_at > now() - attendrix_impl.setting('erasure_delay')
                    THEN '{"unknown": "the student''s preferences are missing from the app"}'
                -- News picks its switches as it is worded.
                WHEN (push).change IS NOT NULL THEN CASE WHEN (push).idempotency_key IS NOT NULL
                    THEN attendrix_impl.frozen_news_switch(push, preferences)
                END
                WHEN preferences ? (push).notification_type THEN attendrix_impl.switch_outcome(
                    attendrix_impl.switches_of((push).user_id),
                    preferences ->> (push).notification_type)
           END AS switch
    -- In a select list, unnest() stores no copy of the rows.
    FROM (SELECT unnest(pushes) AS push) AS listed
    LEFT JOIN LATERAL (
        SELECT user_id, full_name, tone, language, time_zone, time_format, quiet_start,
               quiet_end, notifications_enabled
        FROM attendrix_app.students
        WHERE students.user_id = (push).user_id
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
        SELECT CASE WHEN lost.choices IS NULL THEN student.notifications_enabled
                    ELSE (lost.choices ->> 'notifications_enabled')::boolean END,
               CASE WHEN lost.choices IS NULL THEN student.time_zone
                    ELSE lost.choices ->> 'time_zone' END,
               CASE WHEN lost.choices IS NULL THEN student.quiet_start
                    ELSE (lost.choices ->> 'quiet_start')::time END,
               CASE WHEN lost.choices IS NULL THEN student.quiet_end
                    ELSE (lost.choices ->> 'quiet_end')::time END
    ) AS chosen (notifications_enabled, time_zone, quiet_start, quiet_end);
END $$;
COMMENT ON FUNCTION attendrix_impl.candidates IS
    'Log rows, each with its student and its facts as they are now.';

CREATE FUNCTION attendrix_impl.due_pushes(
    is_urgent boolean, most integer, busy_users uuid[], busy_keys text[]
) RETURNS attendrix.notification_log[]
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
          -- Unlike NOT EXISTS, it is hashed whatever joins the planner is left.
          AND (log.user_id, log.dedup_key)
              NOT IN (SELECT unnest(busy_users), unnest(busy_keys) COLLATE "C")
        ORDER BY log.due_at
        LIMIT most
    ) AS due;
    -- News takes a while to gather. A small batch lets the first urgent pushes leave early, and
    -- none is so large that it keeps an urgent one waiting.
    IF has_news THEN
        RETURN pushes[:CASE WHEN is_urgent THEN 64 ELSE 600 END];
    END IF;
    RETURN pushes;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_pushes IS
    'The rows that have been due longest, but for the busy ones, whose calls are under way.';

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

CREATE FUNCTION attendrix_impl.named_pushes(keys jsonb) RETURNS attendrix.notification_log[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT log
        FROM jsonb_to_recordset(keys) AS named (user_id uuid, dedup_key text)
        JOIN attendrix.notification_log AS log
          ON log.user_id = ANY (ARRAY[named.user_id]) AND log.dedup_key = named.dedup_key
        WHERE log.outcome IN ('pending', 'held'));
END $$;
COMMENT ON FUNCTION attendrix_impl.named_pushes IS 'Waiting rows by key.';
