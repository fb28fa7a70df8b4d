-- Local times.

CREATE FUNCTION attendrix_impl.is_time_zone(name text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'is_time_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.is_time_zone IS 'Whether this is an IANA region name or UTC.';

CREATE FUNCTION attendrix_impl.local_instant(local timestamp, time_zone text) RETURNS timestamptz
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'local_instant_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_instant IS
    'When clocks in the zone first show this time or later. A bad zone means the default.';

CREATE FUNCTION attendrix_impl.local_date(at timestamptz, time_zone text) RETURNS date
STABLE RETURN (
    SELECT max(candidate.day)
    FROM generate_series(-1, 1) AS shift,
         LATERAL (SELECT (at AT TIME ZONE 'UTC')::date + shift) AS candidate (day)
    WHERE attendrix_impl.local_instant(candidate.day, time_zone) <= at
);
COMMENT ON FUNCTION attendrix_impl.local_date IS 'The date in a zone at an instant.';
