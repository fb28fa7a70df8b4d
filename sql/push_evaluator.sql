-- Pushes that follow from the clock. Each tick looks afresh at all that is due soon or still worth
-- sending, and the dedup key keeps it from being logged twice.

CREATE TABLE attendrix.meal_times (
    meal text PRIMARY KEY CONSTRAINT meal_is_breakfast_lunch_eveningtea_or_dinner CHECK (meal IN ('breakfast', 'lunch', 'eveningTea', 'dinner')),
    served_at time NOT NULL
);
COMMENT ON TABLE attendrix.meal_times IS 'A team''s meal times, in place of 07:30, 12:00, 16:30 and 19:30.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.meal_times', '');

CREATE FUNCTION attendrix_impl.meal_key(name text) RETURNS text
IMMUTABLE RETURN translate(lower(name), E' _-\t\r\n', '');
COMMENT ON FUNCTION attendrix_impl.meal_key IS 'A meal''s name as it is compared.';

CREATE VIEW attendrix_impl.meal AS
SELECT attendrix_impl.meal_key(meal) AS meal, stock.name, coalesce(team.served_at, stock.served_at) AS served_at, stock.preference
FROM (VALUES ('breakfast', 'breakfast', time '07:30', 'notif_breakfast_reminder'),
             ('lunch', 'lunch', '12:00', 'notif_lunch_reminder'),
             ('eveningTea', 'evening tea', '16:30', 'notif_evening_tea_reminder'),
             ('dinner', 'dinner', '19:30', 'notif_dinner_reminder')) stock (meal, name, served_at, preference)
LEFT JOIN attendrix.meal_times team USING (meal);
COMMENT ON VIEW attendrix_impl.meal IS 'The meals as they are in force.';

CREATE FUNCTION attendrix_impl.local_date(at timestamptz, time_zone text) RETURNS date
STABLE RETURN (SELECT max(day) FROM generate_series(-1, 1) n, LATERAL (SELECT (at AT TIME ZONE 'UTC')::date + n) d (day)
               WHERE attendrix_impl.local_instant(day, time_zone) <= at);
COMMENT ON FUNCTION attendrix_impl.local_date IS 'The date in a zone at an instant.';

CREATE TYPE attendrix_impl.occasion AS (
    user_id uuid, notification_type text, dedup_key text, due_at timestamptz, ends_at timestamptz, subject text, subject_at timestamptz);
COMMENT ON TYPE attendrix_impl.occasion IS 'A push that a student should get from due_at, and no later than ends_at.';

CREATE FUNCTION attendrix_impl.class_occasions(at timestamptz, until timestamptz, student uuid) RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT e.user_id, 'class_reminder', format('class_reminder:%s:%s', c.class_id, extract(epoch FROM c.starts_at)::bigint),
           c.starts_at - make_interval(mins => least(greatest(s.reminder_minutes, 1), 60)), c.starts_at, 'class:' || c.class_id, c.starts_at
    FROM attendrix_app.classes c
    JOIN attendrix_impl.enrolment e ON e.valid_to = 'infinity' AND attendrix_impl.in_group(e, c.course_id, c.lab_group)
    JOIN attendrix_app.students s USING (user_id)
    WHERE c.starts_at > at AND c.starts_at <= until + interval '1 hour' AND NOT c.is_cancelled AND (student IS NULL OR e.user_id = student);
END $$;
COMMENT ON FUNCTION attendrix_impl.class_occasions IS 'Class reminders, each with the student''s own lead of 1 to 60 minutes.';

