-- What the looks bring waits in a table, so that memory is bounded whatever their number, and the
-- old mirrors serve until all of it is applied.

CREATE FUNCTION attendrix_impl.unstage(of_lane text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.staged WHERE lane = of_lane;
END $$;
COMMENT ON FUNCTION attendrix_impl.unstage IS 'Forgets what a pass has brought.';

CREATE FUNCTION attendrix_impl.outdate_calls(of_lane text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.staged WHERE lane = of_lane AND mirror IS NULL;
    UPDATE attendrix_impl.staged SET are_later = false WHERE lane = of_lane AND are_later;
END $$;
COMMENT ON FUNCTION attendrix_impl.outdate_calls IS
    'Before a glance is staged: only the last of a pass says what the outbox holds.';

CREATE FUNCTION attendrix_impl.stage(
    lane text, mirror text, lines text[], are_later boolean, comparison integer, slice jsonb
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.staged (lane, mirror, lines, are_later, comparison, slice)
    VALUES (lane, mirror, lines, are_later, comparison, slice);
END $$;
COMMENT ON FUNCTION attendrix_impl.stage IS 'Keeps what one look has brought of one table.';

CREATE FUNCTION attendrix_impl.compare_slice(of_lane text, mirror text, question jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET max_parallel_workers_per_gather = 0 SET enable_nestloop = off AS $$
DECLARE
    shape attendrix_impl.shape := attendrix_impl.shape_of(mirror);
    rows_of text := shape.name;
    until jsonb;
    mine json;
BEGIN
    EXECUTE attendrix_impl.printing_settings();
    EXECUTE format(
        'SELECT jsonb_build_array(%s) FROM ('
        'SELECT %s FROM %s t WHERE %s ORDER BY %s OFFSET %s - 1 LIMIT 1) last (%s)',
        attendrix_impl.places_of(shape, 'p%s::text'), attendrix_impl.order_of(shape), shape.name,
        attendrix_impl.slice_of(shape, question), attendrix_impl.places_of(shape, '%s'),
        (question ->> 'rows')::integer, attendrix_impl.places_of(shape, 'p%s'))
    INTO until;
    question := question || jsonb_build_object('until', until);
    -- The recent rows are as good as applied, and their buckets need not be fetched for them.
    IF shape.is_keyed THEN
        rows_of := format($query$(
            WITH recent AS MATERIALIZED (
                SELECT DISTINCT ON (%2$s) fresh.*
                FROM attendrix_impl.staged, unnest(staged.lines::%1$s[]) AS fresh
                WHERE staged.lane = %4$L AND staged.mirror = %1$L AND staged.slice IS NULL
                ORDER BY %2$s, staged.id DESC)
            SELECT * FROM %1$s t
            WHERE %5$s AND NOT EXISTS (SELECT FROM recent AS fresh WHERE (%2$s) = (%3$s))
            UNION ALL TABLE recent)$query$,
            shape.name, attendrix_impl.name_list(shape.key, 'fresh.'),
            attendrix_impl.name_list(shape.key, 't.'), of_lane,
            attendrix_impl.slice_of(shape, question));
    END IF;
    EXECUTE attendrix_impl.digests_query(shape, rows_of, question, is_at_source => false) INTO mine;
    RETURN json_build_object(
        'until', until, 'mine', mine,
        'query', attendrix_impl.as_look(
            attendrix_impl.digests_query(shape, shape.name, question, is_at_source => true),
            shape.is_ordered));
END $$;
COMMENT ON FUNCTION attendrix_impl.compare_slice IS
    'Where a mirror''s next slice ends, its digests, and the look that asks for the source''s.';

CREATE FUNCTION attendrix_impl.apply_lines(
    shape attendrix_impl.shape, lines text[], slice jsonb, spared text[]
) RETURNS void
-- A mirror may have no statistics yet, and grows within this transaction.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET enable_seqscan = off SET enable_nestloop = off AS $$
DECLARE
    is_in_slice text := attendrix_impl.slice_of(shape, slice);
    fresh_key text := attendrix_impl.name_list(shape.key, 'fresh.');
    stored_key text := attendrix_impl.name_list(shape.key, 't.');
BEGIN
    IF NOT shape.is_keyed THEN
        EXECUTE format($query$
            DELETE FROM %1$s WHERE ctid = ANY (ARRAY(
                SELECT place
                FROM (SELECT t.ctid, %2$s, row_number() OVER (PARTITION BY %2$s)
                      FROM %1$s t WHERE %3$s) AS stored (place, line, nth)
                LEFT JOIN (SELECT line, count(*) FROM unnest($1) AS line GROUP BY 1)
                    AS fresh (line, copies) USING (line)
                WHERE nth > coalesce(copies, 0)));
            INSERT INTO %1$s SELECT * FROM unnest(ARRAY(
                SELECT unnest($1) EXCEPT ALL SELECT %2$s FROM %1$s t WHERE %3$s)::%1$s[])
        $query$, shape.name, attendrix_impl.line_of(shape), is_in_slice) USING lines;
        RETURN;
    END IF;
    IF slice IS NOT NULL THEN
        EXECUTE format(
            'DELETE FROM %1$s t WHERE %2$s '
            'AND NOT EXISTS (SELECT FROM unnest($1::%1$s[]) AS fresh WHERE (%3$s) = (%4$s))',
            shape.name, is_in_slice, fresh_key, stored_key) USING lines;
    END IF;
    EXECUTE format($query$
        INSERT INTO %1$s SELECT DISTINCT ON (%2$s) * FROM unnest($1::%1$s[]) AS fresh
        WHERE NOT EXISTS (
                SELECT FROM %1$s t WHERE (%2$s) = (%3$s) AND ROW(t.*)::text = ROW(fresh.*)::text
                OFFSET 0)
          AND NOT EXISTS (SELECT FROM unnest($2::%1$s[]) AS t WHERE (%2$s) = (%3$s))
        ON CONFLICT (%4$s) DO UPDATE SET (%5$s) = ROW(excluded.*)
    $query$, shape.name, fresh_key, stored_key, attendrix_impl.name_list(shape.key),
        attendrix_impl.name_list(shape.columns)) USING lines, spared;
END $$;
COMMENT ON FUNCTION attendrix_impl.apply_lines IS
    'Writes those of these rows that differ, unless their keys are spared. With a slice, its other '
    'rows go.';

CREATE FUNCTION attendrix_impl.later_lines(of_lane text, of_mirror text) RETURNS text[]
STABLE RETURN (
    SELECT lines FROM attendrix_impl.staged
    WHERE lane = of_lane AND mirror = of_mirror AND are_later
);
COMMENT ON FUNCTION attendrix_impl.later_lines IS
    'The rows of a table that were written after a silent release at the source, or NULL.';

CREATE FUNCTION attendrix_impl.apply_staged(
    of_lane text, shape attendrix_impl.shape, last_comparison integer
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    later text[] := attendrix_impl.later_lines(of_lane, shape.name);
    piece bigint;
BEGIN
    -- By id, since a loop would hold many of the pieces at once.
    FOREACH piece IN ARRAY ARRAY(
        SELECT id FROM attendrix_impl.staged
        WHERE lane = of_lane AND mirror = shape.name AND NOT are_later
          AND coalesce(comparison, last_comparison) = last_comparison
        ORDER BY id)
    LOOP
        PERFORM attendrix_impl.apply_lines(shape, lines, slice, spared => later)
        FROM attendrix_impl.staged WHERE lane = of_lane AND id = piece;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.apply_staged IS
    'Applies what a pass has brought of one table, in the order of its looks, but for '
    'later_lines().';

CREATE FUNCTION attendrix_impl.summary_of(shape attendrix_impl.shape, with_digest boolean)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    summary jsonb;
BEGIN
    EXECUTE attendrix_impl.summary_query(shape, with_digest) INTO summary;
    RETURN summary;
END $$;
COMMENT ON FUNCTION attendrix_impl.summary_of IS 'What a glance would find of a mirror.';
