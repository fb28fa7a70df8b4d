-- The default generator: attendance for each student and course. The scheduler knows only its name.

CREATE FUNCTION attendrix_impl.percent(attended integer, held integer) RETURNS numeric
IMMUTABLE RETURN trunc(100.0 * attended / nullif(held, 0), 1);
COMMENT ON FUNCTION attendrix_impl.percent IS 'A percentage to one decimal, rounded down so that a miss never reads as the target.';

CREATE TABLE attendrix.summaries (
    user_id uuid NOT NULL,
    organisation_id text NOT NULL,
    period_key text NOT NULL,
    period_type text NOT NULL,
    audience text NOT NULL CHECK (audience IN ('student', 'coordinator')),
    attended integer NOT NULL,
    held integer NOT NULL,
    percent numeric NOT NULL,
    -- In percentage points since the period before; NULL if that had no classes.
    change numeric,
    generated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, organisation_id, period_key)
);
COMMENT ON TABLE attendrix.summaries IS 'Each person''s summary of a period: a student''s own totals, or for a coordinator the organisation''s.';
CREATE INDEX ON attendrix.summaries (organisation_id, period_key);
SELECT pg_catalog.pg_extension_config_dump('attendrix.summaries', '');

CREATE TABLE attendrix.summary_courses (
    user_id uuid NOT NULL,
    organisation_id text NOT NULL,
    period_key text NOT NULL,
    course_id text NOT NULL,
    course_name text NOT NULL,
    attended integer NOT NULL,
    held integer NOT NULL,
    percent numeric NOT NULL,
    change numeric,
    target integer NOT NULL,
    below_target boolean NOT NULL,
    PRIMARY KEY (user_id, organisation_id, period_key, course_id)
);
COMMENT ON TABLE attendrix.summary_courses IS 'The lines of a student''s summary: one for each course that had a class in the period.';
CREATE INDEX ON attendrix.summary_courses (organisation_id, period_key);
SELECT pg_catalog.pg_extension_config_dump('attendrix.summary_courses', '');

CREATE VIEW attendrix.summary_below_target AS
SELECT s.user_id AS coordinator_id, organisation_id, period_key, c.user_id AS student_id, c.course_id, c.course_name,
       c.attended, c.held, c.percent, c.change, c.target
FROM attendrix.summaries s JOIN attendrix.summary_courses c USING (organisation_id, period_key)
WHERE s.audience = 'coordinator' AND c.below_target;
COMMENT ON VIEW attendrix.summary_below_target IS 'The lines of a coordinator''s summary: each student and course below its target.';

CREATE TYPE attendrix_impl.course_count AS (user_id uuid, course_id text, attended integer, held integer, target integer);
COMMENT ON TYPE attendrix_impl.course_count IS 'One student''s attendance in one course.';

CREATE FUNCTION attendrix_impl.count_attendance(organisation text, since timestamptz, until timestamptz) RETURNS SETOF attendrix_impl.course_count
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH counted AS (
        SELECT e.user_id, e.course_id, count(*) FILTER (WHERE a.user_id IS NULL) AS attended, count(*) AS held,
               (array_agg(e.required ORDER BY c.starts_at DESC))[1] AS required
        FROM attendrix_impl.enrolment e
        JOIN attendrix_app.classes c ON attendrix_impl.attends(e, c.course_id, c.lab_group, c.ends_at)
        LEFT JOIN (SELECT DISTINCT user_id, class_id FROM attendrix_app.absences) a ON (a.user_id, a.class_id) = (e.user_id, c.class_id)
        WHERE e.batch_id = organisation AND c.starts_at >= since AND c.starts_at < until AND NOT c.is_cancelled
        GROUP BY 1, 2
    )
    SELECT n.user_id, n.course_id, n.attended::integer, n.held::integer, attendrix_impl.target(s.attendance_target, n.required)
    FROM counted n JOIN attendrix_app.students s USING (user_id) WHERE s.role = 'student';
END $$;
COMMENT ON FUNCTION attendrix_impl.count_attendance IS 'Counts the uncancelled classes that start in a span, by the enrolment and batch of that time.';

CREATE FUNCTION attendrix_impl.waking_time(at timestamptz, time_zone text) RETURNS timestamptz
STABLE RETURN greatest(at, attendrix_impl.local_instant(
    (attendrix_impl.local_clock(at, time_zone)::timestamp + interval '3 hours')::date + time '08:00', time_zone));
