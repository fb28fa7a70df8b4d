-- The views and functions that setup() puts into attendrix_app: our only way to the app's tables.
-- Every column is cast, since any text of the app's may be an enum. {table} stands for one of the
-- app's tables; an optional one that is missing is replaced by an empty relation of its shape.

CREATE TABLE attendrix_impl.app_table (
    name text PRIMARY KEY,
    required boolean NOT NULL,
    feature text NOT NULL,
    columns text NOT NULL
);
COMMENT ON TABLE attendrix_impl.app_table IS 'The app''s tables and columns that the stock adapter reads, and what needs each.';

INSERT INTO attendrix_impl.app_table VALUES
    ('users', true, 'everything', 'id uuid, full_name text, role text, batch_id text, lab_group text, enrolled_courses jsonb'),
    ('classes', true, 'everything', 'class_id uuid, course_id text, lab_group text, scheduled_start timestamptz, scheduled_end timestamptz, venue text, is_cancelled boolean, is_extra_class boolean, cancellation_reason text'),
    ('user_preferences', false, 'students'' own preferences', 'user_id uuid, action_tone text, timezone text, language text, time_format text, attendance_threshold integer, user_mess text, notifications_enabled boolean, quiet_hours_enabled boolean, quiet_hours_start time, quiet_hours_end time, daily_brief_time time, notif_reminder_minutes integer, notif_mess_reminder_minutes integer'),
    ('courses', false, 'course names', 'course_code text, course_name text'),
    ('batch_courses', false, 'course names', 'course_id text, course_code text'),
    ('elective_courses', false, 'the names of electives', 'course_id text, course_code text'),
    ('batches', false, 'summaries and academic events', 'batch_id text, department_name text, semester_id uuid'),
    ('absences', false, 'attendance figures', 'user_id uuid, class_id uuid'),
    ('tasks', false, 'tasks and exams', 'task_id uuid, batch_id text, course_code text, task_type text, title text, description text, due_date timestamptz, exam_start timestamptz, exam_end timestamptz, venue text, is_visible boolean'),
    ('student_task_records', false, 'sparing finished tasks their reminder', 'user_id uuid, task_id uuid, status text'),
    ('academic_calendar_events', false, 'academic events', 'event_id uuid, semester_id uuid, event_name text, description text, start_date date, end_date date'),
    ('messes', false, 'mess reminders', 'mess_id text, name text'),
    ('mess_menu', false, 'menus in mess reminders', 'mess_id text, weekday integer, meal text, menu text'),
    ('user_google_integrations', false, 'showing the phone its Google status', 'user_id uuid, google_email text, calendar_id text, calendar_color_id text, is_sync_enabled boolean, vault_secret_id uuid, sync_status text, last_synced_at timestamptz, last_error text, updated_at timestamptz'),
    ('user_calendar_events', false, 'adopting existing events', 'user_id uuid, class_id uuid, google_event_id text'),
    ('apod', false, 'the picture of the day', 'apod_date date, title text, description text, image_url text, hd_image_url text, media_type text, fetched_at timestamptz');

CREATE TABLE attendrix_impl.adapter_part (
    name text PRIMARY KEY,
    -- NULL for a view, whose definition is its query. A function's is a PL/pgSQL body.
    signature text,
    about text NOT NULL,
    definition text NOT NULL
);
COMMENT ON TABLE attendrix_impl.adapter_part IS 'The stock views and functions of attendrix_app. A function whose table is missing does nothing.';

INSERT INTO attendrix_impl.adapter_part (name, about, definition) VALUES
('students', 'Each user with their preferences, or the app''s defaults.', $view$
    SELECT u.id::uuid AS user_id, u.full_name::text, coalesce(lower(u.role::text), 'student') AS role, u.batch_id::text,
           u.lab_group::text, u.enrolled_courses::text, p.action_tone::text AS tone, p.language::text,
           p.timezone::text AS time_zone, p.time_format::text, p.notifications_enabled::boolean IS NOT FALSE AS notifications_enabled,
           CASE WHEN p.user_id IS NULL THEN '22:00' WHEN p.quiet_hours_enabled::boolean IS NOT FALSE THEN p.quiet_hours_start::time END AS quiet_start,
           CASE WHEN p.user_id IS NULL THEN '07:00' WHEN p.quiet_hours_enabled::boolean IS NOT FALSE THEN p.quiet_hours_end::time END AS quiet_end,
           coalesce(p.daily_brief_time::time, '07:00') AS brief_time, coalesce(p.notif_reminder_minutes::integer, 10) AS reminder_minutes,
           coalesce(p.notif_mess_reminder_minutes::integer, 30) AS mess_minutes, p.user_mess::text AS mess,
           p.attendance_threshold::integer AS attendance_target
    FROM {users} u LEFT JOIN {user_preferences} p ON p.user_id::uuid = u.id::uuid$view$),
('switches', 'Each student''s preferences as JSON. A type is off where its preference is false.', $view$
    SELECT p.user_id::uuid, to_jsonb(p) AS switches FROM {user_preferences} p$view$),
