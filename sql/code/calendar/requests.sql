-- Asking for syncs. A message says who may be out of date, never what to write.

CREATE FUNCTION attendrix_impl.sync_request(student uuid, repair boolean DEFAULT false)
RETURNS jsonb
STABLE RETURN jsonb_strip_nulls(
    jsonb_build_object('v', 1, 'user_id', student, 'repair', nullif(repair, false))
);
COMMENT ON FUNCTION attendrix_impl.sync_request IS 'The message that asks for one student''s sync.';

CREATE FUNCTION attendrix_impl.queue_students(user_ids uuid[], repair boolean DEFAULT false)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requests jsonb[] := ARRAY(
        SELECT attendrix_impl.sync_request(user_id, repair) FROM attendrix_impl.connection
        WHERE user_id = ANY (user_ids) AND status = 'active'
    );
BEGIN
    PERFORM attendrix_impl.post('gcal_sync_queue', requests, clock_timestamp()),
            attendrix_impl.wake('gcal_sync_queue');
    RETURN cardinality(requests);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_students IS
    'A message for each of these students who is connected. Returns how many.';

CREATE FUNCTION attendrix.request_calendar_sync(user_id uuid, repair boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    IF NOT EXISTS (
        SELECT FROM attendrix_impl.connection AS link
        WHERE link.user_id = student AND link.status = 'active'
    ) THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', attendrix_impl.sync_request(student, repair));
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.request_calendar_sync IS
    'Queues a student''s sync in the caller''s transaction; false if they are not connected. With '
    'repair, hand edits are undone too.';
