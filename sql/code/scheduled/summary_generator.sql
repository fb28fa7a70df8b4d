-- Which generator makes the summaries. These functions run with the caller's own rights, and the
-- table's trigger guards it, so nobody can register more power than they have.

CREATE FUNCTION attendrix_impl.checked_url(url text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_url_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_url IS
    'The address, or an error unless it is https, or http to loopback.';

CREATE FUNCTION attendrix_impl.guard_summary_generator() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        NEW.url := attendrix_impl.checked_url(NEW.url);
    ELSIF NEW.url IS NOT NULL THEN
        RAISE insufficient_privilege
        USING MESSAGE = 'only a superuser may register a summary service';
    ELSIF NEW.run_as <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role "%s" may not register a generator that runs as "%s"',
                             current_user, NEW.run_as),
            HINT = 'Register it after SET ROLE.';
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.guard_summary_generator IS
    'Lets a role register only a function that runs as itself. A superuser, as in a restore, may '
    'register anything.';

CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON attendrix.summary_generator
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.guard_summary_generator();
ALTER TABLE attendrix.summary_generator ENABLE ALWAYS TRIGGER guard;
COMMENT ON TRIGGER guard ON attendrix.summary_generator IS
    'Keeps a role from registering more power than it has.';

CREATE FUNCTION attendrix.reset_summary_generator() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix.summary_generator WHERE only_row;
END $$;
COMMENT ON FUNCTION attendrix.reset_summary_generator IS
    'Goes back to the default generator, attendrix.attendance_summary.';

CREATE FUNCTION attendrix.register_summary_generator(generator regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen record;
BEGIN
    SELECT schema.oid AS schema_oid, schema.nspname AS schema_name, routine.proname AS name
    INTO chosen
    FROM pg_proc AS routine
    JOIN pg_namespace AS schema ON schema.oid = routine.pronamespace
    WHERE routine.oid = generator
      AND routine.prokind = 'f'
      AND routine.pronargs = 1
      AND routine.proargtypes[0] = 'jsonb'::regtype
      AND routine.prorettype IN ('void'::regtype, 'jsonb'::regtype)
      AND NOT routine.proretset
      AND schema.nspname !~ '^pg_temp';
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot be a summary generator', coalesce(generator::text, 'NULL')),
            HINT = 'A generator is a permanent function that takes one jsonb and returns void or '
                   'jsonb.';
    ELSIF NOT has_function_privilege(generator, 'EXECUTE')
       OR NOT has_schema_privilege(chosen.schema_oid, 'USAGE')
    THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('role "%s" may not call %s', current_user, generator);
    END IF;
    PERFORM attendrix.reset_summary_generator();
    INSERT INTO attendrix.summary_generator (function_schema, function_name, run_as)
    VALUES (chosen.schema_name, chosen.name, current_user);
END $$;
COMMENT ON FUNCTION attendrix.register_summary_generator IS
    'Makes a function of one jsonb the generator. It will run as the current role, in a restricted '
    'context.';

CREATE FUNCTION attendrix.register_summary_service(url text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF url IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'url must not be NULL';
    END IF;
    PERFORM attendrix.reset_summary_generator();
    INSERT INTO attendrix.summary_generator (url) VALUES (url);
END $$;
COMMENT ON FUNCTION attendrix.register_summary_service IS
    'Makes an HTTP service the generator. Only a superuser may.';
