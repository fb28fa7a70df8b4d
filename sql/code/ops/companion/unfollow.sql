-- unfollow(): ceasing to be a companion.

CREATE FUNCTION attendrix_impl.await_calls(conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '30 seconds';
BEGIN
    WHILE clock_timestamp() < deadline AND attendrix_impl.may_relay() AND attendrix_impl.ask_source(
        conninfo,
        attendrix_impl.at_source('SELECT EXISTS (TABLE attendrix_source.outbox)'))::boolean
    LOOP
        PERFORM attendrix_impl.ask_for_look(with_slow => false), pg_sleep(0.2);
    END LOOP;
    -- Once the app is detached, no push leaves.
    WHILE clock_timestamp() < deadline
        AND attendrix_impl.blocker('notification_queue') IS NULL AND (
        EXISTS (SELECT FROM attendrix_impl.messages('notification_queue') WHERE vt <= now())
        OR EXISTS (SELECT FROM attendrix.jobs
                   WHERE kind = 'send_announcement' AND state <> 'waiting')
        OR EXISTS (SELECT FROM attendrix.notification_log WHERE due_at <= clock_timestamp())
        OR EXISTS (SELECT FROM attendrix_impl.push_call WHERE claimed))
    LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_calls IS
    'Gives the workers a while to make the calls in the outbox, and to send what is due.';

CREATE FUNCTION attendrix_impl.flush_writes(conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids bigint[];
    failures jsonb;
BEGIN
    FOR ids IN
        SELECT array_agg(id) FROM (
            SELECT id, row_number() OVER (ORDER BY id) AS place FROM attendrix_impl.source_job
            WHERE attendrix_impl.may_write(kind)) AS waiting
        GROUP BY place / 20
        ORDER BY place / 20
    LOOP
        failures := attendrix_impl.ask_source(conninfo, attendrix_impl.write_statements(ids));
        DELETE FROM attendrix_impl.job
        WHERE id = ANY (ids) AND NOT failures @> jsonb_build_array(jsonb_build_object('id', id));
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.flush_writes IS 'Tries each write that waits, once.';

CREATE FUNCTION attendrix_impl.leave_source(followed attendrix_impl.source) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    server jsonb := attendrix_impl.first_contact(followed.conninfo);
    is_ours boolean := attendrix_impl.may_use(server, 'outbox') AND NOT followed.is_disowned
        AND attendrix_impl.lease_holder(followed.conninfo, server) IS NULL;
BEGIN
    PERFORM attendrix_impl.await_calls(followed.conninfo) WHERE is_ours;
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    -- What is done here can be rolled back, so it comes before what is done at the source.
    PERFORM attendrix.detach(), attendrix_impl.drop_mirrors(kept => '{}');
    PERFORM attendrix_impl.flush_writes(followed.conninfo) WHERE is_ours;
    PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(
        CASE WHEN followed.old_slots IS NOT NULL
             THEN attendrix_impl.replication_removal(followed.old_slots)
        END,
        CASE WHEN is_ours THEN attendrix_impl.removal_statement(
            ARRAY(SELECT id FROM attendrix_impl.source_call WHERE NOT is_deleted))
        END));
END $$;
COMMENT ON FUNCTION attendrix_impl.leave_source IS
    'Finishes the calls and the writes, and removes what is ours from the source.';

CREATE FUNCTION attendrix.unfollow(force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source;
    has_traces boolean;
    unwritten bigint;
BEGIN
    PERFORM attendrix_impl.require_superuser('unfollow');
    -- Two calls take turns. The worker is not locked out yet, since it must make the last calls.
    PERFORM pg_advisory_xact_lock('attendrix_impl.source'::regclass::oid::integer, 0);
    SELECT * INTO followed FROM attendrix_impl.source;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- With nothing of ours at the source, it need not be reached.
    has_traces := followed.old_slots IS NOT NULL
        OR (SELECT answer #> '{server,tables}' = '[]' FROM attendrix_impl.survey) IS NOT TRUE;
    BEGIN
        PERFORM attendrix_impl.leave_source(followed) WHERE has_traces;
    EXCEPTION WHEN connection_failure OR external_routine_exception THEN
        IF force IS NOT TRUE THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT =
                'Fix that and try again. unfollow(force => true) leaves the source as it is.';
        END IF;
        RAISE WARNING 'the source may still have our outbox, whose calls nobody will make: %',
            SQLERRM
        USING HINT = concat_ws(E';\n',
            E'Run there:\nDROP SCHEMA IF EXISTS attendrix, attendrix_source CASCADE',
            CASE WHEN followed.old_slots IS NOT NULL
                 THEN attendrix_impl.replication_removal(followed.old_slots)
            END) || ';';
    END;
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    -- Detached, the workers wait: nobody is missed, and no calendar is emptied.
    PERFORM attendrix.detach(), attendrix_impl.drop_mirrors(kept => '{}');
    PERFORM attendrix_impl.delete_dead_letters(ARRAY(
        SELECT id FROM attendrix_impl.dead_letter
        WHERE job IN (SELECT kind FROM attendrix_impl.job_kinds() WHERE is_write)));
    DELETE FROM attendrix_impl.source_job;
    GET DIAGNOSTICS unwritten = ROW_COUNT;
    IF unwritten > 0 THEN
        RAISE WARNING '% writes to the app were not made', unwritten;
    END IF;
    DELETE FROM attendrix_impl.staged;
    DELETE FROM attendrix_impl.survey;
    DELETE FROM attendrix_impl.source;
    PERFORM attendrix_impl.forget_source_password();
END $$;
COMMENT ON FUNCTION attendrix.unfollow IS
    'Makes the calls that wait in the outbox, then removes our schemas from the source and the '
    'mirrors from here. Connections, calendars and the log stay. With force, a source that cannot '
    'be reached is left as it is.';
