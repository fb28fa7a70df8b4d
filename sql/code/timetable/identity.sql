-- Telling that a row which has appeared is one that has vanished, under a new id.

CREATE TYPE attendrix_impl.mark AS (
    app_id uuid,
    starts_at timestamptz,
    was_gone boolean,
    -- Hashes of what it may be known by, the surest first.
    likeness bigint[]
);
COMMENT ON TYPE attendrix_impl.mark IS 'What a vanished or a new row can be matched by.';

CREATE FUNCTION attendrix_impl.mark(item attendrix_impl.published, zone text)
RETURNS attendrix_impl.mark
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start text := extract(epoch FROM item.starts_at);
    local timestamp := item.starts_at AT TIME ZONE zone;
    name text := concat_ws(E'\x1f',
        coalesce(item.course_id, item.course_code), attendrix_impl.group_key(item.lab_group),
        attendrix_impl.folded(item.task_type), attendrix_impl.folded(item.title));
    keys text[] := CASE item.kind
        WHEN 'class' THEN ARRAY[
            name || start,
            -- An extra class beside a dropped one is an extra class.
            name || item.is_extra || date_trunc('day', local),
            name || item.is_extra || date_trunc('week', local),
            -- Given to another group, and to another course.
            item.course_id || E'\x1f' || start,
            nullif(attendrix_impl.folded(item.venue), '') || E'\x1f' || start]
        ELSE ARRAY[concat(name, item.batch_ids, start), concat(name, item.batch_ids), name]
    END;
BEGIN
    -- What went long ago returns only as it was.
    IF item.is_gone AND item.revised_at < now() - interval '1 day' THEN
        keys := keys[:1];
    END IF;
    RETURN ROW(item.app_id, item.starts_at, item.is_gone,
               ARRAY(SELECT hashtextextended(key, 0) FROM unnest(keys) AS key));
END $$;
COMMENT ON FUNCTION attendrix_impl.mark IS 'An item''s mark. Days and weeks are those of the zone.';

CREATE FUNCTION attendrix_impl.pair_up(gone attendrix_impl.mark[], come attendrix_impl.mark[])
RETURNS TABLE (gone_id uuid, come_id uuid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone_ids uuid[];
    come_ids uuid[];
BEGIN
    FOR tier IN 1..5 LOOP
        EXIT WHEN cardinality(gone) = 0 OR cardinality(come) = 0;
        -- Among rows that are equally alike, the nth that went is the nth that came.
        WITH went AS (
            SELECT one, one.app_id, one.likeness[tier] AS key, row_number() OVER (
                PARTITION BY one.likeness[tier] ORDER BY one.was_gone, one.starts_at, one.app_id
            ) AS place
            FROM unnest(gone) AS one
        ), came AS (
            SELECT one, one.app_id, one.likeness[tier] AS key, row_number() OVER (
                PARTITION BY one.likeness[tier] ORDER BY one.starts_at, one.app_id
            ) AS place
            FROM unnest(come) AS one
        )
        SELECT array_agg(went.app_id) FILTER (WHERE went.key = came.key),
               array_agg(came.app_id) FILTER (WHERE went.key = came.key),
               coalesce(array_agg(went.one) FILTER (WHERE came.app_id IS NULL), '{}'),
               coalesce(array_agg(came.one) FILTER (WHERE went.app_id IS NULL), '{}')
        INTO gone_ids, come_ids, gone, come
        FROM went
        FULL JOIN came ON came.key = went.key AND came.place = went.place;
        RETURN QUERY SELECT * FROM unnest(gone_ids, come_ids);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.pair_up IS 'Which new row is which vanished one.';
