-- The job worker's side: claiming a message, and beginning and ending a summary run.

CREATE FUNCTION attendrix_impl.claim_job(request jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r record;
    for_summary boolean;
    claimed json;
BEGIN
    SELECT * INTO r FROM jsonb_to_record(request) x (for_nasa boolean, for_service boolean, busy bigint[], suspects_only boolean);
    -- A SQL generator holds the worker's main thread, so it starts only while no call is in flight.
    for_summary := CASE WHEN EXISTS (SELECT FROM attendrix.summary_generator WHERE url IS NOT NULL) THEN r.for_service ELSE r.busy = '{}' END;
    UPDATE pgmq.q_scheduled_job_queue q
    SET vt = clock_timestamp() + attendrix_impl.setting('visibility_timeout'), read_ct = read_ct + 1, headers = attendrix_impl.claimed(headers, r.suspects_only)
    WHERE q.msg_id = (
        SELECT msg_id FROM pgmq.q_scheduled_job_queue
        WHERE vt <= clock_timestamp() AND msg_id <> ALL (r.busy) AND (NOT r.suspects_only OR headers ? 'attendrix_suspect')
          AND CASE message ->> 'job' WHEN 'summary' THEN for_summary WHEN 'apod' THEN r.for_nasa ELSE true END
        ORDER BY vt, msg_id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING attendrix_impl.envelope(q.msg_id, q.message::text, q.headers) INTO claimed;
    RETURN claimed;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_job IS 'Claims the message that has been due longest, of those that the job worker has room for.';

CREATE FUNCTION attendrix_impl.hold_job(ticket jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT message FROM pgmq.q_scheduled_job_queue
            WHERE msg_id = (ticket -> 'msg_id')::bigint AND headers -> 'attendrix_claim' = ticket -> 'claim' FOR UPDATE);
END $$;
COMMENT ON FUNCTION attendrix_impl.hold_job IS 'Locks and returns a claimed message; NULL if the claim is lost.';

CREATE FUNCTION attendrix_impl.end_job(ticket jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM pgmq.q_scheduled_job_queue WHERE msg_id = (ticket -> 'msg_id')::bigint AND headers -> 'attendrix_claim' = ticket -> 'claim';
    PERFORM attendrix_impl.drop_holds(ARRAY[ticket ->> 'claim']);
END $$;
COMMENT ON FUNCTION attendrix_impl.end_job IS 'Deletes a claimed message, and releases its run lock.';

CREATE FUNCTION attendrix_impl.begin_summary(ticket jsonb, run jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    contended constant text := 'the run lock is held by someone else';
    job_id text := attendrix_impl.summary_lock(run);
    locked boolean;
    r attendrix.summary_runs;
    organisation record;
    generator attendrix.summary_generator;
    request json;
BEGIN
    IF attendrix_impl.hold_job(ticket) IS NULL THEN
        RETURN '"finished"';
    END IF;
    locked := attendrix.acquire_run_lock(job_id, ceil(extract(epoch FROM attendrix_impl.setting('visibility_timeout')))::integer,
                                         attendrix_impl.holder(ticket ->> 'claim'));
    SELECT * INTO r FROM attendrix.summary_runs s WHERE attendrix_impl.is_run(s, run);
    IF NOT FOUND THEN
        RETURN json_build_object('fatal', 'no such summary run was queued; use attendrix.execute_summary_job()');
    ELSIF r.status = 'success' THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'already_done'), attendrix_impl.end_job(ticket);
        RETURN '"finished"';
    ELSIF NOT locked THEN
        -- Once, however long the wait.
        UPDATE attendrix.summary_runs s SET last_error = contended WHERE attendrix_impl.is_run(s, run) AND s.last_error IS DISTINCT FROM contended;
        PERFORM attendrix_impl.log_contention(run, 'worker') WHERE FOUND;
        RETURN json_build_object('wait', contended);
    ELSIF NOT EXISTS (SELECT FROM attendrix_app.organisations o WHERE o.organisation_id = r.organisation_id) THEN
        RETURN json_build_object('fatal', format('organisation "%s" no longer exists', r.organisation_id));
    END IF;
    SELECT * INTO organisation FROM attendrix_impl.organisations(ARRAY[r.organisation_id]);
    IF organisation.enabled_since IS NULL THEN
        UPDATE attendrix.summary_runs s SET status = 'cancelled', finished_at = clock_timestamp() WHERE attendrix_impl.is_run(s, run);
        PERFORM attendrix_impl.log_summary(run, 'worker', 'flag_off'), attendrix_impl.end_job(ticket);
        RETURN '"finished"';
    END IF;

    UPDATE attendrix.summary_runs s SET status = 'running', started_at = clock_timestamp(), finished_at = NULL WHERE attendrix_impl.is_run(s, run);
    request := json_build_object(
        'organisation_id', r.organisation_id, 'period_type', r.period_type, 'period_key', r.period_key, 'period_start', r.period_start,
        'period_end', r.period_end, 'time_zone', r.time_zone, 'revision', r.revision, 'idempotency_key', r.idempotency_key);
    SELECT * INTO generator FROM attendrix.summary_generator;
    IF generator.url IS NOT NULL THEN
        RETURN json_build_object('service', json_build_object('url', generator.url, 'idempotency_key', r.idempotency_key, 'request', request));
    END IF;
    RETURN json_build_object('sql', json_build_object('request', request, 'generator', json_build_object(
        'function', format('%I.%I', coalesce(generator.function_schema, 'attendrix'), coalesce(generator.function_name, 'attendance_summary')),
        'role', coalesce(generator.run_as, current_user))));
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_summary IS 'Takes a claimed run''s lock and says which generator to call with what, or why not.';

CREATE FUNCTION attendrix_impl.pin_summary(ticket jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.hold_job(ticket);
BEGIN
    PERFORM FROM attendrix.scheduler_locks
    WHERE job_id = attendrix_impl.summary_lock(run) AND holder = attendrix_impl.holder(ticket ->> 'claim') FOR UPDATE;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.pin_summary IS 'Locks a run''s message and lock row, which then hold past their expiry. False if either is lost.';

CREATE FUNCTION attendrix_impl.finish_summary(ticket jsonb, result jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.hold_job(ticket);
    r attendrix.summary_runs;
BEGIN
    UPDATE attendrix.summary_runs s SET status = 'success', result = nullif($2, 'null'), last_error = NULL, finished_at = clock_timestamp()
    WHERE attendrix_impl.is_run(s, run) RETURNING * INTO r;
    IF FOUND THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'success', jsonb_build_object(
            'revision', r.revision, 'idempotency_key', r.idempotency_key, 'period_start', r.period_start, 'period_end', r.period_end,
            'time_zone', r.time_zone, 'failed_attempts', r.failed_attempts,
            'duration_ms', round(1000 * extract(epoch FROM r.finished_at - r.started_at))));
    END IF;
    PERFORM attendrix_impl.end_job(ticket);
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_summary IS 'Records a run''s success and releases its lock. A lost claim changes nothing.';

CREATE FUNCTION attendrix_impl.after_job_setbacks(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m record;
BEGIN
    FOR m IN
        SELECT q.message AS run, q.msg_id, x.reason, x.delay, coalesce((x.history -> 'attempts')::integer, 0) AS attempts, r.failed_attempts, r.last_error
        FROM jsonb_to_recordset(rulings) x (msg_id bigint, history jsonb, reason text, delay float8)
        JOIN (SELECT msg_id, message, headers FROM pgmq.q_scheduled_job_queue
              UNION ALL SELECT msg_id, message, headers FROM pgmq.a_scheduled_job_queue) q USING (msg_id)
        JOIN attendrix.summary_runs r ON attendrix_impl.is_run(r, q.message)
        -- A message that is still claimed was not set back, and a run that is still locked is another message's.
        WHERE NOT q.headers ? 'attendrix_claim' AND r.status <> 'success' AND NOT EXISTS (
            SELECT FROM attendrix.scheduler_locks l WHERE l.job_id = attendrix_impl.summary_lock(q.message) AND r.status = 'running')
    LOOP
        UPDATE attendrix.summary_runs r
        SET status = CASE WHEN m.delay IS NULL THEN 'error' ELSE 'queued' END, failed_attempts = m.attempts, last_error = m.reason,
            finished_at = CASE WHEN m.delay IS NULL THEN clock_timestamp() END
        WHERE attendrix_impl.is_run(r, m.run);
        -- An outage is one event, not one for each probe.
        IF m.delay IS NULL OR m.attempts > m.failed_attempts OR m.reason IS DISTINCT FROM m.last_error THEN
            PERFORM attendrix_impl.log_summary(m.run, 'worker', 'error', jsonb_build_object(
                'error', m.reason, 'failed_attempts', m.attempts, 'gave_up', m.delay IS NULL, 'retry_in_seconds', round(m.delay), 'msg_id', m.msg_id));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.after_job_setbacks IS 'Notes setbacks on their runs. A run whose message died is left as an error.';
