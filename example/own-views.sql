-- Shows the tables of own-tables.sql to attendrix, as docs/own-tables.md does step by step.
-- Run attendrix.setup() afterwards.

CREATE SCHEMA attendrix_app;

CREATE VIEW attendrix_app.students AS
SELECT person_no AS user_id, name AS full_name FROM college.person;

CREATE VIEW attendrix_app.enrolments AS
SELECT person_no AS user_id, module_no AS course_id, seminar AS lab_group
FROM college.registration;

CREATE VIEW attendrix_app.classes AS
SELECT lesson_no AS class_id, module_no AS course_id, seminar AS lab_group,
       begins AS starts_at, begins + make_interval(mins => minutes) AS ends_at,
       room AS venue, state = 'called off' AS is_cancelled
FROM college.lesson;

CREATE VIEW attendrix_app.courses AS
SELECT module_no AS course_code, title AS course_name FROM college.module;

CREATE VIEW attendrix_app.push_ids AS
SELECT person_no AS user_id, 'person-' || person_no AS external_id FROM college.person;

CREATE VIEW attendrix_app.teachers AS
SELECT person_no AS user_id, module_no AS course_id, seminar AS lab_group FROM college.duty;

SELECT attendrix.watch('college.person', 'students', 'person_no');
SELECT attendrix.watch('college.registration', 'enrolments', 'person_no');
SELECT attendrix.watch('college.lesson', 'classes', 'lesson_no');
SELECT attendrix.watch('college.module', 'courses');
SELECT attendrix.watch('college.duty', 'teachers', 'person_no');
