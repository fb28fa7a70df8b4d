-- The answer to "why didn't I get it?".

CREATE FUNCTION attendrix_impl.is_message_for(body jsonb, student uuid) RETURNS boolean
IMMUTABLE RETURN strpos(lower(body ->> 'user_ids'), student::text) > 0;
COMMENT ON FUNCTION attendrix_impl.is_message_for IS
    'Whether a message, even a malformed one, names a student among its recipients.';

CREATE FUNCTION attendrix_impl.queued_for(student uuid)
RETURNS TABLE (due_at timestamptz, notification_type text, dedup_key text)
STABLE BEGIN ATOMIC
    SELECT vt, attendrix_impl.name_key(body ->> 'notification_type'), body ->> 'dedup_key'
    FROM attendrix_impl.messages('notification_queue')
    WHERE attendrix_impl.is_message_for(body, student)
    UNION ALL
    SELECT changed_at, notification_type,
           'class_change:' || (SELECT change FROM attendrix_impl.publishing)
    FROM attendrix_impl.news_since(attendrix_impl.news_logged_through())
    WHERE user_id = student
    UNION ALL
    SELECT waiting.not_before, attendrix_impl.announcement_type(waiting.urgent),
           attendrix_impl.announcement_key(waiting.id)
    FROM attendrix_impl.announcement AS waiting
    WHERE waiting.left_at IS NULL AND waiting.cancelled_at IS NULL AND student IN (
        SELECT attendrix_impl.addressees(waiting.course_id, waiting.lab_group, waiting.batch_id));
END;
COMMENT ON FUNCTION attendrix_impl.queued_for IS
    'What the messages, changes and announcements that have no log rows yet hold for a student.';

CREATE FUNCTION attendrix_impl.dead_messages_for(student uuid, since timestamptz)
RETURNS TABLE (died_at timestamptz, notification_type text, dedup_key text, reason text)
STABLE BEGIN ATOMIC
    WITH letter AS (
        SELECT msg_id, died_at, reason FROM attendrix_impl.dead_letter
        WHERE queue = 'notification_queue' AND msg_id IS NOT NULL AND died_at >= since
    )
    SELECT letter.died_at, attendrix_impl.name_key(message.body ->> 'notification_type'),
           message.body ->> 'dedup_key', letter.reason
    FROM letter
    JOIN attendrix_impl.messages(
        'notification_queue', ARRAY(SELECT msg_id FROM letter), archived => true
    ) AS message USING (msg_id)
    WHERE attendrix_impl.is_message_for(message.body, student);
END;
COMMENT ON FUNCTION attendrix_impl.dead_messages_for IS
    'The messages for a student that were given up before they reached the log.';

CREATE FUNCTION attendrix.explain_notifications(
    user_id uuid, since timestamptz DEFAULT now() - interval '7 days'
) RETURNS TABLE (
    at timestamptz, notification_type text, outcome text, reason text, title text, body text,
    dedup_key text
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    student uuid := user_id;
    earliest timestamptz := coalesce(since, '-infinity');
    why_late text := '; the worker is waiting: ' || (
        SELECT CASE WHEN worker ->> 'pid' IS NULL THEN 'it is not running'
                    ELSE coalesce(worker ->> 'waiting_for', worker #>> '{providers,0,trouble}')
               END
        FROM jsonb_array_elements(attendrix_impl.worker_status() -> 'workers') AS worker
        WHERE worker ->> 'name' = 'notify'
    );
    as_of timestamptz;
BEGIN
    PERFORM attendrix_impl.require_fresh_snapshot();
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    IF NOT EXISTS (SELECT FROM attendrix_app.students AS known WHERE known.user_id = student)
       AND NOT EXISTS (SELECT FROM attendrix.notification_log AS log WHERE log.user_id = student)
    THEN
        RAISE no_data_found USING MESSAGE = format('there is no student with id %s', student);
    END IF;

    PERFORM attendrix_impl.catch_up();
    as_of := clock_timestamp();
    RETURN QUERY
    WITH logged AS (
        SELECT coalesce(log.due_at, log.decided_at, log.created_at) AS shown_at, log.*
        FROM attendrix.notification_log AS log
        WHERE log.user_id = student
          AND (log.due_at IS NOT NULL OR coalesce(log.decided_at, log.created_at) >= earliest)
    ), upcoming AS (
        SELECT DISTINCT ON (reminder.notification_type) reminder.*
        FROM attendrix_impl.due_reminders(now(), now() + interval '14 days', student) AS reminder
        ORDER BY reminder.notification_type, reminder.due_at
    ), story (at, notification_type, outcome, reason, title, body, dedup_key) AS (
        SELECT logged.shown_at, logged.notification_type, logged.outcome,
               concat(logged.reason, CASE WHEN logged.due_at <= as_of THEN why_late END),
               logged.title, logged.body, logged.dedup_key COLLATE "default"
        FROM logged
        UNION ALL
        SELECT logged.shown_at, logged.notification_type, 'duplicate',
               format('duplicate: %s more with this dedup key were ignored', logged.duplicates),
               NULL, NULL, logged.dedup_key COLLATE "default"
        FROM logged
        WHERE logged.duplicates > 0
        UNION ALL
        SELECT queued.due_at, queued.notification_type, 'pending',
               concat('waiting in the queue', CASE WHEN queued.due_at <= as_of THEN why_late END),
               NULL, NULL, queued.dedup_key
        FROM attendrix_impl.queued_for(student) AS queued
        UNION ALL
        SELECT dead.died_at, dead.notification_type, 'failed',
               attendrix_impl.failure_reason(dead.reason, is_final => true),
               NULL, NULL, dead.dedup_key
        FROM attendrix_impl.dead_messages_for(student, earliest) AS dead
        UNION ALL
        SELECT upcoming.due_at, upcoming.notification_type, 'upcoming',
               'due next; switches and quiet hours are looked at then',
               NULL, NULL, upcoming.dedup_key
        FROM upcoming
    )
    SELECT * FROM story ORDER BY story.at, story.dedup_key, story.outcome;
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix.explain_notifications IS
    'Each notification for a student with its outcome and reason, then the next of each type '
    'within 14 days.';
