-- doctor(): everything that can silently stop the work, each with its fix.
--
-- It calls every function named attendrix_impl.check_NN_topic, in order. They are in doctor/.
-- Causes come before their effects, and the first also loads the library with its settings.

CREATE TYPE attendrix_impl.finding AS (name text, status text, detail text, hint text);
COMMENT ON TYPE attendrix_impl.finding IS 'A row of doctor().';

CREATE FUNCTION attendrix_impl.ok(name text, detail text) RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'ok', detail, NULL)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.ok IS 'A finding that needs nothing.';

CREATE FUNCTION attendrix_impl.warning(name text, detail text, hint text)
RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'warning', detail, hint)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.warning IS
    'A finding that is meant, will pass by itself, or concerns only a few.';

CREATE FUNCTION attendrix_impl.error(name text, detail text, hint text)
RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'error', detail, hint)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.error IS 'A finding that stops work until someone fixes it.';

CREATE FUNCTION attendrix.doctor() RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
DECLARE
    checker text;
    topic text;
    title text;
BEGIN
    FOR checker, topic IN
        SELECT proname, (regexp_match(proname, '^check_\d\d_(.*)'))[1] FROM pg_proc
        WHERE pronamespace = 'attendrix_impl'::regnamespace AND proname ~ '^check_\d\d_'
        ORDER BY proname
    LOOP
        -- The finding about the source has said that the app's rows are not all here yet.
        CONTINUE WHEN topic IN ('changes', 'students') AND attendrix_impl.is_copying();
        title := replace(topic, '_', ' ');
        BEGIN
            RETURN QUERY EXECUTE format('SELECT * FROM attendrix_impl.%I()', checker);
        EXCEPTION
            WHEN lock_not_available THEN
                RETURN QUERY SELECT * FROM attendrix_impl.warning(title,
                    'could not be examined, because a table is locked',
                    'The workers wait for that lock too. pg_locks and pg_stat_activity show who '
                    'holds it.');
            WHEN OTHERS THEN
                RETURN QUERY SELECT * FROM attendrix_impl.error(title,
                    'could not be examined: ' || SQLERRM,
                    'Fix the findings above first. Then check that the package is installed '
                    'whole, and run SELECT attendrix.setup().');
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.doctor IS
    'Examines everything that can silently stop the work. Each row is ok, a warning or an error, '
    'and its hint is the fix. It changes nothing.';
