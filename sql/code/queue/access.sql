-- Who can reach the queues. Whoever may write to one can send any student any push.

CREATE FUNCTION attendrix_impl.queue_grants(queue text)
RETURNS TABLE (relation regclass, grantee text, role oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH list (relation, owner, rights) AS (
        SELECT part.oid, part.relowner, part.relacl
        FROM pg_class AS part
        WHERE part.oid = ANY (attendrix_impl.queue_parts(queue))
        UNION ALL
        SELECT part.oid, part.relowner, field.attacl
        FROM pg_class AS part
        JOIN pg_attribute AS field ON field.attrelid = part.oid AND NOT field.attisdropped
        WHERE part.oid = ANY (attendrix_impl.queue_parts(queue))
    )
    SELECT DISTINCT list.relation::regclass,
           CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END,
           given.grantee
    FROM list
    CROSS JOIN aclexplode(list.rights) AS given
    WHERE given.grantee <> list.owner
      -- PGMQ gives this one itself, for its metrics.
      AND (given.grantee, given.privilege_type) <> ('pg_monitor'::regrole::oid, 'SELECT');
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_grants IS
    'Who besides the owner has a right on a part of a queue. The role of PUBLIC is 0.';

CREATE FUNCTION attendrix_impl.close_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT relation, grantee FROM attendrix_impl.queue_grants(queue) LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', given.relation, given.grantee);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.close_queue IS
    'Takes back what ALTER DEFAULT PRIVILEGES gave on a new queue.';

CREATE FUNCTION attendrix_impl.is_queue_guarded(queue text) RETURNS boolean
STABLE RETURN row_security_active(to_regclass(attendrix_impl.queue_table(queue)))
    OR row_security_active(to_regclass(attendrix_impl.queue_table(queue, archived => true)));
COMMENT ON FUNCTION attendrix_impl.is_queue_guarded IS
    'Whether row security on a queue or its archive applies to the current role.';
