-- What goes when a user is deleted.

CREATE FUNCTION attendrix_impl.vanished_students() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT known.user_id
                 FROM (SELECT user_id FROM attendrix_impl.connection UNION SELECT user_id FROM attendrix_impl.enrolment UNION SELECT user_id FROM attendrix_impl.feed
                       UNION SELECT user_id FROM attendrix.summaries WHERE audience = 'coordinator') known
                 WHERE NOT EXISTS (SELECT FROM attendrix_app.students s WHERE s.user_id = known.user_id));
END $$;
COMMENT ON FUNCTION attendrix_impl.vanished_students IS 'Students we hold something about, whom the app no longer knows.';

CREATE FUNCTION attendrix_impl.forget_students(students uuid[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF students = '{}' THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.bid_farewell(c, false) FROM attendrix_impl.connection c WHERE c.user_id = ANY (students);
    DELETE FROM attendrix_impl.connection WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.consent WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.feed WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_event WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_switch WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.enrolment WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.attendance_fall WHERE user_id = ANY (students);
    DELETE FROM attendrix.summaries WHERE user_id = ANY (students);
    DELETE FROM attendrix.summary_courses WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.dead_letter WHERE user_id = ANY (students);
    -- A call that others share holds nothing that is this student's alone.
    DELETE FROM attendrix_impl.push_call WHERE user_ids <@ students;
    -- The rows stay, without their text, to say why nothing was sent.
    UPDATE attendrix.notification_log
    SET title = NULL, body = NULL, vars = NULL, due_at = NULL, decided_at = coalesce(decided_at, now()),
        outcome = CASE WHEN outcome IN ('pending', 'held', 'sending') THEN 'obsolete' ELSE outcome END,
        reason = CASE WHEN outcome IN ('pending', 'held', 'sending') THEN 'the student was deleted' ELSE reason END
    WHERE user_id = ANY (students);
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_students IS 'Erases these students'' tokens, events, enrolments, summaries and rendered text, and revokes their grants.';
