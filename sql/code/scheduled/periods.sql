-- Periods, cron expressions and zones. The rules are in crates/rules/src/summary.

CREATE FUNCTION attendrix.summary_period(period_type text, at timestamptz, time_zone text)
RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1 AS 'MODULE_PATHNAME', 'summary_period_wrapper';
COMMENT ON FUNCTION attendrix.summary_period IS
    'The last half_year or quarterly period that has ended by this instant in the zone. Its end is '
    'excluded.';

CREATE FUNCTION attendrix_impl.named_period(period_type text, period_key text, time_zone text)
RETURNS TABLE (key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'named_period_wrapper';
COMMENT ON FUNCTION attendrix_impl.named_period IS 'The bounds of a period such as 2026-Q4.';

CREATE FUNCTION attendrix_impl.scheduled_runs(
    period_type text, cron_expression text, time_zone text, at timestamptz, upcoming integer
) RETURNS TABLE (period_key text, due_at timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'scheduled_runs_wrapper';
COMMENT ON FUNCTION attendrix_impl.scheduled_runs IS
    'The runs that fell due in the two years up to an instant, and this many after it.';

CREATE FUNCTION attendrix_impl.checked_period_type(period_type text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_period_type_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_period_type IS
    'The period type''s proper spelling, or an error.';

CREATE FUNCTION attendrix_impl.checked_cron(cron_expression text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_cron_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_cron IS
    'The expression, or an error if it is invalid or never fires.';

CREATE FUNCTION attendrix_impl.checked_zone(time_zone text) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'checked_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_zone IS
    'The zone''s proper spelling, or an error. NULL gives the default zone.';

CREATE FUNCTION attendrix_impl.local_clock(at timestamptz, time_zone text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'local_clock_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_clock IS
    'What clocks in the zone show, by our zone data; the server''s may lack the name.';
