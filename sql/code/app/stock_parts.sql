-- A part of the adapter is a view or a function of attendrix_app. This is how a stock one is fitted
-- to the app's tables, and what any version of a view has to provide.

CREATE FUNCTION attendrix_impl.app_relation(table_name text) RETURNS regclass
STABLE RETURN (
    SELECT to_regclass(format('%I.%I', app_schema, table_name)) FROM attendrix_impl.attachment
);
COMMENT ON FUNCTION attendrix_impl.app_relation IS
    'One of the app''s tables; NULL if it is missing.';

CREATE FUNCTION attendrix_impl.empty_relation(columns text) RETURNS text
STABLE RETURN format(
    -- Without the OFFSET, PostgreSQL 16 cannot plan some outer joins of these.
    '(SELECT %s WHERE false OFFSET 0)',
    regexp_replace(columns, '(\w+) (\w+)', 'NULL::\2 AS \1', 'g')
);
COMMENT ON FUNCTION attendrix_impl.empty_relation IS 'A subquery with these columns and no rows.';

CREATE FUNCTION attendrix_impl.idle_body() RETURNS text
IMMUTABLE RETURN 'BEGIN END';
COMMENT ON FUNCTION attendrix_impl.idle_body IS
    'The body of a stock function whose table is missing.';

CREATE FUNCTION attendrix_impl.stays_idle(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN part.name = 'edit_classes' AND (attendrix_impl.is_following() OR EXISTS (
        SELECT FROM attendrix_impl.adapter_part AS view
        WHERE view.name = 'classes' AND attendrix_impl.is_own(view)));
END $$;
COMMENT ON FUNCTION attendrix_impl.stays_idle IS
    'Whether a stock function must leave its table alone. A mirror is never edited, and a table '
    'behind a team''s own view may have any shape.';

CREATE FUNCTION attendrix_impl.part_source(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := part.definition;
    used attendrix_impl.app_table;
    relation regclass;
BEGIN
    IF attendrix_impl.stays_idle(part) THEN
        RETURN attendrix_impl.idle_body();
    END IF;
    FOR used IN
        SELECT * FROM attendrix_impl.app_table WHERE strpos(part.definition, '{' || name || '}') > 0
    LOOP
        relation := attendrix_impl.app_relation(used.name);
        -- A team whose table has another name replaces these two views, and need know no other.
        IF relation IS NULL AND used.required AND part.name IN ('students', 'classes') THEN
            RAISE undefined_table USING
                MESSAGE = format('the app''s table "%s" is not in schema "%s"',
                                 used.name, (SELECT app_schema FROM attendrix_impl.attachment)),
                HINT = 'Create the app''s tables first, or name their schema: '
                       'SELECT attendrix.setup(''my_schema'').';
        ELSIF relation IS NULL AND part.signature IS NOT NULL THEN
            RETURN attendrix_impl.idle_body();
        END IF;
        source := replace(source, '{' || used.name || '}',
                          coalesce(relation::text, attendrix_impl.empty_relation(used.columns)));
    END LOOP;
    RETURN source;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_source IS
    'A stock part of the adapter for the tables that exist now.';

CREATE FUNCTION attendrix_impl.part_shape(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape text := part.definition;
    used attendrix_impl.app_table;
BEGIN
    FOR used IN SELECT * FROM attendrix_impl.app_table LOOP
        shape := replace(
            shape, '{' || used.name || '}', attendrix_impl.empty_relation(used.columns));
    END LOOP;
    RETURN shape;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_shape IS
    'A stock view over no table at all: only its columns and their types are left.';

CREATE FUNCTION attendrix_impl.is_optional(part attendrix_impl.adapter_part) RETURNS boolean
IMMUTABLE RETURN (part).name IN (
    'earlier_classes', 'early_tasks', 'department_admins', 'email_addresses', 'semesters',
    'holidays');
COMMENT ON FUNCTION attendrix_impl.is_optional IS
    'Whether a view reads columns that 0.1.0 did not ask for. It is empty where it does not fit.';

CREATE FUNCTION attendrix_impl.view_fault(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    shape text := attendrix_impl.part_shape(part);
    columns text;
BEGIN
    IF part.signature IS NOT NULL THEN
        RETURN NULL;
    END IF;
    EXECUTE format($query$
        SELECT string_agg(quote_ident(field.name), ', ')
        FROM (SELECT shape.* FROM (SELECT) AS one_row LEFT JOIN (%s) AS shape ON false) AS blank
        CROSS JOIN json_object_keys(to_json(blank)) AS field (name)
    $query$, shape) INTO columns;
    -- The union fails for a column that is missing or of another type, and row security fails even
    -- with no row read.
    EXECUTE format(
        'SELECT %s FROM attendrix_app.%I UNION ALL (%s) LIMIT 0', columns, part.name, shape);
    RETURN NULL;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RETURN format('attendrix_app.%s cannot be read: %s', part.name, SQLERRM);
END $$;
COMMENT ON FUNCTION attendrix_impl.view_fault IS
    'Why a view of the adapter cannot serve in place of the stock one, or NULL.';
