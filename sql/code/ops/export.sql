-- All that we hold about one student. A test fails for a table with a user_id that is not named.

CREATE FUNCTION attendrix_impl.item_in_brief(id uuid, of_kind text) RETURNS jsonb
STABLE RETURN (
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'course_name', course_name, 'title', title, 'starts_at', starts_at))
    FROM attendrix_impl.published_item(of_kind, id::text)
);
COMMENT ON FUNCTION attendrix_impl.item_in_brief IS 'What a person knows a class or a task by.';

CREATE FUNCTION attendrix_impl.exported_parts()
RETURNS TABLE (name text, relation text, columns text)
IMMUTABLE BEGIN ATOMIC
    -- Columns are named, so that a new one is left out until someone has seen that it is no secret.
    VALUES
    ('profile', 'attendrix_app.students',
     'full_name, role, batch_id, lab_group, enrolled_courses, tone, language, time_zone, '
     'time_format, notifications_enabled, quiet_start, quiet_end, brief_time, reminder_minutes, '
     'mess_minutes, mess, attendance_target'),
    -- The view may show any column of the app's, and only the switches are read.
    ('switches', 'attendrix_app.switches',
     '(SELECT jsonb_object_agg(key, value) FROM jsonb_each(switches) '
     'WHERE jsonb_typeof(value) = ''boolean'') AS switches'),
    ('email_addresses', 'attendrix_app.email_addresses', 'address'),
    ('push_ids', 'attendrix_app.push_ids', 'external_id'),
    ('absences', 'attendrix_app.absences',
     'class_id, attendrix_impl.item_in_brief(class_id, ''class'') AS class'),
    ('finished_tasks', 'attendrix_app.finished_tasks',
     'task_id, attendrix_impl.item_in_brief(task_id, ''task'') AS task'),
    ('exam_seats', 'attendrix_app.exam_seats', 'task_id, venue'),
    ('preferences_last_seen', 'attendrix_impl.preference', 'attendance_target, choices'),
    ('enrolments', 'attendrix_impl.enrolment',
     'course_id, lab_group, further_groups, required, batch_id, is_teacher, valid_from, valid_to'),
    ('earlier_enrolments', 'attendrix_impl.seat_revision', 'before, revised_at'),
    ('waiting_enrolments', 'attendrix_impl.waiting_seat', 'ended, begun, since'),
    ('courses_below_target', 'attendrix_impl.attendance_fall', 'course_id'),
    -- The variables are the app's, and shared by all of a push's recipients. So is what a provider
    -- said of their call.
    ('notifications', 'attendrix.notification_log',
     'dedup_key, notification_type, outcome, channel, title, body, created_at, decided_at, '
     'expires_at, CASE WHEN idempotency_key IS NULL AND attempts = 0 THEN reason END AS reason, '
     'attendrix_impl.changes_of(user_id, dedup_key) AS changes'),
    ('news_remembered', 'attendrix_impl.told', 'memory'),
    ('read_marks', 'attendrix_impl.read_mark', 'dedup_key, read_at'),
    ('devices', 'attendrix_impl.device', 'id, channel, service, added_at'),
    ('news_by_email', 'attendrix_impl.news_email_choice', 'is_wanted'),
    ('reports_by_email', 'attendrix_impl.email_choice', 'is_wanted'),
    ('report_mails', 'attendrix.email_log', 'period_key, outcome, address, created_at, decided_at'),
    ('report_links', 'attendrix_impl.report', 'period_key, link_expires_at'),
    ('summaries', 'attendrix.summaries',
     'organisation_id, period_key, audience, attended, held, percent, change, generated_at'),
    ('summary_courses', 'attendrix.summary_courses',
     'organisation_id, period_key, course_id, course_name, attended, held, percent, change, '
     'target, required, below_target, left_on'),
    ('google_connection', 'attendrix_impl.connection',
     'status, google_email, google_subject, calendar_id, colour, is_paused, last_synced_at'),
    ('google_consents', 'attendrix_impl.consent', 'status, error, expires_at'),
    ('google_revocations', 'attendrix_impl.revocation', 'google_email, remove_calendar'),
    ('calendar_events', 'attendrix_impl.calendar_event', 'event_id, ends_at, own_fields'),
    ('calendar_kinds', 'attendrix_impl.calendar_switch', 'kind, enabled'),
    ('feed', 'attendrix_impl.feed', 'true AS has_feed'),
    ('sessions', 'attendrix_impl.session', 'address, is_by_oidc, created_at, expires_at'),
    ('sign_in_links', 'attendrix_impl.sign_in_link', 'address, expires_at'),
    ('given_up', 'attendrix_impl.dead_letter', 'queue, job, dedup_key, died_at');
END;
COMMENT ON FUNCTION attendrix_impl.exported_parts IS
    'Each list of an export, the table or view that it comes from, and its columns.';

CREATE FUNCTION attendrix.export_student(user_id uuid) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    whole jsonb := jsonb_build_object('user_id', user_id, 'exported_at', now());
    part record;
    list jsonb;
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    FOR part IN SELECT * FROM attendrix_impl.exported_parts() LOOP
        EXECUTE format(
            'SELECT to_jsonb(ARRAY(SELECT own FROM (SELECT %s FROM %s WHERE user_id = $1) own))',
            part.columns, part.relation)
        INTO list USING user_id;
        whole := whole || jsonb_build_object(part.name, list);
    END LOOP;
    RETURN whole;
END $$;
COMMENT ON FUNCTION attendrix.export_student IS
    'All that attendrix holds about a student, with no secret and nothing of anyone else''s.';
