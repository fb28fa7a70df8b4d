\set newest :newest + 1
\set course random(0, 19)
BEGIN;
INSERT INTO users (id, full_name, email, batch_id, enrolled_courses)
VALUES (own(:client_id, :newest), 'New Example', 'new@example.edu', 'B', jsonb_build_array('C' || :course || '_1'));
\sleep 10 ms
INSERT INTO user_preferences (user_id) VALUES (own(:client_id, :newest));
COMMIT;
