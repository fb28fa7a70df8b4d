-- What a report holds. A report is all of one reader's summaries of a period, so that of a
-- department's admin has every batch. crates/report writes it out.

CREATE FUNCTION attendrix_impl.is_staff(role text) RETURNS boolean
IMMUTABLE RETURN lower(btrim(role)) IN ('faculty', 'admin') IS TRUE;
COMMENT ON FUNCTION attendrix_impl.is_staff IS
    'Whether a role reads a batch''s report. Anyone else who has a seat is counted in it.';

CREATE FUNCTION attendrix_impl.coordinated_by(reader uuid) RETURNS SETOF text
LANGUAGE plpgsql ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT batch_id FROM attendrix_app.students
    WHERE user_id = reader AND attendrix_impl.is_staff(role);
    IF FOUND THEN
        RETURN QUERY
        SELECT organisation_id FROM attendrix_app.department_admins WHERE user_id = reader;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.coordinated_by IS
    'The organisations all of whose figures someone may read now: their own, and an admin''s '
    'department''s.';

CREATE FUNCTION attendrix_impl.coordinators(organisation text) RETURNS SETOF uuid
LANGUAGE plpgsql ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH staff AS MATERIALIZED (
        SELECT DISTINCT user_id FROM attendrix_app.students WHERE attendrix_impl.is_staff(role)
    )
    SELECT user_id FROM staff WHERE organisation IN (SELECT attendrix_impl.coordinated_by(user_id));
END $$;
COMMENT ON FUNCTION attendrix_impl.coordinators IS
    'Who may read all of an organisation''s figures now.';

CREATE FUNCTION attendrix_impl.readable_summaries(reader uuid, period text)
RETURNS SETOF attendrix.summaries
LANGUAGE plpgsql ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT summary.*
    FROM attendrix.summaries AS summary
    JOIN attendrix_impl.summary_sheet USING (organisation_id, period_key)
    WHERE summary.user_id = reader
      AND summary.period_key = period
      AND EXISTS (SELECT FROM attendrix_app.students WHERE students.user_id = reader)
      AND CASE WHEN summary.audience = 'student' THEN true
               ELSE summary.organisation_id IN (SELECT attendrix_impl.coordinated_by(reader))
          END
    -- Someone whose role changed between two runs has both kinds, and reads a coordinator's.
    ORDER BY summary.audience
    FETCH FIRST ROW WITH TIES;
END $$;
COMMENT ON FUNCTION attendrix_impl.readable_summaries IS
    'The summaries in a report. A coordinator loses those of a batch that is no longer theirs.';

CREATE TYPE attendrix_impl.report_line AS (
    student_id uuid, student text, student_number text, course_id text, course text,
    attended integer, held integer, percent numeric, previous numeric, target integer,
    below_target boolean, required integer, left_on date
);
COMMENT ON TYPE attendrix_impl.report_line IS 'Line in crates/report/src/lib.rs.';

CREATE FUNCTION attendrix_impl.lines_of(summary attendrix.summaries)
RETURNS SETOF attendrix_impl.report_line
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_own boolean := summary.audience = 'student';
    lines attendrix.summary_courses[];
    -- A map, since straight after a run the planner takes the lines for a handful.
    people jsonb;
BEGIN
    IF is_own THEN
        lines := ARRAY(
            SELECT line FROM attendrix.summary_courses AS line
            WHERE line.user_id = summary.user_id AND (
                line.organisation_id = summary.organisation_id
                AND line.period_key = summary.period_key) IS TRUE);
    ELSE
        lines := ARRAY(
            SELECT line FROM attendrix.summary_courses AS line
            WHERE line.organisation_id = summary.organisation_id
              AND line.period_key = summary.period_key);
    END IF;
    people := attendrix_impl.names_of(ARRAY(SELECT DISTINCT user_id FROM unnest(lines)));
    RETURN QUERY
    SELECT user_id, people -> user_id::text ->> 0, people -> user_id::text ->> 1, course_id,
           course_name, attended, held, percent, percent - change,
           CASE WHEN is_own THEN target ELSE required END,
           CASE WHEN is_own THEN below_target ELSE below_required END, required, left_on
    FROM unnest(lines)
    WHERE people ? user_id::text;
END $$;
COMMENT ON FUNCTION attendrix_impl.lines_of IS
    'The lines behind a summary: a student''s own, or by the college''s rule those of a '
    'coordinator''s students whom the app still knows. A report''s figures add up from these.';

