-- Touches say where to look. The triggers append them, and so does the sweep.

CREATE FUNCTION attendrix_impl.note_touch() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'note_touch_wrapper';
COMMENT ON FUNCTION attendrix_impl.note_touch IS
    'Appends the keys that a statement wrote, and wakes a worker at commit. Its arguments are a '
    'source, a queue, the key''s column and any watched columns.';

CREATE FUNCTION attendrix_impl.request_scan(of_source text, ids uuid[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS DISTINCT FROM '{}' THEN
        INSERT INTO attendrix_impl.touch (source, keys) VALUES (of_source, ids::text[]);
        PERFORM attendrix_impl.wake('notification_queue'), attendrix_impl.wake('gcal_sync_queue')
        WHERE of_source <> 'attendance';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.request_scan IS
    'Has a worker scan these rows of a source, or at all, as if a trigger had seen them change.';

CREATE FUNCTION attendrix_impl.touched(sources text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT wanted FROM unnest(sources) AS wanted
        WHERE (SELECT true FROM attendrix_impl.touch WHERE source = wanted LIMIT 1)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.touched IS 'Those of these sources that have a touch.';

CREATE FUNCTION attendrix_impl.touches(sources text[])
RETURNS TABLE (source text, id uuid, xact bigint, announce boolean)
STABLE BEGIN ATOMIC
    SELECT touch.source,
           -- Without watch(), a team's view may make its uuids by any rule.
           CASE WHEN EXISTS (SELECT FROM attendrix_impl.watched_table) THEN attendrix.id(key)
                ELSE attendrix_impl.as_uuid(key)
           END,
           touch.xact, touch.announce
    FROM attendrix_impl.touch
    LEFT JOIN LATERAL unnest(touch.keys) AS key ON true
    WHERE touch.source = ANY (sources);
END;
COMMENT ON FUNCTION attendrix_impl.touches IS
    'Each key of these sources'' touches. A NULL id stands for all.';

CREATE FUNCTION attendrix_impl.announced_touches(of_source text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.touch WHERE source = of_source AND NOT announce) THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT jsonb_object_agg(concat(id), announce) FROM (
            SELECT id, bool_or(announce) AS announce FROM attendrix_impl.touches(ARRAY[of_source])
            GROUP BY id
        ) AS touched);
END $$;
COMMENT ON FUNCTION attendrix_impl.announced_touches IS
    'By id, and under an empty key for all, whether any touch of it was to be announced. NULL if '
    'no touch of the source was silent.';

CREATE FUNCTION attendrix_impl.silent_touches(of_source text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(concat(id), true) FROM attendrix_impl.touches(ARRAY[of_source])
            WHERE NOT announce);
END $$;
COMMENT ON FUNCTION attendrix_impl.silent_touches IS
    'The ids that have a silent touch, as keys. An empty key stands for all.';

CREATE FUNCTION attendrix_impl.is_announced(touches jsonb, id uuid, has_gone boolean)
RETURNS boolean
-- A TRUNCATE names no row, and also took those that were edited in silence just before it.
IMMUTABLE RETURN coalesce(
    CASE WHEN has_gone THEN nullif((touches ->> '')::boolean, false) END,
    (touches ->> id::text)::boolean, (touches ->> '')::boolean, true);
COMMENT ON FUNCTION attendrix_impl.is_announced IS
    'Whether a change to this row is to be announced, by announced_touches().';

CREATE FUNCTION attendrix_impl.take_touched_students(
    of_source text, OUT students uuid[], OUT causes jsonb
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH taken AS (DELETE FROM attendrix_impl.touch WHERE source = of_source)
    SELECT coalesce(array_agg(DISTINCT id), '{}'), attendrix_impl.announced_touches(of_source)
    INTO students, causes
    FROM attendrix_impl.touches(ARRAY[of_source]);
    IF array_position(students, NULL) IS NOT NULL THEN
        students := ARRAY(
            SELECT DISTINCT user_id FROM attendrix_app.students WHERE user_id IS NOT NULL);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.take_touched_students IS
    'Deletes the touches of a source whose keys are students. Returns those students, and their '
    'announced_touches().';
