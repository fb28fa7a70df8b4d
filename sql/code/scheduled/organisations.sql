-- Which organisations get summaries, and in which zone.

CREATE FUNCTION attendrix_impl.known_organisation(id text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alike text[];
BEGIN
    IF EXISTS (SELECT FROM attendrix_app.organisations WHERE organisation_id = id) THEN
        RETURN id;
    END IF;
    alike := ARRAY(
        SELECT DISTINCT organisation_id FROM attendrix_app.organisations
        WHERE lower(btrim(organisation_id)) = attendrix_impl.name_key(id)
        ORDER BY organisation_id
    );
    IF cardinality(alike) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown organisation ' || coalesce('"' || left(id, 100) || '"', 'NULL'),
            HINT = 'The view attendrix.summary_schedule lists them.';
    ELSIF cardinality(alike) > 1 THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('organisation "%s" could be any of %s', left(id, 100), alike);
    END IF;
    RETURN alike[1];
END $$;
COMMENT ON FUNCTION attendrix_impl.known_organisation IS
    'An organisation''s id as the app spells it, given in any letter case, or an error.';

CREATE FUNCTION attendrix_impl.organisations(ids text[] DEFAULT NULL)
RETURNS TABLE (organisation_id text, name text, time_zone text, enabled_since timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known_ids text[];
BEGIN
    PERFORM attendrix_impl.require_attached();
    IF cardinality(ids) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'organisation_ids is empty',
            HINT = 'Pass NULL for all organisations.';
    END IF;
    known_ids := (SELECT array_agg(attendrix_impl.known_organisation(id)) FROM unnest(ids) AS id);
    RETURN QUERY
    SELECT DISTINCT ON (organisation.organisation_id)
           organisation.organisation_id,
           organisation.name,
           attendrix_impl.checked_zone(own_zone.time_zone),
           CASE WHEN flag.organisation_id IS NOT NULL THEN flag.enabled_since
                ELSE (SELECT now() FROM attendrix_impl.summary_flag_for_all)
           END
    FROM attendrix_app.organisations AS organisation
    LEFT JOIN attendrix_impl.organisation_zone AS own_zone USING (organisation_id)
    LEFT JOIN attendrix_impl.summary_flag AS flag USING (organisation_id)
    WHERE attendrix_impl.is_usable_id(organisation.organisation_id)
      AND (known_ids IS NULL OR organisation.organisation_id = ANY (known_ids))
    ORDER BY organisation.organisation_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.organisations IS
    'These organisations, or all, with their zone and flag. An empty list or an unknown id is an '
    'error.';

CREATE FUNCTION attendrix.set_organisation_time_zone(organisation_id text, time_zone text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given_id text := organisation_id;
    known_id text := (
        SELECT known.organisation_id FROM attendrix_impl.organisations(ARRAY[given_id]) AS known
    );
BEGIN
    IF time_zone IS NULL THEN
        DELETE FROM attendrix_impl.organisation_zone AS own_zone
        WHERE own_zone.organisation_id = known_id;
    ELSE
        INSERT INTO attendrix_impl.organisation_zone (organisation_id, time_zone)
        VALUES (known_id, attendrix_impl.checked_zone(time_zone))
        ON CONFLICT ON CONSTRAINT organisation_zone_pkey DO UPDATE
        SET time_zone = excluded.time_zone;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.set_organisation_time_zone IS
    'Sets the zone of an organisation''s periods and schedule. NULL means '
    'attendrix.default_time_zone.';

CREATE FUNCTION attendrix.enable_summaries(
    organisation_ids text[] DEFAULT NULL, since timestamptz DEFAULT now()
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('since', since IS NOT NULL);
    INSERT INTO attendrix_impl.summary_flag AS flag (organisation_id, enabled_since)
    SELECT organisation_id, since FROM attendrix_impl.organisations(organisation_ids)
    -- Repeating the call must not forget a run that is waiting to be caught up.
    ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = least(flag.enabled_since, since);
    IF organisation_ids IS NULL THEN
        INSERT INTO attendrix_impl.summary_flag_for_all (only_row) VALUES (true)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.enable_summaries IS
    'Switches summaries on for these organisations, or for all present and future. Only runs due '
    'from since on are made.';

CREATE FUNCTION attendrix.disable_summaries(organisation_ids text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF organisation_ids IS NULL THEN
        DELETE FROM attendrix_impl.summary_flag_for_all WHERE true;
        DELETE FROM attendrix_impl.summary_flag WHERE true;
    ELSE
        INSERT INTO attendrix_impl.summary_flag (organisation_id, enabled_since)
        SELECT organisation_id, NULL FROM attendrix_impl.organisations(organisation_ids)
        ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.disable_summaries IS
    'Switches summaries off for these organisations, or for all. Runs that are queued are '
    'cancelled.';
