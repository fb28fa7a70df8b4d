-- Reads of the app's tables that a migration cannot fool.
--
-- A table that is rewritten or truncated looks empty to a snapshot from before that was committed.
-- A STABLE function has such a snapshot if it waits for the table's lock. A VOLATILE one does not:
-- each of its statements locks what it names, and only then takes a snapshot. So a function that
-- reads the adapter is VOLATILE, unless its callers have read those views already.
--
-- Above READ COMMITTED a transaction keeps its first snapshot, so each way in checks it.

CREATE FUNCTION attendrix_impl.is_attached() RETURNS boolean
STABLE RETURN to_regclass('attendrix_app.students') IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.is_attached IS 'Whether the adapter is there.';

CREATE FUNCTION attendrix_impl.read_by(part_name text)
RETURNS TABLE (relation regclass, column_name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (relation_id, place) AS (
        SELECT to_regclass('attendrix_app.' || part_name)::oid, 0
        UNION
        SELECT used.refobjid, used.refobjsubid
        FROM reached
        JOIN pg_rewrite AS definition ON definition.ev_class = reached.relation_id
        JOIN pg_depend AS used
          ON used.classid = 'pg_rewrite'::regclass AND used.objid = definition.oid
        WHERE definition.rulename = '_RETURN' AND used.refclassid = 'pg_class'::regclass
    )
    SELECT stored.oid::regclass, attribute.attname::text
    FROM reached
    JOIN pg_class AS stored ON stored.oid = reached.relation_id AND stored.relkind <> 'v'
    LEFT JOIN pg_attribute AS attribute
      ON attribute.attrelid = stored.oid AND attribute.attnum = reached.place;
END $$;
COMMENT ON FUNCTION attendrix_impl.read_by IS
    'The tables and columns that a view of the adapter reads, also through other views, but not '
    'through functions.';

CREATE FUNCTION attendrix_impl.require_fresh_snapshot() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view regclass;
    rewritten regclass;
BEGIN
    IF current_setting('transaction_isolation') IN ('read committed', 'read uncommitted') THEN
        RETURN;
    END IF;
    FOR view IN
        SELECT to_regclass('attendrix_app.' || name) FROM attendrix_impl.adapter_part
        WHERE signature IS NULL AND to_regclass('attendrix_app.' || name) IS NOT NULL
    LOOP
        EXECUTE format('LOCK %s IN ACCESS SHARE MODE', view);
    END LOOP;
    -- The catalogue's rows are read by the snapshot, and the function tells what is so now.
    SELECT stored INTO rewritten
    FROM (SELECT DISTINCT relation FROM attendrix_impl.adapter_part, attendrix_impl.read_by(name)
          UNION SELECT attendrix_impl.app_relation(name) FROM attendrix_impl.app_table) AS used,
         LATERAL (SELECT relation UNION SELECT relid FROM pg_partition_tree(relation))
             AS part (stored)
    WHERE pg_relation_filenode(stored) <> coalesce(
        (SELECT relfilenode FROM pg_class WHERE oid = stored), 0);
    IF FOUND THEN
        RAISE serialization_failure USING
            MESSAGE = format('%s was rewritten after this transaction began', rewritten),
            HINT = 'Try again, or use READ COMMITTED.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_fresh_snapshot IS
    'Raises an error if the transaction would see one of the app''s tables as empty.';

CREATE FUNCTION attendrix_impl.require_attached() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_attached() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the app''s tables are not attached',
            HINT = 'Run SELECT attendrix.setup().';
    ELSIF attendrix_impl.is_copying() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the app''s tables are being copied from the source',
            HINT = 'attendrix.source shows how far that is.';
    END IF;
    PERFORM attendrix_impl.require_fresh_snapshot();
END $$;
COMMENT ON FUNCTION attendrix_impl.require_attached IS
    'Raises an error unless the adapter is there, and shows all of the app''s rows.';
