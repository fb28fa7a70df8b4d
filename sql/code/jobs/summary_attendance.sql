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

CREATE TYPE attendrix_impl.course_count AS (
    user_id uuid,
    course_id text,
    attended integer,
    held integer,
    target integer
);
COMMENT ON TYPE attendrix_impl.course_count IS 'One student''s attendance in one course.';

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

CREATE FUNCTION attendrix_impl.count_attendance(
    organisation text, since timestamptz, until timestamptz
) RETURNS SETOF attendrix_impl.course_count
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH absence AS (
        SELECT DISTINCT user_id, class_id FROM attendrix_app.absences
    ), counted AS (
        SELECT enrolled.user_id,
               enrolled.course_id,
               count(*) FILTER (WHERE absence.user_id IS NULL) AS attended,
               count(*) AS held,
               (array_agg(enrolled.required ORDER BY class.starts_at DESC))[1] AS last_required
        FROM attendrix_impl.enrolment AS enrolled
        JOIN attendrix_app.classes AS class
          ON attendrix_impl.attends(enrolled, class.course_id, class.lab_group, class.ends_at)
        LEFT JOIN absence
          ON absence.user_id = enrolled.user_id AND absence.class_id = class.class_id
        WHERE enrolled.batch_id = organisation
          AND class.starts_at >= since
          AND class.starts_at < until
          AND NOT class.is_cancelled
        GROUP BY enrolled.user_id, enrolled.course_id
    )
    SELECT counted.user_id, counted.course_id, counted.attended::integer, counted.held::integer,
           attendrix_impl.target(student.attendance_target, counted.last_required)
    FROM counted
    JOIN attendrix_app.students AS student USING (user_id)
    WHERE student.role = 'student';
END $$;
COMMENT ON FUNCTION attendrix_impl.count_attendance IS
    'Counts the uncancelled classes that start in a span, by the enrolment and batch of that time.';

CREATE FUNCTION attendrix_impl.store_summaries(request attendrix_impl.summary_request)
RETURNS SETOF attendrix.summaries
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH this_period AS MATERIALIZED (
        SELECT * FROM attendrix_impl.count_attendance(
            request.organisation_id, request.period_start, request.period_end)
    ), last_period AS MATERIALIZED (
        SELECT counted.*
        FROM attendrix_impl.last_period(
            request.organisation_id, request.period_type, request.period_start, request.time_zone
        ) AS period
        CROSS JOIN attendrix_impl.count_attendance(
            request.organisation_id, period.period_start, period.period_end) AS counted
    ), course AS MATERIALIZED (
        SELECT course_id, (attendrix_impl.course(course_id)).name
        FROM this_period
        GROUP BY course_id
    ), stored_line AS (
        INSERT INTO attendrix.summary_courses (
            user_id, organisation_id, period_key, course_id, course_name, attended, held,
            percent, change, target, below_target
        )
        SELECT user_id, request.organisation_id, request.period_key, course_id, course.name,
               this_period.attended,
               this_period.held,
               attendrix_impl.percent(this_period.attended, this_period.held),
               attendrix_impl.percent(this_period.attended, this_period.held)
                   - attendrix_impl.percent(last_period.attended, last_period.held),
               this_period.target,
               100 * this_period.attended < this_period.target * this_period.held
        FROM this_period
        JOIN course USING (course_id)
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
    )
    INSERT INTO attendrix.summaries (
        user_id, organisation_id, period_key, period_type, audience, attended, held, percent, change
    )
    SELECT user_id, request.organisation_id, request.period_key, request.period_type, audience,
           attended,
           held,
           attendrix_impl.percent(attended, held),
           attendrix_impl.percent(attended, held) - last_percent
    FROM reader
    WHERE held > 0
    RETURNING *;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_summaries IS
    'Stores a period''s summaries and their lines from one count, and returns the summaries.';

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
    PERFORM attendrix_impl.require_absences();

    -- A rerun corrects the figures, and tells only those who had no summary.
    told := attendrix_impl.delete_summaries(asked);
    WITH stored AS MATERIALIZED (
        SELECT user_id, audience FROM attendrix_impl.store_summaries(asked)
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
    PERFORM attendrix_impl.store_sheet(asked);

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
       line.attended, line.held, line.percent, line.change, line.target
FROM attendrix.summaries AS summary
JOIN attendrix.summary_courses AS line USING (organisation_id, period_key)
WHERE summary.audience = 'coordinator' AND line.below_target;
COMMENT ON VIEW attendrix.summary_below_target IS
    'The lines of a coordinator''s summary: each student and course below its target.';
