-- After the import: everyone is signed in and has 20 messages, and one class in 50 has lately moved.

INSERT INTO attendrix_impl.session (secret_hash, address, user_id, is_by_oidc, expires_at)
SELECT attendrix_impl.hashed(md5(id::text) || md5(email)), email, id, false, now() + interval '1 day'
FROM attendrix_timetable.people;

INSERT INTO attendrix.notification_log (
    user_id, dedup_key, notification_type, outcome, title, body, created_at, expires_at, urgent)
SELECT id, 'earlier ' || days, 'staff_announcement', 'accepted', 'A title', 'What it says',
       now() - days * interval '1 day', now(), false
FROM generate_series(1, 20) AS days, attendrix_timetable.people;

UPDATE attendrix_timetable.classes SET room = 'Annexe' WHERE hashtext(id::text) % 50 = 0;
SELECT attendrix.release_changes();
