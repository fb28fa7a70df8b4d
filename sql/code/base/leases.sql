-- The per-student sync lease and the run lock. Neither ever waits for another transaction: a short
-- lock timeout turns "someone is changing that row" into false.

CREATE FUNCTION attendrix_impl.expiry(ttl_seconds integer) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (ttl_seconds > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'ttl_seconds must be positive, but is ' || coalesce(ttl_seconds::text, 'NULL');
    END IF;
    RETURN clock_timestamp() + make_interval(secs => ttl_seconds);
END $$;
COMMENT ON FUNCTION attendrix_impl.expiry IS 'The end of a lease that starts now.';

CREATE FUNCTION attendrix.acquire_gcal_user_sync_lease(
    user_id uuid, worker_id text, ttl_seconds integer DEFAULT 45
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    student uuid := user_id;
    caller text := worker_id;
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL),
            attendrix_impl.require('worker_id', caller <> '');
    -- Looking first keeps a refused caller from locking the row even for a moment.
    IF EXISTS (
        SELECT FROM attendrix.gcal_user_sync_leases AS lease
        WHERE lease.user_id = student
          AND lease.worker_id <> caller
          AND lease.expires_at > clock_timestamp()
    ) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.gcal_user_sync_leases AS lease (user_id, worker_id, expires_at)
    VALUES (student, caller, until)
    ON CONFLICT ON CONSTRAINT gcal_user_sync_leases_pkey DO UPDATE
    SET worker_id = caller, expires_at = until
    WHERE lease.worker_id = caller OR lease.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        -- Rolling back frees the row, which would otherwise block its holder until we commit.
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_gcal_user_sync_lease IS
    'Takes or renews the lease on a student''s calendar. False at once if another worker holds it, '
    'even uncommitted.';

CREATE FUNCTION attendrix.release_gcal_user_sync_lease(user_id uuid, worker_id text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    student uuid := user_id;
    caller text := worker_id;
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases AS lease
    WHERE lease.user_id = student AND lease.worker_id = caller;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_gcal_user_sync_lease IS
    'Ends a lease. False unless the caller is its holder.';

CREATE FUNCTION attendrix.acquire_run_lock(
    job_id text, ttl_seconds integer DEFAULT 900, holder text DEFAULT ''
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    job text := job_id;
    caller text := coalesce(holder, '');
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
BEGIN
    PERFORM attendrix_impl.require('job_id', job <> '');
    IF EXISTS (
        SELECT FROM attendrix.scheduler_locks AS run_lock
        WHERE run_lock.job_id = job
          AND (run_lock.holder <> caller OR caller = '')
          AND run_lock.expires_at > clock_timestamp()
    ) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.scheduler_locks AS run_lock (job_id, holder, acquired_at, expires_at)
    VALUES (job, caller, clock_timestamp(), until)
    ON CONFLICT ON CONSTRAINT scheduler_locks_pkey DO UPDATE
    SET holder = caller,
        expires_at = until,
        acquired_at = CASE
            WHEN run_lock.holder = caller AND caller <> '' THEN run_lock.acquired_at
            ELSE excluded.acquired_at
        END
    WHERE (run_lock.holder = caller AND caller <> '') OR run_lock.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_run_lock IS
    'Takes a job''s lock, or an expired one over. Never waits. Only a named holder can renew.';

CREATE FUNCTION attendrix.release_run_lock(job_id text, holder text DEFAULT '') RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    job text := job_id;
    caller text := coalesce(holder, '');
BEGIN
    DELETE FROM attendrix.scheduler_locks AS run_lock
    WHERE run_lock.job_id = job AND run_lock.holder = caller;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_run_lock IS
    'Deletes a job''s lock. False unless the holder matches.';
