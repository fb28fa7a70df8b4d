-- How an announcement leaves: when it is due, each student of its audience gets a log row.

CREATE FUNCTION attendrix_impl.announcement_type(urgent boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN urgent THEN 'urgent_announcement' ELSE 'staff_announcement' END;
COMMENT ON FUNCTION attendrix_impl.announcement_type IS 'The notification type of an announcement.';

CREATE FUNCTION attendrix_impl.announcement_key(id bigint) RETURNS text
IMMUTABLE RETURN 'attendrix:announcement:' || id::text;
COMMENT ON FUNCTION attendrix_impl.announcement_key IS
    'The dedup key of an announcement, which is unlike any that an app would choose.';

CREATE FUNCTION attendrix_impl.log_announcement(due attendrix_impl.announcement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types :=
        attendrix_impl.known_type(attendrix_impl.announcement_type(due.urgent));
BEGIN
    INSERT INTO attendrix.notification_log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject)
    SELECT student, attendrix_impl.announcement_key(due.id), kind.notification_type, kind.urgent,
           due.not_before, due.not_before, due.not_before + kind.lifetime, 'announcement:' || due.id
    FROM attendrix_impl.addressees(due.course_id, due.lab_group, due.batch_id) AS student
    ORDER BY student
    ON CONFLICT DO NOTHING;

    UPDATE attendrix_impl.announcement
    SET left_at = clock_timestamp(), due_at = NULL, last_error = NULL,
        expires_at = due.not_before + kind.lifetime
    WHERE id = due.id;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_announcement IS
    'Makes the log rows of a locked announcement, which has then left.';

CREATE FUNCTION attendrix_impl.send_announcement() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    due attendrix_impl.announcement;
BEGIN
    SELECT * INTO due FROM attendrix_impl.announcement
    WHERE due_at <= at
    ORDER BY urgent DESC, due_at, id
    LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- An enrolment may have been committed with it, after this turn's publishing.
    PERFORM attendrix_impl.catch_up();
    BEGIN
        PERFORM attendrix_impl.log_announcement(due);
    EXCEPTION WHEN OTHERS THEN
        -- A view of the app's that fails for one audience must not hold up the others.
        UPDATE attendrix_impl.announcement
        SET due_at = at + interval '20 seconds', last_error = left(SQLERRM, 500)
        WHERE id = due.id;
    END;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.send_announcement IS
    'Takes up the most pressing announcement that is due and that nobody is editing, if any.';

CREATE FUNCTION attendrix_impl.announcement_facts(push attendrix.notification_log) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT jsonb_build_object('vars', jsonb_build_object(
             'id', id, 'title', title, 'body', body,
             'course_id', course_id, 'lab_group', lab_group, 'batch_id', batch_id))
         FROM attendrix_impl.announcement
         WHERE id = split_part(push.subject, ':', 2)::bigint AND cancelled_at IS NULL),
        '{"obsolete": "the announcement was cancelled"}');
END $$;
COMMENT ON FUNCTION attendrix_impl.announcement_facts IS
    'The words of an announcement, unless it has been stopped.';
