-- Touches say where to look. The triggers append them, and so does the sweep.

CREATE FUNCTION attendrix_impl.note_touch() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'note_touch_wrapper';
COMMENT ON FUNCTION attendrix_impl.note_touch IS
    'Appends the keys that a statement wrote, and wakes a worker at commit. Its arguments are a '
    'source, a queue, the key''s column and any watched columns.';

CREATE FUNCTION attendrix_impl.look_at(of_source text, ids uuid[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS DISTINCT FROM '{}' THEN
        INSERT INTO attendrix_impl.touch (source, keys) VALUES (of_source, ids::text[]);
        PERFORM attendrix_impl.wake('notification_queue'), attendrix_impl.wake('gcal_sync_queue');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.look_at IS
    'Has a worker look at these rows of a source, or at all, as if a trigger had seen them change.';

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

CREATE FUNCTION attendrix_impl.take_touched_students(of_source text) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[];
BEGIN
    WITH taken AS (DELETE FROM attendrix_impl.touch WHERE source = of_source)
    SELECT coalesce(array_agg(DISTINCT id), '{}') INTO ids
    FROM attendrix_impl.touches(ARRAY[of_source]);
    IF array_position(ids, NULL) IS NULL THEN
        RETURN ids;
    END IF;
    RETURN ARRAY(SELECT DISTINCT user_id FROM attendrix_app.students WHERE user_id IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.take_touched_students IS
    'Deletes the touches of a source whose keys are students, and returns those students.';