CREATE FUNCTION attendrix_impl.task_occasions(at timestamptz, until timestamptz, student uuid) RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT s.user_id, stage.notification_type,
           format('%s:%s:%s:%s', stage.notification_type, t.task_id, extract(epoch FROM t.happens_at)::bigint, stage.hours),
           t.happens_at - make_interval(hours => stage.hours), t.happens_at - make_interval(hours => stage.next), 'task:' || t.task_id, t.happens_at
    FROM (SELECT k.*, coalesce(k.exam_starts_at, k.due_at) AS happens_at FROM attendrix_app.tasks k WHERE k.is_visible) t
    -- A stage ends where the next begins, so an exam announced late gets one reminder, not three.
    JOIN (VALUES ('task_due_soon', 24, 0), ('exam_reminder', 72, 24), ('exam_reminder', 24, 1), ('exam_reminder', 1, 0)) stage (notification_type, hours, next)
      ON (stage.notification_type = 'exam_reminder') = (t.exam_starts_at IS NOT NULL)
     AND t.happens_at > at + make_interval(hours => stage.next) AND t.happens_at <= until + make_interval(hours => stage.hours)
    JOIN attendrix_impl.seat s ON s.course_code = t.course_code AND (t.batch_id IS NULL OR t.batch_id = s.batch_id)
    WHERE student IS NULL OR s.user_id = student;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_occasions IS 'Reminders a day before a deadline, and three days, a day and an hour before an exam.';

CREATE FUNCTION attendrix_impl.daily_occasions(at timestamptz, until timestamptz, student uuid) RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    -- Students who share their settings share the working out of local times.
    WITH habit AS MATERIALIZED (
        SELECT s.time_zone, s.brief_time, CASE WHEN attendrix_impl.name_key(s.mess) <> '' THEN least(greatest(s.mess_minutes, 1), 180) END AS mess_minutes,
               array_agg(s.user_id) AS user_ids
        FROM attendrix_app.students s WHERE student IS NULL OR s.user_id = student GROUP BY 1, 2, 3
    ), slot AS MATERIALIZED (
        SELECT h.user_ids, o.*, day.date, attendrix_impl.local_instant(day.date + o.time, h.time_zone) AS happens_at,
               attendrix_impl.local_instant(day.date + 1, h.time_zone) AS midnight
        FROM habit h,
        LATERAL (SELECT (at AT TIME ZONE 'UTC')::date + n FROM generate_series(-2, until::date - at::date + 2) n) day (date),
        LATERAL (SELECT 'mess_reminder', 'meal:' || m.meal, m.served_at, h.mess_minutes FROM attendrix_impl.meal m WHERE h.mess_minutes IS NOT NULL
                 UNION ALL SELECT 'daily_brief', 'day', h.brief_time, 0
                 UNION ALL SELECT 'weekly_summary', 'week', '18:00', 0 WHERE extract(isodow FROM day.date) = 7
        ) o (notification_type, subject, time, lead)
    )
    SELECT unnest(s.user_ids), s.notification_type, concat_ws(':', s.notification_type, nullif(split_part(s.subject, ':', 2), ''), to_char(s.date, 'YYYY-MM-DD')),
           s.happens_at - make_interval(mins => s.lead),
           CASE s.notification_type WHEN 'mess_reminder' THEN s.happens_at WHEN 'daily_brief' THEN s.midnight END, s.subject, s.happens_at
    FROM slot s JOIN attendrix.active_notification_types kind USING (notification_type)
    WHERE s.happens_at - make_interval(mins => s.lead) <= until AND s.happens_at + CASE WHEN s.lead = 0 THEN kind.lifetime ELSE '0' END > at
      -- In a holiday nobody has anything to be told, and the log is spared a row for each.
      AND CASE s.notification_type
          WHEN 'daily_brief' THEN
              EXISTS (SELECT FROM attendrix_app.classes c WHERE c.starts_at >= s.happens_at AND c.starts_at < s.midnight AND NOT c.is_cancelled)
              OR EXISTS (SELECT FROM attendrix_app.tasks t WHERE t.is_visible AND coalesce(t.exam_starts_at, t.due_at) BETWEEN s.happens_at AND s.midnight)
          WHEN 'weekly_summary' THEN
              EXISTS (SELECT FROM attendrix_app.classes c WHERE c.starts_at BETWEEN s.happens_at - interval '7 days' AND s.happens_at AND NOT c.is_cancelled)
          ELSE true END;
END $$;
COMMENT ON FUNCTION attendrix_impl.daily_occasions IS 'Meals, daily briefs and Sunday evening''s summary, in each student''s zone.';

