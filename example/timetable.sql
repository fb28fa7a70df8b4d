-- A made-up department for schema.sql: 40 students and four weeks of classes from tomorrow on.
-- Times are Indian. Ids are hashes of fixed text, so they are the same in every load.
BEGIN;
SET LOCAL TimeZone = 'Asia/Kolkata';

INSERT INTO semesters (semester_id, semester_name, start_date, end_date)
VALUES (md5('this semester')::uuid, 'This semester', current_date, current_date + 28);

INSERT INTO batches (batch_id, semester_id, department_id, department_name)
VALUES ('CS-2', md5('this semester')::uuid, 'CS', 'Computer Science');

INSERT INTO courses (course_code, course_name, is_lab) VALUES
    ('CS201', 'Data Structures', false),
    ('CS205', 'Databases', false),
    ('CS291', 'Systems Lab', true),
    ('MA202', 'Linear Algebra', false),
    ('HS210', 'Film Studies', false);

INSERT INTO batch_courses (batch_id, course_code, course_id)
SELECT 'CS-2', course_code, course_code || '_A' FROM courses WHERE course_code <> 'HS210';
INSERT INTO elective_courses (course_code, course_id) VALUES ('HS210', 'HS210_E');

-- Everyone takes the three lectures and one of two lab groups; every third student, the elective.
-- Enrolments come in each of the shapes that the app writes.
WITH student AS (
    SELECT md5('example student ' || n)::uuid AS id, n, name
    FROM unnest(string_to_array(
        'Aarav Aditi Akhil Amina Anand Anjali Arjun Asha Bhavna Deepak Devika Diya Farhan Fathima '
        'Gautam Gouri Hari Imran Isha Jacob Kavya Kiran Lakshmi Manu Maria Meera Naveen Neha Nikhil '
        'Pooja Priya Rahul Riya Rohan Sana Sneha Tara Varun Vivek Zoya', ' '))
        WITH ORDINALITY AS names (name, n)
), added AS (
    INSERT INTO users (id, full_name, email, batch_id, department_id, enrolled_courses)
    SELECT id, name || ' Example', lower(name) || '@example.edu', 'CS-2', 'CS',
           jsonb_build_array(
               jsonb_build_object('courseId', 'CS201_A', 'attendance', '{"required": 75}'::jsonb),
               jsonb_build_object('course_id', 'CS205_A'),
               'MA202_A',
               jsonb_build_object('courseId', 'CS291_A', 'labSubBatch',
                                  jsonb_build_object('sub_batch', CASE WHEN n <= 20 THEN 'L1' ELSE 'L2' END)))
           || CASE WHEN n % 3 = 0 THEN '["HS210_E"]' ELSE '[]' END::jsonb
    FROM student
)
INSERT INTO user_preferences (user_id, action_tone, time_format, user_mess)
SELECT id, (ARRAY['direct', 'playful', 'motivational', 'roast'])[1 + (n - 1) % 4],
       CASE WHEN n % 5 = 0 THEN '24h' ELSE '12h' END, 'lakeside'
FROM student;

INSERT INTO users (id, full_name, email, role, batch_id, department_id)
VALUES (md5('example coordinator')::uuid, 'Coordinator Example', 'coordinator@example.edu', 'faculty', 'CS-2', 'CS');

INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
VALUES (md5('this semester')::uuid, 'Foundation Day', 'holiday', current_date + 10, current_date + 10);

INSERT INTO classes (class_id, semester_id, batch_id, course_id, lab_group, venue, scheduled_start, scheduled_end)
SELECT md5(concat_ws(' ', 'example class', course_id, lab_group, days_ahead))::uuid,
       md5('this semester')::uuid, 'CS-2', course_id, lab_group, venue, day + starts, day + ends
FROM (VALUES ('CS201_A', NULL, 'Lecture Hall 1', ARRAY[1, 3, 5], time '09:00', time '09:50'),
             ('MA202_A', NULL, 'Room 204',       ARRAY[1, 2, 4], '10:00', '10:50'),
             ('CS205_A', NULL, 'Lecture Hall 2', ARRAY[2, 4, 5], '11:00', '11:50'),
             ('CS291_A', 'L1', 'Software Lab',   ARRAY[2],       '14:00', '17:00'),
             ('CS291_A', 'L2', 'Software Lab',   ARRAY[4],       '14:00', '17:00'),
             ('HS210_E', NULL, 'Auditorium',     ARRAY[3],       '15:00', '16:30'))
         AS slot (course_id, lab_group, venue, weekdays, starts, ends),
     generate_series(1, 28) AS days_ahead,
     LATERAL (SELECT current_date + days_ahead) AS dated (day)
WHERE extract(isodow FROM day) = ANY (weekdays)
  AND NOT EXISTS (SELECT FROM academic_calendar_events WHERE day BETWEEN start_date AND end_date);

INSERT INTO tasks (semester_id, batch_id, course_code, task_type, title, due_date)
VALUES (md5('this semester')::uuid, 'CS-2', 'CS201', 'assignment', 'Balanced trees', current_date + 6 + time '23:59');

INSERT INTO tasks (semester_id, course_code, task_type, title, venue, exam_start, exam_end)
VALUES (md5('this semester')::uuid, 'MA202', 'exam', 'Midterm', 'Main Hall',
        current_date + 18 + time '17:30', current_date + 18 + time '19:00');

INSERT INTO messes (mess_id, name) VALUES ('lakeside', 'Lakeside Mess');

INSERT INTO mess_menu (mess_id, weekday, meal, menu)
SELECT 'lakeside', weekday, meal, dishes[1 + weekday % 3]
FROM (VALUES ('breakfast',  ARRAY['Idli and sambar', 'Puttu and kadala', 'Masala dosa']),
             ('lunch',      ARRAY['Rice and avial', 'Vegetable biryani', 'Rice and fish curry']),
             ('eveningTea', ARRAY['Tea and banana fritters', 'Tea and samosa', 'Coffee and vada']),
             ('dinner',     ARRAY['Chapati and dal', 'Appam and stew', 'Fried rice']))
         AS meals (meal, dishes),
     generate_series(1, 7) AS weekday;

COMMIT;
