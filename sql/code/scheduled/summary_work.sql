-- The job worker's side of a run: beginning it, and recording how it ended.
-- src/scheduled/summary.rs calls the generator in between.

CREATE FUNCTION attendrix_impl.generator_call(recorded attendrix.summary_runs) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    generator attendrix.summary_generator;
    request json := json_build_object(
        'organisation_id', recorded.organisation_id,
        'period_type', recorded.period_type,
        'period_key', recorded.period_key,
        'period_start', recorded.period_start,
        'period_end', recorded.period_end,
        'time_zone', recorded.time_zone,
        'revision', recorded.revision,
        'idempotency_key', recorded.idempotency_key
    );
BEGIN
    SELECT * INTO generator FROM attendrix.summary_generator;
    IF generator.url IS NOT NULL THEN
        RETURN json_build_object(
            'next', 'call_service',
            'url', generator.url,
            'idempotency_key', recorded.idempotency_key,
            'request', request);
    END IF;
    RETURN json_build_object(
        'next', 'call_function',
        'generator', json_build_object(
            'function', format('%I.%I', coalesce(generator.function_schema, 'attendrix'),
                                        coalesce(generator.function_name, 'attendance_summary')),
            'role', coalesce(generator.run_as, current_user)),
        'request', request);
END $$;
COMMENT ON FUNCTION attendrix_impl.generator_call IS
    'Which generator to call for a run, and with what.';

