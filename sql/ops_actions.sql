-- Pausing, resuming and forcing a resync.

CREATE FUNCTION attendrix_impl.named_queues(queue text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := coalesce(lower(btrim(queue, E' \t\r\n')), 'all');
    names text[] := ARRAY(SELECT k.name FROM attendrix_impl.known_queue k WHERE wanted IN (k.name, 'all'));
BEGIN
    IF names = '{}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown queue "%s"', left(queue, 100)),
            HINT = 'The queues are gcal_sync_queue, notification_queue and scheduled_job_queue; "all" names the three.';
    END IF;
    RETURN names;
END $$;
COMMENT ON FUNCTION attendrix_impl.named_queues IS 'The queues that an argument names, in any letter case. NULL is all.';

CREATE FUNCTION attendrix_impl.set_paused(queue text, paused boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := attendrix_impl.named_queues(queue);
BEGIN
    UPDATE attendrix_impl.queue SET paused_at = CASE WHEN paused THEN coalesce(paused_at, now()) END WHERE name = ANY (names);
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the queues have not been set up',
            HINT = 'Run SELECT attendrix.setup(). To start paused, call pause() after it in the same transaction.';
    END IF;
    PERFORM attendrix_impl.wake(name) FROM unnest(names) name;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_paused IS 'Pauses or resumes queues, and tells their workers at commit.';

CREATE FUNCTION attendrix.pause(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, true);
COMMENT ON FUNCTION attendrix.pause IS 'Stops a queue''s worker, or all three, from taking new work. Work in flight ends, new work waits, and a restart keeps the pause.';

CREATE FUNCTION attendrix.resume(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, false);
COMMENT ON FUNCTION attendrix.resume IS 'Ends the pause of a queue, or of all three.';

CREATE FUNCTION attendrix.resync_calendars(user_ids uuid[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[];
BEGIN
    IF to_regclass('pgmq.q_gcal_sync_queue') IS NULL OR to_regclass('attendrix_app.students') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = attendrix_impl.obstacle('gcal_sync_queue');
    END IF;
    PERFORM attendrix_impl.require_student(id) FROM unnest(user_ids) id;
    students := coalesce(user_ids, ARRAY(SELECT c.user_id FROM attendrix_impl.connection c WHERE c.status = 'active'));
    PERFORM attendrix_impl.queue_courses(attendrix_impl.refresh_offerings()), attendrix_impl.refresh_enrolments(students);
    -- An event that Google refused is otherwise offered again only when its class changes.
    UPDATE attendrix_impl.calendar_event e SET content_hash = NULL, refusal = NULL, detours = 0
    WHERE e.user_id = ANY (students) AND e.refusal IS NOT NULL AND e.ends_at > now();
    RETURN attendrix_impl.queue_students(students, true);
END $$;
COMMENT ON FUNCTION attendrix.resync_calendars IS
    'Checks these students'' calendars, or everyone''s, against both the timetable and Google, and offers refused events again. Returns how many were queued.';
