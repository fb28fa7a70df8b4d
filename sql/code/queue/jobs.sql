-- Jobs: how all waiting work but pushes is added, claimed, finished, retried and given up.
-- src/worker/jobs.rs is the other half, and crates/rules/src/retry.rs has the retry rule.
--
-- Adding only inserts, so a caller never waits for a worker or for another caller.

CREATE FUNCTION attendrix_impl.job_kinds(OUT kind text, OUT queue text, OUT is_write boolean)
RETURNS SETOF record
LANGUAGE c IMMUTABLE ROWS 10 AS 'MODULE_PATHNAME', 'job_kinds_wrapper';
COMMENT ON FUNCTION attendrix_impl.job_kinds IS
    'Each kind of job, the queue that it is paused and counted with, and whether it writes to the '
    'app.';

CREATE FUNCTION attendrix_impl.wake_for_job(kind text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'wake_for_job_wrapper';
COMMENT ON FUNCTION attendrix_impl.wake_for_job IS
    'Wakes the worker of this kind of job at commit. An unknown kind is an error.';

CREATE FUNCTION attendrix_impl.add_job(
    of_kind text, of_subject text, with_args jsonb DEFAULT '{}',
    run_at timestamptz DEFAULT clock_timestamp(), with_priority timestamptz DEFAULT '-infinity'
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.job (kind, subject, args, due_at, priority)
    VALUES (of_kind, of_subject, with_args, run_at, with_priority);
    PERFORM attendrix_impl.wake_for_job(of_kind);
END $$;
COMMENT ON FUNCTION attendrix_impl.add_job IS 'Adds a job in the caller''s transaction.';

CREATE FUNCTION attendrix_impl.add_student_jobs(of_kind text, students uuid[], with_args jsonb)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.job (kind, subject, args)
    SELECT of_kind, student, with_args || jsonb_build_object('user_id', student)
    FROM unnest(students) AS student;
    PERFORM attendrix_impl.wake_for_job(of_kind) WHERE FOUND;
    RETURN cardinality(students);
END $$;
COMMENT ON FUNCTION attendrix_impl.add_student_jobs IS
    'Adds a job for each student, who is its subject and its user_id. Returns how many.';

CREATE FUNCTION attendrix_impl.jobs_of(of_kind text, of_subject text)
RETURNS SETOF attendrix_impl.job
STABLE BEGIN ATOMIC
    -- IS TRUE keeps the planner off the indexes that begin with the kind.
    SELECT * FROM attendrix_impl.job WHERE subject = of_subject AND (kind = of_kind) IS TRUE;
END;
COMMENT ON FUNCTION attendrix_impl.jobs_of IS 'The jobs of one kind about one subject.';

CREATE FUNCTION attendrix_impl.cancel_jobs(ids bigint[]) RETURNS SETOF attendrix_impl.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    DELETE FROM attendrix_impl.job WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.job
        WHERE id = ANY (ids) AND claim IS NULL FOR UPDATE SKIP LOCKED))
    RETURNING *;
END $$;
COMMENT ON FUNCTION attendrix_impl.cancel_jobs IS
    'Deletes and returns those of these jobs that are neither claimed nor locked.';

CREATE FUNCTION attendrix_impl.due_jobs(kinds text[]) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
BEGIN
    RETURN (
        SELECT json_build_object(
            'kinds', coalesce(array_agg(wanted) FILTER (WHERE at >= (
                SELECT due_at FROM attendrix_impl.job WHERE kind = wanted ORDER BY due_at LIMIT 1
            )), '{}'),
            'next_at', min((
                SELECT due_at FROM attendrix_impl.job
                WHERE kind = wanted AND due_at > at ORDER BY due_at LIMIT 1)))
        FROM unnest(kinds) AS wanted);
END $$;
COMMENT ON FUNCTION attendrix_impl.due_jobs IS
    'Which of these kinds have a job that is due, and when the next of the others falls due.';

CREATE FUNCTION attendrix_impl.claim_jobs(
    of_kind text, room integer, busy text[], suspects_only boolean
) RETURNS SETOF attendrix_impl.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    next attendrix_impl.job;
    merged jsonb;
    subjects text[] := '{}';
BEGIN
    FOREACH next IN ARRAY ARRAY(
        SELECT job FROM attendrix_impl.job
        WHERE kind = of_kind AND (due_at <= at) IS TRUE AND subject <> ALL (busy)
          AND (is_suspect OR NOT suspects_only)
        ORDER BY priority, id
        LIMIT room FOR UPDATE SKIP LOCKED
    ) LOOP
        CONTINUE WHEN next.subject = ANY (subjects);
        subjects := subjects || next.subject;
        -- A run that starts now does all that the subject's other jobs would. One that was added
        -- for later keeps its time. Of two values for one argument, the newer counts.
        SELECT coalesce(jsonb_object_agg(key, value ORDER BY id), '{}') INTO merged
        FROM (SELECT next.id, next.args
              UNION ALL
              SELECT id, args FROM attendrix_impl.cancel_jobs(ARRAY(
                  SELECT id FROM attendrix_impl.jobs_of(of_kind, next.subject)
                  WHERE id <> next.id AND (due_at <= at OR runs > 0)))) AS same,
             jsonb_each(args);
        RETURN QUERY
        UPDATE attendrix_impl.job
        SET claim = gen_random_uuid(), is_suspect = suspects_only, runs = runs + 1, args = merged,
            due_at = at + attendrix_impl.setting('visibility_timeout')
        WHERE id = next.id
        RETURNING *;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_jobs IS
    'Claims due jobs of a kind, one for each subject that is not busy.';

