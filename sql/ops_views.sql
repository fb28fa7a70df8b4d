-- What a DBA sees. No view shows a token, an address or the text of a push.
--
-- A view of ours cannot name PGMQ or the adapter, which come later and may go again, so such views
-- read a function.

CREATE VIEW attendrix.workers AS
SELECT w.name, w.pid,
       CASE WHEN w.pid IS NULL THEN 'stopped' WHEN w.waiting_for IS NOT NULL THEN 'waiting' WHEN w.in_flight > 0 THEN 'busy' ELSE 'idle' END AS state,
       -- What a stopped worker last said is no longer so.
       CASE WHEN w.pid IS NOT NULL THEN w.waiting_for END AS waiting_for,
       CASE WHEN w.pid IS NOT NULL THEN coalesce(w.in_flight, 0) ELSE 0 END AS in_flight,
       w.started_at, w.heartbeat, w.last_error, w.last_error_at
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') w (
    name text, pid integer, waiting_for text, in_flight integer, started_at timestamptz, heartbeat timestamptz, last_error text, last_error_at timestamptz);
COMMENT ON VIEW attendrix.workers IS 'The launcher and the three workers: stopped, waiting (and for what), idle or busy, with heartbeat and last error.';

CREATE VIEW attendrix.providers AS
SELECT p.name AS provider, w.name AS worker, p.breaker, p.refused AS credentials_refused, p.trouble, p.last_success_at,
       p.calls, p.failures, p.calls_per_second, p.latency_ms
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') w (name text, pid integer, providers jsonb),
     jsonb_to_recordset(w.providers) p (
         name text, breaker text, refused boolean, trouble text, last_success_at timestamptz, calls bigint, failures bigint,
         calls_per_second float8, latency_ms float8)
WHERE w.pid IS NOT NULL;
COMMENT ON VIEW attendrix.providers IS
    'Each provider''s breaker (closed, open or probing), its calls since the worker started, and their recent rate and mean latency.';

CREATE VIEW attendrix_impl.known_queue (name, worker) AS
VALUES ('gcal_sync_queue', 'calendar'), ('notification_queue', 'notify'), ('scheduled_job_queue', 'job');
COMMENT ON VIEW attendrix_impl.known_queue IS 'The three queues, whether they exist or not, and who drains each.';

CREATE FUNCTION attendrix_impl.queue_figures(queue text, OUT depth bigint, OUT due bigint, OUT in_flight bigint, OUT oldest_due_age interval)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF to_regclass(format('pgmq.%I', 'q_' || queue)) IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format($q$
        SELECT coalesce(sum(size), 0), coalesce(sum(size) FILTER (WHERE due_at <= $2 AND NOT claimed), 0),
               coalesce(sum(size) FILTER (WHERE claimed), 0), $2 - min(least(greatest(due_at, made_at), $2)) FILTER (WHERE due_at <= $2 AND NOT claimed)
        FROM (SELECT 1, vt, enqueued_at, coalesce(headers ? 'attendrix_claim', false) FROM pgmq.%I
              -- A push leaves the queue at once, and waits as a log row and then as part of a call.
              UNION ALL SELECT 1, due_at, created_at, false FROM attendrix.notification_log WHERE $1 AND due_at IS NOT NULL
              UNION ALL SELECT cardinality(user_ids), due_at, frozen_at, claimed FROM attendrix_impl.push_call WHERE $1 AND due_at IS NOT NULL
        ) work (size, due_at, made_at, claimed)$q$, 'q_' || queue)
    INTO depth, due, in_flight, oldest_due_age USING queue = 'notification_queue', clock_timestamp();
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_figures IS 'How much work a queue holds; all NULL if it does not exist.';

CREATE VIEW attendrix.queues AS
SELECT k.name AS queue, k.worker, CASE WHEN f.depth IS NULL THEN 'missing' WHEN q.paused_at IS NOT NULL THEN 'paused' ELSE 'active' END AS state,
       q.paused_at, f.depth, f.due, f.in_flight, f.oldest_due_age,
       (SELECT count(*) FROM attendrix_impl.dead_letter d WHERE d.queue = k.name) AS dead_letters
FROM attendrix_impl.known_queue k LEFT JOIN attendrix_impl.queue q USING (name), attendrix_impl.queue_figures(k.name) f;
COMMENT ON VIEW attendrix.queues IS
    'Each queue (active, paused or missing), its work in all, due and in flight, and how long the oldest has been due. A waiting push counts once for each student.';

CREATE VIEW attendrix.calendars AS
SELECT c.user_id, c.status, c.calendar_id IS NOT NULL AS has_calendar,
       (SELECT count(*) FROM attendrix_impl.calendar_event e
        WHERE e.user_id = c.user_id AND e.ends_at > now() AND e.content_hash <> 0 AND e.refusal IS NULL) AS upcoming_events,
       EXISTS (SELECT FROM attendrix.gcal_user_sync_leases l WHERE l.user_id = c.user_id AND l.expires_at > now()) AS syncing,
       c.last_synced_at, c.last_error, CASE WHEN c.paused_until > now() THEN c.paused_until END AS paused_until, c.next_repair_at
FROM attendrix_impl.connection c;
COMMENT ON VIEW attendrix.calendars IS
    'Each student who has connected Google: active, error (only the student can mend it) or disconnected, and how their sync stands.';

CREATE VIEW attendrix.locks AS
SELECT 'sync lease' AS kind, user_id::text AS subject, worker_id AS holder, expires_at, expires_at <= now() AS expired FROM attendrix.gcal_user_sync_leases
UNION ALL
SELECT 'run lock', job_id, holder, expires_at, expires_at <= now() FROM attendrix.scheduler_locks;
COMMENT ON VIEW attendrix.locks IS 'The sync leases and run locks that are committed. Anyone may take over an expired one.';

CREATE VIEW attendrix.dead_letters AS
SELECT d.id, d.queue, CASE WHEN d.msg_id IS NOT NULL THEN 'message' WHEN d.idempotency_key IS NOT NULL THEN 'push call' ELSE 'push' END AS kind,
       d.reason, d.attempts, d.died_at, d.user_id, d.msg_id, d.idempotency_key, d.dedup_key
FROM attendrix_impl.dead_letter d;
COMMENT ON VIEW attendrix.dead_letters IS
    'Work that was given up, and why: a message in PGMQ''s archive (msg_id), a call to OneSignal (idempotency_key), or one student''s push (dedup_key).';

CREATE VIEW attendrix.ticks AS
SELECT job_name, command, schedule, ran_at, coalesce(greatest(ran_at, expected_since) + period + interval '5 minutes' < now(), false) AS late
FROM attendrix_impl.tick;
COMMENT ON VIEW attendrix.ticks IS 'The functions that a scheduler must call, when each last ran to its end, and whether it is over five minutes late.';
