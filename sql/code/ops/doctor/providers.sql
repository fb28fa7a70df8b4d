-- doctor()'s checks of credentials and providers. It makes no request, and shows no secret.

CREATE FUNCTION attendrix_impl.setting_finding(
    name text, fault text, is_needed boolean, if_well text, fix text
) RETURNS attendrix_impl.finding
IMMUTABLE RETURN CASE
    WHEN fault IS NULL THEN attendrix_impl.ok(name, if_well)
    WHEN is_needed THEN attendrix_impl.error(name, fault, fix)
    ELSE attendrix_impl.warning(name, fault, fix)
END;
COMMENT ON FUNCTION attendrix_impl.setting_finding IS
    'A finding about a secret or a setting. A fault in one that is not needed yet is a warning.';

CREATE FUNCTION attendrix_impl.stored_tokens_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefixes text[] := attendrix_impl.key_prefixes();
    tokens record;
BEGIN
    SELECT count(*) AS total,
           count(*) FILTER (WHERE NOT refresh_token ^@ ANY (prefixes)) AS unreadable,
           count(*) FILTER (WHERE NOT refresh_token ^@ prefixes[1]) AS outdated
    INTO tokens
    FROM attendrix_impl.connection
    WHERE refresh_token IS NOT NULL;

    IF tokens.unreadable > 0 THEN
        RETURN attendrix_impl.error('stored tokens',
            format('%s of %s were encrypted with a key that is not in the secrets file',
                   tokens.unreadable, tokens.total),
            'Put that key back as TOKEN_ENCRYPTION_KEY_OLD, and run SELECT '
            'attendrix.rotate_token_key(). If it is lost, those students must connect again.');
    ELSIF tokens.outdated > 0 THEN
        RETURN attendrix_impl.warning('stored tokens',
            format('%s of %s are encrypted with the old key', tokens.outdated, tokens.total),
            'Run SELECT attendrix.rotate_token_key().');
    END IF;
    RETURN attendrix_impl.ok('stored tokens',
        format('%s, all under the current key', tokens.total));
END $$;
COMMENT ON FUNCTION attendrix_impl.stored_tokens_finding IS
    'Whether the current key opens every refresh token.';

CREATE FUNCTION attendrix_impl.check_45_credentials() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    faults jsonb := attendrix_impl.configuration_faults();
    uses_google boolean := EXISTS (SELECT FROM attendrix_impl.connection WHERE status = 'active');
BEGIN
    RETURN NEXT attendrix_impl.setting_finding('secrets file', faults ->> 'secrets_file',
        is_needed => true,
        if_well => 'it can be read',
        fix => 'Point attendrix.secrets_file at a file of KEY=value lines that only the '
                'server''s user can read, and reload.');
    RETURN NEXT attendrix_impl.setting_finding('onesignal credentials', faults ->> 'onesignal',
        is_needed => true,
        if_well => 'they are present',
        fix => 'Put ONESIGNAL_APP_ID and ONESIGNAL_API_KEY in the secrets file, and check '
                'attendrix.onesignal_url.');
    RETURN NEXT attendrix_impl.setting_finding('default time zone', faults ->> 'time_zone',
        is_needed => true,
        if_well => current_setting('attendrix.default_time_zone'),
        fix => 'Set attendrix.default_time_zone to a region name such as Asia/Kolkata, and '
                'reload.');
    IF attendrix_impl.email_is_on() THEN
        RETURN NEXT attendrix_impl.setting_finding('e-mail', faults ->> 'smtp',
            is_needed => true,
            if_well => 'it is set up',
            fix => 'Set attendrix.smtp_url, attendrix.email_from and attendrix.public_url, and '
                    'put both or neither of SMTP_USER and SMTP_PASSWORD in the secrets file.');
    END IF;
    IF faults ->> 'google' IS NOT NULL
       AND coalesce(current_setting('attendrix.google_redirect_uri'), '') = ''
       AND NOT EXISTS (SELECT FROM attendrix_impl.connection)
    THEN
        RETURN NEXT attendrix_impl.ok('google', 'it is not set up, and nobody has connected');
        RETURN;
    END IF;
    RETURN NEXT attendrix_impl.setting_finding('google credentials', faults ->> 'google',
        is_needed => uses_google,
        if_well => 'they are present',
        fix => 'Put GOOGLE_CLIENT_ID and GOOGLE_CLIENT_SECRET in the secrets file, and check '
                'attendrix.google_api_url and attendrix.google_oauth_url.');
    RETURN NEXT attendrix_impl.setting_finding('token key', faults ->> 'token_key',
        is_needed => uses_google,
        if_well => 'it is present',
        fix => 'Put TOKEN_ENCRYPTION_KEY in the secrets file; "openssl rand -base64 32" makes '
                'one.');
    RETURN NEXT attendrix_impl.setting_finding('google redirect', faults ->> 'redirect_uri',
        is_needed => false,
        if_well => 'it is set',
        fix => 'Students cannot connect until attendrix.google_redirect_uri is the gateway''s '
                'callback, exactly as registered with Google.');
    IF faults ->> 'token_key' IS NULL THEN
        RETURN NEXT attendrix_impl.stored_tokens_finding();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_45_credentials IS
    'Whether the secrets and settings that the workers need are there. Google''s are an error only '
    'once a student has connected.';

CREATE FUNCTION attendrix_impl.check_50_providers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    provider attendrix.providers;
    title text;
BEGIN
    FOR provider IN SELECT * FROM attendrix.providers LOOP
        title := 'provider ' || lower(provider.provider);
        IF provider.credentials_refused THEN
            RETURN NEXT attendrix_impl.error(title,
                'it refuses our credentials or set-up: ' || provider.trouble,
                'Correct the key in the secrets file, or the setting that the reply names, here or '
                'at the provider. The worker notices by itself, and no attempt is spent '
                'meanwhile.');
        ELSIF provider.breaker <> 'closed' THEN
            RETURN NEXT attendrix_impl.warning(title,
                concat_ws(': ', 'calls are held back', provider.trouble),
                'The worker probes, and goes on by itself. If this lasts, check the provider''s '
                'status, the server''s network and attendrix.ca_file.');
        ELSE
            RETURN NEXT attendrix_impl.ok(title, coalesce(
                'it last answered at ' || date_trunc('second', provider.last_success_at),
                'it has not answered a call since the worker started'));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_50_providers IS
    'What the workers have learnt of each provider.';
