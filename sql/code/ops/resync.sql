-- Forcing a full check of calendars.

CREATE FUNCTION attendrix.resync_calendars(user_ids uuid[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[];
BEGIN
    IF NOT attendrix_impl.queue_exists('gcal_sync_queue')
       OR NOT attendrix_impl.is_attached()
    THEN
        RAISE object_not_in_prerequisite_state
        USING MESSAGE = attendrix_impl.blocker('gcal_sync_queue');
    END IF;
    PERFORM attendrix_impl.require_student(student) FROM unnest(user_ids) AS student;
    students := coalesce(
        user_ids, ARRAY(SELECT user_id FROM attendrix_impl.connection WHERE status = 'active'));

    PERFORM attendrix_impl.request_scan(source)
    FROM unnest('{course}' || attendrix_impl.item_kinds()) AS source;
    PERFORM attendrix_impl.request_scan('student', students);
    -- An event that Google refused is otherwise offered again only when its class changes.
    UPDATE attendrix_impl.calendar_event
    SET content_hash = NULL, refusal = NULL, detours = 0
    WHERE user_id = ANY (students) AND refusal IS NOT NULL AND ends_at > now();
    RETURN attendrix_impl.queue_syncs(students, repair => true);
END $$;
COMMENT ON FUNCTION attendrix.resync_calendars IS
    'Checks these students'' calendars, or everyone''s, against both the timetable and Google, and '
    'offers refused events again. Returns how many were queued.';
