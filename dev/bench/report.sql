-- One batch of 2,000 students with six courses each, on example/schema.sql, and its coordinator's
-- report of the last quarter. About one line in five is below target.

INSERT INTO semesters (semester_id, semester_name, start_date, end_date)
VALUES (md5('semester')::uuid, 'Benchmark', current_date - 200, current_date);
INSERT INTO batches (batch_id, semester_id, department_id, department_name)
VALUES ('B', md5('semester')::uuid, 'B', 'Benchmark');

INSERT INTO users (full_name, email, batch_id, enrolled_courses)
SELECT 'Student' || n || ' Example', 'student' || n || '@example.edu', 'B',
       (SELECT jsonb_agg('C' || (n + 5 * k) % 30 || '_A') FROM generate_series(1, 6) AS k)
FROM generate_series(1, 2000) AS n;
INSERT INTO users (id, full_name, email, batch_id, role)
VALUES (md5('coordinator')::uuid, 'Coordinator Example', 'coordinator@example.edu', 'B', 'faculty');

INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
SELECT 'B', md5('semester')::uuid, 'C' || course || '_A', starts, starts + interval '1 hour'
FROM generate_series(0, 29) AS course,
     generate_series(1, 60) AS lecture,
     LATERAL (SELECT date_trunc('quarter', now()) - lecture * interval '3 days') AS dated (starts);
INSERT INTO absences (user_id, class_id)
SELECT id, class_id FROM users JOIN classes ON enrolled_courses ? course_id WHERE random() < 0.16;

CREATE EXTENSION attendrix;
SELECT attendrix.setup();
ANALYZE;
SELECT attendrix.enable_summaries();
SELECT * FROM attendrix.execute_summary_job('quarterly');
