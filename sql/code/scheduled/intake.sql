-- Each message of scheduled_job_queue becomes a job whose args it is.

CREATE FUNCTION attendrix_impl.queue_scheduled_job(body jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    of_kind text := CASE body ->> 'job'
        WHEN 'summary' THEN 'run_summary' WHEN 'email' THEN 'send_mail' ELSE 'fetch_picture'
    END;
    of_subject text := CASE body ->> 'job'
        WHEN 'summary' THEN attendrix_impl.summary_lock(body)
        ELSE concat_ws(':', body ->> 'user_id', body ->> 'period_key')
    END;
BEGIN
    -- So the ticks of an outage do not pile up.
    UPDATE attendrix_impl.job
    SET args = args || body,
        due_at = CASE WHEN claim IS NULL THEN least(due_at, now()) ELSE due_at END
    WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.job WHERE subject = of_subject AND kind = of_kind
        FOR UPDATE SKIP LOCKED));
    IF FOUND THEN
        PERFORM attendrix_impl.wake_for_job(of_kind);
    ELSE
        PERFORM attendrix_impl.add_job(of_kind, of_subject, body);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_scheduled_job IS
    'Adds the job that a message asks for or, if it is there, has it tried now.';

CREATE FUNCTION attendrix_impl.is_run_queued(run jsonb) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.jobs_of('run_summary', attendrix_impl.summary_lock(run))
) OR EXISTS (SELECT FROM attendrix_impl.messages('scheduled_job_queue') WHERE body @> run);
COMMENT ON FUNCTION attendrix_impl.is_run_queued IS 'Whether a run has its message, or its job.';
