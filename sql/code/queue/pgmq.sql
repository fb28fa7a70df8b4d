-- The only file that knows PGMQ: versions from 1.11.
--
-- It uses PGMQ's tables where PGMQ's functions cannot choose messages as we need, or would plan a
-- hot statement afresh each time.

-- The extension ---------------------------------------------------------------------------------

CREATE FUNCTION attendrix_impl.pgmq_state(
    OUT is_available boolean, OUT version text, OUT is_recent boolean, OUT oldest_version text
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    is_available := EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pgmq');
    version := (SELECT extversion FROM pg_extension WHERE extname = 'pgmq');
    is_recent := to_regprocedure('pgmq.set_vt(text, bigint, timestamptz)') IS NOT NULL;
    oldest_version := '1.11';
END $$;
COMMENT ON FUNCTION attendrix_impl.pgmq_state IS
    'Whether the server has PGMQ, its version in this database, and whether that will do.';

CREATE FUNCTION attendrix_impl.install_pgmq() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    state record := attendrix_impl.pgmq_state();
BEGIN
    IF NOT state.is_available THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the pgmq extension is not installed on this server',
            HINT = format('Install PGMQ %s or later.', state.oldest_version);
    END IF;
    -- We write to its tables with a superuser's rights. Where PGMQ is there already, a superuser
    -- has chosen its owner.
    IF state.version IS NULL AND EXISTS (
        SELECT FROM pg_namespace AS schema
        JOIN pg_roles AS owner ON owner.oid = schema.nspowner
        WHERE schema.nspname = 'pgmq' AND NOT owner.rolsuper
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "pgmq" exists without its extension, and its owner is not a '
                      'superuser',
            HINT = 'Drop that schema or, if you trust its owner, run CREATE EXTENSION pgmq '
                   'yourself.';
    END IF;
    CREATE EXTENSION IF NOT EXISTS pgmq;
    IF NOT (attendrix_impl.pgmq_state()).is_recent THEN
        RAISE feature_not_supported USING
            MESSAGE = 'this version of PGMQ is too old',
            HINT = format('Install PGMQ %s or later, and run ALTER EXTENSION pgmq UPDATE.',
                          state.oldest_version);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.install_pgmq IS 'Creates the pgmq extension if it is absent.';

-- Queues ----------------------------------------------------------------------------------------

CREATE FUNCTION attendrix_impl.queue_table(queue text, archived boolean DEFAULT false) RETURNS text
IMMUTABLE RETURN 'pgmq.' || quote_ident(CASE WHEN archived THEN 'a_' ELSE 'q_' END || queue);
COMMENT ON FUNCTION attendrix_impl.queue_table IS
    'The name of a queue''s table, or its archive''s.';

CREATE FUNCTION attendrix_impl.queue_exists(queue text, archived boolean DEFAULT false)
RETURNS boolean
STABLE RETURN to_regclass(attendrix_impl.queue_table(queue, archived)) IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.queue_exists IS 'Whether a queue, or its archive, is there.';

CREATE FUNCTION attendrix_impl.queue_parts(queue text) RETURNS regclass[]
STABLE RETURN array_remove(ARRAY[
    to_regclass(attendrix_impl.queue_table(queue)),
    to_regclass(attendrix_impl.queue_table(queue, archived => true)),
    to_regclass(attendrix_impl.queue_table(queue || '_msg_id_seq'))
], NULL);
COMMENT ON FUNCTION attendrix_impl.queue_parts IS
    'A queue''s table, archive and sequence, where they are there.';

CREATE FUNCTION attendrix_impl.create_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM pgmq.create(queue);
    -- A queue is small and turns over all the time.
    EXECUTE format(
        'ALTER TABLE %s '
        'SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)',
        attendrix_impl.queue_table(queue));
END $$;
COMMENT ON FUNCTION attendrix_impl.create_queue IS 'Creates a queue and its archive.';

CREATE FUNCTION attendrix_impl.drop_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    IF attendrix_impl.queue_exists(queue) THEN
        PERFORM pgmq.drop_queue(queue);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_queue IS
    'Drops a queue and its archive, if they are there.';

CREATE FUNCTION attendrix_impl.grant_queue(queue text, role name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA pgmq TO %I', role);
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s, %s TO %I',
                   attendrix_impl.queue_table(queue),
                   attendrix_impl.queue_table(queue, archived => true), role);
END $$;
COMMENT ON FUNCTION attendrix_impl.grant_queue IS 'Lets a role work a queue and its archive.';

CREATE FUNCTION attendrix_impl.may_read_queue(queue text, role oid) RETURNS boolean
STABLE RETURN has_schema_privilege(role, to_regnamespace('pgmq'), 'USAGE')
    AND has_table_privilege(role, to_regclass(attendrix_impl.queue_table(queue)), 'SELECT');
COMMENT ON FUNCTION attendrix_impl.may_read_queue IS
    'Whether a role may read a queue; not true of one that is missing.';

-- Messages --------------------------------------------------------------------------------------

CREATE FUNCTION attendrix_impl.post(
    queue text, bodies jsonb[], visible_at timestamptz, notes jsonb DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE queue
        WHEN 'gcal_sync_queue' THEN
            INSERT INTO pgmq.q_gcal_sync_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
        WHEN 'notification_queue' THEN
            INSERT INTO pgmq.q_notification_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
        WHEN 'scheduled_job_queue' THEN
            INSERT INTO pgmq.q_scheduled_job_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.post IS
    'Adds messages as they are, with notes as their headers.';

CREATE FUNCTION attendrix_impl.messages(
    queue text, msg_ids bigint[] DEFAULT NULL, archived boolean DEFAULT false
) RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.queue_exists(queue, archived) THEN
        RETURN QUERY EXECUTE format($query$
            SELECT msg_id, read_ct, enqueued_at, vt,
                   attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
            FROM %s
            WHERE $1 IS NULL OR msg_id = ANY ($1)
        $query$, attendrix_impl.queue_table(queue, archived)) USING msg_ids;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.messages IS
    'These messages of a queue or of its archive, or else all. A missing queue has none.';

CREATE FUNCTION attendrix_impl.lock_messages(queue text, msg_ids bigint[])
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format($query$
        SELECT msg_id, read_ct, enqueued_at, vt,
               attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
        FROM %s
        WHERE msg_id = ANY ($1) FOR UPDATE
    $query$, attendrix_impl.queue_table(queue)) USING msg_ids;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_messages IS 'Locks these messages, to be rewritten.';

CREATE FUNCTION attendrix_impl.rewrite_message(
    queue text, changed attendrix_impl.message, archived boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'UPDATE %s SET vt = $2, message = coalesce($3, message), headers = $4 WHERE msg_id = $1',
        attendrix_impl.queue_table(queue, archived))
    USING changed.msg_id, changed.vt, changed.body, changed.headers;
END $$;
COMMENT ON FUNCTION attendrix_impl.rewrite_message IS
    'Stores a message''s vt, body and headers. A body that was too large to read stays as it is.';

CREATE FUNCTION attendrix_impl.delete_messages(
    queue text, msg_ids bigint[], archived boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF msg_ids <> '{}' AND attendrix_impl.queue_exists(queue, archived) THEN
        EXECUTE format('DELETE FROM %s WHERE msg_id = ANY ($1)',
                       attendrix_impl.queue_table(queue, archived)) USING msg_ids;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_messages IS 'Deletes from a queue, or from its archive.';

CREATE FUNCTION attendrix_impl.post_job(queue text, job attendrix_impl.job, OUT msg_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO %s (vt, message, read_ct, last_read_at) VALUES (now(), $1, $2, now()) '
        'RETURNING msg_id', attendrix_impl.queue_table(queue))
    INTO msg_id USING job.args || '{"v": 1}', job.runs;
END $$;
COMMENT ON FUNCTION attendrix_impl.post_job IS
    'Makes a message of a job that is given up, with a read for each of its runs.';

CREATE FUNCTION attendrix_impl.archive_message(queue text, msg_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pgmq.archive(queue, msg_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.archive_message IS 'Moves a message to its queue''s archive.';

CREATE FUNCTION attendrix_impl.prune_archive(queue text, before timestamptz, most integer)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    EXECUTE format($query$
        DELETE FROM %1$s WHERE archived_at < $2 AND msg_id = ANY (ARRAY(
            SELECT old.msg_id FROM %1$s AS old
            WHERE old.archived_at < $2 AND NOT EXISTS (
                SELECT FROM attendrix_impl.dead_letter AS letter
                WHERE letter.queue = $1 AND letter.msg_id = old.msg_id)
            LIMIT $3 FOR UPDATE SKIP LOCKED))
    $query$, attendrix_impl.queue_table(queue, archived => true)) USING queue, before, most;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_archive IS
    'Deletes old archived messages that no dead letter needs. Returns how many.';

CREATE FUNCTION attendrix_impl.take_messages(queue text, msg_ids bigint[])
RETURNS TABLE (msg_id bigint, vt timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE queue
        WHEN 'gcal_sync_queue' THEN
            RETURN QUERY DELETE FROM pgmq.q_gcal_sync_queue AS taken
            WHERE taken.msg_id = ANY (msg_ids) RETURNING taken.msg_id, taken.vt;
        WHEN 'notification_queue' THEN
            RETURN QUERY DELETE FROM pgmq.q_notification_queue AS taken
            WHERE taken.msg_id = ANY (msg_ids) RETURNING taken.msg_id, taken.vt;
        WHEN 'scheduled_job_queue' THEN
            RETURN QUERY DELETE FROM pgmq.q_scheduled_job_queue AS taken
            WHERE taken.msg_id = ANY (msg_ids) RETURNING taken.msg_id, taken.vt;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.take_messages IS
    'Deletes messages that become jobs or log rows. Returns those that were still there.';

CREATE FUNCTION attendrix_impl.read_messages(queue text, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    due refcursor;
    next_at timestamptz;
    next record;
    body text;
    readable jsonb;
    bytes bigint := 0;
    messages json[] := '{}';
    more boolean;
BEGIN
    CASE queue
        WHEN 'gcal_sync_queue' THEN
            OPEN due FOR SELECT msg_id, message, headers FROM pgmq.q_gcal_sync_queue
            WHERE vt <= at ORDER BY vt FOR UPDATE SKIP LOCKED;
            next_at := (SELECT vt FROM pgmq.q_gcal_sync_queue WHERE vt > at ORDER BY vt LIMIT 1);
        WHEN 'notification_queue' THEN
            OPEN due FOR SELECT msg_id, message, headers FROM pgmq.q_notification_queue
            WHERE vt <= at ORDER BY vt FOR UPDATE SKIP LOCKED;
            next_at := (SELECT vt FROM pgmq.q_notification_queue WHERE vt > at ORDER BY vt LIMIT 1);
        WHEN 'scheduled_job_queue' THEN
            OPEN due FOR SELECT msg_id, message, headers FROM pgmq.q_scheduled_job_queue
            WHERE vt <= at ORDER BY vt FOR UPDATE SKIP LOCKED;
            next_at := (
                SELECT vt FROM pgmq.q_scheduled_job_queue WHERE vt > at ORDER BY vt LIMIT 1);
    END CASE;
    LOOP
        FETCH due INTO next;
        more := FOUND;
        -- Memory, and the time for which an urgent message may have to wait, stay bounded.
        EXIT WHEN NOT more OR cardinality(messages) >= most OR bytes > 1000000;
        -- As text, so that a body which cannot be parsed spoils no other.
        body := attendrix_impl.readable_body(next.message);
        -- In a variable, or history_in() would not be inlined.
        readable := attendrix_impl.readable_headers(next.headers);
        messages := messages || json_build_object(
            'msg_id', next.msg_id, 'body', body,
            'history', attendrix_impl.history_in(readable));
        -- Finding that one is too large takes time too.
        bytes := bytes + coalesce(octet_length(body), 100000);
    END LOOP;
    CLOSE due;
    RETURN json_build_object(
        'messages', messages, 'more', more,
        'next_at', CASE WHEN next_at < '9999-01-01' THEN next_at END);
END $$;
COMMENT ON FUNCTION attendrix_impl.read_messages IS
    'The oldest due messages that nobody has locked, and when to look for the next. They need no '
    'claim: the transaction that takes them in deletes them.';
