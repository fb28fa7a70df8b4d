-- What the default generator stores of a whole organisation, course by course.

CREATE FUNCTION attendrix_impl.count_classes(request attendrix_impl.summary_request)
RETURNS TABLE (id text, name text, classes_held bigint, classes_cancelled bigint)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    counted jsonb := (
        SELECT jsonb_object_agg(DISTINCT course_id, true) FROM attendrix.summary_courses
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key);
BEGIN
    RETURN QUERY
    SELECT class.course_id, max(class.course_name), count(*) FILTER (WHERE class.is_on),
           count(*) FILTER (WHERE NOT class.is_on)
    FROM attendrix_impl.published AS class
    WHERE class.kind = 'class' AND NOT class.is_gone
      AND class.starts_at >= request.period_start
      AND class.starts_at < request.period_end
      AND (counted ? class.course_id AND class.lab_group IS NULL OR EXISTS (
          SELECT FROM attendrix_impl.enrolment AS seat
          WHERE seat.batch_id = request.organisation_id
            AND attendrix_impl.in_group(seat, class.course_id, class.lab_group)
            AND (counted ? class.course_id
                 OR class.ends_at > seat.valid_from AND class.ends_at <= seat.valid_to)))
    GROUP BY class.course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_classes IS
    'Counts a period''s classes in the courses and groups of the organisation''s students, once '
    'their lines are stored.';

CREATE FUNCTION attendrix_impl.store_sheet(request attendrix_impl.summary_request, previous jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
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
            FROM attendrix_impl.last_period(
                request.organisation_id, request.period_type, request.period_start,
                request.time_zone)),
           attendrix_impl.local_date(request.period_start, request.time_zone),
           attendrix_impl.local_date(request.period_end, request.time_zone) - 1,
           request.time_zone,
           coalesce(jsonb_agg(
               to_jsonb(course) || jsonb_build_object('previous', previous -> course.id)), '[]')
    FROM attendrix_impl.count_classes(request) AS course
    HAVING EXISTS (
        SELECT FROM attendrix.summaries
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key);
END $$;
COMMENT ON FUNCTION attendrix_impl.store_sheet IS
    'Stores what a report shows of an organisation beyond its lines. "previous" has each course''s '
    'percentage in the period before.';
