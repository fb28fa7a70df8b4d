-- doctor()'s look at credentials and providers. It makes no request, and shows no secret.

CREATE FUNCTION attendrix_impl.examine_credentials() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    faults jsonb := attendrix_impl.configuration_faults();
    uses_google boolean := EXISTS (SELECT FROM attendrix_impl.connection WHERE status = 'active');
    prefixes text[];
    sealed record;
BEGIN
    RETURN QUERY SELECT f.* FROM (VALUES
        ('secrets_file', 'secrets file', true, 'it can be read',
         'Point attendrix.secrets_file at a file of KEY=value lines that only the server''s user can read, and reload.'),
        ('onesignal', 'onesignal credentials', true, 'they are present', 'Put ONESIGNAL_APP_ID and ONESIGNAL_API_KEY in the secrets file, and check attendrix.onesignal_url.'),
        ('google', 'google credentials', uses_google, 'they are present',
         'Put GOOGLE_CLIENT_ID and GOOGLE_CLIENT_SECRET in the secrets file, and check attendrix.google_api_url and attendrix.google_oauth_url.'),
        ('token_key', 'token key', uses_google, 'it is present', 'Put TOKEN_ENCRYPTION_KEY in the secrets file; "openssl rand -base64 32" makes one.'),
        ('redirect_uri', 'google redirect', false, 'it is set',
         'Students cannot connect until attendrix.google_redirect_uri is the gateway''s callback, exactly as registered with Google.'),
        ('time_zone', 'default time zone', true, current_setting('attendrix.default_time_zone'), 'Set attendrix.default_time_zone to a region name such as Asia/Kolkata, and reload.')
    ) part (key, name, needed, well, mend), unnest(ARRAY[CASE
        WHEN faults ->> key IS NULL THEN attendrix_impl.fine(part.name, well)
        WHEN needed THEN attendrix_impl.broken(part.name, faults ->> key, mend)
        ELSE attendrix_impl.doubtful(part.name, faults ->> key, mend) END]) f;
    IF faults ->> 'token_key' IS NULL THEN
        prefixes := attendrix_impl.key_prefixes();
        SELECT count(*) AS total, count(*) FILTER (WHERE NOT refresh_token ^@ ANY (prefixes)) AS unreadable,
               count(*) FILTER (WHERE NOT refresh_token ^@ prefixes[1]) AS old
        INTO sealed FROM attendrix_impl.connection WHERE refresh_token IS NOT NULL;
        RETURN NEXT CASE
            WHEN sealed.unreadable > 0 THEN attendrix_impl.broken('stored tokens', format('%s of %s were encrypted with a key that is not in the secrets file', sealed.unreadable, sealed.total),
                'Put that key back as TOKEN_ENCRYPTION_KEY_OLD, and run SELECT attendrix.rotate_token_key(). If it is lost, those students must connect again.')
            WHEN sealed.old > 0 THEN attendrix_impl.doubtful('stored tokens', format('%s of %s are encrypted with the old key', sealed.old, sealed.total),
                'Run SELECT attendrix.rotate_token_key().')
            ELSE attendrix_impl.fine('stored tokens', format('%s, all under the current key', sealed.total)) END;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_credentials IS 'Whether the secrets and settings that the workers need are there. Google''s are an error only once a student has connected.';

CREATE FUNCTION attendrix_impl.examine_providers() RETURNS SETOF attendrix_impl.finding
BEGIN ATOMIC
    SELECT f.* FROM attendrix.providers p, concat('provider ', lower(p.provider)) title, unnest(ARRAY[CASE
        WHEN p.credentials_refused THEN attendrix_impl.broken(title, 'it refuses our credentials or set-up: ' || p.trouble,
            'Correct the key in the secrets file, or the setting that the reply names. The worker notices by itself, and no attempt is spent meanwhile.')
        WHEN p.breaker <> 'closed' THEN attendrix_impl.doubtful(title, concat_ws(': ', 'calls are held back', p.trouble),
            'The worker probes, and goes on by itself. If this lasts, check the provider''s status, the server''s network and attendrix.ca_file.')
        ELSE attendrix_impl.fine(title, coalesce('it last answered at ' || date_trunc('second', p.last_success_at), 'it has not answered a call since the worker started')) END]) f;
END;
COMMENT ON FUNCTION attendrix_impl.examine_providers IS 'What the workers have learnt of each provider.';
