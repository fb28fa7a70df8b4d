-- What a DBA sees. No view shows a token, an address or the text of a push.
--
-- A view of ours cannot name PGMQ or the adapter, which come later and may go again, so such views
-- read a function.

CREATE VIEW attendrix.workers AS
SELECT worker.name,
       worker.pid,
       CASE
           WHEN worker.pid IS NULL THEN 'stopped'
           WHEN worker.waiting_for IS NOT NULL THEN 'waiting'
           WHEN worker.in_flight > 0 THEN 'busy'
           ELSE 'idle'
       END AS state,
       -- What a stopped worker last said is no longer so.
       CASE WHEN worker.pid IS NOT NULL THEN worker.waiting_for END AS waiting_for,
       CASE WHEN worker.pid IS NOT NULL THEN coalesce(worker.in_flight, 0) ELSE 0 END AS in_flight,
       worker.started_at,
       worker.heartbeat,
       worker.last_error,
       worker.last_error_at
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS worker (
    name text, pid integer, waiting_for text, in_flight integer, started_at timestamptz,
    heartbeat timestamptz, last_error text, last_error_at timestamptz
);
COMMENT ON VIEW attendrix.workers IS
    'The launcher and the three workers, or on a companion four: stopped, waiting (and for what), '
    'idle or busy, with heartbeat and last error.';

CREATE VIEW attendrix.providers AS
SELECT provider.name AS provider,
       worker.name AS worker,
       provider.breaker,
       provider.refused AS credentials_refused,
       provider.trouble,
       provider.last_success_at,
       provider.calls,
       provider.failures,
       provider.calls_per_second,
       provider.latency_ms
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS worker (
    name text, pid integer, providers jsonb
)
CROSS JOIN jsonb_to_recordset(worker.providers) AS provider (
    name text, breaker text, refused boolean, trouble text, last_success_at timestamptz,
    calls bigint, failures bigint, calls_per_second float8, latency_ms float8
)
WHERE worker.pid IS NOT NULL;
COMMENT ON VIEW attendrix.providers IS
    'Each provider''s breaker (closed, open or probing), its calls since the worker started, and '
    'their recent rate and mean latency.';

