-- The calendar queue. A message says who may be out of date, never what to write.

CREATE FUNCTION attendrix_impl.queue_students(user_ids uuid[], repair boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queued bigint;
BEGIN
    INSERT INTO pgmq.q_gcal_sync_queue (vt, message)
    SELECT clock_timestamp(), jsonb_build_object('v', 1, 'user_id', c.user_id) || CASE WHEN repair THEN '{"repair": true}'::jsonb ELSE '{}' END
    FROM attendrix_impl.connection c WHERE c.user_id = ANY (user_ids) AND c.status = 'active';
    GET DIAGNOSTICS queued = ROW_COUNT;
    PERFORM attendrix_impl.wake('gcal_sync_queue');
    RETURN queued;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_students IS 'A message for each of these students who is connected. Returns how many.';

CREATE FUNCTION attendrix_impl.queue_audience(audience jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    audience := jsonb_strip_nulls(audience);
    IF jsonb_path_exists(audience, '$.*[*]') THEN
        PERFORM attendrix_impl.enqueue('gcal_sync_queue', audience);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_audience IS 'One message about many students, unless it names none.';

CREATE FUNCTION attendrix.request_calendar_sync(user_id uuid, repair boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    IF NOT EXISTS (SELECT FROM attendrix_impl.connection c WHERE c.user_id = $1 AND c.status = 'active') THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_strip_nulls(jsonb_build_object('user_id', user_id, 'repair', nullif(repair, false))));
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.request_calendar_sync IS
    'Queues a student''s sync in the caller''s transaction; false if they are not connected. With repair, hand edits are undone too.';

CREATE FUNCTION attendrix.set_calendar_kind(kind text, enabled boolean, user_id uuid DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('enabled', enabled IS NOT NULL);
    PERFORM attendrix_impl.require_student(user_id) WHERE user_id IS NOT NULL;
    kind := lower(btrim(kind, E' \t\r\n'));
    IF (kind IN ('class', 'exam', 'task', 'academic_event')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown kind of event "%s"', kind), HINT = 'The kinds are class, exam, task and academic_event.';
    END IF;
    INSERT INTO attendrix_impl.calendar_switch VALUES (coalesce($3, '00000000-0000-0000-0000-000000000000'), $1, $2)
    ON CONFLICT ON CONSTRAINT calendar_switch_pkey DO UPDATE SET enabled = $2;
    PERFORM attendrix_impl.queue_audience(CASE WHEN user_id IS NULL THEN '{"everyone": true}' ELSE jsonb_build_object('user_ids', ARRAY[user_id]) END);
END $$;
COMMENT ON FUNCTION attendrix.set_calendar_kind IS 'Switches a kind of event on or off, for one student or for everyone. Either off wins.';

CREATE FUNCTION attendrix_impl.calendar_outlook() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    cutover timestamptz := (SELECT c.at FROM attendrix_impl.cutover c WHERE c.at > now());
BEGIN
    RETURN json_build_object(
        'audiences', ARRAY(
            SELECT attendrix_impl.envelope(msg_id, body, headers) FROM (
                SELECT *, sum(octet_length(body)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before FROM (
                    SELECT msg_id, message::text AS body, headers FROM pgmq.q_gcal_sync_queue
                    WHERE message ->> 'user_id' IS NULL AND message ->> 'errand' IS NULL AND vt <= at LIMIT 500 FOR UPDATE SKIP LOCKED) due) counted
            WHERE coalesce(bytes_before, 0) < 1000000),
        'errands_due', EXISTS (SELECT FROM pgmq.q_gcal_sync_queue WHERE message ->> 'user_id' IS NULL AND message ->> 'errand' IS NOT NULL AND vt <= at),
        'syncs_due', cutover IS NULL AND EXISTS (SELECT FROM pgmq.q_gcal_sync_queue WHERE vt <= at),
        'next_at', least(cutover, (SELECT min(vt) FROM pgmq.q_gcal_sync_queue WHERE vt > at AND vt < '9999-01-01')));
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_outlook IS 'The messages to split, and what else is due. No calendar is written before the cut-over.';

CREATE FUNCTION attendrix_impl.split_calendar_messages(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    audiences jsonb[];
    codes text[];
    students uuid[];
BEGIN
    WITH taken AS (
        DELETE FROM pgmq.q_gcal_sync_queue q USING jsonb_array_elements(messages) m WHERE q.msg_id = (m #> '{0,msg_id}')::bigint RETURNING m -> 1 AS audience
    )
    SELECT array_agg(audience) INTO audiences FROM taken;
    codes := ARRAY(SELECT DISTINCT jsonb_array_elements_text(a -> 'course_codes') FROM unnest(audiences) a);
    students := ARRAY(
        SELECT jsonb_array_elements_text(a -> 'user_ids')::uuid FROM unnest(audiences) a
        UNION
        SELECT e.user_id FROM (SELECT DISTINCT jsonb_array_elements(a -> 'groups') FROM unnest(audiences) a) g (pair)
        JOIN attendrix_impl.enrolment e ON e.valid_to = 'infinity' AND attendrix_impl.in_group(e, g.pair ->> 0, g.pair ->> 1)
        UNION
        SELECT s.user_id FROM attendrix_impl.seat s WHERE codes <> '{}' AND s.course_code = ANY (codes)
        UNION
        SELECT c.user_id FROM attendrix_impl.connection c WHERE EXISTS (SELECT FROM unnest(audiences) a WHERE a -> 'everyone' = 'true'));
    -- A student whose message still waits untouched needs no second one, so an outage cannot pile them up.
    PERFORM attendrix_impl.queue_students(ARRAY(
        SELECT student FROM unnest(students) student WHERE NOT EXISTS (
            SELECT FROM pgmq.q_gcal_sync_queue q
            WHERE q.message ->> 'user_id' = student::text AND q.read_ct = 0 AND q.vt <= now()
              AND q.message - 'repair' = jsonb_build_object('v', 1, 'user_id', student) OFFSET 0)));
END $$;
COMMENT ON FUNCTION attendrix_impl.split_calendar_messages IS 'Deletes messages about many students, and sends one for each.';

CREATE FUNCTION attendrix_impl.claim_student_messages(request jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    r record;
    result json;
BEGIN
    SELECT * INTO r FROM jsonb_to_record(request) x (room integer, busy text[], suspects_only boolean);
    -- As pgmq.read, but fresh news first, and then whoever has the soonest event still to be written.
    WITH due AS (
        SELECT msg_id, message ->> 'user_id' AS user_id FROM pgmq.q_gcal_sync_queue
        WHERE message ->> 'user_id' IS NOT NULL AND vt <= at AND lower(message ->> 'user_id') <> ALL (r.busy)
          AND (NOT r.suspects_only OR headers ? 'attendrix_suspect')
        ORDER BY (message ->> 'next') COLLATE "C" NULLS FIRST, msg_id LIMIT r.room FOR UPDATE SKIP LOCKED
    ), taken AS (
        UPDATE pgmq.q_gcal_sync_queue q
        SET vt = at + attendrix_impl.setting('visibility_timeout'), read_ct = read_ct + 1, headers = attendrix_impl.claimed(headers, r.suspects_only)
        WHERE q.msg_id = ANY (ARRAY(SELECT min(msg_id) FROM due GROUP BY user_id))
        RETURNING attendrix_impl.envelope(q.msg_id, q.message::text, q.headers) AS envelope
    )
    SELECT coalesce(json_agg(envelope), '[]') INTO result FROM taken;
    RETURN result;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_student_messages IS 'Claims one message each for students who are not being synced.';

CREATE FUNCTION attendrix_impl.after_sync_setbacks(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid;
BEGIN
    -- A student who keeps waiting gives way, or a few of them could take every probe in an outage.
    UPDATE pgmq.q_gcal_sync_queue q SET message = q.message || jsonb_build_object('next', attendrix_impl.sortable(now() + interval '10 years'))
    FROM jsonb_to_recordset(rulings) r (msg_id bigint, history jsonb)
    WHERE q.msg_id = r.msg_id AND (r.history -> 'waits')::integer >= 4 AND q.message ->> 'user_id' IS NOT NULL;
    FOR student IN
        UPDATE attendrix_impl.connection c SET last_error = 'The calendar could not be updated. It will be tried again.', shown = false
        FROM jsonb_to_recordset(rulings) r (msg_id bigint, delay float8, fatal boolean) JOIN pgmq.a_gcal_sync_queue a USING (msg_id)
        WHERE r.delay IS NULL AND c.user_id = attendrix_impl.as_uuid(a.message ->> 'user_id') AND c.status = 'active' AND NOT r.fatal
        RETURNING c.user_id
    LOOP
        PERFORM attendrix_impl.show_status(student);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.after_sync_setbacks IS 'Reorders students who wait, and tells the phone of a sync that was given up.';

CREATE FUNCTION attendrix_impl.sortable(at timestamptz) RETURNS text
STABLE RETURN to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"');
COMMENT ON FUNCTION attendrix_impl.sortable IS 'An instant as text that sorts in time order.';