('classes', 'The timetable.', $view$
    SELECT c.class_id::uuid, c.course_id::text, c.lab_group::text, c.scheduled_start::timestamptz AS starts_at,
           c.scheduled_end::timestamptz AS ends_at, c.venue::text, c.is_cancelled::boolean IS TRUE AS is_cancelled,
           c.is_extra_class::boolean IS TRUE AS is_extra_class, c.cancellation_reason::text
    FROM {classes} c$view$),
('courses', 'The name of each course code.', $view$
    SELECT c.course_code::text, c.course_name::text FROM {courses} c$view$),
('offerings', 'The course code of each course id.', $view$
    SELECT b.course_id::text, b.course_code::text FROM {batch_courses} b
    UNION ALL SELECT e.course_id::text, e.course_code::text FROM {elective_courses} e$view$),
('organisations', 'Who gets summaries: one organisation for each batch.', $view$
    SELECT b.batch_id::text AS organisation_id, b.department_name::text AS name FROM {batches} b$view$),
('absences', 'The classes that each student missed.', $view$
    SELECT a.user_id::uuid, a.class_id::uuid FROM {absences} a$view$),
('tasks', 'Tasks, and exams, which are those with a start.', $view$
    SELECT t.task_id::uuid, t.batch_id::text, t.course_code::text, t.task_type::text, t.title::text, t.description::text,
           t.due_date::timestamptz AS due_at, t.exam_start::timestamptz AS exam_starts_at, t.exam_end::timestamptz AS exam_ends_at,
           t.venue::text, t.is_visible::boolean IS NOT FALSE AS is_visible
    FROM {tasks} t$view$),
('finished_tasks', 'Tasks that a student needs no reminder of.', $view$
    SELECT r.user_id::uuid, r.task_id::uuid FROM {student_task_records} r
    WHERE lower(btrim(r.status::text)) IN ('completed', 'complete', 'done', 'submitted')$view$),
('academic_events', 'All-day events, once for each batch of their semester.', $view$
    SELECT e.event_id::uuid, b.batch_id::text, e.event_name::text AS title, e.description::text,
           e.start_date::date AS first_day, e.end_date::date AS last_day
    FROM {academic_calendar_events} e JOIN {batches} b ON b.semester_id::uuid = e.semester_id::uuid$view$),
('messes', 'The messes.', $view$
    SELECT m.mess_id::text, m.name::text FROM {messes} m$view$),
('menus', 'Each mess''s menu; weekday 1 is Monday.', $view$
    SELECT m.mess_id::text, m.weekday::integer, m.meal::text, m.menu::text FROM {mess_menu} m$view$),
('google_integrations', 'What the app holds about each student''s Google connection.', $view$
    SELECT g.user_id::uuid, g.google_email::text, g.calendar_id::text, g.calendar_color_id::text AS colour,
           g.is_sync_enabled::boolean, g.sync_status::text, g.vault_secret_id::text
    FROM {user_google_integrations} g$view$),
('legacy_events', 'The ids of events written before attendrix.', $view$
    SELECT e.user_id::uuid, e.class_id::uuid, e.google_event_id::text AS event_id FROM {user_calendar_events} e$view$);

INSERT INTO attendrix_impl.adapter_part VALUES
('show_google_status', '(student uuid, email text, calendar text, status text, error text, synced_at timestamptz, connecting boolean)',
 'Writes the row that the phone reads. Only connecting creates it or switches sync on.', $body$
    DECLARE
        -- Assigning to a row of the table converts to its own types, enums too.
        r {user_google_integrations};
    BEGIN
        r.user_id := student;
        r.sync_status := status;
        UPDATE {user_google_integrations} g
        SET google_email = coalesce(email, g.google_email), calendar_id = calendar, sync_status = r.sync_status, last_error = error,
            last_synced_at = synced_at, updated_at = now(),
            is_sync_enabled = connecting OR (status <> 'disconnected' AND g.is_sync_enabled IS NOT FALSE)
        WHERE g.user_id = r.user_id;
        IF connecting AND NOT FOUND THEN
            -- The token is not in Vault, but the column may not be NULL.
            INSERT INTO {user_google_integrations} (user_id, google_email, calendar_id, is_sync_enabled, vault_secret_id, sync_status)
            VALUES (r.user_id, email, calendar, true, gen_random_uuid(), r.sync_status);
        END IF;
    END$body$),
('store_event_ids', '(student uuid, class_ids uuid[], event_ids text[])',
 'Replaces a student''s event ids in the app''s table, for the way back.', $body$
    BEGIN
        DELETE FROM {user_calendar_events} e WHERE e.user_id::uuid = student AND e.class_id::uuid = ANY (class_ids);
        INSERT INTO {user_calendar_events} (user_id, class_id, google_event_id)
        SELECT student, e.class_id, e.event_id FROM unnest(class_ids, event_ids) e (class_id, event_id) WHERE e.event_id IS NOT NULL;
    END$body$);
