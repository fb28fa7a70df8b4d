-- Checking and tidying what callers pass.

CREATE FUNCTION attendrix_impl.require(argument text, is_given boolean) RETURNS void
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_given IS NOT TRUE THEN
        RAISE null_value_not_allowed
        USING MESSAGE = format('%s must not be NULL or empty', argument);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require IS 'Raises an error for a missing argument.';

CREATE FUNCTION attendrix_impl.require_instant(at timestamptz) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (at BETWEEN now() - interval '100 years' AND now() + interval '100 years') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'at must be a finite instant within 100 years of now, but is '
            || coalesce(at::text, 'NULL');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_instant IS
    'Raises an error for an argument "at" that is NULL, infinite or absurdly far off.';

CREATE FUNCTION attendrix_impl.require_superuser(action text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('only a superuser may run attendrix.%s()', action);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_superuser IS
    'Raises an error unless the caller is a superuser.';

CREATE FUNCTION attendrix_impl.trimmed(typed text) RETURNS text
IMMUTABLE RETURN btrim(typed, E' \t\r\n');
COMMENT ON FUNCTION attendrix_impl.trimmed IS 'A text without spaces or line ends around it.';

CREATE FUNCTION attendrix_impl.name_key(name text) RETURNS text
IMMUTABLE RETURN lower(attendrix_impl.trimmed(name));
COMMENT ON FUNCTION attendrix_impl.name_key IS
    'A name as it is compared: in lower case, without spaces or line ends around it.';

CREATE FUNCTION attendrix_impl.as_uuid(id text) RETURNS uuid
IMMUTABLE RETURN (CASE WHEN id ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN id END)::uuid;
COMMENT ON FUNCTION attendrix_impl.as_uuid IS 'The uuid that a text spells, or NULL.';
