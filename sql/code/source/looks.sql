-- The words of the three looks at a table. crates/rules/src/source/ decides which comes next, and
-- its questions arrive here as JSON.

-- A row is recent if a transaction wrote it that had not ended at the earlier snapshot. Postgres
-- cannot say whose subtransaction an xmin is, but none is older than its parent. So the oldest
-- transaction that has ended since sets the age, and one that stays open costs nothing.
CREATE FUNCTION attendrix_impl.recent_age_query(since pg_snapshot) RETURNS text
STABLE RETURN format(
$query$SELECT greatest(max(age(id::xid)), (TABLE released), CASE WHEN
    pg_snapshot_xmax(pg_current_snapshot())::text::int8 > %2$s THEN 2147483647 END) FROM (
    SELECT CASE WHEN pg_is_in_recovery() THEN pg_snapshot_xmin(%1$L) ELSE pg_snapshot_xmax(%1$L) END
    UNION ALL SELECT id FROM pg_snapshot_xip(%1$L) id
    WHERE pg_visible_in_snapshot(id, pg_current_snapshot())) ended (id)$query$,
    -- Past this, ages could wrap around.
    since, pg_snapshot_xmin(since)::text::bigint + 1000000000);
COMMENT ON FUNCTION attendrix_impl.recent_age_query IS
    'The age of the oldest xmin that a snapshot may not have seen. A standby lists no '
    'transactions.';

