-- The one way to the adapter's functions, which are all that we write to the app's tables.

CREATE FUNCTION attendrix_impl.may_write(part text) RETURNS boolean
STABLE RETURN NOT attendrix_impl.part_is_idle(part)
    AND NOT EXISTS (SELECT FROM attendrix_impl.source WHERE part <> ALL (writable_parts));
COMMENT ON FUNCTION attendrix_impl.may_write IS
    'Whether a function of the adapter has its table and, on a companion, its rights at the '
    'source.';

CREATE FUNCTION attendrix_impl.write_to_app(part text, subject text, VARIADIC arguments text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        EXECUTE format('SELECT attendrix_app.%I(%s)', part, (
            SELECT string_agg(quote_nullable(argument), ', ') FROM unnest(arguments) AS argument));
    ELSIF attendrix_impl.may_write(part) THEN
        INSERT INTO attendrix_impl.source_write (part, subject, arguments)
        VALUES (part, subject, arguments);
        PERFORM attendrix_impl.wake('source');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.write_to_app IS
    'Calls a function of the adapter or, on a companion, has its twin at the source called.';

CREATE FUNCTION attendrix_impl.twin_statements() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A mirror has its table's name, so a function that is written for one fits the other.
    RETURN ARRAY(
        SELECT rtrim(regexp_replace(pg_get_functiondef(routine), ' attendrix_app\.',
                                    ' attendrix_source.'), E'\n')
        FROM attendrix_impl.adapter_part AS part
        CROSS JOIN attendrix_impl.adapter_function(part.name) AS routine
        WHERE part.signature IS NOT NULL AND routine IS NOT NULL
        ORDER BY part.name
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.twin_statements IS
    'Makes the adapter''s functions, stock or a team''s own, at the source.';
