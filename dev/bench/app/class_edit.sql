\set class random(1, 80)
\set room random(1, 1000)
BEGIN;
SELECT venue FROM classes WHERE class_id = own(:client_id, :class);
\sleep 10 ms
UPDATE classes SET venue = 'Room ' || :room, is_cancelled = :room % 5 = 0 WHERE class_id = own(:client_id, :class);
COMMIT;
