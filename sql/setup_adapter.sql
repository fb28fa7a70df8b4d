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

CREATE FUNCTION attendrix_impl.is_own(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    printed text := attendrix_impl.printed_part(part);
    known attendrix_impl.attached_part := (SELECT a FROM attendrix_impl.attached_part a WHERE a.name = part.name);
BEGIN
    RETURN CASE WHEN printed IS NULL THEN known.saved IS NOT NULL ELSE printed IS DISTINCT FROM known.printed END;
END $$;
COMMENT ON FUNCTION attendrix_impl.is_own IS 'Whether a team has replaced this part of the adapter.';

CREATE FUNCTION attendrix_impl.empty_relation(columns text) RETURNS text
STABLE RETURN format('(SELECT %s WHERE false)', regexp_replace(columns, '(\w+) (\w+)', 'NULL::\2 AS \1', 'g'));
COMMENT ON FUNCTION attendrix_impl.empty_relation IS 'A subquery with these columns and no rows.';

CREATE FUNCTION attendrix_impl.view_fault(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    shape text := part.definition;
    t attendrix_impl.app_table;
    columns text;
BEGIN
    IF part.signature IS NOT NULL THEN
        RETURN NULL;
    END IF;
    FOR t IN SELECT * FROM attendrix_impl.app_table LOOP
        shape := replace(shape, '{' || t.name || '}', attendrix_impl.empty_relation(t.columns));
    END LOOP;
    EXECUTE format($q$SELECT string_agg(quote_ident(k.key), ', ') FROM (SELECT s.* FROM (SELECT) one LEFT JOIN (%s) s ON false) blank, json_object_keys(to_json(blank)) k (key)$q$, shape)
    INTO columns;
    -- The union fails for a column that is missing or of another type, and row security fails even with no row read.
    EXECUTE format('SELECT %s FROM attendrix_app.%I UNION ALL (%s) LIMIT 0', columns, part.name, shape);
    RETURN NULL;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RETURN format('attendrix_app.%s cannot be read: %s', part.name, SQLERRM);
END $$;
COMMENT ON FUNCTION attendrix_impl.view_fault IS 'Why a view of the adapter cannot serve in place of the stock one, or NULL.';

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
        source := replace(source, '{' || t.name || '}', coalesce(t.relation::text, attendrix_impl.empty_relation(t.columns)));
    END LOOP;
    RETURN source;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_source IS 'A stock part of the adapter for the tables that exist now.';

CREATE FUNCTION attendrix_impl.printed_stock(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    printed text;
BEGIN
    printed := attendrix_impl.part_source(part);
    IF part.signature IS NULL THEN
        EXECUTE 'CREATE VIEW attendrix_impl.specimen AS ' || printed;
        printed := pg_get_viewdef('attendrix_impl.specimen'::text::regclass);
        DROP VIEW attendrix_impl.specimen;
    END IF;
    RETURN printed;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_stock IS 'How Postgres would print the stock part; NULL if that does not fit the app''s tables.';

CREATE FUNCTION attendrix_impl.attach_part(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    printed text := attendrix_impl.printed_part(part);
    known attendrix_impl.attached_part;
    source text;
BEGIN
    SELECT * INTO known FROM attendrix_impl.attached_part WHERE name = part.name;
    -- A stock part may be one that DROP EXTENSION left behind, or that a newer Postgres prints in its own way.
    IF printed IS NOT NULL AND printed IS DISTINCT FROM known.printed AND printed = attendrix_impl.printed_stock(part) THEN
        known := NULL;
    ELSIF printed IS NOT NULL AND printed IS DISTINCT FROM known.printed THEN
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
        HINT = 'Add the column, or create your own version with the same columns and run setup() again. detach(keep_own_views => false) forgets an old version of yours.';
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_part IS 'Creates a part of the adapter, or renews a stock one. A team''s own is left alone. True if it changed.';

CREATE VIEW attendrix_impl.wanted_trigger AS
SELECT t.table_name, r.oid::regclass AS relation, event, 'attendrix_' || lower(event) AS trigger_name, t.function_name, existing.tgenabled AS enabled
FROM attendrix_impl.app_trigger t CROSS JOIN unnest(t.events) event
JOIN pg_class r ON r.oid = attendrix_impl.app_relation(t.table_name) AND r.relkind IN ('r', 'p')
LEFT JOIN pg_trigger existing ON existing.tgrelid = r.oid AND existing.tgname = 'attendrix_' || lower(event);
COMMENT ON VIEW attendrix_impl.wanted_trigger IS 'The triggers that should exist; enabled is NULL for one that does not.';

CREATE FUNCTION attendrix_impl.is_restoring() RETURNS boolean
STABLE RETURN to_regclass('attendrix_app.students') IS NOT NULL AND (NOT EXISTS (SELECT FROM attendrix_impl.attachment) OR EXISTS (
    SELECT FROM attendrix_impl.wanted_trigger WHERE table_name IN ('users', 'classes') GROUP BY table_name HAVING bool_and(enabled IS NULL)));
COMMENT ON FUNCTION attendrix_impl.is_restoring IS
    'Whether the adapter is there without its triggers. A restore makes them last, and until then any table may be empty while pg_cron already runs our jobs.';

CREATE FUNCTION attendrix_impl.attach_parts() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting attendrix_impl.adapter_part[] := ARRAY(SELECT p FROM attendrix_impl.adapter_part p ORDER BY p.name);
    part attendrix_impl.adapter_part;
    failures integer := 0;
    changed boolean := false;
    fault text;
BEGIN
    WHILE waiting <> '{}' LOOP
        part := waiting[1];
        waiting := waiting[2:];
        BEGIN
            -- Not in one OR, from which the planner would drop the call.
            IF attendrix_impl.attach_part(part) THEN
                changed := true;
            END IF;
            failures := 0;
        EXCEPTION WHEN undefined_table THEN
            -- A team's view may read another that is still to be made.
            failures := failures + 1;
            IF failures > cardinality(waiting) THEN
                RAISE;
            END IF;
            waiting := waiting || part;
        END;
    END LOOP;
    fault := (SELECT min(attendrix_impl.view_fault(p)) FROM attendrix_impl.adapter_part p);
    IF fault IS NOT NULL THEN
        RAISE invalid_object_definition USING MESSAGE = fault,
            HINT = 'Give the view its stock columns and an owner whom row security does not bind, or drop it to get the stock one.';
    END IF;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_parts IS 'attach_part for every part, and a check that each view can be read. True if any changed.';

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
    changed := attendrix_impl.attach_parts();
    PERFORM attendrix_impl.revoke_default_grants('attendrix_app') WHERE changed;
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

CREATE FUNCTION attendrix.detach(keep_own_views boolean DEFAULT true) RETURNS void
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
    UPDATE attendrix_impl.attached_part SET saved = NULL WHERE NOT keep_own_views;
    EXECUTE (SELECT 'DROP VIEW IF EXISTS ' || string_agg(format('attendrix_app.%I', name), ', ') FROM attendrix_impl.adapter_part WHERE signature IS NULL);
END $$;
COMMENT ON FUNCTION attendrix.detach IS 'Drops our views and triggers, for an app migration. setup() brings them back, a team''s own views too if kept, and resyncs.';
