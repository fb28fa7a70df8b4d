-- A shape is all that is needed to word a statement about one table. A mirror has its table's name,
-- so the same words serve at the source and here, and both sides hash a row alike.

CREATE TYPE attendrix_impl.shape AS (
    schema_name text,
    table_name text,
    -- Those two, quoted.
    name text,
    -- In the mirror's order.
    columns text[],
    types text[],
    key text[],
    indexes jsonb,
    is_utf8 boolean,
    fault text,
    fix text,
    -- Shape in crates/rules/src/source/mod.rs says what the rest are.
    signature text,
    is_slow boolean,
    is_stopped boolean,
    needs_copy boolean,
    has_xmin boolean,
    is_keyed boolean,
    is_ordered boolean,
    pages bigint,
    longest bigint
);
COMMENT ON TYPE attendrix_impl.shape IS 'A mirror as it should be, and how its table is read.';

CREATE FUNCTION attendrix_impl.shapes() RETURNS SETOF attendrix_impl.shape
STABLE BEGIN ATOMIC
    SELECT shape.*
    FROM attendrix_impl.survey,
         jsonb_populate_recordset(NULL::attendrix_impl.shape, shapes) AS shape;
END;
COMMENT ON FUNCTION attendrix_impl.shapes IS 'The shapes that were last planned.';

CREATE FUNCTION attendrix_impl.shape_of(mirror text) RETURNS attendrix_impl.shape
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    planned attendrix_impl.shape;
BEGIN
    SELECT * INTO planned FROM attendrix_impl.shapes() WHERE name = mirror AND NOT is_stopped;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s is not followed', mirror);
    END IF;
    RETURN planned;
END $$;
COMMENT ON FUNCTION attendrix_impl.shape_of IS 'The planned shape of one mirror, or an error.';

CREATE FUNCTION attendrix_impl.name_list(names text[], prefix text DEFAULT '') RETURNS text
IMMUTABLE RETURN (SELECT string_agg(prefix || quote_ident(name), ', ') FROM unnest(names) AS name);
COMMENT ON FUNCTION attendrix_impl.name_list IS 'Names of columns, for a statement.';

CREATE FUNCTION attendrix_impl.is_ordered_type(type text) RETURNS boolean
IMMUTABLE RETURN type IN ('uuid', 'int2', 'int4', 'int8', 'date', 'timestamp', 'timestamptz');
COMMENT ON FUNCTION attendrix_impl.is_ordered_type IS
    'Whether values of a type sort alike on any server, which texts do not.';

CREATE FUNCTION attendrix_impl.values_of(shape attendrix_impl.shape, names text[]) RETURNS text
IMMUTABLE RETURN (
    SELECT string_agg(format(CASE
        WHEN attendrix_impl.is_ordered_type(type) OR type IN ('bool', 'time') THEN 't.%I'
        -- One student's huge value must not stop the table. No stock view reads further.
        WHEN type IN ('text', 'varchar') THEN 'left(t.%I::text, 1048577)'
        ELSE 'CASE WHEN octet_length(t.%1$I::text) <= 2097152 THEN t.%1$I END'
    END, name), ', ' ORDER BY place)
    FROM unnest(names) WITH ORDINALITY AS field (name, place),
         LATERAL (SELECT (shape).types[array_position((shape).columns, name)]) AS typed (type)
);
COMMENT ON FUNCTION attendrix_impl.values_of IS 'Some columns of a row t, as they are mirrored.';

CREATE FUNCTION attendrix_impl.line_of(shape attendrix_impl.shape) RETURNS text
IMMUTABLE RETURN 'ROW(' || attendrix_impl.values_of(shape, (shape).columns) || ')::text';
COMMENT ON FUNCTION attendrix_impl.line_of IS 'A row t as text, which casts to the mirror''s type.';

