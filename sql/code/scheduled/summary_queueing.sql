-- Queueing a run once, and doing so by hand.

CREATE FUNCTION attendrix_impl.record_queued_run(run jsonb, zone text, run_revision integer)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix.summary_runs (
        organisation_id, period_type, period_key, period_start, period_end, time_zone,
        status, revision, idempotency_key
    )
    SELECT run ->> 'organisation_id', run ->> 'period_type',
           period.period_key, period.period_start, period.period_end, zone,
           'queued', run_revision, attendrix_impl.summary_idempotency_key(run, run_revision)
    FROM attendrix_impl.period_of(
        run ->> 'organisation_id', run ->> 'period_type', run ->> 'period_key', zone) AS period
    ON CONFLICT (organisation_id, period_type, period_key) DO UPDATE
    SET period_start = excluded.period_start,
        period_end = excluded.period_end,
        time_zone = excluded.time_zone,
        status = excluded.status,
        revision = excluded.revision,
        idempotency_key = excluded.idempotency_key,
        queued_at = excluded.queued_at,
        failed_attempts = 0,
        last_error = NULL,
        result = NULL,
        started_at = NULL,
        finished_at = NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_queued_run IS
    'Writes a run''s record as newly queued, over any earlier one.';

CREATE FUNCTION attendrix_impl.queue_summary(run jsonb, zone text, source text, force boolean)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    me text := 'backend:' || pg_backend_pid();
    earlier attendrix.summary_runs;
    revision integer;
    outcome text;
BEGIN
    IF NOT attendrix.acquire_run_lock(attendrix_impl.summary_lock(run), holder => me) THEN
        RETURN attendrix_impl.log_contention(run, source);
    END IF;
    earlier := attendrix_impl.recorded_run(run);
    revision := earlier.revision;
    IF earlier.status = 'success' AND NOT force THEN
        outcome := 'already_done';
    ELSIF (earlier.status IN ('queued', 'running')) IS TRUE AND attendrix_impl.is_run_queued(run)
    THEN
        outcome := 'already_queued';
    ELSE
        outcome := 'queued';
        revision := coalesce(earlier.revision + force::integer, 1);
        -- One idempotency key always goes with the same bounds, even if the zone has changed since.
        zone := CASE WHEN revision = earlier.revision THEN earlier.time_zone ELSE zone END;
        PERFORM attendrix_impl.record_queued_run(run, zone, revision);
        PERFORM attendrix_impl.enqueue('scheduled_job_queue', run);
    END IF;
    PERFORM attendrix.release_run_lock(attendrix_impl.summary_lock(run), me);
    RETURN attendrix_impl.log_summary(run, source, outcome, jsonb_build_object(
        'revision', revision,
        'forced', nullif(force, false),
        'previous_status', earlier.status,
        'session_user', session_user));
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_summary IS
    'Queues a run under its lock, unless it is done or queued. Never waits. Returns the outcome.';

CREATE FUNCTION attendrix.execute_summary_job(
    period_type text,
    organisation_ids text[] DEFAULT NULL,
    period text DEFAULT NULL,
    force boolean DEFAULT false
) RETURNS TABLE (organisation_id text, period_key text, outcome text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := attendrix_impl.checked_period_type(period_type);
    organisation record;
    ends_at timestamptz;
    run jsonb;
BEGIN
    PERFORM attendrix_impl.require('period_type', kind IS NOT NULL);
    -- A bad period is an error even where there is no organisation.
    PERFORM attendrix_impl.period_of(NULL, kind, period, 'UTC');
    FOR organisation IN SELECT * FROM attendrix_impl.organisations(organisation_ids) LOOP
        organisation_id := organisation.organisation_id;
        SELECT chosen.period_key, chosen.period_end INTO period_key, ends_at
        FROM attendrix_impl.period_of(organisation_id, kind, coalesce(period, (
            SELECT ended.period_key FROM attendrix_impl.last_period(
                organisation_id, kind, now(), organisation.time_zone) AS ended
        )), organisation.time_zone) AS chosen;
        IF ends_at > now() THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('period %s has not ended for organisation "%s"',
                                 period_key, organisation_id),
                DETAIL = format('It ends at %s.', ends_at);
        END IF;
        run := attendrix_impl.summary_message(organisation_id, kind, period_key);
        IF period_key IS NULL THEN
            outcome := 'no_such_semester';
        ELSIF organisation.enabled_since IS NULL THEN
            outcome := attendrix_impl.log_summary(run, 'manual', 'flag_off');
        ELSE
            outcome := attendrix_impl.queue_summary(
                run, organisation.time_zone, 'manual', force IS TRUE);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.execute_summary_job IS
    'Queues the last ended period, or a named one such as 2026-Q4, for these organisations or all. '
    'force repeats a finished run. Returns each one''s outcome.';
