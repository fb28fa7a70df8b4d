-- Postgres gives rights on a new object that nobody asked for. Ours begin with none.

CREATE FUNCTION attendrix_impl.revoke_default_grants(targets text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantees text := (
        SELECT concat_ws(', ', 'PUBLIC', string_agg(DISTINCT acl.grantee::regrole::text, ', '))
        FROM pg_default_acl AS defaults
        CROSS JOIN aclexplode(defaults.defaclacl) AS acl
        WHERE defaults.defaclnamespace = 0
          AND pg_get_userbyid(defaults.defaclrole) = current_user
          AND acl.grantee NOT IN (0, defaults.defaclrole)
    );
    target text;
BEGIN
    FOREACH target IN ARRAY targets LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', target, grantees);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.revoke_default_grants IS
    'Takes back what PUBLIC and ALTER DEFAULT PRIVILEGES get of new objects, which are named as in '
    'a GRANT.';
