-- A person's days. An entry is a class, exam, deadline or event, with what has lately changed.

CREATE FUNCTION attendrix_impl.entry(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'id', (item).app_id, 'kind', (item).kind, 'title', (item).course_name,
    'course_id', (item).course_id, 'group', (item).lab_group, 'room', (item).venue,
    'starts_at', (item).starts_at, 'ends_at', (item).ends_at, 'details', (item).details,
    'is_over', (item).ends_at <= now(), 'reason', (item).description,
    'mark', CASE WHEN NOT attendrix_impl.is_served(item) THEN 'cancelled'
                 WHEN (item).is_extra THEN 'extra'
            END);
COMMENT ON FUNCTION attendrix_impl.entry IS 'A class as the template "entry" shows it.';

CREATE FUNCTION attendrix_impl.place_of(version jsonb) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'starts_at', (version ->> 'starts_at')::timestamptz,
    'ends_at', (version ->> 'ends_at')::timestamptz, 'room', version -> 'venue',
    'teacher', version -> 'teacher_name');
COMMENT ON FUNCTION attendrix_impl.place_of IS
    'When, where and with whom a version was, in local time.';

CREATE FUNCTION attendrix_impl.is_taken_over(item attendrix_impl.published, gone jsonb)
RETURNS boolean
STABLE RETURN (gone ->> 'app_id')::uuid <> (item).app_id
    AND (gone ->> 'starts_at')::timestamptz <> (item).starts_at;
COMMENT ON FUNCTION attendrix_impl.is_taken_over IS
    'Whether an item that had gone is now another class, which only reuses its calendar events.';

CREATE FUNCTION attendrix_impl.last_change(item attendrix_impl.published) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest attendrix_impl.revision;
    was jsonb;
BEGIN
    SELECT * INTO latest FROM attendrix_impl.revision WHERE item_id = item.item_id
    ORDER BY item_id DESC, change DESC LIMIT 1;
    was := attendrix_impl.place_of(latest.before);
    RETURN CASE
        WHEN latest.is_announced IS NOT TRUE OR NOT item.is_on THEN '{}'
        WHEN latest.verb = 'restored' AND NOT attendrix_impl.is_taken_over(item, latest.before)
            THEN '{"mark": "back"}'
        WHEN latest.verb = 'moved' AND was <> attendrix_impl.place_of(attendrix_impl.version(item))
            THEN jsonb_build_object('mark', 'moved', 'was', was)
        ELSE '{}'::jsonb
    END || CASE WHEN item.kind = 'class' THEN jsonb_build_object('reason',
        attendrix_impl.reason_of(item))
                ELSE '{}'
           END;
END $$;
COMMENT ON FUNCTION attendrix_impl.last_change IS
    'The fields of an entry that tell of its last change, for as long as revisions are kept.';

