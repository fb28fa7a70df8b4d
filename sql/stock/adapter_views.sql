-- The stock views of attendrix_app. Every column is cast, so that the app may use types of its own.

DELETE FROM attendrix_impl.adapter_part WHERE signature IS NULL;

INSERT INTO attendrix_impl.adapter_part (name, about, definition) VALUES
('students', 'Each user with their preferences, or the app''s defaults.', $view$
    SELECT student.id::uuid AS user_id,
           student.full_name::text,
           coalesce(lower(student.role::text), 'student') AS role,
           student.batch_id::text,
           student.lab_group::text,
           student.enrolled_courses::text,
           chosen.action_tone::text AS tone,
           chosen.language::text,
           chosen.timezone::text AS time_zone,
           chosen.time_format::text,
           chosen.notifications_enabled::boolean IS NOT FALSE AS notifications_enabled,
           CASE
               WHEN chosen.user_id IS NULL THEN '22:00'
               WHEN chosen.quiet_hours_enabled::boolean IS NOT FALSE
               THEN chosen.quiet_hours_start::time
           END AS quiet_start,
           CASE
               WHEN chosen.user_id IS NULL THEN '07:00'
               WHEN chosen.quiet_hours_enabled::boolean IS NOT FALSE
               THEN chosen.quiet_hours_end::time
           END AS quiet_end,
           coalesce(chosen.daily_brief_time::time, '07:00') AS brief_time,
           coalesce(chosen.notif_reminder_minutes::integer, 10) AS reminder_minutes,
           coalesce(chosen.notif_mess_reminder_minutes::integer, 30) AS mess_minutes,
           chosen.user_mess::text AS mess,
           chosen.attendance_threshold::integer AS attendance_target
    FROM {users} AS student
    LEFT JOIN {user_preferences} AS chosen ON chosen.user_id::uuid = student.id::uuid$view$),

('switches', 'Each student''s preferences as JSON. A type is off where its preference is false.',
$view$
    SELECT chosen.user_id::uuid, to_jsonb(chosen.*) AS switches
    FROM {user_preferences} AS chosen$view$),

('classes', 'The timetable.', $view$
    SELECT class.class_id::uuid,
           class.course_id::text,
           class.lab_group::text,
           class.scheduled_start::timestamptz AS starts_at,
           class.scheduled_end::timestamptz AS ends_at,
           class.venue::text,
           class.is_cancelled::boolean IS TRUE AS is_cancelled,
           class.is_extra_class::boolean IS TRUE AS is_extra_class,
           class.cancellation_reason::text
    FROM {classes} AS class$view$),

('courses', 'The name of each course code.', $view$
    SELECT course.course_code::text, course.course_name::text
    FROM {courses} AS course$view$),

('offerings', 'The course code of each course id.', $view$
    SELECT core.course_id::text, core.course_code::text
    FROM {batch_courses} AS core
    UNION ALL
    SELECT elective.course_id::text, elective.course_code::text
    FROM {elective_courses} AS elective$view$),

('organisations', 'Who gets summaries: one organisation for each batch.', $view$
    SELECT batch.batch_id::text AS organisation_id, batch.department_name::text AS name
    FROM {batches} AS batch$view$),

('absences', 'The classes that each student missed.', $view$
    SELECT absence.user_id::uuid, absence.class_id::uuid
    FROM {absences} AS absence$view$),

('tasks', 'Tasks, and exams, which are those with a start.', $view$
    SELECT task.task_id::uuid,
           task.batch_id::text,
           task.course_code::text,
           task.task_type::text,
           task.title::text,
           task.description::text,
           task.due_date::timestamptz AS due_at,
           task.exam_start::timestamptz AS exam_starts_at,
           task.exam_end::timestamptz AS exam_ends_at,
           task.venue::text,
           task.is_visible::boolean IS NOT FALSE AS is_visible
    FROM {tasks} AS task$view$),

('finished_tasks', 'Tasks that a student needs no reminder of.', $view$
    SELECT progress.user_id::uuid, progress.task_id::uuid
    FROM {student_task_records} AS progress
    WHERE lower(btrim(progress.status::text))
          IN ('completed', 'complete', 'done', 'submitted')$view$),

('academic_events', 'All-day events, once for each batch of their semester.', $view$
    SELECT event.event_id::uuid,
           batch.batch_id::text,
           event.event_name::text AS title,
           event.description::text,
           event.start_date::date AS first_day,
           event.end_date::date AS last_day
    FROM {academic_calendar_events} AS event
    JOIN {batches} AS batch ON batch.semester_id::uuid = event.semester_id::uuid$view$),

('messes', 'The messes.', $view$
    SELECT mess.mess_id::text, mess.name::text
    FROM {messes} AS mess$view$),

('menus', 'Each mess''s menu; weekday 1 is Monday.', $view$
    SELECT served.mess_id::text, served.weekday::integer, served.meal::text, served.menu::text
    FROM {mess_menu} AS served$view$),

('google_integrations', 'What the app holds about each student''s Google connection.', $view$
    SELECT integration.user_id::uuid,
           integration.google_email::text,
           integration.calendar_id::text,
           integration.calendar_color_id::text AS colour,
           integration.is_sync_enabled::boolean,
           integration.sync_status::text,
           integration.vault_secret_id::text
    FROM {user_google_integrations} AS integration$view$),

('legacy_events', 'The ids of events written before attendrix.', $view$
    SELECT event.user_id::uuid, event.class_id::uuid, event.google_event_id::text AS event_id
    FROM {user_calendar_events} AS event$view$),

('pictures', 'The days that have a picture of the day.', $view$
    SELECT picture.apod_date::date
    FROM {apod} AS picture$view$);
