-- The only file that knows PGMQ: versions from 1.11.
--
-- It uses PGMQ's tables where PGMQ's functions cannot choose messages as we need, or would plan a
-- hot statement afresh each time. Whatever those functions keep up to date is kept here too: a
-- claim counts as a read, in read_ct and last_read_at.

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

CREATE FUNCTION attendrix_impl.index_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Not IF NOT EXISTS, which would first wait for every writer of the queue.
    IF to_regclass('pgmq.attendrix_of_student') IS NOT NULL
       AND to_regclass('pgmq.attendrix_in_turn') IS NOT NULL THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.unindex_queues();
    -- These spell out attendrix_impl.label, since an index that named it would block an update.
    CREATE INDEX attendrix_of_student ON pgmq.q_gcal_sync_queue ((
        CASE WHEN jsonb_typeof(message -> 'user_id') = 'string'
             THEN left(message ->> 'user_id', 40) END));
    CREATE INDEX attendrix_in_turn ON pgmq.q_gcal_sync_queue ((
        CASE WHEN jsonb_typeof(message -> 'next') = 'string'
             THEN left(message ->> 'next', 40) END) COLLATE "C" NULLS FIRST, msg_id)
    WHERE CASE WHEN jsonb_typeof(message -> 'user_id') = 'string'
               THEN left(message ->> 'user_id', 40) END IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.index_queues IS 'Adds our own indexes to the calendar queue.';

CREATE FUNCTION attendrix_impl.unindex_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    DROP INDEX IF EXISTS pgmq.attendrix_of_student, pgmq.attendrix_in_turn;
    -- Those of 0.1.0.
    DROP INDEX IF EXISTS pgmq.attendrix_by_student, pgmq.attendrix_soonest_first;
END $$;
COMMENT ON FUNCTION attendrix_impl.unindex_queues IS 'Takes our own indexes off the queues.';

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

-- Messages of any queue -------------------------------------------------------------------------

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

CREATE FUNCTION attendrix_impl.claim_messages(queue text, msg_ids bigint[], as_suspects boolean)
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF msg_ids <> '{}' THEN
        RETURN QUERY EXECUTE format($query$
            UPDATE %s
            SET vt = clock_timestamp() + attendrix_impl.setting('visibility_timeout'),
                read_ct = read_ct + 1,
                last_read_at = clock_timestamp(),
                headers = attendrix_impl.noted(headers, jsonb_build_object(
                    'attendrix_claim', gen_random_uuid(), 'attendrix_suspect', nullif($2, false)))
            WHERE msg_id = ANY ($1)
            RETURNING msg_id, read_ct, enqueued_at, vt,
                      attendrix_impl.readable_body(message), headers
        $query$, attendrix_impl.queue_table(queue)) USING msg_ids, as_suspects;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_messages IS
    'Hides these messages, each under a new claim.';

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
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.take_messages IS
    'Deletes messages that are being split, and returns those that were still there.';

-- Choosing messages -----------------------------------------------------------------------------

