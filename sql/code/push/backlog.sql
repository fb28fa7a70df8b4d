-- Reminders in a backlog. A name in each text makes each push a call of its own, and pacing limits
-- calls. Without the name, a class shares one call for each tone.

CREATE FUNCTION attendrix_impl.is_shareable(push attendrix.notification_log) RETURNS boolean
IMMUTABLE RETURN (push).change IS NULL
    AND split_part((push).subject, ':', 1) IN ('class', 'task', 'meal');
COMMENT ON FUNCTION attendrix_impl.is_shareable IS
    'Whether a push reads the same for many students, but for its greeting.';

CREATE FUNCTION attendrix_impl.is_backlogged(is_urgent boolean, pace float8, at timestamptz)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience float8 := date_part('epoch', attendrix_impl.setting('greeting_delay'));
    oldest attendrix.notification_log;
    too_many integer;
BEGIN
    SELECT * INTO oldest FROM attendrix.notification_log
    WHERE urgent = is_urgent AND due_at <= at
    ORDER BY due_at
    LIMIT 1;
    IF patience < 0 OR attendrix_impl.is_shareable(oldest) IS NOT TRUE THEN
        RETURN false;
    END IF;
    -- However late they are, a second's worth keep their greetings. The limit bounds the count.
    too_many := least(pace * greatest(patience - attendrix_impl.lateness(oldest, at), 1), 20000);
    RETURN EXISTS (
        SELECT FROM attendrix.notification_log
        WHERE urgent = is_urgent AND due_at <= at
        ORDER BY due_at
        OFFSET too_many);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_backlogged IS
    'Whether a reminder is next, and a call for each due push at this pace a second would make the '
    'last one later than attendrix.greeting_delay.';

CREATE FUNCTION attendrix_impl.backlogged_reminders(
    is_urgent boolean, pace float8, subjects integer, most integer
) RETURNS attendrix.notification_log[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    next_subjects text[];
BEGIN
    IF NOT attendrix_impl.is_backlogged(is_urgent, pace, at) THEN
        RETURN NULL;
    END IF;
    next_subjects := ARRAY(
        SELECT (log).subject FROM (
            SELECT log FROM attendrix.notification_log AS log
            WHERE log.urgent = is_urgent AND log.due_at <= at
            ORDER BY log.due_at
            LIMIT subjects
        ) AS first
        WHERE attendrix_impl.is_shareable(log));
    RETURN ARRAY(
        SELECT log FROM attendrix.notification_log AS log
        WHERE log.urgent = is_urgent AND log.due_at <= at
          AND log.subject = ANY (next_subjects) AND log.change IS NULL
        ORDER BY log.due_at
        LIMIT most);
END $$;
COMMENT ON FUNCTION attendrix_impl.backlogged_reminders IS
    'In a backlog, all the due rows about the next few subjects; otherwise none.';
