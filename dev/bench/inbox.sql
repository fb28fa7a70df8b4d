-- A month of a university's log, in order of time, so that each of a student's rows is on a page of
-- its own. Half are reminders, and a quarter are news with three changes each. A third are read.

INSERT INTO attendrix_impl.change_list (id, through, item_ids, courses, changes)
SELECT md5('list' || list)::uuid, 0, '{}', '{}', (
    SELECT jsonb_agg(jsonb_build_object('verb', 'moved', 'old', side, 'new', side || '{"venue": "Room 2"}'))
    FROM generate_series(1, 3) AS week, jsonb_build_object(
        'kind', 'class', 'app_id', md5(concat(list, '/', week))::uuid, 'course_name', 'Course ' || list,
        'starts_at', now() + week * interval '7 days', 'ends_at', now() + week * interval '7 days 1 hour',
        'venue', 'Room 1') AS side)
FROM generate_series(0, 9999) AS list;

INSERT INTO attendrix.notification_log (
    user_id, dedup_key, notification_type, outcome, reason, title, body, created_at, expires_at, decided_at,
    idempotency_key, urgent, channel, change_lists)
SELECT id, 'key:' || step,
       (ARRAY['class_reminder', 'timetable_changed', 'class_reminder', 'staff_announcement'])[step % 4 + 1],
       'accepted', 'accepted by OneSignal', 'Your timetable has changed',
       'Three of your classes have moved to Room 2, from next week until the end of the month.',
       at, at + '7 days', at, id, false, 'onesignal',
       CASE WHEN step % 4 = 1 THEN ARRAY[md5('list' || (n + step * 97) % 10000)::uuid] END
FROM generate_series(1, current_setting('bench.rows_each')::integer) AS step,
     LATERAL (SELECT now() - interval '30 days' + step * interval '6 hours') AS sent (at),
     LATERAL (SELECT n, student(n) AS id FROM generate_series(1, current_setting('bench.students')::integer + 0 * step) AS n) AS everyone;

INSERT INTO attendrix_impl.read_mark (user_id, dedup_key)
SELECT user_id, dedup_key FROM attendrix.notification_log
WHERE notification_type <> 'class_reminder' AND created_at < now() - interval '20 days';
