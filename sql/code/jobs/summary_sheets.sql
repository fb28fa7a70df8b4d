-- The default generator's figures for a whole organisation, course by course.

CREATE FUNCTION attendrix_impl.count_classes(request attendrix_impl.summary_request)
RETURNS TABLE (course_id text, classes_held bigint, classes_cancelled bigint)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT class.course_id,
           count(*) FILTER (WHERE NOT class.is_cancelled),
           count(*) FILTER (WHERE class.is_cancelled)
    FROM attendrix_app.classes AS class
    WHERE class.starts_at >= request.period_start
      AND class.starts_at < request.period_end
      AND EXISTS (
          SELECT FROM attendrix_impl.enrolment AS enrolled
          JOIN attendrix_app.students AS student USING (user_id)
          WHERE enrolled.batch_id = request.organisation_id
            AND student.role = 'student'
            AND attendrix_impl.attends(enrolled, class.course_id, class.lab_group, class.ends_at))
    GROUP BY class.course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_classes IS
    'Counts a period''s classes that any of the organisation''s students had, in any group.';

CREATE FUNCTION attendrix_impl.store_sheet(request attendrix_impl.summary_request) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH previous AS MATERIALIZED (
        SELECT * FROM attendrix_impl.last_period(
            request.organisation_id, request.period_type, request.period_start, request.time_zone)
    ), last_period AS MATERIALIZED (
        SELECT counted.course_id,
               attendrix_impl.percent(sum(attended)::integer, sum(held)::integer) AS percent
        FROM previous
        CROSS JOIN attendrix_impl.count_attendance(
            request.organisation_id, previous.period_start, previous.period_end) AS counted
        GROUP BY counted.course_id
    ), this_period AS MATERIALIZED (
        SELECT course_id, sum(attended)::integer AS attended, sum(held)::integer AS held,
               count(*) FILTER (WHERE below_target) AS below
        FROM attendrix.summary_courses
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key
        GROUP BY course_id
    ), course AS (
        SELECT course_id AS id,
               (attendrix_impl.course(course_id)).name,
               coalesce(this_period.attended, 0) AS attended,
               coalesce(this_period.held, 0) AS held,
               attendrix_impl.percent(this_period.attended, this_period.held) AS percent,
               last_period.percent AS previous,
               coalesce(this_period.below, 0) AS below,
               classes.classes_held,
               classes.classes_cancelled
        FROM attendrix_impl.count_classes(request) AS classes
        LEFT JOIN this_period USING (course_id)
        LEFT JOIN last_period USING (course_id)
    )
    INSERT INTO attendrix_impl.summary_sheet (
        organisation_id, period_key, organisation_name, period_name, previous_name,
        first_day, last_day, time_zone, courses
    )
    SELECT request.organisation_id,
           request.period_key,
           (SELECT min(name) FROM attendrix_app.organisations
            WHERE organisation_id = request.organisation_id),
           attendrix_impl.period_name(
               request.period_key, request.period_start, request.period_end, request.time_zone),
           (SELECT attendrix_impl.period_name(
                       period_key, period_start, period_end, request.time_zone)
            FROM previous),
           attendrix_impl.local_date(request.period_start, request.time_zone),
           attendrix_impl.local_date(request.period_end, request.time_zone) - 1,
           request.time_zone,
           jsonb_agg(course ORDER BY course.name, course.id)
    FROM course
    HAVING count(*) > 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_sheet IS
    'Stores what a report shows of an organisation, once the period''s lines are stored.';
