-- An app whose four sessions never get in each other's way, so that any failure has another cause.
-- Each session has students and classes of its own, under keys that begin with its number. Rows
-- that nobody touches lie between, because SERIALIZABLE takes a shared index page for a conflict.

CREATE FUNCTION own(session integer, number integer) RETURNS uuid
IMMUTABLE RETURN (lpad(to_hex(session), 16, '0') || lpad(to_hex(number), 16, '0'))::uuid;

CREATE VIEW numbered AS
SELECT session, number, own(session, number) AS id, number < 100000 AS is_used
FROM generate_series(0, 3) AS session,
     (SELECT generate_series(1, 80) UNION ALL SELECT generate_series(100000, 100600)) AS numbers (number);

INSERT INTO users (id, full_name, email, batch_id, enrolled_courses)
SELECT id, 'Student Example', id || '@example.edu', 'B',
       CASE WHEN is_used THEN jsonb_build_array('C' || number % 20 || '_1') END
FROM numbered;
INSERT INTO user_preferences (user_id) SELECT id FROM numbered;
INSERT INTO user_google_integrations (user_id, google_email, vault_secret_id)
SELECT id, id || '@example.edu', id FROM numbered WHERE is_used;

INSERT INTO classes (class_id, batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
SELECT id, 'B', md5('semester')::uuid, CASE WHEN is_used THEN 'C' || number % 20 || '_1' ELSE 'unused' END,
       'Room 1', starts, starts + '50 minutes'
FROM numbered,
     LATERAL (SELECT date_trunc('hour', now()) + make_interval(days => 2 + session, hours => number % 1000)) AS slot (starts);