CREATE FUNCTION attendrix_impl.report_figures(reader uuid, period text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH summary AS MATERIALIZED (
            SELECT * FROM attendrix_impl.readable_summaries(reader, period)
        ), total AS (
            SELECT sum(line.attended)::integer AS attended, sum(line.held)::integer AS held,
                   count(DISTINCT line.student_id) FILTER (WHERE line.below_target) AS students,
                   count(DISTINCT line.course_id) FILTER (WHERE line.below_target) AS courses
            FROM summary
            CROSS JOIN attendrix_impl.lines_of(summary) AS line
        )
        SELECT jsonb_strip_nulls(jsonb_build_object(
            -- Batches' semesters that begin in one month may end in two.
            'period_name', string_agg(DISTINCT sheet.period_name, ' and '),
            'is_coordinator', bool_or(summary.audience = 'coordinator'),
            'batch_count', count(*),
            'attended', total.attended,
            'held', total.held,
            'percent', attendrix_impl.percent(total.attended, total.held),
            'change', attendrix_impl.percent(total.attended, total.held)
                - CASE WHEN count(*) = 1 THEN min(summary.percent - summary.change) END,
            'students_below', total.students,
            'courses_below', total.courses))
        FROM summary
        JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
        JOIN total ON total.held > 0
        GROUP BY total.attended, total.held, total.students, total.courses
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_figures IS
    'A report''s main figures, which are the variables of its wording; NULL if there is no report.';

CREATE FUNCTION attendrix_impl.report_batch(summary attendrix.summaries, whole boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_own boolean := summary.audience = 'student';
    sheet attendrix_impl.summary_sheet;
BEGIN
    SELECT * INTO sheet FROM attendrix_impl.summary_sheet
    WHERE organisation_id = summary.organisation_id AND period_key = summary.period_key;
    RETURN (
        WITH line AS MATERIALIZED (
            SELECT * FROM attendrix_impl.lines_of(summary)
        ), counted AS (
            SELECT course_id AS id, min(course) AS name, sum(attended)::integer AS attended,
                   sum(held)::integer AS held, count(*) FILTER (WHERE below_target) AS below,
                   min(previous) AS previous, min(target) AS target, min(required) AS required,
                   min(left_on) AS left_on
            FROM line
            GROUP BY course_id
        ), course AS (
            SELECT id, coalesce(counted.name, of_batch.name) AS name,
                   coalesce(attended, 0) AS attended, coalesce(held, 0) AS held,
                   attendrix_impl.percent(attended, held) AS percent, coalesce(below, 0) AS below,
                   CASE WHEN is_own THEN counted.previous ELSE of_batch.previous END AS previous,
                   CASE WHEN is_own THEN target END AS target,
                   CASE WHEN is_own THEN required END AS required,
                   CASE WHEN is_own THEN left_on END AS left_on,
                   classes_held, classes_cancelled
            FROM counted
            FULL JOIN jsonb_to_recordset(CASE WHEN NOT is_own THEN sheet.courses END) AS of_batch (
                id text, name text, previous numeric, classes_held bigint, classes_cancelled bigint
            ) USING (id)
        )
        SELECT json_build_object(
            'id', sheet.organisation_id,
            'name', sheet.organisation_name,
            'period_name', sheet.period_name,
            'dates', to_char(sheet.first_day::timestamp, 'FMDD Mon YYYY "to" ')
                || to_char(sheet.last_day::timestamp, 'FMDD Mon YYYY'),
            'counted_on', attendrix_impl.local_date(sheet.generated_at, sheet.time_zone),
            'previous_name', sheet.previous_name,
            'attended', sum(attended),
            'held', sum(held),
            'percent', attendrix_impl.percent(sum(attended)::integer, sum(held)::integer),
            'previous', summary.percent - summary.change,
            'students', count(DISTINCT student_id),
            'students_below', count(DISTINCT student_id) FILTER (WHERE below_target),
            'courses', (SELECT json_agg(shown ORDER BY name, id) FROM course AS shown),
            'lines', coalesce(json_agg(line ORDER BY percent, student, student_id, course_id)
                FILTER (WHERE whole OR below_target), '[]'))
        FROM line
        HAVING count(*) > 0
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_batch IS
    'One organisation''s part of a report; NULL if none of its students is left.';

CREATE FUNCTION attendrix_impl.missing_batches(reader uuid, period text, shown text[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object('id', id, 'is_counted', EXISTS (
            SELECT FROM attendrix.summary_runs
            WHERE organisation_id = id AND period_key = period AND status = 'success'))
        FROM (SELECT DISTINCT attendrix_impl.coordinated_by(reader)) AS own (id)
        WHERE id <> ALL (shown)
        ORDER BY id));
END $$;
COMMENT ON FUNCTION attendrix_impl.missing_batches IS
    'The organisations of a coordinator that their report lacks, and whether each had a run.';

CREATE FUNCTION attendrix_impl.report_contents(reader uuid, period text, whole boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    figures jsonb := attendrix_impl.report_figures(reader, period);
    is_mailed boolean := attendrix_impl.wants_email(reader, figures);
    batches json;
    shown text[];
BEGIN
    IF figures IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT json_agg(batch ORDER BY organisation_id), array_agg(organisation_id) INTO batches, shown
    FROM attendrix_impl.readable_summaries(reader, period) AS summary,
         attendrix_impl.report_batch(summary, whole) AS batch
    WHERE batch IS NOT NULL;
    RETURN json_build_object(
        'period_key', period,
        'period_name', figures -> 'period_name',
        'reader', attendrix_impl.names_of(ARRAY[reader]) -> reader::text -> 0,
        'reader_number', attendrix_impl.names_of(ARRAY[reader]) -> reader::text -> 1,
        'is_coordinator', figures -> 'is_coordinator',
        'offers_email', attendrix_impl.email_is_on() AND NOT is_mailed,
        'gets_email', attendrix_impl.email_is_on() AND is_mailed,
        'email_address',
        CASE WHEN attendrix_impl.email_is_on() THEN attendrix_impl.email_address(reader) END,
        'attended', figures -> 'attended',
        'held', figures -> 'held',
        'percent', figures -> 'percent',
        'batches', batches,
        'missing_batches', attendrix_impl.missing_batches(reader, period, shown));
END $$;
COMMENT ON FUNCTION attendrix_impl.report_contents IS 'A whole report; NULL if there is none.';
