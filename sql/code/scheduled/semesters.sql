-- Semesters, whose bounds are the app's; and the periods of any type, for an organisation.

CREATE FUNCTION attendrix_impl.semesters(organisation text, time_zone text)
RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT to_char(semester.first_day::timestamp, 'YYYY-"S"MM'),
           attendrix_impl.local_instant(min(semester.first_day), time_zone),
           attendrix_impl.local_instant(max(semester.last_day) + 1, time_zone)
    FROM attendrix_app.semesters AS semester
    WHERE semester.organisation_id = organisation
      AND semester.first_day BETWEEN '1900-01-01' AND semester.last_day
      AND semester.last_day < '3000-01-01'
    GROUP BY 1;
END $$;
COMMENT ON FUNCTION attendrix_impl.semesters IS
    'An organisation''s semesters, each named by its first month, as in 2026-S07.';

CREATE FUNCTION attendrix_impl.last_period(
    organisation text, period_type text, at timestamptz, time_zone text
) RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.checked_period_type(period_type) = 'semester' THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        WHERE semester.period_end <= at
        ORDER BY semester.period_end DESC, semester.period_start
        LIMIT 1;
    ELSE
        RETURN QUERY SELECT * FROM attendrix.summary_period(period_type, at, time_zone);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.last_period IS
    'An organisation''s last period of a type that has ended by an instant, if there is one.';

CREATE FUNCTION attendrix_impl.period_of(
    organisation text, period_type text, key text, time_zone text
) RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF period_type <> 'semester' THEN
        RETURN QUERY SELECT * FROM attendrix_impl.named_period(period_type, key, time_zone);
    ELSIF attendrix_impl.name_key(key) !~ '^[0-9]{4}-s(0[1-9]|1[0-2])$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a period of this type, such as 2026-S07', left(key, 100)),
            HINT = 'A semester is named by the month in which it begins.';
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        WHERE semester.period_key = upper(attendrix_impl.trimmed(key));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.period_of IS
    'The bounds of an organisation''s period by its key; no row if it has no such semester.';

CREATE FUNCTION attendrix_impl.period_name(
    period_key text, period_start timestamptz, period_end timestamptz, time_zone text
) RETURNS text
STABLE RETURN CASE
    WHEN period_key ~ '-S[0-9]{2}$' THEN format('%s–%s semester',
        to_char(attendrix_impl.local_date(period_start, time_zone)::timestamp, 'Mon'),
        to_char((attendrix_impl.local_date(period_end, time_zone) - 1)::timestamp, 'Mon YYYY'))
    ELSE right(period_key, 2) || ' ' || left(period_key, 4)
END;
COMMENT ON FUNCTION attendrix_impl.period_name IS 'What a reader calls a period, such as Q4 2026.';

CREATE FUNCTION attendrix_impl.first_run(cron_expression text, since timestamptz, time_zone text)
RETURNS timestamptz
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'first_run_wrapper';
COMMENT ON FUNCTION attendrix_impl.first_run IS
    'The first time that an expression names from an instant on.';
