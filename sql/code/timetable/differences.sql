-- How the app differs from the published timetable. Sets meet in a FULL JOIN, which Postgres can
-- only hash or merge: a plan that was made for one row then stays linear for a whole semester.

CREATE TYPE attendrix_impl.difference AS (
    was attendrix_impl.published,
    becomes attendrix_impl.published
);
COMMENT ON TYPE attendrix_impl.difference IS
    'An item as it is published, or NULL, and as the app has it. A deleted one becomes gone.';

CREATE FUNCTION attendrix_impl.published_rows(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY SELECT * FROM attendrix_impl.published WHERE (kind = of_kind) IS TRUE;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.published
        WHERE app_id = ANY (ids) AND (kind = of_kind) IS TRUE;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.published_rows IS
    'The published items of a kind that have these ids in the app, or with NULL all.';

CREATE FUNCTION attendrix_impl.difference(
    was attendrix_impl.published, becomes attendrix_impl.published
) RETURNS attendrix_impl.difference
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF becomes.app_id IS NULL THEN
        becomes := was;
        becomes.is_gone := true;
    ELSIF becomes.is_faulty THEN
        becomes.starts_at := was.starts_at;
        becomes.ends_at := was.ends_at;
    END IF;
    becomes.item_id := was.item_id;
    RETURN ROW(was, becomes);
END $$;
COMMENT ON FUNCTION attendrix_impl.difference IS
    'What a published item becomes, given the app''s row for it or none.';

CREATE FUNCTION attendrix_impl.differences(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.difference
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_hashjoin = on AS $$
DECLARE
    named_zone text := btrim(current_setting('attendrix.default_time_zone', true));
    zone text := CASE WHEN attendrix_impl.is_time_zone(named_zone) THEN named_zone ELSE 'UTC' END;
BEGIN
    IF ids IS NULL AND of_kind = 'class' THEN
        ids := attendrix_impl.suspect_classes();
    END IF;
    RETURN QUERY
    WITH compared AS MATERIALIZED (
        SELECT was, becomes, was.app_id IS NULL AS has_come, becomes.app_id IS NULL AS has_gone
        FROM attendrix_impl.published_rows(of_kind, ids) AS was
        FULL JOIN attendrix_impl.cleaned(of_kind, ids) AS becomes ON becomes.app_id = was.app_id
        WHERE CASE WHEN becomes.app_id IS NULL THEN NOT was.is_gone
                   ELSE NOT attendrix_impl.is_same(was, becomes)
              END
    ), come AS MATERIALIZED (
        SELECT becomes FROM compared WHERE has_come
    ), gone AS MATERIALIZED (
        SELECT was FROM compared WHERE has_gone
        UNION ALL (
            -- Those whose going was published, unless they are back under their own id.
            SELECT item FROM attendrix_impl.published AS item
            WHERE item.is_gone
              AND coalesce(item.course_code, '') = ANY (ARRAY(
                  SELECT DISTINCT coalesce((becomes).course_code, '') FROM come))
              AND (item.kind = of_kind) IS TRUE
            EXCEPT
            SELECT was FROM compared WHERE (was).is_gone
        )
    ), pair AS (
        SELECT * FROM attendrix_impl.pair_up(
            ARRAY(SELECT attendrix_impl.mark(was, zone) FROM gone WHERE EXISTS (SELECT FROM come)),
            ARRAY(SELECT attendrix_impl.mark(becomes, zone) FROM come
                  WHERE EXISTS (SELECT FROM gone)))
    ), matched AS (
        SELECT was, becomes FROM compared WHERE NOT has_come AND NOT has_gone
        UNION ALL
        SELECT gone.was, come.becomes
        FROM gone
        FULL JOIN pair ON pair.gone_id = (gone.was).app_id
        FULL JOIN come ON (come.becomes).app_id = pair.come_id
        WHERE (come.becomes).app_id IS NOT NULL OR NOT (gone.was).is_gone
    )
    SELECT difference.* FROM matched, attendrix_impl.difference(was, becomes) AS difference;
END $$;
COMMENT ON FUNCTION attendrix_impl.differences IS
    'The items of a kind, among those with these ids or all, that the app has otherwise or under '
    'another id.';
