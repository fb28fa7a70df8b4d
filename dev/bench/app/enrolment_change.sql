\set student random(least(:deleted + 1, 80), 80)
\set course random(0, 19)
BEGIN;
SELECT enrolled_courses FROM users WHERE id = own(:client_id, :student);
\sleep 10 ms
UPDATE users SET enrolled_courses = jsonb_build_array('C' || :course || '_1') WHERE id = own(:client_id, :student);
COMMIT;
