-- Metrics in Prometheus's text format. A scrape reads only the queues and small tables, never the whole log.

CREATE FUNCTION attendrix.metrics() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '2s' AS $$
BEGIN
    RETURN (
        -- Every label's value is a name of our own, so none needs escaping.
        WITH sample (name, type, help, value, labels) AS (
            SELECT m.*, format('worker="%s"', w.name) FROM attendrix.workers w, LATERAL (VALUES
                ('worker_up', 'gauge', 'Whether the process is running.', (w.pid IS NOT NULL)::integer::float8),
                ('worker_waiting', 'gauge', 'Whether something keeps it from working, a pause included.', (w.state = 'waiting')::integer),
                ('worker_in_flight', 'gauge', 'Calls that are planned or under way.', w.in_flight),
                ('worker_heartbeat_age_seconds', 'gauge', 'Time since it last reported.', extract(epoch FROM clock_timestamp() - w.heartbeat))) m
            UNION ALL
            SELECT m.*, format('queue="%s"', q.queue) FROM attendrix.queues q, LATERAL (VALUES
                ('queue_exists', 'gauge', 'Whether the queue exists.', (q.state <> 'missing')::integer::float8),
                ('queue_paused', 'gauge', 'Whether the queue is paused.', (q.paused_at IS NOT NULL)::integer),
                ('queue_depth', 'gauge', 'Messages and pushes that are not finished.', q.depth),
                ('queue_due', 'gauge', 'Messages and pushes that are due and not yet taken.', q.due),
                ('queue_oldest_due_age_seconds', 'gauge', 'How long the oldest of those has been due.', coalesce(extract(epoch FROM q.oldest_due_age), 0)),
                ('dead_letters', 'gauge', 'Work that was given up.', q.dead_letters)) m
            UNION ALL
            SELECT m.*, format('provider="%s"', p.provider) FROM attendrix.providers p, LATERAL (VALUES
                ('provider_breaker_open', 'gauge', 'Whether calls are held back.', (p.breaker <> 'closed')::integer::float8),
                ('provider_credentials_refused', 'gauge', 'Whether the provider refuses our credentials.', p.credentials_refused::integer),
                ('provider_calls_total', 'counter', 'Calls since the worker started.', p.calls),
                ('provider_failures_total', 'counter', 'Calls that met an outage, a rate limit or a refusal.', p.failures),
                ('provider_latency_seconds', 'gauge', 'The mean length of recent calls.', p.latency_ms / 1000)) m
            UNION ALL
            SELECT m.*, format('tick="%s"', t.job_name) FROM attendrix.ticks t, LATERAL (VALUES
                ('tick_late', 'gauge', 'Whether the tick is over five minutes late.', t.late::integer::float8),
                ('tick_last_run_timestamp_seconds', 'gauge', 'When the tick last ran to its end.', extract(epoch FROM t.ran_at))) m
            UNION ALL
            SELECT 'calendars', 'gauge', 'Students by the status of their Google connection.', count(c.user_id), format('status="%s"', status)
            FROM unnest('{active, error, disconnected}'::text[]) status LEFT JOIN attendrix_impl.connection c USING (status) GROUP BY status
            UNION ALL
            SELECT 'build_info', 'gauge', 'The version of the library.', 1, format('version="%s"', attendrix_impl.worker_status() ->> 'version')
        )
        SELECT string_agg(family, '' ORDER BY name) FROM (
            SELECT name, format(E'# HELP attendrix_%1$s %2$s\n# TYPE attendrix_%1$s %3$s\n', name, help, type)
                         || string_agg(format(E'attendrix_%s{%s} %s\n', name, labels, value), '' ORDER BY labels) AS family
            FROM sample WHERE value IS NOT NULL GROUP BY name, type, help) families);
END $$;
COMMENT ON FUNCTION attendrix.metrics IS 'The workers, queues, providers, ticks and calendars in Prometheus''s text format.';
