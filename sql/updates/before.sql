-- Every update begins by clearing away the old code of attendrix_impl, so that the new code may
-- rename or reshape anything there without a line in the update's own file.

CREATE SCHEMA attendrix_retired;

-- privileges.sql leaves these alone: their rights are whatever the team has made them.
CREATE TABLE attendrix_retired.earlier_object AS
SELECT member.classid, member.objid
FROM pg_catalog.pg_depend AS member
JOIN pg_catalog.pg_extension AS ours ON ours.oid = member.refobjid
WHERE member.deptype = 'e' AND ours.extname = 'attendrix';

-- A function that a trigger calls stays, and is replaced in place.
CREATE FUNCTION attendrix_retired.code_in(schema regnamespace) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT 'FUNCTION ' || routine.oid::regprocedure::text
    FROM pg_proc AS routine
    JOIN attendrix_retired.earlier_object AS earlier
      ON earlier.classid = routine.tableoid AND earlier.objid = routine.oid
    WHERE routine.pronamespace = schema
      AND routine.oid NOT IN (SELECT tgfoid FROM pg_trigger)
    UNION ALL
    SELECT CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TYPE ' END || reltype::regtype::text
    FROM pg_class
    WHERE relnamespace = schema AND relkind IN ('v', 'c');
END $$;

CREATE FUNCTION attendrix_retired.drop_unused(schema regnamespace) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    object text;
    dropped_any boolean := true;
BEGIN
    WHILE dropped_any LOOP
        dropped_any := false;
        FOREACH object IN ARRAY ARRAY(SELECT attendrix_retired.code_in(schema)) LOOP
            BEGIN
                EXECUTE 'DROP ' || object;
                dropped_any := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
END $$;

DO $$
DECLARE
    object text;
BEGIN
    PERFORM attendrix_retired.drop_unused('attendrix_impl');
    -- What is left is read by a public view, which cannot be dropped under a team's own views. It
    -- steps aside until that view has been replaced. Types go last, since signatures name them.
    FOREACH object IN ARRAY ARRAY(SELECT attendrix_retired.code_in('attendrix_impl')) LOOP
        EXECUTE pg_catalog.format('ALTER %s SET SCHEMA attendrix_retired', object);
    END LOOP;
END $$;
