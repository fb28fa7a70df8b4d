-- How a companion's writes to the app are made at the source. They wait as jobs.

CREATE FUNCTION attendrix_impl.writer_statement() RETURNS text
IMMUTABLE RETURN
$sql$CREATE OR REPLACE FUNCTION attendrix_source.write(writes jsonb) RETURNS jsonb
-- It holds some of the app's rows, so it waits for no other.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    next record;
    failures jsonb := '[]';
BEGIN
    -- At the commit, one write's fault would fail them all.
    SET CONSTRAINTS ALL IMMEDIATE;
    FOR next IN
        SELECT * FROM jsonb_to_recordset(writes) AS listed (id bigint, part text, arguments text[])
    LOOP
        BEGIN
            EXECUTE format('SELECT attendrix_source.%I(%s)', next.part, (
                SELECT string_agg(quote_nullable(argument), ', ')
                FROM unnest(next.arguments) AS argument));
        EXCEPTION WHEN OTHERS THEN
            failures := failures
                || jsonb_build_object('id', next.id, 'code', SQLSTATE, 'message', SQLERRM);
        END;
    END LOOP;
    RETURN failures;
END $$$sql$;
COMMENT ON FUNCTION attendrix_impl.writer_statement IS
    'Makes the function at the source that makes a batch of writes, and returns those that failed.';
