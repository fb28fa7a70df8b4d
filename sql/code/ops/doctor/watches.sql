-- doctor()'s checks of a team's own tables.

CREATE FUNCTION attendrix_impl.missing_id_index(relation regclass, key_name text) RETURNS text
STABLE RETURN (
    SELECT format('CREATE INDEX ON %s (%s)', relation,
                  attendrix_impl.id_expression(quote_ident(key.name), key.type))
    FROM attendrix_impl.columns_of(relation) AS key
    WHERE key.name = key_name
      AND key.type <> 'uuid'::regtype
      -- A smaller table is read whole in about a millisecond.
      AND (SELECT reltuples > 2000 FROM pg_catalog.pg_class WHERE oid = relation)
      AND NOT EXISTS (
          SELECT FROM pg_catalog.pg_index
          CROSS JOIN pg_catalog.pg_get_indexdef(indexrelid, 1, false) AS first_column
          WHERE indrelid = relation AND indisvalid
            AND strpos(first_column, 'attendrix.id(') > 0
            AND strpos(first_column, quote_ident(key.name)) > 0)
);
COMMENT ON FUNCTION attendrix_impl.missing_id_index IS
    'The index that would find a large table''s rows by their uuid, unless it has one; or NULL.';

CREATE FUNCTION attendrix_impl.check_75_watches() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watched attendrix_impl.watch;
    title text;
    wanted_index text;
BEGIN
    IF NOT attendrix_impl.is_attached() THEN
        RETURN;
    END IF;
    FOR watched IN SELECT * FROM attendrix_impl.watch ORDER BY table_name, part LOOP
        title := format('watch of %s for %s', watched.table_name, watched.part);
        wanted_index := attendrix_impl.missing_id_index(watched.relation, watched.key_name);
        IF watched.relation IS NULL THEN
            RETURN NEXT attendrix_impl.warning(title,
                'no table has this name any more',
                format('Run SELECT attendrix.unwatch(%L), and watch() the table that has taken its '
                       'place.', watched.table_name));
        ELSIF watched.key_name NOT IN (
            SELECT name FROM attendrix_impl.columns_of(watched.relation)
        ) THEN
            RETURN NEXT attendrix_impl.warning(title,
                format('its key "%s" has gone, so each change has the whole view compared',
                       watched.key_name),
                'Run watch() again with the column''s new name.');
        ELSIF wanted_index IS NOT NULL AND watched.part NOT IN ('courses', 'offerings') THEN
            RETURN NEXT attendrix_impl.warning(title,
                'each look-up by id reads the whole table', format('Run %s.', wanted_index));
        END IF;
    END LOOP;

    RETURN QUERY
    SELECT finding.*
    FROM (
        SELECT part.name, string_agg(DISTINCT used.relation::text, ', ') AS tables
        FROM attendrix_impl.adapter_part AS part
        CROSS JOIN attendrix_impl.read_by(part.name) AS used
        WHERE part.name IN (SELECT followed.part FROM attendrix_impl.followed_view AS followed)
          AND attendrix_impl.is_own(part)
        GROUP BY part.name
        HAVING NOT bool_or(EXISTS (
            SELECT FROM attendrix_impl.followed_table AS listed
            JOIN attendrix_impl.followed_view AS followed ON followed.source = listed.arguments[1]
            WHERE listed.relation = used.relation AND followed.part = part.name))
    ) AS unwatched
    CROSS JOIN attendrix_impl.warning('view ' || unwatched.name,
        'no table of it is watched, so its changes wait for the sweep: ' || unwatched.tables,
        format('Run SELECT attendrix.watch(TABLE, %L, ID_COLUMN).', unwatched.name)) AS finding
    ORDER BY unwatched.name;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_75_watches IS
    'Whether a team''s own views have watched tables, and those can be read quickly.';
