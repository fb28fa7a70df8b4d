-- The per-student sync lease and the run lock. Neither ever waits for another transaction: a short
-- lock timeout turns "someone is changing that row" into false.

CREATE TABLE attendrix.gcal_user_sync_leases (
    user_id uuid PRIMARY KEY,
    worker_id text NOT NULL,
    expires_at timestamptz NOT NULL
);
COMMENT ON TABLE attendrix.gcal_user_sync_leases IS 'Who is syncing each student''s calendar. An expired row holds nothing.';

CREATE TABLE attendrix.scheduler_locks (
    job_id text PRIMARY KEY,
    holder text NOT NULL,
    acquired_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);
COMMENT ON TABLE attendrix.scheduler_locks IS 'Who is running each job. A row holds until it expires, or while a transaction has it locked.';

CREATE FUNCTION attendrix_impl.expiry(ttl_seconds integer) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (ttl_seconds > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('ttl_seconds must be positive, but is %s', coalesce(ttl_seconds::text, 'NULL'));
    END IF;
    RETURN clock_timestamp() + make_interval(secs => ttl_seconds);
END $$;
COMMENT ON FUNCTION attendrix_impl.expiry IS 'The end of a lease that starts now.';

CREATE FUNCTION attendrix.acquire_gcal_user_sync_lease(user_id uuid, worker_id text, ttl_seconds integer DEFAULT 45)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL), attendrix_impl.require('worker_id', worker_id <> '');
    -- Looking first keeps a refused caller from locking the row even for a moment.
    IF EXISTS (SELECT FROM attendrix.gcal_user_sync_leases l WHERE l.user_id = $1 AND l.worker_id <> $2 AND l.expires_at > clock_timestamp()) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.gcal_user_sync_leases AS l VALUES ($1, $2, until)
    ON CONFLICT ON CONSTRAINT gcal_user_sync_leases_pkey DO UPDATE SET worker_id = $2, expires_at = until
    WHERE l.worker_id = $2 OR l.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        -- Rolling back frees the row, which would otherwise block its holder until we commit.
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_gcal_user_sync_lease IS
    'Takes or renews the lease on a student''s calendar. False at once if another worker holds it, even uncommitted.';

CREATE FUNCTION attendrix.release_gcal_user_sync_lease(user_id uuid, worker_id text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases l WHERE l.user_id = $1 AND l.worker_id = $2;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_gcal_user_sync_lease IS 'Ends a lease. False unless the caller is its holder.';

CREATE FUNCTION attendrix.acquire_run_lock(job_id text, ttl_seconds integer DEFAULT 900, holder text DEFAULT '')
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
    me text := coalesce(holder, '');
BEGIN
    PERFORM attendrix_impl.require('job_id', job_id <> '');
    IF EXISTS (SELECT FROM attendrix.scheduler_locks l WHERE l.job_id = $1 AND (l.holder <> me OR me = '') AND l.expires_at > clock_timestamp()) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.scheduler_locks AS l VALUES ($1, me, clock_timestamp(), until)
    ON CONFLICT ON CONSTRAINT scheduler_locks_pkey DO UPDATE
    SET holder = me, expires_at = until,
        acquired_at = CASE WHEN l.holder = me AND me <> '' THEN l.acquired_at ELSE excluded.acquired_at END
    WHERE (l.holder = me AND me <> '') OR l.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_run_lock IS
    'Takes a job''s lock, or an expired one over. Never waits. Only a named holder can renew.';

CREATE FUNCTION attendrix.release_run_lock(job_id text, holder text DEFAULT '')
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
BEGIN
    DELETE FROM attendrix.scheduler_locks l WHERE l.job_id = $1 AND l.holder = coalesce($2, '');
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_run_lock IS 'Deletes a job''s lock. False unless the holder matches.';
