-- Sealing students' secrets. No SQL function opens one.

CREATE FUNCTION attendrix_impl.seal(owner uuid, secret text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'seal_wrapper';
COMMENT ON FUNCTION attendrix_impl.seal IS
    'Encrypts a student''s secret with the key in the secrets file.';

CREATE FUNCTION attendrix_impl.reseal(owner uuid, sealed text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reseal_wrapper';
COMMENT ON FUNCTION attendrix_impl.reseal IS
    'A sealed value under the current key; NULL if no key in the file opens it.';

CREATE FUNCTION attendrix_impl.key_prefixes() RETURNS text[]
LANGUAGE c AS 'MODULE_PATHNAME', 'key_prefixes_wrapper';
COMMENT ON FUNCTION attendrix_impl.key_prefixes IS
    'How values sealed with each key in the file begin, the current key first.';

CREATE FUNCTION attendrix.rotate_token_key(OUT rotated bigint, OUT unreadable bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current_prefix text := (attendrix_impl.key_prefixes())[1];
BEGIN
    WITH tried AS (
        UPDATE attendrix_impl.connection
        SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token)
        WHERE NOT starts_with(refresh_token, current_prefix)
        RETURNING starts_with(refresh_token, current_prefix) AS is_current
    )
    SELECT count(*) FILTER (WHERE is_current), count(*) FILTER (WHERE NOT is_current)
    INTO rotated, unreadable
    FROM tried;

    UPDATE attendrix_impl.revocation
    SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token)
    WHERE refresh_token IS NOT NULL;

    UPDATE attendrix_impl.consent
    SET verifier = coalesce(attendrix_impl.reseal(user_id, verifier), verifier),
        code = coalesce(attendrix_impl.reseal(user_id, code), code)
    WHERE verifier IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix.rotate_token_key IS
    'Encrypts every stored token with TOKEN_ENCRYPTION_KEY, opening it with '
    'TOKEN_ENCRYPTION_KEY_OLD.';
