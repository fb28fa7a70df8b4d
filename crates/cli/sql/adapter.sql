-- How the extension reads those tables. setup() completes the views, and makes the others empty.

CREATE SCHEMA IF NOT EXISTS attendrix_app;
-- DROP EXTENSION without teardown() leaves some.
DROP VIEW IF EXISTS attendrix_app.students, attendrix_app.email_addresses,
    attendrix_app.enrolments, attendrix_app.teachers, attendrix_app.courses, attendrix_app.classes,
    attendrix_app.offerings, attendrix_app.academic_events, attendrix_app.holidays,
    attendrix_app.switches;

-- Whoever has left stays in the view, or their calendar would keep its classes.
CREATE VIEW attendrix_app.students AS
SELECT id AS user_id, left(name, 200) AS full_name,
       CASE role WHEN 'teacher' THEN 'faculty' ELSE role END AS role, number AS student_number,
       groups AS own_groups, coalesce(tone, 'direct') AS tone, time_format,
       NOT has_left AND notifications_enabled IS NOT FALSE AS notifications_enabled,
       CASE WHEN person_id IS NULL THEN '22:00' ELSE quiet_start END AS quiet_start,
       CASE WHEN person_id IS NULL THEN '07:00' ELSE quiet_end END AS quiet_end,
       brief_time, reminder_minutes
FROM attendrix_timetable.people
LEFT JOIN attendrix_timetable.preferences ON person_id = id;

CREATE VIEW attendrix_app.switches AS
SELECT person_id AS user_id, switches FROM attendrix_timetable.preferences;

CREATE VIEW attendrix_app.email_addresses AS
SELECT id AS user_id, email AS address FROM attendrix_timetable.people
WHERE email IS NOT NULL AND NOT has_left;

CREATE VIEW attendrix_app.enrolments AS
SELECT person_id AS user_id, course_id COLLATE "default",
       nullif(lab_group, '') COLLATE "default" AS lab_group
FROM attendrix_timetable.seats
WHERE NOT is_teacher;

CREATE VIEW attendrix_app.teachers AS
SELECT person_id AS user_id, course_id COLLATE "default", lab_group COLLATE "default"
FROM attendrix_timetable.seats
WHERE is_teacher;

CREATE VIEW attendrix_app.courses AS
SELECT DISTINCT code AS course_code, name AS course_name FROM attendrix_timetable.courses;

CREATE VIEW attendrix_app.offerings AS
SELECT id AS course_id, code AS course_code FROM attendrix_timetable.courses;

CREATE VIEW attendrix_app.classes AS
SELECT id AS class_id, course_id, lab_group, starts_at, ends_at, room AS venue, is_cancelled,
       NOT is_imported AS is_extra_class, reason AS cancellation_reason, title, teacher_id,
       teacher_name, link, note
FROM attendrix_timetable.classes;

CREATE VIEW attendrix_app.academic_events AS
SELECT id AS event_id, name AS title, first_day, last_day FROM attendrix_timetable.holidays;

CREATE VIEW attendrix_app.holidays AS
SELECT id AS event_id FROM attendrix_timetable.holidays;

CREATE OR REPLACE FUNCTION attendrix_app.edit_classes(edits jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    edit record;
BEGIN
    FOR edit IN
        SELECT * FROM jsonb_to_recordset(edits) AS given (
            class_id uuid, like_id uuid, is_removed boolean, lab_group text, starts_at timestamptz,
            ends_at timestamptz, venue text, is_cancelled boolean, cancellation_reason text)
    LOOP
        IF edit.is_removed THEN
            DELETE FROM attendrix_timetable.classes WHERE id = edit.class_id;
        ELSIF edit.like_id IS NULL THEN
            UPDATE attendrix_timetable.classes
            SET starts_at = edit.starts_at, ends_at = edit.ends_at, room = edit.venue,
                is_cancelled = edit.is_cancelled, reason = edit.cancellation_reason
            WHERE id = edit.class_id;
        ELSE
            INSERT INTO attendrix_timetable.classes (
                id, course_id, lab_group, starts_at, ends_at, room, title, teacher_id, teacher_name)
            SELECT edit.class_id, course_id, edit.lab_group, edit.starts_at, edit.ends_at,
                   edit.venue, title, teacher_id, teacher_name
            FROM attendrix_timetable.classes WHERE id = edit.like_id;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_app.edit_classes IS
    'The office''s edits, which count as made by hand.';

SELECT attendrix.watch('attendrix_timetable.people', 'students', 'id'),
       attendrix.watch('attendrix_timetable.preferences', 'switches', 'person_id'),
       attendrix.watch('attendrix_timetable.seats', 'enrolments', 'person_id'),
       attendrix.watch('attendrix_timetable.seats', 'teachers', 'person_id'),
       attendrix.watch('attendrix_timetable.courses', 'courses'),
       attendrix.watch('attendrix_timetable.courses', 'offerings'),
       attendrix.watch('attendrix_timetable.classes', 'classes', 'id'),
       attendrix.watch('attendrix_timetable.holidays', 'academic_events', 'id');
