-- What we write to the app waits here for the source worker, through any outage.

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

CREATE FUNCTION attendrix_impl.due_writes() RETURNS jsonb
STABLE RETURN (
    SELECT jsonb_agg(due ORDER BY id)
    FROM (
        SELECT id, part, arguments FROM attendrix_impl.source_write AS waiting
        WHERE due_at <= now() AND id = (
            SELECT min(id) FROM attendrix_impl.source_write
            WHERE subject = waiting.subject AND due_at IS NOT NULL)
          AND part IN (SELECT unnest(writable_parts) FROM attendrix_impl.source)
        ORDER BY id
        -- Each takes a subtransaction at the source, and Postgres keeps 64 in memory.
        LIMIT 50
    ) AS due
);
COMMENT ON FUNCTION attendrix_impl.due_writes IS
    'A batch of writes, with at most one about each subject; NULL if none is due.';

CREATE FUNCTION attendrix_impl.settle_writes(sent bigint[], failures jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_refusals constant integer := 10;
BEGIN
    WITH failed AS (
        UPDATE attendrix_impl.source_write AS waiting
        SET due_at = clock_timestamp() + attendrix_impl.setting('poll_interval')
                * CASE WHEN code = '55P03' THEN 1 ELSE 60 END,
            -- A lock or a full disk will pass. What the app's table refuses may not.
            refusals = refusals + (left(code, 2) NOT IN ('25', '40', '53', '55'))::integer,
            last_error = CASE WHEN code <> '55P03' THEN left(message, 500) END
        FROM jsonb_to_recordset(failures) AS failure (id bigint, code text, message text)
        WHERE waiting.id = failure.id
        RETURNING waiting.id
    )
    DELETE FROM attendrix_impl.source_write WHERE id = ANY (sent) AND id NOT IN (TABLE failed);

    WITH given_up AS (
        UPDATE attendrix_impl.source_write SET due_at = NULL
        WHERE id = ANY (sent) AND refusals >= most_refusals AND due_at IS NOT NULL
        RETURNING *
    )
    INSERT INTO attendrix_impl.dead_letter (queue, write_id, user_id, reason, attempts)
    SELECT CASE part WHEN 'store_picture' THEN 'scheduled_job_queue' ELSE 'gcal_sync_queue' END,
           id, attendrix_impl.as_uuid(subject),
           format('the source refused %s(): %s', part, last_error), refusals
    FROM given_up;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_writes IS
    'Forgets the writes that were made, and has the others tried again or made dead letters.';
