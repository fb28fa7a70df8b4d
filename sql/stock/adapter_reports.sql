-- The stock views of attendrix_app that only reports read. Each is empty where it does not fit.

INSERT INTO attendrix_impl.adapter_part (name, about, definition) VALUES
('email_addresses', 'Where each user''s reports are mailed.', $view$
    SELECT person.id::uuid AS user_id, left(person.email::text, 400) AS address
    FROM {users} AS person$view$),

('department_admins', 'Each admin, once for each organisation of their department.', $view$
    SELECT person.id::uuid AS user_id, batch.batch_id::text AS organisation_id
    FROM {users} AS person
    LEFT JOIN {batches} AS own ON own.batch_id::text = person.batch_id::text
    JOIN {batches} AS batch
      ON batch.department_id::text = coalesce(person.department_id::text, own.department_id::text)
    WHERE lower(left(person.role::text, 200)) = 'admin'$view$),

('semesters', 'Each organisation''s semesters: its present one, and any in which it had a class.',
$view$
    SELECT taught.organisation_id,
           semester.start_date::date AS first_day,
           semester.end_date::date AS last_day
    FROM (
        SELECT batch.batch_id::text, batch.semester_id::uuid FROM {batches} AS batch
        UNION
        SELECT DISTINCT class.batch_id::text, class.semester_id::uuid FROM {classes} AS class
    ) AS taught (organisation_id, semester_id)
    JOIN {semesters} AS semester ON semester.semester_id::uuid = taught.semester_id$view$);