CREATE FUNCTION attendrix_impl.next_visible(queue text, at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF queue = 'gcal_sync_queue' THEN
        RETURN (SELECT vt FROM pgmq.q_gcal_sync_queue
                WHERE vt > at AND vt < '9999-01-01' ORDER BY vt LIMIT 1);
    END IF;
    RETURN (SELECT vt FROM pgmq.q_notification_queue
            WHERE vt > at AND vt < '9999-01-01' ORDER BY vt LIMIT 1);
END $$;
COMMENT ON FUNCTION attendrix_impl.next_visible IS
    'When the next hidden message of the calendar or the notification queue appears.';

CREATE FUNCTION attendrix_impl.messages_to_split(
    queue text, at timestamptz, most integer, OUT envelopes json[], OUT more boolean
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due refcursor;
    next record;
    body text;
    bytes bigint := 0;
BEGIN
    IF queue = 'gcal_sync_queue' THEN
        OPEN due FOR
        SELECT msg_id, attendrix_impl.readable_body(message) AS message,
               attendrix_impl.readable_headers(headers) AS headers
        FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NULL
          AND (vt <= at) IS TRUE
        FOR UPDATE SKIP LOCKED;
    ELSE
        OPEN due FOR
        SELECT msg_id, attendrix_impl.readable_body(message) AS message,
               attendrix_impl.readable_headers(headers) AS headers
        FROM pgmq.q_notification_queue
        WHERE vt <= at ORDER BY vt
        FOR UPDATE SKIP LOCKED;
    END IF;
    envelopes := '{}';
    LOOP
        FETCH due INTO next;
        more := FOUND;
        -- Memory, and the time for which an urgent message may have to wait, stay bounded.
        EXIT WHEN NOT more OR cardinality(envelopes) >= most OR bytes > 1000000;
        body := next.message;
        envelopes := envelopes || attendrix_impl.envelope(next.msg_id, body, next.headers);
        -- Finding that one is too large takes time too.
        bytes := bytes + coalesce(octet_length(body), 100000);
    END LOOP;
    CLOSE due;
END $$;
COMMENT ON FUNCTION attendrix_impl.messages_to_split IS
    'Due messages about many students that nobody has locked, and whether there are more. They '
    'need no claim: splitting deletes them or does nothing.';

CREATE FUNCTION attendrix_impl.calendar_work_due(
    at timestamptz, OUT errands boolean, OUT anything boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    errands := EXISTS (
        SELECT FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NOT NULL
          AND (vt <= at) IS TRUE
    );
    anything := EXISTS (SELECT FROM pgmq.q_gcal_sync_queue WHERE vt <= at);
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_work_due IS
    'Whether an errand, and whether any message, is due on the calendar queue.';

CREATE FUNCTION attendrix_impl.messages_of_student(student uuid)
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
BEGIN
    -- Only attendrix_of_student gives this order. If the queue was analysed as empty, reading all
    -- of attendrix_in_turn looks as cheap; and a plain = would make the order needless.
    RETURN QUERY
    SELECT msg_id, read_ct, enqueued_at, vt,
           attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
    FROM pgmq.q_gcal_sync_queue
    WHERE attendrix_impl.label(message, 'user_id') = ANY (ARRAY[student::text])
    ORDER BY attendrix_impl.label(message, 'user_id');
END $$;
COMMENT ON FUNCTION attendrix_impl.messages_of_student IS
    'The messages on the calendar queue that are about this student alone.';

CREATE FUNCTION attendrix_impl.soonest_student_messages(
    room integer, busy uuid[], suspects_only boolean
) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    chosen bigint[];
BEGIN
    WITH due AS (
        SELECT msg_id, attendrix_impl.label(message, 'user_id') AS user_id
        FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NOT NULL
          AND vt <= at
          AND lower(attendrix_impl.label(message, 'user_id')) <> ALL (busy::text[])
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
        ORDER BY attendrix_impl.label(message, 'next') COLLATE "C" NULLS FIRST, msg_id
        LIMIT room FOR UPDATE SKIP LOCKED
    )
    SELECT ARRAY(SELECT min(msg_id) FROM due GROUP BY user_id) INTO chosen;
    RETURN chosen;
END $$;
COMMENT ON FUNCTION attendrix_impl.soonest_student_messages IS
    'Locks one due message each for students who are not busy: fresh news first, and then whoever '
    'has the soonest event still to be written.';

CREATE FUNCTION attendrix_impl.due_errands(room integer, busy bigint[], suspects_only boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT msg_id FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NOT NULL
          AND vt <= clock_timestamp()
          AND msg_id <> ALL (busy)
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
        ORDER BY read_ct, msg_id
        LIMIT room FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.due_errands IS 'Locks the due errands that were tried least.';

CREATE FUNCTION attendrix_impl.due_job(barred_jobs text[], busy bigint[], suspects_only boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT msg_id FROM pgmq.q_scheduled_job_queue
        WHERE vt <= clock_timestamp()
          AND msg_id <> ALL (busy)
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
          AND (attendrix_impl.readable_body(message) ->> 'job' = ANY (barred_jobs)) IS NOT TRUE
        ORDER BY vt, msg_id
        LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.due_job IS
    'Locks the job that has been due longest, if there is one of a kind that is not barred.';
