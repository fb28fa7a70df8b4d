-- A view that this version adds to the adapter is empty until setup() fits it to the app's tables.
DO $$
DECLARE
    part attendrix_impl.adapter_part;
    shape text;
BEGIN
    FOR part IN
        SELECT * FROM attendrix_impl.adapter_part
        WHERE attendrix_impl.is_attached() AND signature IS NULL
          AND to_regclass('attendrix_app.' || name) IS NULL
    LOOP
        shape := attendrix_impl.part_shape(part);
        PERFORM attendrix_impl.write_part(part, shape);
        PERFORM attendrix_impl.record_part(part.name, shape, attendrix_impl.printed_part(part));
        PERFORM attendrix_impl.revoke_default_grants(ARRAY['TABLE attendrix_app.' || part.name]);
        EXECUTE format('ALTER EXTENSION attendrix DROP VIEW attendrix_app.%I', part.name);
    END LOOP;
END $$;

-- The last of the old code. If a team's own object still needs some of it, the update fails here,
-- names that object and changes nothing.

SELECT attendrix_retired.drop_unused('attendrix_retired');
DROP FUNCTION attendrix_retired.drop_unused, attendrix_retired.code_in;
DROP TABLE attendrix_retired.earlier_object;
DROP SCHEMA attendrix_retired;
