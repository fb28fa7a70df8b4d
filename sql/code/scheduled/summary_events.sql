-- The log of the summary scheduler's outcomes.

CREATE FUNCTION attendrix_impl.log_summary(
    run jsonb, source text, outcome text, metadata jsonb DEFAULT '{}'
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event attendrix.summary_events;
BEGIN
    INSERT INTO attendrix.summary_events
        (organisation_id, period_type, period_key, source, outcome, metadata)
    VALUES (run ->> 'organisation_id', run ->> 'period_type', run ->> 'period_key',
            source, outcome, jsonb_strip_nulls(metadata))
    RETURNING * INTO event;
    RAISE LOG 'attendrix summary %', row_to_json(event);
    RETURN outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_summary IS
    'Records an outcome as a row and as a line in the server log, and returns it.';

CREATE FUNCTION attendrix_impl.log_contention(run jsonb, source text) RETURNS text
RETURN attendrix_impl.log_summary(run, source, 'lock_contention', jsonb_build_object(
    'job_id', attendrix_impl.summary_lock(run),
    'holder', attendrix_impl.summary_lock_holder(run)
));
COMMENT ON FUNCTION attendrix_impl.log_contention IS
    'Records that a run''s lock is held, and by whom if that is committed.';

CREATE FUNCTION attendrix_impl.last_worker_outcome(recorded attendrix.summary_runs) RETURNS text
STABLE RETURN (
    SELECT event.outcome FROM attendrix.summary_events AS event
    WHERE event.at >= (recorded).queued_at
      AND event.source = 'worker'
      AND event.organisation_id = (recorded).organisation_id
      AND event.period_key = (recorded).period_key
    ORDER BY event.at DESC
    LIMIT 1
);
COMMENT ON FUNCTION attendrix_impl.last_worker_outcome IS
    'What the worker last logged of a run since it was queued, or NULL.';

CREATE FUNCTION attendrix_impl.prune_summaries(before timestamptz, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pruned bigint;
BEGIN
    DELETE FROM attendrix.summary_events WHERE event_id = ANY (ARRAY(
        SELECT event_id FROM attendrix.summary_events
        WHERE at < before
          -- The tick would log these again while their period is the last.
          AND (outcome <> 'flag_off' OR source <> 'schedule' OR at < now() - interval '1 year')
        ORDER BY at
        LIMIT most
    ));
    GET DIAGNOSTICS pruned = ROW_COUNT;
    RETURN pruned;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_summaries IS
    'Deletes at most this many old events, and returns how many. Runs and summaries stay.';
