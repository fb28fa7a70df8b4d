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

CREATE FUNCTION attendrix_impl.mail_fix() RETURNS text
IMMUTABLE RETURN 'Set attendrix.smtp_url, attendrix.email_from and attendrix.public_url, and put '
    'both or neither of SMTP_USER and SMTP_PASSWORD in the secrets file.';
COMMENT ON FUNCTION attendrix_impl.mail_fix IS 'What reports and news by e-mail both need.';

CREATE FUNCTION attendrix_impl.channel_findings(faults jsonb) RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    in_use text[] := attendrix_impl.channels_in_use();
    unused text := (
        SELECT string_agg(DISTINCT channel, ' and ') FROM attendrix_impl.device
        WHERE channel <> ALL (in_use));
    channel record;
BEGIN
    IF faults ->> 'channel_list' IS NOT NULL THEN
        RETURN NEXT attendrix_impl.error('channels', faults ->> 'channel_list',
            'Correct attendrix.channels, and reload. All pushes wait meanwhile.');
    ELSIF unused IS NOT NULL THEN
        RETURN NEXT attendrix_impl.warning('channels',
            format('students have added devices for %s, which is not in use', unused),
            'Add it to attendrix.channels, and reload.');
    ELSIF 'webhook' = ANY (in_use[:cardinality(in_use) - 1]) AND NOT EXISTS (
        SELECT FROM attendrix.active_notification_types WHERE 'webhook' <> ALL (channels))
    THEN
        RETURN NEXT attendrix_impl.warning('channels',
            'the webhook takes every push that reaches it, so no channel after it is used',
            'Put it last in attendrix.channels, or narrow notification_types.channels.');
    ELSIF faults -> 'channels' = '[]' THEN
        RETURN NEXT attendrix_impl.ok('channels', 'none is in use, so news is only in the inbox');
    END IF;
    FOR channel IN
        SELECT * FROM jsonb_to_recordset(faults -> 'channels') AS listed (name text, fault text)
    LOOP
        RETURN NEXT attendrix_impl.setting_finding(channel.name || ' credentials', channel.fault,
            is_needed => true,
            if_well => 'they are present',
            fix => CASE channel.name
                WHEN 'onesignal' THEN 'Put ONESIGNAL_APP_ID and ONESIGNAL_API_KEY in the secrets '
                    'file, and check attendrix.onesignal_url.'
                WHEN 'fcm' THEN 'Point attendrix.fcm_key_file at a service account''s JSON key '
                    'that only the server''s user can read, and reload.'
                WHEN 'webpush' THEN 'Put VAPID_PRIVATE_KEY in the secrets file, from SELECT * FROM '
                    'attendrix.generate_vapid_keys(), and set attendrix.web_push_contact.'
                WHEN 'webhook' THEN 'Set attendrix.webhook_url, and put WEBHOOK_SECRET in the '
                    'secrets file: whsec_ and then what "openssl rand -base64 32" prints.'
                WHEN 'email' THEN attendrix_impl.mail_fix()
            END);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.channel_findings IS 'Whether each channel in use is set up.';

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
    RETURN QUERY SELECT * FROM attendrix_impl.channel_findings(faults);
    RETURN NEXT attendrix_impl.setting_finding('default time zone', faults ->> 'time_zone',
        is_needed => true,
        if_well => current_setting('attendrix.default_time_zone'),
        fix => 'Set attendrix.default_time_zone to a region name such as Asia/Kolkata, and '
                'reload.');
    IF attendrix_impl.email_is_on() THEN
        RETURN NEXT attendrix_impl.setting_finding('e-mail', faults ->> 'smtp',
            is_needed => true,
            if_well => 'it is set up',
            fix => attendrix_impl.mail_fix());
    END IF;
    IF faults ->> 'google' IS NOT NULL AND attendrix_impl.is_google_unused() THEN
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

CREATE FUNCTION attendrix_impl.check_51_channels() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF 'email' = ANY (attendrix_impl.channels_in_use()) THEN
        IF EXISTS (SELECT FROM attendrix_app.students)
           AND NOT attendrix_impl.has_email_addresses()
        THEN
            RETURN NEXT attendrix_impl.error('e-mail addresses',
                'attendrix_app.email_addresses shows no address, so news by e-mail waits',
                'Give users its column email back and run attendrix.setup(), or replace that '
                'view with one of your own.');
        END IF;
    END IF;
    RETURN QUERY
    SELECT finding.*
    FROM (
        SELECT channel, count(*) AS devices, count(refusal) AS refused, min(refusal) AS example
        FROM attendrix_impl.device
        GROUP BY channel
        -- A few of another app's, or from before a change of keys, are to be expected.
        HAVING count(refusal) * 10 > count(*)
    ) AS counted
    CROSS JOIN attendrix_impl.warning(counted.channel || ' devices',
        format('%s of %s are refused, and are left out: %s', refused, devices, example),
        'If VAPID_PRIVATE_KEY or the Firebase project has changed, put the old one back, or have '
        'the app add these devices anew. attendrix.devices lists them.'
    ) AS finding;
    RETURN QUERY
    SELECT finding.*
    FROM (
        SELECT DISTINCT ON (channel) channel, user_ids, dedup_keys, frozen_at,
               sum(cardinality(user_ids)) OVER (PARTITION BY channel) AS pushes
        FROM attendrix_impl.push_call
        -- Quiet hours and the cap hold a call with no time of trying.
        WHERE due_at IS NOT NULL AND tried_at <> 'epoch' AND frozen_at < now() - interval '1 minute'
        ORDER BY channel, frozen_at
    ) AS oldest
    LEFT JOIN attendrix.notification_log AS log
      ON log.user_id = oldest.user_ids[1] AND log.dedup_key = oldest.dedup_keys[1]
    CROSS JOIN attendrix_impl.warning('channel ' || oldest.channel,
        format('%s pushes have waited for over a minute, the oldest since %s: %s',
               pushes, date_trunc('second', frozen_at), log.reason),
        'They go on by themselves. If the channel is only slow, raise its rate as far as its '
        'provider allows. Taking it out of attendrix.channels passes them on to the next.'
    ) AS finding;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_51_channels IS
    'Which channels lack addresses, are refused by many devices, or keep pushes waiting, as does '
    'one push service that is down among several.';
