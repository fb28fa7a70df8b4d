-- Attaching the adapter and the triggers to the app's tables, and taking them off again.

CREATE TABLE attendrix_impl.attachment (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    app_schema text NOT NULL
);
COMMENT ON TABLE attendrix_impl.attachment IS 'The schema that holds the app''s tables.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attachment', '');

CREATE TABLE attendrix_impl.attached_part (
    name text PRIMARY KEY,
    -- What setup() ran, and how Postgres then printed the object. A different print is a team's own version.
    source text NOT NULL,
    printed text NOT NULL,
    -- A team's view, kept by detach() for the next setup().
    saved text
);
COMMENT ON TABLE attendrix_impl.attached_part IS 'The parts of attendrix_app as setup() made them.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attached_part', '');

CREATE FUNCTION attendrix_impl.app_relation(table_name text) RETURNS regclass
STABLE RETURN (SELECT to_regclass(format('%I.%I', a.app_schema, table_name)) FROM attendrix_impl.attachment a);
COMMENT ON FUNCTION attendrix_impl.app_relation IS 'One of the app''s tables; NULL if it is missing.';

CREATE FUNCTION attendrix_impl.printed_part(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN part.signature IS NULL THEN pg_get_viewdef(to_regclass('attendrix_app.' || part.name))
                ELSE (SELECT prosrc FROM pg_proc WHERE pronamespace = to_regnamespace('attendrix_app') AND proname = part.name LIMIT 1) END
$$;
COMMENT ON FUNCTION attendrix_impl.printed_part IS 'A part of the adapter as Postgres prints it; NULL if it is absent.';

CREATE FUNCTION attendrix_impl.part_source(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := part.definition;
    t record;
BEGIN
    FOR t IN SELECT *, attendrix_impl.app_relation(name) AS relation FROM attendrix_impl.app_table WHERE strpos(part.definition, '{' || name || '}') > 0 LOOP
        IF t.relation IS NULL AND t.required THEN
            RAISE undefined_table USING MESSAGE = format('the app''s table "%s" is not in schema "%s"', t.name, (SELECT app_schema FROM attendrix_impl.attachment)),
                HINT = 'Create the app''s tables first, or name their schema: SELECT attendrix.setup(''my_schema'').';
        ELSIF t.relation IS NULL AND part.signature IS NOT NULL THEN
            RETURN 'BEGIN END';
        END IF;
        source := replace(source, '{' || t.name || '}', coalesce(
            t.relation::text, format('(SELECT %s WHERE false)', regexp_replace(t.columns, '(\w+) (\w+)', 'NULL::\2 AS \1', 'g'))));
    END LOOP;
    RETURN source;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_source IS 'A stock part of the adapter for the tables that exist now.';

CREATE FUNCTION attendrix_impl.attach_part(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    printed text := attendrix_impl.printed_part(part);
    known attendrix_impl.attached_part;
    source text;
BEGIN
    SELECT * INTO known FROM attendrix_impl.attached_part WHERE name = part.name;
    IF printed IS NOT NULL AND printed IS DISTINCT FROM known.printed THEN
        UPDATE attendrix_impl.attached_part SET saved = NULL WHERE name = part.name AND saved IS NOT NULL;
        RETURN known.saved IS NOT NULL;
    END IF;
    source := coalesce(known.saved, attendrix_impl.part_source(part));
    IF printed IS NOT NULL AND source = known.source THEN
        RETURN false;
    ELSIF part.signature IS NULL THEN
        EXECUTE format('CREATE OR REPLACE VIEW attendrix_app.%I AS %s', part.name, source);
        EXECUTE format('COMMENT ON VIEW attendrix_app.%I IS %L', part.name, part.about);
    ELSE
        EXECUTE format('CREATE OR REPLACE FUNCTION attendrix_app.%I%s RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L',
                       part.name, part.signature, source);
        EXECUTE format('COMMENT ON FUNCTION attendrix_app.%I IS %L', part.name, part.about);
    END IF;
    INSERT INTO attendrix_impl.attached_part VALUES (part.name, source, CASE WHEN known.saved IS NULL THEN attendrix_impl.printed_part(part) ELSE '' END)
    ON CONFLICT (name) DO UPDATE SET source = excluded.source, printed = excluded.printed, saved = NULL;
    RETURN true;
EXCEPTION WHEN undefined_column OR cannot_coerce OR undefined_function OR datatype_mismatch THEN
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('attendrix_app.%s does not fit the app''s tables: %s', part.name, SQLERRM),
        DETAIL = 'Its definition is: ' || source,
        HINT = 'Add the column, or create your own version with the same columns and run setup() again.';
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_part IS 'Creates a part of the adapter, or renews a stock one. A team''s own is left alone. True if it changed.';

CREATE VIEW attendrix_impl.wanted_trigger AS
SELECT t.table_name, r.oid::regclass AS relation, event, 'attendrix_' || lower(event) AS trigger_name, t.function_name, existing.tgenabled AS enabled
FROM attendrix_impl.app_trigger t CROSS JOIN unnest(t.events) event
JOIN pg_class r ON r.oid = attendrix_impl.app_relation(t.table_name) AND r.relkind IN ('r', 'p')
LEFT JOIN pg_trigger existing ON existing.tgrelid = r.oid AND existing.tgname = 'attendrix_' || lower(event);
COMMENT ON VIEW attendrix_impl.wanted_trigger IS 'The triggers that should exist; enabled is NULL for one that does not.';

CREATE FUNCTION attendrix_impl.attach() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed boolean;
    t record;
BEGIN
    IF to_regnamespace('attendrix_app') IS NULL THEN
        CREATE SCHEMA attendrix_app;
        COMMENT ON SCHEMA attendrix_app IS 'How attendrix sees the app''s tables. A team may replace any view or function here.';
    ELSIF NOT (SELECT r.rolsuper FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner WHERE n.nspname = 'attendrix_app') THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "attendrix_app" is owned by a role that is not a superuser',
            HINT = 'The ticks run its views with a superuser''s rights. Drop it, or check it and change its owner.';
    END IF;
    SELECT bool_or(attendrix_impl.attach_part(part)) INTO changed FROM attendrix_impl.adapter_part part;
    FOR t IN SELECT * FROM attendrix_impl.wanted_trigger WHERE enabled IS NULL LOOP
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s %s FOR EACH STATEMENT EXECUTE FUNCTION attendrix_impl.%I()',
            t.trigger_name, t.event, t.relation,
            CASE t.event WHEN 'INSERT' THEN 'REFERENCING NEW TABLE AS new_rows' WHEN 'DELETE' THEN 'REFERENCING OLD TABLE AS old_rows'
                         WHEN 'UPDATE' THEN 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows' END,
            t.function_name);
        changed := true;
    END LOOP;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach IS 'Creates the adapter and the triggers where they are absent. True if anything was.';

CREATE FUNCTION attendrix.detach() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    t record;
BEGIN
    PERFORM attendrix_impl.require_superuser('detach');
    FOR t IN SELECT g.tgname, g.tgrelid::regclass AS relation FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
             WHERE p.pronamespace = 'attendrix_impl'::regnamespace AND p.proname IN (SELECT function_name FROM attendrix_impl.app_trigger) LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', t.tgname, t.relation);
    END LOOP;
    INSERT INTO attendrix_impl.attached_part AS known
    SELECT part.name, '', '', printed FROM attendrix_impl.adapter_part part, attendrix_impl.printed_part(part) printed
    WHERE part.signature IS NULL AND printed IS NOT NULL
    ON CONFLICT (name) DO UPDATE SET saved = nullif(excluded.saved, known.printed);
    EXECUTE (SELECT 'DROP VIEW IF EXISTS ' || string_agg(format('attendrix_app.%I', name), ', ') FROM attendrix_impl.adapter_part WHERE signature IS NULL);
END $$;
COMMENT ON FUNCTION attendrix.detach IS 'Drops our views and triggers, for an app migration. setup() brings them back, a team''s own views too, and resyncs.';
