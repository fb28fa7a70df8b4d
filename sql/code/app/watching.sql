-- Triggers on a team's own tables.

CREATE FUNCTION attendrix.watch(relation regclass, view_name text, key_column text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target record;
BEGIN
    PERFORM attendrix_impl.require_superuser('watch'),
            attendrix_impl.require('relation', relation IS NOT NULL),
            attendrix_impl.require('view_name', view_name <> '');
    SELECT nspname, relname, relkind, relpersistence INTO target
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = relation;

    IF NOT FOUND OR target.relkind NOT IN ('r', 'p') OR target.relpersistence = 't'
       OR target.nspname IN ('attendrix', 'attendrix_impl')
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table of the app''s', relation),
            HINT = 'Name the table that the view reads first, and the view second.';
    ELSIF view_name NOT IN (SELECT part FROM attendrix_impl.followed_view) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a view whose changes attendrix follows', view_name),
            HINT = format('Those are: %s. The others are read when they are needed.', (
                SELECT string_agg(DISTINCT part, ', ') FROM attendrix_impl.followed_view));
    ELSIF key_column NOT IN (SELECT name FROM attendrix_impl.columns_of(relation)) THEN
        RAISE undefined_column
        USING MESSAGE = format('%s has no column "%s"', relation, key_column);
    END IF;

    INSERT INTO attendrix_impl.watched_table (schema_name, table_name, part, key_name)
    VALUES (target.nspname, target.relname, view_name, key_column)
    ON CONFLICT (schema_name, table_name, part) DO UPDATE SET key_name = excluded.key_name;
    IF attendrix_impl.renew_triggers() THEN
        -- It may have changed since the last sweep.
        PERFORM attendrix_impl.request_scan(source) FROM attendrix_impl.followed_view
        WHERE part = view_name AND 'UPDATE' = ANY (events);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.watch IS
    'Has changes to a table of your own followed at once. view_name is the view of attendrix_app '
    'that reads it. key_column holds that view''s id; without one, each change has the whole view '
    'compared. Safe to repeat.';

CREATE FUNCTION attendrix.unwatch(relation text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- By name, since the table may be gone.
    names text[] := parse_ident(relation);
    was_watched boolean;
BEGIN
    PERFORM attendrix_impl.require_superuser('unwatch'),
            attendrix_impl.require('relation', relation IS NOT NULL);
    DELETE FROM attendrix_impl.watched_table
    WHERE names IN (ARRAY[table_name], ARRAY[schema_name, table_name]);
    was_watched := FOUND;
    PERFORM attendrix_impl.renew_triggers();
    RETURN was_watched;
END $$;
COMMENT ON FUNCTION attendrix.unwatch IS
    'Undoes watch() for a table, which need not exist any more. A name without a schema means any '
    'schema. False if it was not watched.';

CREATE FUNCTION attendrix_impl.renew_triggers() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Takes turns with setup(), which makes the triggers if the adapter is not attached now.
    PERFORM FROM attendrix_impl.attachment FOR UPDATE;
    IF NOT FOUND OR NOT attendrix_impl.is_attached() THEN
        RETURN false;
    END IF;
    RETURN attendrix_impl.attach_triggers();
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_triggers IS
    'attach_triggers(), once setup() has run. True if a trigger was created or replaced.';