CREATE FUNCTION attendrix_impl.queue_figures(
    queue text, OUT depth bigint, OUT due bigint, OUT in_flight bigint, OUT oldest_due_age interval
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    -- A push leaves the queue at once, and waits as a log row and then as part of a call.
    counts_pushes boolean := queue = 'notification_queue';
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RETURN;
    END IF;
    WITH work (size, due_at, made_at, claimed) AS (
        SELECT 1, vt, enqueued_at, false FROM attendrix_impl.messages(queue)
        UNION ALL
        -- A companion's writes wait for its source, and attendrix.source counts them.
        SELECT 1, due_at, created_at, claim IS NOT NULL
        FROM attendrix_impl.job JOIN attendrix_impl.job_kinds() AS known USING (kind)
        WHERE known.queue = queue_figures.queue AND NOT (is_write AND attendrix_impl.is_following())
        UNION ALL
        SELECT 1, due_at, created_at, false
        FROM attendrix.notification_log
        WHERE counts_pushes AND due_at IS NOT NULL
        UNION ALL
        -- A change counts once until its students have their log rows.
        SELECT 1, min(revised_at), min(revised_at), false
        FROM attendrix_impl.revision
        WHERE counts_pushes AND change > attendrix_impl.news_logged_through() AND is_announced
        GROUP BY change
        UNION ALL
        SELECT 1, now(), now(), false
        WHERE counts_pushes AND attendrix_impl.due_sources() && '{class,task,door}'
        UNION ALL
        SELECT cardinality(user_ids), due_at, frozen_at, claimed
        FROM attendrix_impl.push_call
        WHERE counts_pushes AND due_at IS NOT NULL
        UNION ALL
        -- The rows of a call that is not marked yet were counted as due above.
        SELECT -cardinality(user_ids), frozen_at, frozen_at, false
        FROM attendrix_impl.push_call
        WHERE counts_pushes AND NOT is_marked
    ), judged AS (
        SELECT size, claimed,
               due_at <= at AND NOT claimed AS is_due,
               least(greatest(due_at, made_at), at) AS due_since
        FROM work
    )
    SELECT coalesce(sum(size), 0),
           coalesce(sum(size) FILTER (WHERE is_due), 0),
           coalesce(sum(size) FILTER (WHERE claimed), 0),
           at - min(due_since) FILTER (WHERE is_due)
    INTO depth, due, in_flight, oldest_due_age
    FROM judged;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_figures IS
    'How much work a queue holds; all NULL if it does not exist.';

CREATE VIEW attendrix.queues AS
SELECT known.name AS queue,
       known.worker,
       CASE
           WHEN figures.depth IS NULL THEN 'missing'
           WHEN ours.paused_at IS NOT NULL THEN 'paused'
           ELSE 'active'
       END AS state,
       ours.paused_at,
       figures.depth,
       figures.due,
       figures.in_flight,
       figures.oldest_due_age,
       (
           SELECT count(*) FROM attendrix_impl.dead_letter AS letter WHERE letter.queue = known.name
       ) AS dead_letters
FROM attendrix_impl.known_queue AS known
LEFT JOIN attendrix_impl.queue AS ours USING (name)
CROSS JOIN attendrix_impl.queue_figures(known.name) AS figures;
COMMENT ON VIEW attendrix.queues IS
    'Each queue (active, paused or missing), its work in all, due and in flight, and how long the '
    'oldest has been due. A waiting push counts once for each student.';

CREATE VIEW attendrix.calendars AS
SELECT connection.user_id,
       CASE WHEN connection.is_kept_out THEN 'error' ELSE connection.status END AS status,
       connection.calendar_id IS NOT NULL AS has_calendar,
       (
           SELECT count(*) FROM attendrix_impl.calendar_event AS event
           WHERE event.user_id = connection.user_id
             AND event.ends_at > now()
             AND event.content_hash <> 0
             AND event.refusal IS NULL
       ) AS upcoming_events,
       EXISTS (
           SELECT FROM attendrix.gcal_user_sync_leases AS lease
           WHERE lease.user_id = connection.user_id AND lease.expires_at > now()
       ) AS syncing,
       connection.last_synced_at,
       connection.last_error,
       CASE WHEN connection.paused_until > now() THEN connection.paused_until END AS paused_until,
       connection.next_repair_at
FROM attendrix_impl.connection;
COMMENT ON VIEW attendrix.calendars IS
    'Each student who has connected Google: active, error (only the student can fix it) or '
    'disconnected, and how their sync stands.';

CREATE VIEW attendrix.locks AS
SELECT 'sync lease' AS kind,
       user_id::text AS subject,
       worker_id AS holder,
       expires_at,
       expires_at <= now() AS expired
FROM attendrix.gcal_user_sync_leases
UNION ALL
SELECT 'run lock', job_id, holder, expires_at, expires_at <= now()
FROM attendrix.scheduler_locks;
COMMENT ON VIEW attendrix.locks IS
    'The sync leases and run locks that are committed. Anyone may take over an expired one.';

CREATE VIEW attendrix.dead_letters AS
SELECT id,
       queue,
       CASE
           WHEN msg_id IS NOT NULL THEN 'message'
           WHEN idempotency_key IS NOT NULL THEN 'push call'
           ELSE 'push'
       END AS kind,
       reason,
       attempts,
       died_at,
       user_id,
       msg_id,
       idempotency_key,
       dedup_key,
       job,
       subject
FROM attendrix_impl.dead_letter;
COMMENT ON VIEW attendrix.dead_letters IS
    'Work that was given up, and why: a message in PGMQ''s archive (msg_id), a channel''s call '
    '(idempotency_key) or one student''s push (dedup_key). job and subject are those of the job '
    'that a message stands for.';

CREATE VIEW attendrix.ticks AS
SELECT job_name,
       command,
       schedule,
       ran_at,
       coalesce(
           greatest(ran_at, expected_since) + period + interval '5 minutes' < now(), false
       ) AS late
FROM attendrix_impl.tick;
COMMENT ON VIEW attendrix.ticks IS
    'The functions that a scheduler must call, when each last ran to its end, and whether it is '
    'over five minutes late.';
