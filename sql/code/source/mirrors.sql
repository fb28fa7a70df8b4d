-- The mirrors: tables with the source's names, only the columns that we read, and no constraint but
-- the key by which a change finds its row.

CREATE FUNCTION attendrix_impl.mirror_name(mirror attendrix_impl.mirror) RETURNS text
STABLE RETURN format('%I.%I', (mirror).schema_name, (mirror).table_name);
COMMENT ON FUNCTION attendrix_impl.mirror_name IS 'A mirror''s name, for a statement.';

CREATE FUNCTION attendrix_impl.is_mirror(relation regclass) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.mirror
    WHERE to_regclass(attendrix_impl.mirror_name(mirror)) = relation
);
COMMENT ON FUNCTION attendrix_impl.is_mirror IS 'Whether follow() made this table.';

CREATE FUNCTION attendrix_impl.planned_mirrors(survey jsonb) RETURNS attendrix_impl.mirror[]
STABLE RETURN ARRAY(
    SELECT ROW(schema_name, table_name, columns, types, key, is_whole)::attendrix_impl.mirror
    FROM attendrix_impl.surveyed(survey)
    WHERE kind IS NOT NULL AND schema_name <> 'attendrix_source'
    ORDER BY schema_name, table_name
) || ROW('attendrix_source', 'outbox', '{arguments,call,id,made_at}',
         '{jsonb,text,uuid,timestamptz}', '{id}', false)::attendrix_impl.mirror;
COMMENT ON FUNCTION attendrix_impl.planned_mirrors IS
    'The mirrors for what a survey found, and one for the outbox.';

CREATE FUNCTION attendrix_impl.name_list(names text[]) RETURNS text
IMMUTABLE RETURN (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) AS name);
COMMENT ON FUNCTION attendrix_impl.name_list IS 'Names of columns, for a statement.';

CREATE FUNCTION attendrix_impl.note_call() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'note_call_wrapper';
COMMENT ON FUNCTION attendrix_impl.note_call IS 'Wakes the source worker at commit.';

CREATE FUNCTION attendrix_impl.add_mirror_columns(planned attendrix_impl.mirror) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s %s', attendrix_impl.mirror_name(planned), (
        SELECT string_agg(format('ADD COLUMN IF NOT EXISTS %I pg_catalog.%I', name, type), ', ')
        FROM unnest(planned.columns, planned.types) AS field (name, type)));
    INSERT INTO attendrix_impl.mirror SELECT planned.*
    ON CONFLICT (schema_name, table_name) DO UPDATE
    SET columns = excluded.columns, types = excluded.types;
END $$;
COMMENT ON FUNCTION attendrix_impl.add_mirror_columns IS
    'Gives a mirror the columns that it lacks.';

CREATE FUNCTION attendrix_impl.create_mirror(planned attendrix_impl.mirror, indexes jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    name text := attendrix_impl.mirror_name(planned);
    index jsonb;
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', planned.schema_name);
    EXECUTE format('CREATE TABLE %s ()', name);
    EXECUTE format('COMMENT ON TABLE %s IS %L', name, 'A mirror. Edit it at the source.');
    PERFORM attendrix_impl.add_mirror_columns(planned);
    EXECUTE format('ALTER TABLE %s %s', name, coalesce(
        'ADD PRIMARY KEY (' || attendrix_impl.name_list(planned.key) || ')',
        'REPLICA IDENTITY FULL'));
    -- The source's plain indexes, but never unique: the source has seen to that.
    FOR index IN SELECT jsonb_array_elements(indexes) LOOP
        EXECUTE format('CREATE INDEX ON %s (%s)', name,
                       attendrix_impl.name_list(ARRAY(SELECT jsonb_array_elements_text(index))));
    END LOOP;
    IF planned.schema_name = 'attendrix_source' THEN
        EXECUTE format(
            'CREATE INDEX ON %1$s (made_at);'
            'CREATE TRIGGER note_call AFTER INSERT ON %1$s FOR EACH ROW '
            'EXECUTE FUNCTION attendrix_impl.note_call();'
            'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER note_call', name);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_mirror IS 'Makes an empty mirror.';

CREATE FUNCTION attendrix_impl.unfit_mirrors(plan attendrix_impl.mirror[])
RETURNS SETOF attendrix_impl.mirror
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.mirror
    WHERE mirror <> ALL (plan) OR to_regclass(attendrix_impl.mirror_name(mirror)) IS NULL;
END;
COMMENT ON FUNCTION attendrix_impl.unfit_mirrors IS 'The mirrors that are not as planned.';

CREATE FUNCTION attendrix_impl.shape_mirrors(plan attendrix_impl.mirror[], survey jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    unfit attendrix_impl.mirror;
BEGIN
    FOR unfit IN SELECT * FROM attendrix_impl.unfit_mirrors(plan) LOOP
        EXECUTE format('DROP TABLE IF EXISTS %s', attendrix_impl.mirror_name(unfit));
        DELETE FROM attendrix_impl.mirror WHERE mirror = unfit;
    END LOOP;
    PERFORM attendrix_impl.create_mirror(planned, (
        SELECT indexes FROM attendrix_impl.surveyed(survey) AS surveyed
        WHERE (surveyed.schema_name, surveyed.table_name)
            = (planned.schema_name, planned.table_name)
          AND surveyed.schema_name <> 'attendrix_source'))
    FROM unnest(plan) AS planned
    WHERE planned <> ALL (ARRAY(SELECT mirror FROM attendrix_impl.mirror));
END $$;
COMMENT ON FUNCTION attendrix_impl.shape_mirrors IS
    'Drops the mirrors that are not as planned, and makes those that are absent.';

CREATE FUNCTION attendrix_impl.all_mirrors() RETURNS text
STABLE RETURN (
    SELECT string_agg(attendrix_impl.mirror_name(mirror), ', ') FROM attendrix_impl.mirror
);
COMMENT ON FUNCTION attendrix_impl.all_mirrors IS 'The names of all mirrors, for a statement.';
