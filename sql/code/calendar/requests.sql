-- Asking for syncs. A request says who may be out of date, never what to write.

CREATE FUNCTION attendrix_impl.queue_syncs(user_ids uuid[], repair boolean DEFAULT false)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.add_student_jobs(
        'sync_calendar',
        ARRAY(SELECT user_id FROM attendrix_impl.connection
              WHERE user_id = ANY (user_ids) AND status = 'active'),
        CASE WHEN repair THEN '{"repair": true}' ELSE '{}' END::jsonb);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_syncs IS
    'Adds a sync for each of these students who is connected. Returns how many.';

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
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_strip_nulls(
        jsonb_build_object('user_id', student, 'repair', nullif(repair, false))));
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.request_calendar_sync IS
    'Queues a student''s sync in the caller''s transaction; false if they are not connected. With '
    'repair, hand edits are undone too.';
