-- A student's message stays on the queue until their sync is done. Its field "next" is its place in
-- line: when the first event happens that is still to be written.

CREATE FUNCTION attendrix_impl.with_next(body jsonb, next_at timestamptz) RETURNS jsonb
STABLE RETURN body || jsonb_strip_nulls(jsonb_build_object(
    'next', to_char(next_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
));
COMMENT ON FUNCTION attendrix_impl.with_next IS
    'A student''s message with this place in line, as text that sorts in time order. NULL leaves '
    'it as it is.';

CREATE FUNCTION attendrix_impl.absorb_syncs(student uuid, kept_id bigint, OUT repair boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absorbed bigint[];
BEGIN
    SELECT array_agg(msg_id), bool_or(body -> 'repair' = 'true') IS TRUE
    INTO absorbed, repair
    FROM attendrix_impl.messages_of_student(student)
    WHERE msg_id <> kept_id
      AND enqueued_at <= now()
      -- One that was sent for later keeps its time.
      AND (vt <= now() OR read_ct > 0)
      AND body - ARRAY['repair', 'next'] = attendrix_impl.sync_request(student);
    PERFORM attendrix_impl.delete_messages('gcal_sync_queue', absorbed);
END $$;
COMMENT ON FUNCTION attendrix_impl.absorb_syncs IS
    'Deletes a student''s other waiting messages, since a pass that starts now sees all that they '
    'announce. True if one asked for a repair.';

CREATE FUNCTION attendrix_impl.finish_sync(msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.delete_messages('gcal_sync_queue', ARRAY[msg_id]),
            attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_sync IS
    'Deletes a student''s message, and releases their lease.';

CREATE FUNCTION attendrix_impl.put_back_sync(
    message attendrix_impl.message, claim uuid, resume_at timestamptz
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    message.vt := greatest(resume_at, now());
    message.headers := message.headers - ARRAY['attendrix_claim', 'attendrix_suspect'];
    PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message),
            attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.put_back_sync IS
    'Leaves a student''s message for another pass, and releases their lease.';

CREATE FUNCTION attendrix_impl.move_sync_to_back(msg_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message :=
        attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim => NULL);
BEGIN
    IF message.body ->> 'user_id' IS NOT NULL THEN
        message.body := attendrix_impl.with_next(message.body, now() + interval '10 years');
        PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.move_sync_to_back IS
    'Puts a message behind all others, if it is a student''s and is still on the queue.';
