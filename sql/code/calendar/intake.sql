-- Reading the calendar queue. A message about many students is split into one for each, and those
-- are claimed.

CREATE FUNCTION attendrix_impl.calendar_outlook(most_audiences integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    looked_at timestamptz := clock_timestamp();
    held_until timestamptz := (SELECT at FROM attendrix_impl.cutover WHERE at > now());
    to_split record :=
        attendrix_impl.messages_to_split('gcal_sync_queue', looked_at, most_audiences);
    due record := attendrix_impl.calendar_work_due(looked_at);
BEGIN
    RETURN json_build_object(
        'audiences', to_split.envelopes,
        'errands_due', due.errands,
        'syncs_due', due.anything AND held_until IS NULL,
        'statuses_due', EXISTS (
            SELECT FROM attendrix_impl.connection WHERE NOT shown AND show_after <= now()),
        'next_at', least(held_until, attendrix_impl.next_visible('gcal_sync_queue', looked_at)));
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_outlook IS
    'The messages to split, and what else is due. No calendar is written before the cut-over.';

CREATE TYPE attendrix_impl.calendar_audience AS (
    msg_id bigint,
    user_ids uuid[],
    groups jsonb,
    course_codes text[],
    everyone boolean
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
            SELECT DISTINCT named.course_id, named.lab_group
            FROM unnest(audiences) AS audience,
                 jsonb_to_recordset(audience.groups) AS named (course_id text, lab_group text)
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
    students uuid[] := attendrix_impl.students_in_audiences(ARRAY(
        SELECT audience FROM unnest(audiences) AS audience WHERE audience.msg_id = ANY (taken)
    ));
BEGIN
    -- A student whose message still waits untouched needs no second one, so an outage cannot pile
    -- them up.
    PERFORM attendrix_impl.queue_students(ARRAY(
        SELECT student FROM unnest(students) AS student
        WHERE NOT EXISTS (
            SELECT FROM attendrix_impl.messages_of_student(student) AS waiting
            WHERE waiting.read_ct = 0
              AND waiting.vt <= now()
              AND waiting.body - 'repair' = attendrix_impl.sync_request(student)
        )
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.split_calendar_messages IS
    'Deletes messages about many students, and sends one for each.';

CREATE FUNCTION attendrix_impl.claim_syncs(room integer, busy uuid[], suspects_only boolean)
RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due bigint[] := attendrix_impl.soonest_student_messages(room, busy, suspects_only);
BEGIN
    RETURN to_json(ARRAY(
        SELECT attendrix_impl.envelope(msg_id, body::text, headers)
        FROM attendrix_impl.claim_messages('gcal_sync_queue', due, suspects_only)
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_syncs IS
    'Claims one message each for students who are not being synced.';
