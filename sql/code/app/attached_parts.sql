-- Telling a stock part from a team's own. A part is stock while Postgres prints it as it did when
-- setup() made it, whichever release that was, or while only a rename has changed that print.

CREATE FUNCTION attendrix_impl.adapter_function(name text) RETURNS regprocedure
STABLE RETURN (
    SELECT min(routine.oid)::regprocedure
    FROM pg_catalog.pg_proc AS routine
    WHERE routine.pronamespace = to_regnamespace('attendrix_app')
      AND routine.proname = adapter_function.name::name
);
COMMENT ON FUNCTION attendrix_impl.adapter_function IS
    'The function of attendrix_app with this name, whatever its arguments; NULL if it is absent.';

CREATE FUNCTION attendrix_impl.printed_part(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine oid;
BEGIN
    IF part.signature IS NULL THEN
        RETURN pg_get_viewdef(to_regclass('attendrix_app.' || part.name));
    END IF;
    routine := attendrix_impl.adapter_function(part.name);
    RETURN (SELECT prosrc FROM pg_proc WHERE oid = routine);
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_part IS
    'A part of the adapter as Postgres prints it; NULL if it is absent.';

CREATE FUNCTION attendrix_impl.view_tree(name text) RETURNS text
STABLE RETURN (
    SELECT md5(ev_action::text) FROM pg_catalog.pg_rewrite
    WHERE ev_class = to_regclass('attendrix_app.' || name) AND rulename = '_RETURN'
);
COMMENT ON FUNCTION attendrix_impl.view_tree IS
    'A hash of a view as Postgres stores it, which names tables and columns by number.';

CREATE FUNCTION attendrix_impl.part_is_idle(name text) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.adapter_part AS part
    WHERE part.name = part_is_idle.name
      AND attendrix_impl.printed_part(part) = attendrix_impl.idle_body()
);
COMMENT ON FUNCTION attendrix_impl.part_is_idle IS
    'Whether a function of the adapter does nothing, because its table is missing.';

CREATE FUNCTION attendrix_impl.is_own(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text := attendrix_impl.printed_part(part);
    known attendrix_impl.attached_part;
BEGIN
    SELECT * INTO known FROM attendrix_impl.attached_part WHERE name = part.name;
    IF print IS NULL THEN
        RETURN known.saved IS NOT NULL;
    END IF;
    RETURN print IS DISTINCT FROM known.printed
       AND (known.tree = attendrix_impl.view_tree(part.name)) IS NOT TRUE;
END $$;
COMMENT ON FUNCTION attendrix_impl.is_own IS
    'Whether a team has replaced this part of the adapter.';

CREATE FUNCTION attendrix_impl.record_part(part_name text, made_from text, print text) RETURNS void
BEGIN ATOMIC
    INSERT INTO attendrix_impl.attached_part (name, source, printed, tree)
    VALUES (part_name, made_from, print,
            CASE WHEN print <> '' THEN attendrix_impl.view_tree(part_name) END)
    ON CONFLICT (name) DO UPDATE
    SET source = excluded.source, printed = excluded.printed, tree = excluded.tree, saved = NULL;
END;
COMMENT ON FUNCTION attendrix_impl.record_part IS
    'Notes what a part was made from, and how Postgres prints it.';

CREATE FUNCTION attendrix_impl.printed_query(query text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text;
BEGIN
    EXECUTE 'CREATE VIEW attendrix_impl.specimen AS ' || query;
    print := pg_get_viewdef(to_regclass('attendrix_impl.specimen'));
    DROP VIEW attendrix_impl.specimen;
    RETURN print;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_query IS
    'How Postgres would print a view of this query; NULL if it does not fit the app''s tables.';

CREATE FUNCTION attendrix_impl.printed_stock(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF part.signature IS NULL THEN
        RETURN attendrix_impl.printed_query(attendrix_impl.part_source(part));
    END IF;
    RETURN attendrix_impl.part_source(part);
EXCEPTION WHEN undefined_table THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_stock IS
    'How Postgres would print the stock part; NULL if that does not fit the app''s tables.';

CREATE FUNCTION attendrix_impl.recognise_part(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text := attendrix_impl.printed_part(part);
    earlier_print text := (
        SELECT nullif(printed, '') FROM attendrix_impl.attached_part WHERE name = part.name
    );
BEGIN
    IF print IS NULL OR print = earlier_print THEN
        RETURN false;
    END IF;
    -- One that DROP EXTENSION left behind, or whose tables have moved to another schema.
    IF print = attendrix_impl.printed_stock(part) THEN
        PERFORM attendrix_impl.record_part(part.name, attendrix_impl.part_source(part), print);
        RETURN true;
    END IF;
    -- A restore makes a view from its print, which may then be printed in another way.
    IF part.signature IS NULL THEN
        IF print = attendrix_impl.printed_query(earlier_print) THEN
            UPDATE attendrix_impl.attached_part SET printed = print WHERE name = part.name;
            RETURN true;
        END IF;
    END IF;
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.recognise_part IS
    'Fixes the record of a stock part that would pass for a team''s own. True if it did.';
