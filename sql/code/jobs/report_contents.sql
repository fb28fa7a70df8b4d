-- What a report holds. A report is all of one reader's summaries of a period, so that of a
-- department's admin has every batch. crates/report writes it out.

CREATE FUNCTION attendrix_impl.coordinators(organisation text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    admins uuid[];
BEGIN
    -- After an update from 0.1.0, a run may come before setup() has made the view.
    IF to_regclass('attendrix_app.department_admins') IS NOT NULL THEN
        admins := ARRAY(
            SELECT user_id FROM attendrix_app.department_admins WHERE organisation_id = organisation
        );
    END IF;
    RETURN QUERY
    SELECT DISTINCT user_id FROM attendrix_app.students
    WHERE role IN ('faculty', 'admin') AND (batch_id = organisation OR user_id = ANY (admins));
END $$;
COMMENT ON FUNCTION attendrix_impl.coordinators IS
    'Who may read all of an organisation''s figures now: its staff, and its department''s admins.';

CREATE FUNCTION attendrix_impl.readable_summaries(reader uuid, period text)
RETURNS SETOF attendrix.summaries
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT summary.*
    FROM attendrix.summaries AS summary
    JOIN attendrix_impl.summary_sheet USING (organisation_id, period_key)
    WHERE summary.user_id = reader
      AND summary.period_key = period
      AND EXISTS (SELECT FROM attendrix_app.students WHERE students.user_id = reader)
      AND CASE WHEN summary.audience = 'student' THEN true
               ELSE reader IN (SELECT attendrix_impl.coordinators(summary.organisation_id))
          END
    -- Someone whose role changed between two runs has both kinds, and reads a coordinator's.
    ORDER BY summary.audience
    FETCH FIRST ROW WITH TIES;
END $$;
COMMENT ON FUNCTION attendrix_impl.readable_summaries IS
    'The summaries in a report. A coordinator loses those of a batch that is no longer theirs.';

CREATE FUNCTION attendrix_impl.lines_of(summary attendrix.summaries)
RETURNS SETOF attendrix.summary_courses
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix.summary_courses AS line
    WHERE (summary).audience = 'student'
      AND line.user_id = (summary).user_id
      AND line.organisation_id = (summary).organisation_id
      AND line.period_key = (summary).period_key
    UNION ALL
    SELECT * FROM attendrix.summary_courses AS line
    WHERE (summary).audience = 'coordinator'
      AND line.organisation_id = (summary).organisation_id
      AND line.period_key = (summary).period_key;
END;
COMMENT ON FUNCTION attendrix_impl.lines_of IS
    'The lines behind a summary: a student''s own, or all of a coordinator''s organisation.';

CREATE FUNCTION attendrix_impl.report_figures(reader uuid, period text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH summary AS MATERIALIZED (
            SELECT * FROM attendrix_impl.readable_summaries(reader, period)
        ), below AS (
            SELECT count(DISTINCT line.user_id) AS students,
                   count(DISTINCT line.course_id) AS courses
            FROM summary
            CROSS JOIN attendrix_impl.lines_of(summary) AS line
            WHERE line.below_target
        )
        SELECT jsonb_strip_nulls(jsonb_build_object(
            'period_name', min(sheet.period_name),
            'is_coordinator', bool_or(summary.audience = 'coordinator'),
            'batch_count', count(*),
            'attended', sum(summary.attended),
            'held', sum(summary.held),
            'percent', attendrix_impl.percent(
                sum(summary.attended)::integer, sum(summary.held)::integer),
            'change', CASE WHEN count(*) = 1 THEN min(summary.change) END,
            'students_below', (SELECT students FROM below),
            'courses_below', (SELECT courses FROM below)))
        FROM summary
        JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
        HAVING count(*) > 0
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_figures IS
    'A report''s main figures, which are the variables of its wording; NULL if there is no report.';

CREATE FUNCTION attendrix_impl.report_lines(summary attendrix.summaries, whole boolean) RETURNS json
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    -- A map, since straight after a run the planner takes the lines for a handful.
    names jsonb := (
        SELECT jsonb_object_agg(student.user_id, student.full_name)
        FROM attendrix_app.students AS student
        WHERE student.user_id = ANY (ARRAY(
            SELECT DISTINCT line.user_id FROM attendrix_impl.lines_of(summary) AS line
            WHERE whole OR line.below_target))
    );
BEGIN
    RETURN (
        SELECT coalesce(json_agg(shown ORDER BY percent, student, student_id, course_id), '[]')
        FROM (
            SELECT line.user_id AS student_id, names ->> line.user_id::text AS student,
                   line.course_id, line.course_name AS course, line.attended, line.held,
                   line.percent, line.percent - line.change AS previous, line.target,
                   line.below_target
            FROM attendrix_impl.lines_of(summary) AS line
            WHERE (whole OR line.below_target) AND names ? line.user_id::text
        ) AS shown
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_lines IS
    'A summary''s lines, or those below target, with the names of students whom the app knows.';

CREATE FUNCTION attendrix_impl.report_batch(summary attendrix.summaries, whole boolean) RETURNS json
STABLE RETURN (
    SELECT json_build_object(
        'id', sheet.organisation_id,
        'name', sheet.organisation_name,
        'dates', to_char(sheet.first_day::timestamp, 'FMDD Mon YYYY "to" ')
            || to_char(sheet.last_day::timestamp, 'FMDD Mon YYYY'),
        'previous_name', sheet.previous_name,
        'attended', (summary).attended,
        'held', (summary).held,
        'percent', (summary).percent,
        'previous', (summary).percent - (summary).change,
        'students', counted.students,
        'students_below', counted.students_below,
        'courses', CASE WHEN (summary).audience = 'coordinator' THEN sheet.courses ELSE (
            SELECT coalesce(jsonb_agg(jsonb_build_object(
                'id', line.course_id, 'name', line.course_name,
                'attended', line.attended, 'held', line.held,
                'percent', line.percent, 'previous', line.percent - line.change,
                'below', line.below_target::integer, 'target', line.target
            ) ORDER BY line.course_name, line.course_id), '[]')
            FROM attendrix_impl.lines_of(summary) AS line
        ) END,
        'lines', attendrix_impl.report_lines(summary, whole))
    FROM attendrix_impl.summary_sheet AS sheet
    CROSS JOIN (
        SELECT count(DISTINCT line.user_id) AS students,
               count(DISTINCT line.user_id) FILTER (WHERE line.below_target) AS students_below
        FROM attendrix_impl.lines_of(summary) AS line
    ) AS counted
    WHERE sheet.organisation_id = (summary).organisation_id
      AND sheet.period_key = (summary).period_key
);
COMMENT ON FUNCTION attendrix_impl.report_batch IS 'One organisation''s part of a report.';

CREATE FUNCTION attendrix_impl.report_contents(reader uuid, period text, whole boolean) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    figures jsonb := attendrix_impl.report_figures(reader, period);
BEGIN
    IF figures IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN json_build_object(
        'period_key', period,
        'period_name', figures -> 'period_name',
        'reader', (SELECT min(full_name) FROM attendrix_app.students WHERE user_id = reader),
        'is_coordinator', figures -> 'is_coordinator',
        'offers_email', attendrix_impl.email_is_on()
            AND NOT attendrix_impl.wants_email(reader, figures),
        'attended', figures -> 'attended',
        'held', figures -> 'held',
        'percent', figures -> 'percent',
        'batches', (
            SELECT json_agg(attendrix_impl.report_batch(summary, whole) ORDER BY organisation_id)
            FROM attendrix_impl.readable_summaries(reader, period) AS summary));
END $$;
COMMENT ON FUNCTION attendrix_impl.report_contents IS 'A whole report; NULL if there is none.';
