-- The source worker's turns, apart from its looks. It carries statements to the source and brings
-- back the reply, with no transaction open here meanwhile.

CREATE FUNCTION attendrix_impl.contact() RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM attendrix_impl.source WHERE place <> attendrix_impl.place()) THEN
        UPDATE attendrix_impl.source SET place = NULL;
    END IF;
    RETURN (
        SELECT json_build_object(
            'follow_id', follow_id,
            'conninfo', conninfo,
            'is_copying', attendrix_impl.is_copying(),
            'is_disowned', is_disowned,
            'may_send', place IS NOT NULL,
            'has_old_slots', old_slots IS NOT NULL,
            'due_write', (
                SELECT kind FROM attendrix_impl.source_job
                WHERE kind = ANY (writable_parts) AND (due_at <= now() OR claim IS NOT NULL)
                LIMIT 1),
            'has_made_calls', EXISTS (SELECT FROM attendrix_impl.source_call WHERE NOT is_deleted))
        FROM attendrix_impl.source);
END $$;
COMMENT ON FUNCTION attendrix_impl.contact IS 'How to reach the source, and what there is to do.';

CREATE FUNCTION attendrix_impl.write_statements(job_ids bigint[]) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.at_source(format('SELECT attendrix_source.write(%L)', (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'id', id, 'part', kind, 'arguments', arguments) ORDER BY id, place), '[]')
        FROM attendrix_impl.job, LATERAL (
            SELECT args -> 'arguments', 1 WHERE kind <> 'show_google_status'
            UNION ALL
            SELECT to_jsonb(arguments), ordinality
            FROM attendrix_impl.status_writes(args) WITH ORDINALITY
            WHERE kind = 'show_google_status'
        ) AS write (arguments, place)
        WHERE id = ANY (job_ids))));
END $$;
COMMENT ON FUNCTION attendrix_impl.write_statements IS
    'Makes these jobs'' writes at the source, and returns those that failed.';

CREATE FUNCTION attendrix_impl.calls_to_delete() RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The lock is a write, so the commit flushes the relays before it.
    calls uuid[] := ARRAY(
        SELECT id FROM attendrix_impl.source_call WHERE NOT is_deleted LIMIT 10000 FOR UPDATE);
BEGIN
    RETURN json_build_array(calls, attendrix_impl.at_source(
        format('DELETE FROM attendrix_source.outbox WHERE id = ANY (%L)', calls)));
END $$;
COMMENT ON FUNCTION attendrix_impl.calls_to_delete IS
    'The calls that were made here and are still in the outbox, and what deletes them there.';

CREATE FUNCTION attendrix_impl.note_calls_deleted(calls uuid[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.source_call SET is_deleted = true WHERE id = ANY (calls);
    -- Until then, a source that is restored from a backup may bring a call again.
    DELETE FROM attendrix_impl.source_call
    WHERE is_deleted AND taken_at < now() - interval '7 days';
END $$;
COMMENT ON FUNCTION attendrix_impl.note_calls_deleted IS 'Once the source has deleted these.';

CREATE FUNCTION attendrix_impl.update_statements() RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT attendrix_impl.at_source(VARIADIC attendrix_impl.replication_removal(old_slots)
            || CASE WHEN attendrix_impl.may_use(answer -> 'server', 'outbox')
                    THEN attendrix_impl.source_statements(answer) ELSE '{}'
               END)
        FROM attendrix_impl.source, attendrix_impl.survey);
END $$;
COMMENT ON FUNCTION attendrix_impl.update_statements IS
    'Drops what 0.2.0 had at the source for replication, and gives its outbox this version''s '
    'calls.';

CREATE FUNCTION attendrix_impl.drop_old_slots(id uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.source SET old_slots = NULL WHERE follow_id = id;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_old_slots IS 'Once update_statements() have been run.';

CREATE FUNCTION attendrix_impl.note_source_error(why text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.source SET trouble = why WHERE trouble IS DISTINCT FROM why;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_source_error IS 'Records why the source did not answer.';

CREATE FUNCTION attendrix_impl.note_report(id uuid, report jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_follow(id);
    -- Only a row that changes is written, which is seldom.
    UPDATE attendrix_impl.mirror
    SET (is_slow, stopped_at, verified_at, fault)
        = (state.is_slow, state.stopped_at, state.verified_at, state.fault)
    FROM (
        SELECT name, told.is_slow,
               CASE WHEN NOT is_current THEN coalesce(earlier.current_at, '-infinity') END
                   AS stopped_at,
               coalesce(told.verified_at, earlier.verified_at) AS verified_at,
               coalesce(told.fault, CASE WHEN is_stopped
                   THEN (SELECT fault FROM attendrix_impl.shapes() AS shape
                         WHERE shape.name = told.name)
               END) AS fault
        FROM jsonb_to_recordset(report -> 'tables') AS told (
            name text, is_slow boolean, is_stopped boolean, is_current boolean,
            verified_at timestamptz, fault text)
        JOIN attendrix.mirrors AS earlier USING (name)
    ) AS state
    WHERE attendrix_impl.mirror_name(mirror) = state.name
      AND (mirror.is_slow, mirror.stopped_at, mirror.verified_at, mirror.fault)
          IS DISTINCT FROM (state.is_slow, state.stopped_at, state.verified_at, state.fault);
    UPDATE attendrix_impl.source
    SET news_at = coalesce((report ->> 'news_at')::timestamptz, news_at),
        slow_at = coalesce((report ->> 'slow_at')::timestamptz, slow_at),
        heard_at = coalesce((report ->> 'heard_at')::timestamptz, heard_at),
        trouble = NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_report IS
    'Stores how fresh each mirror is. Every instant is of this server''s clock.';
