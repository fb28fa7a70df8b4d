-- The inbox: the log rows that were worth telling, whether or not a channel could.

CREATE FUNCTION attendrix_impl.changes_of(student uuid, key text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT to_jsonb(one) - '{user_id,dedup_key}'::text[]
        FROM attendrix.notification_changes AS one
        WHERE user_id = student AND dedup_key = key COLLATE "C"
        ORDER BY least(old_starts_at, starts_at), course_name, title, id));
END $$;
COMMENT ON FUNCTION attendrix_impl.changes_of IS
    'The rows of notification_changes of one push, in order of time.';

CREATE FUNCTION attendrix_impl.inbox_entries(student uuid)
RETURNS TABLE (
    dedup_key text, at timestamptz, notification_type text, title text, body text,
    has_changes boolean, read_at timestamptz
)
STABLE BEGIN ATOMIC
    SELECT log.dedup_key, log.at, log.notification_type, log.title, log.body,
           log.change_lists IS NOT NULL,
           -- A key may be used again once its row has been pruned.
           (SELECT mark.read_at FROM attendrix_impl.read_mark AS mark
            WHERE mark.user_id = student AND mark.dedup_key = log.dedup_key
              AND mark.read_at >= log.created_at)
    FROM (
        -- Rows of one instant are put a microsecond apart, so that paging by time skips none.
        SELECT *, created_at + interval '1 microsecond' * (
                      row_number() OVER (PARTITION BY created_at ORDER BY own.dedup_key) - 1) AS at
        FROM attendrix.notification_log AS own
        WHERE user_id = student
    ) AS log
    WHERE log.body IS NOT NULL
      AND log.outcome NOT IN ('switched_off', 'superseded', 'obsolete')
      AND log.notification_type <> ALL (ARRAY(
          SELECT kind.notification_type FROM attendrix.active_notification_types AS kind
          WHERE NOT in_inbox));
END;
COMMENT ON FUNCTION attendrix_impl.inbox_entries IS 'All of a student''s inbox, in no order.';

CREATE FUNCTION attendrix.inbox(
    user_id uuid, before timestamptz DEFAULT NULL, most integer DEFAULT 50
) RETURNS TABLE (
    dedup_key text, at timestamptz, notification_type text, title text, body text, changes jsonb,
    read_at timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    IF (most BETWEEN 1 AND 1000) IS NOT TRUE THEN
        RAISE invalid_parameter_value
        USING MESSAGE = 'most must be from 1 to 1000, but is ' || coalesce(most::text, 'NULL');
    END IF;
    RETURN QUERY
    SELECT page.dedup_key COLLATE "default", page.at, page.notification_type, page.title, page.body,
           CASE WHEN page.has_changes THEN attendrix_impl.changes_of(user_id, page.dedup_key)
                ELSE '[]'
           END,
           page.read_at
    FROM (
        SELECT * FROM attendrix_impl.inbox_entries(user_id) AS entry
        WHERE entry.at < coalesce(before, 'infinity')
        ORDER BY entry.at DESC
        LIMIT most
    ) AS page
    ORDER BY page.at DESC;
END $$;
COMMENT ON FUNCTION attendrix.inbox IS
    'What a student was told, or would have been if a channel could: newest first, and no '
    'reminders. For the next page, pass the last row''s "at" as "before".';

CREATE FUNCTION attendrix.mark_read(user_id uuid, dedup_key text DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marked bigint;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    INSERT INTO attendrix_impl.read_mark (user_id, dedup_key, read_at)
    SELECT mark_read.user_id, entry.dedup_key, greatest(clock_timestamp(), entry.at)
    FROM attendrix_impl.inbox_entries(mark_read.user_id) AS entry
    WHERE entry.read_at IS NULL
      AND (entry.dedup_key = mark_read.dedup_key COLLATE "C") IS NOT FALSE
    -- Two callers then lock rows in one order.
    ORDER BY entry.dedup_key
    ON CONFLICT ON CONSTRAINT read_mark_pkey DO UPDATE SET read_at = excluded.read_at;
    GET DIAGNOSTICS marked = ROW_COUNT;
    RETURN marked;
END $$;
COMMENT ON FUNCTION attendrix.mark_read IS
    'Marks one entry of a student''s inbox as read, or with no key all. Returns how many were not.';
