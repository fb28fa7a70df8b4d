-- What the app has called at the source is staged by a glance, and called here. outbox.sql is the
-- other half.

CREATE TYPE attendrix_impl.call AS (
    id uuid, call text, arguments jsonb, made_at timestamptz,
    -- In seconds of the source's clock, at the glance.
    age float8
);
COMMENT ON TYPE attendrix_impl.call IS 'A row of the source''s outbox.';

CREATE FUNCTION attendrix_impl.staged_calls(of_lane text) RETURNS attendrix_impl.call[]
STABLE RETURN ARRAY(
    SELECT made
    FROM attendrix_impl.staged, unnest(lines) AS line,
         jsonb_populate_record(NULL::attendrix_impl.call, line::jsonb) AS made
    WHERE lane = of_lane AND mirror IS NULL
      AND NOT EXISTS (SELECT FROM attendrix_impl.source_call WHERE id = made.id OFFSET 0)
    ORDER BY made.made_at
);
COMMENT ON FUNCTION attendrix_impl.staged_calls IS 'Those that have not been made, in order.';

CREATE FUNCTION attendrix_impl.relay_announcement(given jsonb, due timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made bigint := attendrix.announce(
        given ->> 'title', given ->> 'body', given ->> 'course_id', given ->> 'lab_group',
        given ->> 'batch_id', due, (given ->> 'urgent')::boolean);
BEGIN
    -- One that 0.2.0 put in the outbox has no id.
    UPDATE attendrix_impl.announcement
    SET not_before = due, id = coalesce((given ->> 'id')::bigint, id)
    WHERE id = made;
    PERFORM attendrix_impl.schedule_announcement(id)
    FROM unnest(ARRAY[made, (given ->> 'id')::bigint]) AS id;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_announcement IS
    'Makes an announcement under the id that the source gave its caller.';

CREATE FUNCTION attendrix_impl.relay(made attendrix_impl.call) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given jsonb := made.arguments;
    -- A call that was long on its way is old, and may have expired.
    due timestamptz := greatest(
        (given ->> 'not_before')::timestamptz, least(made.made_at, clock_timestamp()));
BEGIN
    CASE made.call
    WHEN 'notify' THEN
        -- As a message, a bad one becomes a dead letter.
        PERFORM attendrix_impl.enqueue('notification_queue', given - 'not_before', due)
        WHERE given -> 'user_ids' <> '[]';
    WHEN 'request_calendar_sync' THEN
        PERFORM attendrix.request_calendar_sync(
            (given ->> 'user_id')::uuid, (given ->> 'repair')::boolean);
    WHEN 'announce' THEN
        PERFORM attendrix_impl.relay_announcement(given, due);
    WHEN 'edit_announcement' THEN
        PERFORM attendrix.edit_announcement(
            (given ->> 'id')::bigint, given ->> 'title', given ->> 'body',
            (given ->> 'not_before')::timestamptz);
    WHEN 'cancel_announcement' THEN
        PERFORM attendrix.cancel_announcement(
            (given ->> 'id')::bigint, (given ->> 'stop_rest')::boolean);
    WHEN 'hold_changes' THEN
        PERFORM attendrix.hold_changes();
    WHEN 'release_changes' THEN
        -- Nobody at the source can see what else waits, so only what came under the hold is silent.
        PERFORM attendrix_impl.release_all(true, silent_from => CASE
            WHEN NOT (given ->> 'announce')::boolean
                THEN coalesce((SELECT held_at FROM attendrix_impl.publishing), '-infinity')
        END);
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('there is no call "%s"', made.call);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay IS 'Makes one call of the outbox.';

CREATE FUNCTION attendrix_impl.relay_all(calls attendrix_impl.call[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    half integer := cardinality(calls) / 2;
    made attendrix_impl.call;
BEGIN
    FOREACH made IN ARRAY calls LOOP
        PERFORM attendrix_impl.relay(made);
    END LOOP;
    INSERT INTO attendrix_impl.source_call (id) SELECT id FROM unnest(calls);
EXCEPTION WHEN data_exception OR program_limit_exceeded OR no_data_found OR unique_violation
    OR SQLSTATE '55000'
THEN
    IF half > 0 THEN
        PERFORM attendrix_impl.relay_all(calls[:half]), attendrix_impl.relay_all(calls[half + 1:]);
    ELSIF SQLSTATE <> '55000' OR made.call <> 'announce' THEN
        RAISE WARNING 'attendrix refused a call made at the source: %(): %', made.call, SQLERRM;
        INSERT INTO attendrix_impl.source_call (id, refusal)
        VALUES (made.id, format('%s(): %s', made.call, SQLERRM));
    ELSE
        RAISE;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_all IS
    'Makes calls in order, each once. After a refusal it halves them, to find the one at fault.';

CREATE FUNCTION attendrix_impl.may_relay() RETURNS boolean
STABLE RETURN attendrix_impl.is_attached() AND NOT attendrix_impl.is_copying()
    AND attendrix_impl.queue_exists('notification_queue')
    AND attendrix_impl.queue_exists('gcal_sync_queue');
COMMENT ON FUNCTION attendrix_impl.may_relay IS 'Otherwise the calls stay in the outbox.';

CREATE FUNCTION attendrix_impl.is_audience_stale() RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix.mirrors
    WHERE fault IS NOT NULL AND to_regclass(name) IN (
        SELECT relation
        FROM unnest('{students,enrolments,teachers,offerings,switches,push_ids}'::text[]) AS part,
             attendrix_impl.read_by(part))
);
COMMENT ON FUNCTION attendrix_impl.is_audience_stale IS
    'Whether a table has stopped that says who is there, in which course, and what they want.';

CREATE FUNCTION attendrix_impl.relay_staged(lane text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.call[] := attendrix_impl.staged_calls(lane);
BEGIN
    IF calls = '{}' OR NOT attendrix_impl.may_relay() THEN
        RETURN;
    ELSIF attendrix_impl.is_audience_stale() THEN
        -- The others would go by the students as they were before the call's own transaction.
        calls := ARRAY(
            SELECT made FROM unnest(calls) AS made
            WHERE made.call IN ('hold_changes', 'release_changes')
               OR made.arguments ->> 'id' IN (SELECT id::text FROM attendrix_impl.announcement));
    END IF;
    PERFORM attendrix_impl.relay_all(calls);
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_staged IS 'Makes the calls that a pass has brought.';