CREATE FUNCTION attendrix_impl.outbox_queries(with_calls boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN with_calls THEN
$query$released AS (
    SELECT min(age(xmin)) - 1 FROM attendrix_source.outbox
    WHERE call = 'release_changes' AND arguments -> 'announce' = 'false'
), calls AS (
    SELECT jsonb_build_object('id', id, 'call', call, 'arguments', arguments, 'made_at', made_at,
                              'age', date_part('epoch', clock_timestamp() - made_at))::text
    FROM (
        SELECT *, sum(octet_length(arguments::text)) OVER (
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM (SELECT * FROM attendrix_source.outbox
              ORDER BY call NOT IN ('hold_changes', 'release_changes'), call = 'notify', made_at
              LIMIT 500) oldest
    ) counted
    WHERE coalesce(bytes_before, 0) < 2097152
)$query$
ELSE 'released AS (SELECT NULL::int4), calls AS (SELECT '''' WHERE false)' END;
COMMENT ON FUNCTION attendrix_impl.outbox_queries IS
    'For a WITH at the source: the next calls, and the age of rows written after a silent release.';

CREATE FUNCTION attendrix_impl.glance_query(glance jsonb) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queries text[];
    tallies text[];
    fetches text[];
    snapshots text[] := '{}';
    part record;
    is_recent text;
BEGIN
    FOR part IN
        SELECT asked.*, shape, format('part%s', ordinality) AS alias
        FROM ROWS FROM (jsonb_to_recordset(glance -> 'parts') AS (
            "table" text, since text, most integer, first_page bigint, end_page bigint,
            with_digest boolean))
            WITH ORDINALITY AS asked
        LEFT JOIN attendrix_impl.shapes() AS shape ON shape.name = asked."table"
        ORDER BY ordinality
    LOOP
        IF part.since <> ALL (snapshots) AND part.since IS NOT NULL THEN
            snapshots := snapshots || part.since;
            queries := queries || format('since%s AS (%s)', cardinality(snapshots),
                                         attendrix_impl.recent_age_query(part.since::pg_snapshot));
        END IF;
        -- A frozen row keeps an xmin that may have wrapped into the future. One that was committed
        -- while this statement was planned has a small negative age.
        is_recent := 'age(t.xmin) <= (TABLE since' || array_position(snapshots, part.since)
            || ') AND age(t.xmin) > -1000000';
        queries := queries || format(
            '%s AS MATERIALIZED (SELECT count(*) n, %s digest, %s recent FROM %s t WHERE true%s%s)',
            part.alias, attendrix_impl.digest_of(part.shape, part.with_digest),
            coalesce('array_agg(t.ctid) FILTER (WHERE ' || is_recent || ')', 'NULL::tid[]'),
            (part.shape).name,
            ' AND t.ctid >= ''(' || nullif(part.first_page, 0) || ',0)''',
            ' AND t.ctid < ''(' || part.end_page || ',0)''');
        tallies := tallies || format(
            '(SELECT ARRAY[n, coalesce(cardinality(recent), 0), digest] FROM %s)', part.alias);
        CONTINUE WHEN is_recent IS NULL OR part.most = 0;
        fetches := fetches || format(
            'SELECT CASE WHEN age(t.xmin) <= (TABLE released) THEN ''later %1$s'' ELSE ''%1$s'' '
            'END, %2$s FROM %3$s t WHERE %4$s '
            'AND t.ctid = ANY ((SELECT recent FROM %5$s WHERE cardinality(recent) <= %6$s)::tid[])',
            part.ordinality - 1, attendrix_impl.line_of(part.shape), (part.shape).name, is_recent,
            part.alias, part.most);
    END LOOP;
    RETURN (
        SELECT attendrix_impl.as_look(format(
            'WITH RECURSIVE %s SELECT ''glance'' a, json_build_array(pg_current_snapshot(), '
            '(TABLE catalogue), ARRAY[%s]::int8[])::text b UNION ALL %s',
            array_to_string(ARRAY[
                attendrix_impl.catalogue_queries(wanted),
                attendrix_impl.outbox_queries(glance -> 'with_calls' = 'true'
                    AND attendrix_impl.may_use(answer -> 'server', 'outbox'))
            ] || queries, ', '),
            array_to_string(tallies, ', '),
            array_to_string(fetches || 'SELECT ''call'', * FROM calls'::text, ' UNION ALL ')))
        FROM attendrix_impl.source, attendrix_impl.survey);
END $$;
COMMENT ON FUNCTION attendrix_impl.glance_query IS
    'The look that counts tables and brings their recent rows, each tagged with its part''s '
    'number.';

CREATE FUNCTION attendrix_impl.digests_query(
    shape attendrix_impl.shape, rows_of text, question jsonb, is_at_source boolean
) RETURNS text
STABLE RETURN format(
    'SELECT %s json_build_object(''rows'', coalesce(sum(n), 0), '
    '''sums'', coalesce(json_object_agg(bucket, total), ''{}'')) b '
    'FROM (SELECT bucket, count(*) n, (sum(hash) %% 1e12)::int8 total '
    'FROM (SELECT %s bucket, %s hash FROM %s t WHERE %s %s %s) hashed GROUP BY 1) summed',
    CASE WHEN is_at_source THEN '''digests'' a,' END,
    attendrix_impl.bucket_of(shape, (question ->> 'buckets')::integer),
    attendrix_impl.hash_of(shape, question ->> 'depth'),
    rows_of,
    attendrix_impl.slice_of(shape, question),
    CASE WHEN is_at_source AND (shape).is_ordered THEN 'ORDER BY ' || attendrix_impl.order_of(shape)
    END,
    CASE WHEN is_at_source THEN 'LIMIT ' || (question ->> 'most')::integer END);
COMMENT ON FUNCTION attendrix_impl.digests_query IS
    'A sum of hashes for each bucket of a slice. Only the source''s side needs a limit.';

CREATE FUNCTION attendrix_impl.rows_query(mirror text, question jsonb) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape attendrix_impl.shape := attendrix_impl.shape_of(mirror);
    most integer := question ->> 'most';
BEGIN
    RETURN attendrix_impl.as_look(format(
        'WITH fetched (%1$s, line) AS MATERIALIZED ('
        'SELECT %2$s, %3$s FROM %4$s t WHERE %5$s ORDER BY %6$s FETCH FIRST %7$s ROWS WITH TIES) '
        'SELECT ''0'' a, line b FROM fetched UNION ALL '
        '(SELECT ''last'', json_build_array(%8$s)::text FROM fetched OFFSET %7$s - 1 LIMIT 1)',
        attendrix_impl.places_of(shape, 'p%s'), attendrix_impl.order_of(shape),
        attendrix_impl.line_of(shape), shape.name, attendrix_impl.slice_of(shape, question),
        attendrix_impl.places_of(shape, '%s'), most, attendrix_impl.places_of(shape, 'p%s::text')
    ), shape.is_ordered);
END $$;
COMMENT ON FUNCTION attendrix_impl.rows_query IS
    'The look that brings the rows of some buckets of a slice and, if more may follow, its place.';
