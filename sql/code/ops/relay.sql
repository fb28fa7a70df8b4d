-- What the app has called at the source arrives in the outbox's mirror, and is called here.

CREATE FUNCTION attendrix_impl.relay(call text, arguments jsonb, made_at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A call that was long on its way is old, and may have expired.
    due timestamptz := greatest(
        (arguments ->> 'not_before')::timestamptz, least(made_at, clock_timestamp()));
    made bigint;
BEGIN
    CASE call
    WHEN 'notify' THEN
        -- As a message, a bad one becomes a dead letter.
        PERFORM attendrix_impl.enqueue('notification_queue', arguments - 'not_before', due)
        WHERE arguments -> 'user_ids' <> '[]';
    WHEN 'request_calendar_sync' THEN
        PERFORM attendrix.request_calendar_sync(
            (arguments ->> 'user_id')::uuid, (arguments ->> 'repair')::boolean);
    WHEN 'announce' THEN
        SELECT attendrix.announce(title, body, course_id, lab_group, batch_id, due, urgent)
        INTO made
        FROM jsonb_to_record(arguments) AS given (
            title text, body text, course_id text, lab_group text, batch_id text, urgent boolean);
        UPDATE attendrix_impl.announcement SET not_before = due WHERE id = made;
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('there is no call "%s"', call);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay IS 'Makes one call of the outbox.';

CREATE FUNCTION attendrix_impl.relay_calls() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each takes a subtransaction, and Postgres keeps 64 in memory.
    most constant integer := 50;
    taken integer := 0;
    call_id uuid;
    call text;
    arguments jsonb;
    made_at timestamptz;
    refusal text;
BEGIN
    IF NOT attendrix_impl.is_following() OR attendrix_impl.is_copying() THEN
        RETURN false;
    END IF;
    FOR call_id, call, arguments, made_at IN EXECUTE format(
        'SELECT id, call, arguments, made_at FROM %s '
        'WHERE NOT EXISTS (SELECT FROM attendrix_impl.source_call WHERE id = outbox.id OFFSET 0) '
        'ORDER BY made_at LIMIT $1', to_regclass('attendrix_source.outbox')) USING most
    LOOP
        refusal := NULL;
        BEGIN
            PERFORM attendrix_impl.relay(call, arguments, made_at);
        EXCEPTION WHEN data_exception OR program_limit_exceeded OR no_data_found THEN
            refusal := format('%s(): %s', call, SQLERRM);
            RAISE WARNING 'attendrix refused a call made at the source: %', refusal;
        END;
        INSERT INTO attendrix_impl.source_call (id, refusal) VALUES (call_id, refusal);
        taken := taken + 1;
    END LOOP;
    RETURN taken = most;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_calls IS
    'Makes some of the calls that are new in the outbox, each once. True if more may wait.';

CREATE FUNCTION attendrix_impl.forget_calls() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_copying() AND EXISTS (SELECT FROM attendrix_impl.source_call) THEN
        EXECUTE format(
            'DELETE FROM attendrix_impl.source_call WHERE is_deleted '
            'AND (refusal IS NULL OR taken_at < now() - interval ''7 days'') '
            'AND NOT EXISTS (SELECT FROM %s WHERE id = source_call.id)',
            to_regclass('attendrix_source.outbox'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_calls IS
    'Forgets the calls whose deletion has come back from the source. A refusal stays a week.';
