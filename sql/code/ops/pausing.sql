-- Pausing and resuming queues.

CREATE FUNCTION attendrix_impl.named_queues(queue text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := coalesce(attendrix_impl.name_key(queue), 'all');
    names text[] := ARRAY(
        SELECT name FROM attendrix_impl.known_queue WHERE wanted IN (name, 'all')
    );
BEGIN
    IF names = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown queue "%s"', left(queue, 100)),
            HINT = 'The queues are gcal_sync_queue, notification_queue and scheduled_job_queue; '
                   '"all" names the three.';
    END IF;
    RETURN names;
END $$;
COMMENT ON FUNCTION attendrix_impl.named_queues IS
    'The queues that an argument names, in any letter case. NULL is all.';

CREATE FUNCTION attendrix_impl.set_paused(queue text, paused boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := attendrix_impl.named_queues(queue);
BEGIN
    UPDATE attendrix_impl.queue
    SET paused_at = CASE WHEN paused THEN coalesce(paused_at, now()) END
    WHERE name = ANY (names);
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the queues have not been set up',
            HINT = 'Run SELECT attendrix.setup(). To start paused, call pause() after it in the '
                   'same transaction.';
    END IF;
    PERFORM attendrix_impl.wake(name) FROM unnest(names) AS name;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_paused IS
    'Pauses or resumes queues, and tells their workers at commit.';

CREATE FUNCTION attendrix.pause(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, paused => true);
COMMENT ON FUNCTION attendrix.pause IS
    'Stops a queue''s worker, or all three, from taking new work. Work in flight ends, new work '
    'waits, and a restart keeps the pause.';

CREATE FUNCTION attendrix.resume(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, paused => false);
COMMENT ON FUNCTION attendrix.resume IS 'Ends the pause of a queue, or of all three.';
