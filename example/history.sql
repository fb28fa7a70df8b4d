-- A past for the department of timetable.sql, so that there is something to summarise: ten weeks of
-- lectures in each of the last two quarters, and absences that are the same in every load.
BEGIN;
SET LOCAL TimeZone = 'Asia/Kolkata';

INSERT INTO semesters (semester_id, semester_name, is_active, start_date, end_date)
VALUES (md5('last semester')::uuid, 'Last semester', false,
        date_trunc('quarter', now()) - interval '6 months', date_trunc('quarter', now())::date - 1);

INSERT INTO classes (class_id, semester_id, batch_id, course_id, venue, scheduled_start, scheduled_end)
SELECT md5(concat_ws(' ', 'past class', course_id, quarters_ago, lecture))::uuid,
       md5('last semester')::uuid, 'CS-2', course_id, venue, day + starts, day + starts + interval '50 minutes'
FROM (VALUES ('CS201_A', 'Lecture Hall 1', time '09:00'),
             ('MA202_A', 'Room 204', '10:00'),
             ('CS205_A', 'Lecture Hall 2', '11:00')) AS slot (course_id, venue, starts),
     generate_series(1, 2) AS quarters_ago,
     generate_series(0, 19) AS lecture,
     -- Mondays and Thursdays, from the quarter's second week.
     LATERAL (SELECT date_trunc('week', date_trunc('quarter', now()) - quarters_ago * interval '3 months')::date
                     + 7 + lecture / 2 * 7 + lecture % 2 * 3) AS dated (day);

-- About one in eight.
INSERT INTO absences (class_id, user_id)
SELECT class_id, users.id FROM classes, users
WHERE semester_id = md5('last semester')::uuid AND role = 'student' AND md5(class_id::text || users.id) < '2';

COMMIT;
