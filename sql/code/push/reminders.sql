-- Pushes that follow from the clock. Each function gives those around the span from "at" to
-- "until", for one student or, with NULL, for all.

CREATE TYPE attendrix_impl.reminder AS (
    user_id uuid,
    notification_type text,
    dedup_key text,
    due_at timestamptz,
    ends_at timestamptz,
    subject text,
    subject_at timestamptz
);
COMMENT ON TYPE attendrix_impl.reminder IS
    'A push that a student should get from due_at, and no later than ends_at.';

CREATE FUNCTION attendrix_impl.class_reminders(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.reminder
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH class AS MATERIALIZED (
        -- A row that was loaded twice is one class.
        SELECT DISTINCT ON (course_id, lab_group, teacher_id, starts_at, venue)
               item_id, course_id, lab_group, teacher_id, starts_at
        FROM attendrix_impl.published AS item
        WHERE kind = 'class' AND starts_at > at AND starts_at <= until + interval '1 hour'
          AND attendrix_impl.is_served(item)
        ORDER BY course_id, lab_group, teacher_id, starts_at, venue, item_id
    ), attending AS (
        SELECT enrolled.user_id, class.item_id, class.starts_at
        FROM class
        JOIN attendrix_impl.enrolment AS enrolled
          ON enrolled.valid_to = 'infinity'
         AND attendrix_impl.in_group(enrolled, class.course_id, class.lab_group)
         AND enrolled.user_id IS DISTINCT FROM class.teacher_id
        UNION ALL
        SELECT teacher_id, item_id, starts_at FROM class WHERE teacher_id IS NOT NULL
    )
    SELECT attending.user_id,
           'class_reminder',
           format('class_reminder:%s:%s', item_id, extract(epoch FROM starts_at)::bigint),
           starts_at - make_interval(mins => least(greatest(student.reminder_minutes, 1), 60)),
           starts_at,
           'class:' || item_id,
           starts_at
    FROM attending
    JOIN attendrix_app.students AS student USING (user_id)
    WHERE only_for IS NULL OR attending.user_id = only_for;
END $$;
COMMENT ON FUNCTION attendrix_impl.class_reminders IS
    'Class reminders, each with the student''s own lead of 1 to 60 minutes.';

CREATE FUNCTION attendrix_impl.task_reminders(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.reminder
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH task AS (
        SELECT DISTINCT ON (course_code, lab_group, batch_ids, title, starts_at, is_exam, venue)
               item_id, course_code, lab_group, batch_ids, starts_at AS happens_at, is_exam
        FROM attendrix_impl.published AS item
        WHERE kind = 'task' AND attendrix_impl.is_served(item) AND starts_at > at
        ORDER BY course_code, lab_group, batch_ids, title, starts_at, is_exam, venue, item_id
    ), stage (notification_type, from_hours, to_hours) AS (
        -- A stage ends where the next begins, so an exam announced late gets one reminder, not
        -- three.
        VALUES ('task_due_soon', 24, 0),
               ('exam_reminder', 72, 24),
               ('exam_reminder', 24, 1),
               ('exam_reminder', 1, 0)
    )
    SELECT DISTINCT
           seat.user_id,
           stage.notification_type,
           format('%s:%s:%s:%s', stage.notification_type, task.item_id,
                  extract(epoch FROM task.happens_at)::bigint, stage.from_hours),
           task.happens_at - make_interval(hours => stage.from_hours),
           task.happens_at - make_interval(hours => stage.to_hours),
           'task:' || task.item_id,
           task.happens_at
    FROM task
    JOIN stage
      ON (stage.notification_type = 'exam_reminder') = task.is_exam
     AND task.happens_at > at + make_interval(hours => stage.to_hours)
     AND task.happens_at <= until + make_interval(hours => stage.from_hours)
    JOIN attendrix_impl.seat
      ON seat.course_code = task.course_code
     AND attendrix_impl.has_task(seat, task.lab_group, task.batch_ids)
    WHERE only_for IS NULL OR seat.user_id = only_for;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_reminders IS
    'Reminders a day before a deadline, and three days, a day and an hour before an exam.';

CREATE FUNCTION attendrix_impl.is_holiday(at timestamptz, until timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    -- A weekly summary that is still worth sending looks furthest back, and a brief ahead.
    since timestamptz := at - interval '8 days' - (
        SELECT coalesce(max(lifetime), '0') FROM attendrix.active_notification_types
        WHERE notification_type = 'weekly_summary');
    horizon timestamptz := until + interval '26 hours';
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM attendrix_impl.published
        WHERE kind = 'class' AND starts_at BETWEEN since AND horizon
    ) AND NOT EXISTS (
        SELECT FROM attendrix_impl.published
        WHERE kind = 'task' AND starts_at BETWEEN at - interval '26 hours' AND horizon
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.is_holiday IS
    'Whether no class or task is near enough for a brief or a weekly summary, in any zone.';

CREATE FUNCTION attendrix_impl.daily_reminders(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.reminder
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF attendrix_impl.is_holiday(at, until) AND NOT EXISTS (SELECT FROM attendrix_app.messes) THEN
        RETURN;
    END IF;
    RETURN QUERY
    -- Students who share their settings share the working out of local times. None is read unless
    -- one of those times has come.
    WITH routine AS MATERIALIZED (
        SELECT id, id ->> 0 AS time_zone, (id ->> 1)::time AS brief_time,
               (id ->> 2)::integer AS meal_lead
        FROM (SELECT * FROM attendrix_impl.routines() WHERE only_for IS NULL
              UNION ALL
              SELECT attendrix_impl.routine_of(time_zone, brief_time, mess, mess_minutes)
              FROM attendrix_app.students WHERE user_id = only_for) AS known (id)
    ), nearby AS (
        SELECT (at AT TIME ZONE 'UTC')::date + shift AS day
        FROM generate_series(-2, until::date - at::date + 2) AS shift
    ), slot AS MATERIALIZED (
        SELECT routine.id AS routine, daily.*, nearby.day,
               attendrix_impl.local_instant(nearby.day + daily.local_time, routine.time_zone)
                   AS happens_at,
               attendrix_impl.local_instant(nearby.day + 1, routine.time_zone) AS midnight
        FROM routine, nearby, LATERAL (
            SELECT 'mess_reminder', 'meal:' || meal.meal, meal.served_at, routine.meal_lead
            FROM attendrix_impl.meal
            WHERE routine.meal_lead IS NOT NULL
            UNION ALL
            SELECT 'daily_brief', 'day', routine.brief_time, 0
            UNION ALL
            SELECT 'weekly_summary', 'week', '18:00', 0
            WHERE extract(isodow FROM nearby.day) = 7
        ) AS daily (notification_type, subject, local_time, lead_minutes)
    ), due AS MATERIALIZED (
        SELECT slot.*
        FROM slot
        JOIN attendrix.active_notification_types AS kind USING (notification_type)
        WHERE slot.happens_at - make_interval(mins => slot.lead_minutes) <= until
          AND slot.happens_at + kind.lifetime * (slot.lead_minutes = 0)::integer > at
          -- In a holiday nobody has anything to be told, and the log is spared a row for each.
          AND CASE slot.notification_type
              WHEN 'daily_brief' THEN EXISTS (
                  SELECT FROM attendrix_impl.published AS class
                  WHERE class.kind = 'class'
                    AND class.starts_at >= slot.happens_at
                    AND class.starts_at < slot.midnight
                    AND attendrix_impl.is_served(class)
              ) OR EXISTS (
                  SELECT FROM attendrix_impl.published AS task
                  WHERE task.kind = 'task'
                    AND task.starts_at BETWEEN slot.happens_at AND slot.midnight
                    AND attendrix_impl.is_served(task)
              )
              WHEN 'weekly_summary' THEN EXISTS (
                  SELECT FROM attendrix_impl.published AS class
                  WHERE class.kind = 'class'
                    AND class.starts_at
                        BETWEEN slot.happens_at - interval '7 days' AND slot.happens_at
                    AND attendrix_impl.is_served(class)
              -- An app that records no absences would tell everyone 100%.
              ) AND EXISTS (SELECT FROM attendrix_impl.read_by('absences'))
              ELSE true
          END
    ), sharing AS MATERIALIZED (
        SELECT attendrix_impl.routine_of(time_zone, brief_time, mess, mess_minutes) AS routine,
               array_agg(user_id) AS user_ids
        FROM attendrix_app.students
        WHERE EXISTS (SELECT FROM due) AND (only_for IS NULL OR user_id = only_for)
        GROUP BY time_zone, brief_time, mess, mess_minutes
    )
    SELECT unnest(sharing.user_ids),
           slot.notification_type,
           concat_ws(':', slot.notification_type, nullif(split_part(slot.subject, ':', 2), ''),
                     to_char(slot.day, 'YYYY-MM-DD')),
           slot.happens_at - make_interval(mins => slot.lead_minutes),
           CASE slot.notification_type
               WHEN 'mess_reminder' THEN slot.happens_at
               WHEN 'daily_brief' THEN slot.midnight
           END,
           slot.subject,
           slot.happens_at
    FROM due AS slot
    JOIN sharing USING (routine);
END $$;
COMMENT ON FUNCTION attendrix_impl.daily_reminders IS
    'Meals, daily briefs and Sunday evening''s summary, in each student''s zone.';
