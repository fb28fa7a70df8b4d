-- The calendar queue's messages become a sync for each of their students.

CREATE TYPE attendrix_impl.calendar_audience AS (
    msg_id bigint,
    user_ids uuid[],
    groups jsonb,
    course_codes text[],
    everyone boolean,
    repair boolean
);
COMMENT ON TYPE attendrix_impl.calendar_audience IS
    'A message about all students who match any field. A group is a course_id and a lab_group.';

CREATE FUNCTION attendrix_impl.students_in_audiences(audiences attendrix_impl.calendar_audience[])
RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[] := ARRAY(SELECT DISTINCT unnest(course_codes) FROM unnest(audiences));
BEGIN
    RETURN ARRAY(
        WITH named_group AS (
            SELECT DISTINCT pair ->> 0 AS course_id, pair ->> 1 AS lab_group
            FROM unnest(audiences) AS audience, jsonb_array_elements(audience.groups) AS pair
        )
        SELECT unnest(user_ids) FROM unnest(audiences)
        UNION
        SELECT enrolment.user_id
        FROM named_group
        JOIN attendrix_impl.enrolment
            ON attendrix_impl.in_group(enrolment, named_group.course_id, named_group.lab_group)
        WHERE enrolment.valid_to = 'infinity'
        UNION
        SELECT user_id FROM attendrix_impl.seat WHERE codes <> '{}' AND course_code = ANY (codes)
        UNION
        SELECT user_id FROM attendrix_impl.connection
        WHERE EXISTS (SELECT FROM unnest(audiences) WHERE everyone)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.students_in_audiences IS 'Each student of any of them, once.';

CREATE FUNCTION attendrix_impl.split_calendar_messages(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    audiences attendrix_impl.calendar_audience[] := ARRAY(
        SELECT jsonb_populate_recordset(NULL::attendrix_impl.calendar_audience, messages)
    );
    taken bigint[] := ARRAY(
        SELECT msg_id FROM attendrix_impl.take_messages(
            'gcal_sync_queue', ARRAY(SELECT msg_id FROM unnest(audiences)))
    );
BEGIN
    -- A student whose sync has yet to begin needs no second one, so an outage cannot pile them up.
    PERFORM attendrix_impl.queue_syncs(ARRAY(
        SELECT student FROM unnest(asked.students) AS student
        WHERE NOT EXISTS (
            SELECT FROM attendrix_impl.jobs_of('sync_calendar', student::text)
            WHERE runs = 0 AND (args ? 'repair' OR NOT asked.repair) OFFSET 0)
    ), asked.repair)
    FROM (SELECT repair, attendrix_impl.students_in_audiences(array_agg(audience))
          FROM unnest(audiences) AS audience
          WHERE msg_id = ANY (taken)
          GROUP BY repair) AS asked (repair, students);
END $$;
COMMENT ON FUNCTION attendrix_impl.split_calendar_messages IS
    'Deletes messages, and adds a sync for each of their students.';