CREATE FUNCTION attendrix_impl.summary_wait(run jsonb, reason text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Noted ahead of the failure, which would otherwise log it as a new error.
    UPDATE attendrix.summary_runs AS waiting
    SET last_error = reason
    WHERE attendrix_impl.is_run(waiting, run) AND status <> 'success';
    RETURN json_build_object('next', 'wait', 'reason', reason);
END $$;
COMMENT ON FUNCTION attendrix_impl.summary_wait IS 'Tells the worker to wait, and why.';

CREATE FUNCTION attendrix_impl.await_summary_lock(run jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last_outcome text := attendrix_impl.last_worker_outcome(attendrix_impl.recorded_run(run));
BEGIN
    -- Once, however long the wait.
    IF last_outcome IS DISTINCT FROM 'lock_contention' THEN
        PERFORM attendrix_impl.log_contention(run, 'worker');
    END IF;
    RETURN attendrix_impl.summary_wait(run, 'the run lock is held by someone else');
END $$;
COMMENT ON FUNCTION attendrix_impl.await_summary_lock IS
    'Records that someone else holds a run''s lock, and tells the worker to wait.';

CREATE FUNCTION attendrix_impl.has_attendance_of(at timestamptz) RETURNS boolean
STABLE RETURN NOT EXISTS (
    SELECT FROM attendrix.mirrors
    WHERE (current_at > at) IS NOT TRUE AND at IS NOT NULL
      AND (fault IS NULL OR to_regclass(name) IN (
        SELECT relation
        FROM unnest('{absences,classes,students,enrolments}'::text[]) AS part,
             attendrix_impl.read_by(part)))
);
COMMENT ON FUNCTION attendrix_impl.has_attendance_of IS
    'Whether a companion''s mirrors hold all that a summary of that instant counts.';

CREATE FUNCTION attendrix_impl.reason_to_wait(run attendrix.summary_runs) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    students uuid[] := ARRAY(
        SELECT DISTINCT user_id FROM attendrix_impl.enrolment WHERE batch_id = run.organisation_id);
    absent uuid[] := attendrix_impl.absent_among(students);
BEGIN
    PERFORM attendrix_impl.note_missing(absent), attendrix_impl.refresh_attendance();
    RETURN CASE
        WHEN attendrix_impl.has_swapped_table()
            THEN 'a table has been swapped, and the sweep has yet to follow it'
        WHEN attendrix_impl.absences_may_return(students)
            THEN 'many students have just lost all their absences, which may be about to return'
        WHEN EXISTS (
            SELECT FROM attendrix_impl.waiting
            WHERE kind = 'class' AND state IN ('changed', 'vanished') AND least(
                (seen ->> 'starts_at')::timestamptz,
                (SELECT min(starts_at) FROM attendrix_impl.published
                 WHERE app_id = waiting.app_id AND NOT is_gone)) < run.period_end
        ) THEN 'changes to classes of its period wait; see attendrix.pending_changes'
        WHEN EXISTS (
            SELECT FROM attendrix_impl.waiting_seat, attendrix_impl.publishing
            WHERE since <= run.queued_at + interval '1 second' AND held_at IS NULL
        ) THEN 'changes to enrolments wait; see attendrix.pending_changes'
        WHEN absent <> '{}' AND (
            attendrix_impl.too_many_are_missing() OR attendrix_impl.count_students() = 0
            OR EXISTS (
                SELECT FROM attendrix_impl.missing_student
                WHERE user_id = ANY (absent)
                  AND since > now() - attendrix_impl.setting('erasure_delay'))
        ) THEN 'some of its students are missing from the app, and may be about to return'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.reason_to_wait IS
    'Why the app may be half way through an edit that a run would count, or NULL. A summary is '
    'made only once.';

CREATE FUNCTION attendrix_impl.begin_summary(claim uuid, run jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nothing_to_do constant json := json_build_object('next', 'nothing');
    is_locked boolean;
    recorded attendrix.summary_runs;
    reason text;
BEGIN
    IF attendrix_impl.is_following()
       AND NOT attendrix_impl.has_attendance_of((attendrix_impl.recorded_run(run)).queued_at)
    THEN
        PERFORM attendrix_impl.ask_for_look(with_slow => true);
        RETURN attendrix_impl.summary_wait(run, 'it waits for a look at the source');
    END IF;
    -- An enrolment may have been written, and the run queued, since this turn's publishing.
    PERFORM attendrix_impl.catch_up();
    is_locked := attendrix.acquire_run_lock(
        attendrix_impl.summary_lock(run),
        ceil(extract(epoch FROM attendrix_impl.setting('visibility_timeout')))::integer,
        attendrix_impl.holder(claim));
    recorded := attendrix_impl.recorded_run(run);

    IF recorded.status IS NULL THEN
        RETURN json_build_object(
            'next', 'give_up',
            'reason', 'no such summary run was queued; use attendrix.execute_summary_job()');
    ELSIF recorded.status = 'success' THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'already_done');
        RETURN nothing_to_do;
    ELSIF NOT is_locked THEN
        RETURN attendrix_impl.await_summary_lock(run);
    ELSIF NOT EXISTS (
        SELECT FROM attendrix_app.organisations WHERE organisation_id = recorded.organisation_id
    ) THEN
        RETURN json_build_object(
            'next', 'give_up',
            'reason', format('organisation "%s" no longer exists', recorded.organisation_id));
    ELSIF NOT EXISTS (
        SELECT FROM attendrix_impl.organisations(ARRAY[recorded.organisation_id])
        WHERE enabled_since IS NOT NULL
    ) THEN
        UPDATE attendrix.summary_runs AS cancelled
        SET status = 'cancelled', finished_at = clock_timestamp()
        WHERE attendrix_impl.is_run(cancelled, run);
        PERFORM attendrix_impl.log_summary(run, 'worker', 'flag_off');
        RETURN nothing_to_do;
    END IF;

    reason := attendrix_impl.reason_to_wait(recorded);
    IF reason IS NOT NULL THEN
        RETURN attendrix_impl.summary_wait(run, reason);
    END IF;
    UPDATE attendrix.summary_runs AS begun
    SET status = 'running', started_at = clock_timestamp(), finished_at = NULL
    WHERE attendrix_impl.is_run(begun, run);
    RETURN attendrix_impl.generator_call(recorded);
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_summary IS
    'Takes a claimed run''s lock and says which generator to call with what, or why not.';

CREATE FUNCTION attendrix_impl.pin_run_lock(claim uuid, run jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix.scheduler_locks
    WHERE job_id = attendrix_impl.summary_lock(run) AND holder = attendrix_impl.holder(claim)
    FOR UPDATE;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.pin_run_lock IS
    'Locks the row of a run''s lock, which then holds past its expiry. False if it is lost.';

CREATE FUNCTION attendrix_impl.finish_summary(run jsonb, returned jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    done attendrix.summary_runs;
BEGIN
    UPDATE attendrix.summary_runs AS recorded
    SET status = 'success',
        result = nullif(returned, 'null'),
        last_error = NULL,
        finished_at = clock_timestamp()
    WHERE attendrix_impl.is_run(recorded, run)
    RETURNING * INTO done;
    IF FOUND THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'success', jsonb_build_object(
            'revision', done.revision,
            'idempotency_key', done.idempotency_key,
            'period_start', done.period_start,
            'period_end', done.period_end,
            'time_zone', done.time_zone,
            'failed_attempts', done.failed_attempts,
            'duration_ms', round(1000 * extract(epoch FROM done.finished_at - done.started_at))));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_summary IS 'Records a run''s success.';

CREATE FUNCTION attendrix_impl.note_summary_failure(
    run jsonb, attempts integer, reason text, delay_seconds float8
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gave_up boolean := delay_seconds IS NULL;
    earlier attendrix.summary_runs := attendrix_impl.recorded_run(run);
BEGIN
    IF earlier.status IS NULL OR earlier.status = 'success' THEN
        RETURN;
    ELSIF earlier.status = 'running' AND attendrix_impl.summary_lock_holder(run) IS NOT NULL THEN
        -- This job's lock went with its claim, so someone else is making the run.
        RETURN;
    END IF;
    UPDATE attendrix.summary_runs AS recorded
    SET status = CASE WHEN gave_up THEN 'error' ELSE 'queued' END,
        failed_attempts = attempts,
        last_error = reason,
        finished_at = CASE WHEN gave_up THEN clock_timestamp() END
    WHERE attendrix_impl.is_run(recorded, run);
    -- An outage is one event, not one for each probe.
    IF gave_up OR attempts > earlier.failed_attempts OR reason IS DISTINCT FROM earlier.last_error
    THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'error', jsonb_build_object(
            'error', reason,
            'failed_attempts', attempts,
            'gave_up', gave_up,
            'retry_in_seconds', round(delay_seconds)));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_summary_failure IS
    'Notes a job''s failure on its run. With no delay it was given up, and the run is an error.';
