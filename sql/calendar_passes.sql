-- A student's sync is a series of passes. Each takes the lease, makes one step at Google, saves
-- what came of it, and puts the student's message back if more is left.

CREATE FUNCTION attendrix_impl.end_pass(ticket jsonb, finished boolean, next timestamptz DEFAULT NULL, resume_at timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF finished THEN
        DELETE FROM pgmq.q_gcal_sync_queue WHERE msg_id = (ticket -> 'msg_id')::bigint;
    ELSE
        UPDATE pgmq.q_gcal_sync_queue
        SET vt = greatest(resume_at, now()), message = message || jsonb_strip_nulls(jsonb_build_object('next', attendrix_impl.sortable(next))),
            headers = headers - ARRAY['attendrix_claim', 'attendrix_suspect']
        WHERE msg_id = (ticket -> 'msg_id')::bigint;
    END IF;
    DELETE FROM attendrix.gcal_user_sync_leases WHERE worker_id = attendrix_impl.holder(ticket ->> 'claim');
END $$;
COMMENT ON FUNCTION attendrix_impl.end_pass IS 'Releases the lease, and deletes the student''s message or puts it back.';

CREATE FUNCTION attendrix_impl.note_synced(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.connection
    SET last_synced_at = now(), shown = false,
        last_error = (SELECT format('Google refused %s of the events.', count(*)) FROM attendrix_impl.calendar_event
                      WHERE user_id = student AND refusal IS NOT NULL AND ends_at > now() HAVING count(*) > 0)
    WHERE user_id = student;
    PERFORM attendrix_impl.show_status(student);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_synced IS 'Records that nothing is left to write for a student.';

CREATE FUNCTION attendrix_impl.next_writes(student uuid, first_week_only boolean, OUT changes json, OUT next timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH soonest AS (
        SELECT c.*, row_number() OVER () AS place, count(*) OVER () AS total, min(c.happens_at) OVER () AS earliest
        FROM (SELECT * FROM attendrix_impl.calendar_changes(student) ORDER BY happens_at, item_id LIMIT 51) c
    ), chosen AS (
        -- Quota goes to everyone's first week before anyone's second, unless there is little to do.
        SELECT item_id, coalesce(event_id, attendrix.gcal_event_id(student, item_id)) AS event_id, id_state, sequence, detours, content_hash,
               happens_at, ends_at, event,
               place <= 50 AND (NOT first_week_only OR total <= 10 OR happens_at < greatest(earliest, now()) + interval '7 days') AS taken
        FROM soonest
    ), unsure AS (
        INSERT INTO attendrix_impl.calendar_event AS l (user_id, item_id, ends_at, event_id)
        SELECT student, item_id, ends_at, event_id FROM chosen WHERE taken
        ON CONFLICT (user_id, item_id) DO UPDATE SET content_hash = NULL, ends_at = excluded.ends_at
    )
    SELECT json_agg(chosen) FILTER (WHERE taken), min(happens_at) FILTER (WHERE NOT taken) INTO changes, next FROM chosen;
END $$;
COMMENT ON FUNCTION attendrix_impl.next_writes IS 'The soonest changes that fit a batch, marked as unsure in the ledger, and when the first of the rest happens.';

CREATE FUNCTION attendrix_impl.plan_pass(ticket jsonb, sync jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := sync ->> 'user_id';
    c attendrix_impl.connection;
    wish record;
    writes record;
    repair boolean;
    step json;
    next timestamptz;
BEGIN
    IF NOT attendrix.acquire_gcal_user_sync_lease(student, attendrix_impl.holder(ticket ->> 'claim'), ceil(extract(epoch FROM attendrix_impl.setting('lease_ttl')))::integer) THEN
        RETURN '{"wait": "another worker holds the student''s lease"}';
    END IF;
    -- This pass sees every change that the student's other waiting messages announce.
    WITH merged AS (
        DELETE FROM pgmq.q_gcal_sync_queue q
        WHERE q.message ->> 'user_id' = student::text AND q.msg_id <> (ticket -> 'msg_id')::bigint AND q.enqueued_at <= now()
          AND q.message - ARRAY['repair', 'next'] = jsonb_build_object('v', 1, 'user_id', student) AND (q.vt <= now() OR q.read_ct > 0)
        RETURNING q.message -> 'repair' = 'true' AS repair
    )
    SELECT bool_or(merged.repair) OR sync -> 'repair' = 'true' INTO repair FROM merged;
    IF repair THEN
        UPDATE attendrix_impl.connection SET repair_wanted = true WHERE user_id = student;
        UPDATE pgmq.q_gcal_sync_queue SET message = message - 'repair' WHERE msg_id = (ticket -> 'msg_id')::bigint;
    END IF;

    SELECT * INTO c FROM attendrix_impl.connection WHERE user_id = student AND status = 'active';
    SELECT s.time_zone, coalesce(g.is_sync_enabled, true) AS enabled,
           substring(lower(g.colour) FROM '^\s*0?(#[0-9a-f]{6}|[1-9]|1[0-9]|2[0-4])\s*$') AS colour
    INTO wish FROM attendrix_app.students s LEFT JOIN attendrix_app.google_integrations g USING (user_id) WHERE s.user_id = student;
    IF c.user_id IS NULL OR wish.enabled IS NOT TRUE THEN
        PERFORM attendrix_impl.end_pass(ticket, true);
        RETURN '"finished"';
    ELSIF c.paused_until > clock_timestamp() THEN
        PERFORM attendrix_impl.end_pass(ticket, false, resume_at => c.paused_until);
        RETURN '"finished"';
    ELSIF c.calendar_id IS NULL OR c.calendar_in_doubt THEN
        step := json_build_object('do', 'create', 'instead_of', c.calendar_id, 'time_zone', wish.time_zone);
    ELSIF c.repair_wanted THEN
        step := json_build_object('do', 'list', 'calendar_id', c.calendar_id, 'sync_token', c.sync_token);
    ELSIF wish.colour <> coalesce(c.colour, '') THEN
        step := json_build_object('do', 'colour', 'calendar_id', c.calendar_id, 'colour', wish.colour);
    ELSE
        SELECT * INTO writes FROM attendrix_impl.next_writes(student, sync ->> 'next' IS NULL);
        IF writes.changes IS NULL THEN
            PERFORM attendrix_impl.end_pass(ticket, true), attendrix_impl.note_synced(student);
            RETURN '"finished"';
        END IF;
        step := json_build_object('do', 'write', 'calendar_id', c.calendar_id, 'changes', writes.changes);
        next := writes.next;
    END IF;
    RETURN json_build_object('pass', json_build_object(
        'user_id', student, 'grant_id', c.grant_id, 'refresh_token', c.refresh_token, 'step', step, 'next', next));
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_pass IS 'Takes a student''s lease and chooses the next step at Google, or finds that none is needed.';

CREATE FUNCTION attendrix_impl.plan_passes(syncs jsonb) RETURNS json
BEGIN ATOMIC
    SELECT to_json(ARRAY(SELECT attendrix_impl.plan_pass(s -> 0, s -> 1) FROM jsonb_array_elements(syncs) s));
END;
COMMENT ON FUNCTION attendrix_impl.plan_passes IS 'plan_pass for each [ticket, message], in order.';

CREATE FUNCTION attendrix_impl.settle_pass(ticket jsonb, pass jsonb, outcome jsonb, set_back boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := pass ->> 'user_id';
    o record;
    resume_at timestamptz;
    unfinished boolean := true;
    next timestamptz := pass ->> 'next';
BEGIN
    PERFORM FROM pgmq.q_gcal_sync_queue WHERE msg_id = (ticket -> 'msg_id')::bigint AND headers -> 'attendrix_claim' = ticket -> 'claim' FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM attendrix_impl.drop_holds(ARRAY[ticket ->> 'claim']);
        RETURN;
    END IF;
    SELECT * INTO o FROM jsonb_to_record(outcome) x (
        calendar_id text, colour text, listing jsonb, entries jsonb, calendar_gone boolean, grant_lost text, refresh_token text, pause_seconds float8);
    resume_at := clock_timestamp() + make_interval(secs => o.pause_seconds);

    UPDATE attendrix_impl.connection c
    SET paused_until = resume_at,
        refresh_token = coalesce(o.refresh_token, c.refresh_token),
        calendar_id = coalesce(o.calendar_id, c.calendar_id),
        calendar_in_doubt = o.calendar_gone OR (c.calendar_in_doubt AND set_back),
        colour = CASE WHEN o.calendar_id IS NULL THEN coalesce(o.colour, c.colour) END,
        sync_token = CASE WHEN o.calendar_id IS NULL THEN coalesce(o.listing ->> 'sync_token', c.sync_token) END,
        repair_wanted = c.repair_wanted AND o.listing IS NULL AND o.calendar_id IS NULL
    WHERE c.user_id = student AND c.grant_id = (pass ->> 'grant_id')::uuid
      -- A calendar's id is kept even if the lease was lost: it could never be found again.
      AND (o.calendar_id IS NOT NULL OR EXISTS (
          SELECT FROM attendrix.gcal_user_sync_leases l WHERE l.user_id = student AND l.worker_id = attendrix_impl.holder(ticket ->> 'claim')));
    IF NOT FOUND THEN
        -- The student disconnected or reconnected meanwhile, or the lease went to another.
        PERFORM attendrix_impl.adopt_late_calendar(student, (pass ->> 'grant_id')::uuid, o.calendar_id) WHERE o.calendar_id IS NOT NULL;
        resume_at := NULL;
    ELSIF o.grant_lost IS NOT NULL THEN
        UPDATE attendrix_impl.connection SET status = 'error', refresh_token = NULL, last_error = o.grant_lost, shown = false WHERE user_id = student;
        PERFORM attendrix_impl.show_status(student);
        RAISE WARNING 'attendrix stopped syncing the calendar of student %: %', student, o.grant_lost;
        unfinished := false;
    ELSIF o.calendar_id IS NOT NULL THEN
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
        UPDATE pgmq.q_gcal_sync_queue SET message = message - 'next' WHERE msg_id = (ticket -> 'msg_id')::bigint;
    ELSIF o.listing IS NOT NULL THEN
        PERFORM attendrix_impl.apply_listing(student, o.listing);
    ELSIF o.entries IS NOT NULL THEN
        WITH saved AS (
            UPDATE attendrix_impl.calendar_event l
            SET event_id = e.event_id, id_state = e.id_state, sequence = e.sequence, detours = e.detours,
                content_hash = e.content_hash, etag = e.etag, refusal = e.refusal
            FROM jsonb_populate_recordset(NULL::attendrix_impl.calendar_event, o.entries) e
            WHERE l.user_id = student AND l.item_id = e.item_id
            RETURNING l.ends_at, l.content_hash
        )
        SELECT least(next, min(ends_at) FILTER (WHERE content_hash IS NULL)) INTO next FROM saved;
        unfinished := next IS NOT NULL;
        IF NOT unfinished THEN
            PERFORM attendrix_impl.note_synced(student);
        ELSIF set_back THEN
            -- Otherwise one event that keeps failing would hold the sync to its first week.
            UPDATE pgmq.q_gcal_sync_queue SET message = message || jsonb_build_object('next', attendrix_impl.sortable(next))
            WHERE msg_id = (ticket -> 'msg_id')::bigint;
        ELSE
            UPDATE pgmq.q_gcal_sync_queue SET headers = headers - ARRAY['attendrix_history', 'attendrix_error']
            WHERE msg_id = (ticket -> 'msg_id')::bigint AND headers ? 'attendrix_history';
        END IF;
    END IF;
    IF NOT set_back THEN
        PERFORM attendrix_impl.end_pass(ticket, NOT unfinished, next, resume_at);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pass IS 'Saves what came of a pass, if its claim, its lease and its grant still stand.';

CREATE FUNCTION attendrix_impl.settle_passes(results jsonb) RETURNS bigint
BEGIN ATOMIC
    SELECT count(attendrix_impl.settle_pass(r -> 'ticket', r -> 'pass', r -> 'outcome', (r -> 'set_back')::boolean)) FROM jsonb_array_elements(results) r;
END;
COMMENT ON FUNCTION attendrix_impl.settle_passes IS 'settle_pass for each result.';
