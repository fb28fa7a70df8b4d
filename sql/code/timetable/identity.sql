-- Which published item each waiting row becomes. An item names its calendar events, its feed entry
-- and its reminders, so a reload under new ids need not make them anew. News does not go by this.

CREATE TYPE attendrix_impl.mark AS (
    id uuid,
    starts_at timestamptz,
    was_gone boolean,
    -- Hashes of what it may be known by, the surest first.
    likeness bigint[]
);
COMMENT ON TYPE attendrix_impl.mark IS 'What a published item or a row can be matched by.';

CREATE FUNCTION attendrix_impl.mark(id uuid, item attendrix_impl.published)
RETURNS attendrix_impl.mark
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry text := attendrix_impl.entry_hash(item);
    name text := concat_ws(E'\x1f',
        attendrix_impl.course_of(item), attendrix_impl.group_key(item.lab_group),
        attendrix_impl.folded(concat(item.task_type, item.title)));
    -- The past keeps its events, and what went long ago returns only as it was.
    may_move boolean := attendrix_impl.is_upcoming(item)
        AND NOT (item.is_gone AND item.revised_at < now() - interval '1 day');
BEGIN
    RETURN ROW(id, item.starts_at, item.is_gone, ARRAY[
        hashtextextended(concat(name, entry, item.batch_ids), 0),
        hashtextextended(entry, 0),
        hashtextextended(item.app_id::text, 0),
        hashtextextended(name || item.starts_at::text, 0),
        CASE WHEN may_move
             THEN hashtextextended(name || date_trunc('week', item.starts_at)::text, 0)
        END,
        CASE WHEN may_move THEN hashtextextended(name, 0) END]);
END $$;
COMMENT ON FUNCTION attendrix_impl.mark IS 'An item''s mark.';

CREATE FUNCTION attendrix_impl.pair_places(gone bigint[], come bigint[], width integer)
RETURNS TABLE (gone_place integer, come_place integer)
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'pair_places_wrapper';
COMMENT ON FUNCTION attendrix_impl.pair_places IS 'pair_up() of crates/rules/src/identity.rs.';