COMMENT ON FUNCTION attendrix_impl.waking_time IS 'This instant, or the next 08:00 if clocks in the zone show 21:00 to 08:00.';

CREATE FUNCTION attendrix.attendance_summary(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r record;
    told uuid[];
    news uuid[];
    result jsonb;
BEGIN
    SELECT * INTO r FROM jsonb_to_record(request) x (
        organisation_id text, period_type text, period_key text, period_start timestamptz, period_end timestamptz, time_zone text);
    PERFORM attendrix_impl.require('each of the request''s organisation_id, period_type, period_key, period_start, period_end and time_zone', r IS NOT NULL);
    -- The adapter's view reads nothing where the app has no such table, and everyone would be told 100%.
    IF NOT EXISTS (SELECT FROM pg_rewrite w JOIN pg_depend d ON (d.classid, d.objid) = (w.tableoid, w.oid)
                   WHERE w.ev_class = 'attendrix_app.absences'::regclass AND d.refobjid <> w.ev_class) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'attendance cannot be counted: the app has no table "absences"',
            HINT = 'Create it and run attendrix.setup(), or register another generator.';
    END IF;
    WITH replaced AS (DELETE FROM attendrix.summaries WHERE (organisation_id, period_key) = (r.organisation_id, r.period_key) RETURNING user_id)
    SELECT array_agg(user_id) INTO told FROM replaced;
    DELETE FROM attendrix.summary_courses WHERE (organisation_id, period_key) = (r.organisation_id, r.period_key);

    WITH this AS MATERIALIZED (
        SELECT * FROM attendrix_impl.count_attendance(r.organisation_id, r.period_start, r.period_end)
    ), last AS MATERIALIZED (
        SELECT n.* FROM attendrix.summary_period(r.period_type, r.period_start, r.time_zone) p,
                        attendrix_impl.count_attendance(r.organisation_id, p.period_start, p.period_end) n
    ), course AS MATERIALIZED (
        SELECT course_id, (attendrix_impl.course(course_id)).name FROM this GROUP BY 1
    ), lines AS (
        INSERT INTO attendrix.summary_courses
        SELECT user_id, r.organisation_id, r.period_key, course_id, course.name, t.attended, t.held, attendrix_impl.percent(t.attended, t.held),
               attendrix_impl.percent(t.attended, t.held) - attendrix_impl.percent(l.attended, l.held), t.target, 100 * t.attended < t.target * t.held
        FROM this t JOIN course USING (course_id) LEFT JOIN last l USING (user_id, course_id)
    ), total AS (
        -- The row without a user is the whole organisation's.
        SELECT user_id, sum(t.attended)::integer AS attended, sum(t.held)::integer AS held,
               attendrix_impl.percent(sum(l.attended)::integer, sum(l.held)::integer) AS last_percent
        FROM this t FULL JOIN last l USING (user_id, course_id) GROUP BY ROLLUP (user_id)
    ), reader AS (
        SELECT user_id AS reader_id, 'student' AS audience, * FROM total WHERE user_id IS NOT NULL
        UNION ALL
        SELECT s.user_id, 'coordinator', t.* FROM total t, attendrix_app.students s
        WHERE t.user_id IS NULL AND s.batch_id = r.organisation_id AND s.role IN ('faculty', 'admin')
    ), stored AS (
        INSERT INTO attendrix.summaries
        SELECT reader_id, r.organisation_id, r.period_key, r.period_type, audience, attended, held,
               attendrix_impl.percent(attended, held), attendrix_impl.percent(attended, held) - last_percent
        FROM reader WHERE held > 0 RETURNING user_id, audience
    )
    -- A rerun corrects the figures, and tells only those who had no summary.
    SELECT ARRAY(SELECT user_id FROM stored EXCEPT SELECT unnest(told)),
           jsonb_build_object('students', count(*) FILTER (WHERE audience = 'student'), 'coordinators', count(*) FILTER (WHERE audience = 'coordinator'))
    INTO news, result FROM stored;

    PERFORM attendrix.notify(
        news, 'summary_ready', jsonb_build_object('id', r.period_key, 'period_name', right(r.period_key, 2) || ' ' || left(r.period_key, 4)),
        'summary:' || r.period_key, attendrix_impl.waking_time(clock_timestamp(), r.time_zone));
    RETURN result || jsonb_build_object('notified', cardinality(news));
END $$;
COMMENT ON FUNCTION attendrix.attendance_summary IS
    'The default summary generator: stores each student''s and coordinator''s attendance figures, and queues their push for the morning.';
