-- What 0.2.0 held about news. It kept an item's "stance", with only the fields that differed, where
-- 0.3.0 keeps a whole version().

CREATE FUNCTION attendrix_retired.version_of(item attendrix_impl.published, stance jsonb)
RETURNS jsonb
STABLE RETURN jsonb_strip_nulls(
    attendrix_impl.version(item) || (stance - '{course_id,place}'::text[])
    || CASE WHEN stance ?| '{course_id,course_code}' THEN jsonb_build_object(
           'course', coalesce(stance ->> 'course_id', stance ->> 'course_code', ''))
       ELSE '{}' END);

UPDATE attendrix_impl.revision
SET before = attendrix_retired.version_of(item, before),
    course = coalesce(nullif(course, ''), attendrix_impl.course_of(item))
FROM attendrix_impl.published AS item
WHERE item.item_id = revision.item_id;

CREATE FUNCTION attendrix_retired.version_after(item attendrix_impl.published, number bigint)
RETURNS jsonb
STABLE RETURN (
    SELECT CASE WHEN version -> 'is_on' = 'true' THEN version END
    FROM (SELECT before, change FROM attendrix_impl.revision
          WHERE item_id = (item).item_id AND change > number
          UNION ALL
          SELECT attendrix_impl.version(item), NULL) AS history (version, change)
    ORDER BY change
    LIMIT 1);

CREATE FUNCTION attendrix_retired.change_of(old jsonb, new jsonb) RETURNS jsonb
IMMUTABLE RETURN jsonb_build_object(
    'verb', CASE WHEN new IS NULL THEN 'cancelled' WHEN old IS NULL THEN 'added' ELSE 'moved' END,
    'old', old, 'new', new);

-- A belief was of something that the student heard is off, or of news that they missed.
WITH belief AS (
    SELECT user_id, item, stance -> 'is_heard' = 'true' AND stance -> 'is_on' = 'false' AS is_off,
           attendrix_retired.version_of(item, stance) AS believed,
           attendrix_retired.version_after(item, coalesce(told.through, publishing.change)) AS known
    FROM attendrix_impl.belief
    JOIN attendrix_impl.published AS item USING (item_id)
    LEFT JOIN (SELECT * FROM attendrix_impl.told WHERE owed_items > 0) AS told USING (user_id)
    CROSS JOIN (SELECT change FROM attendrix_impl.news_cursor UNION ALL SELECT 0
                ORDER BY 1 DESC LIMIT 1) AS publishing
    WHERE attendrix_impl.is_upcoming(item)
), judged AS (
    SELECT *, CASE WHEN believed -> 'is_on' = 'true' THEN believed END AS expected FROM belief
)
INSERT INTO attendrix_impl.told AS told (
    user_id, through, owed_items, changed_at, dedup_key, courses, memory)
SELECT user_id, 0, 0, now(), '',
       coalesce(array_agg(DISTINCT believed ->> 'course') FILTER (WHERE is_off IS NOT TRUE), '{}'),
       jsonb_strip_nulls(jsonb_build_object(
           'off', jsonb_agg(jsonb_build_object(
               'id', CASE (item).kind WHEN 'class' THEN (item).app_id ELSE (item).item_id END,
               'course', believed -> 'course',
               'name', CASE (item).kind WHEN 'class' THEN believed -> 'course_name' END,
               'starts_at', believed -> 'starts_at',
               'until', believed
                   -> CASE (item).kind WHEN 'class' THEN 'ends_at' ELSE 'starts_at' END
           )) FILTER (WHERE is_off),
           'missed', jsonb_agg(attendrix_retired.change_of(expected, known))
               FILTER (WHERE coalesce(expected, known) IS NOT NULL)))
FROM judged
GROUP BY user_id
ON CONFLICT (user_id) DO UPDATE SET courses = excluded.courses, memory = excluded.memory;

-- Which courses have changed for whom was not kept, so those who are owed news get all of theirs.
UPDATE attendrix_impl.told
SET is_owed = true,
    courses = ARRAY(
        SELECT unnest(courses)
        UNION
        SELECT unnest(array_remove(ARRAY[course_id, course_code], NULL)) FROM attendrix_impl.seat
        WHERE seat.user_id = told.user_id)
WHERE owed_items > 0;

WITH worded AS (
    SELECT notice.user_id, notice.dedup_key, notice.through,
           coalesce(array_agg(item.item_id) FILTER (WHERE side.change IS NOT NULL), '{}')
               AS item_ids,
           coalesce(array_agg(DISTINCT attendrix_impl.course_of(item)), '{}') AS courses,
           coalesce(jsonb_agg(side.change) FILTER (WHERE side.change IS NOT NULL), '[]') AS changes
    FROM attendrix_impl.notice
    LEFT JOIN attendrix_impl.published AS item ON item.item_id = ANY (notice.item_ids)
    CROSS JOIN LATERAL (
        SELECT CASE WHEN coalesce(old, new) IS NOT NULL
                    THEN attendrix_retired.change_of(old, new)
               END
        FROM attendrix_retired.version_after(item, notice.since) AS old,
             attendrix_retired.version_after(item, notice.through) AS new
    ) AS side (change)
    GROUP BY notice.user_id, notice.dedup_key
), listed AS (
    SELECT *, md5(through || changes::text)::uuid AS id FROM worded
), stored AS (
    INSERT INTO attendrix_impl.change_list (id, through, item_ids, courses, changes)
    SELECT DISTINCT ON (id) id, through, item_ids, courses, changes FROM listed
), logged AS (
    UPDATE attendrix.notification_log AS log SET change_lists = ARRAY[listed.id]
    FROM listed
    WHERE (log.user_id, log.dedup_key) = (listed.user_id, listed.dedup_key)
)
UPDATE attendrix_impl.notice SET change_lists = ARRAY[listed.id]
FROM listed
WHERE (notice.user_id, notice.dedup_key) = (listed.user_id, listed.dedup_key);
-- The push that says it all again has a notice of its own.
DELETE FROM attendrix_impl.notice WHERE settled_by <> dedup_key;

ALTER TABLE attendrix_impl.notice
    DROP COLUMN item_ids, DROP COLUMN since, DROP COLUMN through, DROP COLUMN settled_by,
    ALTER COLUMN change_lists SET NOT NULL;
ALTER TABLE attendrix_impl.told DROP COLUMN owed_items, DROP COLUMN changed_at, DROP COLUMN burst;
ALTER EXTENSION attendrix DROP TABLE attendrix_impl.belief;
DROP TABLE attendrix_impl.belief;
DROP FUNCTION attendrix_retired.change_of, attendrix_retired.version_after,
    attendrix_retired.version_of;

DO $$
BEGIN
    -- The next look finds what waited, and the rows that cannot be right.
    PERFORM attendrix_impl.request_scan(kind) FROM unnest(attendrix_impl.item_kinds()) AS kind
    WHERE EXISTS (SELECT FROM attendrix_impl.publishing WHERE has_begun);
END $$;
