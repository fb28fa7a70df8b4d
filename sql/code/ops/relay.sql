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
        PERFORM attendrix_impl.note_hold(made), attendrix.hold_changes();
    WHEN 'release_changes' THEN
        PERFORM attendrix_impl.release_all((given ->> 'announce')::boolean);
        UPDATE attendrix_impl.source SET has_late_hold = false;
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
STABLE RETURN to_regclass('attendrix_app.students') IS NOT NULL AND NOT attendrix_impl.is_copying()
    AND attendrix_impl.queue_exists('notification_queue')
    AND attendrix_impl.queue_exists('gcal_sync_queue');
COMMENT ON FUNCTION attendrix_impl.may_relay IS 'Otherwise the calls stay in the outbox.';

CREATE FUNCTION attendrix_impl.relay_staged(lane text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.call[] := attendrix_impl.staged_calls(lane);
BEGIN
    IF calls <> '{}' AND attendrix_impl.may_relay() THEN
        PERFORM attendrix_impl.relay_all(calls);
    ELSIF EXISTS (SELECT FROM unnest(calls) WHERE call = 'hold_changes') THEN
        -- setup() would publish the edits before their hold was relayed.
        UPDATE attendrix_impl.publishing SET held_at = now(), due_at = NULL WHERE held_at IS NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_staged IS 'Makes the calls that a pass has brought.';

CREATE FUNCTION attendrix_impl.note_hold(made attendrix_impl.call) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.source
    SET has_late_hold = (now() - made.age * interval '1 second' < news_at + interval '1 minute')
        IS NOT TRUE
    WHERE EXISTS (SELECT FROM attendrix_impl.publishing WHERE held_at IS NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_hold IS
    'As a hold begins, notes whether we had been away: edits from before it then cannot be told '
    'from those under it.';

CREATE FUNCTION attendrix_impl.doubt_of_silence(tallies jsonb, is_exact boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN (SELECT has_late_hold FROM attendrix_impl.source)
            THEN 'the companion was away when those edits began'
        WHEN NOT is_exact OR EXISTS (
            SELECT FROM attendrix_impl.shapes() AS shape, attendrix_impl.summary_of(shape) AS ours
            WHERE NOT is_slow AND NOT is_stopped
              AND (ours -> 'rows' < tallies -> name -> 'rows'
                   OR ours -> 'digest' <> tallies -> name -> 'digest'))
            THEN 'rows were deleted, or a view or very many rows changed, before it arrived'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.doubt_of_silence IS
    'Why a silent release would swallow more than its own edits, or NULL.';

-- The rows that were written after the release have been held back, and are news as usual.
CREATE FUNCTION attendrix_impl.relay_silence(lane text, is_exact boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.call[] := ARRAY(
        SELECT made FROM unnest(attendrix_impl.staged_calls(lane)) AS made
        WHERE made.call IN ('hold_changes', 'release_changes'));
    last integer := (
        SELECT max(ordinality) FROM unnest(calls) WITH ORDINALITY
        WHERE arguments -> 'announce' = 'false');
    made attendrix_impl.call;
    doubt text;
BEGIN
    IF last IS NULL OR NOT attendrix_impl.may_relay() THEN
        RETURN;
    END IF;
    FOREACH made IN ARRAY calls[:last] LOOP
        doubt := NULL;
        IF made.arguments -> 'announce' = 'false' THEN
            PERFORM attendrix_impl.note_hold(made);
            doubt := attendrix_impl.doubt_of_silence(
                (calls[last]).arguments -> 'tallies', is_exact);
            made.arguments := jsonb_build_object('announce', doubt IS NOT NULL);
        END IF;
        PERFORM attendrix_impl.relay_all(ARRAY[made]);
        UPDATE attendrix_impl.source_call
        SET refusal = 'release_changes(): it was made with pushes, because ' || doubt
        WHERE id = made.id AND doubt IS NOT NULL;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_silence IS
    'Makes the holds and releases up to the last silent one. In doubt, students are told.';
