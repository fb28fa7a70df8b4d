-- The rights that objects begin with. This comes last, so that nothing escapes it.
--
-- A GRANT or REVOKE in an extension's script records all of the object's rights as those that it
-- came with, and pg_dump leaves these out. So an update touches only what it has made, and the
-- rights of our own roles are left to setup().

DO $$
DECLARE
    -- Anyone might have made a table of this name. The one from updates/before.sql is ours.
    is_update boolean := EXISTS (
        SELECT FROM pg_catalog.pg_depend AS member
        JOIN pg_catalog.pg_extension AS ours
          ON ours.tableoid = member.refclassid AND ours.oid = member.refobjid
        WHERE ours.extname = 'attendrix'
          AND member.deptype = 'e'
          AND member.classid = 'pg_catalog.pg_class'::regclass
          AND member.objid = pg_catalog.to_regclass('attendrix_retired.earlier_object')
    );
    new_objects text[];
    statement text;
BEGIN
    IF is_update THEN
        new_objects := ARRAY(
            SELECT object.target
            FROM attendrix_impl.grantable AS object
            WHERE object.schema IN ('attendrix', 'attendrix_impl')
              AND (object.classid, object.objid)
                  NOT IN (SELECT classid, objid FROM attendrix_retired.earlier_object)
              -- Not what a team has put into our schemas.
              AND (object.classid, object.objid)
                  IN (SELECT classid, objid FROM pg_catalog.pg_depend WHERE deptype = 'e')
        );
    ELSE
        new_objects := ARRAY['SCHEMA attendrix', 'SCHEMA attendrix_impl'] || ARRAY(
            SELECT target FROM attendrix_impl.grantable
            WHERE schema IN ('attendrix', 'attendrix_impl')
        );
    END IF;

    PERFORM attendrix_impl.revoke_default_grants(new_objects);
    IF NOT is_update THEN
        GRANT USAGE ON SCHEMA attendrix TO PUBLIC;
    END IF;
    FOR statement IN
        SELECT wanted.statement FROM attendrix_impl.wanted_grant AS wanted
        WHERE wanted.role = 'public' AND wanted.target = ANY (new_objects)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- At every way in, a policy that would hide the app's rows raises an error instead: a hidden
-- student would be erased. Replacing a function clears its settings, so an update sets them again.
DO $$
DECLARE
    way_in regprocedure;
BEGIN
    FOR way_in IN
        SELECT routine.oid
        FROM pg_catalog.pg_proc AS routine
        WHERE (routine.pronamespace = 'attendrix'::regnamespace AND routine.proconfig IS NOT NULL)
           OR (routine.pronamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace)
               AND routine.prosecdef)
    LOOP
        EXECUTE pg_catalog.format('ALTER FUNCTION %s SET row_security = off', way_in);
    END LOOP;
END $$;
