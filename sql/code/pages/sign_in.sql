-- Proving an address. Only the worker ever sees a link's secret before its owner does.

CREATE FUNCTION attendrix_impl.is_office_member(address text, is_by_oidc boolean) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix.office_members
    WHERE attendrix_impl.name_key(email) = address AND (by_oidc OR NOT is_by_oidc)
);
COMMENT ON FUNCTION attendrix_impl.is_office_member IS
    'Whether an address that was proved in this way opens the office.';

CREATE FUNCTION attendrix_impl.owner_of(address text, OUT may_sign_in boolean, OUT user_id uuid)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owners uuid[] := '{}';
BEGIN
    -- The office must be able to see why the adapter is gone.
    IF attendrix_impl.is_attached() THEN
        owners := ARRAY(
            SELECT DISTINCT known.user_id FROM attendrix_app.email_addresses AS known
            WHERE attendrix_impl.name_key(known.address) = owner_of.address);
    END IF;
    may_sign_in := cardinality(owners) = 1
        OR owners = '{}' AND attendrix_impl.is_office_member(address, is_by_oidc => false);
    user_id := CASE WHEN may_sign_in THEN owners[1] END;
END $$;
COMMENT ON FUNCTION attendrix_impl.owner_of IS
    'Whose an address is. One that two people share signs nobody in.';

CREATE FUNCTION attendrix.ask_for_sign_in_link(address text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_unspent constant integer := 5;
    typed text := attendrix_impl.name_key(left(address, 400));
    owner record;
    link uuid;
BEGIN
    IF NOT attendrix_impl.email_is_on() OR attendrix_impl.public_url() IS NULL THEN
        RETURN false;
    END IF;
    -- Waiting for the disk would show that the address is known.
    SET LOCAL synchronous_commit = off;
    PERFORM pg_advisory_xact_lock(hashtextextended('attendrix sign-in ' || typed, 0));
    owner := attendrix_impl.owner_of(typed);
    INSERT INTO attendrix_impl.sign_in_link (address, user_id, expires_at)
    SELECT typed, owner.user_id, now() + interval '15 minutes'
    WHERE owner.may_sign_in AND most_unspent > (
        SELECT count(*) FROM attendrix_impl.sign_in_link AS earlier
        WHERE earlier.address = typed AND expires_at > now())
    RETURNING id INTO link;
    PERFORM attendrix_impl.add_job('send_sign_in_link', link::text, with_priority => now())
    WHERE link IS NOT NULL;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.ask_for_sign_in_link IS
    'Has a link mailed to an address, if it is someone''s and has fewer than five. The answer does '
    'not say so: it is false only if the server sends no mail.';

CREATE FUNCTION attendrix_impl.sign_in_mail(link uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text := attendrix_impl.new_secret();
    recipient text;
BEGIN
    UPDATE attendrix_impl.sign_in_link SET secret_hash = attendrix_impl.hashed(secret)
    WHERE id = link AND expires_at > now()
    RETURNING address INTO recipient;
    RETURN CASE WHEN FOUND THEN json_build_object(
        'address', recipient, 'url', attendrix_impl.public_url() || '/sign-in/link?secret='
            || secret)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.sign_in_mail IS
    'A send_sign_in_link job: gives a link a new secret. NULL if it is spent or has expired.';

CREATE FUNCTION attendrix.sign_out(session text, everywhere boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH own AS (
        SELECT * FROM attendrix_impl.session AS known
        WHERE secret_hash = attendrix_impl.hashed(sign_out.session)
    ), ended AS (
        DELETE FROM attendrix_impl.session AS known USING own
        WHERE (known.address = own.address OR known.user_id = own.user_id)
          AND (known.secret_hash = own.secret_hash OR everywhere AND own.expires_at > now())
        RETURNING known.user_id, known.device_id
    )
    DELETE FROM attendrix_impl.device USING ended
    WHERE device.id = ended.device_id AND device.user_id = ended.user_id;
END $$;
COMMENT ON FUNCTION attendrix.sign_out IS
    'Ends a session, or all of its address, and the pushes to each one''s browser.';

CREATE FUNCTION attendrix_impl.begin_session(
    secret text, proved text, is_by_oidc boolean, replaced text
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 20;
    owner record := attendrix_impl.owner_of(proved);
    earlier attendrix_impl.session;
BEGIN
    IF NOT owner.may_sign_in THEN
        RETURN NULL;
    END IF;
    -- A browser keeps its pushes if the same person signs in again, and else loses them.
    DELETE FROM attendrix_impl.session WHERE secret_hash = attendrix_impl.hashed(replaced)
       AND address = proved
    RETURNING * INTO earlier;
    PERFORM attendrix.sign_out(replaced);
    INSERT INTO attendrix_impl.session (secret_hash, address, user_id, is_by_oidc, expires_at,
                                        device_id)
    VALUES (attendrix_impl.hashed(secret), proved, owner.user_id, is_by_oidc,
            now() + interval '180 days', earlier.device_id);
    DELETE FROM attendrix_impl.session WHERE secret_hash = ANY (ARRAY(
        SELECT secret_hash FROM attendrix_impl.session WHERE address = proved
        ORDER BY created_at DESC OFFSET most));
    RETURN secret;
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_session IS
    'Gives a proved address a session in place of the browser''s last. NULL if it is nobody''s.';

CREATE FUNCTION attendrix.sign_in_by_link(link text, browser text, replaced text DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- So the second of a double click, whose answer the browser keeps, finds the first's session.
    secret text := encode(attendrix_impl.hashed(link || ' ' || browser), 'hex');
    proved text;
BEGIN
    DELETE FROM attendrix_impl.sign_in_link
    WHERE secret_hash = attendrix_impl.hashed(link) AND expires_at > now()
    RETURNING address INTO proved;
    IF FOUND THEN
        RETURN attendrix_impl.begin_session(secret, proved, false, replaced);
    END IF;
    RETURN (SELECT secret FROM attendrix_impl.session
            WHERE secret_hash = attendrix_impl.hashed(secret)
              AND created_at > now() - interval '10 seconds');
END $$;
COMMENT ON FUNCTION attendrix.sign_in_by_link IS
    'Spends a link, and returns the secret of a session, or NULL. "browser" is a secret of the '
    'caller''s, and "replaced" the session that it had.';

CREATE FUNCTION attendrix.sign_in_by_oidc(address text, replaced text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.begin_session(attendrix_impl.new_secret(),
                                        attendrix_impl.name_key(address), true, replaced);
END $$;
COMMENT ON FUNCTION attendrix.sign_in_by_oidc IS
    'The secret of a session for an address that the gateway vouches for, or NULL. It opens the '
    'office only where office_members.by_oidc says so.';
