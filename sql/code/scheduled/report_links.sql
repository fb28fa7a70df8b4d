-- The links behind which the gateway serves reports.

CREATE FUNCTION attendrix_impl.public_url() RETURNS text
STABLE RETURN nullif(rtrim(btrim(current_setting('attendrix.public_url', true)), '/'), '');
COMMENT ON FUNCTION attendrix_impl.public_url IS
    'The gateway''s address without a final slash; NULL if it is not set.';

CREATE FUNCTION attendrix_impl.new_link_id() RETURNS text
RETURN 'link-' || replace(gen_random_uuid()::text, '-', '');
COMMENT ON FUNCTION attendrix_impl.new_link_id IS
    'A name for a link. It stands in a push until the moment of sending.';

CREATE FUNCTION attendrix_impl.secret_of(link_id text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH made AS (
        INSERT INTO attendrix_impl.link_secret (id, secret)
        VALUES (link_id, attendrix_impl.new_secret())
        ON CONFLICT DO NOTHING RETURNING *
    )
    INSERT INTO attendrix_impl.link (secret_hash, id)
    SELECT attendrix_impl.hashed(secret), id FROM made;
    RETURN (SELECT secret FROM attendrix_impl.link_secret WHERE id = link_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.secret_of IS 'A link''s secret, which is made if we have none.';

CREATE FUNCTION attendrix_impl.link_with(secret text) RETURNS text
STABLE RETURN (
    SELECT id FROM attendrix_impl.link WHERE secret_hash = attendrix_impl.hashed(secret)
);
COMMENT ON FUNCTION attendrix_impl.link_with IS 'The id of the link that has this secret, or NULL.';

CREATE FUNCTION attendrix_impl.with_secrets(words jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT json_agg(coalesce((
            SELECT replace(one::text, link_id, attendrix_impl.secret_of(link_id))::jsonb
            FROM attendrix_impl.report
            WHERE link_id = substring(one::text FROM 'link-[0-9a-f]{32}')), one) ORDER BY place)
        FROM jsonb_array_elements(words) WITH ORDINALITY AS listed (one, place));
END $$;
COMMENT ON FUNCTION attendrix_impl.with_secrets IS
    'The texts of some pushes, each with the secret of its report''s link in place of the id.';

CREATE FUNCTION attendrix_impl.report_link_id(reader uuid, period text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status()
    WHERE current_setting('attendrix.report_link_lifetime', true) IS NULL;
    UPDATE attendrix_impl.report
    SET link_id = attendrix_impl.new_link_id(),
        link_expires_at = now() + attendrix_impl.setting('report_link_lifetime')
    WHERE user_id = reader AND period_key = period AND (link_expires_at > now()) IS NOT TRUE;
    RETURN (
        SELECT link_id FROM attendrix_impl.report WHERE user_id = reader AND period_key = period
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_link_id IS
    'The id of a report''s link, which is made if none works; NULL if there is no report.';

CREATE FUNCTION attendrix_impl.report_url(reader uuid, period text) RETURNS text
RETURN attendrix_impl.public_url() || '/reports/'
    || attendrix_impl.secret_of(attendrix_impl.report_link_id(reader, period));
COMMENT ON FUNCTION attendrix_impl.report_url IS 'A report''s link, which is made if none works.';

CREATE FUNCTION attendrix.report_link(user_id uuid, period_key text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    period text := upper(attendrix_impl.trimmed(period_key));
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    IF attendrix_impl.public_url() IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'attendrix.public_url is not set',
            HINT = 'Set it to the gateway''s address, and reload.';
    ELSIF NOT EXISTS (SELECT FROM attendrix_impl.readable_summaries(user_id, period)) THEN
        RAISE no_data_found USING
            MESSAGE = format('user %s has no report of period "%s"', user_id, left(period, 100)),
            HINT = 'attendrix.summaries lists them. One that 0.1.0 made needs a forced rerun.';
    END IF;
    RETURN attendrix_impl.report_url(user_id, period);
END $$;
COMMENT ON FUNCTION attendrix.report_link IS
    'The address of this user''s report of a period. If its link has expired or was revoked, a new '
    'one.';

CREATE FUNCTION attendrix.revoke_report_links(user_id uuid, period_key text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader uuid := user_id;
    period text := upper(attendrix_impl.trimmed(period_key));
    revoked bigint;
BEGIN
    PERFORM attendrix_impl.require('user_id', reader IS NOT NULL);
    UPDATE attendrix_impl.report
    SET link_id = NULL, link_expires_at = NULL
    WHERE report.user_id = reader
      AND (period IS NULL OR report.period_key = period)
      AND report.link_expires_at > now();
    GET DIAGNOSTICS revoked = ROW_COUNT;
    RETURN revoked;
END $$;
COMMENT ON FUNCTION attendrix.revoke_report_links IS
    'Ends the links to this user''s reports, of one period or of all. Returns how many.';

CREATE FUNCTION attendrix_impl.linked_report(given_secret text) RETURNS attendrix_impl.report
STABLE RETURN (
    SELECT linked FROM attendrix_impl.report AS linked
    WHERE linked.link_id = attendrix_impl.link_with(given_secret) AND linked.link_expires_at > now()
);
COMMENT ON FUNCTION attendrix_impl.linked_report IS 'The report whose link has this secret now.';

CREATE FUNCTION attendrix.report(secret text, whole boolean DEFAULT false) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    linked attendrix_impl.report := attendrix_impl.linked_report(secret);
BEGIN
    PERFORM attendrix_impl.require_attached();
    RETURN attendrix_impl.report_contents(linked.user_id, linked.period_key, whole IS TRUE);
END $$;
COMMENT ON FUNCTION attendrix.report IS
    'The report whose link has this secret; NULL if there is none. Unless it is whole, its lines '
    'are only those below target.';
