-- What we write to the app waits here for the source worker, through any outage.

CREATE FUNCTION attendrix_impl.due_writes() RETURNS jsonb
STABLE RETURN (
    SELECT jsonb_agg(due ORDER BY id)
    FROM (
        SELECT id, part, arguments FROM attendrix_impl.source_write AS waiting
        WHERE due_at <= now() AND id = (
            SELECT min(id) FROM attendrix_impl.source_write WHERE subject = waiting.subject)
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
    given_up record;
BEGIN
    WITH failed AS (
        UPDATE attendrix_impl.source_write AS waiting
        SET due_at = clock_timestamp() + attendrix_impl.setting('poll_interval')
                * CASE WHEN code = '55P03' THEN 1 ELSE 60 END,
            -- A lock or a migration will pass. What the app's table refuses may not.
            refusals = refusals + (left(code, 2) IN ('22', '23', 'P0'))::integer,
            last_error = CASE WHEN code <> '55P03' THEN left(message, 500) END
        FROM jsonb_to_recordset(failures) AS failure (id bigint, code text, message text)
        WHERE waiting.id = failure.id
        RETURNING waiting.id
    )
    DELETE FROM attendrix_impl.source_write WHERE id = ANY (sent) AND id NOT IN (TABLE failed);

    FOR given_up IN
        DELETE FROM attendrix_impl.source_write
        WHERE id = ANY (sent) AND refusals >= most_refusals
        RETURNING part, subject, last_error
    LOOP
        RAISE WARNING 'attendrix gave up % for %, which the source refuses: %',
            given_up.part, given_up.subject, given_up.last_error;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_writes IS
    'Forgets the writes that were made, and has the others tried again.';
