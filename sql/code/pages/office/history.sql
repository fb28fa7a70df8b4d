-- Who did what, and what stands in the way now.

CREATE FUNCTION attendrix_impl.record_action(
    actor text, action text, summary text, reason text DEFAULT NULL, subject text DEFAULT NULL,
    fingerprint text DEFAULT NULL
) RETURNS bigint
BEGIN ATOMIC
    INSERT INTO attendrix_impl.office_action (actor, action, summary, reason, subject, fingerprint)
    VALUES (actor, action, summary, reason, subject, fingerprint)
    RETURNING id;
END;
COMMENT ON FUNCTION attendrix_impl.record_action IS
    'Adds a line to the history, and returns its id.';

CREATE FUNCTION attendrix_impl.undoing_of(action_id bigint) RETURNS bigint
STABLE RETURN (
    SELECT max(id) FROM attendrix_impl.office_action
    WHERE subject = action_id::text AND action = 'undo'
);
COMMENT ON FUNCTION attendrix_impl.undoing_of IS 'The action that undid this one, if any.';

CREATE FUNCTION attendrix_impl.closures()
RETURNS TABLE (id bigint, since timestamptz, until timestamptz, reason text)
STABLE BEGIN ATOMIC
    SELECT id, at, (at::date + 1)::timestamptz, reason
    FROM (SELECT id, subject::timestamptz, reason FROM attendrix_impl.office_action
          WHERE action = 'close' AND attendrix_impl.undoing_of(id) IS NULL OFFSET 0)
        AS closed (id, at, reason)
    WHERE at::date >= current_date;
END;
COMMENT ON FUNCTION attendrix_impl.closures IS 'The days to come that the office has closed.';

CREATE FUNCTION attendrix_impl.history(before bigint, class uuid DEFAULT NULL) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT to_jsonb(done) - 'fingerprint' || jsonb_build_object('undone_by',
               attendrix_impl.undoing_of(id))
        FROM attendrix_impl.office_action AS done
        WHERE (before IS NULL OR id < before) AND (class IS NULL OR id = ANY (ARRAY(
            SELECT action_id FROM attendrix_impl.class_edit WHERE class_id = class)))
        ORDER BY id DESC LIMIT 51));
END $$;
COMMENT ON FUNCTION attendrix_impl.history IS 'The latest actions, or those that edited one class.';

CREATE FUNCTION attendrix_impl.obstacles() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT words FROM (
            SELECT format('%s are paused, until an administrator runs attendrix.resume().', work)
            FROM attendrix_impl.queue JOIN (VALUES
                ('notification_queue', 'Messages'), ('gcal_sync_queue', 'Google calendars'),
                ('scheduled_job_queue', 'Sign-in links and reports')
            ) AS named (name, work) USING (name)
            WHERE paused_at IS NOT NULL
            UNION ALL
            SELECT format('Work waits, because the %s worker %s.', name, coalesce(
                'says: ' || waiting_for, 'is not running'))
            FROM attendrix.workers
            WHERE (state = 'stopped' OR state = 'waiting' AND waiting_for !~ 'paused')
              AND NOT (name = 'calendar' AND attendrix_impl.is_google_unused())
            UNION ALL
            SELECT format('Sending by %s waits and is tried again: %s.', provider, trouble)
            FROM attendrix.providers
            WHERE trouble IS NOT NULL AND provider <> 'nasa'
            UNION ALL
            SELECT format('The app''s database is %s, so its latest changes may be missing here.',
                          CASE state WHEN 'copying' THEN 'being copied'
                                     WHEN 'unreachable' THEN 'unreachable'
                                     ELSE 'not being followed (' || state || ')'
                          END)
            FROM attendrix.source WHERE state <> 'streaming'
        ) AS found (words));
END $$;
COMMENT ON FUNCTION attendrix_impl.obstacles IS
    'Why changes or messages are late, as sentences. It is quick enough for every page.';

CREATE FUNCTION attendrix_impl.health() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT to_jsonb(finding) || jsonb_build_object('rows', CASE
            WHEN name = 'problems' AND status <> 'ok' AND attendrix_impl.is_attached()
            THEN ARRAY(SELECT problem.detail FROM attendrix.problems AS problem LIMIT 30)
        END)
        FROM attendrix.doctor() AS finding));
END $$;
COMMENT ON FUNCTION attendrix_impl.health IS
    'The page "health": doctor(), with the first of the rows that are problems.';
