-- The two ways in for a student's or teacher's pages. The session alone says whose they are.

CREATE FUNCTION attendrix_impl.own_attendance(person uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    goal integer := attendrix_impl.goals(ARRAY[person]) ->> person::text;
    is_in_doubt boolean := attendrix_impl.may_be_half_loaded()
       OR attendrix_impl.absences_may_return(ARRAY[person]);
BEGIN
    RETURN json_build_object(
        'is_in_doubt', is_in_doubt,
        'courses', ARRAY(
            SELECT jsonb_build_object('name', course_name, 'has_left', left_at IS NOT NULL)
                || attendrix_impl.figures(attended, held, classes_left,
                                          attendrix_impl.own_target(goal, required))
            FROM attendrix_impl.attendance(ARRAY[person], NULL, now())
            WHERE attendrix_impl.keeps_attendance() AND NOT is_in_doubt
            ORDER BY attended::numeric / held, course_name),
        'reports', attendrix.student_reports(person));
END $$;
COMMENT ON FUNCTION attendrix_impl.own_attendance IS 'The page "attendance".';

CREATE FUNCTION attendrix.own_page(session text, page text, query jsonb DEFAULT '{}') RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off SET lock_timeout = '3s' AS $$
DECLARE
    visitor attendrix_impl.visitor := attendrix_impl.visitor_with(session, needs_person => true);
    person uuid := visitor.user_id;
    day date := coalesce(attendrix_impl.typed_day(query), current_date);
    shown json;
BEGIN
    CASE WHEN person IS NULL OR page = 'visitor' THEN
        shown := NULL;
    WHEN page = 'today' THEN
        shown := attendrix_impl.own_today(person);
    WHEN page = 'day' THEN
        shown := attendrix_impl.own_days(person, day, 1);
    WHEN page = 'week' THEN
        shown := attendrix_impl.own_days(person, date_trunc('week', day)::date, 7);
    WHEN page = 'inbox' THEN
        shown := to_json(ARRAY(
            SELECT to_jsonb(entry)
            FROM attendrix.inbox(person, (query ->> 'before')::timestamptz, 21) AS entry));
    WHEN page = 'attendance' THEN
        shown := attendrix_impl.own_attendance(person);
    WHEN page = 'report' THEN
        shown := attendrix.student_reports(person, coalesce(query ->> 'period', ''));
    WHEN page = 'settings' THEN
        shown := attendrix_impl.own_settings(person, session);
    ELSE
        RAISE no_data_found USING MESSAGE = 'there is no such page';
    END CASE;
    RETURN json_build_object(
        'visitor', visitor, 'page', shown, 'now', now(), 'zone', current_setting('timezone'),
        'unread', (SELECT count(*) FROM attendrix_impl.inbox_entries(person) WHERE read_at IS NULL),
        'awaits_news', page = 'inbox' AND EXISTS (
            SELECT FROM attendrix.notification_log
            WHERE user_id = person AND (change IS NOT NULL AND due_at IS NOT NULL) IS TRUE),
        'has_attendance', attendrix_impl.keeps_attendance()
            OR EXISTS (SELECT FROM attendrix.summaries WHERE user_id = person));
END $$;
COMMENT ON FUNCTION attendrix.own_page IS
    'What one of the gateway''s pages shows to whoever has a session. Its form may change in any '
    'release.';

CREATE FUNCTION attendrix.own_action(session text, action text, form jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off SET lock_timeout = '3s' AS $$
DECLARE
    person uuid := (attendrix_impl.visitor_with(session, needs_person => true)).user_id;
    device bigint;
BEGIN
    PERFORM attendrix_impl.require_student(person);
    CASE action
    WHEN 'mark_read' THEN
        -- Not what has come since the page was shown.
        PERFORM attendrix.mark_read(person, dedup_key) FROM attendrix_impl.inbox_entries(person)
        WHERE read_at IS NULL AND at <= (form ->> 'through')::timestamptz;
    WHEN 'make_feed', 'stop_feed' THEN
        RETURN attendrix_impl.change_feed(person, session, form ->> 'seen', action = 'make_feed');
    WHEN 'connect_google' THEN
        RETURN json_build_object(
            'leaves_for', attendrix.begin_google_connect(person, form ->> 'landing'));
    WHEN 'disconnect_google' THEN
        PERFORM attendrix.disconnect_google(person, form ? 'remove_calendar');
    WHEN 'add_device' THEN
        device := attendrix.add_device(person, 'webpush', (form ->> 'subscription')::jsonb);
        UPDATE attendrix_impl.session AS known SET device_id = device
        WHERE secret_hash = attendrix_impl.hashed(own_action.session);
    WHEN 'remove_device' THEN
        PERFORM attendrix.remove_device(person, (form ->> 'id')::bigint);
    WHEN 'start_email', 'stop_email' THEN
        PERFORM attendrix.set_news_email(person, action = 'start_email');
    WHEN 'choose' THEN
        RETURN attendrix_impl.choose_preferences(person, form);
    ELSE
        RAISE no_data_found USING MESSAGE = 'there is no such action';
    END CASE;
    RETURN json_build_object('done', action);
EXCEPTION
    WHEN lock_not_available THEN
        RETURN '{"refused": "The server is busy, so nothing was changed. Send it again."}';
    WHEN data_exception OR program_limit_exceeded OR object_not_in_prerequisite_state THEN
        RETURN json_build_object('refused', SQLERRM);
    WHEN integrity_constraint_violation THEN
        RETURN '{"refused": "Choose from what the form offers."}';
END $$;
COMMENT ON FUNCTION attendrix.own_action IS
    'Carries out a form of those pages, or says why not. Its form may change in any release.';
