-- doctor()'s checks of queues that are open to others, and of tables that are shut to the workers.

CREATE FUNCTION attendrix_impl.row_security_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue_parts regclass[] := ARRAY(
        SELECT unnest(attendrix_impl.queue_parts(name)) FROM attendrix_impl.known_queue
    );
    guarded text;
BEGIN
    SELECT string_agg(relation.oid::regclass::text, ', ' ORDER BY relation.relname)
    INTO guarded
    FROM pg_class AS relation
    JOIN pg_roles AS worker ON worker.rolname = 'attendrix_worker'
    WHERE relation.relrowsecurity
      AND (relation.oid = ANY (queue_parts)
           OR relation.relnamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace))
      AND NOT worker.rolbypassrls
      AND (relation.relforcerowsecurity OR NOT pg_has_role(worker.oid, relation.relowner, 'USAGE'))
      AND NOT worker.rolsuper;

    IF guarded IS NULL THEN
        RETURN attendrix_impl.ok('row security', 'it keeps the workers from no table');
    END IF;
    RETURN attendrix_impl.error('row security',
        format('row security keeps the workers from %s, whatever its policies', guarded),
        'Run ALTER ROLE attendrix_worker BYPASSRLS, which leaves it on for everyone else. Or '
        'switch it off with ALTER TABLE ... DISABLE ROW LEVEL SECURITY.');
END $$;
COMMENT ON FUNCTION attendrix_impl.row_security_finding IS
    'Whether row security applies to the workers on a queue or on a table of ours.';

CREATE FUNCTION attendrix_impl.open_queues_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    exposed record;
BEGIN
    SELECT string_agg(DISTINCT known.name, ', ') AS queues,
           string_agg(DISTINCT given.relation::text, ', ') AS relations,
           string_agg(DISTINCT given.grantee, ', ') AS grantees
    INTO exposed
    FROM attendrix_impl.known_queue AS known
    CROSS JOIN attendrix_impl.queue_grants(known.name) AS given
    -- These may send pushes anyway.
    WHERE NOT EXISTS (
        SELECT FROM pg_roles AS trusted
        WHERE trusted.rolname IN ('attendrix_worker', 'attendrix_app')
          AND pg_has_role(nullif(given.role, 0), trusted.oid, 'MEMBER')
    );

    IF exposed.queues IS NULL THEN
        RETURN attendrix_impl.ok('queue rights', 'the queues are closed to other roles');
    END IF;
    RETURN attendrix_impl.warning('queue rights',
        format('%s can reach %s, and so may read or send what students get',
               exposed.grantees, exposed.queues),
        format('Run REVOKE ALL ON %s FROM %s CASCADE, which closes them. If a role is meant to '
               'send, grant it attendrix_app instead.', exposed.relations, exposed.grantees));
END $$;
COMMENT ON FUNCTION attendrix_impl.open_queues_finding IS
    'Whether a role outside attendrix_app and attendrix_worker has a right on a queue.';

CREATE FUNCTION attendrix_impl.check_20_access() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NEXT attendrix_impl.row_security_finding();
    RETURN NEXT attendrix_impl.open_queues_finding();
END $$;
COMMENT ON FUNCTION attendrix_impl.check_20_access IS
    'Whether the workers can reach the queues, and nobody else.';

CREATE FUNCTION attendrix_impl.warn_of_access() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault attendrix_impl.finding;
BEGIN
    FOR fault IN SELECT * FROM attendrix_impl.check_20_access() WHERE status <> 'ok' LOOP
        RAISE WARNING USING MESSAGE = fault.detail, HINT = fault.hint;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_of_access IS
    'Warns of what setup() does not fix, because an administrator may have meant it.';
