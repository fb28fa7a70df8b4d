-- The default generator: attendance for each student and course. The scheduler knows only its name.

CREATE TYPE attendrix_impl.summary_request AS (
    organisation_id text,
    period_type text,
    period_key text,
    period_start timestamptz,
    period_end timestamptz,
    time_zone text
);
COMMENT ON TYPE attendrix_impl.summary_request IS
    'What the default generator reads of its request.';

CREATE FUNCTION attendrix_impl.percent(attended integer, held integer) RETURNS numeric
IMMUTABLE RETURN trunc(100.0 * attended / nullif(held, 0), 1);
COMMENT ON FUNCTION attendrix_impl.percent IS
    'A percentage to one decimal, rounded down so that a miss never reads as the target.';

CREATE FUNCTION attendrix_impl.require_absences() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The adapter's view reads nothing where the app has no such table, and everyone would be told
    -- 100%.
    IF NOT EXISTS (
        SELECT FROM pg_rewrite AS definition
        JOIN pg_depend AS used ON used.classid = definition.tableoid AND used.objid = definition.oid
        WHERE definition.ev_class = 'attendrix_app.absences'::regclass
          AND used.refobjid <> definition.ev_class
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'attendance cannot be counted: the app has no table "absences"',
            HINT = 'Create it and run attendrix.setup(), or register another generator.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_absences IS
    'Raises an error unless the app records absences.';

CREATE FUNCTION attendrix_impl.batch_attendance(
    organisation text, since timestamptz, until timestamptz
) RETURNS TABLE (line attendrix_impl.attendance, target integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    -- By user id, their batch now.
    people jsonb := (
        SELECT jsonb_object_agg(user_id, batch_id)
        FROM attendrix_app.students AS student
        WHERE NOT attendrix_impl.is_staff(role) AND (batch_id = organisation OR user_id IN (
            SELECT user_id FROM attendrix_impl.enrolment WHERE batch_id = organisation)));
    students uuid[] := ARRAY(SELECT jsonb_object_keys(people)::uuid);
    goals jsonb := attendrix_impl.goals(students);
    batches jsonb := (
        SELECT jsonb_object_agg(organisation_id, true) FROM attendrix_app.organisations
        WHERE attendrix_impl.is_usable_id(organisation_id));
BEGIN
    RETURN QUERY
    SELECT counted, attendrix_impl.own_target((goals ->> user_id::text)::integer, required)
    FROM attendrix_impl.attendance(students, since, until) AS counted
    WHERE organisation = coalesce((
        SELECT CASE WHEN batches ? seat.batch_id THEN seat.batch_id END
        FROM attendrix_impl.enrolment AS seat
        WHERE seat.user_id = counted.user_id
          AND (seat.course_id = ANY (known_as) AND seat.valid_to >= last_at) IS TRUE
        ORDER BY seat.valid_to LIMIT 1
    ), people ->> user_id::text);
END $$;
COMMENT ON FUNCTION attendrix_impl.batch_attendance IS
    'An organisation''s attendance in a span, with each student''s own target. A course is never '
    'split: it belongs to the batch that the student had at its last class or, if that has '
    'gone or been renamed, to the one that they have now.';

CREATE FUNCTION attendrix_impl.goes_on_after(course text, at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.enrolment
        WHERE course_id = course AND valid_to = 'infinity' AND NOT is_teacher
    ) OR EXISTS (
        SELECT FROM attendrix_impl.published AS class
        WHERE course_id = course AND starts_at > at AND attendrix_impl.is_served(class));
END $$;
COMMENT ON FUNCTION attendrix_impl.goes_on_after IS
    'Whether a student whose seat ended then has left a course, and not finished it.';

CREATE FUNCTION attendrix_impl.store_summaries(request attendrix_impl.summary_request) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    previous jsonb;
BEGIN
    WITH this_period AS MATERIALIZED (
        SELECT (line).*, target FROM attendrix_impl.batch_attendance(
            request.organisation_id, request.period_start, request.period_end)
    ), last_period AS MATERIALIZED (
        SELECT (line).user_id, (line).course_id, (line).attended, (line).held
        FROM attendrix_impl.last_period(
            request.organisation_id, request.period_type, request.period_start, request.time_zone
        ) AS period
        CROSS JOIN attendrix_impl.batch_attendance(
            request.organisation_id, period.period_start, period.period_end)
    ), stored_line AS (
        INSERT INTO attendrix.summary_courses (
            user_id, organisation_id, period_key, course_id, course_name, attended, held,
            percent, change, target, below_target, required, below_required, left_on
        )
        SELECT user_id, request.organisation_id, request.period_key, course_id, course_name,
               this_period.attended,
               this_period.held,
               attendrix_impl.percent(this_period.attended, this_period.held),
               attendrix_impl.percent(this_period.attended, this_period.held)
                   - attendrix_impl.percent(last_period.attended, last_period.held),
               target, attendrix_impl.is_below(this_period.attended, this_period.held, target),
               required, attendrix_impl.is_below(this_period.attended, this_period.held, required),
               CASE WHEN attendrix_impl.goes_on_after(course_id, left_at)
                    THEN attendrix_impl.local_date(left_at - interval '1 second', request.time_zone)
               END
        FROM this_period
        LEFT JOIN last_period USING (user_id, course_id)
    ), total AS (
        -- The row without a user is the whole organisation's.
        SELECT user_id,
               sum(this_period.attended)::integer AS attended,
               sum(this_period.held)::integer AS held,
               attendrix_impl.percent(
                   sum(last_period.attended)::integer, sum(last_period.held)::integer
               ) AS last_percent
        FROM this_period
        FULL JOIN last_period USING (user_id, course_id)
        GROUP BY ROLLUP (user_id)
    ), reader AS (
        SELECT user_id, 'student' AS audience, attended, held, last_percent
        FROM total
        WHERE user_id IS NOT NULL
        UNION ALL
        SELECT coordinator, 'coordinator', total.attended, total.held, total.last_percent
        FROM total
        CROSS JOIN attendrix_impl.coordinators(request.organisation_id) AS coordinator
        WHERE total.user_id IS NULL
    ), stored AS (
        INSERT INTO attendrix.summaries (
            user_id, organisation_id, period_key, period_type, audience, attended, held, percent,
            change
        )
        SELECT user_id, request.organisation_id, request.period_key, request.period_type, audience,
               attended,
               held,
               attendrix_impl.percent(attended, held),
               attendrix_impl.percent(attended, held) - last_percent
        FROM reader
        WHERE held > 0
    )
    SELECT jsonb_object_agg(course_id, percent) INTO previous FROM (
        SELECT course_id,
               attendrix_impl.percent(sum(attended)::integer, sum(held)::integer) AS percent
        FROM last_period
        GROUP BY course_id
    ) AS course;
    RETURN previous;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_summaries IS
    'Stores a period''s summaries and their lines from one count. Returns each course''s '
    'percentage in the period before.';

CREATE FUNCTION attendrix_impl.delete_summaries(request attendrix_impl.summary_request)
RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers uuid[];
BEGIN
    WITH deleted AS (
        DELETE FROM attendrix.summaries
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key
        RETURNING user_id
    )
    SELECT array_agg(user_id) INTO readers FROM deleted;
    DELETE FROM attendrix.summary_courses
    WHERE organisation_id = request.organisation_id AND period_key = request.period_key;
    DELETE FROM attendrix_impl.summary_sheet
    WHERE organisation_id = request.organisation_id AND period_key = request.period_key;
    RETURN readers;
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_summaries IS
    'Deletes a period''s summaries, lines and sheet, and returns who had one.';

CREATE FUNCTION attendrix.attendance_summary(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked attendrix_impl.summary_request;
    told uuid[];
    readers uuid[];
    students bigint;
    coordinators bigint;
BEGIN
    IF NOT attendrix_impl.fits(request, 1024 * 1024) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'request is too large: the limit is 1 MB';
    END IF;
    asked := jsonb_populate_record(asked, request);
    PERFORM attendrix_impl.require(
        'each of the request''s organisation_id, period_type, period_key, period_start, period_end '
        'and time_zone',
        asked IS NOT NULL);
    PERFORM attendrix_impl.require_attached(), attendrix_impl.require_absences();

    -- A rerun corrects the figures, and tells only those who had no summary.
    told := attendrix_impl.delete_summaries(asked);
    PERFORM attendrix_impl.store_sheet(asked, previous => attendrix_impl.store_summaries(asked));
    WITH stored AS MATERIALIZED (
        SELECT user_id, audience FROM attendrix.summaries
        WHERE organisation_id = asked.organisation_id AND period_key = asked.period_key
    ), reported AS (
        INSERT INTO attendrix_impl.report (user_id, period_key, is_told)
        SELECT user_id, asked.period_key, user_id IN (SELECT unnest(told)) FROM stored
        ON CONFLICT DO NOTHING
    )
    SELECT array_agg(user_id),
           count(*) FILTER (WHERE audience = 'student'),
           count(*) FILTER (WHERE audience = 'coordinator')
    INTO readers, students, coordinators
    FROM stored;

    PERFORM attendrix_impl.correct_waiting_pushes(told || readers, asked.period_key);
    RETURN jsonb_build_object(
        'students', students,
        'coordinators', coordinators,
        'notified', attendrix_impl.tell_readers(asked.organisation_id));
END $$;
COMMENT ON FUNCTION attendrix.attendance_summary IS
    'The default summary generator: stores each student''s and coordinator''s attendance figures, '
    'and queues their push and their mail.';

CREATE VIEW attendrix.summary_below_target AS
SELECT summary.user_id AS coordinator_id, organisation_id, period_key,
       line.user_id AS student_id, line.course_id, line.course_name,
       line.attended, line.held, line.percent, line.change, line.required AS target, line.left_on
FROM attendrix.summaries AS summary
JOIN attendrix.summary_courses AS line USING (organisation_id, period_key)
WHERE summary.audience = 'coordinator' AND line.below_required;
COMMENT ON VIEW attendrix.summary_below_target IS
    'The lines of a coordinator''s summary: each student and course below the college''s rule.';
