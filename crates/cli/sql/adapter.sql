-- How the extension reads those tables. setup() completes the views, and makes the others empty.

CREATE SCHEMA IF NOT EXISTS attendrix_app;
-- DROP EXTENSION without teardown() leaves some.
DROP VIEW IF EXISTS attendrix_app.students, attendrix_app.email_addresses,
    attendrix_app.enrolments, attendrix_app.teachers, attendrix_app.courses, attendrix_app.classes,
    attendrix_app.offerings, attendrix_app.academic_events, attendrix_app.holidays;

-- Whoever has left stays in the view, or their calendar would keep its classes.
CREATE VIEW attendrix_app.students AS
SELECT id AS user_id, left(name, 200) AS full_name,
       CASE role WHEN 'teacher' THEN 'faculty' ELSE role END AS role, 'direct' AS tone,
       NOT has_left AS notifications_enabled, number AS student_number
FROM attendrix_timetable.people;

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

SELECT attendrix.watch('attendrix_timetable.people', 'students', 'id'),
       attendrix.watch('attendrix_timetable.seats', 'enrolments', 'person_id'),
       attendrix.watch('attendrix_timetable.seats', 'teachers', 'person_id'),
       attendrix.watch('attendrix_timetable.courses', 'courses'),
       attendrix.watch('attendrix_timetable.courses', 'offerings'),
       attendrix.watch('attendrix_timetable.classes', 'classes', 'id'),
       attendrix.watch('attendrix_timetable.holidays', 'academic_events', 'id');
