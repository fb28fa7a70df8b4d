-- The minute tick. Each looks afresh at all reminders that are due soon or still worth sending, and
-- the dedup key keeps one from being logged twice.

CREATE FUNCTION attendrix_impl.is_logged(student uuid, key text, kind text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix.notification_log
        WHERE user_id = student AND dedup_key = key COLLATE "C"
          -- A reminder that was dropped unsent, as for a class that was cancelled and then
          -- restored, gets another chance.
          AND NOT (kind IN ('class_reminder', 'exam_reminder', 'task_due_soon')
                   AND outcome = 'obsolete' AND idempotency_key IS NULL AND NOT task_finished)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.is_logged IS
    'Whether a reminder has its log row. It is looked up by key even if the log was last '
    'analysed as empty.';

CREATE FUNCTION attendrix_impl.due_reminders(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.reminder
STABLE BEGIN ATOMIC
    SELECT near.user_id, near.notification_type, near.dedup_key, near.due_at,
           least(near.ends_at, near.due_at + kind.lifetime), near.subject, near.subject_at
    FROM (
        SELECT * FROM attendrix_impl.class_reminders(at, until, only_for)
        UNION ALL
        SELECT * FROM attendrix_impl.task_reminders(at, until, only_for)
        UNION ALL
        SELECT * FROM attendrix_impl.daily_reminders(at, until, only_for)
    ) AS near
    JOIN attendrix.active_notification_types AS kind USING (notification_type)
    WHERE near.due_at <= until
      AND least(near.ends_at, near.due_at + kind.lifetime) > at
      AND NOT attendrix_impl.is_logged(near.user_id, near.dedup_key, near.notification_type);
END;
COMMENT ON FUNCTION attendrix_impl.due_reminders IS
    'All that falls due by "until", is still worth sending at "at", and is not in the log; for '
    'one student, or NULL for all.';

CREATE FUNCTION attendrix.evaluate_notifications(at timestamptz DEFAULT now()) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET lock_timeout = '10s' AS $$
DECLARE
    logged bigint;
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_evaluate_notifications');
    PERFORM attendrix_impl.require_instant(at);
    -- Ticks that arrive together take turns, so each sees what the one before it did.
    PERFORM pg_advisory_xact_lock('attendrix.notification_log'::regclass::oid::integer, 0);
    IF NOT attendrix_impl.may_tick() THEN
        RETURN 0;
    END IF;
    PERFORM attendrix_impl.catch_up();

    WITH due AS (
        -- Two ticks ahead, so that one lost tick makes nothing late.
        SELECT *
        FROM attendrix_impl.due_reminders(at, at + interval '150 seconds', only_for => NULL)
        UNION ALL
        -- Absences are only known as they are now, so a late or an early tick must not judge
        -- another time by them.
        SELECT fall.user_id,
               'attendance_alert',
               -- So a reload of the absences, which looks like a recovery, repeats no alert.
               format('attendance_alert:%s:%s/%s', fall.course_id, fall.attended, fall.held),
               now(), NULL, 'course:' || fall.course_id, NULL
        -- The rest wait for the next tick, so that this one's reminders are not late.
        FROM attendrix_impl.record_falls(most => 3000) AS fall
    )
    INSERT INTO attendrix.notification_log AS log (
        user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject, subject_at)
    -- A team's view that lists a student twice must not fail everyone's tick.
    SELECT DISTINCT ON (due.user_id, due.dedup_key)
           due.user_id, due.dedup_key, due.notification_type, kind.urgent, due.due_at,
           coalesce(due.ends_at, due.due_at + kind.lifetime), due.subject, due.subject_at
    FROM due
    JOIN attendrix.active_notification_types AS kind USING (notification_type)
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET outcome = 'pending', reason = DEFAULT, due_at = excluded.due_at
    WHERE log.outcome = 'obsolete' AND log.idempotency_key IS NULL;
    GET DIAGNOSTICS logged = ROW_COUNT;

    PERFORM attendrix_impl.wake('notification_queue');
    RETURN logged;
END $$;
COMMENT ON FUNCTION attendrix.evaluate_notifications IS
    'The minute tick: logs each reminder that is due soon, to leave at its own second. Returns '
    'how many were new.';
