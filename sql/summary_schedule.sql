-- Which organisations get summaries, and when: periods, cron expressions, zones and the flag.

CREATE FUNCTION attendrix.summary_period(period_type text, at timestamptz, time_zone text)
RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1 AS 'MODULE_PATHNAME', 'summary_period_wrapper';
COMMENT ON FUNCTION attendrix.summary_period IS 'The last half_year or quarterly period that has ended by this instant in the zone. Its end is excluded.';

CREATE FUNCTION attendrix_impl.named_period(period_type text, period_key text, time_zone text)
RETURNS TABLE (key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'named_period_wrapper';
COMMENT ON FUNCTION attendrix_impl.named_period IS 'The bounds of a period such as 2026-Q4.';

CREATE FUNCTION attendrix_impl.scheduled_runs(period_type text, cron_expression text, time_zone text, at timestamptz, upcoming integer)
RETURNS TABLE (period_key text, due_at timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'scheduled_runs_wrapper';
COMMENT ON FUNCTION attendrix_impl.scheduled_runs IS 'The runs that fell due in the two years up to an instant, and this many after it.';

CREATE FUNCTION attendrix_impl.checked_period_type(period_type text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_period_type_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_period_type IS 'The period type''s proper spelling, or an error.';

CREATE FUNCTION attendrix_impl.checked_cron(cron_expression text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_cron_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_cron IS 'The expression, or an error if it is invalid or never fires.';

CREATE FUNCTION attendrix_impl.checked_zone(time_zone text) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'checked_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_zone IS 'The zone''s proper spelling, or an error. NULL gives the default zone.';

CREATE FUNCTION attendrix_impl.local_clock(at timestamptz, time_zone text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'local_clock_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_clock IS 'What clocks in the zone show, by our zone data; the server''s may lack the name.';

CREATE TABLE attendrix_impl.summary_cron (
    period_type text PRIMARY KEY,
    cron_expression text NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE attendrix_impl.summary_cron IS 'The expressions that a team has put in place of the defaults.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.summary_cron', '');

CREATE VIEW attendrix_impl.active_summary_cron AS
SELECT period_type, coalesce(own.cron_expression, stock.cron_expression) AS cron_expression, coalesce(own.set_at, '-infinity') AS set_at
FROM (VALUES ('half_year', '0 0 1 1,7 *'), ('quarterly', '0 0 1 1,4,7,10 *')) stock (period_type, cron_expression)
LEFT JOIN attendrix_impl.summary_cron own USING (period_type);
COMMENT ON VIEW attendrix_impl.active_summary_cron IS 'The expression in force for each period type.';

CREATE TABLE attendrix_impl.organisation_zone (
    organisation_id text PRIMARY KEY,
    time_zone text NOT NULL
);
COMMENT ON TABLE attendrix_impl.organisation_zone IS 'The zones of organisations that are not in attendrix.default_time_zone.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.organisation_zone', '');

CREATE TABLE attendrix_impl.summary_flag (
    organisation_id text PRIMARY KEY,
    -- NULL is off.
    enabled_since timestamptz
);
COMMENT ON TABLE attendrix_impl.summary_flag IS 'Each organisation''s feature flag. Runs that fell due before it was switched on are never made.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.summary_flag', '');

CREATE TABLE attendrix_impl.summary_flag_for_all (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
COMMENT ON TABLE attendrix_impl.summary_flag_for_all IS 'Holds a row while new organisations are switched on as they appear.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.summary_flag_for_all', '');

CREATE FUNCTION attendrix_impl.known_organisation(id text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alike text[];
BEGIN
    IF EXISTS (SELECT FROM attendrix_app.organisations o WHERE o.organisation_id = id) THEN
        RETURN id;
    END IF;
    alike := ARRAY(SELECT DISTINCT o.organisation_id FROM attendrix_app.organisations o
                   WHERE lower(btrim(o.organisation_id)) = lower(btrim(id, E' \t\r\n')) ORDER BY 1);
    IF cardinality(alike) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown organisation %s', coalesce('"' || left(id, 100) || '"', 'NULL')),
            HINT = 'The view attendrix.summary_schedule lists them.';
    ELSIF cardinality(alike) > 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('organisation "%s" could be any of %s', left(id, 100), alike);
    END IF;
    RETURN alike[1];
END $$;
COMMENT ON FUNCTION attendrix_impl.known_organisation IS 'An organisation''s id as the app spells it, given in any letter case, or an error.';

CREATE FUNCTION attendrix_impl.organisations(ids text[] DEFAULT NULL)
RETURNS TABLE (organisation_id text, name text, time_zone text, enabled_since timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.organisations') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the app''s tables are not attached', HINT = 'Run SELECT attendrix.setup().';
    ELSIF cardinality(ids) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'organisation_ids is empty', HINT = 'Pass NULL for all organisations.';
    END IF;
    ids := (SELECT array_agg(attendrix_impl.known_organisation(id)) FROM unnest(ids) id);
    RETURN QUERY
    SELECT DISTINCT ON (o.organisation_id) o.organisation_id, o.name, attendrix_impl.checked_zone(z.time_zone),
           CASE WHEN f.organisation_id IS NOT NULL THEN f.enabled_since ELSE (SELECT now() FROM attendrix_impl.summary_flag_for_all) END
    FROM attendrix_app.organisations o
    LEFT JOIN attendrix_impl.organisation_zone z ON z.organisation_id = o.organisation_id
    LEFT JOIN attendrix_impl.summary_flag f ON f.organisation_id = o.organisation_id
    WHERE o.organisation_id IS NOT NULL AND (ids IS NULL OR o.organisation_id = ANY (ids))
    ORDER BY o.organisation_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.organisations IS 'These organisations, or all, with their zone and flag. An empty list or an unknown id is an error.';

CREATE FUNCTION attendrix_impl.set_summary_cron(kind text, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('cron_expression', expression IS NOT NULL);
    expression := attendrix_impl.checked_cron(expression);
    -- Repeating the call must not forget a run that is waiting to be caught up.
    INSERT INTO attendrix_impl.summary_cron
    SELECT kind, expression FROM attendrix_impl.active_summary_cron c WHERE c.period_type = kind AND c.cron_expression <> expression
    ON CONFLICT (period_type) DO UPDATE SET cron_expression = excluded.cron_expression, set_at = excluded.set_at;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_summary_cron IS 'Checks and stores a period type''s expression.';

CREATE FUNCTION attendrix.schedule_half_year_run(cron_expression text DEFAULT '0 0 1 1,7 *') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('half_year', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_half_year_run IS 'Sets when the half-year just ended is summarised, on each organisation''s own clocks.';

CREATE FUNCTION attendrix.schedule_quarterly_run(cron_expression text DEFAULT '0 0 1 1,4,7,10 *') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('quarterly', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_quarterly_run IS 'Sets when the quarter just ended is summarised, on each organisation''s own clocks.';

CREATE FUNCTION attendrix.set_organisation_time_zone(organisation_id text, time_zone text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id text := (SELECT o.organisation_id FROM attendrix_impl.organisations(ARRAY[$1]) o);
BEGIN
    IF $2 IS NULL THEN
        DELETE FROM attendrix_impl.organisation_zone z WHERE z.organisation_id = id;
    ELSE
        INSERT INTO attendrix_impl.organisation_zone VALUES (id, attendrix_impl.checked_zone($2))
        ON CONFLICT ON CONSTRAINT organisation_zone_pkey DO UPDATE SET time_zone = excluded.time_zone;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.set_organisation_time_zone IS 'Sets the zone of an organisation''s periods and schedule. NULL means attendrix.default_time_zone.';

CREATE FUNCTION attendrix.enable_summaries(organisation_ids text[] DEFAULT NULL, since timestamptz DEFAULT now()) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('since', since IS NOT NULL);
    -- Repeating the call must not forget a run that is waiting to be caught up.
    INSERT INTO attendrix_impl.summary_flag AS f SELECT o.organisation_id, since FROM attendrix_impl.organisations(organisation_ids) o
    ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = least(f.enabled_since, since);
    INSERT INTO attendrix_impl.summary_flag_for_all SELECT WHERE organisation_ids IS NULL ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix.enable_summaries IS 'Switches summaries on for these organisations, or for all present and future. Only runs due from since on are made.';

CREATE FUNCTION attendrix.disable_summaries(organisation_ids text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF organisation_ids IS NULL THEN
        DELETE FROM attendrix_impl.summary_flag_for_all WHERE true;
        DELETE FROM attendrix_impl.summary_flag WHERE true;
    ELSE
        INSERT INTO attendrix_impl.summary_flag SELECT o.organisation_id, NULL FROM attendrix_impl.organisations(organisation_ids) o
        ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.disable_summaries IS 'Switches summaries off for these organisations, or for all. Runs that are queued are cancelled.';

CREATE FUNCTION attendrix_impl.upcoming_summaries()
RETURNS TABLE (organisation_id text, period_type text, period_key text, enabled boolean, cron_expression text,
               time_zone text, runs_at timestamptz, runs_at_local timestamp, runs_at_utc timestamp)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.organisations') IS NOT NULL THEN
        RETURN QUERY
        SELECT o.organisation_id, c.period_type, r.period_key, (o.enabled_since <= r.due_at) IS TRUE, c.cron_expression,
               o.time_zone, r.due_at, attendrix_impl.local_clock(r.due_at, o.time_zone)::timestamp, r.due_at AT TIME ZONE 'UTC'
        FROM attendrix_impl.organisations() o, attendrix_impl.active_summary_cron c,
             attendrix_impl.scheduled_runs(c.period_type, c.cron_expression, o.time_zone, now(), 1) r
        WHERE r.due_at > now() ORDER BY 1, 2;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.upcoming_summaries IS 'The rows of attendrix.summary_schedule; a view of ours cannot name the adapter.';

CREATE VIEW attendrix.summary_schedule AS SELECT * FROM attendrix_impl.upcoming_summaries();
COMMENT ON VIEW attendrix.summary_schedule IS 'Each organisation''s next half-year and quarterly run, in local time and UTC.';