CREATE FUNCTION attendrix_impl.hash_of(shape attendrix_impl.shape, depth text) RETURNS text
STABLE RETURN format(
    CASE WHEN (shape).is_utf8 THEN 'hashtextextended(%s COLLATE "C", 0)'
         ELSE 'hashtextextended(encode(convert_to(%s, ''UTF8''), ''hex''), 0)'
    END,
    CASE WHEN depth = 'keys' AND (shape).is_keyed
         THEN 'concat_ws('' '', ' || attendrix_impl.values_of(shape, (shape).key) || ')'
         ELSE attendrix_impl.line_of(shape)
    END);
COMMENT ON FUNCTION attendrix_impl.hash_of IS
    'A hash of a row t''s keys or contents. A row with no key is its own.';

CREATE FUNCTION attendrix_impl.bucket_of(shape attendrix_impl.shape, buckets integer) RETURNS text
STABLE RETURN CASE buckets
    WHEN 1 THEN '0'
    ELSE format('abs(%s %% %s)', attendrix_impl.hash_of(shape, 'keys'), buckets)
END;
COMMENT ON FUNCTION attendrix_impl.bucket_of IS 'Which of so many buckets a row t is in.';

CREATE FUNCTION attendrix_impl.order_of(shape attendrix_impl.shape) RETURNS text
STABLE RETURN CASE WHEN (shape).is_ordered THEN attendrix_impl.name_list((shape).key, 't.')
                   ELSE attendrix_impl.hash_of(shape, 'keys')
              END;
COMMENT ON FUNCTION attendrix_impl.order_of IS
    'The expressions by which a table is cut into slices.';

CREATE FUNCTION attendrix_impl.slice_of(shape attendrix_impl.shape, slice jsonb) RETURNS text
STABLE RETURN concat_ws(' AND ', 'true', (
    SELECT string_agg(format('(%s) %s (%s)', attendrix_impl.order_of(shape), operator, (
        SELECT string_agg(quote_literal(part), ', ')
        FROM jsonb_array_elements_text(slice -> bound) AS part)), ' AND ')
    FROM (VALUES ('after', '>'), ('until', '<=')) AS bounds (bound, operator)
    WHERE slice -> bound <> 'null'
), CASE WHEN slice ? 'differing' THEN format(
    '%s = ANY (%L::int8[])', attendrix_impl.bucket_of(shape, (slice ->> 'buckets')::integer),
    ARRAY(SELECT jsonb_array_elements_text(slice -> 'differing')))
END);
COMMENT ON FUNCTION attendrix_impl.slice_of IS
    'Whether a row t is after one place and until another, and in one of any differing buckets.';

CREATE FUNCTION attendrix_impl.places_of(shape attendrix_impl.shape, pattern text) RETURNS text
STABLE RETURN (
    SELECT string_agg(format(pattern, at), ', ')
    FROM generate_series(1, CASE WHEN (shape).is_ordered THEN cardinality((shape).key) ELSE 1 END)
        AS at
);
COMMENT ON FUNCTION attendrix_impl.places_of IS 'A list with an entry for each of order_of().';

CREATE FUNCTION attendrix_impl.digest_of(shape attendrix_impl.shape, is_wanted boolean) RETURNS text
STABLE RETURN CASE WHEN is_wanted
    THEN format('coalesce(sum(%s & 4294967295), 0)::int8',
                attendrix_impl.hash_of(shape, 'contents'))
    ELSE 'NULL::int8'
END;
COMMENT ON FUNCTION attendrix_impl.digest_of IS
    'An aggregate of all contents. Those of a table''s parts add up to that of the whole.';

CREATE FUNCTION attendrix_impl.summary_query(shape attendrix_impl.shape, with_digest boolean)
RETURNS text
STABLE RETURN format('SELECT jsonb_build_object(''rows'', count(*), ''digest'', %s) FROM %s t',
                     attendrix_impl.digest_of(shape, with_digest), (shape).name);
COMMENT ON FUNCTION attendrix_impl.summary_query IS 'What a glance would find of a whole table.';
