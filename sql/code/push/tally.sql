-- Counting outcomes and lateness, so that a scrape need not read the log.

CREATE FUNCTION attendrix_impl.lateness_bounds() RETURNS float8[]
IMMUTABLE RETURN '{1, 10, 60, 300, 3600, Infinity}'::float8[];
COMMENT ON FUNCTION attendrix_impl.lateness_bounds IS 'The buckets of lateness, in seconds.';

CREATE FUNCTION attendrix_impl.lateness(push attendrix.notification_log, at timestamptz)
RETURNS float8
IMMUTABLE RETURN greatest(0, date_part('epoch', at - CASE
    -- A reminder of a class that was added at short notice was due before it could be known.
    WHEN (push).subject IS NOT NULL THEN greatest((push).due_at, (push).created_at)
    ELSE (push).due_at
END));
COMMENT ON FUNCTION attendrix_impl.lateness IS 'For how many seconds a push has been due.';

CREATE FUNCTION attendrix_impl.fold_tally() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH repeated AS (
        SELECT unnest(array_agg(ctid)) AS place FROM attendrix_impl.tally
        GROUP BY provider, notification_type, outcome, late_within
        HAVING count(*) > 1
    ), taken AS (
        DELETE FROM attendrix_impl.tally WHERE ctid = ANY (ARRAY(SELECT place FROM repeated))
        RETURNING *
    )
    INSERT INTO attendrix_impl.tally (
        provider, notification_type, outcome, late_within, recipients, late_seconds)
    SELECT provider, notification_type, outcome, late_within, sum(recipients), sum(late_seconds)
    FROM taken
    GROUP BY provider, notification_type, outcome, late_within;
END $$;
COMMENT ON FUNCTION attendrix_impl.fold_tally IS 'Leaves one row for each thing that is counted.';
