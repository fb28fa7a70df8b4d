-- Our three queues: making them, sending to them, and what keeps a worker from reading one.

CREATE VIEW attendrix_impl.known_queue (name, worker) AS
VALUES ('gcal_sync_queue', 'calendar'),
       ('notification_queue', 'notify'),
       ('scheduled_job_queue', 'job');
COMMENT ON VIEW attendrix_impl.known_queue IS
    'The three queues, whether they exist or not, and who drains each.';

CREATE FUNCTION attendrix.backoff_vt(read_ct integer) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'backoff_vt_wrapper';
COMMENT ON FUNCTION attendrix.backoff_vt IS
    'Seconds to wait after this many failed attempts: min(60 * 2^n, 3600).';

CREATE FUNCTION attendrix_impl.wake(queue text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'wake_wrapper';
COMMENT ON FUNCTION attendrix_impl.wake IS
    'Wakes the queue''s worker when this transaction commits.';

CREATE FUNCTION attendrix_impl.enqueue(
    queue text, message jsonb, visible_at timestamptz DEFAULT clock_timestamp()
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue "%s" does not exist', queue),
            HINT = 'Run SELECT attendrix.setup().';
    END IF;
    PERFORM attendrix_impl.post(queue, ARRAY[message || '{"v": 1}'], visible_at),
            attendrix_impl.wake(queue);
END $$;
COMMENT ON FUNCTION attendrix_impl.enqueue IS
    'Sends a message in the caller''s transaction, and wakes its worker at commit.';

CREATE FUNCTION attendrix_impl.adopt_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting bigint := (
        SELECT count(*) FROM attendrix_impl.messages(queue) WHERE body -> 'v' IS DISTINCT FROM '1'
    );
BEGIN
    IF waiting > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue "%s" holds %s messages from before attendrix', queue, waiting),
            HINT = 'Let their own workers drain them, or purge the queue, then run setup() again.';
    END IF;
    INSERT INTO attendrix_impl.queue (name, made_by_setup) VALUES (queue, false);
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_queue IS 'Takes over a queue that was there before us.';

CREATE FUNCTION attendrix_impl.create_queues() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text;
    made boolean := false;
BEGIN
    PERFORM attendrix_impl.install_pgmq();
    FOR wanted IN SELECT name FROM attendrix_impl.known_queue LOOP
        IF NOT attendrix_impl.queue_exists(wanted) THEN
            PERFORM attendrix_impl.create_queue(wanted);
            PERFORM attendrix_impl.close_queue(wanted);
            -- Their messages went with the old archive, and this queue numbers its own from 1.
            DELETE FROM attendrix_impl.dead_letter WHERE queue = wanted AND msg_id IS NOT NULL;
            INSERT INTO attendrix_impl.queue (name, made_by_setup) VALUES (wanted, true)
            ON CONFLICT (name) DO UPDATE SET made_by_setup = true;
            made := true;
        ELSIF NOT EXISTS (SELECT FROM attendrix_impl.queue WHERE name = wanted) THEN
            PERFORM attendrix_impl.adopt_queue(wanted);
        END IF;
    END LOOP;
    RETURN made;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_queues IS
    'Creates PGMQ and the queues where they are absent. True if a queue was.';

CREATE FUNCTION attendrix_impl.drop_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.drop_queue(name) FROM attendrix_impl.queue WHERE made_by_setup;
    -- Their messages went with the archives, and a new queue numbers its own from 1.
    DELETE FROM attendrix_impl.dead_letter AS letter
    USING attendrix_impl.queue AS dropped
    WHERE letter.queue = dropped.name AND dropped.made_by_setup AND letter.msg_id IS NOT NULL;
    DELETE FROM attendrix_impl.queue;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_queues IS
    'Drops the queues that setup() made, and lets go of those that it adopted.';
