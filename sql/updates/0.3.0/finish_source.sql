-- A companion's subscription. It goes last, since a rollback would not give it back its place. The
-- worker drops the slot and the publication once this has committed.

DO $$
DECLARE
    reader record;
BEGIN
    FOR reader IN SELECT * FROM attendrix_retired.source_reader LOOP
        EXECUTE format('GRANT SELECT ON attendrix.source TO %s %s',
                       CASE reader.grantee WHEN 0 THEN 'PUBLIC'
                            ELSE reader.grantee::regrole::text END,
                       CASE WHEN reader.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
    -- Otherwise pg_dump takes those for rights that the view came with, and leaves them out.
    DELETE FROM pg_init_privs
    WHERE (classoid, objoid) = ('pg_class'::regclass, 'attendrix.source'::regclass);
    INSERT INTO attendrix_retired.earlier_object
    VALUES ('pg_class'::regclass, 'attendrix.source'::regclass);

    IF NOT attendrix_impl.is_following() THEN
        RETURN;
    END IF;
    UPDATE attendrix_impl.source
    SET wanted = attendrix_impl.wanted_tables(NULL, wanted #>> '{0,schema_name}')
    WHERE tables IS NULL;
    IF EXISTS (SELECT FROM pg_subscription JOIN pg_database ON pg_database.oid = subdbid
               WHERE subname = 'attendrix' AND datname = current_database()) THEN
        -- Only without its slot can it be dropped inside a transaction.
        ALTER SUBSCRIPTION attendrix DISABLE;
        ALTER SUBSCRIPTION attendrix SET (slot_name = NONE);
        DROP SUBSCRIPTION attendrix;
    END IF;
    -- Each of its calls that has not been made is still at the source.
    DROP TABLE IF EXISTS attendrix_source.outbox;
    DROP SCHEMA IF EXISTS attendrix_source;
    DROP FUNCTION IF EXISTS attendrix_impl.note_call;
END $$;
DROP TABLE attendrix_retired.source_reader;
