-- A private iCalendar feed for each student, which the gateway serves.

CREATE TABLE attendrix_impl.feed (
    user_id uuid PRIMARY KEY,
    secret_hash bytea NOT NULL UNIQUE
);
COMMENT ON TABLE attendrix_impl.feed IS 'The hash of each student''s feed address, so that a dump does not give it away.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.feed', '');

CREATE FUNCTION attendrix.create_calendar_feed(user_id uuid) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text := attendrix_impl.new_secret();
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    INSERT INTO attendrix_impl.feed VALUES ($1, attendrix_impl.hashed(secret))
    ON CONFLICT ON CONSTRAINT feed_pkey DO UPDATE SET secret_hash = excluded.secret_hash;
    RETURN secret;
END $$;
COMMENT ON FUNCTION attendrix.create_calendar_feed IS 'A new secret for the student''s feed address. The one before it stops working.';

CREATE FUNCTION attendrix.revoke_calendar_feed(user_id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.feed f WHERE f.user_id = $1;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.revoke_calendar_feed IS 'Ends the student''s feed. False if there was none.';

CREATE FUNCTION attendrix.calendar_feed(secret text) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
BEGIN
    RETURN (SELECT (
        SELECT coalesce(jsonb_agg(to_jsonb(i) - 'item_id' || jsonb_build_object('uid', attendrix.gcal_event_id(f.user_id, i.item_id) || '@attendrix')
                                  ORDER BY i.starts_at, i.item_id), '[]')
        FROM attendrix_impl.calendar_items(f.user_id, date_trunc('month', now()) - interval '6 months') i)
    FROM attendrix_impl.feed f WHERE f.secret_hash = attendrix_impl.hashed(secret));
END $$;
COMMENT ON FUNCTION attendrix.calendar_feed IS 'The events of the feed with this secret, from six months back; NULL if there is none.';
