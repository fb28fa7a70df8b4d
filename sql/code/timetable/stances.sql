-- Comparing items. An item's stance is what a student plans by: whether, when, where and for whom
-- it takes place. Only a change of stance can be news.

CREATE FUNCTION attendrix_impl.folded(typed text) RETURNS text
IMMUTABLE RETURN lower(regexp_replace(coalesce(typed, ''), '[\s\u00a0]', '', 'g'));
COMMENT ON FUNCTION attendrix_impl.folded IS 'A text without its letter case and spaces.';

CREATE FUNCTION attendrix_impl.is_same(one attendrix_impl.published, other attendrix_impl.published)
RETURNS boolean
IMMUTABLE RETURN (
    (one).course_id, (one).lab_group, (one).course_code, (one).batch_ids, (one).course_name,
    (one).title, (one).task_type, (one).description, (one).venue, (one).is_exam, (one).is_extra,
    (one).is_on, (one).is_faulty, (one).is_gone
) IS NOT DISTINCT FROM (
    (other).course_id, (other).lab_group, (other).course_code, (other).batch_ids,
    (other).course_name, (other).title, (other).task_type, (other).description, (other).venue,
    (other).is_exam, (other).is_extra, (other).is_on, (other).is_faulty, (other).is_gone
) AND (
    (one).is_faulty
    OR ((one).starts_at, (one).ends_at) IS NOT DISTINCT FROM ((other).starts_at, (other).ends_at)
);
COMMENT ON FUNCTION attendrix_impl.is_same IS 'Whether two items are equal but for their ids.';

CREATE FUNCTION attendrix_impl.is_upcoming(item attendrix_impl.published) RETURNS boolean
STABLE RETURN (item).kind IS NOT NULL AND coalesce(
    greatest((item).starts_at, (item).ends_at) > now(), NOT (item).is_faulty
);
COMMENT ON FUNCTION attendrix_impl.is_upcoming IS 'Whether an item is not over, or has no date.';

CREATE FUNCTION attendrix_impl.is_served(item attendrix_impl.published) RETURNS boolean
IMMUTABLE RETURN (item).is_on AND NOT (item).is_faulty AND NOT (item).is_gone;
COMMENT ON FUNCTION attendrix_impl.is_served IS
    'Whether an item belongs in calendars and gets reminders.';

CREATE FUNCTION attendrix_impl.stance(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN CASE WHEN (item).kind IS NOT NULL THEN jsonb_build_object(
    -- One that has never had times to tell of is not on yet.
    'is_on', (item).is_on AND NOT (item).is_gone
             AND NOT ((item).is_faulty AND (item).starts_at IS NULL),
    'course_id', (item).course_id,
    'lab_group', attendrix_impl.group_key((item).lab_group),
    'course_code', (item).course_code,
    'batch_ids', (item).batch_ids,
    'starts_at', (item).starts_at,
    'ends_at', (item).ends_at,
    'place', attendrix_impl.folded((item).venue),
    -- These two are only for wording.
    'venue', (item).venue,
    'course_name', (item).course_name
) END;
COMMENT ON FUNCTION attendrix_impl.stance IS 'An item''s stance; NULL for no item.';

CREATE FUNCTION attendrix_impl.verb(was attendrix_impl.published, becomes attendrix_impl.published)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := attendrix_impl.stance(was) - '{venue,course_name}'::text[];
    later jsonb := attendrix_impl.stance(becomes) - '{venue,course_name}'::text[];
BEGIN
    RETURN CASE
        WHEN earlier IS NULL THEN 'added'
        WHEN becomes.is_gone THEN 'removed'
        WHEN earlier = later THEN 'edited'
        WHEN earlier -> 'is_on' = later -> 'is_on' THEN 'moved'
        WHEN later -> 'is_on' = 'true' THEN 'restored'
        ELSE 'cancelled'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.verb IS
    'A change in one word. One that is only "edited" leaves the stance as it was.';

CREATE FUNCTION attendrix_impl.covers(seat attendrix_impl.seat, stance jsonb) RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN stance ->> 'course_id' IS NOT NULL
    THEN (seat).course_id = stance ->> 'course_id'
         AND attendrix_impl.has_group(
             (seat).lab_group, (seat).further_groups, (seat).is_teacher, stance ->> 'lab_group')
    ELSE (seat).course_code = stance ->> 'course_code'
         AND (stance ->> 'batch_ids' IS NULL OR stance -> 'batch_ids' ? (seat).batch_id)
END IS TRUE;
COMMENT ON FUNCTION attendrix_impl.covers IS 'Whether a class or task is for the holder of a seat.';

CREATE FUNCTION attendrix_impl.students_of(stance jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stance ->> 'course_id' IS NOT NULL THEN
        RETURN QUERY
        SELECT seat.user_id FROM attendrix_impl.seat
        WHERE seat.course_id = stance ->> 'course_id' AND attendrix_impl.covers(seat, stance);
    ELSIF stance ->> 'course_code' IS NOT NULL THEN
        RETURN QUERY
        SELECT DISTINCT seat.user_id
        FROM attendrix_impl.seats_of_course(stance ->> 'course_code') AS seat
        WHERE attendrix_impl.covers(seat, stance);
    ELSE
        RETURN QUERY
        SELECT user_id FROM attendrix_app.students WHERE stance -> 'batch_ids' ? batch_id;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.students_of IS 'The students whom an item is for.';

CREATE FUNCTION attendrix_impl.audience_of(stance jsonb) RETURNS jsonb
IMMUTABLE RETURN stance - '{is_on,starts_at,ends_at,place,venue,course_name}'::text[];
COMMENT ON FUNCTION attendrix_impl.audience_of IS
    'The part of a stance that says whom it is for, which many items share.';