CREATE FUNCTION attendrix_impl.is_logged(student uuid, key text, kind text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    -- One that was dropped unsent, as for a class that was cancelled and then restored, gets another chance.
    RETURN EXISTS (SELECT FROM attendrix.notification_log l WHERE l.user_id = student AND l.dedup_key = key COLLATE "C"
                   AND NOT (l.outcome = 'obsolete' AND l.idempotency_key IS NULL AND l.reason <> 'the student has finished the task'
                            AND kind IN ('class_reminder', 'exam_reminder', 'task_due_soon')));
END $$;
COMMENT ON FUNCTION attendrix_impl.is_logged IS 'Whether an occasion has its log row. It is looked up by key even if the log was last analysed as empty.';

CREATE FUNCTION attendrix_impl.occasions(at timestamptz, until timestamptz, student uuid) RETURNS SETOF attendrix_impl.occasion
STABLE BEGIN ATOMIC
    SELECT o.user_id, o.notification_type, o.dedup_key, o.due_at, least(o.ends_at, o.due_at + kind.lifetime), o.subject, o.subject_at
    FROM (SELECT * FROM attendrix_impl.class_occasions(at, until, student)
          UNION ALL SELECT * FROM attendrix_impl.task_occasions(at, until, student)
          UNION ALL SELECT * FROM attendrix_impl.daily_occasions(at, until, student)) o
    JOIN attendrix.active_notification_types kind USING (notification_type)
    WHERE o.due_at <= until AND least(o.ends_at, o.due_at + kind.lifetime) > at
      AND NOT attendrix_impl.is_logged(o.user_id, o.dedup_key, o.notification_type);
END;
COMMENT ON FUNCTION attendrix_impl.occasions IS 'All that falls due by "until", is still worth sending at "at", and is not in the log; for one student, or NULL for all.';

CREATE FUNCTION attendrix_impl.require_instant(at timestamptz) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF isfinite(at) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('at must be a finite instant, but is %s', coalesce(at::text, 'NULL'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_instant IS 'Raises an error for an argument "at" that is NULL or infinite.';

CREATE FUNCTION attendrix.evaluate_notifications(at timestamptz DEFAULT now()) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '10s' AS $$
DECLARE
    logged bigint;
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_evaluate_notifications');
    PERFORM attendrix_impl.require_instant(at);
    -- Ticks that arrive together take turns, so each sees what the one before it did.
    PERFORM pg_advisory_xact_lock('attendrix.notification_log'::regclass::oid::integer, 0);
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RAISE WARNING 'attendrix: the app''s tables are not attached; run attendrix.setup()';
        RETURN 0;
    END IF;
    INSERT INTO attendrix.notification_log AS l (user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject, subject_at)
    -- A team's view that lists a student twice must not fail everyone's tick.
    SELECT DISTINCT ON (o.user_id, o.dedup_key) o.user_id, o.dedup_key, o.notification_type, kind.urgent, o.due_at, coalesce(o.ends_at, o.due_at + kind.lifetime), o.subject, o.subject_at
    FROM (
        -- Two ticks ahead, so that one lost tick makes nothing late.
        SELECT * FROM attendrix_impl.occasions(at, at + interval '150 seconds', NULL)
        UNION ALL
        -- Absences are only known as they are now, so a late or an early tick must not judge another time by them.
        SELECT f.user_id, 'attendance_alert', format('attendance_alert:%s:%s', f.course_id, extract(epoch FROM clock_timestamp())), now(), NULL, 'course:' || f.course_id, NULL
        FROM attendrix_impl.record_falls(now()) f
    ) o JOIN attendrix.active_notification_types kind USING (notification_type)
    ON CONFLICT (user_id, dedup_key) DO UPDATE SET outcome = 'pending', reason = DEFAULT, due_at = excluded.due_at
    WHERE l.outcome = 'obsolete' AND l.idempotency_key IS NULL;
    GET DIAGNOSTICS logged = ROW_COUNT;
    PERFORM attendrix_impl.wake('notification_queue');
    RETURN logged;
END $$;
COMMENT ON FUNCTION attendrix.evaluate_notifications IS
    'The minute tick: logs each reminder that is due soon, to leave at its own second. Returns how many were new.';