CREATE FUNCTION attendrix_impl.holder(claim uuid) RETURNS text
IMMUTABLE RETURN 'attendrix:' || claim::text;
COMMENT ON FUNCTION attendrix_impl.holder IS
    'The name in which a claim holds leases and run locks. They end with it.';

CREATE FUNCTION attendrix_impl.release_locks(claim uuid) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases WHERE worker_id = attendrix_impl.holder(claim);
    DELETE FROM attendrix.scheduler_locks WHERE holder = attendrix_impl.holder(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_locks IS 'Ends the leases and run locks of a claim.';

CREATE FUNCTION attendrix_impl.lock_job(job_id bigint, our_claim uuid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix_impl.job WHERE id = job_id AND claim = our_claim FOR UPDATE;
    IF FOUND THEN
        RETURN true;
    END IF;
    PERFORM attendrix_impl.release_locks(our_claim);
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_job IS
    'Keeps a claim standing until the transaction ends. False if it is lost, so that its result '
    'must change nothing.';

CREATE FUNCTION attendrix_impl.renew_job(job_id bigint, our_claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
BEGIN
    UPDATE attendrix_impl.job SET due_at = until WHERE id = job_id AND claim = our_claim;
    UPDATE attendrix.gcal_user_sync_leases
    SET expires_at = clock_timestamp() + attendrix_impl.setting('lease_ttl')
    WHERE worker_id = attendrix_impl.holder(our_claim);
    UPDATE attendrix.scheduler_locks SET expires_at = greatest(expires_at, until)
    WHERE holder = attendrix_impl.holder(our_claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_job IS
    'Extends the claim, leases and locks of a job that is still running.';

CREATE FUNCTION attendrix_impl.finish_job(job_id bigint, our_claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.job WHERE id = job_id AND claim = our_claim;
    PERFORM attendrix_impl.release_locks(our_claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_job IS 'Deletes a job that is done.';

CREATE FUNCTION attendrix_impl.continue_job(changed attendrix_impl.job, resume_at timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.job
    SET (args, priority, history, last_error)
            = (changed.args, changed.priority, changed.history, changed.last_error),
        claim = NULL, is_suspect = false, due_at = greatest(resume_at, now())
    WHERE id = changed.id AND claim = changed.claim;
    PERFORM attendrix_impl.release_locks(changed.claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.continue_job IS
    'Frees a job that has taken a step and has more to do, as its run has changed it.';

CREATE FUNCTION attendrix_impl.fail_job(job_id bigint, our_claim uuid, retry attendrix_impl.retry)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failed attendrix_impl.job;
    queue_name text;
BEGIN
    PERFORM attendrix_impl.release_locks(our_claim);
    UPDATE attendrix_impl.job
    SET claim = NULL, is_suspect = retry.suspect, history = retry.history,
        last_error = retry.reason,
        due_at = clock_timestamp() + make_interval(secs => coalesce(retry.delay, 0)),
        priority = CASE WHEN retry.gives_way THEN now() + interval '10 years' ELSE priority END
    WHERE id = job_id AND claim = our_claim
    RETURNING * INTO failed;
    IF FOUND AND retry.delay IS NULL THEN
        DELETE FROM attendrix_impl.job WHERE id = job_id;
        SELECT queue INTO queue_name FROM attendrix_impl.job_kinds() WHERE kind = failed.kind;
        PERFORM attendrix_impl.fail_message(
            queue_name, attendrix_impl.post_job(queue_name, failed), retry, failed);
    END IF;
    RETURN failed.id IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.fail_job IS
    'Schedules a job''s next run or, with no delay, archives it as a dead letter. False if the '
    'claim was lost, which changes nothing.';

CREATE FUNCTION attendrix_impl.release_jobs(kinds text[], kept uuid[], crashed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.release_locks(claim) FROM attendrix_impl.job
    WHERE kind = ANY (kinds) AND claim IS NOT NULL AND claim <> ALL (kept);
    UPDATE attendrix_impl.job
    SET claim = NULL, due_at = clock_timestamp(), is_suspect = is_suspect OR crashed
    WHERE kind = ANY (kinds) AND claim IS NOT NULL AND claim <> ALL (kept);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_jobs IS
    'Frees every claim but those kept. After a crash they become suspects, to be retried alone.';

CREATE VIEW attendrix.jobs AS
SELECT id, queue, kind, subject,
       CASE WHEN claim IS NOT NULL THEN 'running' WHEN due_at <= clock_timestamp() THEN 'due'
            ELSE 'waiting'
       END AS state,
       CASE WHEN claim IS NULL THEN due_at END AS due_at,
       coalesce((history -> 'attempts')::integer, 0) AS attempts, last_error, created_at
FROM attendrix_impl.job
JOIN attendrix_impl.job_kinds() USING (kind);
COMMENT ON VIEW attendrix.jobs IS
    'All work that is left but pushes: each job, what it is about, whether it is waiting, due or '
    'running, and why it last failed.';