CREATE FUNCTION attendrix_impl.own_entries(person uuid, since timestamptz, until timestamptz)
RETURNS TABLE (first_day date, last_day date, starts_at timestamptz, is_on boolean, entry jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH shown AS MATERIALIZED (
        SELECT own.*, item
        -- A day's margin for all-day items, which run between midnights UTC.
        FROM attendrix_impl.timetable(person, since - interval '1 day', true,
                                      until + interval '1 day') AS own
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[own.item_id])
    ), vacated AS (
        -- Their classes that were deleted, or went to another day, leave no row where they were.
        SELECT DISTINCT ON (item.item_id, was.starts_at) item, was.*, before, verb,
               EXISTS (
                   SELECT FROM attendrix_impl.revision AS later
                   WHERE later.item_id = item.item_id AND later.change >= revision.change
                     AND later.verb IN ('removed', 'restored')
                     AND attendrix_impl.is_taken_over(item, later.before)
               ) AS is_taken_over
        FROM (SELECT course_id FROM attendrix_impl.seat WHERE user_id = person
              UNION
              SELECT course_id FROM attendrix_impl.published WHERE teacher_id = person) AS own
        JOIN attendrix_impl.revision ON revision.course = ANY (ARRAY[own.course_id])
        CROSS JOIN LATERAL (
            SELECT (before ->> 'starts_at')::timestamptz, (before ->> 'ends_at')::timestamptz
        ) AS was (starts_at, ends_at)
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[revision.item_id])
        WHERE (is_announced AND verb IN ('moved', 'removed') AND before -> 'is_on' = 'true'
               AND was.starts_at >= since AND was.starts_at < until AND item.kind = 'class') IS TRUE
          AND (item.is_gone OR item.starts_at::date <> was.starts_at::date)
          AND (before ->> 'teacher_id' = person::text OR EXISTS (
              SELECT FROM attendrix_impl.enrolment
              WHERE user_id = person
                AND attendrix_impl.attends(enrolment, before ->> 'course', before ->> 'lab_group',
                                           was.ends_at)
                AND valid_from < revision.revised_at))
        ORDER BY item.item_id, was.starts_at, change DESC
    )
    SELECT CASE WHEN all_day THEN (starts_at AT TIME ZONE 'UTC')::date ELSE starts_at::date END,
           CASE WHEN all_day THEN (ends_at AT TIME ZONE 'UTC')::date - 1 ELSE starts_at::date END,
           CASE WHEN NOT all_day THEN starts_at END, NOT is_cancelled AND kind IN ('class', 'exam'),
           CASE WHEN kind = 'class' THEN attendrix_impl.entry(item)
                ELSE jsonb_build_object(
                    'kind', kind, 'title', title, 'room', location, 'is_over', ends_at <= now(),
                    'details', jsonb_build_object('note', nullif(description, '')))
                    || CASE WHEN all_day THEN '{}' ELSE jsonb_build_object(
                        'starts_at', starts_at, 'ends_at', CASE kind WHEN 'exam' THEN ends_at END)
                       END
           END || CASE WHEN (revision > 0 OR (item).is_extra) AND NOT all_day
                       THEN attendrix_impl.last_change(item) ELSE '{}'
                  END
    FROM shown
    WHERE is_cancelled IS NOT TRUE OR NOT EXISTS (
        SELECT FROM shown AS heir
        WHERE NOT heir.is_cancelled AND (heir.item).course_name = (shown.item).course_name
          AND (heir.starts_at, heir.ends_at) OVERLAPS (shown.starts_at, shown.ends_at))
    UNION ALL
    SELECT starts_at::date, starts_at::date, starts_at, false,
           attendrix_impl.entry(item) || attendrix_impl.place_of(before) || jsonb_build_object(
               'is_over', ends_at <= now(), 'reason', attendrix_impl.reason_of(item))
           || CASE WHEN is_taken_over THEN '{"mark": "cancelled", "reason": null}'
                   WHEN attendrix_impl.is_served(item) THEN jsonb_build_object(
                       'mark', 'left',
                       'goes_to', attendrix_impl.place_of(attendrix_impl.version(item)))
                   -- It was called off where it had gone, and the reason is that day's.
                   WHEN verb = 'moved' AND NOT (item).is_gone THEN jsonb_build_object(
                       'mark', 'left', 'reason', NULL, 'is_called_off', true,
                       'goes_to', attendrix_impl.place_of(attendrix_impl.version(item)))
                   ELSE '{}'
              END
    FROM vacated
    -- One that has since become someone else's must not send them to its new place.
    WHERE ((item).is_gone OR is_taken_over OR (item).teacher_id = person OR EXISTS (
        SELECT FROM attendrix_impl.enrolment
        WHERE user_id = person
          AND attendrix_impl.attends(enrolment, (item).course_id,
                                     attendrix_impl.group_key((item).lab_group), (item).ends_at)))
    -- Beside a row that has taken its place, it would say that the class is off.
    AND NOT EXISTS (
        SELECT FROM shown AS heir
        WHERE (heir.item).course_name = (vacated.item).course_name
          AND (heir.starts_at, heir.ends_at) OVERLAPS (vacated.starts_at, vacated.ends_at));
END $$;
COMMENT ON FUNCTION attendrix_impl.own_entries IS
    'A person''s entries in a span, and some around it. is_on is true of those to be attended.';

CREATE FUNCTION attendrix_impl.next_class_at(person uuid, since timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT min(starts_at) FROM attendrix_impl.classes_of(person, since)
            WHERE is_on AND starts_at >= since);
END $$;
COMMENT ON FUNCTION attendrix_impl.next_class_at IS
    'When someone''s first class after an instant starts.';

CREATE FUNCTION attendrix_impl.own_days(person uuid, first date, days integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH own AS MATERIALIZED (
            SELECT * FROM attendrix_impl.own_entries(person, first, first + days)
        )
        SELECT json_build_object(
            'days', json_agg(json_build_object('day', day, 'entries', ARRAY(
                SELECT entry FROM own WHERE day BETWEEN first_day AND last_day
                ORDER BY starts_at NULLS FIRST, is_on DESC, entry ->> 'title'
            )) ORDER BY day),
            'now', ARRAY(SELECT entry FROM own
                         WHERE is_on AND starts_at <= now() AND entry -> 'is_over' = 'false'),
            'next_at', coalesce(
                (SELECT min(starts_at) FROM own
                 WHERE is_on AND starts_at > now()
                   AND first_day BETWEEN first AND first + days - 1),
                attendrix_impl.next_class_at(person, greatest(now(), first + days))))
        FROM generate_series(0, days - 1) AS shift, LATERAL (SELECT first + shift) AS one (day));
END $$;
COMMENT ON FUNCTION attendrix_impl.own_days IS
    'Some days with their entries, what is on now, and when the first class to come starts.';

CREATE FUNCTION attendrix_impl.own_today(person uuid) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    coming jsonb := attendrix_impl.own_days(person, current_date, 8);
    next_at timestamptz := coming ->> 'next_at';
BEGIN
    RETURN coming || jsonb_build_object('next', ARRAY(
        SELECT entry FROM attendrix_impl.own_entries(person, next_at, next_at)
        WHERE is_on AND starts_at = next_at));
END $$;
COMMENT ON FUNCTION attendrix_impl.own_today IS 'Today and the week after it, with the next class.';