CREATE FUNCTION attendrix_impl.pair_up(gone attendrix_impl.mark[], come attendrix_impl.mark[])
RETURNS TABLE (gone_id uuid, come_id uuid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone_ids uuid[];
    come_ids uuid[];
    went bigint[];
    came bigint[];
BEGIN
    SELECT array_agg(id), array_agg(likeness) INTO gone_ids, went
    FROM (SELECT * FROM unnest(gone) ORDER BY was_gone, starts_at, id) AS ordered;
    SELECT array_agg(id), array_agg(likeness) INTO come_ids, came
    FROM (SELECT * FROM unnest(come) ORDER BY starts_at, id) AS ordered;
    RETURN QUERY SELECT gone_ids[gone_place], come_ids[come_place]
    FROM attendrix_impl.pair_places(went, came, array_length(went, 2));
END $$;
COMMENT ON FUNCTION attendrix_impl.pair_up IS 'Which new row is which vanished one.';

CREATE TYPE attendrix_impl.selection AS (
    kinds text[],
    -- Rows that have waited since then or before are the accident's.
    accident_at timestamptz,
    with_accident boolean,
    -- The courses whose other rows stay, as keys; NULL if all do.
    busy jsonb,
    -- The only courses whose rows may leave, as keys; NULL for all.
    wanted jsonb
);
COMMENT ON TYPE attendrix_impl.selection IS 'Which of the waiting rows leave.';

CREATE FUNCTION attendrix_impl.is_leaving(
    waiting attendrix_impl.waiting, selection attendrix_impl.selection
) RETURNS boolean
IMMUTABLE RETURN (waiting).since > CASE
    WHEN (selection).with_accident THEN '-infinity'
    ELSE coalesce((selection).accident_at, '-infinity')
END AND (
    (waiting).state NOT IN ('faulty', 'kept') AND (waiting).kind = ANY ((selection).kinds)
    AND ((selection).wanted IS NULL OR (selection).wanted ?| (waiting).courses)
    AND ((waiting).since <= (selection).accident_at OR NOT (selection).busy ?| (waiting).courses)
) IS TRUE;
COMMENT ON FUNCTION attendrix_impl.is_leaving IS 'Whether a selection takes this row.';

CREATE FUNCTION attendrix_impl.steps(of_kind text, selection attendrix_impl.selection)
RETURNS TABLE (
    was attendrix_impl.published, becomes attendrix_impl.published, announce boolean,
    since timestamptz
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_hashjoin = on SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    -- What one row has ceased to be and another has become, as when ids have shifted by one.
    traded bigint[] := ARRAY(
        SELECT side.entry
        FROM attendrix_impl.waiting,
             LATERAL (VALUES (was_entry, true), (waiting.entry, false)) AS side (entry, is_old)
        WHERE attendrix_impl.is_leaving(waiting, selection)
          AND waiting.entry IS DISTINCT FROM waiting.was_entry
        GROUP BY side.entry
        HAVING bool_or(is_old) AND bool_or(NOT is_old) AND side.entry IS NOT NULL);
    marked jsonb := (
        SELECT jsonb_object_agg(courses[1], true) FROM attendrix_impl.waiting
        WHERE attendrix_impl.is_leaving(waiting, selection)
          AND (kind = of_kind AND attendrix_impl.is_marker(waiting)) IS TRUE);
BEGIN
    RETURN QUERY
    WITH leaving AS MATERIALIZED (
        SELECT (SELECT item FROM attendrix_impl.published AS item
                WHERE item.app_id = ANY (ARRAY[waiting.app_id])
                  AND (item.kind = of_kind AND NOT item.is_gone) IS TRUE) AS was,
               CASE WHEN state = 'changed'
                    THEN jsonb_populate_record(NULL::attendrix_impl.published, seen)
               END AS becomes,
               announce, since, (marked ? '*' OR marked ?| courses) IS TRUE AS is_marked,
               (entry = was_entry OR entry IS NOT NULL AND was_entry IS NOT NULL
                    AND entry NOT IN (SELECT unnest(traded))
                    AND was_entry NOT IN (SELECT unnest(traded))) IS TRUE AS keeps_its_item
        FROM attendrix_impl.waiting
        WHERE attendrix_impl.is_leaving(waiting, selection)
          AND (kind = of_kind AND state <> 'undone') IS TRUE
    ), come AS MATERIALIZED (
        SELECT becomes, announce OR is_marked AS announce, since FROM leaving
        WHERE NOT keeps_its_item AND (becomes).kind IS NOT NULL
    ), gone AS MATERIALIZED (
        SELECT was, announce, since FROM leaving WHERE NOT keeps_its_item AND (was).kind IS NOT NULL
        UNION ALL
        SELECT item, false, NULL FROM attendrix_impl.published AS item
        WHERE item.is_gone
          AND coalesce(item.course_code, '') = ANY (ARRAY(
              SELECT DISTINCT coalesce((becomes).course_code, '') FROM come))
          AND (item.kind = of_kind) IS TRUE
    ), pair AS (
        SELECT * FROM attendrix_impl.pair_up(
            ARRAY(SELECT attendrix_impl.mark((was).item_id, was) FROM gone
                  WHERE EXISTS (SELECT FROM come)),
            ARRAY(SELECT attendrix_impl.mark((becomes).app_id, becomes) FROM come
                  WHERE EXISTS (SELECT FROM gone)))
    )
    SELECT was, becomes, announce, since FROM leaving WHERE keeps_its_item
    UNION ALL
    SELECT gone.was,
           CASE WHEN (come.becomes).kind IS NOT NULL THEN come.becomes
                ELSE jsonb_populate_record(gone.was, '{"is_gone": true}')
           END,
           (gone.announce OR come.announce) IS TRUE, least(gone.since, come.since)
    FROM gone
    FULL JOIN pair ON pair.gone_id = (gone.was).item_id
    FULL JOIN come ON (come.becomes).app_id = pair.come_id
    WHERE (come.becomes).kind IS NOT NULL OR NOT (gone.was).is_gone;
END $$;
COMMENT ON FUNCTION attendrix_impl.steps IS
    'Each published item that a selection changes, or NULL for a new one, and what it becomes.';
