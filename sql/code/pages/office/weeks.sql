-- The office sees the app's classes as they are now, whether or not that is published.

CREATE FUNCTION attendrix_impl.current_classes(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_source('class');
    RETURN QUERY SELECT (item).* FROM attendrix_impl.cleaned_classes(coalesce(ids, '{}'));
END $$;
COMMENT ON FUNCTION attendrix_impl.current_classes IS
    'These classes, in the form of published ones.';

CREATE FUNCTION attendrix_impl.office_entry(class attendrix_impl.published) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    served attendrix_impl.published := attendrix_impl.published_item('class', class.app_id::text);
    is_waiting boolean := attendrix_impl.content_hash(served)
        IS DISTINCT FROM attendrix_impl.content_hash(class);
BEGIN
    RETURN attendrix_impl.entry(class) || jsonb_build_object('is_waiting', is_waiting)
        || CASE WHEN is_waiting THEN '{}' ELSE attendrix_impl.last_change(served) END;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_entry IS
    'A class as the template "entry" shows it to the office.';

CREATE FUNCTION attendrix_impl.groups_in_use() RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own text[] := ARRAY(SELECT DISTINCT unnest(groups) FROM attendrix_impl.own_groups());
BEGIN
    RETURN QUERY
    SELECT unnest(own)
    UNION
    SELECT unnest(lab_group || further_groups) FROM (
        SELECT DISTINCT lab_group, further_groups FROM attendrix_impl.enrolment
        WHERE own = '{}' AND valid_to = 'infinity' AND NOT is_teacher AND lab_group IS NOT NULL
    ) AS seat;
END $$;
COMMENT ON FUNCTION attendrix_impl.groups_in_use IS
    'People''s own groups or, where they have none, those of their courses.';

CREATE FUNCTION attendrix_impl.courses_in_use()
RETURNS TABLE (course_id text, name text, rooms text[], groups text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT course_id, min(course_name), array_remove(array_agg(DISTINCT venue), NULL),
           array_remove(array_agg(DISTINCT lab_group), NULL)
    FROM (SELECT DISTINCT course_id, course_name, venue, lab_group FROM attendrix_impl.published
          WHERE kind = 'class' AND NOT is_gone AND starts_at > now() - interval '8 weeks') AS slot
    GROUP BY course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.courses_in_use IS
    'The courses that have classes to come, or lately had.';

CREATE FUNCTION attendrix_impl.find(sought text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH course AS MATERIALIZED (
            SELECT * FROM attendrix_impl.courses_in_use()
        ), known (kind, key, name, note) AS (
            SELECT 'course', course_id, name, course_id FROM course
            UNION ALL
            SELECT DISTINCT ON (attendrix_impl.folded(room)) 'room', room, room, NULL
            FROM (SELECT DISTINCT unnest(rooms) FROM course) AS used (room)
            UNION ALL
            SELECT 'group', name, name, NULL FROM attendrix_impl.groups_in_use() AS name
            UNION ALL
            SELECT DISTINCT 'batch', batch_id, batch_id, NULL FROM attendrix_app.students
            WHERE batch_id IS NOT NULL
            UNION ALL
            SELECT 'person', person.* FROM attendrix_impl.no_further_columns, LATERAL (
                SELECT user_id::text, left(full_name, 200),
                       concat_ws(' · ', left(student_number::text, 200), address)
                FROM attendrix_app.students LEFT JOIN attendrix_app.email_addresses USING (user_id)
            ) AS person
        ), matching AS (
            SELECT *, count(*) OVER (PARTITION BY kind) AS total,
                   row_number() OVER (
                       PARTITION BY kind ORDER BY lower(name) = lower(sought) DESC, name, key)
                           AS place
            FROM known
            WHERE sought IS NULL OR lower(concat(name, ' ', note)) LIKE ALL (ARRAY(
                SELECT '%' || regexp_replace(word, '[%_\\]', '\\\&', 'g') || '%'
                FROM string_to_table(lower(sought), ' ') AS word))
        )
        SELECT coalesce(json_object_agg(kind, matches), '{}') FROM (
            SELECT kind, json_agg(matching ORDER BY place) AS matches FROM matching
            WHERE place <= 24 GROUP BY kind
        ) AS of_kind);
END $$;
COMMENT ON FUNCTION attendrix_impl.find IS
    'The page "find": the first courses, groups, batches, rooms and people that have these words.';

CREATE FUNCTION attendrix_impl.classes_in_view(query jsonb, since timestamptz, until timestamptz)
RETURNS TABLE (id uuid, at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    people uuid[] := CASE
        WHEN query ? 'person' THEN ARRAY[attendrix_impl.as_uuid(query ->> 'person')]
        WHEN query ?| '{group,batch}'
            THEN ARRAY(SELECT attendrix_impl.addressees(NULL, query ->> 'group', query ->> 'batch'))
    END;
    rooms text[] := ARRAY(
        SELECT venue FROM (SELECT DISTINCT venue FROM attendrix_app.classes
                           WHERE query ? 'room' AND starts_at >= since
                             AND starts_at < until) AS used
        WHERE attendrix_impl.folded(venue) = attendrix_impl.folded(query ->> 'room'));
BEGIN
    RETURN QUERY
    -- The groups whose classes these people have, as has_group() would find them.
    WITH own AS MATERIALIZED (
        SELECT DISTINCT course_id, key
        FROM attendrix_impl.present_enrolment,
             unnest(lab_group || further_groups || CASE WHEN NOT is_teacher THEN '' END) AS key
        WHERE user_id = ANY (people) AND key IS NOT NULL
    )
    SELECT class.class_id, class.starts_at FROM attendrix_impl.no_further_columns, LATERAL (
        SELECT class_id, starts_at, course_id, venue, teacher_id::text,
               coalesce(attendrix_impl.group_key(listed.lab_group), '') AS key
        FROM attendrix_app.classes AS listed WHERE starts_at >= since AND starts_at < until
    ) AS class
    WHERE class.course_id = query ->> 'course' OR class.venue = ANY (rooms)
       OR query ? 'person' AND attendrix.id(nullif(class.teacher_id, '')) = people[1]
       OR (class.course_id, class.key) IN (TABLE own) OR (class.course_id, '*') IN (TABLE own);
END $$;
COMMENT ON FUNCTION attendrix_impl.classes_in_view IS
    'The classes of a course, room, person, group or batch that start in a span.';

CREATE FUNCTION attendrix_impl.office_week(query jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 700;
    monday date := date_trunc('week', coalesce(attendrix_impl.typed_day(query), current_date));
    name text := coalesce(
        attendrix_impl.names_of(ARRAY[attendrix_impl.as_uuid(query ->> 'person')]) -> (
            query ->> 'person') ->> 0,
        CASE WHEN query ? 'course' THEN (attendrix_impl.course(query ->> 'course')).name END,
        query ->> 'group', query ->> 'batch', query ->> 'room');
    ids uuid[] := ARRAY(
        SELECT id FROM attendrix_impl.classes_in_view(query, monday, monday + 7) ORDER BY at, id);
    classes attendrix_impl.published[] := ARRAY(
        SELECT class FROM attendrix_impl.current_classes(ids[:most]) AS class
        ORDER BY starts_at, course_name, app_id);
    next_day date;
BEGIN
    IF classes = '{}' THEN
        next_day := (SELECT min(at)
                     FROM attendrix_impl.classes_in_view(query, monday + 7, 'infinity'));
    END IF;
    -- Before the term, the first week that has classes is the one to open.
    IF next_day IS NOT NULL AND attendrix_impl.typed_day(query) IS NULL THEN
        RETURN attendrix_impl.office_week(query || jsonb_build_object('day', next_day));
    END IF;
    RETURN CASE WHEN name IS NOT NULL THEN json_build_object(
        'name', name, 'next_at', next_day, 'left_out', greatest(cardinality(ids) - most, 0),
        'days', ARRAY(
            SELECT json_build_object('day', day, 'entries', ARRAY(
                SELECT jsonb_build_object('kind', 'academic_event', 'title', title)
                FROM attendrix_impl.published AS event
                WHERE kind = 'academic_event' AND attendrix_impl.is_served(event)
                  AND starts_at AT TIME ZONE 'UTC' <= day AND ends_at AT TIME ZONE 'UTC' > day
                UNION ALL
                SELECT attendrix_impl.office_entry(class) FROM unnest(classes) AS class
                WHERE class.starts_at::date = day))
            FROM generate_series(0, 6) AS shift, LATERAL (SELECT monday + shift) AS one (day)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_week IS 'The office''s page "week".';
