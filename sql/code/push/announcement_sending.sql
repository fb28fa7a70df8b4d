-- How an announcement leaves: its job gives each student of its audience a log row.

CREATE FUNCTION attendrix_impl.announcement_type(urgent boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN urgent THEN 'urgent_announcement' ELSE 'staff_announcement' END;
COMMENT ON FUNCTION attendrix_impl.announcement_type IS 'The notification type of an announcement.';

CREATE FUNCTION attendrix_impl.announcement_key(id bigint) RETURNS text
IMMUTABLE RETURN 'attendrix:announcement:' || id::text;
COMMENT ON FUNCTION attendrix_impl.announcement_key IS
    'The dedup key of an announcement, which is unlike any that an app would choose.';

CREATE FUNCTION attendrix_impl.send_announcement(wanted bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due attendrix_impl.announcement;
    kind attendrix.active_notification_types;
BEGIN
    -- It does not leave while its author is editing it. An edit brings a job of its own.
    SELECT * INTO due FROM attendrix_impl.announcement
    WHERE id = wanted AND left_at IS NULL AND cancelled_at IS NULL
      AND not_before <= clock_timestamp()
    FOR UPDATE NOWAIT;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- An enrolment may have been committed with it, after this turn's publishing.
    PERFORM attendrix_impl.catch_up();
    kind := attendrix_impl.known_type(attendrix_impl.announcement_type(due.urgent));
    INSERT INTO attendrix.notification_log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject)
    SELECT student, attendrix_impl.announcement_key(due.id), kind.notification_type, kind.urgent,
           due.not_before, due.not_before, due.not_before + kind.lifetime, 'announcement:' || due.id
    FROM attendrix_impl.addressees(due.course_id, due.lab_group, due.batch_id) AS student
    ORDER BY student
    ON CONFLICT DO NOTHING;
    UPDATE attendrix_impl.announcement
    SET left_at = clock_timestamp(), expires_at = due.not_before + kind.lifetime
    WHERE id = due.id;
END $$;
COMMENT ON FUNCTION attendrix_impl.send_announcement IS
    'A send_announcement job: makes the log rows of an announcement, if it is still due.';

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
