\set deleted :deleted + 1
BEGIN;
SELECT email FROM users WHERE id = own(:client_id, :deleted);
\sleep 10 ms
DELETE FROM users WHERE id = own(:client_id, :deleted);
COMMIT;
